import * as cdk from 'aws-cdk-lib';
import { aws_ec2 as ec2, aws_iam as iam, aws_s3 as s3 } from 'aws-cdk-lib';
import { EtcdBackupCopy, EtcdCluster, EtcdEndpoints } from 'etcd-warden';

// Every construct and every kind of prop. whole.py says the same in Python.

const app = new cdk.App();
const vault = new cdk.Stack(app, 'Vault', { env: { account: '210987654321', region: 'eu-north-1' } });
const copy = new EtcdBackupCopy(vault, 'Copy', {
  bucketName: 'copies',
  clusterName: 'whole',
  sourceAccount: '123456789012',
  undeleteDays: 30,
  objectLock: s3.ObjectLockRetention.compliance(cdk.Duration.days(30)),
});

const stack = new cdk.Stack(app, 'Whole', { env: { account: '123456789012', region: 'eu-west-1' } });
const vpc = new ec2.Vpc(stack, 'Vpc');
const bucket = new s3.Bucket(stack, 'Bucket');
const cluster = new EtcdCluster(stack, 'Etcd', {
  vpc,
  clusterName: 'whole',
  size: 5,
  spares: 1,
  vpcSubnets: { subnets: vpc.privateSubnets },
  endpoints: new EtcdEndpoints(stack, 'Endpoints', { vpc, except: ['ssm'] }),
  backup: {
    bucket,
    everyMinutes: 30,
    lossWindowSeconds: 2.5,
    retention: { recentHours: 12, daily: 0 },
    copy: { bucket: copy.bucket, retention: { hourly: 1 }, authoritiesRegion: 'eu-north-1' },
  },
  drill: { everyHours: 12, computeSize: 'medium' },
  maintenance: { keepHistorySeconds: 0, defragmentAtMiB: 200 },
  monitoring: { omitAlarms: ['LongPause'], logRetention: cdk.aws_logs.RetentionDays.ONE_YEAR },
  recovery: 'manual',
  instanceType: ec2.InstanceType.of(ec2.InstanceClass.M7I, ec2.InstanceSize.LARGE),
  machineImage: ec2.MachineImage.genericLinux({ 'eu-west-1': 'ami-0123456789abcdef0' }),
  extraUserData: ['true'],
  volume: { sizeGiB: 50, iops: 4000, throughput: 250, kmsKey: new cdk.aws_kms.Key(stack, 'Key') },
  etcdArchive: { bucket, key: 'etcd.tar.gz', sha256: 'a'.repeat(64), version: '3.6.14' },
  etcdFlags: ['--log-level=warn'],
  initialSeed: { bucket, key: 'seed.db', bareDb: true },
  clientCa: new cdk.aws_secretsmanager.Secret(stack, 'Ca'),
  dnsNames: ['etcd.example.test'],
  authentication: true,
  removalPolicy: cdk.RemovalPolicy.DESTROY,
});
new EtcdCluster(stack, 'Plain', { vpc, clusterName: 'plain' });

const role = new iam.Role(stack, 'Role', { assumedBy: new iam.AccountRootPrincipal() });
role.node.addDependency(cluster.ready);
cluster.addClient('reader', { days: 90, prefixes: ['/a/'], readOnly: true }).grantRead(role);
cluster.grantAdmin(role);
cluster.grantReadOnly(role);
cluster.grantReadBackups(role);
cluster.allowReseedFrom(bucket);
cluster.allowMetricsFrom(ec2.Peer.ipv4('10.0.0.0/8'));
cluster.alarms.QuorumLost?.addOkAction(new cdk.aws_cloudwatch_actions.SnsAction(cluster.alarmTopic));
const left = [cluster.metric('Paused', { statistic: 'Maximum' }), cluster.metricHealthy()];
cluster.dashboard?.addWidgets(new cdk.aws_cloudwatch.GraphWidget({ left }));
new cdk.CfnOutput(stack, 'Alarms', { value: Object.keys(cluster.alarms).join() });
app.synth();
