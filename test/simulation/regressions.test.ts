import { expect, test } from 'vitest';
import { ZONES } from '../support/settings.ts';
import { BAD_FLAG, MUTE_FLAG } from './etcd-model.ts';
import { CRASHES, DISASTERS, LOSSES, terminate, wipe } from './faults.ts';
import { MISSING_VERSION } from './host.ts';
import { MINUTE, SECOND, Simulation } from './simulation.ts';
import { followers, hostOf, isWaitingFor, logged, settledSimulation, zonesOf } from './support.ts';

// What the random schedules have found, each brought about on purpose.

test.each([1, 5, 7])(
  'at size %i, a seat is replaced with one borrowed instance, wherever the group puts it',
  async (size) => {
    const sim = await settledSimulation({ size, direct: true });
    const spread = () => ZONES.map((zone) => zonesOf(sim).filter((it) => it === zone).length).toSorted();
    const before = spread();
    const { seat } = sim.status.members.find(
      ({ zone }) => zonesOf(sim).filter((it) => it === zone).length === before[2],
    );
    sim.operator.replace(seat);
    await sim.until('the replacement', () => sim.isSettled() && !sim.table.record.seats[seat], 5 * MINUTE);
    expect(logged(sim, /Borrow capacity/)).toHaveLength(1);
    expect(spread()).toEqual(before);
  },
);

test("P6: a reseed's own backup does not count as newer, though its instance's clock is ahead", async () => {
  const sim = await settledSimulation({ timers: { setAside: MINUTE } });
  for (const host of sim.hosts.values()) host.skew = 10 * MINUTE;
  await sim.forceReseed();
  await sim.until('the reseed', () => sim.isSettled() && sim.status.generation === 2);
  await sim.run(4 * MINUTE);
  expect(logged(sim, /Delete the data/)).toEqual([]);
  await sim.until('the next backup to make room', () => logged(sim, /Delete the data/).length > 0, 40 * MINUTE);
});

test('an agent whose clock is set back goes on reading its orders', async () => {
  const sim = await settledSimulation({ everyPoll: true });
  const host = hostOf(sim, followers(sim)[0]);
  await sim.run(30 * SECOND);
  host.skew = -60 * MINUTE;
  terminate(sim, host);
  await sim.until('the release', () => logged(sim, /Stopping etcd/).length > 0, 10 * SECOND);
});

test.each([1, 2, 3])(
  'an agent that crashes after effect %i of stopping an evicted member finishes that',
  async (nth) => {
    const sim = await settledSimulation({ direct: true });
    const host = hostOf(sim, followers(sim)[0]);
    sim.inject('a disk is wiped', () => wipe(sim, host));
    await sim.until('the order to stop', () => sim.table.record.assignments[host.id].kind === 'inspect');
    let effects = 0;
    sim.afterAgentEffect = (it) => {
      if (it !== host || ++effects !== nth) return;
      host.killAgent();
      sim.clock.after(SECOND, () => host.startAgent());
    };
    await sim.settle(MINUTE);
    expect(effects).toBeGreaterThan(nth);
  },
);

test('a deploy takes effect at once, though the controller is in the middle of a long wait', async () => {
  const sim = await settledSimulation({ direct: true, latencies: { boot: 4 * MINUTE } });
  sim.inject('an instance dies', () => sim.model.killInstance(followers(sim)[0].instanceId));
  await sim.run(20 * SECOND);
  expect(sim.controller.running.size).toBe(1);
  sim.operator.deploy({ size: 5 });
  await sim.until('the new size', () => sim.status.size === 5, 5 * SECOND);
  expect(await sim.run(2 * MINUTE, () => sim.status.size !== 5)).toBe(false);
});

test.each([1, 3])('a cure reaches an only member that hangs, with the record lost and a size of %i', async (size) => {
  const sim = await settledSimulation({ size: 1, direct: true });
  sim.operator.deploy({ etcdFlags: [MUTE_FLAG] });
  await sim.until('the trial', isWaitingFor(sim, /to serve steadily/));
  sim.table.items.delete('record');
  await sim.run(MINUTE);
  sim.operator.deploy({ etcdFlags: [], size });
  await sim.settle();
  expect(sim.status.generation).toBe(1);
});

test.each([
  ['its seat was not there', BAD_FLAG],
  ['its seat was not there', MUTE_FLAG],
  ['it was a learner', BAD_FLAG],
  ['it was a learner', MUTE_FLAG],
])('a cure reaches an only member, though the record is restored from when %s (%s)', async (moment, flag) => {
  const sim = await settledSimulation({ size: 1 });
  const [{ seat }] = sim.status.members;
  sim.operator.replace(seat);
  if (moment === 'it was a learner') await sim.until('the learner', () => sim.table.record.members.length === 2);
  const old = sim.table.items.get('record');
  await sim.until('the replacement', () => sim.isSettled() && !sim.table.record.seats[seat]);
  sim.operator.deploy({ etcdFlags: [flag] });
  await sim.until('the trial', () => sim.table.record.rollout?.trial);
  await sim.run(10 * SECOND);
  sim.inject('the record is restored', () => sim.table.items.set('record', old));
  sim.operator.deploy({ etcdFlags: [] });
  await sim.settle();
  expect(sim.status.generation).toBe(1);
});

