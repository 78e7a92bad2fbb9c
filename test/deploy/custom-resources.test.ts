import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { serveCustomResource } from '../../lib/deploy/custom-resource.ts';
import { RESOURCE_TYPES } from '../../lib/deploy/resources.ts';
import { downloadPinned } from '../../lib/stack/download.ts';
import { Story } from '../backup/story.ts';
import { MINUTE, Simulation } from '../simulation/simulation.ts';
import { settledSimulation } from '../simulation/support.ts';
import { serveArchive } from '../support/archive-server.ts';
import { memoryObjects } from '../support/memory-objects.ts';

const JANITOR = {
  EtcdVersion: '3.5.33',
  Arch: 'arm64',
  FormerBucket: 'first-release',
  DestroyData: 'false',
  Network: ['sg-1', 'subnet-1'],
};

/** The deploy function, on the simulation's cloud and clock. `ask` gives what CloudFormation is told. */
function deployFunction(sim, overrides = {}) {
  const state = { invocations: 0, rollingBack: false, noted: undefined, discarded: false, buckets: new Map() };
  const gone = { list: () => Promise.reject(new Error('ListObjectsV2 failed: NoSuchBucket')) };
  const strongbox = {
    adopt: async () => state.noted,
    noteBucket: async (noted) => Object.assign(state, { noted }),
    discard: async () => Object.assign(state, { discarded: true }),
  };
  const invoke = (event, respond) => {
    state.invocations += 1;
    const ports = {
      ...{
        cloud: sim.cloud(),
        store: sim.table.store,
        catalog: sim.backups.catalog,
        strongbox,
        clock: sim.clock,
        log: sim.logFor('deploy'),
      },
      bucket: (name) => state.buckets.get(name) ?? gone,
      download: downloadPinned,
      isRollingBack: async () => state.rollingBack,
      backUp: async () => undefined,
      continueWith: async (next) => invoke(JSON.parse(JSON.stringify(next)), respond),
      respond: async (_url, body) => respond(body),
      random: () => sim.random.hex(32),
      ...overrides,
    };
    void serveCustomResource(sim.settings, ports, event, sim.clock.now() + 15 * MINUTE);
  };
  const send = (kind, RequestType, ResourceProperties = {}, OldResourceProperties?) =>
    new Promise((resolve) => {
      const ids = { StackId: 's', RequestId: 'r', LogicalResourceId: 'l', ResponseURL: 'u' };
      invoke(
        { ...ids, ResourceType: RESOURCE_TYPES[kind], RequestType, ResourceProperties, OldResourceProperties },
        resolve,
      );
    }).then((body) => {
      expect(Buffer.byteLength(body)).toBeLessThan(4096);
      return JSON.parse(body);
    });
  const ask = async (...args) => {
    let answered = false;
    const answer = send(...args).finally(() => {
      answered = true;
    });
    await sim.until('an answer within the hour', () => answered, 59 * MINUTE);
    return answer;
  };
  return { state, send, ask };
}

async function deleteGroup(sim) {
  sim.model.call('UpdateAutoScalingGroup', {
    AutoScalingGroupName: 'group',
    MinSize: 0,
    MaxSize: 0,
    DesiredCapacity: 0,
  });
  await sim.until(
    'the group to empty',
    () => sim.group.Instances.length === 0,
    sim.settings.timers.backupPatience + 2 * MINUTE,
  );
}

test('the gate answers once the cluster is healthy and has a backup', async () => {
  const sim = new Simulation({ latencies: { boot: 90_000 } });
  const { ask, state } = deployFunction(sim);
  expect(await ask('gate', 'Create')).toMatchObject({
    Status: 'SUCCESS',
    PhysicalResourceId: 'etcd-warden-test',
  });
  expect([sim.status.healthy, state.noted]).toEqual([true, 'bucket']);
  expect(await sim.backups.catalog.backups()).toHaveLength(1);
});

