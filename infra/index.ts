export type { MetricName } from '../lib/stack/metrics.ts';
export type { AlarmName } from './alarms.ts';
export { EtcdBackupCopy, type EtcdBackupCopyProps } from './backup-copy.ts';
export type { BackupProps, CopyProps, DrillProps, InitialSeed, RetentionProps } from './backup-props.ts';
export { type EndpointService, EtcdEndpoints, type EtcdEndpointsProps } from './endpoints.ts';
export { EtcdCluster } from './etcd-cluster.ts';
export type { EtcdArchive, MaintenanceProps, VolumeProps } from './member-props.ts';
export type { ClientOptions, EtcdClusterProps, MonitoringProps } from './props.ts';
