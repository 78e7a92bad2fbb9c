import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { findEtcd } from '../../../lib/sandbox/etcd/find.ts';
import { outputOf } from '../../support/cli.ts';
import { allRun, enableAuthentication, mirror, named, olderEtcd, redeploy, startOn } from '../../support/operations.ts';
import { hollowRelease, packRelease, wrappedRelease } from '../../support/release.ts';
import { memberIds, moved, startCluster } from '../../support/sandbox.ts';
import { scratch } from '../../support/scratch.ts';

const TIMEOUT = 600_000;
const RESTART = /^Restart (seat-\w+) with /;
const newerEtcd = () => findEtcd(process.env, () => undefined);
const flagsOf = (cluster, member) =>
  readFileSync(`/proc/${cluster.machineOf(member).etcdPid}/cmdline`, 'utf8').split('\0');
const untilRollout = (cluster, state) =>
  cluster.deployment.waitFor(`a rollout that is ${state}`, ({ rollout }) => rollout?.state === state, 120_000);

test(
  'O5: an upgrade goes after a backup, followers first; a skipped minor version is refused, and a downgrade ignored',
  async () => {
    const [older, newer] = [await olderEtcd(), await newerEtcd()];
    expect(older.version).not.toBe(newer.version);
    const cluster = await startOn(packRelease(older));
    expect(cluster.before).toSatisfy(allRun(older.version));
    await enableAuthentication(cluster);

    const etcd = await mirror(cluster, packRelease(newer));
    redeploy(cluster, { etcd });
    await cluster.untilLogged(RESTART);
    expect((await cluster.admin({ action: 'backups' })).backups.map(({ reason }) => reason).join()).toMatch(/rollout/);
    const upgraded = await cluster.settled(allRun(newer.version));
    const order = named(cluster, RESTART);
    expect(order.toSorted()).toEqual(cluster.before.members.map(({ seat }) => seat).toSorted());
    expect(order.at(-1)).toBe(cluster.leader.seat);
    expect(named(cluster, /^Move leadership from (\S+)/)).toEqual([cluster.leader.seat]);
    expect(upgraded.members.map(({ instanceId }) => instanceId)).toEqual(
      cluster.before.members.map(({ instanceId }) => instanceId),
    );

    const pids = cluster.etcdPids();
    redeploy(cluster, { etcd: await mirror(cluster, hollowRelease('3.7.0')) });
    expect((await untilRollout(cluster, 'refused')).rollout.detail).toMatch(/Deploy a release of 3\.6 first/);
    redeploy(cluster, { etcd: await mirror(cluster, hollowRelease('3.4.30')) });
    await cluster.settled(({ rollout }) => rollout?.state === 'ignored');
    expect(outputOf(await cluster.cli('status'))).toMatch(
      /Rollout \(ignored\): see below.*Warnings:.*etcd 3.4.30 cannot read the data of/s,
    );
    expect(cluster.metrics.RolloutHalted).toBe(1);
    expect(cluster.etcdPids()).toEqual(pids);

    // The settings still ask for the downgrade, which a new instance must not follow either.
    const [victim] = cluster.followers;
    await cluster.fault('kill-instance', victim);
    const after = await cluster.verify(moved(victim));
    expect(after.members.map(({ version }) => version)).toEqual(Array(3).fill(newer.version));
    expect(memberIds(after)).toEqual(memberIds(cluster.before));
  },
  TIMEOUT,
);

