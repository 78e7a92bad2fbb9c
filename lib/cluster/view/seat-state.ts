import { isOff, mayBeServing, type Report } from '../model/report.ts';
import { hasLasted } from './conditions/condition.ts';
import { assignmentUnanswered } from './conditions/instances.ts';
import type { SeatFacts, SeatView } from './seat-view.ts';
import type { Evidence } from './view.ts';

// The one place that decides whether a member is broken. That the controller gets no answer is never enough: EC2,
// the leader or the member's own agent has to agree.

type Verdict =
  /** It has no member. */
  | { readonly kind: 'empty' }
  /** `steady`: its agent cannot still be carrying out an earlier assignment to stop it. */
  | { readonly kind: 'serving'; readonly steady: boolean }
  /** It serves, but has been told to stop, or its instance is shutting down. */
  | { readonly kind: 'stopping' }
  /** Its data or its address is proved lost. `staying`: the process still serves from its open files. */
  | { readonly kind: 'gone'; readonly reason: string; readonly staying: boolean }
  /** Its address does not work. etcd dials its peers from the instance's own address, so it may still vote. */
  | { readonly kind: 'unreachable'; readonly addressLost: boolean }
  | { readonly kind: 'down'; readonly confirmedBy: 'ec2' | 'leader' | 'agent' }
  /** Only an undated report says that it is down. The agent may restart it, but the gate counts it as healthy. */
  | { readonly kind: 'unconfirmed' }
  /** There is no quorum, and this member runs as well as it can without one. */
  | { readonly kind: 'awaiting-peers' }
  | { readonly kind: 'unknown' };

export type SeatState = Verdict & {
  /** What its agent sees of etcd under the present assignment. */
  readonly process: Report['etcd'] | undefined;
  /**
   * Who says that no etcd process runs. An `answer` was written after the present assignment, by an agent known to be
   * alive. A mere `report` may have been overtaken: systemd restarts etcd without the agent.
   */
  readonly stoppedBy: 'ec2' | 'answer' | 'report' | undefined;
};

/** What the judgement of one seat needs to know of the others. */
export interface Peers {
  readonly hasQuorum: boolean;
  readonly membersCertain: boolean;
  readonly majority: number;
  /** How many seats may have a running etcd, on instances that EC2 shows running. */
  readonly running: number;
  /** How many more may have one, in zones that cannot be seen. */
  readonly unseen: number;
}

export function seatStateOf(evidence: Evidence, seat: SeatFacts, peers: Peers): SeatState {
  const process = seat.host?.answered ? seat.host.report?.etcd : undefined;
  const verdict = judge(evidence, seat, peers, process);
  return { ...verdict, process, stoppedBy: whoSaysStopped(evidence, seat, peers) };
}

/** The state of a member's etcd process, if the process is at fault and its instance lives. */
export function faultOf(state: SeatState): Report['etcd'] | undefined {
  const atFault = state.kind === 'unconfirmed' || (state.kind === 'down' && state.confirmedBy !== 'ec2');
  return atFault ? (state.process ?? 'unknown') : undefined;
}

/** Whether the member is confirmed to be of no use to clients. */
export function isOut({ kind }: SeatState): boolean {
  return kind === 'down' || kind === 'unreachable';
}

export function isGone({ state }: { readonly state: SeatState }): boolean {
  return state.kind === 'gone';
}

/** The seats that may have a member's data, though the member list has no voter there. A restored table's list is old. */
export function uncountedSurvivors({ seats }: { readonly seats: readonly SeatView[] }): SeatView[] {
  return seats.filter((seat) => seat.member?.learner !== false && mayHaveData(seat));
}

export function mayHaveData(seat: SeatView): boolean {
  const unread = seat.member !== undefined && seat.host?.report?.volumeId !== seat.stored.volume.id;
  return !isGone(seat) && (seat.onDisk !== undefined || unread);
}

function judge(evidence: Evidence, seat: SeatFacts, peers: Peers, process: SeatState['process']): Verdict {
  const { member, host, serving } = seat;
  if (!member && peers.membersCertain) return { kind: 'empty' };
  const staying = serving && host?.assignment?.kind !== 'release' && host?.phase !== 'let-go' && host?.life !== 'dead';
  const reason = whyGone(seat);
  if (reason) return { kind: 'gone', reason, staying };
  if (serving) return staying ? { kind: 'serving', steady: isSteady(evidence, seat) } : { kind: 'stopping' };
  if (host?.life === 'dead') return { kind: 'down', confirmedBy: 'ec2' };
  return peers.hasQuorum
    ? judgeWithQuorum(evidence, seat, process)
    : judgeWithoutQuorum(evidence, seat, peers, process);
}

