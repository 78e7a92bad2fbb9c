import {
  ALARM_DAYS,
  BACKEND_COMMIT_ALARM_MS,
  MEMORY_ALARM_PERCENT,
  QUOTA_ALARM_PERCENT,
  VOLUME_ALARM_PERCENT,
  WAL_FSYNC_ALARM_MS,
} from '../lib/cluster/status/thresholds.ts';
import type { MetricName } from '../lib/stack/metrics.ts';

export interface AlarmRule {
  readonly says: string;
  readonly metric: MetricName;
  /** Of one period. A gauge is emitted at each change, so its minimum and its maximum miss nothing. */
  readonly statistic: 'Minimum' | 'Maximum' | 'SampleCount';
  readonly limit: { readonly below: number } | { readonly atLeast: number };
  /** The loss window, in seconds, is added to the limit. */
  readonly plusLossWindow?: true;
  /** So many periods of so many minutes must breach, out of the last `outOf`, or else in a row. */
  readonly periods: number;
  readonly minutes: number;
  readonly outOf?: number;
  /** It is quiet while the group is scaled to zero, which nobody does by accident. */
  readonly onlyWhenRunning?: true;
  /** Otherwise missing data leaves the alarm as it is: silence is no news, and has an alarm of its own. */
  readonly silenceBreaches?: true;
}

const isOne = { limit: { atLeast: 1 } } as const;
const isZero = { limit: { below: 1 } } as const;

/** Each has a section under its name in docs/runbooks.md. */
export const ALARMS = {
  QuorumLost: {
    says: 'The controller has seen no quorum for 2 minutes. Either etcd does not serve, or it cannot be reached.',
    ...{ metric: 'HasQuorum', statistic: 'Maximum', ...isZero, periods: 2, minutes: 1, onlyWhenRunning: true },
  },
  Degraded: {
    says: 'The cluster was not healthy in 20 of the last 30 minutes.',
    ...{ metric: 'Healthy', statistic: 'Minimum', ...isZero, periods: 20, minutes: 1, outOf: 30 },
    onlyWhenRunning: true,
  },
  ZoneMajority: {
    says: 'One zone has held a majority of the voters for 15 minutes. Its loss would be the loss of quorum.',
    ...{ metric: 'ZoneMajority', statistic: 'Minimum', ...isOne, periods: 3, minutes: 5, onlyWhenRunning: true },
  },
  NoProgress: {
    says: 'The controller has been working or waiting for 30 minutes without a break.',
    ...{ metric: 'Stalled', statistic: 'Minimum', ...isOne, periods: 2, minutes: 1, onlyWhenRunning: true },
  },
  ControllerSilent: {
    says: 'The controller has not observed the cluster for 5 minutes. Nothing is repaired, and other alarms stand still.',
    ...{ metric: 'Healthy', statistic: 'SampleCount', ...isZero, periods: 5, minutes: 1, silenceBreaches: true },
  },
  BackupStale: {
    says: 'Backups have been late or failing for 10 minutes.',
    ...{ metric: 'BackupStale', statistic: 'Minimum', ...isOne, periods: 2, minutes: 5, onlyWhenRunning: true },
  },
  RestorableAge: {
    says: 'For 15 minutes, the newest moment that can be restored has again and again been minutes old.',
    // It is checked once a minute, so a sound log shows up to 60 s. The snapshots that make up for a broken one bring it
    // back to 0 every few minutes, which a maximum sees through.
    ...{ metric: 'RestorableAge', statistic: 'Maximum', periods: 3, minutes: 5, onlyWhenRunning: true },
    ...{ limit: { atLeast: 100 }, plusLossWindow: true },
  },
  DrillFailing: {
    says: 'The last drill of the backups failed, a drill is overdue, or the drill function does not run.',
    ...{ metric: 'DrillFailing', statistic: 'Minimum', ...isOne, periods: 3, minutes: 5 },
    ...{ onlyWhenRunning: true, silenceBreaches: true },
  },
  Reseeded: {
    says: 'The cluster is being reseeded, or just has been. Writes may have been lost.',
    ...{ metric: 'Reseeded', statistic: 'Maximum', ...isOne, periods: 1, minutes: 1, outOf: 5 },
  },
  QuotaNearlyFull: {
    says: `A member's database has filled ${QUOTA_ALARM_PERCENT} % of its quota for 15 minutes.`,
    ...{ metric: 'QuotaUsedPercent', statistic: 'Minimum', periods: 3, minutes: 5 },
    limit: { atLeast: QUOTA_ALARM_PERCENT },
  },
  NoSpace: {
    says: 'The quota has been full in 3 of the last 15 minutes. etcd refuses writes while it is.',
    ...{ metric: 'NoSpace', statistic: 'Maximum', ...isOne, periods: 3, minutes: 1, outOf: 15 },
  },
  VolumeNearlyFull: {
    says: `A seat's volume has been ${VOLUME_ALARM_PERCENT} % full for 5 minutes. etcd exits when it is full.`,
    ...{ metric: 'VolumeUsedPercent', statistic: 'Minimum', periods: 5, minutes: 1 },
    limit: { atLeast: VOLUME_ALARM_PERCENT },
  },
  SlowDisk: {
    says:
      `For 15 minutes, over 1 % of a member's WAL fsyncs have taken ${WAL_FSYNC_ALARM_MS} ms or more, ` +
      `or of its commits ${BACKEND_COMMIT_ALARM_MS} ms.`,
    ...{ metric: 'SlowDisk', statistic: 'Minimum', ...isOne, periods: 3, minutes: 5 },
  },
  LowMemory: {
    says: `A member's host has had ${MEMORY_ALARM_PERCENT} % of its memory in use for 5 minutes. etcd may be killed for it.`,
    ...{ metric: 'MemoryUsedPercent', statistic: 'Minimum', periods: 5, minutes: 1 },
    limit: { atLeast: MEMORY_ALARM_PERCENT },
  },
  CertificateExpiry: {
    says: `A certificate has less than ${ALARM_DAYS} days left, or their expiry cannot be read.`,
    ...{ metric: 'CertificateDaysLeft', statistic: 'Maximum', periods: 3, minutes: 5, silenceBreaches: true },
    limit: { below: ALARM_DAYS },
  },
  LongPause: {
    says: 'The controller has been paused for an hour, and repairs nothing.',
    ...{ metric: 'Paused', statistic: 'Minimum', ...isOne, periods: 12, minutes: 5 },
  },
  RolloutHalted: {
    says: 'The members do not run the configured version or flags: the change is halted, refused or ignored.',
    ...{ metric: 'RolloutHalted', statistic: 'Minimum', ...isOne, periods: 2, minutes: 1, onlyWhenRunning: true },
  },
  Diverged: {
    says: "The members' keys and values differ.",
    ...{ metric: 'Diverged', statistic: 'Maximum', ...isOne, periods: 1, minutes: 1, outOf: 5 },
  },
  CopyStale: {
    says: 'For 15 minutes, the copy of the backups or the authorities has been failing, far behind, or not running.',
    ...{ metric: 'CopyStale', statistic: 'Minimum', ...isOne, periods: 3, minutes: 5, silenceBreaches: true },
  },
} as const satisfies Record<string, AlarmRule>;

export type AlarmName = keyof typeof ALARMS;
