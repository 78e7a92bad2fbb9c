import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { outputOf } from '../support/cli.ts';
import { moved, startCluster } from '../support/sandbox.ts';
import { scratch } from '../support/scratch.ts';
import { Informer } from './informer.ts';
import { ApiServer } from './kube-apiserver.ts';
import { followKubeadmGuide } from './kubeadm.ts';

const MAPS = '/api/v1/namespaces/default/configmaps';
const EVENTUALLY = { timeout: 120_000, interval: 250 };

const configMap = (name, value, resourceVersion?) => ({ metadata: { name, resourceVersion }, data: { value } });
const valuesOf = (items) => Object.fromEntries([...items].map(({ metadata, data }) => [metadata.name, data.value]));

/** A namespace's ConfigMaps and Secrets are deleted, the cluster moves on, and they are put back. */
async function undoDeletion(cluster, api) {
  const SHOP = '/api/v1/namespaces/shop';
  const kinds = ['configmaps', 'secrets'];
  const kubectl = async (...args) => (await text((await api.kubectl('--namespace=shop', ...args)).stdout)).trim();
  const columns = '--output=custom-columns=NAME:.metadata.name,UID:.metadata.uid,VALUE:.data.value';
  const shown = () => kubectl('get', kinds.join(), '--no-headers', columns);
  const informers = kinds.map((kind) => new Informer(api, `${SHOP}/${kind}`));
  const informed = () => informers.map(({ objects }) => valuesOf(objects.values()));
  const values = [{ menu: 'tea', prices: 'low' }, { till: btoa('\0secret') }];

  for (const name of ['shop', 'shop-2']) await api.call('POST', '/api/v1/namespaces', { metadata: { name } });
  for (const [index, kind] of kinds.entries())
    for (const entry of Object.entries(values[index])) await api.call('POST', `${SHOP}/${kind}`, configMap(...entry));
  await api.call('POST', `${SHOP}-2/configmaps`, configMap('meant', 'to go'));
  await expect.poll(informed, EVENTUALLY).toEqual(values);
  const before = await shown();
  expect(before.split('\n')).toHaveLength(3);
  const moment = await cluster.shipped();

  await kubectl('delete', kinds.join(), '--all');
  await expect.poll(informed, EVENTUALLY).toEqual([{}, {}]);
  await api.call('DELETE', `${SHOP}-2/configmaps/meant`);
  await api.call('POST', `${SHOP}-2/configmaps`, configMap('elsewhere', 'later'));

  const restore = async (...args) => JSON.parse(outputOf(await cluster.cli(...args, '--json')));
  const reports = [];
  for (const kind of kinds) {
    const flags = ['--prefix', `/registry/${kind}/shop/`, '--to-revision', `${moment}`];
    reports.push(await restore('restore', ...flags, '--confirm', 'sandbox'));
  }
  expect(reports.map(({ created }) => created)).toEqual([2, 1]);
  await expect.poll(informed, EVENTUALLY).toEqual(values);
  expect(await shown()).toBe(before);
  expect(valuesOf((await api.call('GET', `${SHOP}-2/configmaps`)).items)).toEqual({ elsewhere: 'later' });

  // The objects can be written again. The printed undo takes away only the one that is still as it was restored.
  const { metadata } = informers[0].objects.get('menu');
  await api.call('PUT', `${SHOP}/configmaps/menu`, configMap('menu', 'coffee', metadata.resourceVersion));
  expect(await restore(...reports[0].undo.split(' ').slice(1))).toMatchObject({ deleted: 1 });
  await expect.poll(informed, EVENTUALLY).toEqual([{ menu: 'coffee' }, values[1]]);
  expect(informers.map(({ lists }) => lists)).toEqual([1, 1]);
}

