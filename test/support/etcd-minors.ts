import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { mkdir, mkdtemp, rename, rm } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { messageOf } from '../../lib/common/parse.ts';
import { findEtcd } from '../../lib/sandbox/etcd/find.ts';

export const MINORS = ['3.5', '3.6', '3.7'] as const;
export type Minor = (typeof MINORS)[number];

/** Not the sandbox's cache, from which every other test would take the newest. */
const CACHE = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'etcd-warden', 'etcd-minors');
/** Static, as etcd's releases are, and without the debugging data, which only costs time. */
const BUILD = ['build', '-mod=readonly', '-trimpath', '-buildvcs=false', '-gcflags=all=-dwarf=false', '-ldflags=-s -w'];

const moduleOf = (minor: Minor): string => join(import.meta.dirname, '..', 'minors', 'pins', minor);

/** Where its programs are once they are built. It changes with the pins. */
export function folderOf(minor: Minor): string {
  const hash = createHash('sha256').update(BUILD.join(' '));
  for (const name of ['go.mod', 'go.sum']) hash.update(readFileSync(join(moduleOf(minor), name)));
  return join(CACHE, `${minor}-${hash.digest('hex').slice(0, 16)}`);
}

/** etcd, etcdctl and etcdutl, as they are pinned. Only the first call on a machine needs Go, and takes minutes. */
export async function etcdOf(minor: Minor): Promise<{ folder: string; version: string }> {
  const folder = folderOf(minor);
  if (!existsSync(folder)) await build(moduleOf(minor), folder);
  return findEtcd({ ETCD_BIN_DIR: folder }, console.log);
}

/** The folder appears whole or not at all, so callers may build side by side. */
async function build(module: string, folder: string): Promise<void> {
  await mkdir(CACHE, { recursive: true });
  const work = await mkdtemp(join(CACHE, 'build-'));
  try {
    const env = { ...process.env, CGO_ENABLED: '0', GOWORK: 'off' };
    // Whoever waits for the lock then finds everything in Go's own cache.
    await promisify(execFile)('flock', [CACHE, 'go', ...BUILD, '-o', `${work}/`, 'tool'], { cwd: module, env });
    await rename(join(work, 'server'), join(work, 'etcd'));
    await rename(work, folder);
  } catch (error) {
    if (!existsSync(folder))
      throw new Error(`etcd could not be built in ${module}. It needs Go 1.26 or later on PATH. ${messageOf(error)}`);
  } finally {
    await rm(work, { recursive: true, force: true });
  }
}
