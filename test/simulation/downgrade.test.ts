import { describe, expect, test } from 'vitest';
import {
  askToDowngrade,
  deploy,
  deployedOver,
  downgrading,
  isIgnored,
  MOMENTS,
  NEW,
  OLD,
  reach,
  runs,
  versionsOf,
} from './downgrade-support.ts';
import { BAD_FLAG } from './etcd-model.ts';
import { DISASTERS, wipe } from './faults.ts';
import { refresh } from './refresh.ts';
import { MINUTE, SECOND } from './simulation.ts';
import { isWaitingFor, logged, memberIds } from './support.ts';

const EVERY_MOMENT = Object.keys(MOMENTS);

/** No member has been started with a release that etcd's version kept out. */
async function end(sim, version, generation = 1) {
  await sim.until(`etcd ${version}`, runs(sim, version), 20 * MINUTE);
  expect(sim.etcd.versions.refused).toEqual([]);
  expect(sim.status.generation).toBe(generation);
}

test.each([1, 3, 5])('a cluster of %i goes back, the leader last, between two backups', async (size) => {
  const sim = await deployedOver('3.7.4', NEW, { size });
  const [ids, leader] = [memberIds(sim), sim.cluster.leader.name];
  expect(await askToDowngrade(sim, { confirm: undefined })).toMatchObject({ downgrade: { state: 'preview' } });
  expect(sim.table.inbox.controls).toBeUndefined();
  expect((await askToDowngrade(sim)).downgrade).toEqual({ state: 'started', from: '3.7.4', to: NEW });
  await end(sim, NEW);
  expect(memberIds(sim)).toEqual(ids);
  expect(logged(sim, /Restart seat/)).toHaveLength(size);
  expect(logged(sim, /Restart seat/).at(-1)).toContain(leader);
  const backups = (await sim.backups.catalog.backups()).filter(({ reason }) => reason.startsWith('before'));
  expect(backups.map(({ reason, storageVersion }) => [reason, storageVersion])).toEqual([
    ['before a rollout', '3.6'],
    ['before a downgrade', '3.7'],
  ]);
  expect(await askToDowngrade(sim)).toMatchObject({ downgrade: { state: 'done' } });
});