test.each([
  [
    'a call is refused',
    (sim) => Object.assign(sim.network, { decide: ({ name }) => (name === 'CreateVolume' ? 'fail' : undefined) }),
    /CreateVolume failed/,
  ],
  [
    'the controller never runs',
    (sim) => Object.assign(sim.controller, { down: true }),
    /has not observed the cluster.*NAT gateway or EtcdEndpoints/,
  ],
  [
    'no agent starts',
    (sim) => Object.assign(sim, { onBoot: (host) => host.killAgent() }),
    /is booting: its agent has not reported/,
  ],
  [
    'the load balancer reaches nobody',
    (sim) => Object.assign(sim.model.targets, { reachable: false }),
    /No member passes/,
  ],
  ['no backup is taken', (sim) => Object.assign(sim.backups, { down: true }), /It has no backup/],
])('when %s, the first deploy fails with that reason, and rolls back without hanging', async (_, fault, reason) => {
  const sim = new Simulation();
  fault(sim);
  await sim.until(
    'the group to be created',
    () => sim.group.Instances.every(({ LifecycleState }) => LifecycleState === 'InService'),
    30 * MINUTE,
  );
  const { ask, state } = deployFunction(sim);
  expect(await ask('gate', 'Create')).toMatchObject({ Status: 'FAILED', Reason: expect.stringMatching(reason) });
  expect(state).toMatchObject({ invocations: 2, noted: undefined });

  expect(await ask('gate', 'Delete')).toMatchObject({ Status: 'SUCCESS' });
  await deleteGroup(sim);
  expect(await ask('janitor', 'Delete', JANITOR)).toMatchObject({ Status: 'SUCCESS' });
  expect(sim.model.world.resources.interfaces).toEqual([]);
});

test('an update is not passed on an old observation, and its rollback is never failed', async () => {
  const sim = await settledSimulation();
  sim.controller.down = true;
  await sim.run(1000);
  const { ask, state } = deployFunction(sim);
  expect(await ask('gate', 'Update')).toMatchObject({ Status: 'FAILED' });
  state.rollingBack = true;
  expect(await ask('gate', 'Update')).toMatchObject({ Status: 'SUCCESS' });
});

const releaseOf = (version) => ({ version, archives: { arm64: 'a'.repeat(64) } });

/** A settled cluster on this version, whose etcd exits at once if it is given `--bad`. */
async function running(version) {
  const sim = new Simulation();
  sim.settings.etcd = releaseOf(version);
  const start = sim.etcd.start.bind(sim.etcd);
  sim.etcd.start = (...args) => (args[2].includes('--bad') ? 'flag provided but not defined: -bad' : start(...args));
  await sim.settle();
  return sim;
}

test('the gate holds an update until every member has been restarted with the new flags', async () => {
  const sim = await running('3.5.33');
  const before = [...sim.hosts.values()].map(({ node }) => node);
  sim.settings.etcdFlags = ['--log-level=warn'];
  expect(await deployFunction(sim).ask('gate', 'Update')).toMatchObject({ Status: 'SUCCESS' });
  expect([...sim.hosts.values()].filter(({ node }) => !node || before.includes(node))).toEqual([]);
  expect([sim.status.rollout, sim.table.record.lineup.base.flags.at(-1)]).toEqual([undefined, '--log-level=warn']);
});

test.each([
  ['halted', { etcdFlags: ['--bad'] }, /is halted: seat-\w+ did not come back/],
  ['refused', { etcd: releaseOf('3.6.14') }, /cannot go from 3.5.30 straight to 3.6.14. Deploy 3.5.32 or later first/],
])('a %s rollout fails the update at once, and its rollback ends healthy', async (_, change, reason) => {
  const sim = await running('3.5.30');
  const [{ ask, state }, before, start] = [deployFunction(sim), { ...sim.settings }, sim.clock.now()];
  Object.assign(sim.settings, change);
  expect(await ask('gate', 'Update')).toMatchObject({ Status: 'FAILED', Reason: expect.stringMatching(reason) });
  expect(sim.clock.now() - start).toBeLessThan(5 * MINUTE);

  Object.assign(sim.settings, before);
  state.rollingBack = true;
  expect(await ask('gate', 'Update')).toMatchObject({ Status: 'SUCCESS' });
  expect([sim.status.healthy, sim.status.rollout]).toEqual([true, undefined]);
});

