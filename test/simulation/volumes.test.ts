import { expect, test } from 'vitest';
import { answer } from '../../lib/admin/admin.ts';
import { NoRoomError } from '../../lib/cluster/model/job.ts';
import { GIB } from '../../lib/cluster/model/space.ts';
import { deployFunction } from '../infra/deploy-function.ts';
import { MINUTE, Simulation } from './simulation.ts';
import { followers, hostOf, isWaitingFor, logged, memberIds, settledSimulation } from './support.ts';

const HOUR = 60 * MINUTE;
const volumesOf = (sim) => sim.model.world.resources.volumes;
const sizesOf = (sim) => volumesOf(sim).map(({ Size }) => Size);
const nodesOf = (sim) => [...sim.hosts.values()].map(({ node }) => node);
const volumeOf = (sim, { seat }) => sim.status.volumes.find((it) => it.seat === seat);

function use(sim, usedGiB, members = sim.status.members) {
  for (const member of members) {
    sim.disks.get(member.volumeId).usedGiB = usedGiB;
    hostOf(sim, member).stir();
  }
}

async function fillAll(sim) {
  sim.inject('every volume fills', () => {
    use(sim, 20);
    for (const host of sim.hosts.values()) host.etcdExited('no space left on device');
  });
  await sim.until('the cause', isWaitingFor(sim, /is full, and etcd comes back/));
}

/** A settled cluster in which one follower has joined afresh, and has its old data set aside. */
async function withSetAside() {
  const sim = await settledSimulation({ direct: true });
  const [member] = followers(sim);
  sim.inject('a marker is lost', () => {
    sim.disks.get(member.volumeId).files.delete('etcd/warden-marker.json');
    hostOf(sim, member).etcdExited('killed');
  });
  await sim.until('the repair', () => sim.isSettled() && volumeOf(sim, member).setAside?.length === 1);
  return [sim, member];
}

async function admin(sim, payload) {
  const ports = { store: sim.table.store, clock: sim.clock, random: () => sim.random.hex(32) };
  let reply: unknown;
  void answer(sim.settings, ports, payload).then((it) => {
    reply = it;
  });
  // The table's stream wakes the controller for admin's writes.
  for (let seconds = 0; !reply && seconds < 30; seconds += 1) {
    sim.wake();
    await sim.run(1000);
  }
  return reply;
}

test('full volumes are named, nothing is replaced for them, and a deploy of a larger size ends the outage', async () => {
  const sim = await settledSimulation({ direct: true, latencies: { modify: 5000, optimize: HOUR } });
  const [members, instances] = [memberIds(sim), [...sim.hosts.keys()]];
  await fillAll(sim);
  await sim.run(10 * MINUTE);
  expect(sim.status.volumes).toMatchObject(Array(3).fill({ room: 'full', freeBytes: 0, sizeGiB: 20 }));
  expect(logged(sim, /reseed/)).toEqual([]);

  sim.operator.deploy({ volumeGiB: 30 });
  expect(await deployFunction(sim).ask('gate', 'Update')).toMatchObject({ Status: 'SUCCESS' });
  await sim.settle();
  expect([memberIds(sim), [...sim.hosts.keys()], sim.status.generation]).toEqual([members, instances, 1]);
  expect(sim.status.volumes).toMatchObject(Array(3).fill({ freeBytes: 10 * GIB, totalBytes: 30 * GIB }));
  expect(sim.model.world.modifications).toHaveLength(3);
});

test("neither EBS's rate limit nor a smaller size fails a deploy, and no member is stopped", async () => {
  const sim = await settledSimulation({ direct: true, latencies: { optimize: 12 * MINUTE } });
  const [nodes, { ask }] = [nodesOf(sim), deployFunction(sim)];
  for (const change of [{ volumeGiB: 30, volumeThroughput: 500 }, { volumeGiB: 40 }, { volumeGiB: 10 }]) {
    sim.operator.deploy(change);
    expect(await ask('gate', 'Update')).toMatchObject({ Status: 'SUCCESS' });
    await sim.run(MINUTE);
    expect(sim.status.healthy).toBe(true);
  }
  expect([sizesOf(sim), sim.status.waitingFor]).toEqual([[30, 30, 30], []]);
  expect(logged(sim, /IncorrectModificationState/)).toHaveLength(3);

  sim.operator.deploy({ volumeGiB: 40, volumeThroughput: undefined });
  await sim.until('the change', () => volumesOf(sim).every((it) => it.Size === 40 && it.Throughput === 125), HOUR);
  expect(nodesOf(sim).filter((node) => !nodes.includes(node))).toEqual([]);
});

test('a deploy that would cure full volumes is not rolled back while EBS holds it up', async () => {
  const sim = await settledSimulation({ direct: true, latencies: { optimize: 6 * MINUTE } });
  for (const { VolumeId } of volumesOf(sim)) sim.model.call('ModifyVolume', { VolumeId, Iops: 4000 });
  await fillAll(sim);
  sim.operator.deploy({ volumeGiB: 30 });
  expect(await deployFunction(sim).ask('gate', 'Update')).toMatchObject({ Status: 'SUCCESS' });
  expect([sim.status.healthy, sizesOf(sim)]).toEqual([false, [20, 20, 20]]);
  await sim.until('the members to return', () => sim.isSettled(), 10 * MINUTE);
});

