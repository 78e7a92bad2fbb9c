import { createHash } from 'node:crypto';
import type { Manifest } from '../../cluster/model/backup.ts';
import { DamageError } from '../../cluster/model/job.ts';
import type { Clock } from '../../common/runtime.ts';
import type { Catalog } from '../catalog.ts';
import { TreeCheck } from '../database/check.ts';
import { readContents } from '../database/contents.ts';
import { Tree } from '../database/tree.ts';
import { download, type Objects } from '../objects.ts';

/** A snapshot is etcd's database followed by its SHA-256. */
export const TRAILER = 32;

/** Hashes a stream but for its last 32 bytes, which it keeps. */
export class Digest {
  bytes = 0;
  readonly #hash = createHash('sha256');
  #tail: Buffer = Buffer.alloc(0);

  add(chunk: Buffer): void {
    this.bytes += chunk.length;
    if (chunk.length >= TRAILER) this.#hash.update(this.#tail);
    const rest = chunk.length >= TRAILER ? chunk : Buffer.concat([this.#tail, chunk]);
    this.#hash.update(rest.subarray(0, -TRAILER));
    this.#tail = Buffer.from(rest.subarray(-TRAILER));
  }

  /** The hash, if the stream has ended in it. */
  get trailer(): string | undefined {
    const hash = this.#hash.copy().digest();
    return hash.equals(this.#tail) ? hash.toString('hex') : undefined;
  }

  /** The trailer that the whole stream would need. */
  get ofAll(): Buffer {
    return this.#hash.copy().update(this.#tail).digest();
  }
}

/** Passes a snapshot on, and fails at its end unless it is whole. etcd hashes damaged pages too, so its tree is walked. */
export async function* verified(chunks: AsyncIterable<Buffer>, digest: Digest = new Digest()): AsyncGenerator<Buffer> {
  const check = new TreeCheck();
  for await (const chunk of chunks) {
    digest.add(chunk);
    check.add(chunk);
    yield chunk;
  }
  if (!digest.trailer) throw new DamageError('its content does not match its SHA-256');
  check.finish();
}

/** A stored snapshot, of which only the pages that are asked for are fetched. */
export function openStored(objects: Objects, key: string, bytes: number): Promise<Tree> {
  return Tree.open(async (start, length) => {
    const piece = await objects.get(key, { start, length });
    if (!piece) throw new DamageError('its snapshot is missing');
    return piece;
  }, bytes - TRAILER);
}

/** Makes a snapshot of a bare database. */
export async function* withTrailer(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const hash = createHash('sha256');
  for await (const chunk of chunks) {
    hash.update(chunk);
    yield chunk;
  }
  yield hash.digest();
}

/** A stored snapshot. It fails at its end unless it is the one that is expected. */
export async function* readSnapshot(
  objects: Objects,
  key: string,
  expected: { bytes: number; sha256: string },
): AsyncGenerator<Buffer> {
  const chunks = await download(objects, key);
  if (!chunks) throw new DamageError('its snapshot is missing');
  const digest = new Digest();
  yield* verified(chunks, digest);
  if (digest.trailer !== expected.sha256) throw new DamageError('its snapshot is not the one that its manifest names');
}

export type Occasion = Pick<Manifest, 'generation' | 'reason' | 'survivor' | 'differs' | 'raftIndex' | 'etcdVersion'>;

/** Streams a snapshot into the bucket. Only when it is verified, and reads back, does a manifest make it a backup. */
export async function publishSnapshot(
  catalog: Catalog,
  clock: Clock,
  { generation, reason, survivor, differs, raftIndex, etcdVersion }: Occasion,
  chunks: AsyncIterable<Buffer>,
  confirm: () => Promise<void> = async () => undefined,
): Promise<Manifest> {
  const { objects } = catalog;
  const id = catalog.newBackupId(generation.number, clock.now());
  const key = catalog.snapshotKey(id);
  const digest = new Digest();
  let takenAt: number | undefined;
  async function* timed(): AsyncGenerator<Buffer> {
    for await (const chunk of chunks) {
      // By its first byte, etcd has settled what the snapshot holds.
      takenAt ??= clock.now();
      yield chunk;
    }
  }
  await objects.upload(key, verified(timed(), digest));

  const { bytes, trailer: sha256 = '' } = digest;
  const stored = await objects.sizeOf(key);
  if (stored !== bytes) throw new Error(`the bucket holds ${stored ?? 0} of the snapshot's ${bytes} bytes`);
  const { revision, auth, versions } = await readContents(await openStored(objects, key, bytes));
  await confirm();
  const manifest: Manifest = {
    ...{ format: 1, id, generation, revision, auth, etcdVersion, ...versions },
    ...{ takenAt: new Date(takenAt ?? clock.now()).toISOString(), bytes, sha256, reason, survivor, differs, raftIndex },
  };
  await catalog.addManifest(manifest);
  return manifest;
}