test('a downgrade across minor versions is reported, and does not fail the update', async () => {
  const sim = await running('3.6.14');
  sim.settings.etcd = releaseOf('3.5.33');
  expect(await deployFunction(sim).ask('gate', 'Update')).toMatchObject({ Status: 'SUCCESS' });
  expect(sim.status.rollout.state).toBe('ignored');
  expect(sim.trace.filter((line) => /deploy: etcd 3.5.33 cannot read the data of 3.6.14/.test(line))).toHaveLength(1);
});

test.each([
  ['false', false, 3],
  ['true', false, 0],
  ['true', true, 3],
])(
  'with DestroyData %s and a rollback %s, the janitor leaves %i volumes, and none while the group has instances',
  async (DestroyData, rollingBack, left) => {
    const sim = await settledSimulation({ latencies: { shutdown: 40_000 } });
    const { ask, state } = deployFunction(sim);
    const { resources } = sim.model.world;
    Object.assign(state, { rollingBack });
    expect(await ask('janitor', 'Delete', { ...JANITOR, DestroyData })).toMatchObject({
      Status: 'FAILED',
      Reason: expect.stringMatching(/still has instances/),
    });
    expect(resources).toMatchObject({ interfaces: [{}, {}, {}], volumes: [{}, {}, {}] });

    await deleteGroup(sim);
    expect(await ask('janitor', 'Delete', { ...JANITOR, DestroyData })).toMatchObject({ Status: 'SUCCESS' });
    await sim.run(1000);
    expect([resources.interfaces.length, resources.volumes.length, state.discarded]).toEqual([0, left, left === 0]);
  },
);

test('etcd is mirrored once, and only if it has the pinned hash', async () => {
  const sim = new Simulation();
  const { send } = deployFunction(sim);
  const served = await serveArchive();
  const properties = { ...JANITOR, Mirror: { Url: served.Url, Sha256: served.Sha256 } };
  served.body = 'something else';
  expect(await send('janitor', 'Create', properties)).toMatchObject({
    Status: 'FAILED',
    Reason: expect.stringMatching(/not the pinned/),
  });
  expect(sim.backups.contents.size).toBe(0);
  served.body = 'an archive';
  for (const type of ['Create', 'Update'])
    expect(await send('janitor', type, properties)).toMatchObject({ Status: 'SUCCESS' });
  expect([served.downloads, `${sim.backups.contents.get(`test/etcd/${served.Sha256}.tar.gz`).body}`]).toEqual([
    2,
    'an archive',
  ]);
});

test("the user's own archive is mirrored too, if it has the hash", async () => {
  const sim = new Simulation();
  const { send, state } = deployFunction(sim);
  const { Sha256, body } = await serveArchive();
  const builds = memoryObjects(Date.now, new Map());
  state.buckets.set('builds', builds);
  await builds.put('a/good.tgz', Buffer.from(body));
  await builds.put('bad.tgz', Buffer.from('something else'));
  const mirror = (key) => send('janitor', 'Create', { ...JANITOR, Mirror: { Url: `s3://builds/${key}`, Sha256 } });
  expect((await mirror('none.tgz')).Reason).toMatch(/there is no s3:..builds.none.tgz/);
  expect((await mirror('bad.tgz')).Reason).toMatch(/not the pinned/);
  expect(await mirror('a/good.tgz')).toMatchObject({ Status: 'SUCCESS' });
  expect(`${sim.backups.contents.get(`test/etcd/${Sha256}.tar.gz`).body}`).toBe(body);
});

