import type { RunAssignment } from '../../model/assignment.ts';
import {
  type Action,
  act,
  assign,
  blocked,
  both,
  dismiss,
  type Edit,
  editSeat,
  type Steps,
  wait,
} from '../../steps.ts';
import { hasLasted } from '../../view/conditions/condition.ts';
import {
  attachRefused,
  memberDown,
  memberHung,
  notInUse,
  unmountable,
  unreachable,
} from '../../view/conditions/seats.ts';
import type { InstanceView } from '../../view/instance-view.ts';
import { isFull } from '../../view/room.ts';
import { faultOf, isOut } from '../../view/seat-state.ts';
import type { SeatView } from '../../view/seat-view.ts';
import type { FullView } from '../../view/view.ts';
import { standing } from './assignments.ts';
import { justAccepted, pendingChangeOf } from './modify-volumes.ts';

const FAILED_STARTS_PER_INSTANCE = 3;

/**
 * The remedies beyond a restart. First the instance is replaced, and the volume kept. If the seat fails
 * on the next instance too, the volume is suspect, and a new seat takes over once it is ready.
 */
function escalate(view: FullView, { name, stored }: SeatView, host: InstanceView, why: string): Action {
  // A sound volume that no voter has used is not suspect, and trying one after another would only pile them up.
  if (stored.remedy === 'replace-instance' && (stored.volume.used || host.report?.unmountable) && view.membersCertain) {
    return act(`Give up ${name}, which fails on a second instance: ${why}.`, [name], {
      edit: editSeat(name, { remedy: 'give-up' }),
    });
  }
  return act(`Replace ${host.id}, which has ${name}: ${why}.`, [name, host.id], {
    edit: both(dismiss(host.id), editSeat(name, { remedy: 'replace-instance' })),
  });
}

/**
 * A full volume is as full on the next instance, so that step is left out. With a quorum a new seat takes over, unless
 * the volume is about to grow. Without one, only room helps.
 */
function* escalateUnlessFull(view: FullView, seat: SeatView, host: InstanceView, why: string): Steps {
  const { name, stored } = seat;
  // Mounting it anew on another instance is one more try at growing the file system.
  if (!isFull(seat) || (host.report?.notGrown && stored.remedy !== 'replace-instance'))
    return yield escalate(view, seat, host, why);
  const growing = pendingChangeOf(view, seat)?.sizeGiB && !stored.modification?.refusal;
  if (!view.quorum || growing || justAccepted(view, seat)?.to.sizeGiB) return;
  yield act(`Give up ${name}, whose volume is full: ${why}.`, [name], { edit: editSeat(name, { remedy: 'give-up' }) });
}

/** For a seat that its instance cannot bring into use. */
export function* replaceStuckInstances(view: FullView): Steps {
  for (const seat of view.seats) {
    const { name, host } = seat;
    if (host?.life !== 'running' || host.leaving || (seat.givenUp && view.membersCertain)) continue;
    const stuck = whyStuck(view, seat, host);
    if (!stuck) continue;
    if (host.phase !== 'outside') yield* escalateUnlessFull(view, seat, host, stuck);
    else {
      yield blocked(
        'outside-group',
        `${name} is on ${host.id}, which is not in the group, and ${stuck}. Detach its volume from there.`,
      );
    }
  }
}

function whyStuck(view: FullView, seat: SeatView, host: InstanceView): string | undefined {
  if ((seat.stored.failedStarts?.length ?? 0) >= FAILED_STARTS_PER_INSTANCE) return 'etcd keeps failing to start';
  if (hasLasted(view, attachRefused, seat, 'attachRefused')) return 'EC2 keeps refusing an attachment';
  // An attachment can be slow, but a volume that fails its check or its mount will do so again.
  const fails = notInUse.holds(view, seat) === true && hasLasted(view, unmountable, seat, 'unmountable');
  if (!fails && !hasLasted(view, notInUse, seat, 'attach')) return undefined;
  if (!seat.attached) return 'an attachment does not complete';
  return (host.answered && host.report?.problem) || 'its agent does not answer';
}

