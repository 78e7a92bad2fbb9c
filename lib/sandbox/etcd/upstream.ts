import { execFile } from 'node:child_process';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { downloadPinned } from '../../stack/download.ts';
import { ARCH, type Archive, DEFAULT_VERSION, releaseOf } from '../../stack/releases.ts';

export function upstreamArchive(): Archive {
  const archive = releaseOf(DEFAULT_VERSION, ARCH);
  if (!archive) throw new Error(`no release is pinned for ${ARCH}`);
  return archive;
}

/** Unpacks a release archive into `work`, only if it has the expected hash. Returns the folder of the programs. */
export async function fetchArchive(source: Archive, work: string): Promise<string> {
  const archive = join(work, 'etcd.tar.gz');
  await writeFile(archive, await downloadPinned(source));
  await promisify(execFile)('tar', ['-xzf', archive, '-C', work, '--strip-components=1', '--no-same-owner']);
  return work;
}
