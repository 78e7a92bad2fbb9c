import { RemovalPolicy } from 'aws-cdk-lib';
import { Match, Template } from 'aws-cdk-lib/assertions';
import { InstanceType, MachineImage, Peer, SecurityGroup } from 'aws-cdk-lib/aws-ec2';
import { AccountRootPrincipal, Role } from 'aws-cdk-lib/aws-iam';
import { Key } from 'aws-cdk-lib/aws-kms';
import { Bucket } from 'aws-cdk-lib/aws-s3';
import { Secret } from 'aws-cdk-lib/aws-secretsmanager';
import { expect, test } from 'vitest';
import { EtcdEndpoints } from '../../infra/index.ts';
import { answer } from '../../lib/admin/admin.ts';
import { drillStatusOf } from '../../lib/cluster/model/drill.ts';
import { parseAgentSettings, parseSettings } from '../../lib/cluster/model/settings.ts';
import { releaseOf } from '../../lib/stack/releases.ts';
import { creationOrder, flatten, idsOf, stackWith } from './synth.ts';

const templateOf = (...clusters) => Template.fromStack(stackWith(...clusters));
const only = (template, type) => {
  const [resource, ...others] = Object.values(template.findResources(type));
  expect(others).toEqual([]);
  return resource;
};
const launchData = (template) => only(template, 'AWS::EC2::LaunchTemplate').Properties.LaunchTemplateData;
const settingsIn = (template) =>
  parseSettings(
    flatten(
      Object.values(template.findResources('AWS::Lambda::Function')).at(-1).Properties.Environment.Variables
        .ETCD_WARDEN_SETTINGS,
    ),
  );

test('the group has inline hooks that kill no voter, and is refreshed one instance at a time', () => {
  const template = templateOf({ spares: 1 });
  template.hasResource('AWS::AutoScaling::AutoScalingGroup', {
    Properties: {
      AutoScalingGroupName: 'etcd-warden-main',
      MinSize: '4',
      DesiredCapacity: Match.absent(),
      TargetGroupARNs: Match.absent(),
      HealthCheckType: 'EC2',
      InstanceLifecyclePolicy: { RetentionTriggers: { TerminateHookAbandon: 'retain' } },
      LifecycleHookSpecificationList: [
        { LifecycleTransition: 'autoscaling:EC2_INSTANCE_LAUNCHING', DefaultResult: 'CONTINUE' },
        { LifecycleTransition: 'autoscaling:EC2_INSTANCE_TERMINATING', DefaultResult: 'ABANDON' },
      ],
    },
    UpdatePolicy: Match.objectEquals({
      AutoScalingInstanceRefresh: {
        Strategy: 'Rolling',
        Preferences: { MinHealthyPercentage: 75, MaxHealthyPercentage: 100, InstanceWarmup: 0, SkipMatching: true },
      },
    }),
  });
  const targets = Object.values(template.findResources('AWS::Events::Rule')).flatMap(
    ({ Properties }) => Properties.Targets,
  );
  expect(targets.map(({ DeadLetterConfig }) => DeadLetterConfig.Arn['Fn::GetAtt'][0])).toEqual(
    Array(5).fill(idsOf(template.toJSON(), 'AWS::SQS::Queue')[0]),
  );
  for (const Handler of ['index.admin', 'index.deploy', 'index.drill', 'index.reader'])
    template.hasResourceProperties('AWS::Lambda::Function', { Handler, VpcConfig: Match.absent() });
});

test('instances have IMDSv2 and no key, only clients reach the endpoint, and it is internal', () => {
  const stack = stackWith({});
  stack.node.findChild('Etcd0').connections.allowDefaultPortFrom(Peer.ipv4('10.1.0.0/16'));
  const template = Template.fromStack(stack);
  expect(launchData(template)).toMatchObject({ MetadataOptions: { HttpTokens: 'required' } });
  expect(launchData(template)).not.toHaveProperty('KeyName');
  const inline = Object.values(template.findResources('AWS::EC2::SecurityGroup')).flatMap(
    ({ Properties }) => Properties.SecurityGroupIngress ?? [],
  );
  expect(inline).toMatchObject(Array(2).fill({ CidrIp: '10.1.0.0/16', FromPort: 2379, ToPort: 2379 }));
  const between = Object.values(template.findResources('AWS::EC2::SecurityGroupIngress')).map(
    ({ Properties }) => Properties.FromPort,
  );
  expect(between.toSorted()).toEqual([2378, 2379, 2379, 2380, 2382]);
  template.hasResourceProperties('AWS::ElasticLoadBalancingV2::LoadBalancer', {
    Scheme: 'internal',
    Type: 'network',
    LoadBalancerAttributes: Match.arrayWith([{ Key: 'load_balancing.cross_zone.enabled', Value: 'true' }]),
  });
  template.hasResourceProperties('AWS::ElasticLoadBalancingV2::TargetGroup', {
    TargetType: 'ip',
    Port: 2379,
    HealthCheckPort: '2382',
  });
});

