import { RemovalPolicy, Stack, Token } from 'aws-cdk-lib';
import * as ec2 from 'aws-cdk-lib/aws-ec2';
import { RetentionDays } from 'aws-cdk-lib/aws-logs';
import * as z from 'zod';
import { describeLacking, isKnownToLack } from '../lib/cluster/model/flags.ts';
import { revocationGapOf } from '../lib/cluster/model/revocation-gap.ts';
import {
  backupSettings,
  CLUSTER_NAME,
  CLUSTER_NAME_RULE,
  drillSettings,
  maintenanceSettings,
  RECOVERY_MODES,
  type Retention,
  type Settings,
  SIZES,
} from '../lib/cluster/model/settings.ts';
import { quotaOf } from '../lib/cluster/model/software.ts';
import { GIB, volumeGiBFor } from '../lib/cluster/model/space.ts';
import { GP3 } from '../lib/cluster/model/volume.ts';
import { quorumOf } from '../lib/cluster/safety/quorum.ts';
import { harmfulFlagsIn } from '../lib/stack/harmful-flags.ts';
import { DEFAULT_VOLUME_GIB } from '../lib/stack/wiring.ts';
import { ALARMS } from './alarms.ts';
import { EtcdBackupCopy } from './backup-copy.ts';
import { type ChosenEtcd, chooseEtcd, lostPromotionWarning, unnamedVersionWarning } from './etcd-release.ts';
import type { EtcdClusterProps } from './props.ts';
import { check, refuse } from './refuse.ts';

/** The props, checked and with their defaults. */
export interface ValidatedProps
  extends ChosenEtcd,
    Pick<Settings, 'cluster' | 'size' | 'backup' | 'copy' | 'maintenance' | 'recovery' | 'etcdFlags' | 'dnsNames'> {
  readonly props: EtcdClusterProps;
  readonly spares: number;
  readonly subnets: ec2.ISubnet[];
  readonly instanceType: ec2.InstanceType;
  readonly arch: 'arm64' | 'amd64';
  readonly volume: { readonly sizeGiB: number; readonly iops?: number; readonly throughput?: number };
  readonly drill: z.output<typeof drillSchema>;
  readonly destroysData: boolean;
  readonly logRetention: RetentionDays;
}

/** The families that have no NVMe, by which the agent finds its volume. */
const BEFORE_NITRO = /^(t[12]|m[1-4]|c[134]|r[34]|d2|h1|i[23]|x1e?|p[23]|g[23]s?|f1)\./;
/** These have 1 GiB at most. Every other size of a Nitro family has 2 GiB or more. */
const TOO_SMALL = /\.(nano|micro)$/;
const AGENTS_FLAG =
  /^--(name|data-dir|wal-dir|config-file|force-new-cluster|discovery.*|initial-(cluster.*|advertise-peer-urls)|(listen-(peer|client)|advertise-client)-urls|(peer-)?(auto-tls|cert-file|key-file|trusted-ca-file|client-cert-auth))(=|$)/;
