import { readdir, readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { compareVersions } from 'compare-versions';
import { unless } from '../agent/folder.ts';
import { withTree } from '../backup/database/file.ts';
import { verifyFile } from '../backup/snapshots/snapshot-file.ts';
import { DamageError } from '../cluster/model/job.ts';
import { type Point, RaftLog } from './raft-log.ts';
import { crc32c, decodeMessage } from './wal.ts';

/** From this release on, etcd is giving up its `.snap` files, so their absence proves nothing. */
const SNAP_FILES_UNTIL = '3.7.0-0';
/** From this release on, a member may apply what its peers have stored, so a crash may leave its database ahead of its log. */
const LOG_FIRST_UNTIL = '3.6.0-0';

/**
 * Why etcd of this version cannot run on the files of a stopped member, if they are the reason. What etcd mends or does
 * without is no damage. A file that cannot be read is an error, and not a verdict.
 */
export async function findDamage(member: string, version: string, signal: AbortSignal): Promise<string | undefined> {
  const log = await RaftLog.read(member, signal);
  if (log.fault) return `its write-ahead log: ${log.fault}`;
  const { index: last } = log.end;
  if (log.commit > last) return `its write-ahead log ends at entry ${last}, and ${log.commit} were committed`;

  const needsFile = compareVersions(version, SNAP_FILES_UNTIL) < 0;
  const snapshots = needsFile ? await withSoundFile(member, log.snapshots) : log.snapshots;
  const from = Math.max(0, ...snapshots.map(({ index }) => index));
  if (from < log.start.index) {
    const start = needsFile ? 'sound .snap file' : 'snapshot that it records';
    return `its write-ahead log begins after entry ${log.start.index}, and no ${start} leads there`;
  }

  try {
    let database = join(member, 'snap', 'db');
    let applied = await indexOf(database, signal);
    if (applied < from) {
      database = receivedDatabase(member, from);
      if (!(await sizeOf(database)))
        return `its database ends at entry ${applied}, and its snapshot is of entry ${from}`;
      applied = await indexOf(database, signal);
    }
    // etcd stores an entry before it applies it. With this log, the member would go back on what it told the leader.
    const behind = applied > last && (compareVersions(version, LOG_FIRST_UNTIL) < 0 || (await isAlone(database)));
    return behind ? `its write-ahead log ends at entry ${last}, and its database at ${applied}` : undefined;
  } catch (error) {
    if (error instanceof DamageError) return `its database: ${error.message}`;
    throw error;
  }
}

/** Where a database that the leader sent waits, until it takes the place of the member's own. */
export function receivedDatabase(member: string, index: number): string {
  return join(member, 'snap', `${index.toString(16).padStart(16, '0')}.snap.db`);
}

export async function sizeOf(path: string): Promise<number> {
  return (await stat(path).catch(unless('ENOENT', undefined)))?.size ?? 0;
}

/** Nobody sends such a member what its log lacks. etcd then ignores each new entry that the database seems to have. */
async function isAlone(database: string): Promise<boolean> {
  return (await withTree(database, 'r', (tree) => Array.fromAsync(tree.entries('members')))).length === 1;
}

/** In an empty file etcd makes a new database. */
async function indexOf(database: string, signal: AbortSignal): Promise<number> {
  return (await sizeOf(database)) === 0 ? 0 : (await verifyFile(database, signal)).raftIndex;
}

/** etcd passes over a `.snap` file that is damaged, or that its log does not record. */
async function withSoundFile(member: string, snapshots: readonly Point[]): Promise<Point[]> {
  const found: Point[] = [];
  for (const name of await readdir(join(member, 'snap')).catch(unless('ENOENT', []))) {
    const file = name.endsWith('.snap') ? decodeMessage(await readFile(join(member, 'snap', name))) : undefined;
    const content = file && file.number(1) === crc32c(file.bytes(2)) ? decodeMessage(file.bytes(2)) : undefined;
    const metadata = content && decodeMessage(content.bytes(2));
    found.push(...snapshots.filter(({ index, term }) => index === metadata?.number(2) && term === metadata.number(3)));
  }
  return found;
}
