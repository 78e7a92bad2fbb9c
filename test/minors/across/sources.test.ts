import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { answer } from '../../../lib/admin/admin.ts';
import { reseed as reseedCommand } from '../../../lib/cli/reseed.ts';
import { emptyRecord } from '../../../lib/cluster/model/record.ts';
import { parseSettings, softwareOf } from '../../../lib/cluster/model/settings.ts';
import { unobservedStatus } from '../../../lib/cluster/status/status.ts';
import { randomHex } from '../../../lib/common/random.ts';
import { systemClock } from '../../../lib/common/system-clock.ts';
import { plantSeed } from '../../../lib/deploy/inheritance.ts';
import { runBuild } from '../../../lib/drill/restore-aside.ts';
import { poll } from '../../../lib/sandbox/poll.ts';
import { memoryCatalog, valuesOf } from '../../integration/support.ts';
import { MemoryTable } from '../../simulation/memory.ts';
import { etcdOf, MINORS } from '../../support/etcd-minors.ts';
import { GENERATION, LoneEtcd } from '../../support/lone-etcd.ts';
import { SETTINGS } from '../../support/settings.ts';

// Which minor version restores whose snapshots, and who refuses the rest.

const OPEN = { ...GENERATION, clusterId: 'c', founderId: 'f' };
const folder = mkdtempSync(join(tmpdir(), 'warden-sources-'));
const of = {};

beforeAll(async () => {
  for (const minor of MINORS) {
    const { folder: tools, version } = await etcdOf(minor);
    const lone = await LoneEtcd.start(mkdtempSync(join(folder, minor)), { tools });
    const { catalog, contents } = memoryCatalog();
    of[minor] = { lone, version, catalog, contents };
    await lone.client.put('writer').value(minor);
    await catalog.addGeneration(OPEN, 0);
    of[minor].backup = await poll('etcd to decide on its version', 60_000, async () => {
      const backup = await lone.backUp(catalog);
      return backup.clusterVersion === minor && (backup.storageVersion ?? '3.5') === minor && backup;
    });
  }
}, 120_000);

afterAll(async () => {
  for (const minor of MINORS) await of[minor]?.lone.close();
  rmSync(folder, { recursive: true, force: true });
});

function restore(reader, writer, etcdVersion) {
  const { catalog, backup } = of[writer];
  const lone = Object.assign(of[reader].lone, { etcdVersion });
  return lone.restored(catalog, { kind: 'backup', backup }, valuesOf);
}

const pairs = MINORS.flatMap((reader) => MINORS.map((writer) => [reader, writer]));

test.each(pairs.filter(([reader, writer]) => reader > writer))(
  '%s restores a snapshot of %s',
  async (reader, writer) => {
    expect(await restore(reader, writer, of[reader].version)).toEqual({ writer });
  },
);

test('etcd 3.6 itself does not start on a snapshot of 3.7', async () => {
  await expect(restore('3.6', '3.7', undefined)).rejects.toThrow(/not supported/);
});

test.each(['3.6', '3.7'])(
  'etcd 3.5 itself starts on a snapshot of %s, whose storage version it leaves as it is',
  async (writer) => {
    const { catalog, backup } = of[writer];
    const lone = Object.assign(of['3.5'].lone, { etcdVersion: undefined });
    const first = await lone.restored(catalog, { kind: 'backup', backup }, (_, restored) => restored.backup);
    expect(first.storageVersion).toBe(writer);
  },
);

const settingsOn = (minor) =>
  parseSettings(JSON.stringify({ ...SETTINGS, etcd: { version: of[minor].version, archives: {} } }));

/** A cluster on one version whose stack names `wanted`. Every bucket holds the writer's backups. */
async function reseed({ base, wanted = base, writer, quorum = 'held' }, fields) {
  const table = new MemoryTable('test');
  const lineup = { base: softwareOf(settingsOn(base)), proven: true, wanted: softwareOf(settingsOn(wanted)) };
  const status = { ...unobservedStatus('test', 3), quorum };
  const record = { ...emptyRecord('test'), generation: { ...OPEN, state: 'open' }, lineup, status };
  table.items.set('record', JSON.stringify(record));
  const { catalog } = of[writer];
  const bucket = () => catalog.objects;
  const ports = { store: table.store, catalog, bucket, undeleted: bucket, clock: systemClock, random: randomHex };
  const reply = await answer(settingsOn(wanted), ports as never, { action: 'reseed', confirm: 'test', ...fields });
  return { ...reply, stored: (await table.store.readInbox()).request !== undefined };
}

