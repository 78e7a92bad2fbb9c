import { createReadStream } from 'node:fs';
import { join } from 'node:path';
import { MEMBER_FOLDER } from '../agent/disk.ts';
import type { JobContext, Salvaged } from '../agent/ports.ts';
import type { Catalog } from '../backup/catalog.ts';
import { readStamps, writeStamps } from '../backup/database/stamps.ts';
import { saveTo } from '../backup/rebuild.ts';
import { publishSnapshot, readSnapshot, withTrailer } from '../backup/snapshots/snapshot.ts';
import { contentsOfFile, verifyFile } from '../backup/snapshots/snapshot-file.ts';
import { type Manifest, ofGeneration } from '../cluster/model/backup.ts';
import { DamageError, type SalvageJob } from '../cluster/model/job.ts';
import type { AgentSettings } from '../cluster/model/settings.ts';
import { messageOf } from '../common/parse.ts';
import { systemClock } from '../common/system-clock.ts';
import { receivedDatabase, sizeOf } from './member-files.ts';
import { runEtcdutl, ToolError, withPrivateEtcd } from './private-etcd.ts';
import { RaftLog } from './raft-log.ts';
import { withScratch } from './scratch.ts';

interface Work {
  readonly settings: AgentSettings;
  readonly catalog: Catalog;
  readonly jobContext: JobContext;
  readonly job: SalvageJob;
  /** The member's own folder, which is only read. */
  readonly member: string;
}

/**
 * Publishes what a stopped member had committed: its database, and the entries of its Raft log that the database lacks.
 * Every member's log has the same entries, so with `replayTo` they are applied to a backup instead.
 */
export async function salvage(
  settings: AgentSettings,
  catalog: Catalog,
  jobContext: JobContext,
  job: SalvageJob,
): Promise<Salvaged> {
  const work = { settings, catalog, jobContext, job, member: join(jobContext.volume, MEMBER_FOLDER) };
  jobContext.report('reading its log');
  const log = await RaftLog.read(work.member, jobContext.signal);
  // A database that is ahead of its log shows that the log has lost its end. Even a damaged one can mostly tell.
  const own = await contentsOfFile(join(work.member, 'snap', 'db')).catch(() => undefined);
  const end = { ...log.end, whole: log.end.whole && (own?.raftIndex ?? 0) <= log.end.index };
  try {
    const applied = await (job.replayTo === undefined ? fromOwnDatabase(work, log) : fromBackup(work, job.replayTo));
    return { log: { ...end, applied } };
  } catch (error) {
    if (error instanceof DamageError) return { log: end, damage: error.message };
    throw error;
  }
}

/** Returns the last entry that the backup holds. */
async function fromOwnDatabase(work: Work, { snapshots }: RaftLog): Promise<number> {
  const { member, jobContext, job } = work;
  const received = receivedDatabase(member, Math.max(0, ...snapshots.map(({ index }) => index)));
  const database = (await sizeOf(received)) > 0 ? received : join(member, 'snap', 'db');
  const bytes = await sizeOf(database);
  if (bytes === 0) throw new DamageError('its database is missing');
  jobContext.report('verifying its database');
  const { raftIndex } = await verifyFile(database, jobContext.signal);
  const log = await RaftLog.read(member, jobContext.signal, raftIndex);
  const commit = Math.max(raftIndex, log.end.commit);
  const requests = log.requests(raftIndex, commit);
  try {
    if (requests?.length) {
      await withScratch(jobContext, roomFor(bytes, requests), (scratch, guarded) =>
        replay({ ...work, jobContext: guarded }, scratch, database, requests, commit),
      );
      return commit;
    }
  } catch (error) {
    jobContext.signal.throwIfAborted();
    // A failure of S3, or a lack of room, is worth another try.
    if (!(error instanceof ToolError)) throw error;
    // The database is still a true state. The controller sees that it falls short of the log, and has that made up for.
    jobContext.log.warn(`Only the database of ${job.seat} is read: ${messageOf(error)}.`);
  }
  const applied = requests?.length === 0 ? commit : raftIndex;
  await publish(work, database, applied);
  return applied;
}

