import { expect, test } from 'vitest';
import { readMetrics } from '../../lib/etcd/peer-activity.ts';
import { openMeter } from '../support/signals.ts';
import { openLone } from './support.ts';

test("the meter reads real etcd's histograms and counters, with no metrics port and authentication on", async () => {
  const { lone, client } = await openLone({ flags: ['--backend-batch-limit=1', '--bcrypt-cost=4'] });
  await client.role('root').create();
  await (await client.user('root').create('unused')).addRole('root');
  await client.auth.authEnable();
  const read = (url) => readMetrics(url, lone.identity, 60_000);
  const { measure, launch, lines } = openMeter({ readMetrics: read });
  await measure();
  await launch({ url: lone.url });

  const idle = await measure();
  expect(lines.at(-1).unknown).toBeUndefined();
  expect(idle).toMatchObject({ leaderChanges: 0, failedProposals: 0 });
  expect(await read(lone.url)).toMatch(/^etcd_server_leader_changes_seen_total 1$/m);

  for (let index = 0; index < 110; index += 1) await client.put('key').value(`${index}`);
  const { walFsyncMs, backendCommitMs } = await measure();
  const text = await read(lone.url);
  for (const [name, ms] of Object.entries({ wal_fsync: walFsyncMs, backend_commit: backendCommitMs })) {
    // By etcd's own buckets, it lies in the first that holds 99 % of the samples.
    const pattern = new RegExp(`^etcd_disk_${name}_duration_seconds_bucket{le="(.*)"} (.*)$`, 'gm');
    const buckets = [...text.matchAll(pattern)].map(([, le, count]) => ({ ms: 1000 * le, count: Number(count) }));
    const index = buckets.findIndex(({ count }) => count >= 0.99 * buckets.at(-1).count);
    expect(ms, name).toBeGreaterThanOrEqual(buckets[index - 1]?.ms ?? 0.1);
    expect(ms, name).toBeLessThanOrEqual(buckets[index].ms);
  }
});
