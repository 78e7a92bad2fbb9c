import type { RunOrder } from '../assignment.ts';
import { objectionToStopping } from '../gate.ts';
import { mayBeServing } from '../report.ts';
import { isReplacing } from '../reseed.ts';
import type { SeatView } from '../seat-view.ts';
import { type Change, describeChange, isSameMinor, isSameSoftware, type Rollout } from '../software.ts';
import { type Action, act, assign, despitePause, type Edit, type Steps, wait } from '../steps.ts';
import type { FullView } from '../view.ts';
import { pauseOf } from './operator.ts';
import { standing } from './orders.ts';

// From the order to change until the member has served for a while, the gate counts it as down.

export const ROLLOUT = 'rollout';

export function editRollout(change: Partial<Rollout>): Edit {
  return (record) => {
    Object.assign(record.rollout ?? {}, change);
  };
}

/** Nothing, if the seat's instance has no order to run its member. */
export function orderChange(
  view: FullView,
  { host, member }: SeatView,
  change: Pick<RunOrder, 'change' | 'evenIfServing'>,
): Edit | undefined {
  const order = host?.assignment;
  if (!host || order?.kind !== 'run' || order.memberId !== member?.id) return undefined;
  return assign(host, { ...standing(order), ...change }, view.now);
}

export function* watchTrial(view: FullView, trial: Change): Steps {
  const { seat: name, memberId, from, to } = trial;
  const seat = view.voters.find(({ member }) => member?.id === memberId);
  const end = (reason: string, halted?: Rollout['halted']): Action =>
    act(reason, [ROLLOUT], { edit: editRollout({ trial: undefined, halted }) });
  const halt = (why: string): Action => end(`Halt the rollout: ${name} did not come back (${why}).`, { ...trial, why });

  if (!seat || isReplacing(view.record)) return yield end(`End the trial of ${name}: its member has gone.`);
  const { host } = seat;
  const changed = isSameSoftware(seat.software, to);
  if (changed && host?.report?.lost?.id === memberId) return yield halt(host.report.lost.reason);
  const order = host?.assignment;
  if (host?.life !== 'running' || order?.kind !== 'run' || !host.report)
    return yield wait(`The rollout waits for ${name} to run again.`);

  if (!changed) {
    const withdrawal = order.evenIfServing && orderChange(view, seat, {});
    const doubt = pauseOf(view) ? 'the controller is paused' : seat.serving && objectionToStopping(view, seat);
    if (host.answered && !(order.change && host.report.problem))
      yield end(`End the trial of ${name}: it was not changed.`);
    else if (withdrawal && doubt)
      yield despitePause(act(`Withdraw the change of ${name}: ${doubt}.`, [name, host.id], { edit: withdrawal }));
    else yield wait(`The rollout waits for ${name} to restart.`);
    return;
  }

  const state = host.report.etcd;
  const lasted = (timer: 'memberHung' | 'memberStart'): boolean => view.watch.lasted(`trial ${name} ${host.id}`, timer);
  const overdue = lasted(state === 'failing' ? 'memberHung' : 'memberStart');
  // A member that awaits its peers is not at fault, nor one that only the controller cannot reach.
  const atFault = view.quorum ? seat.down : state === 'failing' || (view.voters.length === 1 && !mayBeServing(state));
  if (seat.serving && host.answered && view.watch.lasted(`soak ${name} ${host.id}`, 'soak'))
    yield end(`Note that ${name} serves with ${describeChange(from, to)}.`);
  else if (overdue && atFault) yield halt(host.report.lastError ?? `its agent last saw etcd ${state}`);
  else yield wait(`The rollout waits for ${name} to serve steadily with ${describeChange(from, to)}.`);
}

/**
 * Puts the member that halted the rollout back on what it ran before. Returns whether that is under way.
 * Once every voter has run a new minor version, etcd may have raised the cluster's own, and then refuses the old.
 */
export function* takeBack(view: FullView, { memberId, from, to }: Change): Steps<boolean> {
  const seat = view.voters.find(({ member }) => member?.id === memberId);
  if (!seat?.host || seat.serving || seat.gone || !isSameSoftware(seat.software, to)) return false;
  const { host } = seat;
  const others = view.voters.filter((other) => other !== seat);
  const heldBack = others.length === 0 || others.some(({ software }) => software && isSameMinor(software, from));
  const order = orderChange(view, seat, { change: from });
  if (!order || !(heldBack || isSameMinor(from, to)) || mayBeServing(host.report?.etcd ?? 'unknown')) return false;
  yield host.answered && !(host.assignment?.change && host.report?.problem)
    ? act(`Take ${seat.name} back to what it ran before.`, [ROLLOUT, seat.name, host.id], { edit: order })
    : wait(`${seat.name} is being taken back to what it ran before.`);
  return true;
}
