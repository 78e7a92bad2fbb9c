import { hash } from 'node:crypto';
import * as z from 'zod';
import type { Auth } from '../../cluster/model/backup.ts';
import type { DataVersions } from '../../cluster/model/data-versions.ts';
import { DamageError } from '../../cluster/model/job.ts';
import { minorOf } from '../../cluster/model/software.ts';
import type { Entry } from './pages.ts';
import { isRevisionKey, readFields, revisionOfKey } from './records.ts';
import type { Tree } from './tree.ts';

/** etcd does not say at which revision it cut a snapshot, so the file has to. */
export interface Contents {
  /** The revision at which etcd would start on it. */
  readonly revision: number;
  /** The revision of its last entry, which is what etcdutl adds a bump to. A compaction can leave it lower. */
  readonly lastEntry: number;
  /** Up to this revision, entries may have been removed. */
  readonly compacted: number;
  readonly auth: Auth;
  /** The last entry of its member's Raft log that it holds. */
  readonly raftIndex: number;
  readonly versions: DataVersions;
}

/** A file of etcd 3.5 or earlier names none. */
const STORAGE_VERSIONS = ['3.5', '3.6', '3.7'];

const isMessage = ({ value }: Entry): boolean => readFields(value, undefined, Number.POSITIVE_INFINITY);
const isMemberId = ({ key }: Entry): boolean => /^[0-9a-f]{1,16}$/.test(key.toString());

/** The small buckets that etcd decodes as it starts, and what each entry has to be. */
const ENTRIES: Record<string, (entry: Entry) => boolean> = {
  authUsers: isMessage,
  authRoles: isMessage,
  alarm: ({ key }) => readFields(key),
  members: isMemberId,
  members_removed: isMemberId,
};

export async function readContents(tree: Tree): Promise<Contents> {
  const [meta, auth, cluster, { value: last }] = await Promise.all([
    valuesOf(tree, 'meta'),
    valuesOf(tree, 'auth'),
    valuesOf(tree, 'cluster'),
    tree.entries('key', true).next(),
  ]);
  const version = meta.get('storageVersion')?.toString('latin1', 0, 20);
  // That is no damage: the right release can read it.
  if (version && !STORAGE_VERSIONS.includes(minorOf(version))) {
    const known = `${STORAGE_VERSIONS[0]} to ${STORAGE_VERSIONS.at(-1)}`;
    throw new UnknownStorageError(
      `it has the storage version ${JSON.stringify(version)}, and this release reads ${known}`,
    );
  }
  for (const [bucket, isSound] of Object.entries(ENTRIES))
    for await (const entry of tree.entries(bucket))
      if (!isSound(entry)) throw new DamageError(`an entry of its bucket ${bucket} is damaged`);
  if (last && !isRevisionKey(last.key)) throw new DamageError('its last entry is damaged');
  const lastEntry = last ? revisionOfKey(last.key) : 0;
  const compacted = Math.max(numberOf(meta.get('scheduledCompactRev')), numberOf(meta.get('finishedCompactRev')));
  const revision = Math.max(1, lastEntry, compacted);
  if (!Number.isSafeInteger(revision)) throw new DamageError('its revision is out of range');
  return {
    ...{ revision, lastEntry, compacted, raftIndex: numberOf(meta.get('consistent_index')) },
    auth: { enabled: isEnabled(auth), revision: numberOf(auth.get('authRevision')) },
    versions: {
      clusterVersion: minorIn(cluster.get('clusterVersion')),
      storageVersion: minorIn(meta.get('storageVersion')),
    },
  };
}

export class UnknownStorageError extends Error {
  override name = 'UnknownStorageError';
}

const hashesSchema = z.array(z.tuple([z.string(), z.string()]));

/** Who may do what: the switch, and each user's and role's name with a hash of the rest. */
export const accessSchema = z.object({ enabled: z.boolean(), users: hashesSchema, roles: hashesSchema });
export type Access = z.infer<typeof accessSchema>;

export async function readAccess(tree: Tree): Promise<Access> {
  const hashes = async (bucket: string): Promise<Access['users']> =>
    Array.from(await valuesOf(tree, bucket), ([name, value]) => [name, hash('sha256', value)]);
  const enabled = isEnabled(await valuesOf(tree, 'auth'));
  return { enabled, users: await hashes('authUsers'), roles: await hashes('authRoles') };
}

function isEnabled(auth: ReadonlyMap<string, Buffer>): boolean {
  return auth.get('authEnabled')?.[0] === 1;
}

async function valuesOf(tree: Tree, bucket: string): Promise<Map<string, Buffer>> {
  return new Map(await Array.fromAsync(tree.entries(bucket), ({ key, value }) => [key.toString(), value] as const));
}

function minorIn(field: Buffer | undefined): string | undefined {
  return /^\d{1,4}\.\d{1,4}(?=\.)/.exec(field?.toString('latin1', 0, 20) ?? '')?.[0];
}

function numberOf(field: Buffer | undefined): number {
  if (field && field.length < 8) throw new DamageError('one of its counters is damaged');
  return field ? revisionOfKey(field) : 0;
}
