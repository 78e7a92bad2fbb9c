import { expect, test } from 'vitest';
import { ALARMS } from '../../infra/alarms.ts';
import { WAL } from './etcd-model.ts';
import { darken, LOSSES, lightUp, wipe } from './faults.ts';
import { newestBackup, settleIn, wipeAll, wipeFollowers } from './reseed-support.ts';
import { MINUTE, SECOND } from './simulation.ts';
import { followers, hostOf, isWaitingFor, logged, settledSimulation } from './support.ts';

const killAll = (sim) =>
  sim.inject('every instance dies', () => [...sim.hosts.keys()].map((id) => sim.model.killInstance(id)));
const failed = (sim) => () => sim.status.lastReseed?.outcome === 'failed';
const setAside = (sim) =>
  [...sim.disks.values()].flatMap(({ files }) => [...files.keys()].filter((name) => /^set-aside.*wal$/.test(name)));

test('a forced reseed to the latest state loses no write, and is not repeated when the record is lost', async () => {
  const sim = await settledSimulation();
  const old = sim.cluster;
  await sim.forceReseed();
  await settleIn(sim, 2);
  expect(sim.cluster.seed.revision).toBe(old.acknowledged);
  sim.table.items.delete('record');
  await sim.run(3 * MINUTE);
  await sim.settle();
  expect(sim.status.generation).toBe(2);
  expect(
    [...sim.disks.values()].flatMap(({ files }) => [...files.keys()].filter((name) => name.startsWith('staged'))),
  ).toEqual([]);
});

test('a source that does not restore fails the request, stops nothing, and is not tried again by a rebuilt record', async () => {
  const sim = await settledSimulation();
  const backup = await newestBackup(sim);
  const { body } = sim.backups.contents.get(sim.backups.catalog.snapshotKey(backup.id));
  sim.backups.corrupt(backup.id);
  await sim.forceReseed({ source: { kind: 'backup', backup } });
  await sim.until('the failure', failed(sim));
  expect(sim.status.lastReseed.error).toMatch(/source is damaged.*The cluster was not touched/);

  await sim.settle();
  sim.backups.contents.get(sim.backups.catalog.snapshotKey(backup.id)).body = body;
  sim.table.items.delete('record');
  await sim.run(3 * MINUTE);
  expect(sim.status).toMatchObject({ generation: 1, healthy: true });
  expect(sim.checks.stopped).toEqual([]);
});

test('a source that is larger than the quota fails a forced reseed, and an automatic one goes on and says so', async () => {
  const sim = await settledSimulation();
  const backup = await newestBackup(sim);
  sim.backups.restoredBytes = 3 * 2 ** 30;
  const excess = /3072 MB, and etcd's quota is 2048 MB.*Raise --quota-backend-bytes/;
  await sim.forceReseed({ source: { kind: 'backup', backup } });
  await sim.until('the failure', failed(sim));
  expect(sim.status.lastReseed).toMatchObject({ code: 'over-quota', error: expect.stringMatching(excess) });
  expect(sim.checks.stopped).toEqual([]);

  await sim.settle();
  wipeAll(sim);
  await settleIn(sim, 2);
  expect(sim.status.lastReseed.notes).toContainEqual(expect.stringMatching(excess));
});

test('a working cluster is not stopped for "latest" unless it could be backed up', async () => {
  const sim = await settledSimulation();
  sim.backups.down = true;
  await sim.forceReseed();
  await sim.until('the failure', failed(sim), 12 * MINUTE);
  expect(sim.status.lastReseed.error).toMatch(/could not be backed up.*not touched/);
  expect(sim.checks.stopped).toEqual([]);
});

test('"latest" waits for intact volumes that have no instance, however slow, and then loses nothing', async () => {
  const sim = await settledSimulation();
  const old = sim.cluster;
  sim.backups.down = true;
  await sim.run(MINUTE);
  const { world } = sim.model;
  for (const { zone } of sim.status.members) world.faults.fullZones.add(zone);
  killAll(sim);
  await sim.run(5 * SECOND);
  await sim.forceReseed();
  await sim.run(10 * MINUTE);
  expect(sim.status.waitingFor).toContainEqual(
    expect.stringMatching(/waits to read the volume.*To go on without it, run: etcd-warden reseed .*--skip-unread/),
  );
  world.change(() => world.faults.fullZones.clear());
  await settleIn(sim, 2);
  expect(sim.cluster.seed.revision).toBe(old.acknowledged);
});

