import type { RunAssignment } from '../../model/assignment.ts';
import type { Operation, Step } from '../../model/operation.ts';
import { mayBeServing } from '../../model/report.ts';
import { reseedCommand } from '../../model/reseed.ts';
import { compareReleases, describeChange, isSameMinor, isSameSoftware, type Software } from '../../model/software.ts';
import { objectionToStopping } from '../../safety/gate.ts';
import { act, assign, blocked, despitePause, type Edit, type Steps, wait } from '../../steps.ts';
import { hasLasted } from '../../view/conditions/condition.ts';
import { awaitsPeersOnTrial, exitsOnTrial, onTrial, servesOnTrial } from '../../view/conditions/operations.ts';
import type { InstanceView } from '../../view/instance-view.ts';
import { faultOf, isGone } from '../../view/seat-state.ts';
import type { SeatView } from '../../view/seat-view.ts';
import type { FullView } from '../../view/view.ts';
import { pauseOf } from '../operator.ts';
import { standing } from '../seats/assignments.ts';
import type { Outcome } from './rolling.ts';

// A trial lasts from the assignment to restart a member with new software until it has served for a while.

/** Nothing, if the seat's instance has no assignment to run its member. */
export function assignChange(
  view: FullView,
  { host, presumedId }: SeatView,
  change: Pick<RunAssignment, 'change' | 'drain' | 'reload' | 'evenIfServing'>,
): Edit | undefined {
  const assignment = host?.assignment;
  if (!host || assignment?.kind !== 'run' || assignment.memberId !== presumedId) return undefined;
  return assign(host, { ...standing(assignment), ...change }, view.now);
}

export function* verifyTrial(view: FullView, step: Step, { to }: Operation): Steps<Outcome | undefined> {
  const { seat: name, memberId } = step;
  const seat = view.presumedVoters.find((it) => it.presumedId === memberId);
  if (!seat || !to || view.mode.kind === 'reseeding')
    return { reason: `End the trial of ${name}: its member has gone.` };
  const { host } = seat;
  const changed = isSameSoftware(seat.software, to);
  if (changed && host?.report?.lost?.id === memberId) return halt(name, host.report.lost.reason);
  const assignment = host?.assignment;
  if (seat.serving && host?.agent === 'silent' && !host.accepted)
    return yield* awaitRestart(view, seat, host, 'rollout');

  if (host?.life !== 'running' || assignment?.kind !== 'run' || !host.report || !seat.onDisk) {
    yield wait('operation', `The rollout waits for ${name} to run again.`);
  } else if (changed) return yield* judgeChanged(view, seat, describeChange(step.from ?? to, to));
  else if (host.answered && !(assignment.change && host.report.problem)) {
    return { reason: `End the trial of ${name}: it was not changed.` };
  } else return yield* awaitRestart(view, seat, host, 'rollout');
  return undefined;
}

/** A restart that the agent has yet to carry out is withdrawn once the gate would no longer allow it. */
export function* awaitRestart(
  view: FullView,
  seat: SeatView,
  host: InstanceView,
  noun: string,
): Steps<Outcome | undefined> {
  const { name, state } = seat;
  const withdrawal = host.assignment?.evenIfServing ? assignChange(view, seat, {}) : undefined;
  // A silent agent never confirms a withdrawal, and until the step ends the gate counts its member as down.
  if (!withdrawal && !host.accepted && state.kind === 'serving' && state.steady)
    return { reason: `Put off the ${noun} of ${name}: its agent is silent.` };
  const doubt = pauseOf(view) ? 'the controller is paused' : seat.serving && objectionToStopping(view, seat);
  yield withdrawal && doubt
    ? despitePause(act(`Withdraw the change of ${name}: ${doubt}.`, [name, host.id], { edit: withdrawal }))
    : wait('operation', `The ${noun} waits for ${name} to restart.`);
  return undefined;
}

function* judgeChanged(view: FullView, seat: SeatView, change: string): Steps<Outcome | undefined> {
  const { name, state, host } = seat;
  if (hasLasted(view, servesOnTrial, seat, 'soak')) return { reason: `Note that ${name} serves with ${change}.` };
  // If its peers exit too, it can serve only once they have had the change. That helps none whose data is gone.
  const peersExit = view.presumedVoters.some((it) => it !== seat && !isGone(it) && it.state.process === 'failing');
  if (peersExit && hasLasted(view, awaitsPeersOnTrial, seat, 'trialPeers'))
    return { reason: `Note that ${name} runs with ${change}, while other members keep exiting.` };

  const keepsExiting = state.process === 'failing' && hasLasted(view, exitsOnTrial, seat, 'trialExits');
  if (faultOf(state) && (keepsExiting || hasLasted(view, onTrial, seat, 'trial')))
    return halt(name, host?.report?.lastError ?? `its agent last saw etcd ${host?.report?.etcd}`);
  yield wait('operation', `The rollout waits for ${name} to serve steadily with ${change}.`);
  return undefined;
}

function halt(seat: string, failure: string): Outcome {
  return { reason: `Halt the rollout: ${seat} did not come back (${failure}).`, failure };
}

/** Once every voter has run a new minor version, etcd may have raised the cluster's own, and then refuses the old. */
export function mayRun(view: FullView, seat: SeatView, next: Software): boolean {
  const { software } = seat;
  if (!software || isSameMinor(software, next) || compareReleases(software, next) < 0) return true;
  return view.presumedVoters.some((other) => other !== seat && other.software && isSameMinor(other.software, next));
}

export function describeNoWayBack({ settings }: FullView, { name, software }: SeatView): string {
  return (
    `${name} may have run etcd ${software?.release?.version}, whose data an earlier minor version cannot read. Deploy a ` +
    `release of that minor version that works, or go back to the backup from before the rollout: ${reseedCommand(settings.cluster, '--from BACKUP_ID')}`
  );
}

/** Puts the member that halted the rollout back on what it ran before. Returns whether that is under way. */
export function* takeBack(view: FullView, { memberId, from }: Step, { to }: Operation): Steps<boolean> {
  const seat = view.presumedVoters.find((it) => it.presumedId === memberId);
  if (!from || !to || !seat?.host || seat.serving || isGone(seat) || !isSameSoftware(seat.software, to)) return false;
  const { host } = seat;
  const edit = assignChange(view, seat, { change: from });
  if (!edit || mayBeServing(host.report?.etcd ?? 'unknown')) return false;
  if (!mayRun(view, seat, from)) {
    if (!view.quorum) yield blocked('rollout-stopped', describeNoWayBack(view, seat));
    return false;
  }
  yield host.answered && !(host.assignment?.change && host.report?.problem)
    ? act(`Take ${seat.name} back to what it ran before.`, ['rollout', seat.name, host.id], { edit })
    : wait('operation', `${seat.name} is being taken back to what it ran before.`);
  return true;
}
