import { randomBytes, X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Tags } from 'aws-cdk-lib';
import { Bucket } from 'aws-cdk-lib/aws-s3';
import { Etcd3 } from 'etcd3';
import { expect, onTestFinished, test } from 'vitest';
import { ACCESS } from '../../../lib/admin/access.ts';
import { createBucket } from '../../../lib/aws/bucket.ts';
import { signalsSchema } from '../../../lib/cluster/model/signals.ts';
import { PRODUCTION_TIMERS } from '../../../lib/cluster/model/timers.ts';
import { SCHEDULED_EVENT } from '../../../lib/sandbox/triggers.ts';
import { Writer } from '../../../lib/sandbox/writer.ts';
import { deploy, openStack } from '../../infra/deployed.ts';
import { breaching, emittedIn, metricsReadBy } from '../../infra/metrics.ts';
import { openStackAccount } from '../../infra/resources.ts';
import { configOf } from '../../support/account.ts';
import { outputOf } from '../../support/cli.ts';
import { under } from '../../support/recovery.ts';
import { moved, without } from '../../support/sandbox.ts';
import { scratch } from '../../support/scratch.ts';

// The template has etcd's own ports, so these tests stay in one file, and run one after the other.

const TIMEOUT = 600_000;
/** These have data only once the agents have measured, and while there are any. */
const SIGNALS = /P99|SlowDisk|LeaderChanges|FailedProposals|(Memory|Cpu)UsedPercent/;
/** The warnings that depend on the machine that runs the test. */
const OF_MACHINE = ['slow-disk', 'low-memory', 'leader-changes', 'volume-nearly-full'];

const typed = (stack, type) => stack.live.values().find((resource) => resource.type.endsWith(type));
const teamTag = (team) => (construct) => Tags.of(construct).add('team', team);
const hostOf = ({ clientUrl }) => new URL(clientUrl).hostname;