function leaveUnreadableSurvivor(sim) {
  const leader = hostOf(
    sim,
    sim.status.members.find(({ role }) => role === 'leader'),
  );
  wipeFollowers(sim);
  sim.inject('the third does not mount', () => LOSSES['ruin the file system'](sim, leader));
}

test('a survivor that cannot be read holds an automatic reseed until an operator passes it over', async () => {
  const sim = await settledSimulation();
  leaveUnreadableSurvivor(sim);
  await sim.run(20 * MINUTE);
  expect(sim.status.generation).toBe(1);
  expect(sim.status.waitingFor).toContainEqual(
    expect.stringMatching(/To go on without it, run: .*--from latest --confirm test/),
  );
  await sim.forceReseed();
  await settleIn(sim, 2);
  expect(sim.status.lastReseed.notes).toEqual([expect.stringMatching(/was not read/)]);
});

test('a request that was made before a volume was named as unreadable does not pass it over', async () => {
  const sim = await settledSimulation();
  leaveUnreadableSurvivor(sim);
  const id = await sim.forceReseed();
  const late = sim.table.items.get('request');
  sim.table.items.delete('request');
  await sim.until('the advice', isWaitingFor(sim, /To go on without it/));
  sim.inject('the request lands', () => sim.table.items.set('request', late));
  await sim.run(10 * MINUTE);
  expect(sim.table.record.reseed?.id).toBe(id);
  expect(sim.status.waitingFor).toContainEqual(expect.stringMatching(/To go on without it/));
  await sim.forceReseed();
  await settleIn(sim, 2);
});

test('a reseed retires its only seat if that does not mount, and restores on a new one', async () => {
  const sim = await settledSimulation({ size: 1 });
  const [member] = sim.status.members;
  await sim.run(2 * MINUTE);
  sim.inject('the volume does not mount', () => LOSSES['ruin the file system'](sim, hostOf(sim, member)));
  await sim.forceReseed({ source: { kind: 'backup', backup: await newestBackup(sim) } });
  await settleIn(sim, 2);
  expect(logged(sim, /controller: Retire .* it is given up/)).toHaveLength(1);
  expect(sim.status.members[0].seat).not.toBe(member.seat);
});

test('a restore that keeps failing slows down, and status names the way out', async () => {
  const sim = await settledSimulation();
  sim.onBoot = (host) => Object.assign(host, { broken: true });
  for (const host of sim.hosts.values()) host.broken = true;
  wipeAll(sim);
  await sim.run(20 * MINUTE);
  await sim.until('the advice', isWaitingFor(sim, /no space left.*To use another source, run/));
  expect(logged(sim, /Seed generation 2/).length).toBeLessThan(20);
  sim.onBoot = () => undefined;
  await settleIn(sim, 2);
});

test('a generation with no good backup is not replaced by an earlier one unasked', async () => {
  const sim = await settledSimulation();
  await sim.forceReseed();
  await settleIn(sim, 2);
  for (const { id, generation } of await sim.backups.catalog.backups())
    if (generation.number === 2) sim.backups.corrupt(id);
  wipeAll(sim);
  await sim.run(10 * MINUTE);
  expect(sim.status.generation).toBe(2);
  expect(sim.status.waitingFor).toContainEqual(
    expect.stringMatching(/go back to generation 1, run: .*--from g1-\S+ --to-revision \d+ --confirm test/),
  );
});

test('R3: members that are out of reach and could form a quorum stop a reseed before it fences anything', async () => {
  const sim = await settledSimulation();
  const dark = followers(sim).map(({ zone }) => zone);
  sim.inject('two zones go dark', () => dark.map((zone) => darken(sim, zone)));
  await sim.until('the advice', isWaitingFor(sim, /no automatic reseed.*--from latest --unfenced/));
  await sim.forceReseed();
  await sim.until('the refusal', failed(sim));
  expect(sim.status.lastReseed.error).toMatch(/could still form a quorum.*not touched/);
  for (const zone of dark) lightUp(sim, zone);
  await sim.settle();
  expect(sim.status.generation).toBe(1);
});

