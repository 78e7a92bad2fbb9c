import { expect, inject, test } from 'vitest';
import { AGING_FLAGS, age } from '../support/aging.ts';
import { outputOf } from '../support/cli.ts';
import { confinedClient } from '../support/clients.ts';
import { ALL_KEYS } from '../support/lone-etcd.ts';
import { quieten, wipeAll } from '../support/recovery.ts';
import { memberIds, moved, startCluster, without } from '../support/sandbox.ts';

const DENIED = 'permission denied';

test('V1: with authentication on, a cluster is repaired, backed up, drilled and restored exactly', {
  timeout: 600_000,
}, async () => {
  const etcdFlags = [...AGING_FLAGS, '--unsafe-no-fsync=true'];
  const cluster = await startCluster({ etcdFlags, backup: { lossWindowSeconds: 1 } });
  for (const { version } of cluster.before.members) expect(version).toContain(`${inject('minor')}.`);

  const shop = await confinedClient(cluster, 'shop', '/shop/');
  outputOf(await cluster.cli('auth', 'enable', '--force', '--confirm', 'sandbox'));
  const expectConfined = async () => {
    await cluster.until("the shop's write", () =>
      shop
        .put('/shop/a')
        .value('tea')
        .then(Boolean, () => false),
    );
    await expect(shop.get('/bank/a').exec()).rejects.toThrow(DENIED);
  };
  await expectConfined();

  // A member loses its disk, and the new one needs a Raft snapshot. Then the leader's instance is terminated.
  const [victim] = cluster.followers;
  await age(cluster.leader.clientUrl, cluster.tls);
  await cluster.fault('wipe-volume', victim);
  const repaired = await cluster.settled(without(victim));
  expect(cluster.etcdLogOf(victim)).toContain('applied snapshot');
  const leader = repaired.members.find(({ role }) => role === 'leader');
  await cluster.fault('terminate-instance', leader);
  expect(memberIds(await cluster.verify(moved(leader)))).toEqual(memberIds(repaired));
  expect(cluster.etcdCalls).toEqual(['MemberRemove', 'MemberAdd', 'MemberPromote', 'MoveLeader']);

  // Only the change log has what follows the backup.
  const { id } = JSON.parse(outputOf(await cluster.cli('backup', 'now', '--json')));
  const root = cluster.client();
  await root.leaseClient.leaseGrant({ ID: '7', TTL: 3600 });
  await root.put('leased').value('1').lease('7');
  await root.delete().prefix('age/1');
  await expectConfined();
  await quieten(cluster);
  const drill = JSON.parse(outputOf(await cluster.cli('backup', 'verify', id, '--json')));
  expect(drill).toMatchObject({ outcome: 'passed', comparedWith: 'cluster' });

  const { kvs } = await root.kv.range(ALL_KEYS);
  await wipeAll(cluster);
  expect(await cluster.reseeded()).toMatchObject({ outcome: 'done', forced: false });
  for (const member of cluster.before.members)
    expect(JSON.stringify((await cluster.client(member).kv.range(ALL_KEYS)).kvs)).toBe(JSON.stringify(kvs));
  await expectConfined();
});
