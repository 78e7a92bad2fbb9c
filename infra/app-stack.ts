import { CfnWaitConditionHandle, Fn, RemovalPolicy, Stack, type StackProps, Validations } from 'aws-cdk-lib';
import * as ec2 from 'aws-cdk-lib/aws-ec2';
import * as s3 from 'aws-cdk-lib/aws-s3';
import { EmailSubscription } from 'aws-cdk-lib/aws-sns-subscriptions';
import type { Construct } from 'constructs';
import * as z from 'zod';
import { RECOVERY_MODES } from '../lib/cluster/model/settings.ts';
import { parse } from '../lib/common/parse.ts';
import { EtcdCluster, EtcdEndpoints } from './index.ts';

/** A value from `-c` is a string, and one from cdk.json may be anything. */
const number = z
  .union([z.number(), z.string().regex(/^\d+$/).transform(Number)], 'it should be a whole number')
  .optional();
const flag = z.union([z.boolean(), z.stringbool()], 'it should be true or false').default(false);
const list = z
  .union([z.array(z.string()), z.string().transform((text) => text.split(',').map((item) => item.trim()))])
  .optional();

const zoneNames = z
  .array(z.string().regex(/^[a-z]+(-[a-z]+)+-\d+[a-z]$/, "it should be a zone's name, such as us-east-1a"))
  .min(1)
  .refine((names) => new Set(names).size === names.length, 'a zone is named twice')
  .refine((names) => new Set(names.map((name) => name.slice(0, -1))).size <= 1, 'the zones should be of one region');

const contextSchema = z.object({
  clusterName: z.string().default('etcd'),
  stackName: z.string().optional(),
  size: number,
  spares: number,
  instanceType: z.string().optional(),
  imageRevision: z.coerce.string().optional(),
  volumeGiB: number,
  volumeIops: number,
  volumeThroughput: number,
  etcdVersion: z.string().optional(),
  etcdSha256: z.string().optional(),
  recovery: z.enum(RECOVERY_MODES).optional(),
  dnsNames: list,
  seed: z
    .string()
    .regex(/^s3:\/\/[^/]+\/.+/, 'it should be s3://BUCKET/KEY')
    .optional(),
  removalPolicy: z.enum(['retain', 'destroy']).default('retain'),
  vpcId: z
    .string()
    .regex(/^vpc-[0-9a-f]+$/, 'it should look like vpc-0123abcd')
    .optional(),
  subnetIds: list,
  zones: list.pipe(zoneNames.optional()),
  endpoints: flag,
  clientCidrs: list.pipe(z.array(z.cidrv4()).optional()),
  metricsCidrs: list.pipe(z.array(z.cidrv4()).optional()),
  clients: list,
  authentication: flag,
  alarmEmails: list.pipe(z.array(z.email()).optional()),
});
export type Context = z.output<typeof contextSchema>;

export function readContext({ node }: Construct): Context {
  const given = Object.fromEntries(Object.keys(contextSchema.shape).map((key) => [key, node.tryGetContext(key)]));
  const context = parse(contextSchema, given, 'The context');
  if (context.subnetIds && !context.vpcId) throw new Error('The context has subnetIds, which needs vpcId.');
  if (context.subnetIds && context.zones) throw new Error('The context has both zones and subnetIds. Give one.');
  return context;
}

