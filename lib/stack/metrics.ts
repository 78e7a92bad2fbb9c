import type { Gauges } from '../cluster/status/gauges.ts';
import { METRICS_NAMESPACE } from './wiring.ts';

// The functions emit by these definitions, and the construct's alarms and dashboard read by them.

export type MetricName =
  | keyof Gauges
  | 'FailedCalls'
  | 'CertificateDaysLeft'
  | 'DrillFailing'
  | 'DrillRestoreSeconds'
  | 'CopyStale'
  | 'CopyAge';

/** Every other metric is a count. CloudWatch has no unit for days. */
const UNITS: Partial<Record<MetricName, Unit>> = {
  CopyAge: 'Seconds',
  DatabaseBytes: 'Bytes',
  QuotaUsedPercent: 'Percent',
  RestorableAge: 'Seconds',
  DrillRestoreSeconds: 'Seconds',
  VolumeUsedPercent: 'Percent',
  SetAsideBytes: 'Bytes',
  CertificateDaysLeft: 'None',
  WalFsyncP99: 'Milliseconds',
  BackendCommitP99: 'Milliseconds',
  MemoryUsedPercent: 'Percent',
  CpuUsedPercent: 'Percent',
};
type Unit = 'Count' | 'Bytes' | 'Percent' | 'Seconds' | 'Milliseconds' | 'None';

export function unitOf(name: MetricName): Unit {
  return UNITS[name] ?? 'Count';
}

export function dimensionsOf(cluster: string): Record<'service' | 'cluster', string> {
  return { service: METRICS_NAMESPACE, cluster };
}
