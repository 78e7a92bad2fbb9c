import type { RemovalPolicy } from 'aws-cdk-lib';
import type * as ec2 from 'aws-cdk-lib/aws-ec2';
import type * as logs from 'aws-cdk-lib/aws-logs';
import type * as secretsmanager from 'aws-cdk-lib/aws-secretsmanager';
import type * as sns from 'aws-cdk-lib/aws-sns';
import type { RecoveryMode } from '../lib/cluster/model/settings.ts';
import type { AlarmName } from './alarms.ts';
import type { BackupProps, DrillProps, InitialSeed } from './backup-props.ts';
import type { EtcdEndpoints } from './endpoints.ts';
import type { EtcdArchive, MaintenanceProps, VolumeProps } from './member-props.ts';

export interface MonitoringProps {
  /**
   * Where the alarms go. Its policy, and that of its key, must let CloudWatch publish.
   *
   * @default - a new topic, with no subscription
   */
  readonly alarmTopic?: sns.ITopic;

  /**
   * The names of the alarms to leave out, such as `LongPause`.
   *
   * @default - none is left out
   */
  readonly omitAlarms?: AlarmName[];

  /**
   * Whether the stack has a CloudWatch dashboard.
   *
   * @default true
   */
  readonly dashboard?: boolean;

  /**
   * Of the functions' and the instances' logs.
   *
   * @default RetentionDays.THREE_MONTHS
   */
  readonly logRetention?: logs.RetentionDays;
}

export interface ClientOptions {
  /**
   * The life of each certificate: 60 to 3650. The next is issued when half of it has passed.
   *
   * @default 365
   */
  readonly days?: number;

  /**
   * The keys that it may touch once etcd's authentication is on: those that start with one of these. A client that
   * may write all of `/registry/` also gets kube-apiserver's `compact_rev_key`.
   *
   * @default - it keeps the access that its name has, which for a new name is none
   */
  readonly prefixes?: string[];

  /**
   * It may only read and watch. Without `prefixes`, it may read every key.
   *
   * @default false
   */
  readonly readOnly?: boolean;
}

export interface EtcdClusterProps {
  /** The VPC that the members and the reconcile function run in. */
  readonly vpc: ec2.IVpc;

  /**
   * Names the cluster's resources and tags its volumes. It must be unique in the account and region,
   * and a literal: 1 to 32 lower-case letters, digits or hyphens.
   */
  readonly clusterName: string;

  /**
   * The number of voters: 1, 3, 5 or 7.
   *
   * @default 3
   */
  readonly size?: number;

  /**
   * Booted instances without a seat, ready to take one.
   *
   * @default 0
   */
  readonly spares?: number;

  /**
   * Where the members run. One subnet is used in each zone.
   *
   * @default - the VPC's private subnets
   */
  readonly vpcSubnets?: ec2.SubnetSelection;

  /**
   * The schedule, the change log and retention.
   *
   * @default - a snapshot every 15 minutes, and a loss window of 5 seconds
   */
  readonly backup?: BackupProps;

  /**
   * Restoring the newest backup to the side, and comparing it with the cluster.
   *
   * @default - one drill a day
   */
  readonly drill?: DrillProps;

  /**
   * Compaction, defragmentation and the comparison of the members' data.
   *
   * @default - 5 minutes of history, defragmentation at 50 % and 100 MiB of free space, and an hourly comparison
   */
  readonly maintenance?: MaintenanceProps;

  /**
   * The alarms, the dashboard and the logs.
   *
   * @default - every alarm, to a new topic; a dashboard; three months of logs
   */
  readonly monitoring?: MonitoringProps;

  /**
   * Once quorum is proved lost for good, the controller reseeds by itself with `automatic`, and waits for an operator
   * with `manual`.
   *
   * @default 'automatic'
   */
  readonly recovery?: RecoveryMode;

  /**
   * A Nitro type, arm64 or x86, that every zone offers. One with less than 2 GiB of memory gets a warning. Changing it
   * replaces the instances one at a time.
   *
   * @default m7g.medium
   */
  readonly instanceType?: ec2.InstanceType;