test('a halted rollout is not offered again while its member needs a repair', async () => {
  const sim = await settledSimulation({ direct: true });
  sim.inject('a host cannot run etcd', () => CRASHES['break the host'](sim, hostOf(sim, followers(sim)[0])));
  sim.operator.deploy({ etcdFlags: ['--snapshot-count=5'] });
  await sim.until('the halt', () => sim.status.rollout?.state === 'halted');
  expect(sim.status.rollout.detail).toMatch(/or wait for its repair\.$/);
  await sim.until('the repair', () => sim.status.healthy);
  expect(sim.status.rollout.detail).toMatch(/etcd-warden resume/);
  sim.operator.resume();
  await sim.until('the rollout', () => sim.isSettled() && !sim.status.rollout);
});

test('a halted rollout is offered again once its member is gone, since it may be the cure for the next', async () => {
  const sim = await settledSimulation({ size: 1 });
  const host = () => hostOf(sim, sim.status.members[0]);
  await sim.until('a backup', () => sim.status.backup?.id);
  sim.inject('the disk is wiped', () => wipe(sim, host()));
  await sim.until('the restore', () => sim.table.record.reseed?.phase === 'restoring');
  sim.operator.deploy({ etcdFlags: [BAD_FLAG] });
  await sim.until('etcd to exit', isWaitingFor(sim, /last saw etcd failing/));
  sim.inject('the disk is corrupted', () => LOSSES['corrupt the disk'](sim, host()));
  sim.operator.deploy({ etcdFlags: [] });
  await sim.until('the next reseed', () => sim.status.generation === 3);
  await sim.until('the advice', isWaitingFor(sim, /is halted.*to try again run/));
  sim.operator.resume();
  await sim.settle();
});

test('a release that does not install, deployed in a reseed, can be taken back in any phase of the next', async () => {
  const sim = await settledSimulation({ direct: true });
  const { etcd } = sim.settings;
  await sim.until('a backup', () => sim.status.backup?.id);
  sim.inject('every disk is lost', () => DISASTERS['lose every disk'](sim));
  await sim.until('the restore', () => sim.table.record.reseed?.phase === 'restoring');
  sim.operator.deploy({ etcd: { version: MISSING_VERSION, archives: {} } });
  await sim.until('the release to be adopted', () => sim.table.record.lineup.base.release.version === MISSING_VERSION);
  await sim.forceReseed();
  await sim.until('the new request', () => sim.table.record.reseed.phase !== 'restoring');
  sim.operator.deploy({ etcd });
  await sim.until('the reseed', () => sim.isSettled() && sim.status.generation === 2, 30 * MINUTE);
});

test('a cure reaches a member that hangs, though another has lost its disk and there is no quorum', async () => {
  const sim = await settledSimulation({ direct: true });
  sim.operator.deploy({ etcdFlags: [MUTE_FLAG] });
  await sim.until('the trial', isWaitingFor(sim, /to serve steadily/));
  const other = sim.cluster.nodes.find(({ frozen }) => !frozen);
  sim.inject('another disk is wiped', () => wipe(sim, other.host));
  await sim.run(MINUTE);
  sim.operator.deploy({ etcdFlags: [] });
  await sim.settle();
  expect(sim.status.generation).toBe(1);
});

test('with manual recovery and nothing to restore, status names the source that is left', async () => {
  const sim = await settledSimulation({ recovery: 'manual', direct: true });
  sim.backups.down = true;
  for (const key of [...sim.backups.contents.keys()])
    if (!key.includes('generations/')) sim.backups.contents.delete(key);
  sim.inject('every volume is deleted', () => {
    for (const id of [...sim.disks.keys()]) sim.model.destroyVolume(id);
  });
  await sim.run(SECOND);
  await sim.forceReseed();
  await sim.until('the reseed to fail', () => sim.status.lastReseed?.outcome === 'failed');
  expect(sim.status.lastReseed.error).toMatch(/fenced already/);
  await sim.run(MINUTE);
  expect(sim.status.waitingFor.join()).toMatch(/--from empty/);
});

test('a member that hangs in its trial is taken back, though another volume is ruined and there is no quorum', async () => {
  const sim = await settledSimulation({ direct: true });
  sim.operator.deploy({ etcdFlags: [MUTE_FLAG] });
  await sim.until('the trial', isWaitingFor(sim, /to serve steadily/));
  const { host } = sim.cluster.nodes.find(({ frozen }) => !frozen);
  sim.inject('a file system is ruined', () => LOSSES['ruin the file system'](sim, host));
  await sim.until('a quorum', () => sim.status.rollout.state === 'halted' && sim.status.quorum === 'held', 4 * MINUTE);
});

