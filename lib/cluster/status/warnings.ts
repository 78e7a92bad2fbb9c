import * as z from 'zod';
import { commandFor } from '../model/controls.ts';
import type { CopyStatus } from '../model/copy.ts';
import type { DrillStatus } from '../model/drill.ts';
import type { Settings } from '../model/settings.ts';
import { megabytes, usedPercentOf } from '../model/space.ts';
import type { WaitCode } from '../model/wait.ts';
import { describePause } from '../rules/operator.ts';
import type { Status } from './status.ts';
import {
  ALARM_DAYS,
  BACKEND_COMMIT_ALARM_MS,
  hasSlowDisk,
  isBackupLate,
  MANY_LEADER_CHANGES,
  MEMORY_ALARM_PERCENT,
  majorityZoneOf,
  QUOTA_ALARM_PERCENT,
  VOLUME_ALARM_PERCENT,
  WAL_FSYNC_ALARM_MS,
} from './thresholds.ts';

// What puts a cluster at risk, whether or not it is healthy. Warnings follow from the rest of the status when it is
// asked for. They are not stored, and no rule reads them. What is not known raises none.

export const warningSchema = z.looseObject({
  code: z.string(),
  reason: z.string(),
  /** The seats that it is about. */
  seats: z.array(z.string()).optional(),
});
export type Warning = z.infer<typeof warningSchema>;

/** The controller's status, with what the other functions know. */
export interface Findings extends Status, Partial<DrillStatus> {
  /** Soonest first. */
  readonly certificates?: readonly { readonly kind: string; readonly name: string; readonly expiresAt: string }[];
  readonly copy?: CopyStatus;
}

type Risk = Pick<Warning, 'reason' | 'seats'> | undefined;
type Check = (status: Findings, settings: Settings, now: number) => Risk;

/** Scripts go by these codes. The sentences may change. */
const CHECKS = {
  'single-member': singleMember,
  'zone-majority': zoneMajority,
  'slow-disk': slowDisk,
  'low-memory': lowMemory,
  'leader-changes': leaderChanges,
  'quota-nearly-full': quotaNearlyFull,
  'database-outgrows-memory': databaseOutgrowsMemory,
  'volume-nearly-full': volumeNearlyFull,
  'backup-stale': backupStale,
  'copy-stale': copyStale,
  'drill-failed': drillFailed,
  'drill-overdue': drillOverdue,
  'certificate-expiry': certificateExpiry,
  paused,
  'version-ignored': versionIgnored,
} satisfies Record<string, Check>;
export type WarningCode = keyof typeof CHECKS;

export const WARNING_CODES = Object.keys(CHECKS) as WarningCode[];

const DAY = 86_400_000;

export function warningsIn(status: Findings, settings: Settings, now: number): Warning[] {
  return WARNING_CODES.flatMap((code) => {
    const risk = CHECKS[code](status, settings, now);
    return risk ? { code, ...risk } : [];
  });
}

/** One warning for all of these seats. `say` gets them as a list, each with its figure. */
function about<T extends { readonly seat: string }>(
  found: readonly T[],
  figureOf: (it: T) => string,
  say: (list: string) => string,
): Risk {
  if (found.length === 0) return undefined;
  const list = found.map((it) => `${it.seat} (${figureOf(it)})`).join(', ');
  return { reason: say(list), seats: found.map(({ seat }) => seat) };
}

function singleMember({ size }: Findings): Risk {
  if (size > 1) return undefined;
  return { reason: 'The cluster has a single member, so any failure or restart is an outage. Deploy a size of 3.' };
}

function zoneMajority({ members, operations = [] }: Findings, { cluster, subnets }: Settings): Risk {
  const voters = members.filter(({ role }) => role !== 'learner');
  const zone = majorityZoneOf(voters);
  if (!zone) return undefined;
  const seats = voters.filter((it) => it.zone === zone).map(({ seat }) => seat);
  const [closed] = operations.flatMap(({ closedZones = [] }) => closedZones);
  let next = "A seat moves once another zone gives an instance. If none does, read the group's scaling activities.";
  if (closed) next = `Once ${closed} is well, run: ${commandFor(cluster, `replace --zone ${closed} --cancel`)}`;
  if (subnets.length < 3) next = 'Deploy with subnets in three zones.';
  return {
    reason: `Zone ${zone} holds ${seats.length} of the ${voters.length} voters, so its loss would be the loss of quorum. ${next}`,
    seats,
  };
}

function slowDisk({ signals = [] }: Findings, { cluster }: Settings): Risk {
  const ms = (value: number | undefined): string => (value === undefined ? 'unknown' : `${value} ms`);
  const slow = signals.filter(hasSlowDisk);
  const next =
    slow.length === 1 && signals.length > 1
      ? `If it lasts, run: ${commandFor(cluster, `replace ${slow[0]?.seat}`)}`
      : 'If it lasts, deploy a larger instanceType, or more volume.iops and volume.throughput.';
  return about(
    slow,
    (it) => `fsync ${ms(it.walFsyncMs)}, commit ${ms(it.backendCommitMs)}`,
    (list) =>
      `The disk is slow on ${list}. etcd's limits are ${WAL_FSYNC_ALARM_MS} and ${BACKEND_COMMIT_ALARM_MS} ms. ${next}`,
  );
}

function lowMemory({ signals = [] }: Findings): Risk {
  return about(
    signals.filter(({ memoryUsedPercent = 0 }) => memoryUsedPercent >= MEMORY_ALARM_PERCENT),
    (it) => `${it.memoryUsedPercent} % used`,
    (list) => `Memory is low on ${list}, and etcd may be killed for it. Deploy an instanceType with more.`,
  );
}