test('the template bootstraps, replaces, reseeds, is destroyed and comes back (R12), and no call is denied', {
  timeout: TIMEOUT,
}, async () => {
  const account = await openStackAccount();
  const first = await openStack(account, () => ({ dnsNames: ['etcd.example.test'] }), teamTag('a'));
  const cluster = await deploy(first);
  const teams = () =>
    [...cluster.cloud.volumes, ...cluster.cloud.interfaces].map(
      (part) => (part.Tags ?? part.TagSet).find(({ Key }) => Key === 'team')?.Value,
    );
  expect(teams()).toEqual(Array(6).fill('a'));
  cluster.writer = new Writer(first.cluster, cluster.tls);
  onTestFinished(() => cluster.writer.stop());

  const mirrored = Object.values(first.cluster.settings.etcd.archives)[0];
  expect(readFileSync(`/proc/${cluster.machineOf(cluster.leader).etcdPid}/cmdline`, 'utf8')).toContain(mirrored);
  const { Ref: targetGroup, HealthCheckPort } = typed(first, 'TargetGroup');
  const healthOf = async (member) => (await fetch(`http://${hostOf(member)}:${HealthCheckPort}/`)).status;
  await cluster.until('the health checks', async () =>
    (await Promise.all(cluster.before.members.map((it) => healthOf(it).catch(() => 0)))).every((it) => it === 200),
  );
  const certificate = new X509Certificate(
    readFileSync(join(cluster.machineOf(cluster.leader).paths.state, 'tls/server.crt')),
  );
  for (const name of [new URL(first.outputs.Endpoint).hostname, 'etcd.example.test'])
    expect(certificate.checkHost(name)).toBe(name);

  // Enough for uploads in several parts.
  for (let index = 0; index < 7; index += 1) await cluster.client().put(`large/${index}`).value(randomBytes(1_000_000));
  await cluster.fault('terminate-instance', cluster.leader);
  await cluster.settled(moved(cluster.leader));
  await Promise.all([
    cluster.fault('kill-instance', cluster.followers[0]),
    cluster.fault('delete-volume', cluster.followers[0]),
  ]);
  await cluster.settled(without(cluster.followers[0]));

  const commandOf = (output) => first.outputs[output].split(' etcd-warden ')[1].split(' ');
  expect(outputOf(await cluster.cli(...commandOf('ReseedCommand')))).toMatch(/Nothing was changed/);
  outputOf(await cluster.cli(...commandOf('ReseedCommand'), '--confirm', 'sandbox'));
  await cluster.reseeded();
  await cluster.verify();
  const file = join(scratch(), 'backup.db');
  outputOf(await cluster.cli('backup', 'now'));
  outputOf(await cluster.cli('backup', 'download', '--out', file));
  outputOf(await cluster.cli('reseed', '--from', file, '--confirm', 'sandbox'));
  await cluster.reseeded(3);
  await cluster.settled();
  expect(outputOf(await cluster.cli(...commandOf('StatusCommand')))).toMatch(/healthy, generation 3/);
  expect(account.model.targets.addressesOf(targetGroup).toSorted()).toEqual(
    cluster.before.members.map(hostOf).toSorted(),
  );

  const { header } = await cluster.client().put('last').value('word');
  await first.destroy();
  expect(cluster.cloud).toMatchObject({ groups: [], interfaces: [], volumes: [{}, {}, {}] });
  expect((await cluster.catalog.backups())[0]).toMatchObject({
    revision: Number(header.revision),
    reason: 'before the group is scaled to zero',
  });

  const second = await openStack(account, undefined, teamTag('b'));
  const again = await deploy(second);
  expect(teams()).toEqual(Array(6).fill('b'));
  expect(again.before.lastReseed).toMatchObject({
    generation: 4,
    source: expect.stringContaining('the surviving volume of'),
  });
  expect(second.cluster.settings.bucket).not.toBe(first.cluster.settings.bucket);
  // The clients' old certificates still work.
  expect(await again.client(again.leader, cluster.tls).get('last')).toBe('word');
  await cluster.writer.verify(again.urls);

  expect([...(await first.denials()), ...(await second.denials())]).toEqual([]);
  const asked = [first, second].flatMap(({ questions }) =>
    [...questions.values()].map(
      ([{ role }, { action }]) => `${/(\w+?)Role/.exec(role.replace(/^Etcd(Controller)?/, ''))[1]} ${action}`,
    ),
  );
  expect(asked).toEqual(
    expect.arrayContaining([
      ...[
        'Instance s3:PutObject',
        'Instance dynamodb:PutItem',
        'Admin lambda:InvokeFunction',
        'Admin s3:PutObject',
        'Backup s3:PutObject',
      ],
      ...['Reconcile ec2:AttachVolume', 'Reconcile ec2:CreateTags', 'Reconcile elasticloadbalancing:RegisterTargets'],
      ...[
        'Reconcile autoscaling:CompleteLifecycleAction',
        'Deploy ec2:CreateTags',
        'Deploy ec2:DescribeInstanceTypeOfferings',
        'Deploy ec2:DeleteNetworkInterface',
        'Deploy secretsmanager:CreateSecret',
      ],
    ]),
  );
});

