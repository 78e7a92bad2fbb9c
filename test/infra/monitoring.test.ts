import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Template } from 'aws-cdk-lib/assertions';
import { Peer } from 'aws-cdk-lib/aws-ec2';
import { RetentionDays } from 'aws-cdk-lib/aws-logs';
import { Topic } from 'aws-cdk-lib/aws-sns';
import { expect, test } from 'vitest';
import { packageRoot } from '../../lib/stack/bundles.ts';
import { breaching, emittedIn } from './metrics.ts';
import { idsOf, stackWith } from './synth.ts';

const templateOf = (props = {}) => Template.fromStack(stackWith(props));
const propertiesOf = (template, type) => Object.values(template.findResources(type)).map((it) => it.Properties);
const alarmsIn = (template) => propertiesOf(template, 'AWS::CloudWatch::Alarm');
const nameOf = ({ AlarmName }) => AlarmName.replace('etcd-warden-main-', '');
const read = (path) => readFileSync(join(packageRoot(), path), 'utf8');

test('each alarm points to its own section of the runbooks, which the package ships', () => {
  const alarms = alarmsIn(templateOf());
  expect(alarms).toHaveLength(18);
  for (const alarm of alarms) {
    const [, path, anchor] = /(\S+\.md)#(\w+)$/.exec(alarm.AlarmDescription);
    expect(anchor).toBe(nameOf(alarm).toLowerCase());
    expect(read(path)).toMatch(new RegExp(`^### ${nameOf(alarm)}\n\n[^#]{100}`, 'm'));
    expect(read('docs/monitoring.md')).toContain(`(runbooks.md#${anchor})`);
    expect(JSON.parse(read('package.json')).files).toContain(path.split('/')[0]);
  }
});

test('the alarms exist only while the cluster does, may publish, and only three take silence for bad news', () => {
  const template = templateOf();
  const [topic] = idsOf(template.toJSON(), 'AWS::SNS::Topic');
  template.allResources('AWS::CloudWatch::Alarm', {
    DependsOn: idsOf(template.toJSON(), 'Custom::EtcdWardenHealthGate'),
    Properties: { AlarmActions: [{ Ref: topic }] },
  });
  expect(propertiesOf(template, 'AWS::SNS::TopicPolicy')[0].PolicyDocument.Statement).toContainEqual(
    expect.objectContaining({
      Effect: 'Allow',
      Principal: { Service: 'cloudwatch.amazonaws.com' },
      Action: 'sns:Publish',
    }),
  );
  const { breaching: loud, ...others } = Object.groupBy(alarmsIn(template), (alarm) => alarm.TreatMissingData);
  expect([loud.map(nameOf), Object.keys(others)]).toEqual([
    ['ControllerSilent', 'DrillFailing', 'CertificateExpiry'],
    ['ignore'],
  ]);
});

test('each bad value breaches its own alarm, and a scale to zero excuses only what it causes', () => {
  const live = new Map(
    alarmsIn(templateOf()).map((properties, id) => [id, { type: 'AWS::CloudWatch::Alarm', properties }]),
  );
  const faults = [
    ['QuorumLost', 'HasQuorum', 1, 0],
    ['Degraded', 'Healthy', 1, 0],
    ['ZoneMajority', 'ZoneMajority', 0, 1],
    ['NoProgress', 'Stalled', 0, 1],
    ['BackupStale', 'BackupStale', 0, 1],
    ['RestorableAge', 'RestorableAge', 104, 105],
    ['DrillFailing', 'DrillFailing', 0, 1],
    ['Reseeded', 'Reseeded', 0, 1],
    ['QuotaNearlyFull', 'QuotaUsedPercent', 79, 80],
    ['NoSpace', 'NoSpace', 0, 1],
    ['VolumeNearlyFull', 'VolumeUsedPercent', 79, 80],
    ['SlowDisk', 'SlowDisk', 0, 1],
    ['LowMemory', 'MemoryUsedPercent', 89, 90],
    ['CertificateExpiry', 'CertificateDaysLeft', 21, 20],
    ['LongPause', 'Paused', 0, 1],
    ['RolloutHalted', 'RolloutHalted', 0, 1],
    ['Diverged', 'Diverged', 0, 1],
  ];
  const alarming = (changes) => {
    const values = { ...Object.fromEntries(faults.map(([, name, good]) => [name, good])), ScaledToZero: 0, ...changes };
    const Metrics = Object.keys(values).map((Name) => ({ Name }));
    const _aws = { CloudWatchMetrics: [{ Namespace: 'etcd-warden', Dimensions: [['service', 'cluster']], Metrics }] };
    return breaching({ live }, emittedIn([{ _aws, service: 'etcd-warden', cluster: 'main', ...values }]));
  };
  for (const [alarm, name, , bad] of faults) expect(alarming({ [name]: bad })).toEqual([alarm]);
  expect(alarming({ ...Object.fromEntries(faults.map(([, name, , bad]) => [name, bad])), ScaledToZero: 1 })).toEqual([
    'CertificateExpiry',
    'Diverged',
    'LongPause',
    'LowMemory',
    'NoSpace',
    'QuotaNearlyFull',
    'Reseeded',
    'SlowDisk',
    'VolumeNearlyFull',
  ]);
});

test.each([
  ['one voter', { size: 1 }],
  ['two zones', (_, vpc) => ({ vpcSubnets: { subnets: vpc.privateSubnets.slice(1) } })],
])('with %s, a majority in one zone is no alarm', (_, props) => {
  const names = alarmsIn(templateOf(props)).map(nameOf);
  expect([names.length, names.includes('ZoneMajority')]).toEqual([17, false]);
});

test("the topic can be the user's, and alarms and the dashboard can be left out", () => {
  const arn = 'arn:aws:sns:eu-west-1:123456789012:pager';
  const template = templateOf((stack) => ({
    monitoring: {
      alarmTopic: Topic.fromTopicArn(stack, 'Pager', arn),
      omitAlarms: ['LongPause'],
      dashboard: false,
      logRetention: RetentionDays.ONE_WEEK,
    },
  }));
  for (const type of ['AWS::SNS::Topic', 'AWS::CloudWatch::Dashboard']) template.resourceCountIs(type, 0);
  expect(alarmsIn(template).map(({ AlarmActions }) => AlarmActions)).toEqual(Array(17).fill([arn]));
  expect(alarmsIn(template).map(nameOf)).not.toContain('LongPause');
  expect(propertiesOf(template, 'AWS::Logs::LogGroup')).toEqual(Array(2).fill({ RetentionInDays: 7 }));
});

test('the Prometheus port is open to whom the user allows, on the members alone', () => {
  const stack = stackWith({});
  stack.node.findChild('Etcd0').allowMetricsFrom(Peer.ipv4('10.2.0.0/16'));
  const open = propertiesOf(Template.fromStack(stack), 'AWS::EC2::SecurityGroup').filter(
    (it) => it.SecurityGroupIngress,
  );
  expect(open).toMatchObject([
    {
      GroupDescription: expect.stringContaining('MemberSecurityGroup'),
      SecurityGroupIngress: [{ CidrIp: '10.2.0.0/16', FromPort: 2381, ToPort: 2381 }],
    },
  ]);
});
