export { type EndpointService, EtcdEndpoints, type EtcdEndpointsProps } from './endpoints.ts';
export { EtcdCluster, type MetricName } from './etcd-cluster.ts';
export type {
  BackupProps,
  EtcdArchive,
  EtcdClusterProps,
  InitialSeed,
  MaintenanceProps,
  VolumeProps,
} from './props.ts';