describe.each(pairs.filter(([reader, writer]) => reader < writer))('on %s, a snapshot of %s', (base, writer) => {
  const refusal = () => `the source holds data of etcd ${writer}, which etcd ${of[base].version} cannot read`;
  const fileUrl = () => `s3://other/${of[writer].catalog.snapshotKey(of[writer].backup.id)}`;

  test('is refused by the agent', async () => {
    await expect(restore(base, writer, of[base].version)).rejects.toMatchObject({ needs: writer });
  });

  test('is refused by admin, wherever it is from, and whatever its manifest says', async () => {
    const { backup, catalog, contents } = of[writer];
    const { etcdVersion, clusterVersion, storageVersion, ...released } = backup;
    for (const manifest of [released, backup]) {
      contents.get(catalog.manifestKey(backup.id)).body = Buffer.from(JSON.stringify(manifest));
      for (const from of ['latest', backup.id, fileUrl(), 's3://other/test/']) {
        const refused = await reseed({ base, writer }, { from });
        expect(refused, from).toEqual({ ok: false, error: expect.stringContaining(refusal()), stored: false });
        const { reseed: preview } = await reseed({ base, writer }, { from, dryRun: true });
        expect(preview.notes.join(), from).toContain(`would be refused: ${refusal()}`);
      }
    }
  });

  test("is refused as a local file: in the preview by the CLI's word, and then by the upload itself", async () => {
    const { backup, catalog } = of[writer];
    const [from, body] = [join(folder, 'local.db'), await catalog.objects.get(catalog.snapshotKey(backup.id))];
    writeFileSync(from, body);
    let asked: { payload: { from: string; file: object }; notes: string[] };
    const admin = async (_action, payload) => {
      const reply = await reseed({ base, writer }, payload);
      asked = { payload, notes: reply.reseed.notes };
      return reply;
    };
    await reseedCommand(admin as never, 'test', { from, dryRun: true });
    expect(asked.notes.join()).toContain(`would be refused: ${refusal()}`);

    await catalog.objects.put(catalog.keyIn('uploads', backup.sha256), body);
    const file = { ...asked.payload.file, versions: undefined };
    const refused = await reseed({ base, writer }, { from: asked.payload.from, file });
    expect(refused).toEqual({ ok: false, error: expect.stringContaining(refusal()), stored: false });
  });

  test('fails a drill, which says why', async () => {
    const [{ backup, catalog }, { lone, version }] = [of[writer], of[base]];
    const install = async () => ({ folder: lone.tools, version });
    const log = { info: () => undefined };
    const ports = { catalog, install, folder: join(lone.folder, 'drill'), clock: systemClock, log };
    const order = { backup, toRevision: backup.revision, compactTo: 0, release: { version, archives: {} } };
    const result = await runBuild(lone.settings, ports as never, order);
    expect(result).toMatchObject({ code: 'too-new', error: expect.stringContaining(refusal()) });
  });

  test('is refused as an initial seed', async () => {
    const { catalog, contents } = memoryCatalog();
    const bucket = () => of[writer].catalog.objects;
    const ports = { catalog, bucket, undeleted: bucket, cloud: { volumes: async () => [] }, clock: systemClock };
    for (const Url of [fileUrl(), 's3://other/test/'])
      await expect(plantSeed(settingsOn(base), ports as never, { Url, BareDb: false })).rejects.toThrow(refusal());
    expect(contents.size).toBe(0);
  });
});

test('admin goes by the release that the reseed will run', async () => {
  const fields = { from: of['3.6'].backup.id };
  const ignored = await reseed({ base: '3.6', wanted: '3.5', writer: '3.6' }, fields);
  expect(ignored.stored).toBe(true);
  expect(ignored.reseed.notes.join()).toContain(`The new generation runs etcd ${of['3.6'].version}`);
  const rolling = { base: '3.5', wanted: '3.6', writer: '3.6' };
  expect((await reseed(rolling, fields)).error).toMatch(/runs etcd 3.5.\d+ until 3.6.\d+ is rolled out/);
  expect((await reseed({ ...rolling, quorum: 'lost' }, fields)).stored).toBe(true);
});

// The controller could not cancel this one: it looks for the cluster's version at most one behind the member's.
test('a snapshot from the middle of a downgrade to 3.5 gives a cluster of 3.7 that has no downgrade', async () => {
  const lone = await LoneEtcd.start(mkdtempSync(join(folder, 'midway')), { tools: of['3.6'].lone.tools });
  onTestFinished(() => lone.close());
  const { catalog } = memoryCatalog();
  const backUpAt = (minor) =>
    poll(`the cluster's version to be ${minor}`, 60_000, async () => {
      const backup = await lone.backUp(catalog);
      return backup.clusterVersion === minor && backup;
    });
  await lone.client.put('writer').value('midway');
  await backUpAt('3.6');
  await lone.client.maintenance.downgrade({ action: 'Enable', version: '3.5' });
  const backup = await backUpAt('3.5');
  const values = await of['3.7'].lone.restored(catalog, { kind: 'backup', backup }, async (client) => {
    // etcd accepts this only at version 3.7, and with no downgrade enabled.
    const validate = () => client.maintenance.downgrade({ action: 'Validate', version: '3.6' }).catch(() => false);
    await poll('etcd to raise its version', 60_000, validate);
    return valuesOf(client);
  });
  expect(values).toEqual({ writer: 'midway' });
});