// A change to one of these IDs makes CloudFormation delete the resource, and create another.
test('the resources that hold data, or whose deletion clears a cluster away, keep their logical IDs', () => {
  const { Resources } = templateOf({}).toJSON();
  const pinned = /Bucket$|::Table$|AutoScalingGroup$|^Custom::|::LoadBalancer$|Role$|SecurityGroup$/;
  const found = Object.entries(Resources).filter(([, { Type }]) => pinned.test(Type));
  expect(
    Object.fromEntries(found.map(([id, { DeletionPolicy }]) => [id, DeletionPolicy ?? 'Delete'])),
  ).toMatchInlineSnapshot(`
    {
      "Etcd0BalancerLoadBalancer37223BEC": "Delete",
      "Etcd0BalancerSecurityGroupBB56F987": "Delete",
      "Etcd0ControllerAdminRoleA70C691E": "Delete",
      "Etcd0ControllerBackupRole38370A79": "Delete",
      "Etcd0ControllerCertificatesRole5E9847C1": "Delete",
      "Etcd0ControllerDeployRole7D6C1F9A": "Delete",
      "Etcd0ControllerDrillRole20E0B306": "Delete",
      "Etcd0ControllerReaderRole76498DEB": "Delete",
      "Etcd0ControllerReconcileRole25AE3548": "Delete",
      "Etcd0ControllerSecurityGroup9D9B719C": "Delete",
      "Etcd0DrillBuildRole43A758BB": "Delete",
      "Etcd0HealthGate19C770BE": "Delete",
      "Etcd0InstanceRole728C85CE": "Delete",
      "Etcd0Janitor6BBBBC37": "Delete",
      "Etcd0MemberSecurityGroup0A1E9633": "Delete",
      "Etcd0MembersGroup6F65E21B": "Delete",
      "Etcd0MembersImage57DD0FD6": "Delete",
      "Etcd0StorageBucketADD101F7": "Retain",
      "Etcd0StorageTableC5960C8D": "Delete",
    }
  `);
  expect(Resources[idsOf({ Resources }, 'AWS::S3::Bucket')[0]].Properties).toMatchObject({
    VersioningConfiguration: { Status: 'Enabled' },
    BucketEncryption: { ServerSideEncryptionConfiguration: [{}] },
    PublicAccessBlockConfiguration: {
      BlockPublicAcls: true,
      BlockPublicPolicy: true,
      IgnorePublicAcls: true,
      RestrictPublicBuckets: true,
    },
  });
});

test('all that the hooks need is created before the group and deleted after it; the gate comes last', () => {
  const template = templateOf((stack, vpc) => ({ endpoints: new EtcdEndpoints(stack, 'Endpoints', { vpc }) })).toJSON();
  const before = (type) => creationOrder(template, idsOf(template, type));
  const needed = /Lambda|Events|IAM|DynamoDB|S3|SecurityGroup|VPCEndpoint|LoadBalancing|NatGateway|Janitor|Image/;
  const missing = Object.keys(template.Resources).filter(
    (id) => needed.test(template.Resources[id].Type) && !before('AWS::AutoScaling::AutoScalingGroup').includes(id),
  );
  expect(missing).toEqual([]);
  const typesBefore = (type) => before(type).map((id) => template.Resources[id].Type);
  expect(typesBefore('Custom::EtcdWardenHealthGate')).toContain('AWS::AutoScaling::AutoScalingGroup');
  expect(before('Custom::EtcdWardenJanitor')).toEqual(
    expect.arrayContaining(
      [/MemberSecurityGroup\w{8}$/, /PrivateSubnet3Subnet/, /Table/, /DeployRoleDefaultPolicy/].map((id) =>
        expect.stringMatching(id),
      ),
    ),
  );
});

test("neither a new AMI nor a change to the controller's own settings changes the launch template", () => {
  const plain = templateOf({});
  expect(launchData(plain).ImageId).toEqual({
    'Fn::GetAtt': [idsOf(plain.toJSON(), 'Custom::EtcdWardenImage')[0], 'ImageId'],
  });
  expect(Object.keys(plain.toJSON().Parameters)).toEqual(['BootstrapVersion']);
  expect(
    launchData(
      templateOf({
        size: 5,
        recovery: 'manual',
        drill: { everyHours: 1 },
        dnsNames: ['a.test'],
        volume: { sizeGiB: 50, iops: 4000, throughput: 500 },
        etcdVersion: '3.5.32',
        etcdFlags: ['--log-level=warn'],
      }),
    ),
  ).toEqual(launchData(plain));
  templateOf({ imageRevision: 'june' }).hasResourceProperties('Custom::EtcdWardenImage', { Revision: 'june' });
});

