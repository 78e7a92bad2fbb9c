import type { Settings } from '../model/settings.ts';
import type { Signals } from '../model/signals.ts';
import { quorumOf } from '../safety/quorum.ts';
import type { Status } from './status.ts';

// Where a risk begins. The alarms and the warnings of `status` both go by these.

export const QUOTA_ALARM_PERCENT = 80;
export const VOLUME_ALARM_PERCENT = 80;
export const MEMORY_ALARM_PERCENT = 90;
/** A certificate's days left. What renews itself does so with 30 days left, or more. */
export const ALARM_DAYS = 21;
/** etcd's own guidance, for the 99th percentile. */
export const WAL_FSYNC_ALARM_MS = 10;
export const BACKEND_COMMIT_ALARM_MS = 25;
/** Within `countWindow`. A rollout moves leadership once, and replacing three instances up to three times. */
export const MANY_LEADER_CHANGES = 4;

export function hasSlowDisk({ walFsyncMs = 0, backendCommitMs = 0 }: Signals): boolean {
  return walFsyncMs >= WAL_FSYNC_ALARM_MS || backendCommitMs >= BACKEND_COMMIT_ALARM_MS;
}

/** The zone that holds a quorum of three or more voters. */
export function majorityZoneOf(voters: readonly { readonly zone: string }[]): string | undefined {
  const holdsQuorum = (zone: string): boolean =>
    voters.filter((it) => it.zone === zone).length >= quorumOf(voters.length);
  return voters.length > 2 ? voters.find(({ zone }) => holdsQuorum(zone))?.zone : undefined;
}

/** There is none from the last two intervals. */
export function isBackupLate(backup: Status['backup'], now: number, settings: Pick<Settings, 'backup'>): boolean {
  return !(now - Date.parse(backup?.takenAt ?? '') <= 2 * settings.backup.everyMinutes * 60_000);
}
