import { buffer } from 'node:stream/consumers';
import { download } from '../backup/objects.ts';
import { messageOf } from '../common/parse.ts';
import { HashError, requireHash, TransientDownloadError } from '../stack/download.ts';
import type { Archive } from '../stack/releases.ts';
import type { Change, DeployPorts } from './ports.ts';
import type { JanitorProperties } from './resources.ts';

const S3 = 's3://';
const RETRY_PAUSES = [2000, 4000, 8000, 15_000, 30_000, 60_000];
/** A try can take five minutes, and the last has to end within the function's fifteen. */
const RETRY_WINDOW = 6 * 60_000;

type Mirror = NonNullable<JanitorProperties['Mirror']>;

export function isOwnArchive({ Url }: Mirror): boolean {
  return Url.startsWith(S3);
}

/** Copies etcd's archive into the bucket. Earlier archives stay, since members run them until a rollout has reached them. */
export async function mirror(ports: DeployPorts, change: Change<JanitorProperties>): Promise<void> {
  const from = change.properties.Mirror;
  if (!from) return;
  const { objects } = ports.catalog;
  const key = ports.catalog.releaseKey(from.Sha256);
  const present = (await objects.sizeOf(key)) !== undefined;
  // An etcdSha256 that was left as it was, beside a new etcdVersion, names an archive that is in the bucket.
  const old = change.before?.Mirror;
  const unproven = from.UsersHash && (from.Url !== old?.Url || from.Sha256 !== old.Sha256);
  if (present && (!unproven || (await ports.isRollingBack(change.stackId)))) return;
  const read = isOwnArchive(from) ? readOwn : readUpstream;
  const archive = await read(ports, { url: from.Url, sha256: from.Sha256 }).catch((error: unknown) => {
    throw new Error(`etcd could not be mirrored: ${messageOf(error)}${adviceOn(error, from)}`);
  });
  if (!present) await objects.put(key, archive);
}

function adviceOn(error: unknown, from: Mirror): string {
  if (isOwnArchive(from)) return '';
  if (!from.UsersHash || error instanceof TransientDownloadError) return '. To bring your own, set etcdArchive';
  return error instanceof HashError
    ? ". Set etcdSha256 to that file's line in the release's SHA256SUMS. If it is that already, do not trust the file"
    : '. Check that etcdVersion has been released';
}

async function readUpstream(ports: DeployPorts, archive: Archive): Promise<Buffer> {
  const { clock, log } = ports;
  const lastStart = clock.now() + RETRY_WINDOW;
  for (const pause of RETRY_PAUSES) {
    try {
      return await ports.download(archive);
    } catch (error) {
      if (!(error instanceof TransientDownloadError) || clock.now() + pause > lastStart) throw error;
      log.warn(`${error.message}. Trying again in ${pause / 1000} s.`);
      await clock.sleep(pause);
    }
  }
  return ports.download(archive);
}

async function readOwn({ bucket }: DeployPorts, archive: Archive): Promise<Buffer> {
  const [name = '', ...path] = archive.url.slice(S3.length).split('/');
  const chunks = await download(bucket(name), path.join('/'));
  if (!chunks) throw new Error(`there is no ${archive.url}`);
  return requireHash(await buffer(chunks), archive);
}