test(
  'O5: a binary that does not start halts the rollout at one member, which is taken back; other flags then roll',
  async () => {
    const newer = await newerEtcd();
    const cluster = await startOn(packRelease(newer));
    const { etcd } = cluster.deployment.settings;
    const pids = cluster.etcdPids();
    const untilTakenBack = async () => {
      await cluster.untilLogged(/^Halt the rollout/);
      await cluster.awaitWrites();
      // The member can serve again before its agent has reported that it took it back.
      const isAnswered = ({ waits }) => waits.every(({ code }) => code !== 'agent-unanswered');
      return cluster.deployment.waitFor(
        'a halt in health',
        (it) => it.healthy && it.rollout?.state === 'halted' && isAnswered(it),
      );
    };

    redeploy(cluster, { etcd: await mirror(cluster, hollowRelease('3.5.99')) });
    const halted = await untilTakenBack();
    expect(named(cluster, RESTART)).toHaveLength(1);
    expect(named(cluster, RESTART)).not.toContain(cluster.leader.seat);
    expect(halted.waitingFor).toEqual([
      expect.stringMatching(/did not come back \(.*cannot start.*etcd-warden resume/),
    ]);
    expect(cluster.etcdPids().filter((pid) => pids.includes(pid))).toHaveLength(2);
    expect(cluster.log.filter(({ HasQuorum }) => HasQuorum === 0)).toEqual([]);

    cluster.forget();
    outputOf(await cluster.cli('resume'));
    await untilTakenBack();
    expect(named(cluster, RESTART)).toHaveLength(1);

    const flag = '--max-txn-ops=256';
    redeploy(cluster, { etcd, etcdFlags: [flag] });
    await cluster.untilLogged(/^End the rollout: nothing is left to do/);
    const after = await cluster.verify(allRun(newer.version));
    for (const member of after.members) expect(flagsOf(cluster, member)).toContain(flag);
    expect(memberIds(after)).toEqual(memberIds(cluster.before));
  },
  TIMEOUT,
);

test('O5: a flag that etcd lacks stops nothing, and the only member comes back from one that fails later', async () => {
  const cluster = await startCluster({ size: 1, etcdFlags: [] });
  const pids = cluster.etcdPids();
  redeploy(cluster, { etcdFlags: ['--no-such-flag=1'] });
  await untilRollout(cluster, 'refused');
  expect(outputOf(await cluster.cli('status'))).toMatch(
    /Rollout \(refused\).* has no --no-such-flag \(remove it\)\. Change etcdFlags/s,
  );
  expect(cluster.etcdPids()).toEqual(pids);

  // etcd looks at this value only once it has opened its data.
  redeploy(cluster, { etcdFlags: ['--auth-token=no-such-kind'] });
  const halted = await cluster.deployment.waitFor(
    'a halt in health',
    (it) => it.healthy && it.rollout?.state === 'halted',
    120_000,
  );
  expect(halted.rollout.detail).toMatch(/invalid auth options/);
  redeploy(cluster, { etcdFlags: [] });
  expect(memberIds(await cluster.verify(({ rollout }) => !rollout))).toEqual(memberIds(cluster.before));
});

test(
  'a cure is rolled out to members that all keep exiting',
  async () => {
    const newer = await newerEtcd();
    const poison = join(scratch(), 'poison');
    const cluster = await startOn(wrappedRelease(newer, '3.5.20', poison));
    writeFileSync(poison, '');
    await cluster.fault('kill-etcd', ...cluster.before.members);
    redeploy(cluster, { etcd: await mirror(cluster, wrappedRelease(newer, '3.5.21')) });
    await cluster.untilLogged(/while other members keep exiting/);
    expect(memberIds(await cluster.verify(({ rollout }) => !rollout))).toEqual(memberIds(cluster.before));
  },
  TIMEOUT,
);

test(
  'the only member is not taken back across minor versions, and the backup from before brings the data back',
  async () => {
    const cluster = await startOn(wrappedRelease(await newerEtcd(), '3.5.33'), { size: 1 });
    await cluster.client().put('kept').value('yes');
    const { etcd } = cluster.deployment.settings;
    redeploy(cluster, { etcd: await mirror(cluster, hollowRelease('3.6.11')) });
    await cluster.untilLogged(/^Halt the rollout/);
    redeploy(cluster, { etcd });
    await cluster.untilWaitingFor(/may have run etcd 3.6.11, .* etcd-warden reseed .*--from BACKUP_ID/);
    expect(cluster.actions.filter((line) => /^Take |^Restart seat/.test(line))).toEqual([]);

    const { id } = (await cluster.admin({ action: 'backups' })).backups.find(({ reason }) =>
      reason.includes('rollout'),
    );
    outputOf(await cluster.cli('reseed', '--from', id, '--confirm', 'sandbox', '--json'));
    await cluster.reseeded();
    expect(await cluster.client().get('kept').string()).toBe('yes');
  },
  TIMEOUT,
);