test('a seed whose disk is wiped just before it opens is not taken for a member out of reach', async () => {
  const sim = new Simulation({ size: 1, direct: true });
  await sim.until('the commit', () => sim.table.record?.generation?.state === 'opening');
  sim.controller.stall(3 * SECOND);
  await sim.run(2 * SECOND);
  sim.inject('its disk is wiped', () => wipe(sim, [...sim.hosts.values()][0], { crash: false }));
  await sim.until('the advice', isWaitingFor(sim, /--from empty/));
});

test('P6: a blank volume that gets a first start and a restore at once is formatted only once', async () => {
  const sim = await settledSimulation({ direct: true });
  const [victim] = followers(sim);
  const host = hostOf(sim, victim);
  await sim.until('a backup', () => sim.table.inbox.backups?.newest);
  sim.inject('a volume is deleted', () => sim.model.destroyVolume(victim.volumeId));
  const source = { kind: 'backup', backup: sim.table.inbox.backups.newest };
  const job = { kind: 'restore', id: 'next', generation: { number: 2, token: 'next' }, floor: 1e9, source };
  sim.onRecordWrite = (_, { assignments, jobs }) => {
    const { permit, seat, volumeId, address } = assignments[host.id] ?? {};
    if (permit) jobs[host.id] = { ...job, seat, volumeId, address };
  };
  await sim.until('the restore to end', () => ['done', 'failed'].includes(sim.table.report(host.id).job?.state));
  expect(sim.table.report(host.id).job).toMatchObject({ state: 'done' });
  await sim.settle();
});

test('an only voter whose disk is wiped can be reseeded while its termination is held', async () => {
  const sim = await settledSimulation({ size: 1, direct: true });
  const host = hostOf(sim, sim.status.members[0]);
  sim.model.world.faults.fullZones.add(host.zone);
  sim.inject('its disk is wiped', () => wipe(sim, host, { crash: false }));
  terminate(sim, host);
  await sim.until('the hold', isWaitingFor(sim, /terminate hook .* is held/));
  await sim.forceReseed();
  await sim.until('the fence', () => logged(sim, /Fence generation 1/).length > 0, MINUTE);
  sim.model.world.change(() => sim.model.world.faults.fullZones.clear());
  await sim.until('the reseed', () => sim.isSettled() && sim.status.generation === 2, 30 * MINUTE);
});

test('P5: with an old record and EC2 out of sight, no instance that serves is let go as if it had no seat', async () => {
  const sim = await settledSimulation();
  const old = [...sim.table.items].filter(([key]) => key === 'record');
  for (const { instanceId } of followers(sim)) {
    sim.inject('an instance dies', () => sim.model.killInstance(instanceId));
    await sim.run(5 * SECOND);
    await sim.settle();
  }
  await sim.run(2 * MINUTE);
  const hosts = [...sim.hosts.values()];
  sim.network.decide = ({ name }) => (name === 'DescribeVolumes' ? 'fail' : undefined);
  for (const [key, item] of old) sim.table.items.set(key, item);
  for (const host of hosts) terminate(sim, host);
  await sim.run(MINUTE);
  expect(logged(sim, /terminate hook .*: it has no seat/)).toEqual([]);
  sim.network.decide = () => undefined;
  await sim.settle(30 * MINUTE);
});

test('a first member that hangs as it opens is restarted, though the record is lost and four seats are empty', async () => {
  const sim = new Simulation({ size: 5, direct: true });
  const opened = () => [...sim.hosts.values()].find(({ node }) => node?.open);
  await sim.until('the opening', opened);
  sim.inject('it freezes, and the record is lost', () => {
    CRASHES['freeze etcd'](sim, opened());
    sim.controller.kill();
    sim.table.items.delete('record');
  });
  await sim.settle();
  expect(logged(sim, /Restart etcd of/)).toHaveLength(1);
  expect(sim.status.generation).toBe(1);
});

test('P5: with an old table and EC2 out of sight, an instance that has left no report there is not let go', async () => {
  const sim = await settledSimulation();
  const old = new Map(sim.table.items);
  for (const { instanceId } of followers(sim)) {
    sim.inject('an instance dies', () => sim.model.killInstance(instanceId));
    await sim.run(5 * SECOND);
    await sim.settle();
  }
  await sim.run(2 * MINUTE);
  sim.network.decide = ({ name }) => (name === 'DescribeVolumes' || name === 'writeReport' ? 'fail' : undefined);
  sim.table.items = old;
  for (const host of sim.hosts.values()) terminate(sim, host);
  await sim.run(MINUTE);
  expect(logged(sim, /terminate hook .*: it has no seat/)).toEqual([]);
  sim.network.decide = () => undefined;
  await sim.settle(30 * MINUTE);
});
