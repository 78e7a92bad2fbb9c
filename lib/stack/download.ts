import { createHash } from 'node:crypto';
import type { Archive } from './releases.ts';

const DOWNLOAD_TIMEOUT = 5 * 60_000;

/** The body, only if it has the expected hash. */
export async function downloadPinned({ url, sha256 }: Archive): Promise<Buffer> {
  const response = await fetch(url, { signal: AbortSignal.timeout(DOWNLOAD_TIMEOUT) }).catch((error: Error) => {
    throw new Error(
      `${url} could not be reached (${error.cause instanceof Error ? error.cause.message : error.message})`,
    );
  });
  if (!response.ok) throw new Error(`${url} answered ${response.status}`);
  return requireHash(Buffer.from(await response.arrayBuffer()), { url, sha256 });
}

export function requireHash(bytes: Buffer, { url, sha256 }: Archive): Buffer {
  const actual = createHash('sha256').update(bytes).digest('hex');
  if (actual !== sha256) throw new Error(`${url} has SHA-256 ${actual}, not the pinned ${sha256}`);
  return bytes;
}