test('what cannot be downgraded is refused, and nothing is stored', async () => {
  const sim = await deployedOver('3.7.4', OLD);
  const refusal = async (fields?) => (await askToDowngrade(sim, fields)).error;
  expect(await refusal()).toMatch(/one minor version at a time. Deploy 3.6.11 or a later release of 3.6 first/);
  expect(await refusal({ version: NEW })).toMatch(/The stack names etcd 3.5.33, not 3.6.14. First deploy/);
  expect(await refusal({ version: '3.6' })).toMatch(/three numbers/);
  deploy(sim, '3.6.10');
  expect(await refusal()).toMatch(/3.6.10 is too old to run beside 3.7.4. Deploy 3.6.11/);
  deploy(sim, NEW);
  expect(await refusal({ confirm: 'other' })).toMatch(/is not this cluster's name/);
  sim.operator.pause();
  expect(await refusal()).toMatch(/is paused/);
  sim.operator.resume();
  sim.inject('a disk is wiped', () => wipe(sim, sim.cluster.leader.host));
  await sim.until('the loss to be seen', () => !sim.status.healthy);
  expect(await refusal()).toMatch(/needs every member to be healthy/);
  await sim.until('the repair', isIgnored(sim));
  deploy(sim, '3.7.1');
  expect(await refusal()).toMatch(/needs no downgrade/);
  expect(sim.table.inbox.controls.downgrade).toBeUndefined();
});

test('the controller dies after each thing that it does', async () => {
  const sim = await downgrading();
  let deaths = 0;
  sim.controller.afterEffect = (invocation, name) => {
    const isStep = name === 'writeRecord' ? logged(sim, /controller:/).length > deaths : !/Wake|Decisions/.test(name);
    if (!isStep) return;
    deaths = logged(sim, /controller:/).length;
    sim.controller.kill([invocation]);
    sim.count('death');
  };
  await sim.until('the downgrade', () => versionsOf(sim).join() === [OLD, OLD, OLD].join(), 60 * MINUTE);
  sim.controller.afterEffect = () => undefined;
  await end(sim, OLD);
  expect(sim.faults.death).toBeGreaterThan(5);
});

test.each(['hang', 'lose-reply', 'late'])("the first call to enable etcd's downgrade meets: %s", async (fate) => {
  const sim = await downgrading();
  const fates = [fate];
  sim.network.decide = ({ name }) => (name === 'enable-downgrade' ? fates.pop() : undefined);
  await end(sim, OLD);
  expect(fates).toEqual([]);
});

test('no member is changed until the files of every member are ready, and a backup is taken', async () => {
  const sim = await deployedOver();
  const { data, name } = sim.cluster.leader;
  data.storageHeld = true;
  sim.backups.failing = true;
  await askToDowngrade(sim);
  await sim.until('the backup to fail', isWaitingFor(sim, /before a downgrade failed/));
  expect(sim.cluster.downgradeTo).toBeUndefined();
  sim.backups.failing = false;
  await reach(sim, 'the version is lowered');
  await sim.run(MINUTE);
  expect(sim.status.waitingFor).toEqual([`The rollout waits for the storage version of ${name} to fall to 3.5.`]);
  expect(versionsOf(sim)).toEqual([NEW, NEW, NEW]);
  data.storageHeld = false;
  await end(sim, OLD);
});

test('a member that does not come back is taken back, etcd lets members join again, and a new deploy needs a new request', async () => {
  const sim = await deployedOver();
  deploy(sim, OLD, { etcdFlags: [BAD_FLAG] });
  await askToDowngrade(sim);
  const isBack = () => sim.status.rollout.state === 'halted' && sim.status.healthy && sim.cluster.minor === '3.6';
  await sim.until('the halt', isBack);
  expect([sim.cluster.downgradeTo, versionsOf(sim)]).toEqual([undefined, [NEW, NEW, NEW]]);
  expect((await askToDowngrade(sim)).error).toMatch(/is halted.*etcd-warden resume/);
  sim.operator.resume();
  await reach(sim, 'it is enabled');
  await sim.until('the second halt', isBack);
  deploy(sim, OLD, { etcdFlags: [] });
  await sim.until('the deploy to be ignored', isIgnored(sim));
  await askToDowngrade(sim);
  await end(sim, OLD);
});

describe.each(EVERY_MOMENT)('when %s', (moment) => {
  const at = async () => {
    const sim = await downgrading();
    await reach(sim, moment);
    return sim;
  };

  test.each([NEW, OLD])('a follower on %s, or else the leader, loses its disk and is replaced', async (version) => {
    const sim = await at();
    const { nodes, leader } = sim.cluster;
    const { host, data } = nodes.find((it) => it !== leader && it.version === version) ?? leader ?? nodes[0];
    sim.inject('a disk is wiped', () => wipe(sim, host));
    await end(sim, OLD);
    expect(memberIds(sim)).not.toContain(data.memberId);
  });

  test('the later version is deployed again, and the request does not count for the next deploy', async () => {
    const sim = await at();
    deploy(sim, NEW);
    await end(sim, NEW);
    deploy(sim, OLD);
    await sim.run(2 * MINUTE);
    expect(sim.status.rollout).toMatchObject({ state: 'ignored', detail: expect.stringContaining(`downgrade ${OLD}`) });
    expect(runs(sim, NEW)()).toBe(true);
  });

  test('a late call to cancel lands: it goes on, or halts with every member serving', async () => {
    const sim = await at();
    sim.inject('the call lands', () => Object.assign(sim.cluster, { downgradeTo: undefined }));
    const isHalted = () => sim.status.rollout?.state === 'halted' && sim.status.healthy;
    await sim.until('an outcome', () => isHalted() || runs(sim, OLD)(), 20 * MINUTE);
    sim.operator.resume();
    await sim.until('the downgrade', runs(sim, OLD), 20 * MINUTE);
    expect(sim.status.generation).toBe(1);
  });

  test('the record is lost: the members end on one version', async () => {
    const sim = await at();
    sim.inject('the record is lost', () => sim.table.items.delete('record'));
    await sim.until('rest', () => runs(sim, OLD)() || (runs(sim, NEW)() && isIgnored(sim)()), 20 * MINUTE);
    await askToDowngrade(sim);
    await end(sim, OLD);
  });

  test('every disk is lost: the reseed ends it, and it can be asked for again', async () => {
    const sim = await at();
    sim.inject('every disk is lost', () => DISASTERS['lose every disk'](sim));
    await sim.until('the reseed', () => sim.status.generation === 2 && runs(sim, NEW)(), 20 * MINUTE);
    expect(sim.status.rollout.state).toBe('ignored');
    await askToDowngrade(sim);
    await end(sim, OLD, 2);
  });
});

test('a forced reseed that begins with the last member on trial keeps the version that has restored it', async () => {
  const sim = await downgrading();
  await reach(sim, 'the last member has started');
  sim.backups.duration = 20 * SECOND;
  await sim.forceReseed();
  await sim.until('the end of the trial', () => !sim.table.record.operations.rollout?.step);
  expect(sim.status.reseed.phase).toBe('verifying');
  await end(sim, NEW, 2);
});

test('a call that lands after the downgrade was called off keeps no member from joining', async () => {
  const sim = await downgrading();
  deploy(sim, NEW);
  await end(sim, NEW);
  sim.inject('the call lands', () => sim.etcd.versions.enable(sim.cluster, '3.5'));
  await reach(sim, 'the version is lowered');
  const [{ seat }] = sim.status.members;
  sim.operator.replace(seat);
  await sim.until('the replacement', () => !sim.table.record.seats[seat], 20 * MINUTE);
  await end(sim, NEW);
});

test('a reseed right after a downgrade has a backup that the earlier version reads', async () => {
  const sim = await downgrading();
  await end(sim, OLD);
  sim.inject('every disk is lost', () => DISASTERS['lose every disk'](sim));
  await sim.until('the reseed', () => sim.status.generation === 2, 20 * MINUTE);
  await end(sim, OLD, 2);
});

test('a forced reseed from a backup of the later version fails, and no member stops', async () => {
  const sim = await downgrading();
  await end(sim, OLD);
  const nodes = [...sim.cluster.nodes];
  const backup = (await sim.backups.catalog.backups()).find(({ reason }) => reason === 'before a downgrade');
  await sim.forceReseed({ source: { kind: 'backup', backup } });
  await sim.until('the refusal', () => sim.status.lastReseed);
  expect(sim.status.lastReseed).toMatchObject({ outcome: 'failed', code: 'source-too-new' });
  expect(sim.cluster.nodes.every((node, index) => node === nodes[index])).toBe(true);
});

test('an automatic reseed that has only an earlier etcd says what to deploy, and then loses nothing', async () => {
  const sim = await deployedOver();
  const [newest] = await sim.backups.catalog.backups();
  sim.inject('every disk is lost, and the record', () => {
    for (const { host } of [...sim.cluster.nodes]) wipe(sim, host);
    sim.table.items.delete('record');
  });
  await sim.until('the advice', isWaitingFor(sim, /etcd 3.5.33 cannot read. Deploy a release of 3.6/), 20 * MINUTE);
  const hosts = [...sim.hosts.keys()];
  await sim.run(10 * MINUTE);
  expect([sim.controller.metrics.NeedsReseed, [...sim.hosts.keys()]]).toEqual([1, hosts]);
  deploy(sim, NEW);
  await end(sim, NEW, 2);
  expect(sim.status.lastReseed.source).toContain(newest.id);
});

test('a deploy of the next minor version in the middle of a downgrade takes no member over two', async () => {
  const sim = await downgrading();
  await reach(sim, 'one member is changed');
  deploy(sim, '3.7.4');
  await sim.run(5 * MINUTE);
  expect(sim.status.rollout).toMatchObject({ state: 'refused', detail: expect.stringMatching(/release of 3.6 first/) });
  expect(versionsOf(sim)).not.toContain('3.7.4');
  deploy(sim, NEW);
  await end(sim, NEW);
  deploy(sim, '3.7.4');
  await end(sim, '3.7.4');
});

test('without a quorum, a forced reseed from a backup of the later version uses that once it is deployed', async () => {
  const sim = await downgrading();
  await end(sim, OLD);
  const backup = (await sim.backups.catalog.backups()).find(({ reason }) => reason === 'before a downgrade');
  sim.inject('no member reaches another', () => sim.etcd.partitions.add((a, b) => a !== b));
  await sim.until('the loss of quorum', () => sim.status.quorum !== 'held');
  deploy(sim, NEW);
  await sim.forceReseed({ source: { kind: 'backup', backup } });
  await sim.until('the outcome', () => sim.status.lastReseed, 20 * MINUTE);
  expect(sim.status.lastReseed).toMatchObject({ outcome: 'done', source: expect.stringContaining(backup.id) });
  sim.etcd.partitions.clear();
  await end(sim, NEW, 2);
});

test('the only member does not come back, and is taken back with its data', async () => {
  const sim = await deployedOver(NEW, OLD, { size: 1 });
  deploy(sim, OLD, { etcdFlags: [BAD_FLAG] });
  await askToDowngrade(sim);
  const isBack = () => sim.status.rollout.state === 'halted' && sim.status.healthy && sim.cluster.minor === '3.6';
  await sim.until('the halt', isBack);
  deploy(sim, NEW, { etcdFlags: [] });
  await end(sim, NEW);
});

test('every instance is refreshed on the way', async () => {
  const sim = await downgrading();
  await reach(sim, 'the first member is told');
  const before = [...sim.hosts.keys()];
  refresh(sim, before, true);
  await sim.until('the refresh', () => before.every((id) => !sim.hosts.has(id)), 20 * MINUTE);
  await end(sim, OLD);
});
