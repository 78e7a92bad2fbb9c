import { App, Stack, Tags } from 'aws-cdk-lib';
import { Annotations, Match, Template } from 'aws-cdk-lib/assertions';
import { Peer, SecurityGroup, Vpc } from 'aws-cdk-lib/aws-ec2';
import { expect, test } from 'vitest';
import { EtcdCluster, EtcdEndpoints } from '../../infra/index.ts';
import { scratch } from '../support/scratch.ts';
import { flatten, stackWith } from './synth.ts';

const synth = (stack) => stack.node.root.synth();
const warningsOf = (stack) =>
  Annotations.fromStack(stack)
    .findWarning('*', Match.anyValue())
    .map(({ entry }) => entry.data);

test('settings that cannot fit in the environment are refused, and those that may not get a warning', () => {
  const withFlag = (value) => stackWith({ etcdVersion: '3.6.14', etcdFlags: [`--cipher-suites=${value}`] });
  expect(warningsOf(withFlag('x'.repeat(2500)))).toEqual([
    expect.stringMatching(/environment may have up to \d+ bytes, and Lambda takes 4096.*etcdFlags or dnsNames/),
  ]);
  // A quote is escaped twice on its way, and counts four times.
  for (const value of ['x'.repeat(3200), '"'.repeat(800)])
    expect(() => synth(withFlag(value))).toThrow(/environment has at least \d+ bytes, and Lambda takes 4096/);
});

test('user data that fits only until its tokens are filled in is refused', () => {
  const [template] = Object.values(Template.fromStack(stackWith({})).findResources('AWS::EC2::LaunchTemplate'));
  const room = 16_384 - flatten(template.Properties.LaunchTemplateData.UserData).length;
  const stack = stackWith({ extraUserData: ['#'.repeat(room + 20)] });
  expect(() => synth(stack)).toThrow(/user data has at least \d+ bytes, and EC2 takes 16384.*extraUserData/);
});

test("a security group's text that EC2 would refuse is named, whether it comes from a description or an ID", () => {
  const stack = new Stack(new App({ outdir: scratch() }), 'Test');
  const vpc = new Vpc(stack, 'Vpc');
  new EtcdEndpoints(stack, 'Löcher', { vpc });
  const { connections } = new EtcdCluster(stack, "Bob's", { vpc, clusterName: 'main' });
  connections.allowDefaultPortFrom(Peer.ipv4('10.1.0.0/16'), 'a -> b');
  connections.allowDefaultPortFrom(Peer.ipv4('10.2.0.0/16'), `R&D in ${stack.region}`);
  connections.allowDefaultPortFrom(new SecurityGroup(stack, 'Api', { vpc }), 'x'.repeat(256));
  const errors = stack.node.findAll().flatMap(({ node }) => node.validate());
  expect([...new Set(errors.map((error) => /"(.*?)"/.exec(error)[1]))].toSorted()).toEqual([
    "Test/Bob's/Balancer/SecurityGroup",
    "Test/Bob's/ControllerSecurityGroup",
    "Test/Bob's/MemberSecurityGroup",
    'Test/Löcher/SecurityGroup',
    'a -> b',
    'x'.repeat(256),
  ]);
});

test('tags reach the group and the janitor, and more than a volume has room for get a warning', () => {
  const stack = stackWith({ etcdVersion: '3.6.14' });
  for (let index = 10; index < 55; index += 1) Tags.of(stack.node.findChild('Etcd0')).add(`tag${index}`, 'x');
  const template = Template.fromStack(stack);
  template.hasResourceProperties('AWS::AutoScaling::AutoScalingGroup', {
    Tags: Match.arrayWith([Match.objectLike({ Key: 'tag10', Value: 'x' })]),
  });
  template.hasResourceProperties('Custom::EtcdWardenJanitor', {
    TemplateTags: Match.arrayWith([{ key: 'tag10', value: 'x' }]),
  });
  expect(warningsOf(stack)).toEqual([expect.stringMatching(/room for 44 .* will not get tag54\./)]);
});