/** For a member that stays down on a running instance: restart etcd, then escalate. */
export function* reviveMembers(view: FullView): Steps {
  for (const seat of view.seats) {
    const { name, host, member, stored, state } = seat;
    if (seat.serving && !member?.learner && (stored.remedy || stored.failedStarts)) {
      yield act(`Note that ${name} serves again.`, [name], {
        edit: editSeat(name, { remedy: undefined, failedStarts: undefined }),
      });
    }
    const assignment = host?.assignment;
    if (host?.life !== 'running' || assignment?.kind !== 'run') continue;
    // With a quorum, other rules deal with a learner, a leaving instance and a seat that is given up.
    if (view.quorum && (member?.learner !== false || (isOut(state) && (host.leaving || seat.givenUp)))) continue;

    if (state.kind === 'unreachable') yield* repairUnreachable(view, seat, host, assignment, state.addressLost);
    // A member on trial that does not come back is the rollout's to deal with.
    else if (view.record.operations.rollout?.step?.seat === name) continue;
    else if (faultOf(state)) yield* repairProcess(view, seat, host, assignment);
    else if (state.kind === 'unknown' && view.quorum) {
      yield wait(
        'not-confirmed',
        `The controller gets no answer from ${name}, but neither the leader nor its agent says that it is down.`,
      );
    }
  }
}

function* repairProcess(view: FullView, seat: SeatView, host: InstanceView, assignment: RunAssignment): Steps {
  const { name, stored } = seat;
  const process = faultOf(seat.state);
  const overdue =
    (!stored.remedy && hasLasted(view, memberHung, seat, 'memberHung')) ||
    hasLasted(view, memberDown, seat, process === 'defragmenting' ? 'defragment' : 'memberStart');
  if (!overdue) {
    yield wait(
      'member-down',
      `Member ${assignment.memberId} of ${name} does not serve (its agent last saw etcd ${host.lastReport?.etcd}).`,
    );
  } else if (!stored.remedy || (!view.quorum && process !== 'failing')) {
    yield act(`Restart etcd of ${name}: its member stays down.`, [name, host.id], {
      edit: assignRestart(view, seat, host, assignment),
    });
  } else if (!host.leaving) yield* escalateUnlessFull(view, seat, host, 'its member stays down after a restart');
}

function assignRestart(
  { now }: FullView,
  { name, stored }: SeatView,
  host: InstanceView,
  assignment: RunAssignment,
): Edit {
  const restart = assign(host, { ...standing(assignment), restart: true }, now);
  return both(restart, editSeat(name, { remedy: stored.remedy ?? 'restart' }));
}

/** No restart helps, so the instance is replaced. Its terminate hook takes the member through the gate. */
function* repairUnreachable(
  view: FullView,
  seat: SeatView,
  host: InstanceView,
  assignment: RunAssignment,
  addressLost: boolean,
): Steps {
  const { name, stored } = seat;
  const how = addressLost ? 'does not work on the instance' : 'is unreachable, and its agent last saw etcd serving';
  const why = `its address ${assignment.address} ${how}`;
  const overdue = host.answered && seat.attached && !host.leaving && hasLasted(view, unreachable, seat, 'unreachable');
  if (!overdue) yield wait('member-down', `${name} is down: ${why}.`);
  else if (addressLost || stored.remedy) yield escalate(view, seat, host, why);
  else {
    // The last report of a frozen host says the same. A live agent answers this, and restarts nothing that serves.
    yield act(`Have ${host.id} confirm that etcd of ${name} serves, or else restart it.`, [name, host.id], {
      edit: assignRestart(view, seat, host, assignment),
    });
  }
}

/** Whichever rule deals with a member that does not start, the operator is told what keeps it from that. */
export function* explainFailedStarts({ seats }: FullView): Steps {
  for (const { name, host, serving } of seats) {
    if (serving || host?.life !== 'running' || !host.report) continue;
    const { lastError, lostAddress } = host.report;
    if (lastError) yield wait('etcd-error', `etcd of ${name} on ${host.id} last exited with: ${lastError}`);
    if (lostAddress)
      yield wait('agent-problem', `The agent of ${name} on ${host.id} says: address ${lostAddress} does not work.`);
  }
}
