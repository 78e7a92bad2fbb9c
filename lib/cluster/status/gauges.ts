import { isReplacing } from '../model/reseed.ts';
import { quotaShareOf } from '../rules/maintenance/space.ts';
import { pauseOf } from '../rules/operator.ts';
import { rolloutStatusOf } from '../rules/rollout/rollout.ts';
import type { Action, Wait } from '../steps.ts';
import { unsettled } from '../view/conditions/cluster.ts';
import { hasLasted } from '../view/conditions/condition.ts';
import { alarmsOf, divergenceOf } from '../view/divergence.ts';
import type { View } from '../view/view.ts';
import { signalGaugesOf } from './signals.ts';
import { backupOf, isHealthy } from './summary.ts';
import { isBackupLate, majorityZoneOf } from './thresholds.ts';
import { volumeGaugesOf } from './volumes.ts';

/** The metrics of one observation, by their CloudWatch names. */
export interface Gauges {
  readonly Healthy: number;
  readonly HasQuorum: number;
  readonly ServingVoters: number;
  /** The controller cannot see etcd or part of the cloud, and is waiting for that reason. */
  readonly Blind: number;
  readonly NeedsReseed: number;
  readonly Reseeding: number;
  /** From the fence until some time after the commit, so that an alarm sees even the shortest reseed. */
  readonly Reseeded: number;
  /** The generation has no backup, or none from the last two intervals, or the backup function reports a problem. */
  readonly BackupStale: number;
  /** Seconds since the newest moment that is known to be restorable. Absent if none is. */
  readonly RestorableAge?: number;
  /** One zone holds a quorum of the voters, of which there are several. */
  readonly ZoneMajority: number;
  /** The controller has had something to do or to wait for, without a break, for half an hour. */
  readonly Stalled: number;
  readonly Paused: number;
  readonly NoSpace: number;
  /** Of the member whose database file is nearest to its quota. */
  readonly QuotaUsedPercent: number;
  readonly DatabaseBytes: number;
  /** Of the fullest of the seats' volumes, and of the one with the most data set aside. */
  readonly VolumeUsedPercent: number;
  readonly SetAsideBytes: number;
  readonly Diverged: number;
  /** The configured version or flags are halted, refused or ignored. */
  readonly RolloutHalted: number;
  readonly ScaledToZero: number;
  /** The worst of the seats' signals. Each is absent while no seat has that figure. */
  readonly WalFsyncP99?: number;
  readonly BackendCommitP99?: number;
  readonly LeaderChanges?: number;
  readonly FailedProposals?: number;
  readonly MemoryUsedPercent?: number;
  readonly CpuUsedPercent?: number;
  /** Either latency is beyond etcd's guidance. */
  readonly SlowDisk?: number;
}

const RESEED_NEWS = 15 * 60_000;

export function gaugesOf(view: View, actions: readonly Action[], waits: readonly Wait[]): Gauges {
  const { voters } = view;
  const divergence = divergenceOf(view);
  const { group, reports, zones } = view.seen;
  const { backup, restorableUntil } = backupOf(view);
  const { lastReseed } = view.record;
  const justReseeded = lastReseed?.outcome === 'done' && view.now - Date.parse(lastReseed.at) < RESEED_NEWS;
  return {
    Healthy: Number(isHealthy(view)),
    HasQuorum: Number(view.quorum !== undefined),
    ServingVoters: view.voters.filter(({ serving }) => serving).length,
    Blind: Number(view.mode.kind === 'blind' || [group, reports, ...Object.values(zones)].some((look) => !look.known)),
    NeedsReseed: Number(
      view.mode.kind === 'quorum-lost' ||
        (view.mode.kind === 'reseeding' && waits.some(({ code }) => code === 'needs-reseed')),
    ),
    Reseeding: Number(isReplacing(view.record)),
    Reseeded: Number(isReplacing(view.record) || justReseeded),
    BackupStale: Number(Boolean(backup?.problem) || isBackupLate(backup, view.now, view.settings)),
    ...(restorableUntil && { RestorableAge: Math.max(0, Math.ceil((view.now - Date.parse(restorableUntil)) / 1000)) }),
    ZoneMajority: Number(majorityZoneOf(voters) !== undefined),
    Stalled: Number(!pauseOf(view) && actions.length + waits.length > 0 && hasLasted(view, unsettled, null, 'stall')),
    Paused: Number(pauseOf(view) !== undefined),
    NoSpace: Number(alarmsOf(view).includes('NOSPACE')),
    QuotaUsedPercent: Math.floor(100 * Math.max(0, ...voters.filter(({ software }) => software).map(quotaShareOf))),
    DatabaseBytes: Math.max(0, ...voters.map(({ vitals }) => vitals?.dbSize ?? 0)),
    ...volumeGaugesOf(view),
    Diverged: Number(divergence.split || divergence.seats.length > 0),
    RolloutHalted: Number((rolloutStatusOf(view)?.state ?? 'rolling') !== 'rolling'),
    ScaledToZero: Number(group.known && group.value.desired === 0),
    ...signalGaugesOf(view),
  };
}
