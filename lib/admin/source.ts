import { createReadStream } from 'node:fs';
import { caveatsOf, NO_ACCESS } from '../backup/caveats.ts';
import { ShortLogError } from '../backup/change-log/log-reader.ts';
import { readAccess } from '../backup/database/contents.ts';
import { withTree } from '../backup/database/file.ts';
import { rebuild } from '../backup/rebuild.ts';
import { survey, withForeignFile, withTemporaryFile } from '../backup/snapshots/foreign.ts';
import { Digest, verified } from '../backup/snapshots/snapshot.ts';
import { contentsOfFile } from '../backup/snapshots/snapshot-file.ts';
import { type Backup, ofGeneration } from '../cluster/model/backup.ts';
import type { DataVersions } from '../cluster/model/data-versions.ts';
import { DamageError } from '../cluster/model/job.ts';
import type { ClusterRecord } from '../cluster/model/record.ts';
import type { Settings } from '../cluster/model/settings.ts';
import type { Reach, Source } from '../cluster/model/source.ts';
import { type ReseedPayload, UPLOAD_SCHEME } from './api.ts';
import { isFolderUrl, withCopiedState } from './from-copy.ts';
import type { AdminPorts } from './ports.ts';
import { findBackup } from './restorable.ts';
import { findTarget } from './target.ts';
import { parseTime } from './time.ts';

/** A source whose every byte has been checked, and what was found damaged on the way to it. */
export interface Resolved {
  readonly found?: {
    readonly source: Source;
    readonly reach: Reach;
    readonly liveBytes: number | undefined;
    readonly versions?: DataVersions;
  };
  readonly notes: string[];
}

/** "latest" with no target leaves the choice to the controller, which can see the volumes. */
export function wantsLatest({ from, toRevision, toTime }: ReseedPayload): boolean {
  return from === 'latest' && toRevision === undefined && toTime === undefined;
}

/** Only for "latest" may nothing be found. With `keep`, a file from elsewhere is copied into the bucket. */
export async function resolveSource(
  settings: Settings,
  ports: AdminPorts,
  record: ClusterRecord,
  payload: ReseedPayload,
  keep: boolean,
): Promise<Resolved> {
  const { from, toRevision, toTime, bareDb, copiedBefore } = payload;
  const foreign = from.startsWith('s3://') || from.startsWith(UPLOAD_SCHEME);
  const moment = toRevision
    ? { revision: toRevision }
    : toTime !== undefined && { time: parseTime(toTime, ports.clock.now()) };
  if (toRevision && toTime !== undefined) throw new Error('Give a revision or a time, not both');
  if (isFolderUrl(from) && !bareDb) return importCopy(settings, ports, payload, keep);
  if (copiedBefore !== undefined) throw new Error('Only s3://BUCKET/CLUSTER/ can be read as it was before a time');
  if (moment && (foreign || from === 'empty'))
    throw new Error('Only a backup of this cluster can be restored to a revision or a time');
  if (bareDb && (!foreign || isFolderUrl(from)))
    throw new Error('Only a file or an S3 URL of one can be a bare database');
  if (from === 'empty') {
    const source = { kind: 'empty' } as const;
    const notes = await caveatsOf(ports.catalog, source, NO_ACCESS);
    return { found: { source, reach: { revision: 0 }, liveBytes: 0 }, notes };
  }
  if (foreign) return importSource(ports, payload, keep);

  const backups = await ports.catalog.backups(record.generation);
  if (wantsLatest(payload))
    return firstGood(ports, soundFirst(ofGeneration(backups, { token: record.generation?.token ?? '' })));
  const named = from === 'latest' ? undefined : findBackup(backups, from);
  const target = moment ? await findTarget(settings, ports, record, moment, named) : undefined;
  const bases = target?.bases.filter(({ id }) => !named || id === named.id) ?? (named ? [named] : []);
  if (bases.length === 0)
    throw new Error(`The change log does not lead from backup ${from} to revision ${target?.revision}`);
  const resolved = await firstGood(ports, bases, target?.revision ?? named?.revision);
  if (!resolved.found) throw new Error(resolved.notes.join('. '));
  return resolved;
}

async function firstGood({ catalog }: AdminPorts, backups: readonly Backup[], toRevision?: number): Promise<Resolved> {
  const notes: string[] = [];
  for (const backup of backups) {
    try {
      if (backup.damage) throw new DamageError(backup.damage);
      return await withTemporaryFile(async (path) => {
        const { liveBytes, ...reach } = await rebuild(catalog, { backup, toRevision, path, measureOnly: true });
        const source = { kind: 'backup', backup, toRevision } as const;
        if (reach.fault) notes.push(`The change log ends early: ${reach.fault}`);
        notes.push(...reach.notes, ...(await caveatsOf(catalog, source, await withTree(path, 'r', readAccess))));
        const { versions } = await contentsOfFile(path);
        return { found: { source, reach, liveBytes, versions }, notes };
      });
    } catch (error) {
      // An older backup would need these same segments, so this is final.
      if (error instanceof ShortLogError)
        throw new Error(`Revision ${toRevision} cannot be restored: ${error.message}`);
      if (!(error instanceof DamageError)) throw error;
      notes.push(`Backup ${backup.id} is damaged: ${error.message}`);
    }
  }
  return { notes };
}

async function importSource(
  ports: AdminPorts,
  { from, bareDb, file }: ReseedPayload,
  keep: boolean,
): Promise<Resolved> {
  const { catalog, random } = ports;
  const uploaded = from.startsWith(UPLOAD_SCHEME);
  const [id, name] = [random(), (uploaded && file?.name) || from];
  const { revision, bytes, sha256, liveBytes, access, versions } =
    uploaded && file && !keep
      ? { ...file, bytes: 0, sha256: '' }
      : await withForeignFile(ports, { from, name, bare: bareDb }, async (path, found) => {
          if (keep) await catalog.objects.upload(catalog.keyIn('imports', `${id}.db`), createReadStream(path));
          return { ...found, ...(await survey(path)) };
        });
  const source = { kind: 'import', id, name, revision, bytes, sha256 } as const;
  return {
    found: { source, reach: { revision }, liveBytes, versions },
    notes: await caveatsOf(catalog, source, access),
  };
}

function importCopy(
  settings: Settings,
  ports: AdminPorts,
  { from, toRevision, toTime, copiedBefore: before }: ReseedPayload,
  keep: boolean,
): Promise<Resolved> {
  const { catalog, clock, random } = ports;
  const copiedBefore = before === undefined ? undefined : parseTime(before, clock.now());
  const order = { from, toRevision, toTime, copiedBefore };
  return withCopiedState(settings, ports, order, async (path, { backup, revision, asOf, highest, notes }) => {
    const { liveBytes, access, versions } = await survey(path);
    const [id, digest] = [random(), new Digest()];
    if (keep)
      await catalog.objects.upload(catalog.keyIn('imports', `${id}.db`), verified(createReadStream(path), digest));
    const name = `backup ${backup.id}${revision > backup.revision ? ' and its change log' : ''} in ${from}`;
    const file = { id, name, revision, bytes: digest.bytes, sha256: digest.trailer ?? '' };
    const source = { kind: 'import', ...file, copy: { highest, asOf, notes } } as const;
    const caveats = await caveatsOf(catalog, source, access);
    return { found: { source, reach: { revision }, liveBytes, versions }, notes: [...notes, ...caveats] };
  });
}

/** A volume that was known to differ from the majority's is the last resort. */
function soundFirst(backups: readonly Backup[]): Backup[] {
  return backups.toSorted((a, b) => Number(a.differs === true) - Number(b.differs === true));
}
