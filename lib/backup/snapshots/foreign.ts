import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { DataVersions } from '../../cluster/model/data-versions.ts';
import { DamageError } from '../../cluster/model/job.ts';
import { messageOf } from '../../common/parse.ts';
import { BACKUP_ID, type Catalog } from '../catalog.ts';
import { type Access, readAccess, readContents, UnknownStorageError } from '../database/contents.ts';
import { withTree } from '../database/file.ts';
import { download, type Objects, type Undeleted } from '../objects.ts';
import { measureLiveBytes } from '../rebuild.ts';
import { importFile, type SnapshotFile } from './snapshot-file.ts';

export interface Buckets {
  readonly catalog: Catalog;
  bucket(name: string): Objects;
  readonly undeleted: Undeleted;
}

type Work<T> = (path: string, found: SnapshotFile) => Promise<T>;

/** Runs `work` on a file from elsewhere, unpacked and verified in a temporary folder. */
export async function withImportedFile<T>(
  chunks: AsyncIterable<Buffer>,
  { name, bare }: { name: string; bare: boolean },
  work: Work<T>,
): Promise<T> {
  return withTemporaryFile(async (path) => {
    const found = await importFile(chunks, path, bare).catch((error: unknown) => {
      const refused = error instanceof DamageError || error instanceof UnknownStorageError;
      throw refused ? new Error(`${name} cannot be restored: ${error.message}.`) : error;
    });
    return work(path, found);
  });
}

/** `work` gets a path for a database, in a folder that is deleted afterwards. */
export async function withTemporaryFile<T>(work: (path: string) => Promise<T>): Promise<T> {
  const folder = await mkdtemp(join(tmpdir(), 'etcd-warden-'));
  try {
    return await work(join(folder, 'snapshot.db'));
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

/** What a reseed's preview needs to know of a file. */
export function survey(path: string): Promise<{ liveBytes: number; access: Access; versions: DataVersions }> {
  return withTree(path, 'r', async (tree) => ({
    liveBytes: await measureLiveBytes(tree, path),
    access: await readAccess(tree),
    versions: (await readContents(tree)).versions,
  }));
}

/** The same, for an S3 URL or an upload. */
export async function withForeignFile<T>(
  { catalog, bucket, undeleted }: Buckets,
  file: { from: string; name: string; bare: boolean },
  work: Work<T>,
): Promise<T> {
  const { from } = file;
  const upload = /^upload:([0-9a-f]{64})$/.exec(from)?.[1];
  const [, name, key = ''] = /^s3:\/\/([a-z0-9][a-z0-9.-]+)\/(.*[^/])$/.exec(from) ?? [];
  if (!upload && !name)
    throw new Error(
      `${from} does not name one file. An S3 URL is s3://BUCKET/KEY, or s3://BUCKET/CLUSTER/ for a folder of backups`,
    );
  // Any other file may have been written over on purpose.
  const isBackup = BACKUP_ID.test(/\/snapshots\/([^/]+)\.db$/.exec(key)?.[1] ?? '');
  const open = (it: string): ReturnType<Undeleted> =>
    isBackup ? undeleted(it, { warn: () => undefined }) : bucket(it);
  const opened = name ? download(open(name), key) : download(catalog.objects, catalog.keyIn('uploads', upload));
  const hint = name && !key.includes('.') ? '. The URL of a folder of backups ends with a slash' : '';
  const chunks = await opened.catch((error: unknown) => {
    throw new Error(
      `${from} cannot be read. Outside the cluster's own folder, the stack needs allowReseedFrom: ${messageOf(error)}${hint}`,
    );
  });
  if (!chunks) throw new Error(`${from} does not exist${hint}`);
  return withImportedFile(chunks, file, work);
}
