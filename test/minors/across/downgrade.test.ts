import { expect, test } from 'vitest';
import { expectOneLine, outputOf } from '../../support/cli.ts';
import { etcdOf } from '../../support/etcd-minors.ts';
import { allRun, enableAuthentication, mirror, named, redeploy, startOn } from '../../support/operations.ts';
import { packRelease } from '../../support/release.ts';
import { memberIds, without } from '../../support/sandbox.ts';

const RESTART = /^Restart (seat-\w+) with /;

test('O5: 3.7 goes back to 3.6 and to 3.5 under a writing client, with authentication on and a disk lost on the way', async () => {
  const [v35, v36, v37] = await Promise.all([etcdOf('3.5'), etcdOf('3.6'), etcdOf('3.7')]);
  const cluster = await startOn(packRelease(v37));
  await enableAuthentication(cluster);
  const { etcdFlags } = cluster.deployment.settings;
  const [etcd35, etcd36] = [await mirror(cluster, packRelease(v35)), await mirror(cluster, packRelease(v36))];
  const downgrade = (version, ...more) => cluster.cli('downgrade', version, '--confirm', 'sandbox', ...more);
  const deployIgnored = (changes, refused) => {
    redeploy(cluster, changes);
    return cluster.settled(({ rollout }) => rollout?.state === 'ignored' && Boolean(rollout.noDowngrade) === refused);
  };
  const backupFor = async (reason) =>
    (await cluster.admin({ action: 'backups' })).backups.find((it) => it.reason === reason);

  await deployIgnored({ etcd: etcd35 }, true);
  expectOneLine(await downgrade(v35.version), /one minor version at a time/);

  await deployIgnored({ etcd: etcd36 }, false);
  expect(outputOf(await cluster.cli('downgrade', v36.version))).toMatch(/Nothing was changed/);
  expect(outputOf(await cluster.cli('status'))).toContain(`etcd-warden downgrade ${v36.version} --cluster sandbox`);
  const reply = JSON.parse(outputOf(await downgrade(v36.version, '--json')));
  expect(reply).toEqual({ state: 'done', from: v37.version, to: v36.version });
  expect(memberIds(await cluster.settled(allRun(v36.version)))).toEqual(memberIds(cluster.before));
  expect(named(cluster, RESTART)).toHaveLength(3);

  const before = await backupFor('before a downgrade');
  expect(before).toMatchObject({ etcdVersion: v37.version, clusterVersion: '3.7', storageVersion: '3.7' });
  expect(outputOf(await cluster.cli('backup', 'list'))).toMatch(new RegExp(`${before.id} .* ${v37.version} +before`));
  expectOneLine(await cluster.cli('reseed', '--from', before.id, '--confirm', 'sandbox'), /data of etcd 3.7, which/);

  await deployIgnored({ etcd: etcd35, etcdFlags: [...etcdFlags, '--log-format=json'] }, true);
  expectOneLine(await downgrade(v35.version), /has no --log-format/);

  await deployIgnored({ etcd: etcd35, etcdFlags }, false);
  const running = downgrade(v35.version);
  await cluster.untilLogged(RESTART);
  // Under the pause, no other member goes on trial. Losing the disk of the one that is would halt the rollout.
  outputOf(await cluster.cli('pause'));
  const { members, operations } = JSON.parse(outputOf(await cluster.cli('status', '--json')));
  const victim = members.find(({ seat, role }) => role !== 'leader' && !operations.some((it) => it.seat === seat));
  await cluster.fault('wipe-volume', victim);
  outputOf(await cluster.cli('resume'));
  const output = outputOf(await running);
  expect(output).toMatch(new RegExp(`Every member runs etcd ${v35.version}.\\n$`));
  await cluster.verify((it) => allRun(v35.version)(it) && without(victim)(it));

  // This snapshot has etcd's downgrade enabled, and the other members must join all the same.
  const midway = await backupFor('before a rollout');
  expect(midway).toMatchObject({ etcdVersion: v36.version, clusterVersion: '3.5' });
  const dryRun = outputOf(await cluster.cli('reseed', '--from', midway.id, '--dry-run'));
  expect(dryRun).not.toMatch(/refused/);
  outputOf(await cluster.cli('reseed', '--from', midway.id, '--confirm', 'sandbox'));
  await cluster.reseeded();
  expect(await backupFor('reseed')).toMatchObject({ etcdVersion: v35.version });
  expect(await backupFor('survivor')).toMatchObject({ etcdVersion: v35.version });
}, 900_000);