test('a change that would strand a seat is refused, unless it is the way back', async () => {
  const { send, state } = deployFunction(new Simulation());
  const update = (change) => send('janitor', 'Update', { ...JANITOR, ...change }, JANITOR);
  for (const change of [{ Arch: 'amd64' }, { EtcdVersion: '3.6.14' }])
    expect(await update(change)).toMatchObject({ Status: 'SUCCESS' });
  expect(await update({ Arch: 'amd64', EtcdVersion: '3.6.14' })).toMatchObject({
    Status: 'FAILED',
    Reason: expect.stringMatching(/from arm64 to amd64/),
  });
  const Mirror = { Url: 's3://builds/etcd.tgz', Sha256: 'a'.repeat(64) };
  for (const [from, to] of [
    [{ Mirror }, {}],
    [{}, { Mirror }],
  ]) {
    const answer = await send('janitor', 'Update', { ...JANITOR, ...to, Arch: 'amd64' }, { ...JANITOR, ...from });
    expect(answer).toMatchObject({ Status: 'FAILED', Reason: expect.stringMatching(/only on a pinned etcdVersion/) });
  }
  // The first release did not send the architecture.
  expect(
    await send('janitor', 'Update', JANITOR, { ...JANITOR, Arch: undefined, EtcdVersion: '3.5.30' }),
  ).toMatchObject({ Status: 'SUCCESS' });
  const upgrade = await send(
    'janitor',
    'Update',
    { ...JANITOR, EtcdVersion: '3.6.14' },
    { ...JANITOR, Arch: undefined },
  );
  expect(upgrade).toMatchObject({ Status: 'FAILED', Reason: expect.stringMatching(/in the deploy that upgrades/) });
  const move = (...Network) => send('janitor', 'Update', { ...JANITOR, Network }, JANITOR);
  expect(await move('sg-1', 'subnet-1', 'subnet-2')).toMatchObject({ Status: 'SUCCESS' });
  expect(await move('sg-2', 'subnet-1')).toMatchObject({
    Status: 'FAILED',
    Reason: expect.stringMatching(/cannot leave sg-1/),
  });
  expect((await move('sg-1', 'subnet-2')).Reason).toMatch(/cannot leave subnet-1/);
  state.rollingBack = true;
  expect(await move('sg-2')).toMatchObject({ Status: 'SUCCESS' });
  expect(await update({ Arch: 'amd64', EtcdVersion: '3.6.14' })).toMatchObject({ Status: 'SUCCESS' });
});

test.each(['earlier', 'first-release'])(
  'R12: a new stack takes over the newest backups of bucket %s, and ignores its seed',
  async (name) => {
    const story = await Story.begin();
    const backups = [];
    for (const _ of Array(3)) backups.unshift(await story.write(MINUTE).then(() => story.backUp()));
    await story.write(MINUTE);
    await story.catalog.addFloor(5e9);
    const before = structuredClone(story.contents);

    const sim = new Simulation();
    const { send, state } = deployFunction(sim);
    Object.assign(state, {
      noted: name === 'earlier' ? name : undefined,
      buckets: new Map([[name, story.catalog.objects]]),
    });
    expect(
      await send('janitor', 'Create', { ...JANITOR, Seed: { Url: 's3://nowhere/seed', BareDb: 'false' } }),
    ).toMatchObject({ Status: 'SUCCESS' });
    expect(await sim.backups.catalog.stock(story.generation)).toMatchObject({
      backups: backups.slice(0, 2),
      end: story.revision,
      highest: 5e9,
    });
    expect(await sim.backups.catalog.reachFrom(backups[1])).toBe(story.revision);
    expect(structuredClone(story.contents)).toEqual(before);
  },
);

test('R12: a copy that breaks off is made whole by the next try', async () => {
  const story = await Story.begin();
  const backup = await story.backUp();
  await story.write(MINUTE);
  await story.catalog.addFloor(5e9);
  const { objects } = story.catalog;
  for (const folder of ['floors', 'log', 'snapshots']) {
    const sim = new Simulation();
    const { send, state } = deployFunction(sim);
    const get = (key, range) =>
      key.includes(folder) && range ? Promise.reject(new Error('SlowDown')) : objects.get(key, range);
    for (const [bucket, Status] of [
      [{ ...objects, get }, 'FAILED'],
      [objects, 'SUCCESS'],
    ]) {
      state.buckets.set('first-release', bucket);
      expect(await send('janitor', 'Create', JANITOR)).toMatchObject({ Status });
    }
    expect(await sim.backups.catalog.stock(story.generation)).toMatchObject({
      backups: [backup],
      end: story.revision,
      highest: 5e9,
    });
  }
});

