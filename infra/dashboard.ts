import { Stack } from 'aws-cdk-lib';
import * as cloudwatch from 'aws-cdk-lib/aws-cloudwatch';
import type * as logs from 'aws-cdk-lib/aws-logs';
import type { Construct } from 'constructs';
import type { Signals } from '../lib/cluster/model/signals.ts';
import {
  ALARM_DAYS,
  BACKEND_COMMIT_ALARM_MS,
  MEMORY_ALARM_PERCENT,
  QUOTA_ALARM_PERCENT,
  VOLUME_ALARM_PERCENT,
  WAL_FSYNC_ALARM_MS,
} from '../lib/cluster/status/thresholds.ts';
import type { MetricName } from '../lib/stack/metrics.ts';

export type MetricOf = (name: MetricName, options?: cloudwatch.MetricOptions) => cloudwatch.Metric;

export interface DashboardParts {
  readonly cluster: string;
  readonly metric: MetricOf;
  readonly alarms: cloudwatch.IAlarm[];
  readonly controllerLogs: logs.ILogGroup;
  readonly instanceLogs: logs.ILogGroup;
}

const WIDTH = cloudwatch.GRID_WIDTH;
const HOST_FIGURES: (keyof Signals)[] = [
  'walFsyncMs',
  'backendCommitMs',
  'leaderChanges',
  'failedProposals',
  'memoryUsedPercent',
  'cpuUsedPercent',
];

export function createDashboard(scope: Construct, parts: DashboardParts): cloudwatch.Dashboard {
  const { cluster, metric, alarms, controllerLogs, instanceLogs } = parts;
  const graph = (title: string, statistic: string, names: MetricName[], alarmAt?: number): cloudwatch.IWidget =>
    new cloudwatch.GraphWidget({
      title,
      width: WIDTH / 4,
      left: names.map((name) => metric(name, { statistic })),
      leftYAxis: { min: 0 },
      leftAnnotations: alarmAt === undefined ? undefined : [{ value: alarmAt, label: 'Alarm' }],
    });
  const { MINIMUM, MAXIMUM } = cloudwatch.Stats;
  const decisions = new cloudwatch.LogQueryWidget({
    title: 'Decisions, waits and failures',
    width: WIDTH,
    height: 9,
    logGroupNames: [controllerLogs.logGroupName],
    queryLines: [
      'fields @timestamp, level, step, message',
      'filter ispresent(step) or level in ["WARN", "ERROR"]',
      'sort @timestamp desc',
      'limit 100',
    ],
  });
  // From the agents' log, since metrics for each host would cost more with each seat.
  const hosts = new cloudwatch.LogQueryWidget({
    title: 'Each host at its worst',
    width: WIDTH / 2,
    logGroupNames: [instanceLogs.logGroupName],
    queryLines: [
      'filter ispresent(signals.memoryBytes)',
      `stats ${HOST_FIGURES.map((name) => `max(signals.${name}) as ${name}`).join(', ')} by instanceId, seat`,
      'sort seat',
    ],
  });
  return new cloudwatch.Dashboard(scope, 'Dashboard', {
    // An account's dashboards share their names across regions.
    dashboardName: `etcd-warden-${cluster}-${Stack.of(scope).region}`,
    widgets: [
      ...(alarms.length > 0 ? [[new cloudwatch.AlarmStatusWidget({ title: 'Alarms', alarms, width: WIDTH })]] : []),
      [
        graph('Health', MINIMUM, ['ServingVoters', 'HasQuorum', 'Healthy']),
        graph('Risks', MAXIMUM, ['ZoneMajority', 'BackupStale', 'NoSpace', 'Diverged', 'SlowDisk']),
        graph('Controller', MAXIMUM, ['Blind', 'Stalled', 'FailedCalls', 'Paused', 'RolloutHalted', 'ScaledToZero']),
        graph('Reseeds', MAXIMUM, ['NeedsReseed', 'Reseeding', 'Reseeded']),
      ],
      [
        graph('Largest database', MAXIMUM, ['DatabaseBytes']),
        graph('Quota used', MAXIMUM, ['QuotaUsedPercent'], QUOTA_ALARM_PERCENT),
        graph('Age of the newest restorable moment', MAXIMUM, ['RestorableAge']),
        graph('Days until a certificate expires', MINIMUM, ['CertificateDaysLeft'], ALARM_DAYS),
      ],
      [
        graph('Fullest volume', MAXIMUM, ['VolumeUsedPercent'], VOLUME_ALARM_PERCENT),
        graph('Data set aside', MAXIMUM, ['SetAsideBytes']),
        graph('Drill failed or overdue', MAXIMUM, ['DrillFailing']),
        graph("The last drill's restore", MAXIMUM, ['DrillRestoreSeconds']),
      ],
      [
        graph('Slowest WAL fsync, 99th percentile', MAXIMUM, ['WalFsyncP99'], WAL_FSYNC_ALARM_MS),
        graph('Slowest backend commit, 99th percentile', MAXIMUM, ['BackendCommitP99'], BACKEND_COMMIT_ALARM_MS),
        graph('Leader changes in 15 minutes', MAXIMUM, ['LeaderChanges']),
        graph('Failed proposals in 15 minutes', MAXIMUM, ['FailedProposals']),
      ],
      [
        graph('Memory of the fullest host', MAXIMUM, ['MemoryUsedPercent'], MEMORY_ALARM_PERCENT),
        graph('CPU of the busiest host', MAXIMUM, ['CpuUsedPercent']),
        hosts,
      ],
      [decisions],
    ],
  });
}