test('members whose agents do not answer are fenced by terminating their instances', async () => {
  const sim = await settledSimulation();
  const silent = followers(sim).map((it) => hostOf(sim, it));
  await sim.forceReseed();
  await sim.until('the fence', () => sim.table.record.reseed?.phase === 'fencing');
  for (const host of silent) host.killAgent();
  await sim.until('the new generation', () => sim.table.record.generation.number === 2);
  expect(silent.filter(({ id }) => sim.hosts.has(id)).length).toBeLessThan(2);
  await settleIn(sim, 2);
  expect(silent.filter(({ id }) => sim.hosts.has(id))).toEqual([]);
});

test.each(['notes', 'backups'])(
  'R12: with only the bucket left, and without its %s, no empty cluster is created',
  async (lost) => {
    const sim = await settledSimulation();
    sim.controller.kill();
    killAll(sim);
    for (const id of [...sim.disks.keys()]) sim.model.destroyVolume(id);
    sim.table.items.clear();
    const folder = lost === 'notes' ? '/generations/' : '/snapshots/';
    for (const key of sim.backups.contents.keys()) if (key.includes(folder)) sim.backups.contents.delete(key);
    if (lost === 'notes') await settleIn(sim, 2);
    else await sim.until('the advice', isWaitingFor(sim, /To start empty, run: .*--from empty --confirm test/));
    expect(logged(sim, /Bootstrap generation/)).toEqual([]);
  },
);

test('a slow backup does not delay a repair', async () => {
  const sim = await settledSimulation();
  sim.backups.duration = 10 * MINUTE;
  await sim.until(
    'a backup',
    () =>
      sim.table.inbox.backups.leasedUntil > sim.clock.now() &&
      sim.clock.now() > sim.clock.start + 15 * MINUTE + 10 * SECOND,
    20 * MINUTE,
  );
  const [victim] = followers(sim);
  sim.inject('a disk is wiped', () => wipe(sim, hostOf(sim, victim)));
  await sim.run(SECOND);
  await sim.settle(30 * SECOND);
  expect(logged(sim, /Published backup/)).toEqual([]);
});

test('backups are taken on schedule, and before the group goes to zero', async () => {
  const sim = await settledSimulation();
  await sim.run(62 * MINUTE);
  sim.model.call('UpdateAutoScalingGroup', { AutoScalingGroupName: 'group', MinSize: 0, DesiredCapacity: 0 });
  await sim.until('the instances to go', () => sim.hosts.size === 0);
  const reasons = (await sim.backups.catalog.backups()).map(({ reason }) => reason);
  expect(reasons).toEqual(['before the group is scaled to zero', ...Array(4).fill('schedule'), 'first']);
  expect(sim.controller.metrics).toMatchObject({ BackupStale: 0 });
});

test('a backup function that has stopped shows in the metrics', async () => {
  const sim = await settledSimulation();
  sim.backups.down = true;
  await sim.run(32 * MINUTE);
  expect(sim.controller.metrics).toMatchObject({ BackupStale: 1, Healthy: 1 });
});

test('P11: a log that is broken for good raises its alarms in every period, although snapshots work', async () => {
  const sim = await settledSimulation();
  const { limit, minutes } = ALARMS.RestorableAge;
  const period = async () => {
    const samples = [];
    while (samples.length < minutes) {
      await sim.run(MINUTE);
      samples.push(sim.controller.metrics);
    }
    const age = Math.max(...samples.map(({ RestorableAge }) => RestorableAge));
    const stale = new Set(samples.map(({ BackupStale }) => BackupStale));
    return [age >= limit.atLeast + sim.settings.backup.lossWindowSeconds, ...stale];
  };
  expect(await period()).toEqual([false, 0]);
  sim.backups.logBroken = true;
  await sim.run(3 * MINUTE);
  for (const _ of [1, 2, 3, 4]) expect(await period()).toEqual([true, 1]);
  sim.backups.logBroken = false;
  await sim.run(3 * MINUTE);
  expect(await period()).toEqual([false, 0]);
});

test('P6: data that was set aside goes only once the cluster is healthy and has a newer backup', async () => {
  const sim = await settledSimulation({ timers: { setAside: MINUTE } });
  await sim.forceReseed();
  await settleIn(sim, 2);
  sim.backups.down = true;
  await sim.run(20 * MINUTE);
  expect(setAside(sim)).toHaveLength(3);
  sim.backups.down = false;
  await sim.until('the room', () => setAside(sim).length === 0);
  expect([...sim.disks.values()].every(({ files }) => files.has(WAL))).toBe(true);
  await sim.settle();
});
