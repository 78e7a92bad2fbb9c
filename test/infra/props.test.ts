import { Lazy, RemovalPolicy } from 'aws-cdk-lib';
import { Annotations, Match } from 'aws-cdk-lib/assertions';
import { InstanceType, MachineImage, SubnetType, Vpc } from 'aws-cdk-lib/aws-ec2';
import { Bucket } from 'aws-cdk-lib/aws-s3';
import { expect, test } from 'vitest';
import { EtcdEndpoints } from '../../infra/index.ts';
import { stackWith } from './synth.ts';

// What synth says of props that are doubtful or wrong.

const named = (props) => (stack, vpc) => ({
  etcdVersion: '3.6.14',
  ...(typeof props === 'function' ? props(stack, vpc) : props),
});
const warningsOf = (props) =>
  Annotations.fromStack(stackWith(named(props)))
    .findWarning('*', Match.anyValue())
    .map(({ entry }) => entry.data);

test.each([
  [{}, []],
  [{ size: 5, instanceType: new InstanceType('t4g.small') }, []],
  [{ size: 1 }, [/size 1 in 3 zone.*loses quorum/]],
  [(_, vpc) => ({ size: 5, vpcSubnets: { subnets: vpc.privateSubnets.slice(1) } }), [/size 5 in 2 zone/]],
  [{ instanceType: new InstanceType('t4g.micro') }, [/t4g.micro has less than the 2 GiB/]],
  [{ instanceType: new InstanceType('t3.nano') }, [/t3.nano has less than the 2 GiB/]],
  [{ volume: { sizeGiB: 7 } }, [/7 GiB is too small for etcd's quota of 2 GiB.*sizeGiB to 8 or more/]],
  [{ etcdFlags: ['--quota-backend-bytes=8589934592'] }, [/20 GiB is too small .* of 8 GiB.*sizeGiB to 27 or more/]],
  [{ etcdFlags: ['--quota-backend-bytes=8589934592'], volume: { sizeGiB: 27 } }, []],
  [{ etcdFlags: ['--quota-backend-bytes=-1'] }, [/turns the quota off/]],
  [{ etcdVersion: undefined }, [/etcdVersion is not set.*exists, set etcdVersion to 3.5.33.*new cluster.* 3.6.14/]],
  [{ etcdVersion: '3.5.19', etcdSha256: 'a'.repeat(64) }, [/3.5.19 does not write a learner's promotion.*Use 3.5.20/]],
  [{ etcdVersion: '3.5.20', etcdSha256: 'a'.repeat(64) }, []],
  [{ etcdFlags: ['--log-outputs=/var/log/etcd.log'] }, [/Remove from etcdFlags: --log-outputs takes etcd's log/]],
  [
    { etcdVersion: '3.6.12', etcdFlags: ['--listen-client-http-urls=https://0.0.0.0:2383'] },
    [/Remove from etcdFlags: --listen-client-http-urls/, /Revoking a client has no effect.*before 3.6.13/],
  ],
  [
    { etcdVersion: '3.7.4', etcdSha256: 'a'.repeat(64), etcdFlags: ['--experimental-corrupt-check-time=1h'] },
    [/etcd 3.7.4 has no --experimental-corrupt-check-time \(use --corrupt-check-time=1h\)/],
  ],
  [
    (stack) => ({
      vpc: new Vpc(stack, 'Closed', { subnetConfiguration: [{ name: 'a', subnetType: SubnetType.PRIVATE_ISOLATED }] }),
    }),
    [/no NAT gateway.*EtcdEndpoints/],
  ],
])('a doubtful deployment warns (%#)', (props, warnings) => {
  expect(warningsOf(props)).toEqual(warnings.map((pattern) => expect.stringMatching(pattern)));
});

const archive = (stack, changes) => ({
  bucket: new Bucket(stack, 'B'),
  key: 'k',
  sha256: 'a'.repeat(64),
  version: '3.5.30',
  ...changes,
});

test.each([
  [{ clusterName: undefined }, /clusterName must be/],
  [{ clusterName: 'Main' }, /clusterName must be/],
  [{ clusterName: Lazy.string({ produce: () => 'main' }) }, /clusterName must be a literal/],
  [{ vpc: undefined }, /vpc is required/],
  [{ size: 2 }, /size must be one of 1, 3, 5, 7; got 2/],
  [{ spares: 0.5 }, /spares must be a whole number/],
  [{ vpcSubnets: { subnets: [] } }, /vpcSubnets selects no subnet/],
  [{ vpcSubnets: { subnetType: SubnetType.PUBLIC } }, /vpcSubnets selects public subnets/],
  [{ recovery: 'auto' }, /recovery must be one of automatic, manual/],
  [{ backup: { everyMinutes: 0 } }, /backup is not valid at everyMinutes/],
  [{ backup: { retention: { weekly: 4 } } }, /backup is not valid at retention.*weekly/],
  [{ drill: { everyHours: -1 } }, /drill is not valid at everyHours/],
  [{ drill: { computeSize: 'huge' } }, /drill is not valid at computeSize/],
  [{ drill: { everyDays: 1 } }, /drill is not valid.*everyDays/],
  [{ instanceType: 'm7g.large' }, /instanceType must be a literal ec2.InstanceType/],
  [{ instanceType: new InstanceType('t2.large') }, /instanceType must be a Nitro type/],
  [{ volume: { sizeGiB: 1 } }, /volume is not valid at sizeGiB/],
  [{ volume: { sizeGiB: 10, iops: 6000 } }, /volume.iops can be at most 500 times volume.sizeGiB/],
  [{ volume: { throughput: 124 } }, /volume is not valid at throughput/],
  [{ volume: { throughput: 751 } }, /throughput of 751 MiB.s needs a volume.iops of 3004/],
  [{ maintenance: { defragmentAtPercent: 120 } }, /maintenance is not valid at defragmentAtPercent/],
  [{ monitoring: { omitAlarms: ['Quorum'] } }, /monitoring is not valid at omitAlarms.*QuorumLost/],
  [{ monitoring: { alarmTopic: 'arn:aws:sns:eu-west-1:123456789012:t' } }, /monitoring is not valid at alarmTopic/],
  [{ monitoring: { logRetention: 2 } }, /monitoring is not valid at logRetention/],
  [{ etcdVersion: '3.4.16' }, /etcdVersion must be a release of one of 3.5, 3.6, 3.7/],
  [(stack) => ({ etcdVersion: '3.5.30', etcdArchive: archive(stack) }), /etcdVersion or etcdArchive, not both/],
  [(stack) => ({ etcdArchive: archive(stack, { sha256: 'abc' }) }), /etcdArchive is not valid at sha256/],
  [(stack) => ({ etcdArchive: archive(stack, { version: '3.5.9' }) }), /etcdArchive is not valid at version/],
  [{ etcdFlags: ['--snapshot-count', '5'] }, /etcdFlags is not valid at 1/],
  [{ etcdFlags: ['--force-new-cluster'] }, /etcdFlags .* the agent sets this flag/],
  [{ dnsNames: ['https://etcd.test'] }, /dnsNames is not valid at 0/],
  [{ initialSeed: 's3://a/b' }, /initialSeed is not valid/],
  [{ extraUserData: ['x'.repeat(16_000)] }, /user data has \d+ bytes/],
  [{ removalPolicy: RemovalPolicy.SNAPSHOT }, /removalPolicy must be RETAIN or DESTROY/],
  [
    { machineImage: MachineImage.latestAmazonLinux2023(), imageRevision: '1' },
    /machineImage or imageRevision, not both/,
  ],
  [
    (stack) => ({ endpoints: new EtcdEndpoints(stack, 'E', { vpc: new Vpc(stack, 'Other') }) }),
    /endpoints are of another VPC/,
  ],
])('bad props fail at synth, by name (%#)', (props, message) => {
  expect(() => stackWith(props)).toThrow(message);
});
