import { App, RemovalPolicy, Stack } from 'aws-cdk-lib';
import type * as cloudwatch from 'aws-cdk-lib/aws-cloudwatch';
import * as ec2 from 'aws-cdk-lib/aws-ec2';
import type * as iam from 'aws-cdk-lib/aws-iam';
import * as kms from 'aws-cdk-lib/aws-kms';
import * as logs from 'aws-cdk-lib/aws-logs';
import * as s3 from 'aws-cdk-lib/aws-s3';
import * as secretsmanager from 'aws-cdk-lib/aws-secretsmanager';
import * as sns from 'aws-cdk-lib/aws-sns';
import type { IDependable } from 'constructs';
import {
  type AlarmName,
  type BackupProps,
  type ClientOptions,
  type EndpointService,
  type EtcdArchive,
  EtcdCluster,
  type EtcdClusterProps,
  EtcdEndpoints,
  type EtcdEndpointsProps,
  type InitialSeed,
  type MaintenanceProps,
  type MetricName,
  type MonitoringProps,
  type VolumeProps,
} from 'etcd-warden';

// A program that uses all that the first release exports. It compiles against that release, so it must not change.

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
type Retention = NonNullable<BackupProps['retention']>;
type Metric = (options?: cloudwatch.MetricOptions) => cloudwatch.Metric;

export const exact: true[] = [
  true as Same<EtcdCluster['alarms'], Readonly<Partial<Record<AlarmName, cloudwatch.Alarm>>>>,
  true as Same<EtcdCluster['alarms']['QuorumLost'], cloudwatch.Alarm | undefined>,
  true as Same<EtcdCluster['dashboard'], cloudwatch.Dashboard | undefined>,
  true as Same<EtcdClusterProps['recovery'], 'automatic' | 'manual' | undefined>,
  true as Same<Retention, { readonly recentHours?: number; readonly hourly?: number; readonly daily?: number }>,
  true as Same<Parameters<EtcdCluster['metric']>[0], MetricName>,
  true as Same<MonitoringProps['omitAlarms'], AlarmName[] | undefined>,
  true as Same<EtcdEndpointsProps['except'], EndpointService[] | undefined>,
];
// @ts-expect-error The names are not any string.
export const noAlarm: AlarmName = 'Other';
// @ts-expect-error
export const noMetric: MetricName = 'Other';
// @ts-expect-error
export const noService: EndpointService = 'other';

const alarmNames: AlarmName[] = [
  ...(['QuorumLost', 'Degraded', 'ZoneMajority', 'NoProgress', 'ControllerSilent', 'BackupStale', 'Reseeded'] as const),
  ...(['QuotaNearlyFull', 'NoSpace', 'CertificateExpiry', 'LongPause', 'RolloutHalted', 'Diverged'] as const),
];
const metricNames: MetricName[] = [
  ...(['Healthy', 'HasQuorum', 'ServingVoters', 'Blind', 'NeedsReseed', 'Reseeding', 'Reseeded', 'Paused'] as const),
  ...(['BackupStale', 'ZoneMajority', 'Stalled', 'NoSpace', 'QuotaUsedPercent', 'DatabaseBytes', 'Diverged'] as const),
  ...(['RolloutHalted', 'ScaledToZero', 'FailedCalls', 'CertificateDaysLeft'] as const),
];
export const services: Record<EndpointService, boolean> = {
  ...{ s3: true, dynamodb: true, ec2: true, autoscaling: true, elasticloadbalancing: true },
  ...{ secretsmanager: true, logs: true, ssm: true, ssmmessages: true },
};

const app = new App();
const stack = new Stack(app, 'Released', { env: { account: '123456789012', region: 'eu-west-1' } });
const vpc = new ec2.Vpc(stack, 'Vpc');
const vpcSubnets = { subnets: vpc.privateSubnets };
const bucket = new s3.Bucket(stack, 'Bucket');