test("a failed deploy's volumes do not keep the next from its seed, and a cluster's own do", async () => {
  const snapshot = readFileSync(join(import.meta.dirname, '../backup/etcd-3.4.snapshot.gz'));
  const seeds = memoryObjects(Date.now, new Map([['etcd.gz', { body: snapshot }]]));
  const plant = async (sim) => {
    sim.backups.contents.clear();
    const { send, state } = deployFunction(sim);
    state.buckets.set('seeds', seeds);
    const Seed = { Url: 's3://seeds/etcd.gz', BareDb: 'false' };
    expect(await send('janitor', 'Create', { ...JANITOR, Seed })).toMatchObject({ Status: 'SUCCESS' });
    return sim.backups.catalog.generations();
  };
  const sim = new Simulation();
  const planted = await plant(sim);
  const tagged = () =>
    sim.model.world.resources.volumes.some(({ Tags }) => Tags.some(({ Key }) => Key.endsWith(':generation')));
  await sim.until('a volume to be tagged', tagged);
  expect([planted.length, await plant(sim)]).toEqual([1, planted]);
  expect(await plant(await settledSimulation())).toEqual([]);
});

test('a new image is a new resource, so that a rollback goes back to the old one', async () => {
  const { send } = deployFunction(new Simulation(), { readParameter: async () => 'ami-2' });
  expect(await send('image', 'Update', { Parameter: '/p' })).toMatchObject({
    PhysicalResourceId: 'ami-2',
    Data: { ImageId: 'ami-2' },
  });
});

test('R12: if the earlier bucket cannot be read, the deploy stops and says how to get the data back', async () => {
  const { send, state } = deployFunction(new Simulation());
  const forbidden = { list: () => Promise.reject(new Error('ListObjectsV2 failed: AccessDenied')) };
  Object.assign(state, { noted: 'earlier', buckets: new Map([['earlier', forbidden]]) });
  expect(await send('janitor', 'Create', JANITOR)).toMatchObject({
    Status: 'FAILED',
    Reason: expect.stringMatching(/Bucket earlier holds.*set it as backup.bucket/),
  });
  expect(state.noted).toBe('earlier');
});

test("a client's secret that cannot be filled fails the deploy, but neither a rollback nor a teardown", async () => {
  const errands = [];
  const runErrand = async ({ action }) => {
    if (errands.push(action) !== 2) throw new Error('Rate exceeded');
  };
  const { ask, state } = deployFunction(new Simulation(), { runErrand });
  const client = { name: 'api', secret: 'arn', days: '365' };
  expect(await ask('client', 'Create', client)).toMatchObject({ Status: 'SUCCESS', Data: { SecretArn: 'arn' } });
  expect((await ask('client', 'Update', client)).Reason).toBe(
    'The secret of client api could not be filled: Rate exceeded.',
  );
  state.rollingBack = true;
  expect(await ask('client', 'Update', client)).toMatchObject({ Status: 'SUCCESS', PhysicalResourceId: 'arn' });
  expect(await ask('client', 'Delete', client)).toMatchObject({ Status: 'SUCCESS' });
  expect([...new Set(errands)]).toEqual(['renew', 'release']);
});

test('a step that hangs, and properties that make no sense, are answered too', async () => {
  const sim = new Simulation();
  const { ask } = deployFunction(sim, { readParameter: () => new Promise(() => undefined) });
  expect(await ask('image', 'Create', { Parameter: '/p' })).toMatchObject({
    Status: 'FAILED',
    Reason: expect.stringMatching(/did not finish/),
  });
  expect(await ask('janitor', 'Create', {})).toMatchObject({
    Status: 'FAILED',
    Reason: expect.stringMatching(/not valid at EtcdVersion/),
  });
});
