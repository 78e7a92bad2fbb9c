import type { AssignmentDraft } from './model/assignment.ts';
import type { OpenGeneration } from './model/generation.ts';
import type { Job } from './model/job.ts';
import type { ClusterRecord, Seat } from './model/record.ts';
import { isReplacing, type Request } from './model/reseed.ts';
import type { VolumeSpec } from './model/volume.ts';
import type { WaitCode } from './model/wait.ts';
import type { InstanceView } from './view/instance-view.ts';

export type Hook = 'launch' | 'terminate';

/** One call to the outside. Each is harmless if it is repeated or lands late. */
export type Call =
  | { kind: 'create-volume' | 'create-interface'; seat: string; zone: string; serial: number }
  | { kind: 'attach-volume'; id: string; instanceId: string; device: string }
  | { kind: 'modify-volume'; id: string; to: VolumeSpec }
  | { kind: 'attach-interface'; id: string; instanceId: string; index: number }
  | { kind: 'detach-volume'; id: string; instanceId: string; force: boolean }
  | { kind: 'detach-interface'; attachmentId: string; force: boolean }
  | { kind: 'delete-interface' | 'delete-volume'; id: string }
  | { kind: 'register-target' | 'deregister-target'; address: string }
  | { kind: 'delete-hook'; hook: Hook }
  | { kind: 'tag-generation'; id: string; generation: OpenGeneration }
  | { kind: 'tag-retired'; id: string }
  | { kind: 'complete-hook' | 'abandon-hook' | 'heartbeat-hook'; hook: Hook; instanceId: string }
  | { kind: 'terminate-instance'; instanceId: string; decrement: boolean }
  | { kind: 'set-capacity'; desired: number }
  | { kind: 'suspend-rebalancing' | 'cancel-refresh' }
  | { kind: 'archive-generation'; generation: OpenGeneration & { follows?: string | null } }
  | { kind: 'archive-floor'; floor: number }
  | { kind: 'wake-backup' }
  | { kind: 'close-request'; request: Request }
  | { kind: 'issue-certificates'; instanceId: string; request: CertificateRequest }
  | { kind: 'advance-rotation'; from: number }
  | { kind: 'add-learner'; via: string; peerUrl: string }
  | { kind: 'promote' | 'remove-member' | 'move-leader'; via: string; memberId: string }
  | { kind: 'compact'; via: string; revision: number }
  | { kind: 'disarm-corrupt'; via: string; memberIds: readonly string[] }
  | { kind: 'enable-downgrade'; via: string; minor: string }
  | { kind: 'defragment' | 'disarm' | 'cancel-downgrade'; via: string };

/** The key comes from the agent. Every name comes from EC2 and the record. */
export interface CertificateRequest {
  readonly key: { readonly id: string; readonly request: string };
  readonly seat: string;
  readonly address: string;
  readonly instanceAddress: string;
  /** New authorities would lock the controller out of a cluster that exists. */
  readonly mayCreateAuthorities: boolean;
}

export type Edit = (record: ClusterRecord) => void;

export interface Action {
  readonly type: 'action';
  readonly reason: string;
  /** What it touches. Of the actions in one plan that share a claim, only the first is taken. */
  readonly claims: readonly string[];
  /** Written to the record, under the lock, before the call is made. */
  readonly edit?: Edit;
  readonly call?: Call;
  /** Written to the record once the call has succeeded. */
  readonly done?: Edit;
  /** Gives what is written to the record if the call has failed. */
  readonly failed?: (failure: { code: string; error: string }) => Edit;
  /** It is taken even while the controller is paused, since it only keeps things as they are. */
  readonly despitePause?: boolean;
}

export interface Wait {
  readonly type: 'wait';
  readonly code: WaitCode;
  readonly reason: string;
  /** Whether polling may see it end. Otherwise it is left to the next event or the schedule. */
  readonly underWay: boolean;
}

export type Steps<Result = void> = Generator<Action | Wait, Result>;

/** Claimed by whatever changes etcd's member list. */
export const MEMBERSHIP = 'membership';
/** Claimed by whatever the gate has to judge, since it judges one disruption at a time. */
export const DISRUPTION = 'disruption';

export function act(
  reason: string,
  claims: readonly string[],
  what: Pick<Action, 'edit' | 'call' | 'done' | 'failed'>,
): Action {
  return { type: 'action', reason, claims, ...what };
}

export function despitePause(action: Action): Action {
  return { ...action, despitePause: true };
}

export function wait(code: WaitCode, reason: string): Wait {
  return { type: 'wait', code, reason, underWay: true };
}

export function blocked(code: WaitCode, reason: string): Wait {
  return { type: 'wait', code, reason, underWay: false };
}

export function editSeat(name: string, change: Partial<Seat>): Edit {
  return (record) => {
    Object.assign(record.seats[name] ?? {}, change);
  };
}

export function both(...edits: Edit[]): Edit {
  return (record) => {
    for (const edit of edits) edit(record);
  };
}

/** The newest generation whose members must never run again. */
function fenceOf(record: ClusterRecord): number | undefined {
  const { generation } = record;
  if (!generation || generation.state === 'seeding') return undefined;
  return (isReplacing(record) ? generation.number : generation.number - 1) || undefined;
}

/**
 * Numbers follow the clock, so they keep rising when the record and the reports are rolled back together. Every
 * assignment that starts nothing carries the fence, so whichever one a returning host reads stops its old member.
 */
export function assign({ id, lastReport }: InstanceView, draft: AssignmentDraft, now: number): Edit {
  return (record) => {
    const last = Math.max(record.assignments[id]?.number ?? 0, lastReport?.assignment ?? 0);
    const fence = draft.kind === 'inspect' || draft.kind === 'release' ? { fence: fenceOf(record) } : {};
    record.assignments[id] = { ...draft, ...fence, number: Math.max(last + 1, Math.floor(now)) };
  };
}

/** An instance has one job. Giving it another, or none, cancels the last. */
export function giveJob(instanceId: string, job: Job | undefined): Edit {
  return (record) => {
    if (job) record.jobs[instanceId] = job;
    else delete record.jobs[instanceId];
  };
}

/** Marks an instance for termination through its group, so that the terminate hook's gate still applies. */
export function dismiss(instanceId: string, repaysLoan = false): Edit {
  return (record) => {
    record.dismissed[instanceId] ??= { repaysLoan };
  };
}
