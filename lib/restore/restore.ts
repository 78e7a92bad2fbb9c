import { createReadStream } from 'node:fs';
import { rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { Etcd3 } from 'etcd3';
import { STAGED_FOLDER } from '../agent/disk.ts';
import type { JobContext } from '../agent/ports.ts';
import type { Catalog } from '../backup/catalog.ts';
import { caveatsOf } from '../backup/caveats.ts';
import { readAccess, readContents } from '../backup/database/contents.ts';
import { Editor } from '../backup/database/editor.ts';
import { withTree } from '../backup/database/file.ts';
import { type Leases, readLeases, writeLeases } from '../backup/database/leases.ts';
import { dropDowngrade } from '../backup/database/stamps.ts';
import { type Rebuilt, rebuild, saveTo } from '../backup/rebuild.ts';
import { publishSnapshot, readSnapshot, withTrailer } from '../backup/snapshots/snapshot.ts';
import { minorNeededBy } from '../cluster/model/data-versions.ts';
import { type Restored, type RestoreJob, TooNewError } from '../cluster/model/job.ts';
import { type AgentSettings, urlOf } from '../cluster/model/settings.ts';
import { quotaOf } from '../cluster/model/software.ts';
import type { Source } from '../cluster/model/source.ts';
import { systemClock } from '../common/system-clock.ts';
import { refusalOf, toHex } from '../etcd/connection.ts';
import { streamSnapshot } from '../etcd/maintenance.ts';
import { runEtcdutl, withPrivateEtcd } from './private-etcd.ts';
import { syncFolder, withScratch } from './scratch.ts';

/** The log has no compactions, and the quota counts the whole file. From this share of it on, the history is dropped. */
const NEAR_QUOTA = 0.7;
const HISTORY_BYTES = 512 * 1024 * 1024;
/** The TTL of every lease while its owner cannot reach the etcd that holds it. */
const YEAR = 365 * 24 * 3600;

/** Leaves the new generation's data in the staging folder, whole and synced, and its first backup in the bucket. */
export async function restore(
  settings: AgentSettings,
  catalog: Catalog,
  outer: JobContext,
  job: RestoreJob,
): Promise<Restored> {
  const { source, generation, floor, seat } = job;
  const staged = join(outer.volume, STAGED_FOLDER);
  await rm(staged, { recursive: true, force: true });
  const bytes = source.kind === 'backup' ? source.backup.bytes : source.kind === 'import' ? source.bytes : 0;

  return withScratch(outer, 2 * bytes, async (scratch, jobContext) => {
    jobContext.report('reading the source');
    const snapshot = join(scratch, 'snapshot.db');
    const { liveBytes: _, ...reach } = await fetchSource(settings, catalog, jobContext, source, snapshot);
    const [{ lastEntry, versions }, access, leases] = await withTree(snapshot, 'r', (tree) =>
      Promise.all([readContents(tree), readAccess(tree), readLeases(tree)]),
    );
    const { etcdVersion } = jobContext;
    const needs = etcdVersion && minorNeededBy(versions, etcdVersion);
    if (needs) throw new TooNewError(needs, etcdVersion);
    // The bucket is read while etcd's programs work.
    const caveats = caveatsOf(catalog, source, access);
    await suspendLeases(snapshot, leases);
    await dropDowngrade(snapshot);

    jobContext.report('restoring the snapshot');
    const data = join(scratch, 'data');
    const peerUrl = urlOf(job.address, settings.ports.peer);
    await runEtcdutl(jobContext, [
      ...['snapshot', 'restore', snapshot, `--data-dir=${data}`, `--name=${seat}`],
      ...[`--initial-cluster=${seat}=${peerUrl}`, `--initial-advertise-peer-urls=${peerUrl}`],
      `--initial-cluster-token=${generation.token}`,
      // The hash was checked on the way in.
      ...[`--bump-revision=${floor - lastEntry}`, '--mark-compacted', '--skip-hash-check'],
    ]);
    await rm(snapshot);

    jobContext.report('starting etcd on it');
    const flags = { name: seat, 'data-dir': data };
    const ids = await withPrivateEtcd(jobContext, settings.timers.jobStep, flags, (client) =>
      makeWritable(client, job),
    );

    // They compare with the newest backup, which must not be this restore's own.
    const notes = [...reach.notes, ...(await caveats)];
    jobContext.report('publishing the first backup');
    const database = join(data, 'member', 'snap', 'db');
    await setLeases(database, leases);
    const chunks = withTrailer(createReadStream(database, { highWaterMark: 1 << 20, signal: jobContext.signal }));
    const backup = await publishSnapshot(catalog, systemClock, { generation, reason: 'reseed', etcdVersion }, chunks);
    // This is the proof that the bump held, and that nothing has changed a key.
    if (backup.revision !== floor)
      throw new Error(`the restored data is at revision ${backup.revision}, and should be at ${floor}`);
    await syncFolder(data);
    await rename(data, staged);
    return { ...reach, ...ids, notes, backup };
  });
}

export function suspendLeases(path: string, leases: Leases): Promise<void> {
  return setLeases(path, new Map(Array.from(leases, ([id]) => [id, YEAR])));
}

function setLeases(path: string, leases: Leases): Promise<void> {
  return withTree(path, 'r+', async (tree, descriptor) => {
    const editor = new Editor(tree, descriptor);
    writeLeases(editor, leases);
    editor.commit();
  });
}

/** A snapshot carries its cluster's alarms, and each of them refuses writes. */
export async function clearAlarms({ maintenance }: Etcd3): Promise<void> {
  const { alarms } = await maintenance.alarm({ action: 'Get' });
  for (const { memberID, alarm } of alarms) await maintenance.alarm({ action: 'Deactivate', memberID, alarm });
}

/** etcd may have begun this compaction when it started. It refuses a second one, but only once the first is done. */
export async function compactTo({ kv }: Etcd3, revision: number): Promise<void> {
  await kv.compact({ revision, physical: true }).catch((error: unknown) => {
    if (!refusalOf(error)?.includes('has been compacted')) throw error;
  });
}

async function makeWritable(
  client: Etcd3,
  { floor, quotaBytes = quotaOf(undefined) }: RestoreJob,
): Promise<Pick<Restored, 'clusterId' | 'founderId'>> {
  const { maintenance } = client;
  await clearAlarms(client);
  const { header, dbSize } = await maintenance.status();
  if (Number(dbSize) >= NEAR_QUOTA * quotaBytes) {
    await compactTo(client, floor);
    await maintenance.defragment();
  }
  return { clusterId: toHex(header.cluster_id), founderId: toHex(header.member_id) };
}

async function fetchSource(
  { timers }: AgentSettings,
  catalog: Catalog,
  jobContext: JobContext,
  source: Source,
  path: string,
): Promise<Rebuilt> {
  const { signal, report } = jobContext;
  if (source.kind === 'backup') {
    const { backup, toRevision } = source;
    // The bump ends the history anyway, and a long log must not need a larger volume.
    const mostHistoryBytes = Math.max(backup.bytes, HISTORY_BYTES);
    return rebuild(catalog, { backup, toRevision, path, mostHistoryBytes, signal, report });
  }
  if (source.kind === 'import') {
    await saveTo(path, readSnapshot(catalog.objects, catalog.keyIn('imports', `${source.id}.db`), source), signal);
    return { revision: source.revision, notes: [] };
  }
  // Only a restore can bump the revision, so even an empty cluster starts from a snapshot.
  await withPrivateEtcd(jobContext, timers.jobStep, { 'data-dir': `${path}.empty` }, (client) =>
    saveTo(path, streamSnapshot(client, timers.streamStall), signal),
  );
  return { revision: 0, notes: [] };
}