function leaderChanges({ signals = [] }: Findings, { cluster, timers }: Settings): Risk {
  return about(
    signals.filter(({ leaderChanges = 0 }) => leaderChanges >= MANY_LEADER_CHANGES),
    (it) => `${it.leaderChanges} times`,
    (list) =>
      `The leader has changed often in ${timers.countWindow / 60_000} minutes, as seen by ${list}. Look for a slow ` +
      `disk or a busy CPU, unless the controller moved it: ${commandFor(cluster, 'history')}`,
  );
}

/** Once it is full, etcd's alarm and the controller's wait say so. */
function quotaNearlyFull({ signals = [], alarms }: Findings): Risk {
  if (alarms?.includes('NOSPACE')) return undefined;
  return about(
    signals.filter(({ quotaUsedPercent = 0 }) => quotaUsedPercent >= QUOTA_ALARM_PERCENT),
    (it) => `${it.quotaUsedPercent} %`,
    (list) =>
      `The database is near its quota on ${list}, at which etcd refuses writes. Delete keys, or raise ` +
      '--quota-backend-bytes in etcdFlags.',
  );
}

/** etcd reads its database through the page cache, which counts as available memory. So `low-memory` misses this. */
function databaseOutgrowsMemory({ signals = [], members }: Findings): Risk {
  const sizes = signals.flatMap(({ seat, memoryBytes }) => {
    const dbSize = members.find((member) => member.seat === seat)?.dbSize;
    return dbSize && memoryBytes ? { seat, dbSize, memoryBytes } : [];
  });
  return about(
    sizes.filter(({ dbSize, memoryBytes }) => dbSize > memoryBytes / 2),
    (it) => `${megabytes(it.dbSize)} of ${megabytes(it.memoryBytes)}`,
    (list) =>
      `The database takes over half of the memory on ${list}, so reads may have to wait for the disk. Deploy an ` +
      'instanceType with more.',
  );
}

/** A volume that is full has a wait of its own, unless a pause hides that. */
function volumeNearlyFull({ volumes = [], waits = [] }: Findings, { cluster }: Settings): Risk {
  const hasWait = waits.some(({ code }) => code === ('volume-full' satisfies WaitCode));
  const filling = volumes.flatMap(({ seat, totalBytes = 0, freeBytes = 0, room, setAside = [] }) => {
    const used = usedPercentOf({ totalBytes, freeBytes });
    return used >= VOLUME_ALARM_PERCENT && !(hasWait && room === 'full') ? { seat, used, setAside } : [];
  });
  const discard = filling.some(({ setAside }) => setAside.length > 0)
    ? `, or delete what is set aside: ${commandFor(cluster, 'discard')}`
    : '.';
  return about(
    filling,
    (it) => `${it.used} %`,
    (list) =>
      `The volume is nearly full on ${list}, and etcd exits once it is. Deploy a larger volume.sizeGiB${discard}`,
  );
}

/** A new cluster has none for its first seconds, and its deploy waits for one. */
function backupStale({ backup }: Findings, settings: Settings, now: number): Risk {
  const next = `To try one now, run: ${commandFor(settings.cluster, 'backup now')}`;
  if (backup?.problem) return { reason: `Backups are FAILING: ${backup.problem}. ${next}` };
  if (!backup?.takenAt || !isBackupLate(backup, now, settings)) return undefined;
  return { reason: `Backups are late: one is due every ${settings.backup.everyMinutes} minutes. ${next}` };
}

function copyStale({ copy }: Findings, { timers }: Settings, now: number): Risk {
  const next = "Read the copy function's log.";
  if (copy?.problem) return { reason: `The copy is FAILING: ${copy.problem}. ${next}` };
  if (!copy?.copiedAt || now - Date.parse(copy.copiedAt) <= timers.copyStale) return undefined;
  return { reason: `The copy of the backups is over ${timers.copyStale / 60_000} minutes behind. ${next}` };
}

function drillFailed({ drill }: Findings, { cluster }: Settings): Risk {
  if (drill?.outcome !== 'failed') return undefined;
  const next = `Mend what it names, and run: ${commandFor(cluster, 'backup verify')}`;
  return { reason: `Since the last drill, the backups are not known to restore. ${next}` };
}

function drillOverdue({ nextDrill }: Findings, { cluster }: Settings): Risk {
  if (!nextDrill?.overdue) return undefined;
  return {
    reason: `A drill is OVERDUE: it was due at ${nextDrill.dueAt}. Run: ${commandFor(cluster, 'backup verify')}`,
  };
}

function certificateExpiry({ certificates = [] }: Findings, { cluster }: Settings, now: number): Risk {
  const [first, ...others] = certificates.filter(({ expiresAt }) => Date.parse(expiresAt) - now < ALARM_DAYS * DAY);
  if (!first) return undefined;
  const { kind, name } = first;
  const more = others.length > 0 ? `, like ${others.length} more` : '';
  let next = `Its renewal fails. To see why, run: ${commandFor(cluster, 'history')}`;
  if (kind === 'authority') next = `Run: ${commandFor(cluster, 'authorities rotate')}`;
  if (kind === 'client')
    next = `Renew it or, if the client is retired, run: ${commandFor(cluster, `clients forget ${name}`)}`;
  return { reason: `The ${kind} certificate ${name} has less than ${ALARM_DAYS} days left${more}. ${next}` };
}

function paused(status: Findings, { cluster }: Settings): Risk {
  return status.paused && { reason: describePause(cluster, status.paused) };
}

/** A rollout that is halted or refused has a wait. This one lets the deploy succeed. */
function versionIgnored({ rollout }: Findings): Risk {
  if (rollout?.state !== 'ignored') return undefined;
  return { reason: `No change of etcd's version or flags is rolled out: ${rollout.detail}` };
}
