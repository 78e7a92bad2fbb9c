import { freemem, totalmem } from 'node:os';
import { expect, test } from 'vitest';
import { parseLoad, readLoad } from '../../lib/host/load.ts';
import { openMeter } from '../support/signals.ts';

const BOUNDS = Array.from({ length: 14 }, (_, power) => 0.001 * 2 ** power);
const times = (count, ms) => Array(count).fill(ms / 1000);

function histogram(name, samples) {
  return [
    ...BOUNDS.map((le) => `${name}_bucket{le="${le}"} ${samples.filter((it) => it <= le).length}`),
    `${name}_bucket{le="+Inf"} ${samples.length}`,
    `${name}_sum ${samples.reduce((sum, it) => sum + it, 0)}`,
    `${name}_count ${samples.length}`,
  ];
}

/** A meter beside an etcd process that the test makes up. With `fromBirth`, it was there before etcd started. */
async function beside({ fromBirth = true, ...ports } = {}) {
  const newProcess = () => ({ fsyncs: [], commits: [], leaders: 1, failed: 0, error: undefined });
  const etcd = newProcess();
  const readMetrics = async () => {
    if (etcd.error) throw new Error(etcd.error);
    return [
      ...histogram('etcd_disk_wal_fsync_duration_seconds', etcd.fsyncs),
      ...histogram('etcd_disk_backend_commit_duration_seconds', etcd.commits),
      `etcd_server_leader_changes_seen_total ${etcd.leaders}`,
      `etcd_server_proposals_failed_total ${etcd.failed.toExponential()}`,
    ].join('\n');
  };
  const rig = openMeter({ readMetrics, ...ports });
  if (fromBirth) await rig.measure();
  await rig.launch();
  return { ...rig, etcd, restart: () => Object.assign(etcd, newProcess()) };
}

test.each([
  ['none', [], undefined],
  ['too few, one of them slow', [...times(98, 3), 0.5], undefined],
  // The 99th of 100 samples between 2 and 4 ms.
  ['just enough', times(100, 3), 4],
  ['under 1 % slow', [...times(995, 0.5), ...times(5, 900)], 1],
  // The 990th is the 10th of 20 between 16 and 32 ms.
  ['2 % slow', [...times(980, 0.5), ...times(20, 20)], 24],
  ['few, because each takes seconds', times(5, 3000), 4075.5],
  ['beyond the last bucket', times(2, 30_000), 8192],
])('the 99th percentile of samples that are %s', async (_, samples, expected) => {
  const { etcd, measure } = await beside();
  etcd.fsyncs = samples;
  const { walFsyncMs, backendCommitMs } = await measure();
  expect([walFsyncMs, backendCommitMs]).toEqual([expected, undefined]);
});

test('latencies are of the last 5 minutes, and counts of the last 15', async () => {
  const { etcd, measure } = await beside();
  Object.assign(etcd, { commits: times(100, 100), leaders: 3, failed: 2_000_000 });
  expect(await measure(5)).toMatchObject({ backendCommitMs: 127.4, leaderChanges: 2, failedProposals: 2_000_000 });
  expect(await measure()).toMatchObject({ backendCommitMs: undefined, leaderChanges: 2 });
  etcd.commits.push(...times(100, 0.5));
  expect(await measure()).toMatchObject({ backendCommitMs: 1 });
  expect(await measure(8)).toMatchObject({ leaderChanges: 2, failedProposals: 2_000_000 });
  expect(await measure()).toMatchObject({ leaderChanges: 0, failedProposals: 0 });
});

test("a restart of etcd loses nothing and is no leader change, and another member's figures are dropped", async () => {
  const { etcd, measure, restart, launch } = await beside();
  Object.assign(etcd, { fsyncs: times(60, 20), leaders: 3, failed: 5 });
  await measure();
  Object.assign(restart(), { leaders: 0 });
  await measure();
  Object.assign(etcd, { fsyncs: times(40, 20), leaders: 1, failed: 1 });
  expect(await measure()).toMatchObject({ walFsyncMs: 31.8, leaderChanges: 2, failedProposals: 6 });

  restart();
  await launch({ memberId: 'another' });
  expect(await measure()).toMatchObject({ walFsyncMs: undefined, leaderChanges: 0, failedProposals: 0 });
});

test('what etcd counted before the agent started, or during a long gap, is not taken for news', async () => {
  const { etcd, measure, lines } = await beside({ fromBirth: false });
  Object.assign(etcd, { fsyncs: times(500, 900), leaders: 40 });
  expect(await measure()).not.toHaveProperty('leaderChanges');
  expect(await measure()).toMatchObject({ walFsyncMs: undefined, leaderChanges: 0 });

  Object.assign(etcd, { error: 'connect ECONNREFUSED', leaders: 50 });
  expect(await measure(20)).not.toHaveProperty('leaderChanges');
  expect(lines.at(-1)).toMatchObject({ seat: 'seat-163cb', unknown: 'connect ECONNREFUSED' });
  etcd.error = undefined;
  expect(await measure(2)).toMatchObject({ leaderChanges: 0 });
});

test('an error page, or a kernel that does not say, gives no figures', async () => {
  const { measure, lines } = await beside({ readMetrics: async () => '404', readLoad: () => parseLoad('', '') });
  expect(await measure()).toEqual({});
  expect(lines.at(-1).unknown).toMatch(/memoryBytes.*not etcd's metrics/s);
});

test('while a measurement hangs, the last one is given at once, and later none', async () => {
  const { meter, clock } = await beside({ readMetrics: () => new Promise(() => undefined) });
  void meter.measure();
  clock.at += 120_000;
  expect(meter.latest()).toHaveProperty('memoryBytes');
  clock.at += 1;
  expect(meter.latest()).toBeUndefined();
});

test('the page cache is not memory in use, and stolen time is CPU in use', async () => {
  const meminfo = 'MemTotal:        4000000 kB\nMemFree:           40000 kB\nMemAvailable:    3000000 kB\n';
  const stats = ['cpu  900 0 0 100 0 0 0 0 0 0\ncpu0 1', 'cpu  910 0 5 140 20 0 5 20 7 0\ncpu0 1'];
  const { measure } = openMeter({ readLoad: () => parseLoad(meminfo, stats.shift()) });
  expect(await measure()).toEqual({ memoryBytes: 4_096_000_000, memoryUsedPercent: 25 });
  expect(await measure()).toMatchObject({ cpuUsedPercent: 40 });
});

test("this machine's memory is what Node finds", () => {
  const { memoryBytes, availableBytes, busyTime, totalTime } = readLoad();
  expect(memoryBytes).toBe(totalmem());
  expect(Math.abs(availableBytes - freemem())).toBeLessThan(memoryBytes / 10);
  expect(busyTime).toBeGreaterThan(0);
  expect(totalTime).toBeGreaterThan(busyTime);
});
