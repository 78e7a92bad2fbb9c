import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ARCH, TOOLS } from '../../lib/stack/releases.ts';
import { scratch } from './scratch.ts';

/** An archive of these entries of the folder, and the release that names it. */
export function packRelease({ folder, version }, entries = TOOLS) {
  const file = join(scratch(), 'etcd.tar.gz');
  execFileSync('tar', ['--use-compress-program=gzip -1', '-cf', file, '-C', folder, ...entries]);
  const body = readFileSync(file);
  const sha256 = createHash('sha256').update(body).digest('hex');
  return { body, sha256, release: { version, archives: { [ARCH]: sha256 } } };
}

/** A release whose programs say a version, and do nothing else. */
export function hollowRelease(version, { top = '.', tools = TOOLS, exit = 0 } = {}) {
  const folder = scratch();
  mkdirSync(join(folder, top), { recursive: true });
  const script = `#!/bin/sh\n[ "$1" = --version ] && echo "etcd Version: ${version}" && exit ${exit}\necho cannot start >&2\nexit 1\n`;
  for (const tool of tools) writeFileSync(join(folder, top, tool), script);
  return packRelease({ folder, version }, [top]);
}

/** Real etcd under another version's name. It exits at once while the poison file exists. */
export function wrappedRelease(real, version, poison = '/nonexistent') {
  const folder = scratch();
  const preamble = `[ "$1" = --version ] && echo "etcd Version: ${version}" && exit\n[ -e "${poison}" ] && echo poisoned >&2 && exit 1`;
  for (const tool of TOOLS)
    writeFileSync(
      join(folder, tool),
      `#!/bin/sh\n${tool === 'etcd' ? preamble : ''}\nexec "${join(real.folder, tool)}" "$@"\n`,
    );
  return packRelease({ folder, version });
}
