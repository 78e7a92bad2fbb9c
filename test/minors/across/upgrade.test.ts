import { get } from 'node:https';
import { json } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { MEMBER_TLS_NAME } from '../../../lib/cluster/model/settings.ts';
import { Informer } from '../../interop/informer.ts';
import { ApiServer } from '../../interop/kube-apiserver.ts';
import { outputOf } from '../../support/cli.ts';
import { etcdOf, MINORS } from '../../support/etcd-minors.ts';
import { ALL_KEYS } from '../../support/lone-etcd.ts';
import { allRun, mirror, named, redeploy, startOn } from '../../support/operations.ts';
import { packRelease } from '../../support/release.ts';
import { memberIds } from '../../support/sandbox.ts';
import { scratch } from '../../support/scratch.ts';

const MAPS = '/api/v1/namespaces/default/configmaps';
const EVENTUALLY = { timeout: 120_000, interval: 250 };

/** What each member says at `/version`. */
function versionsOf({ urls, tls }) {
  const options = { ca: tls.authority, cert: tls.certificate, key: tls.key, servername: MEMBER_TLS_NAME, agent: false };
  const ask = (url) => new Promise((resolve, reject) => get(`${url}/version`, options, resolve).on('error', reject));
  return Promise.all(urls.map((url) => ask(url).then(json)));
}

test('V2: a cluster goes from 3.5 to 3.7 under a writer and a kube-apiserver, and restores a backup of 3.5', {
  timeout: 900_000,
}, async () => {
  const [first, ...later] = await Promise.all(MINORS.map(async (minor) => packRelease(await etcdOf(minor))));
  const cluster = await startOn(first);
  const folder = scratch();
  const flags = outputOf(await cluster.cli('certs', 'kubernetes', '--format', 'kube-apiserver', '--out', folder));
  const api = await ApiServer.start(folder, flags.trim().split('\n'));
  const informer = new Informer(api, MAPS);
  const informed = () => [...informer.objects.keys()].toSorted();
  const created = [];
  const create = async () => {
    const metadata = { name: `map-${1000 + created.length}` };
    // A request that fails while the API server reconnects may have been carried out.
    await cluster.until(metadata.name, () => api.call('POST', MAPS, { metadata }).catch(({ code }) => code === 409));
    created.push(metadata.name);
  };

  await create();
  const { backup } = await cluster.admin({ action: 'backup' });
  const { kvs } = await cluster.client().kv.range({ ...ALL_KEYS, revision: backup.revision });

  redeploy(cluster, { etcd: await mirror(cluster, later[1]) });
  await cluster.deployment.waitFor('the refusal', ({ rollout }) => rollout?.state === 'refused', 120_000);

  for (const packed of later) {
    const { version } = packed.release;
    redeploy(cluster, { etcd: await mirror(cluster, packed) });
    let upgraded: unknown;
    const rollout = cluster.settled(allRun(version)).then((status) => {
      upgraded = status;
    });
    const work = async () => {
      while (!upgraded) await Promise.all([create(), cluster.awaitWrites(5)]);
    };
    await Promise.all([rollout, work()]);
    expect(named(cluster, /^Restart (seat-\w+) with /)).toHaveLength(3);
    expect(memberIds(upgraded)).toEqual(memberIds(cluster.before));
    expect(cluster.log.filter(({ level }) => level === 'ERROR')).toEqual([]);
    const series = version.replace(/\d+$/, '0');
    const raised = { etcdserver: version, etcdcluster: series, storage: series };
    await expect.poll(() => versionsOf(cluster), EVENTUALLY).toEqual(Array(3).fill(raised));
    await expect.poll(informed, EVENTUALLY).toEqual(created);
  }
  await cluster.verify();
  expect((await api.call('GET', MAPS)).items.map(({ metadata }) => metadata.name)).toEqual(created);
  expect(api.running).toBe(true);

  // The API server would write to the restored cluster.
  api.process.kill('SIGKILL');
  const moment = ['--from', backup.id, '--to-revision', `${backup.revision}`];
  outputOf(await cluster.cli('reseed', ...moment, '--confirm', 'sandbox'));
  await cluster.reseeded();
  expect(cluster.before).toSatisfy(allRun(later[1].release.version));
  expect(JSON.stringify((await cluster.client().kv.range(ALL_KEYS)).kvs)).toBe(JSON.stringify(kvs));
  await expect.poll(() => versionsOf(cluster), EVENTUALLY).toMatchObject(Array(3).fill({ etcdcluster: '3.7.0' }));
});
