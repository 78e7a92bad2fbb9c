import { expect, test } from 'vitest';
import { etcdOf } from '../../support/etcd-minors.ts';
import { mirror, redeploy } from '../../support/operations.ts';
import { wrappedRelease } from '../../support/release.ts';
import { openSandbox } from '../../support/sandbox.ts';

const packed = async (minor) => {
  const etcd = await etcdOf(minor);
  return wrappedRelease(etcd, etcd.version);
};

test('O5: an upgrade to 3.7 stops nothing while a flag is one that 3.7 lacks, and goes on with its replacement', async () => {
  const [from, to] = [await packed('3.6'), await packed('3.7')];
  const cluster = await openSandbox({
    size: 1,
    etcd: from.release,
    etcdFlags: ['--experimental-initial-corrupt-check'],
  });
  await mirror(cluster, from);
  await cluster.start();
  const pids = cluster.etcdPids();

  redeploy(cluster, { etcd: await mirror(cluster, to) });
  const { rollout } = await cluster.deployment.waitFor('a refusal', (it) => it.rollout?.state === 'refused', 120_000);
  const [, replacement] = /has no --experimental-initial-corrupt-check \(use (\S+)\)/.exec(rollout.detail);
  expect(cluster.etcdPids()).toEqual(pids);

  redeploy(cluster, { etcd: to.release, etcdFlags: [replacement] });
  await cluster.verify((it) => !it.rollout && it.members[0].version === to.release.version);
});
