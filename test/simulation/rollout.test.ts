import { expect, test } from 'vitest';
import { BAD_FLAG, MUTE_FLAG } from './etcd-model.ts';
import { CRASHES, DISASTERS, LOSSES, wipe } from './faults.ts';
import { MISSING_VERSION } from './host.ts';
import { MINUTE, SECOND } from './simulation.ts';
import { followers, hostOf, isWaitingFor, logged, settledSimulation } from './support.ts';

// Rollouts that meet other faults. A deploy must reach a member that cannot run without it.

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
  sim.operator.deploy({ etcdFlags: [] });
  await sim.until('the trial', () => sim.table.record.operations.rollout?.step);
  sim.inject('the disk is corrupted', () => LOSSES['corrupt the disk'](sim, host()));
  await sim.until('the next reseed', () => sim.status.generation === 3);
  await sim.until('the advice', isWaitingFor(sim, /is halted.*to try again run/));
  sim.operator.resume();
  await sim.settle();
});

test('a halted rollout is offered again once a new instance has not helped, since it may be the cure', async () => {
  const sim = await settledSimulation({ size: 1 });
  const host = hostOf(sim, sim.status.members[0]);
  const isHalted = () => sim.status.rollout?.state === 'halted';
  sim.operator.deploy({ etcd: { version: '3.6.11', archives: {} }, etcdFlags: [BAD_FLAG] });
  await sim.until('the halt', isHalted);
  sim.inject('the host cannot run etcd', () => CRASHES['break the host'](sim, host));
  sim.operator.deploy({ etcdFlags: [] });
  await sim.until('the second halt', () => isHalted() && /no space/.test(sim.status.rollout.detail));
  await sim.until('the advice', isWaitingFor(sim, /is halted.*to try again run/));
  expect(sim.status.members[0].instanceId).not.toBe(host.id);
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

test('a member that hangs in its trial is taken back, though another volume is ruined and there is no quorum', async () => {
  const sim = await settledSimulation({ direct: true });
  sim.operator.deploy({ etcdFlags: [MUTE_FLAG] });
  await sim.until('the trial', isWaitingFor(sim, /to serve steadily/));
  const { host } = sim.cluster.nodes.find(({ frozen }) => !frozen);
  sim.inject('a file system is ruined', () => LOSSES['ruin the file system'](sim, host));
  await sim.until('a quorum', () => sim.status.rollout.state === 'halted' && sim.status.quorum === 'held', 4 * MINUTE);
});

test('a member that hangs in its trial is not passed because another exits for want of its data', async () => {
  const sim = await settledSimulation({ direct: true });
  sim.operator.deploy({ etcdFlags: [MUTE_FLAG] });
  await sim.until('the trial', isWaitingFor(sim, /to serve steadily/));
  const { seat } = sim.table.record.rollout.trial;
  const other = sim.status.members.find((member) => member.seat !== seat);
  sim.inject('another disk is wiped', () => wipe(sim, hostOf(sim, other)));
  await sim.until('the end of the trial', () => !sim.table.record.rollout.trial);
  expect(sim.table.record.rollout.halted).toMatchObject({ seat });
  await sim.until('the repair', () => sim.status.healthy);
});

test("an upgrade does not begin until etcd's own version has followed the last one", async () => {
  const sim = await settledSimulation({ direct: true });
  const allRun = (version) => () => sim.isSettled() && sim.cluster.nodes.every((it) => it.version === version);
  sim.cluster.versionHeld = true;
  sim.operator.deploy({ etcd: { version: '3.6.11', archives: {} } });
  await sim.until('the first upgrade', allRun('3.6.11'));
  sim.operator.deploy({ etcd: { version: '3.7.0', archives: {} } });
  await sim.run(2 * MINUTE);
  expect(sim.status.waitingFor).toEqual(["The rollout waits for etcd to say that the cluster's version is 3.6."]);
  expect(sim.cluster.nodes.map(({ version }) => version)).toEqual(Array(3).fill('3.6.11'));
  sim.cluster.versionHeld = false;
  await sim.until('the second upgrade', allRun('3.7.0'));
});

test('a restart that a dead agent never read does not hold up the eviction of another member', async () => {
  const sim = await settledSimulation({ direct: true });
  sim.operator.deploy({ etcdFlags: ['--snapshot-count=5'] });
  const stepOf = () => sim.table.record.operations.rollout?.step;
  await sim.until('the first restart', stepOf);
  const [chosen, other] = followers(sim).toSorted((a) => (a.seat === stepOf().seat ? -1 : 1));
  sim.inject('its agent dies for good', () => hostOf(sim, chosen).killAgent());
  sim.inject('another disk is wiped', () => wipe(sim, hostOf(sim, other)));
  await sim.until('the end of the rollout', () => sim.isSettled() && !sim.status.rollout, 20 * MINUTE);
  expect(logged(sim, /Put off the rollout/)).toHaveLength(1);
  expect(sim.status.generation).toBe(1);
});

test('a member joins with the minor version that the others run, despite an old table and a silent agent', async () => {
  const sim = await settledSimulation({ direct: true });
  const { lineup } = sim.table.record;
  sim.operator.deploy({ etcd: { version: '3.6.11', archives: {} } });
  await sim.until('the upgrade', () => sim.isSettled() && sim.table.record.lineup.base.release.version === '3.6.11');
  const [silent, wiped] = followers(sim);
  sim.inject('an agent dies for good', () => hostOf(sim, silent).killAgent());
  await sim.until('status to say so', isWaitingFor(sim, /is silent/));
  sim.controller.kill();
  sim.inject('the old base is restored', () => sim.table.items.set('record', { ...sim.table.record, lineup }));
  sim.inject('a disk is wiped', () => wipe(sim, hostOf(sim, wiped)));
  await sim.settle();
  expect(logged(sim, /invalid downgrade/)).toEqual([]);
});
