import { commandFor } from '../controls.ts';
import { isCalm, objectionToStopping } from '../gate.ts';
import { isReplacing } from '../reseed.ts';
import type { SeatView } from '../seat-view.ts';
import { barTo, describeChange, isSameSoftware, type Rollout, releaseId } from '../software.ts';
import type { Status } from '../status.ts';
import { act, blocked, both, DISRUPTION, type Steps, wait } from '../steps.ts';
import type { FullView, View } from '../view.ts';
import { awaitBackup } from './backups.ts';
import { handOver, leaderLast } from './leadership.ts';
import { describeNoWayBack, editRollout, mayRun, orderChange, ROLLOUT, takeBack, watchTrial } from './trial.ts';

/** The voters that are known to run something other than what the settings ask for. */
function behind({ voters, lineup }: View): SeatView[] {
  return voters.filter(({ software }) => software && !isSameSoftware(software, lineup.wanted));
}

export function rolloutStatusOf(view: View): Status['rollout'] {
  const { base, wanted } = view.lineup;
  const { rollout } = view.record;
  const left = behind(view);
  if (left.length === 0 && !rollout?.trial && isSameSoftware(base, wanted)) return undefined;
  const bar = barTo(base.release?.version, wanted.release?.version);
  if (bar) return { state: bar.state, detail: `${bar.why}.` };
  const subject = describeChange(base, wanted);
  if (rollout?.halted && isSameSoftware(rollout.to, wanted)) {
    const detail =
      `The rollout of ${subject} is halted: ${rollout.halted.seat} did not come back (${rollout.halted.why}). ` +
      `Deploy something else, or to try again run: ${commandFor(view.settings.cluster, 'resume')}`;
    return { state: 'halted', detail };
  }
  return { state: 'rolling', detail: `${left.length} of ${view.voters.length} voters are still to get ${subject}.` };
}

/** Changes etcd's version or flags in place: after a backup, one member at a time, and the leader last. */
export function* rollOut(view: FullView): Steps {
  const { rollout } = view.record;
  const { base, wanted } = view.lineup;
  if (rollout?.trial) return yield* watchTrial(view, rollout.trial);
  if (isReplacing(view.record) || view.group.desired === 0) return;
  if (rollout?.halted && (yield* takeBack(view, rollout.halted))) return;
  const status = rolloutStatusOf(view);

  if (rollout && (!status || !isSameSoftware(rollout.to, wanted))) {
    const outcome = isSameSoftware(rollout.to, wanted) ? 'every voter has it' : 'the settings have changed';
    yield act(`End the rollout: ${outcome}.`, [ROLLOUT], {
      edit: (record) => {
        record.rollout = undefined;
      },
    });
  } else if (status?.state === 'halted' || status?.state === 'refused') yield blocked(status.detail);
  else if (status?.state !== 'rolling') return;
  else if (rollout) yield* changeNext(view, rollout);
  else {
    yield act(`Begin the rollout of ${describeChange(base, wanted)}.`, [ROLLOUT], {
      edit: (record) => {
        record.rollout = { to: wanted, backup: 0 };
      },
    });
  }
}

function* changeNext(view: FullView, rollout: Rollout): Steps {
  const { to } = rollout;
  const left = behind(view);
  // The new settings may be the cure, so a member whose etcd keeps exiting does not wait for a healthy cluster.
  const broken = left.find((seat) => keepsExiting(view, seat));
  const seat = broken ?? (isCalm(view) ? leaderLast(view, left) : undefined);
  if (!seat?.host || !seat.member) return yield wait('The rollout waits until the cluster is whole.');
  if (!mayRun(view, seat, to)) return yield blocked(describeNoWayBack(view, seat));

  const unready = (broken ? [broken] : left).find(
    ({ host }) => host?.report?.prepared?.release !== releaseId(to.release) || host.report.prepared.error,
  );
  if (unready) {
    const { prepared } = unready.host?.report ?? {};
    const error = prepared?.release === releaseId(to.release) && prepared.error;
    const lack = `The rollout waits for ${unready.name} to install ${describeChange(view.lineup.base, to)}`;
    return yield error ? blocked(`${lack}: ${error}.`) : wait(`${lack}.`);
  }
  if (!broken && !(yield* backUpFirst(view, rollout))) return;
  const objection = objectionToStopping(view, seat);
  if (objection) return yield wait(`The rollout waits to change ${seat.name}: ${objection}.`);

  const trial = { seat: seat.name, memberId: seat.member.id, from: seat.software ?? view.lineup.base, to };
  const order = orderChange(view, seat, { change: to, evenIfServing: !broken });
  if (!order) return yield wait(`The rollout waits for ${seat.name} to be given its order.`);
  yield handOver(view, seat) ??
    act(
      `Restart ${seat.name} with ${describeChange(trial.from, to)}.`,
      [ROLLOUT, DISRUPTION, seat.name, seat.host.id],
      {
        edit: both(order, editRollout({ trial })),
      },
    );
}

function keepsExiting(view: FullView, { name, host, gone, serving }: SeatView): boolean {
  const state = host?.answered && host.life === 'running' && !host.report?.lost ? host.report?.etcd : undefined;
  if (serving || gone || (state !== 'failing' && state !== 'starting')) return false;
  return view.watch.lasted(`exits ${name}`, 'memberHung') && state === 'failing';
}

/** Returns whether there is a backup. */
function* backUpFirst(view: FullView, { backup }: Rollout): Steps<boolean> {
  if (backup === 'taken') return true;
  const outcome = yield* awaitBackup(view, `a rollout${backup > 0 ? ` (attempt ${backup + 1})` : ''}`);
  if (outcome?.error && !view.watch.lasted(`rollout backup ${backup}`, 'jobBackoff'))
    yield blocked(`The rollout waits, since its backup failed: ${outcome.error}.`);
  else if (outcome) {
    yield act(outcome.error ? "Try the rollout's backup again." : 'Note that the rollout has its backup.', [ROLLOUT], {
      edit: editRollout({ backup: outcome.error ? backup + 1 : 'taken' }),
    });
  }
  return false;
}