const DNS_NAME = /^(?=.{1,253}$)(\*\.)?([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?\.)*[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/i;

const volumeSchema = z.strictObject({
  sizeGiB: z.int().min(4).max(GP3.mostGiB).default(DEFAULT_VOLUME_GIB),
  iops: z.int().min(GP3.baseIops).max(GP3.mostIops).optional(),
  throughput: z.int().min(GP3.baseThroughput).max(GP3.mostThroughput).optional(),
  kmsKey: z.unknown().optional(),
});
const drillSchema = z.strictObject({
  ...drillSettings.shape,
  computeSize: z.enum(['small', 'medium', 'large']).default('small'),
});
const flagsSchema = z.array(
  z
    .string()
    .regex(/^--[a-z][a-z0-9-]*(=.*)?$/, 'a flag is one string, --name or --name=value')
    .refine((flag) => !AGENTS_FLAG.test(flag), 'the agent sets this flag itself'),
);
const namesSchema = z.array(
  z.string().refine((name) => Token.isUnresolved(name) || DNS_NAME.test(name), 'it is not a DNS name'),
);
const objectSchema = z.looseObject({ bucket: z.looseObject({ bucketName: z.string() }), key: z.string().min(1) });

const monitoringSchema = z.strictObject({
  alarmTopic: z.looseObject({ topicArn: z.string() }).optional(),
  omitAlarms: z.array(z.enum(Object.keys(ALARMS))).optional(),
  dashboard: z.boolean().optional(),
  logRetention: z.enum(RetentionDays).default(RetentionDays.THREE_MONTHS),
});

const copySchema = z.strictObject({
  bucket: z.looseObject({ bucketName: z.string() }),
  retention: z.looseObject({}).optional(),
  authoritiesRegion: z
    .string()
    .regex(/^[a-z]+(-[a-z]+)+-\d+$/, "it should be a region's name, such as eu-north-1")
    .optional(),
});

/** An error names the prop at fault. */
export function validateProps(props: EtcdClusterProps): ValidatedProps {
  const {
    vpc,
    clusterName,
    size = 3,
    spares = 0,
    recovery = 'automatic',
    removalPolicy = RemovalPolicy.RETAIN,
  } = props;
  if (!vpc) refuse('vpc is required');
  if (typeof clusterName !== 'string' || Token.isUnresolved(clusterName) || !CLUSTER_NAME.test(clusterName)) {
    refuse(`clusterName must be a literal of ${CLUSTER_NAME_RULE}; got ${JSON.stringify(clusterName)}`);
  }
  if (!Number.isInteger(spares) || spares < 0) refuse(`spares must be a whole number, 0 or more; got ${spares}`);
  if (!RECOVERY_MODES.includes(recovery))
    refuse(`recovery must be one of ${RECOVERY_MODES.join(', ')}; got ${recovery}`);
  if (removalPolicy !== RemovalPolicy.RETAIN && removalPolicy !== RemovalPolicy.DESTROY) {
    refuse(`removalPolicy must be RETAIN or DESTROY; got ${removalPolicy}`);
  }
  if (props.machineImage && props.imageRevision !== undefined) refuse('give machineImage or imageRevision, not both');
  if (props.endpoints && props.endpoints.vpc.vpcId !== vpc.vpcId) refuse('endpoints are of another VPC than vpc');
  if (props.initialSeed) check(objectSchema, props.initialSeed, 'initialSeed');
  check(z.boolean().optional(), props.authentication, 'authentication');
  check(z.array(z.string()), props.extraUserData ?? [], 'extraUserData');
  const { bucket: _, copy: __, ...given } = props.backup ?? {};
  const backup = check(backupSettings, given, 'backup');
  const machine = machineOf(props);

  return {
    props,
    cluster: clusterName,
    size: SIZES.find((allowed) => allowed === size) ?? refuse(`size must be one of ${SIZES.join(', ')}; got ${size}`),
    spares,
    recovery,
    subnets: subnetsOf(props),
    ...machine,
    ...chooseEtcd(props, machine.arch),
    volume: volumeOf(props),
    backup,
    copy: copyOf(props, backup.retention),
    maintenance: check(maintenanceSettings, props.maintenance ?? {}, 'maintenance'),
    drill: check(drillSchema, props.drill ?? {}, 'drill'),
    etcdFlags: check(flagsSchema, props.etcdFlags ?? [], 'etcdFlags'),
    dnsNames: check(namesSchema, props.dnsNames ?? [], 'dnsNames'),
    destroysData: removalPolicy === RemovalPolicy.DESTROY,
    logRetention: check(monitoringSchema, props.monitoring ?? {}, 'monitoring').logRetention,
  };
}

function copyOf({ vpc, backup = {} }: EtcdClusterProps, own: Retention): Settings['copy'] {
  if (backup.bucket?.node?.scope instanceof EtcdBackupCopy) {
    refuse(
      "backup.bucket is that of an EtcdBackupCopy. To start from a copy, set initialSeed to the cluster's folder in it",
    );
  }
  if (!backup.copy) return undefined;
  const { retention, authoritiesRegion } = check(copySchema, backup.copy, 'backup.copy');
  const { bucketName, env } = backup.copy.bucket;
  if (bucketName === backup.bucket?.bucketName) refuse('backup.copy.bucket must be another bucket than backup.bucket');
  if (authoritiesRegion === Stack.of(vpc).region)
    refuse(`backup.copy.authoritiesRegion must be another region than the cluster's; got ${authoritiesRegion}`);
  const given = Object.fromEntries(Object.entries(retention ?? {}).filter(([, value]) => value !== undefined));
  const kept = check(backupSettings.shape.retention, { ...own, ...given }, 'backup.copy.retention');
  return { bucket: bucketName, region: env.region, retention: kept, authoritiesRegion };
}

function subnetsOf({ vpc, vpcSubnets }: EtcdClusterProps): ec2.ISubnet[] {
  const { subnets, hasPublic } = vpc.selectSubnets({ ...vpcSubnets, onePerAz: true });
  if (subnets.length === 0) refuse('vpcSubnets selects no subnet');
  if (hasPublic)
    refuse(
      'vpcSubnets selects public subnets, from which a Lambda function reaches nothing. Use private or isolated ones',
    );
  const zones = subnets.map(({ availabilityZone }) => availabilityZone);
  return subnets.filter(({ availabilityZone }, index) => zones.indexOf(availabilityZone) === index);
}

function machineOf({
  instanceType = new ec2.InstanceType('m7g.medium'),
}: EtcdClusterProps): Pick<ValidatedProps, 'instanceType' | 'arch'> {
  const name = instanceType.toString();
  if (
    Token.isUnresolved(name) ||
    !/^[a-z][a-z0-9-]+\.[a-z0-9-]+$/.test(name) ||
    !(instanceType instanceof ec2.InstanceType)
  ) {
    refuse(`instanceType must be a literal ec2.InstanceType, such as m7g.medium; got ${name}`);
  }
  if (BEFORE_NITRO.test(name)) refuse(`instanceType must be a Nitro type, whose volumes are NVMe devices; got ${name}`);
  return { instanceType, arch: instanceType.architecture === ec2.InstanceArchitecture.ARM_64 ? 'arm64' : 'amd64' };
}

function volumeOf({ volume = {} }: EtcdClusterProps): ValidatedProps['volume'] {
  const { sizeGiB, iops, throughput } = check(volumeSchema, volume, 'volume');
  if (iops && iops > Math.max(GP3.baseIops, sizeGiB * GP3.iopsPerGiB)) {
    refuse(`volume.iops can be at most ${GP3.iopsPerGiB} times volume.sizeGiB; got ${iops} for ${sizeGiB} GiB`);
  }
  const needed = (throughput ?? 0) * GP3.iopsPerThroughput;
  if (needed > (iops ?? GP3.baseIops))
    refuse(`volume.throughput of ${throughput} MiB/s needs a volume.iops of ${needed}; got ${iops ?? GP3.baseIops}`);
  return { sizeGiB, iops, throughput };
}

function smallVolumeWarning({ volume: { sizeGiB }, etcdFlags: flags }: ValidatedProps): string | false {
  const quota = quotaOf({ flags });
  if (!Number.isFinite(quota))
    return 'etcdFlags turns the quota off, so the database can fill a volume of any size. etcd then exits.';
  const needed = volumeGiBFor(quota);
  return (
    sizeGiB < needed &&
    `A volume of ${sizeGiB} GiB is too small for etcd's quota of ${Number((quota / GIB).toFixed(2))} GiB: a reseed ` +
      `needs room for three copies of the database. Set volume.sizeGiB to ${needed} or more, or lower ` +
      '--quota-backend-bytes in etcdFlags.'
  );
}

export function survivesZoneLoss({ size, subnets }: ValidatedProps): boolean {
  return size - Math.ceil(size / subnets.length) >= quorumOf(size);
}

/** By ID, what deploys but may disappoint. */
export function warningsOf(validated: ValidatedProps): Record<string, string | false> {
  const { size, subnets, etcdVersion, etcdFlags, release, instanceType, props } = validated;
  const isolated = subnets.some((subnet) => props.vpc.isolatedSubnets.includes(subnet));
  const [home, copy] = [Stack.of(props.vpc), props.backup?.copy?.bucket.env];
  const gap = revocationGapOf({ release, flags: etcdFlags });
  const harms = harmfulFlagsIn(etcdFlags).map(({ why }) => why);
  const lacking = etcdFlags.filter((flag) => isKnownToLack(etcdVersion, flag));
  return {
    unnamedVersion: unnamedVersionWarning(props),
    lostPromotion: lostPromotionWarning(etcdVersion),
    harmfulFlags:
      harms.length > 0 &&
      `Remove from etcdFlags: ${harms.join('; ')}. A deploy that adds such a flag, or creates a cluster with it, is refused.`,
    lackingFlags:
      lacking.length > 0 &&
      `Change etcdFlags, or the deploy will be refused: ${describeLacking(etcdVersion, lacking)}.`,
    revocation: gap !== undefined && `Revoking a client has no effect: ${gap}.`,
    copyAtHome:
      copy?.region === home.region &&
      copy.account === home.account &&
      "backup.copy.bucket is in the cluster's own region and account, and survives the loss of neither. If it is " +
        'elsewhere, give its region and account to Bucket.fromBucketAttributes.',
    zoneLoss:
      !survivesZoneLoss(validated) &&
      `With size ${size} in ${subnets.length} zone(s), the cluster loses quorum if one zone is lost. It takes size 3 ` +
        'or more and three zones. A stack without env has only two.',
    smallInstance:
      TOO_SMALL.test(instanceType.toString()) &&
      `${instanceType} has less than the 2 GiB of memory that etcd and the agent need together. A member or a ` +
        'restore can be killed for lack of it.',
    smallVolume: smallVolumeWarning(validated),
    noEndpoints:
      isolated &&
      !props.endpoints &&
      'The subnets have no NAT gateway. Unless the VPC has the endpoints already, set endpoints to an EtcdEndpoints.',
  };
}
