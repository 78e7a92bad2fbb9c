import { createHash } from 'node:crypto';
import type { Archive } from './releases.ts';

const DOWNLOAD_TIMEOUT = 5 * 60_000;
/** GitHub's rate limit answers with 403 as well as 429. */
const TRY_LATER = [403, 408, 429];

/** A later try may succeed. */
export class TransientDownloadError extends Error {}

export class HashError extends Error {}

/** The body, only if it has the expected hash. */
export async function downloadPinned({ url, sha256 }: Archive): Promise<Buffer> {
  const failed =
    (what: string) =>
    (error: Error): never => {
      const { message } = error.cause instanceof Error ? error.cause : error;
      throw new TransientDownloadError(`${url} ${what} (${message})`);
    };
  const response = await fetch(url, { signal: AbortSignal.timeout(DOWNLOAD_TIMEOUT) }).catch(
    failed('could not be reached'),
  );
  if (!response.ok) {
    const mayPass = response.status >= 500 || TRY_LATER.includes(response.status);
    throw new (mayPass ? TransientDownloadError : Error)(`${url} answered ${response.status}`);
  }
  const body = await response.arrayBuffer().catch(failed('broke off'));
  return requireHash(Buffer.from(body), { url, sha256 });
}

export function requireHash(bytes: Buffer, { url, sha256 }: Archive): Buffer {
  const actual = createHash('sha256').update(bytes).digest('hex');
  if (actual !== sha256) throw new HashError(`${url} has SHA-256 ${actual}, not the pinned ${sha256}`);
  return bytes;
}