test.each([
  ['m7g.large', 'arm64', /default-arm64$/],
  ['m7i.large', 'amd64', /default-x86_64$/],
])('%s gets the image and the pinned etcd of its architecture', (type, arch, parameter) => {
  const template = templateOf({ instanceType: new InstanceType(type) });
  const { url, sha256 } = releaseOf('3.5.33', arch);
  const { Mirror, Placement } = only(template, 'Custom::EtcdWardenJanitor').Properties;
  expect(Placement).toEqual({ InstanceType: type, Zones: settingsIn(template).subnets.map(({ zone }) => zone) });
  expect(Mirror).toMatchObject({ Url: url, Sha256: sha256 });
  expect(settingsIn(template).etcd).toMatchObject({ version: '3.5.33', archives: { [arch]: sha256 } });
  expect(only(template, 'AWS::CodeBuild::Project').Properties.Environment).toMatchObject({
    Type: { arm64: 'ARM_CONTAINER', amd64: 'LINUX_CONTAINER' }[arch],
    Image: expect.stringContaining({ arm64: 'aarch64', amd64: 'x86_64' }[arch]),
  });
  expect(only(template, 'Custom::EtcdWardenImage').Properties.Parameter).toMatch(parameter);
});

test('every prop reaches the functions or the instances', () => {
  const template = templateOf((stack) => ({
    backup: {
      bucket: Bucket.fromBucketName(stack, 'Own', 'own'),
      everyMinutes: 5,
      lossWindowSeconds: 2,
      retention: { daily: 90 },
    },
    volume: {
      sizeGiB: 100,
      iops: 9000,
      throughput: 1000,
      kmsKey: Key.fromKeyArn(stack, 'Key', 'arn:aws:kms:eu-west-1:123456789012:key/k'),
    },
    etcdArchive: {
      bucket: Bucket.fromBucketName(stack, 'Builds', 'builds'),
      key: 'etcd.tgz',
      sha256: 'a'.repeat(64),
      version: '3.5.30',
    },
    clientCa: Secret.fromSecretNameV2(stack, 'Ca', 'my/ca'),
    machineImage: MachineImage.genericLinux({ 'eu-west-1': 'ami-0123456789abcdef0' }),
    ...{
      etcdFlags: ['--quota-backend-bytes=4000000000'],
      dnsNames: ['etcd.example.test'],
      maintenance: { keepHistorySeconds: 60 },
      drill: { everyHours: 168, computeSize: 'large' },
      extraUserData: ['echo mine'],
      recovery: 'manual',
    },
  }));
  const shared = { bucket: 'own', backup: { lossWindowSeconds: 2 } };
  expect(settingsIn(template)).toMatchObject({
    ...shared,
    ...{
      etcd: { version: '3.5.30', archives: { arm64: 'a'.repeat(64) } },
      etcdFlags: ['--quota-backend-bytes=4000000000'],
      maintenance: { keepHistorySeconds: 60, defragmentAtPercent: 50 },
      drill: { everyHours: 168 },
      volumeGiB: 100,
      volumeIops: 9000,
      volumeThroughput: 1000,
      volumeKey: expect.stringContaining('key/k'),
      clientAuthoritySecret: 'my/ca',
      recovery: 'manual',
    },
    backup: { everyMinutes: 5, retention: { daily: 90, hourly: 48 } },
    dnsNames: ['resolved', 'etcd.example.test'],
  });
  expect(only(template, 'AWS::CodeBuild::Project').Properties.Environment.ComputeType).toBe('BUILD_GENERAL1_LARGE');
  const script = flatten(launchData(template).UserData);
  expect(parseAgentSettings(/^\{"cluster".*$/m.exec(script)[0])).toMatchObject(shared);
  expect(script).toContain('\necho mine\n');
  expect(launchData(template).ImageId).toBe('ami-0123456789abcdef0');
  expect(only(template, 'Custom::EtcdWardenJanitor').Properties.Mirror).toEqual({
    Url: 's3://builds/etcd.tgz',
    Sha256: 'a'.repeat(64),
  });
  template.resourceCountIs('AWS::S3::Bucket', 0);
  const policies = JSON.stringify(template.findResources('AWS::IAM::Policy'));
  for (const grant of ['kms:CreateGrant', 'kms:GenerateDataKeyWithoutPlaintext', 'builds/etcd.tgz', 'secret:my/ca'])
    expect(policies).toContain(grant);
});

test('only the removal policy DESTROY lets anything delete a volume, the bucket or the authorities', () => {
  const deletions = (template) => [
    ...new Set(
      JSON.stringify(template.toJSON()).match(
        /ec2:DeleteVolume|secretsmanager:DeleteSecret|Custom::S3AutoDeleteObjects/g,
      ),
    ),
  ];
  expect(deletions(templateOf({}))).toEqual([]);
  const destroying = templateOf({ removalPolicy: RemovalPolicy.DESTROY });
  expect(deletions(destroying)).toHaveLength(3);
  destroying.hasResourceProperties('Custom::EtcdWardenJanitor', { DestroyData: 'true' });
});

test('without drills there is no project, drill function or alarm, and a drill is neither due nor started', async () => {
  const names = (template) => Object.keys(template.toJSON().Resources).filter((id) => /Drill/.test(id));
  const template = templateOf({ drill: { enabled: false } });
  expect(names(templateOf({}))).not.toEqual([]);
  expect(names(template)).toEqual([]);
  expect(JSON.stringify(template.toJSON())).not.toMatch(/codebuild/i);

  const settings = settingsIn(template);
  expect(drillStatusOf({ since: 0, recent: [] }, Date.now(), settings).nextDrill).toEqual({
    dueAt: null,
    overdue: false,
  });
  expect((await answer(settings, {}, { action: 'verify', requestId: 'a' })).error).toMatch(/drill\.enabled/);
});

test('grants, metrics, the endpoint and the outputs name this cluster', () => {
  const stack = stackWith({});
  const cluster = stack.node.findChild('Etcd0');
  const role = new Role(stack, 'Operator', { assumedBy: new AccountRootPrincipal() });
  cluster.grantAdmin(role);
  cluster.grantReadBackups(role);
  cluster.allowReseedFrom(Bucket.fromBucketName(stack, 'Old', 'old'), 'kops/*');
  cluster.metricHasQuorum().createAlarm(stack, 'Alarm', { threshold: 1, evaluationPeriods: 1 });
  const template = Template.fromStack(stack);
  const policyOf = (name) =>
    JSON.stringify(Object.entries(template.findResources('AWS::IAM::Policy')).find(([id]) => id.includes(name)));
  expect(policyOf('Operator')).toMatch(/lambda:InvokeFunction.*ControllerAdmin.*s3:GetObject.*\/main\/\*/);
  expect(policyOf('AdminRole')).toContain(':s3:::old/kops/*');
  template.hasResourceProperties('AWS::CloudWatch::Alarm', {
    Namespace: 'etcd-warden',
    MetricName: 'HasQuorum',
    Dimensions: [
      { Name: 'cluster', Value: 'main' },
      { Name: 'service', Value: 'etcd-warden' },
    ],
  });
  expect(Object.values(template.toJSON().Outputs).map(({ Value }) => flatten(Value))).toEqual([
    'https://resolved:2379',
    's3://resolved/main/',
    'AWS_REGION=eu-west-1 etcd-warden status --cluster main',
    'AWS_REGION=eu-west-1 etcd-warden reseed --cluster main --from latest',
    expect.stringMatching(/^aws lambda invoke .* etcd-warden-main-admin .*'\{"action":"reseed","from":"latest"\}'/),
    ...Array(3).fill('resolved'),
  ]);
});

test('a client can be let in, and wait for the cluster, with no cycle', () => {
  const stack = stackWith({});
  const cluster = stack.node.findChild('Etcd0');
  const client = new SecurityGroup(stack, 'Client', { vpc: stack.node.findChild('Vpc') });
  cluster.connections.allowDefaultPortFrom(client);
  client.node.addDependency(cluster.ready);
  Template.fromStack(stack).hasResource('AWS::EC2::SecurityGroup', { DependsOn: ['Etcd0HealthGate19C770BE'] });
});

test('two clusters fit in one stack', () => {
  const groups = Object.values(
    templateOf({}, { clusterName: 'cilium' }).findResources('AWS::AutoScaling::AutoScalingGroup'),
  );
  expect(groups.map(({ Properties }) => Properties.AutoScalingGroupName)).toEqual([
    'etcd-warden-main',
    'etcd-warden-cilium',
  ]);
});

test('the endpoints cover every service that is called from inside the VPC, less those that it has', () => {
  const services = (except) =>
    Object.values(
      templateOf((stack, vpc) => ({ endpoints: new EtcdEndpoints(stack, 'E', { vpc, except }) })).findResources(
        'AWS::EC2::VPCEndpoint',
      ),
    )
      .map(({ Properties }) => flatten(Properties.ServiceName).split('.').at(-1))
      .toSorted();
  expect(services([])).toEqual([
    'autoscaling',
    'dynamodb',
    'ec2',
    'elasticloadbalancing',
    'logs',
    's3',
    'secretsmanager',
    'ssm',
    'ssmmessages',
  ]);
  expect(services(['s3', 'ssm'])).toHaveLength(7);
  expect(() => services(['sqs'])).toThrow(/except can have .*; got sqs/);
});