test.each(['salvage', 'restore'])('a reseed whose %s lacks room asks only for that, and then goes on', async (kind) => {
  const sim = new Simulation({ direct: true });
  const restorerFor = sim.backups.restorer.bind(sim.backups);
  sim.backups.restorer = (host, alive) => {
    const restorer = restorerFor(host, alive);
    const guarded = async (...args) => {
      if (sim.disks.get(host.mounted).fileSystemGiB < 30) throw new NoRoomError('the volume has 1 MB free');
      return restorer[kind](...args);
    };
    return { ...restorer, [kind]: guarded };
  };
  await sim.settle();
  const instances = [...sim.hosts.keys()];
  sim.inject('two volumes are deleted', () => {
    for (const { volumeId } of followers(sim)) sim.model.destroyVolume(volumeId);
  });
  await sim.run(8 * MINUTE);
  await sim.until('the remedy', isWaitingFor(sim, /1 MB free. Deploy a larger volume.sizeGiB/));
  expect(logged(sim, /etcd-warden reseed/)).toEqual([]);
  sim.operator.deploy({ volumeGiB: 30 });
  await sim.until('the next generation', () => sim.isSettled() && sim.status.generation === 2);
  expect([[...sim.hosts.keys()], sim.violations]).toEqual([instances, []]);
});

test('free space reaches the status without waking the controller, until it runs low', async () => {
  const sim = await settledSimulation({ direct: true });
  await sim.run(MINUTE);
  let wakes = 0;
  sim.table.onReportChange = () => {
    wakes += 1;
  };
  for (const usedGiB of [5, 10, 17]) {
    use(sim, usedGiB);
    await sim.run(100_000);
    expect(sim.status.volumes.map(({ freeBytes }) => freeBytes)).toEqual(Array(3).fill((20 - usedGiB) * GIB));
  }
  expect(wakes).toBe(0);
  // A crash loop takes and frees 64 MB.
  for (const usedGiB of [19.9, 19.84, 19.9, 19.84]) {
    use(sim, usedGiB, followers(sim).slice(0, 1));
    await sim.run(5000);
  }
  expect(wakes).toBe(1);
});

test('data that was set aside gives way to its member, after one more backup', async () => {
  const [sim, member] = await withSetAside();
  use(sim, 19.6, [member]);
  await sim.until('the room', () => volumeOf(sim, member).setAside.length === 0 && sim.isSettled(), 2 * MINUTE);
  expect([sim.violations, sim.status.operations]).toEqual([[], []]);
});

test('an operator sees what is set aside, and discards it with no quorum', async () => {
  const [sim, member] = await withSetAside();
  const setAside = [{ seat: member.seat, folders: volumeOf(sim, member).setAside, bytes: expect.any(Number) }];
  await fillAll(sim);
  expect(await admin(sim, { action: 'discard' })).toMatchObject({ discard: { state: 'preview', setAside, notes: [] } });
  for (const [bad, error] of [
    [{ confirm: 'other' }, /not this cluster's name/],
    [{ seat: 'seat-x', confirm: 'test' }, /no seat named seat-x/],
  ])
    expect(await admin(sim, { action: 'discard', ...bad })).toEqual({ ok: false, error: expect.stringMatching(error) });
  expect(sim.table.inbox.controls).toBeUndefined();

  const reply = await admin(sim, { action: 'discard', seat: member.seat, confirm: 'test' });
  expect(reply).toMatchObject({ discard: { state: 'done', setAside } });
  expect([...sim.disks.get(member.volumeId).files.keys()].filter((name) => name.startsWith('set-aside'))).toEqual([]);
});

test('what a job that was cut off has left on a volume is deleted', async () => {
  const sim = await settledSimulation({ direct: true });
  const [member] = followers(sim);
  const { files } = sim.disks.get(member.volumeId);
  files.set('scratch/snapshot.db', 'half');
  hostOf(sim, member).startAgent();
  await sim.until('the room', () => !files.has('scratch/snapshot.db'), MINUTE);
});

test("etcd gets defaults that no marker holds, and the user's comes after it", async () => {
  const sim = await settledSimulation({ direct: true });
  const started = [];
  const start = sim.etcd.start.bind(sim.etcd);
  sim.etcd.start = (host, files, args, tools) => {
    started.push([args.filter((flag) => /snapshot-count|progress/.test(flag)), files.get('etcd/warden-marker.json')]);
    return start(host, files, args, tools);
  };
  sim.operator.deploy({ etcdFlags: ['--snapshot-count=500'] });
  await sim.until('the first restart', () => started.length > 0);
  const [[flags, marker]] = started;
  expect(flags).toEqual([
    '--snapshot-count=10000',
    '--experimental-watch-progress-notify-interval=5s',
    '--snapshot-count=500',
  ]);
  expect(marker).not.toContain('progress');
  expect(marker.match(/--snapshot-count=\d+/g)).toEqual(['--snapshot-count=500']);
});
