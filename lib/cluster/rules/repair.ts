import type { InstanceView } from '../instance-view.ts';
import { isOff } from '../report.ts';
import { attachmentOf, type SeatView } from '../seat-view.ts';
import { type Action, act, assign, blocked, both, dismiss, editSeat, type Steps, wait } from '../steps.ts';
import type { FullView } from '../view.ts';
import { standing } from './orders.ts';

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

/** For a seat that its instance cannot bring into use. */
export function* replaceStuckInstances(view: FullView): Steps {
  for (const seat of view.seats) {
    const { name, host } = seat;
    if (host?.life !== 'running' || host.leaving || (seat.givenUp && view.quorum)) continue;
    const stuck = whyStuck(view, seat, host);
    if (!stuck) continue;
    yield host.phase === 'outside'
      ? blocked(`${name} is on ${host.id}, which is not in the group, and ${stuck}. Detach its volume from there.`)
      : escalate(view, seat, host, stuck);
  }
}

function whyStuck(view: FullView, seat: SeatView, host: InstanceView): string | undefined {
  if ((seat.stored.failedStarts?.length ?? 0) >= FAILED_STARTS_PER_INSTANCE) return 'etcd keeps failing to start';
  const parts = [seat.volume, seat.network];
  if (!seat.serving && parts.some((it) => it.kind === 'present' && it.part.state === 'usable' && !it.part.attachment)) {
    return view.watch.lasted(`refused ${seat.name} ${host.id}`, 'attachRefused')
      ? 'EC2 keeps refusing an attachment'
      : undefined;
  }
  const arrived = parts.every((part) => attachmentOf(part)?.instanceId === host.id);
  const { report } = host;
  // Certificates that were never issued are the controller's failure, not the instance's.
  if (!arrived || (report && !view.record.certificates[host.id])) return undefined;
  if (seat.attached && host.answered && !(report?.problem && !seat.serving && isOff(host.report))) return undefined;
  // With no quorum in sight, a silent agent may sit beside a member that is needed.
  if (!view.quorum && report && !isOff(host.report)) return undefined;
  if (!view.watch.lasted(`settle ${seat.name} ${host.id}`, 'attach')) return undefined;
  if (!seat.attached) return 'an attachment does not complete';
  return (host.answered && report?.problem) || 'its agent does not answer';
}

/** For a member that stays down on a running instance: restart etcd, then escalate. */
export function* reviveMembers(view: FullView): Steps {
  for (const seat of view.seats) {
    const { name, host, member, stored } = seat;
    if (seat.serving && !member?.learner && (stored.remedy || stored.failedStarts)) {
      yield act(`Note that ${name} serves again.`, [name], {
        edit: editSeat(name, { remedy: undefined, failedStarts: undefined }),
      });
    }
    const order = host?.assignment;
    if (seat.serving || seat.gone || host?.life !== 'running' || order?.kind !== 'run') continue;
    // With a quorum, other rules deal with a learner, a leaving instance and a seat that is given up.
    if (view.quorum && (member?.learner !== false || (seat.down && (host.leaving || seat.givenUp)))) continue;
    // A member on trial that does not come back is the rollout's to deal with.
    if (view.record.rollout?.trial?.seat === name) continue;
    const state = host.report?.etcd;
    if (!(view.quorum ? seat.down : host.answered && blocksQuorum(view, state))) {
      if (view.quorum) yield wait(`The controller gets no answer from ${name}, but has no witness that it is down.`);
      continue;
    }

    const hung = !stored.remedy && (state === 'hung' || state === 'no-quorum');
    const patience = hung ? 'memberHung' : state === 'defragmenting' ? 'defragment' : 'memberStart';
    if (!view.watch.lasted(`down ${name} ${order.number} ${patience}`, patience)) {
      yield wait(`Member ${order.memberId} of ${name} does not serve (its agent last saw etcd ${state}).`);
    } else if (!stored.remedy || (!view.quorum && state !== 'failing')) {
      const restart = assign(host, { ...standing(order), restart: true }, view.now);
      yield act(`Restart etcd of ${name}: its member stays down.`, [name, host.id], {
        edit: both(restart, editSeat(name, { remedy: stored.remedy ?? 'restart' })),
      });
    } else if (!host.leaving) yield escalate(view, seat, host, 'its member stays down after a restart');
  }
}

/** Without a quorum there is only the agent's word. A member that is starting may merely await its peers. */
export function blocksQuorum(view: FullView, state: string | undefined): boolean {
  if (state === 'hung' || state === 'failing') return true;
  const running = view.seats.filter(({ host }) => host?.life === 'running' && !isOff(host.report));
  return (state === 'starting' || state === 'defragmenting') && running.length >= view.majority;
}