async function fromBackup(work: Work, to: number): Promise<number> {
  const { catalog, job, jobContext } = work;
  // A private etcd numbers its entries anew, so the index in a file that one has made says nothing of the generation's.
  const backups = ofGeneration(await catalog.manifests(), job.generation).filter(
    ({ damage, differs, reason, survivor, raftIndex }) =>
      !damage && !differs && reason !== 'reseed' && (!survivor || raftIndex !== undefined),
  );
  let failure = 'there is no backup to apply it to';
  for (const backup of backups) {
    const applied = await replayOnto(work, backup, to).catch((error: unknown) => {
      if (!(error instanceof DamageError)) throw error;
      jobContext.log.warn(`Backup ${backup.id} is damaged: ${error.message}.`);
      failure = 'every backup that it could be applied to is damaged';
    });
    if (applied === 'gap') throw new DamageError(`it does not reach back to backup ${backup.id}`);
    if (applied !== undefined) return applied;
  }
  throw new DamageError(failure);
}

function replayOnto(work: Work, backup: Manifest, to: number): Promise<number | 'gap'> {
  const { catalog, member } = work;
  return withScratch(work.jobContext, 2 * backup.bytes, async (scratch, jobContext) => {
    const { signal } = jobContext;
    jobContext.report(`reading backup ${backup.id}`);
    const database = join(scratch, 'base.db');
    const chunks = readSnapshot(catalog.objects, catalog.snapshotKey(backup.id), backup);
    await saveTo(database, chunks, signal);
    const { raftIndex } = await verifyFile(database, signal);
    const from = backup.raftIndex ?? raftIndex;
    const requests = (await RaftLog.read(member, signal, from)).requests(from, to);
    if (!requests) return 'gap';
    await replay({ ...work, jobContext }, scratch, database, requests, Math.max(from, to));
    return Math.max(from, to);
  });
}

/** etcd itself applies the requests, as the only member of a new cluster whose log they are. */
async function replay(work: Work, scratch: string, database: string, requests: Buffer[], to: number): Promise<void> {
  const { jobContext, settings } = work;
  jobContext.report('applying its log');
  const data = join(scratch, 'data');
  await runEtcdutl(jobContext, ['snapshot', 'restore', database, `--data-dir=${data}`, '--skip-hash-check']);
  const log = await RaftLog.read(join(data, 'member'), jobContext.signal);
  const last = log.end.index + requests.length;
  await log.append(requests);
  // It serves only once it has applied them all.
  await withPrivateEtcd(jobContext, settings.timers.jobStep, { 'data-dir': data }, async () => undefined);
  const result = join(data, 'member', 'snap', 'db');
  if ((await contentsOfFile(result)).raftIndex < last) throw new Error('etcd ended before it had stored the whole log');
  // Being alone, it raises the versions to its own. In an upgrade, the etcd that restores may be an earlier one.
  await writeStamps(result, await readStamps(database));
  await publish(work, result, to);
}

async function publish({ catalog, jobContext, job }: Work, database: string, raftIndex: number): Promise<void> {
  jobContext.report('publishing it');
  const chunks = withTrailer(createReadStream(database, { highWaterMark: 1 << 20, signal: jobContext.signal }));
  const { generation, seat: survivor, differs } = job;
  const occasion = {
    generation,
    reason: 'survivor',
    survivor,
    differs,
    raftIndex,
    etcdVersion: jobContext.etcdVersion,
  };
  await publishSnapshot(catalog, systemClock, occasion, chunks);
}

/** Each request is written to the log, and again to the database. */
function roomFor(bytes: number, requests: readonly Buffer[]): number {
  return requests.reduce((sum, { length }) => sum + 2 * length, bytes);
}