test("a client's secret connects, and the alarms and the dashboard read what is emitted", {
  timeout: TIMEOUT,
}, async () => {
  const account = await openStackAccount();
  const stack = await openStack(account, undefined, (construct) => construct.addClient('api'));
  const cluster = await deploy(stack);

  const { endpoint, ca, certificate, key } = JSON.parse(account.secrets.current(typed(stack, 'Secret').Ref));
  expect(endpoint).toBe(stack.outputs.Endpoint);
  const [rootCertificate, certChain, privateKey] = [ca, certificate, key].map((pem) => Buffer.from(pem));
  const client = new Etcd3({
    hosts: cluster.leader.clientUrl,
    credentials: { rootCertificate, certChain, privateKey },
    // The endpoint's name leads nowhere here, but the member has to answer to it.
    grpcOptions: { 'grpc.ssl_target_name_override': new URL(endpoint).hostname, 'grpc.enable_http_proxy': 0 },
  });
  onTestFinished(() => client.close());
  await client.put('private-key-name').value('private-value');
  expect(await cluster.client().get('private-key-name')).toBe('private-value');

  // A percentile needs 100 fsyncs and commits, and etcd commits every 100 ms.
  const writer = new Writer(stack.cluster, cluster.tls, undefined, 100);
  onTestFinished(() => writer.stop());

  for (const member of cluster.before.members) {
    const get = (path, options?) => fetch(`http://${hostOf(member)}:2381${path}`, options);
    const text = await (await get('/metrics')).text();
    expect(text).toMatch(/^etcd_server_has_leader 1$/m);
    expect(text).not.toMatch(/private-/);
    const range = await get('/v3/kv/range', {
      method: 'POST',
      body: JSON.stringify({ key: btoa('private-key-name') }),
    });
    const others = await Promise.all(['/v2/keys', '/debug/pprof/', '/debug/vars'].map((path) => get(path)));
    expect([range, ...others].map(({ status }) => status)).toEqual([404, 404, 404, 404]);
  }

  /** The alarms whose threshold is breached by what the functions emit now, but for those that judge this machine. */
  const alarming = async () => {
    const from = cluster.log.length;
    await Promise.all(['certificates', 'drill'].map((name) => stack.cluster[name].invoke(SCHEDULED_EVENT)));
    void cluster.wake();
    const fresh = () => emittedIn(cluster.log.slice(from));
    const always = metricsReadBy(stack).filter(({ id }) => !SIGNALS.test(id));
    await cluster.until('the metrics', () => always.every(({ id }) => fresh().has(id)));
    return breaching(stack, fresh()).filter((name) => !['SlowDisk', 'LowMemory', 'VolumeNearlyFull'].includes(name));
  };
  // One look that times out is a data point, and an alarm goes by what lasts.
  const expectAlarms = (names) => expect.poll(alarming, { timeout: 90_000, interval: 1000 }).toEqual(names);
  await cluster.settled();
  // The build has only the mirrored archive to take etcd from.
  expect(outputOf(await cluster.cli('backup', 'verify'))).toMatch(
    /^The drill passed\..*Compared: +hash \d+; \S+ and \S+ had/s,
  );
  await expectAlarms([]);
  const status = async () => JSON.parse(outputOf(await cluster.cli('status', '--json')));
  const codesOf = ({ warnings }) => warnings.map(({ code }) => code).filter((code) => !OF_MACHINE.includes(code));
  // An agent measures once a minute, and reports that with its next heartbeat.
  const measured = async () => {
    await cluster.wake();
    return (await stack.cluster.status()).signals.map(Object.keys).map((names) => names.toSorted());
  };
  const figures = ['seat', 'instanceId', 'quotaUsedPercent', ...Object.keys(signalsSchema.shape)].toSorted();
  await expect.poll(measured, { timeout: 240_000, interval: 2000 }).toEqual(Array(3).fill(figures));
  await writer.stop();
  expect(codesOf(await status())).toEqual([]);
  expect(cluster.agentLogOf(cluster.leader)).toMatch(
    new RegExp(`"seat":"${cluster.leader.seat}","signals":{"walFsyncMs`),
  );
  const emitted = emittedIn(cluster.log);
  expect([...new Set(metricsReadBy(stack).map(({ id }) => id))].toSorted()).toEqual([...emitted.keys()].toSorted());
  const uncounted = [...emitted.values()]
    .filter(({ Unit }) => Unit !== 'Count')
    .map(({ Name, Unit }) => `${Name} ${Unit}`);
  expect(uncounted.toSorted()).toEqual([
    'BackendCommitP99 Milliseconds',
    'CertificateDaysLeft None',
    'CpuUsedPercent Percent',
    'DatabaseBytes Bytes',
    'DrillRestoreSeconds Seconds',
    'MemoryUsedPercent Percent',
    'QuotaUsedPercent Percent',
    'RestorableAge Seconds',
    'SetAsideBytes Bytes',
    'VolumeUsedPercent Percent',
    'WalFsyncP99 Milliseconds',
  ]);

  outputOf(await cluster.cli('certs', 'alice', '--out', scratch(), '--days', '5'));
  outputOf(await cluster.cli('pause'));
  await cluster.untilWaitingFor(/is paused/);
  await expectAlarms(['CertificateExpiry', 'LongPause']);
  const { value: asReader } = await stack.cluster.reader.invoke({ action: 'status' });
  for (const seen of [await status(), asReader.status]) expect(codesOf(seen)).toEqual(['certificate-expiry', 'paused']);
  expect(outputOf(await cluster.cli('status'))).toMatch(/ FSYNC P99 .*^Warnings:$.*- The client certificate alice/ms);
  for (const words of ['clients forget alice', 'resume', 'history', 'plan'])
    outputOf(await cluster.cli(...words.split(' ')));
  // The reader's calls are judged below, against its own role.
  for (const [action, { reader }] of Object.entries(ACCESS))
    if (reader) expect((await stack.cluster.reader.invoke({ action })).value, action).toMatchObject({ ok: true });

  // By the time anything looks, it is over.
  outputOf(await cluster.cli('reseed', '--confirm', 'sandbox'));
  await cluster.reseeded();
  await cluster.settled(({ backup }) => backup?.id);
  await expectAlarms(['Reseeded']);

  const { group: AutoScalingGroupName } = stack.cluster.settings;
  account.model.call('UpdateAutoScalingGroup', { AutoScalingGroupName, MinSize: 0, DesiredCapacity: 0 });
  await cluster.until('the group to empty', () => cluster.cloud.groups[0].Instances.length === 0);
  await cluster.until('the loss of quorum', () => cluster.log.findLast((it) => 'HasQuorum' in it).HasQuorum === 0);
  await expectAlarms(['Reseeded']);

  await stack.destroy();
  expect(await stack.denials()).toEqual([]);
  const asked = [...stack.questions.values()].map(
    ([{ role }, { action }]) => `${/Drill\w*?(?=Role)/.exec(role)} ${action}`,
  );
  const drills = ['codebuild:StartBuild', 'codebuild:BatchGetBuilds', 'lambda:InvokeFunction'].map(
    (it) => `Drill ${it}`,
  );
  expect(asked).toEqual(expect.arrayContaining([...drills, 'DrillBuild s3:GetObject', 'DrillBuild s3:ListBucket']));
});