function judgeWithQuorum(evidence: Evidence, seat: SeatFacts, process: SeatState['process']): Verdict {
  const { host, stored } = seat;
  const { targets, probes } = evidence.seen;
  const unheard = isUnheard(evidence, seat);
  if (host?.life === 'running' && !host.impaired) {
    if (host.report?.lostAddress) return { kind: 'unreachable', addressLost: true };
    // The leader may well hear such a member. The load balancer has to reach the seat's address, as a client does.
    const failing = targets.known && targets.value.some((it) => it.address === stored.address && it.failing);
    // Under the CORRUPT alarm, every member fails that check.
    const refusing = Object.values(probes).some((it) => it.kind !== 'unreachable' && it.vitals?.accused?.length);
    if (process === 'serving' && (unheard || (failing && !refusing)))
      return { kind: 'unreachable', addressLost: false };
  }
  if (unheard) return { kind: 'down', confirmedBy: 'leader' };
  return process && !mayBeServing(process) ? onAgentsWord(seat) : { kind: 'unknown' };
}

function judgeWithoutQuorum(
  { settings, record }: Evidence,
  seat: SeatFacts,
  { majority, running, unseen }: Peers,
  process: SeatState['process'],
): Verdict {
  const { host } = seat;
  if (host?.impaired && !answers(seat)) return { kind: 'down', confirmedBy: 'ec2' };
  // Only a sole voter is known to be of use to nobody without its address.
  if (host?.report?.lostAddress && settings.size === 1 && record.members.length === 1)
    return { kind: 'unreachable', addressLost: true };
  if (!process || mayBeServing(process)) return { kind: 'unknown' };
  const tooFewPeers = (process === 'starting' || process === 'defragmenting') && running < majority;
  if (tooFewPeers && running + unseen >= majority) return { kind: 'unknown' };
  return tooFewPeers || (process === 'no-quorum' && majority > 1) ? { kind: 'awaiting-peers' } : onAgentsWord(seat);
}

function onAgentsWord({ host }: SeatFacts): Verdict {
  return host?.agent === 'fresh' ? { kind: 'down', confirmedBy: 'agent' } : { kind: 'unconfirmed' };
}

function whyGone({ member, host, serving, volume, network }: SeatFacts): string | undefined {
  if (!member) return undefined;
  if (host?.report?.lost?.id === member.id) return host.report.lost.reason;
  // A member that serves has its parts, whatever a stale Describe says.
  if (serving) return undefined;
  if (volume.kind === 'deleted') return 'its volume is deleted';
  return network.kind === 'deleted' ? 'its network interface is deleted' : undefined;
}

/** An agent acts only on the assignment that it has just read. One that has long been silent is in the midst of none. */
function isSteady(evidence: Evidence, { host }: SeatFacts): boolean {
  if (!host) return false;
  return host.accepted || (host.agent === 'silent' && hasLasted(evidence, assignmentUnanswered, host, 'answer'));
}

function whoSaysStopped(evidence: Evidence, seat: SeatFacts, { hasQuorum }: Peers): SeatState['stoppedBy'] {
  const { host, member } = seat;
  if (!host || answers(seat)) return undefined;
  // An instance can fail its status checks and still vote. With a quorum, the leader can tell.
  const confirmed = !hasQuorum || !member || isUnheard(evidence, seat);
  if (host.life === 'dead' || (host.impaired && confirmed)) return 'ec2';
  if (!isOff(host.report)) return undefined;
  const dated = host.agent === 'fresh';
  if (host.answered && (dated || host.assignment?.kind === 'release')) return 'answer';
  return dated || confirmed ? 'report' : undefined;
}

function isUnheard({ seen: { unheard } }: Evidence, { member }: SeatFacts): boolean {
  return member !== undefined && unheard.known && unheard.value.includes(member.id);
}

function answers({ probe }: SeatFacts): boolean {
  return probe !== undefined && probe.kind !== 'unreachable';
}