/** One cluster, in a new VPC or an existing one. */
export class ClusterStack extends Stack {
  constructor(scope: Construct, id: string, context: Context, props: StackProps) {
    super(scope, id, props);
    const { clusterName, size, spares, imageRevision, etcdVersion, recovery, dnsNames, vpcId } = context;
    const vpc = vpcId ? ec2.Vpc.fromLookup(this, 'Vpc', { vpcId }) : this.#createVpc(context);
    // Until CDK has looked the VPC up it stands in a dummy, whose IDs its own validator refuses. It then runs the app again.
    if (vpcId && vpc.selectSubnets().isPendingLookup) {
      new CfnWaitConditionHandle(this, 'AwaitingLookup');
      return;
    }
    const vpcSubnets = selectionOf(vpc, context);
    const [, bucket, key] = /^s3:\/\/([^/]+)\/(.+)/.exec(context.seed ?? '') ?? [];

    const cluster = new EtcdCluster(this, 'Etcd', {
      ...{ vpc, vpcSubnets, clusterName, size, spares, imageRevision, etcdVersion, recovery, dnsNames },
      etcdSha256: context.etcdSha256,
      authentication: context.authentication,
      instanceType: context.instanceType === undefined ? undefined : new ec2.InstanceType(context.instanceType),
      volume: { sizeGiB: context.volumeGiB, iops: context.volumeIops, throughput: context.volumeThroughput },
      initialSeed: bucket && key ? { bucket: s3.Bucket.fromBucketName(this, 'Seed', bucket), key } : undefined,
      removalPolicy: context.removalPolicy === 'destroy' ? RemovalPolicy.DESTROY : RemovalPolicy.RETAIN,
      endpoints: context.endpoints ? new EtcdEndpoints(this, 'Endpoints', { vpc, vpcSubnets }) : undefined,
    });
    for (const cidr of context.clientCidrs ?? []) cluster.connections.allowDefaultPortFrom(ec2.Peer.ipv4(cidr));
    for (const cidr of context.metricsCidrs ?? []) cluster.allowMetricsFrom(ec2.Peer.ipv4(cidr));
    for (const name of context.clients ?? []) cluster.addClient(name);
    for (const address of context.alarmEmails ?? []) cluster.alarmTopic.addSubscription(new EmailSubscription(address));
  }

  /** CDK assumes two zones for a stack without an environment, and two cannot survive the loss of either. */
  override get availabilityZones(): string[] {
    return [0, 1, 2].map((index) => Fn.select(index, Fn.getAzs()));
  }

  #createVpc({ endpoints: isolated, zones }: Context): ec2.Vpc {
    const subnetConfiguration = isolated
      ? [{ name: 'Isolated', subnetType: ec2.SubnetType.PRIVATE_ISOLATED }]
      : undefined;
    const vpc = new ec2.Vpc(this, 'Vpc', {
      ...(zones ? { availabilityZones: zones } : { maxAzs: 3 }),
      subnetConfiguration,
    });
    // Backups through a NAT gateway would be charged by the gigabyte.
    if (!isolated) vpc.addGatewayEndpoint('S3', { service: ec2.GatewayVpcEndpointAwsService.S3 });
    Validations.of(vpc).acknowledge({
      id: 'AwsSolutions-VPC7',
      reason: 'This VPC is a starting point. For flow logs, bring your own.',
    });
    if (zones)
      Validations.of(vpc).acknowledge({
        id: 'CloudFormation-Validate::W3010',
        reason: 'The context key zones names them on purpose.',
      });
    return vpc;
  }
}

function selectionOf(vpc: ec2.IVpc, { subnetIds, zones }: Context): ec2.SubnetSelection | undefined {
  if (subnetIds) return { subnets: findSubnets(vpc, subnetIds) };
  const lacking = zones?.find((zone) => !vpc.selectSubnets().availabilityZones.includes(zone));
  if (lacking)
    throw new Error(`The context has ${lacking} in zones, and ${vpc.vpcId} has no private or isolated subnet there.`);
  return zones && { availabilityZones: zones };
}

function findSubnets(vpc: ec2.IVpc, ids: string[]): ec2.ISubnet[] {
  const all = [...vpc.privateSubnets, ...vpc.isolatedSubnets, ...vpc.publicSubnets];
  return ids.map((id) => {
    const subnet = all.find(({ subnetId }) => subnetId === id);
    if (!subnet) throw new Error(`The context has ${id} in subnetIds, and ${vpc.vpcId} has no such subnet.`);
    return subnet;
  });
}