test('one kube-apiserver outlives an undone deletion, the loss of all instances, the loss of all volumes, and a restore', {
  timeout: 600_000,
}, async () => {
  const cluster = await startCluster();
  await cluster.writer.stop();
  const folder = scratch();
  const api = await ApiServer.start(folder, await followKubeadmGuide(cluster, folder));
  const informer = new Informer(api, MAPS);

  // A request that fails while the API server reconnects may have been carried out.
  const send = (method, path, body?, repeated?) =>
    cluster.until(`${method} ${path}`, () => api.call(method, path, body).catch(({ code }) => code === repeated));
  const create = (name, value) => send('POST', MAPS, configMap(name, value), 409);
  const update = (name, value) => send('PUT', `${MAPS}/${name}`, configMap(name, value));
  const list = async (query = '') => valuesOf((await api.call('GET', MAPS + query)).items);
  const expectEverywhere = async (values) => {
    await expect.poll(() => list(), EVENTUALLY).toEqual(values);
    // Version 0 is answered from the API server's cache, with no look at etcd.
    await expect.poll(() => list('?resourceVersion=0'), EVENTUALLY).toEqual(values);
    await expect.poll(() => valuesOf(informer.objects.values()), EVENTUALLY).toEqual(values);
  };

  const { metadata: first } = await create('kept', 'first');
  await create('changed', 'first');
  await create('deleted', 'first');
  await expectEverywhere({ kept: 'first', changed: 'first', deleted: 'first' });
  const watched = [];
  const columns = '--output=custom-columns=NAME:.metadata.name,VALUE:.data.value';
  const kubectl = await api.kubectl('get', 'configmaps', '--watch', '--no-headers', columns);
  createInterface({ input: kubectl.stdout }).on('line', (line) => watched.push(line.split(/\s+/).join('=')));
  await expect.poll(() => watched, EVENTUALLY).toEqual(['changed=first', 'deleted=first', 'kept=first']);

  await undoDeletion(cluster, api);

  // All instances: the same etcd cluster comes back, and watches go on where they were.
  await cluster.fault('kill-instance', ...cluster.before.members);
  expect(await cluster.settled(moved(...cluster.before.members))).toMatchObject({ generation: 1 });
  await update('changed', 'second');
  await expectEverywhere({ kept: 'first', changed: 'second', deleted: 'first' });
  await expect.poll(() => watched.slice(3), EVENTUALLY).toEqual(['changed=second']);
  expect(informer.lists).toBe(1);

  // All volumes: a new generation, from the snapshot and the change log.
  await send('DELETE', `${MAPS}/deleted`, undefined, 404);
  await cluster.shipped();
  await cluster.fault('delete-volume', ...cluster.before.members);
  expect(await cluster.reseeded(2)).toMatchObject({ outcome: 'done', forced: false });
  await create('added', 'third');
  await expectEverywhere({ kept: 'first', changed: 'second', added: 'third' });
  expect(informer.objects.get('kept').metadata.uid).toBe(first.uid);

  // A restore to an earlier moment. No event tells of what it takes away.
  const revision = await cluster.shipped();
  await create('undone', 'fourth');
  const { metadata: undone } = await update('changed', 'fourth');
  await expectEverywhere({ kept: 'first', changed: 'fourth', added: 'third', undone: 'fourth' });
  outputOf(await cluster.cli('reseed', '--to-revision', `${revision}`, '--confirm', 'sandbox'));
  await expectEverywhere({ kept: 'first', changed: 'second', added: 'third' });
  await expect(api.call('GET', `${MAPS}/undone?resourceVersion=0`)).rejects.toMatchObject({ code: 404 });
  const stale = configMap('changed', 'stale', undone.resourceVersion);
  await expect(api.call('PUT', `${MAPS}/changed`, stale)).rejects.toMatchObject({ code: 409 });

  await create('undone', 'fifth');
  await expectEverywhere({ kept: 'first', changed: 'second', added: 'third', undone: 'fifth' });
  expect(api.running).toBe(true);
});