test('a first deploy fails with its reason and rolls back; the retry starts from its seed, never empty', {
  timeout: TIMEOUT,
}, async () => {
  const account = await openStackAccount();
  const seeded = (key) => (stack) => ({
    size: 1,
    recovery: 'manual',
    initialSeed: { bucket: Bucket.fromBucketName(stack, 'Seeds', 'seeds'), key },
  });
  account.buckets.create('seeds');
  const seeds = createBucket('seeds', PRODUCTION_TIMERS, configOf(account));
  await seeds.put('notes.txt', Buffer.from('not a snapshot'));
  await seeds.put('etcd.backup.gz', readFileSync(join(import.meta.dirname, '../../integration/etcd-3.4.snapshot.gz')));

  const failing = await openStack(account, seeded('notes.txt'));
  await expect(failing.deploy()).rejects.toThrow('s3://seeds/notes.txt cannot be restored: it is not an etcd snapshot');
  await failing.destroy();

  const stack = await openStack(account, seeded('etcd.backup.gz'));
  const cluster = await deploy(stack);
  expect(await under(cluster, '')).toEqual({ fruit: 'apple', tree: 'oak' });
  expect(cluster.actions.filter((line) => /Bootstrap/.test(line))).toEqual([]);

  // With the controller gone, nothing answers the terminate hook.
  await cluster.fault('stop-controller');
  await cluster.fault('drop-record');
  await stack.destroy();
  expect(cluster.cloud).toMatchObject({ groups: [], interfaces: [], volumes: [{}] });
  expect([...(await failing.denials()), ...(await stack.denials())]).toEqual([]);
});
