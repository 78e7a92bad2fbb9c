import type { Step } from '../../model/operation.ts';
import { objectionToStopping } from '../../safety/gate.ts';
import {
  type Action,
  act,
  assign,
  blocked,
  DISRUPTION,
  despitePause,
  type Steps,
  type Wait,
  wait,
} from '../../steps.ts';
import { hasLasted } from '../../view/conditions/condition.ts';
import { drained, servesAfterReload } from '../../view/conditions/operations.ts';
import type { InstanceView } from '../../view/instance-view.ts';
import { isHealthyTarget } from '../../view/observation.ts';
import type { SeatView } from '../../view/seat-view.ts';
import { pendingTrust, trustStateOf } from '../../view/trust.ts';
import type { FullView } from '../../view/view.ts';
import { handOver } from '../membership/leadership.ts';
import { pauseOf } from '../operator.ts';
import { standing } from '../seats/assignments.ts';
import { type MemberChange, type Outcome, type RollingChange, roll } from './rolling.ts';
import { assignChange, awaitRestart } from './trial.ts';

const NOUN = 'reload';
const RESTART = { reload: true, evenIfServing: true };

/** It takes no backup: a restart changes no data, and a revocation should not wait. */
const RELOAD: RollingChange = {
  kind: 'trust',
  noun: NOUN,
  backup: false,
  goal: (view) => (stale(view).length > 0 ? { goal: '', description: "the members' trust" } : undefined),
  stale,
  change: restart,
  verify,
};

/** Restarts each member that started before the authorities or the revoked certificates last changed. */
export function* reloadTrust(view: FullView): Steps {
  yield* roll(view, RELOAD);
  if (view.mode.kind === 'reseeding' || view.mode.kind === 'scaled-to-zero') return;
  for (const seat of pendingTrust(view)) {
    const { name, host } = seat;
    const state = trustStateOf(view, seat);
    if (state === 'installing') yield wait('trust-pending', `${name} has yet to install its new certificates.`);
    if (state !== 'unreported') continue;
    yield blocked(
      'trust-pending',
      `The agent of ${name} is too old to say whom its member trusts. Let the deploy finish, or run: ` +
        `aws autoscaling terminate-instance-in-auto-scaling-group --instance-id ${host?.id} --no-should-decrement-desired-capacity`,
    );
  }
}

function stale(view: FullView): SeatView[] {
  return view.voters.filter((seat) => trustStateOf(view, seat) === 'stale');
}

function restart(view: FullView, seat: SeatView): MemberChange | Wait {
  const { name, host, member } = seat;
  // The leader goes last, also if it was the first to install its certificates.
  const leads = member?.id === view.quorum?.leaderId;
  const slower = leads && view.voters.find((it) => trustStateOf(view, it) === 'installing');
  if (slower) return wait('operation', `The ${NOUN} of ${name} waits for ${slower.name}.`);
  const drain = isBalanced(view);
  const edit = host?.answered && assignChange(view, seat, drain ? { drain } : RESTART);
  if (!edit) return wait('operation', `The ${NOUN} waits for the agent of ${name}.`);
  const reason = drain ? `Send the clients of ${name} elsewhere, before its restart.` : restarting(seat);
  return { type: 'change', reason, edit, step: { effect: 'down' } };
}

function restarting({ name }: SeatView): string {
  return `Restart ${name} with its new trust.`;
}

/** A client that the load balancer sends to a stopped member waits out gRPC's backoff, which is a second or more. */
function isBalanced({ settings }: FullView): boolean {
  return Boolean(settings.targetGroup) && settings.size > 1;
}

/** The drain has taken a while, so the gate is asked again. */
function restartOnceDrained(view: FullView, seat: SeatView, host: InstanceView, since: number): Action | Wait {
  const { name } = seat;
  const claims = ['trust', name, host.id];
  const pause = pauseOf(view) && 'the controller is paused';
  const doubt = pause || (seat.serving ? objectionToStopping(view, seat) : 'it does not serve');
  if (doubt)
    return despitePause(
      act(`Call off the restart of ${name}: ${doubt}.`, claims, { edit: assignChange(view, seat, {}) }),
    );
  const ready = hasLasted(view, drained, seat, 'drained') || view.now - since >= view.settings.timers.drain;
  if (!ready || !host.answered || host.life !== 'running')
    return wait('operation', `The ${NOUN} waits for the clients of ${name} to leave.`);
  const edit = assignChange(view, seat, RESTART);
  return handOver(view, seat) ?? act(restarting(seat), [DISRUPTION, ...claims], { edit });
}

/** Once the step has ended, the gate counts the member as up. So no order may be left for a stalled agent to find. */
function withdrawLeftover(view: FullView, name: string, memberId: string): Action | undefined {
  for (const host of view.instances) {
    const { assignment, accepted, lastReport } = host;
    if (assignment?.kind !== 'run' || assignment.memberId !== memberId) continue;
    if (!assignment.drain && !(assignment.reload && (!accepted || lastReport?.problem))) continue;
    const edit = assign(host, standing(assignment), view.now);
    return despitePause(act(`Withdraw the restart of ${name}: its ${NOUN} is ending.`, [host.id], { edit }));
  }
  return undefined;
}

/**
 * There is nothing to go back to, so it never halts. A member that stays down is repaired like any other, and until
 * then the cluster is not whole, and no other is restarted.
 */
function* verify(view: FullView, { seat: name, memberId, at }: Step): Steps<Outcome | undefined> {
  const seat = view.presumedVoters.find((it) => it.presumedId === memberId);
  const host = seat?.host;
  const over = (why: string): Outcome => ({ reason: `End the ${NOUN} of ${name}: ${why}.` });
  if (!seat || host?.life === 'dead' || host?.assignment?.kind !== 'run' || view.mode.kind === 'reseeding') {
    const withdrawal = withdrawLeftover(view, name, memberId);
    if (!withdrawal) return over('its member has gone from its instance');
    yield withdrawal;
    return undefined;
  }

  const { targets } = view.seen;
  const late = view.now - at >= view.settings.timers.trial;
  const takesClients = !isBalanced(view) || (targets.known && isHealthyTarget(targets.value, seat.stored.address));

  if (host.assignment.drain) yield restartOnceDrained(view, seat, host, at);
  else if (!host.accepted || (host.assignment.reload && host.lastReport?.problem))
    return yield* awaitRestart(view, seat, host, NOUN);
  else if (host.life !== 'running') yield wait('operation', `The ${NOUN} waits until EC2 shows ${host.id} running.`);
  else if (hasLasted(view, servesAfterReload, seat, 'soak') && (takesClients || late)) {
    const reloaded = trustStateOf(view, seat) === 'current';
    return reloaded ? { reason: `Note that ${name} serves with its new trust.` } : over('it is still behind');
  } else if (!seat.serving && late) return over('it is left to its repair');
  else yield wait('operation', `The ${NOUN} waits for ${name} to serve steadily.`);
  return undefined;
}