  /**
   * An image of your own, based on Amazon Linux 2023.
   *
   * @default - the newest Amazon Linux 2023 at the first deploy, kept until `imageRevision` changes
   */
  readonly machineImage?: ec2.IMachineImage;

  /**
   * Any text. Change it to move the instances to the newest Amazon Linux 2023.
   *
   * @default - none
   */
  readonly imageRevision?: string;

  /**
   * Shell lines that run as root at an instance's first boot, before the agent starts.
   *
   * @default - none
   */
  readonly extraUserData?: string[];

  /**
   * Each seat's encrypted gp3 volume. A larger size, and other IOPS or throughput, reach the existing volumes in
   * place. No member is stopped for that.
   *
   * @default - 20 GiB, 3,000 IOPS, 125 MiB/s, the account's default key
   */
  readonly volume?: VolumeProps;

  /**
   * A release of etcd 3.5 (from 3.5.10), 3.6 or 3.7, which is copied into the bucket at deploy time. Name one:
   * `3.6.14` for a new cluster, and for one that exists, what it runs. A change is rolled out in place, one member
   * at a time.
   *
   * 3.5.30 to 3.5.33 and 3.6.11 to 3.6.14 are pinned. Any other needs `etcdSha256`.
   *
   * @default - 3.5.33, with a warning. The default never moves to another minor version.
   */
  readonly etcdVersion?: string;

  /**
   * The SHA-256 of the Linux archive of `etcdVersion`, for the architecture of `instanceType`: its line in the
   * release's `SHA256SUMS`, or only the hash. While it is set, the instances cannot change their architecture.
   *
   * @default - the pinned checksum
   */
  readonly etcdSha256?: string;

  /**
   * A build of your own, in place of `etcdVersion`.
   *
   * @default - the upstream release
   */
  readonly etcdArchive?: EtcdArchive;

  /**
   * Further flags, each as `--name=value`. Those for addresses, membership and TLS are the agent's, and are refused.
   * A change is rolled out in place, one member at a time, once the etcd that is to run has accepted the flags.
   * One that breaks the agent or revocation, such as `--log-outputs`, gets a warning, and is refused when it is added.
   *
   * @default - none
   */
  readonly etcdFlags?: string[];

  /**
   * A snapshot, plain or gzipped, or a copy's folder, that a new cluster starts from, as generation 2. A cluster that
   * has data ignores it.
   *
   * @default - an empty cluster
   */
  readonly initialSeed?: InitialSeed;

  /**
   * A secret whose JSON has the PEM `certificate` and `key` of an authority, RSA or ECDSA. An intermediate needs its
   * chain, with the root. It signs the members' server certificates, and clients need certificates from it. It is
   * copied at the first deploy, and again by a rotation of the authorities.
   *
   * @default - the controller creates one
   */
  readonly clientCa?: secretsmanager.ISecret;

  /**
   * Names for the server certificates, beside the load balancer's. The DNS records are yours to make.
   *
   * @default - none
   */
  readonly dnsNames?: string[];

  /**
   * Turns etcd's authentication on, and keeps it on, so that each client is confined to its prefixes. The deploy fails
   * if that would lock out a known client. Removing the prop leaves authentication on.
   *
   * @default false - it stays as it is
   */
  readonly authentication?: boolean;

  /**
   * The VPC's endpoints, if its subnets have no route to the internet. They then outlast the instances.
   *
   * @default - the subnets reach AWS's services in some other way
   */
  readonly endpoints?: EtcdEndpoints;

  /**
   * What deleting the stack does to the volumes, the backups and the authorities: `RETAIN` or `DESTROY`.
   * `DESTROY` deletes the volumes, the bucket and, after 7 days, the authorities, which a deploy within that time takes
   * back. Your own bucket is never emptied, and a rollback deletes no volume.
   *
   * @default RemovalPolicy.RETAIN
   */
  readonly removalPolicy?: RemovalPolicy;
}
