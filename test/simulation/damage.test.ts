import { expect, test } from 'vitest';
import { WAL } from './etcd-model.ts';
import { LOSSES, wipe, zeroPage } from './faults.ts';
import { newestBackup, settleIn } from './reseed-support.ts';
import { SECOND } from './scheduler.ts';
import { MINUTE } from './simulation.ts';
import { followers, hostOf, logged, memberIds, settledSimulation } from './support.ts';

const leaderOf = (sim) => sim.status.members.find(({ role }) => role === 'leader');
const dataOf = (sim, { volumeId }) => sim.disks.get(volumeId).files.get(WAL);
const isWithout = (sim, gone) => () => sim.isSettled() && !gone.some((it) => memberIds(sim).includes(it.memberId));

test('a follower and the leader with damaged pages are found by a backup, and replaced one at a time', async () => {
  const sim = await settledSimulation({ direct: true, backup: { everyMinutes: 2 } });
  const damaged = [followers(sim)[0], leaderOf(sim)];
  for (const member of damaged) zeroPage(sim, hostOf(sim, member));
  await sim.until('both to be replaced', isWithout(sim, damaged), 5 * MINUTE);
  expect([sim.checks.removed.length, sim.status.generation]).toEqual([2, 1]);
});

test('if every snapshot fails verification, nobody is replaced, status says so, and the tries are spaced', async () => {
  const sim = await settledSimulation({ direct: true, backup: { everyMinutes: 2 } });
  for (const member of sim.status.members) zeroPage(sim, hostOf(sim, member));
  await sim.run(10 * MINUTE);
  expect(sim.checks.removed).toEqual([]);
  expect(sim.status.backup.problem).toMatch(/every member .* fails verification .* none is replaced/);
  expect(logged(sim, /The snapshot of \S+ fails/)).toHaveLength(3);
});

test('a leader that is a revision behind is found at the next wake, and backed up for once it has gone', async () => {
  const sim = await settledSimulation({ direct: true });
  await sim.run(2 * MINUTE);
  const leader = leaderOf(sim);
  dataOf(sim, leader).taint = 'shifted';
  await sim.until('the transfer', () => sim.cluster.leader.data.memberId !== leader.memberId, 70 * SECOND);
  const lastShifted = sim.cluster.acknowledged;
  await sim.until('the repair', isWithout(sim, [leader]));
  await sim.run(2 * MINUTE);
  expect((await newestBackup(sim)).revision).toBeGreaterThanOrEqual(lastShifted);
  expect(sim.table.inbox.backups.logInDoubt).toBeUndefined();
});

/** One member lags, and so many crash, the others first. Returns the last acknowledged write too. */
async function crashWhileOneLags(count) {
  const sim = await settledSimulation({ direct: true });
  await sim.run(2 * MINUTE);
  const members = [leaderOf(sim), ...followers(sim)];
  const third = hostOf(sim, members[2]);
  sim.etcd.partitions.add((host) => host === third);
  sim.backups.down = true;
  await sim.run(5 * SECOND);
  const { acknowledged } = sim.cluster;
  expect(dataOf(sim, members[2]).index).toBeLessThan(acknowledged);
  sim.inject('pages are zeroed', () => {
    for (const it of members.slice(0, count)) LOSSES['zero a page of the database'](sim, hostOf(sim, it));
  });
  sim.etcd.partitions.clear();
  return { sim, acknowledged, members };
}

test('a Raft log that cannot be applied holds the reseed up until an operator goes on, and the loss is unknown', async () => {
  const { sim } = await crashWhileOneLags(2);
  sim.backups.replayFails = true;
  for (let asked = 0; sim.status.generation === 1 && asked < 3; asked += 1) {
    await sim.run(5 * MINUTE);
    if (sim.status.waitingFor.some((it) => it.includes('To go on without it'))) await sim.forceReseed();
  }
  await settleIn(sim, 2);
  expect(sim.status.lastReseed).toMatchObject({ forced: true });
  expect(sim.status.lastReseed.notes.join()).toContain('unknown whether acknowledged writes are lost');
});

test.each([
  ['the third lags', 2],
  ['so has the third', 3],
])('two members crash on damaged pages and %s, and their logs give every acknowledged write', async (_, count) => {
  const { sim, acknowledged } = await crashWhileOneLags(count);
  await settleIn(sim, 2);
  expect(sim.status.lastReseed.revision).toBe(acknowledged);
  expect(sim.status.lastReseed.notes.join()).toContain('no acknowledged write is lost');
});

test('logs that are a majority only if a removal never landed are restored in full, and the loss is unknown', async () => {
  const { sim, acknowledged, members } = await crashWhileOneLags(2);
  sim.inject('the third is wiped', () => wipe(sim, hostOf(sim, members[2])));
  await sim.until('the fencing', () => sim.table.record.reseed?.phase === 'fencing');
  const unresolved = { [members[1].memberId]: { change: 'remove', at: sim.clock.now() } };
  sim.controller.kill();
  sim.table.items.set('record', { ...sim.table.record, unresolved });
  await settleIn(sim, 2);
  expect(sim.status.lastReseed.revision).toBe(acknowledged);
  expect(sim.status.lastReseed.notes.join()).toContain('unknown whether acknowledged writes are lost');
});

test('the sound files of an etcd that keeps exiting are read once, and nobody is evicted for them', async () => {
  const sim = await settledSimulation({ direct: true });
  const host = hostOf(sim, followers(sim)[0]);
  sim.inject('etcd cannot start', () => Object.assign(host, { broken: true }).etcdExited('killed'));
  await sim.run(3 * MINUTE);
  expect(logged(sim, /its files are sound/)).toHaveLength(1);
  expect(sim.checks.removed).toEqual([]);
});

test('damage on which etcd hangs as it starts is found when the restart is ordered, also without a quorum', async () => {
  const sim = await settledSimulation({ direct: true });
  sim.inject('pages are overwritten', () => {
    for (const member of followers(sim)) {
      dataOf(sim, member).hangs = true;
      LOSSES['zero a page of the database'](sim, hostOf(sim, member));
    }
  });
  await sim.until('the reseed', () => sim.isSettled() && sim.status.generation === 2, 5 * MINUTE);
});