const endpointsProps: Required<EtcdEndpointsProps> = { vpc, vpcSubnets, except: ['ssm'] };
const endpoints = new EtcdEndpoints(stack, 'Endpoints', endpointsProps);
const retention: Retention = { recentHours: 1, hourly: 2, daily: 3 };
export const tiers: Record<string, number | undefined> = retention;
const backup: BackupProps = { bucket, everyMinutes: 30, lossWindowSeconds: 10, retention };
const volume: VolumeProps = { sizeGiB: 50, iops: 4000, kmsKey: new kms.Key(stack, 'Key') };
const etcdArchive: EtcdArchive = { bucket, key: 'etcd.tar.gz', sha256: 'a'.repeat(64), version: '3.5.30' };
const initialSeed: InitialSeed = { bucket, key: 'seed.db', bareDb: true };
const client: ClientOptions = { days: 90 };
const maintenance: MaintenanceProps = {
  ...{ keepHistorySeconds: 600, defragmentAtPercent: 40, defragmentAtMiB: 200, compareEveryMinutes: 30 },
};
const monitoring: MonitoringProps = {
  ...{ alarmTopic: new sns.Topic(stack, 'Topic'), dashboard: false, logRetention: logs.RetentionDays.ONE_YEAR },
  omitAlarms: ['LongPause'],
};

class Subclass extends EtcdCluster {
  override addClient(name: string, options?: ClientOptions): secretsmanager.ISecret {
    return super.addClient(`team-${name}`, options);
  }
}
const cluster = new Subclass(stack, 'Etcd', {
  ...{ vpc: endpoints.vpc, vpcSubnets, endpoints, clusterName: 'one', size: 5, spares: 1, recovery: 'manual' },
  ...{ backup, maintenance, monitoring, volume, etcdArchive, initialSeed, removalPolicy: RemovalPolicy.DESTROY },
  ...{ etcdFlags: ['--log-level=warn'], dnsNames: ['etcd.example.test'], extraUserData: ['true'] },
  instanceType: new ec2.InstanceType('m7i.large'),
  machineImage: ec2.MachineImage.genericLinux({ 'eu-west-1': 'ami-0123456789abcdef0' }),
  clientCa: new secretsmanager.Secret(stack, 'Ca'),
});
const other = new EtcdCluster(stack, 'Other', { vpc, clusterName: 'two', etcdVersion: '3.5.33', imageRevision: '1' });

const peer = new ec2.SecurityGroup(stack, 'Peer', { vpc });
const connectable: ec2.IConnectable = cluster;
peer.connections.allowToDefaultPort(connectable);
cluster.allowMetricsFrom(peer);
cluster.allowReseedFrom(bucket);
cluster.allowReseedFrom(bucket, 'old/*');
const members: [IDependable, s3.IBucket, iam.IRole, sns.ITopic, logs.ILogGroup, logs.ILogGroup, string, string] = [
  ...([cluster.ready, cluster.bucket, cluster.instanceRole, cluster.alarmTopic] as const),
  ...([cluster.controllerLogs, cluster.instanceLogs, cluster.endpoint, cluster.hostname] as const),
];
const grants: iam.Grant[] = [cluster.grantAdmin(other.instanceRole), cluster.grantReadBackups(other.instanceRole)];
const secrets: secretsmanager.ISecret[] = [cluster.addClient('a'), cluster.addClient('b', client)];
const shortcuts: Metric[] = [
  ...[cluster.metricHealthy, cluster.metricHasQuorum, cluster.metricBackupStale, cluster.metricServingVoters],
  ...[cluster.metricDatabaseBytes, cluster.metricQuotaUsedPercent, cluster.metricCertificateDaysLeft],
];
app.synth();

console.log(
  JSON.stringify({
    names: [cluster.clusterName, other.clusterName],
    absent: [...members, ...grants, ...secrets, other.dashboard].filter((it) => !it).length,
    omitted: alarmNames.filter((name) => !cluster.alarms[name]),
    metrics: metricNames.filter((name) => cluster.metric(name, { label: name }).metricName === name).length,
    shortcuts: shortcuts.map((shortcut) => shortcut.call(cluster).metricName),
  }),
);
