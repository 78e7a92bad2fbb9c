import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { globSync, mkdtempSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { findDamage } from '../../lib/restore/member-files.ts';
import { findEtcd } from '../../lib/sandbox/etcd/find.ts';
import { listen } from '../../lib/sandbox/http.ts';
import { poll } from '../../lib/sandbox/poll.ts';

export const etcd = await findEtcd(process.env, () => undefined);
export const base64 = (text) => Buffer.from(text).toString('base64');

/** etcd serves once it has announced itself through its log. Each try takes 5 s. */
const MOST_ANNOUNCEMENTS = 3;

/** Runs `work` on an etcd. Returns nothing if etcd exits, refuses, or keeps failing to announce itself. */
export async function withEtcd(dir, work, flags = [], launcher = []) {
  const reserved = createServer();
  const url = `http://127.0.0.2:${await listen(reserved)}`;
  const args = [`--data-dir=${dir}`, `--listen-client-urls=${url}`, `--advertise-client-urls=${url}`];
  args.push('--listen-peer-urls=unix://peer:0', '--heartbeat-interval=10', '--election-timeout=100');
  const [program, ...rest] = [...launcher, join(etcd.folder, 'etcd'), ...args, '--unsafe-no-fsync', ...flags];
  const cwd = mkdtempSync(`${dir}-sockets-`);
  const child = spawn(program, rest, { cwd, stdio: ['ignore', 'ignore', 'pipe'] });
  let failures = 0;
  createInterface({ input: child.stderr }).on('line', (line) => {
    if (line.includes('failed to publish local member') && ++failures === MOST_ANNOUNCEMENTS) child.kill('SIGKILL');
  });
  const exited = once(child, 'exit');
  const call = async (path, body) => {
    const response = await fetch(`${url}/v3/${path}`, { method: 'POST', body: JSON.stringify(body) });
    return response.ok ? response.json() : Promise.reject(new Error(await response.text()));
  };
  const isOver = () => child.exitCode !== null || child.signalCode !== null;
  try {
    await poll('etcd to serve or exit', 60_000, () => call('maintenance/status', {}).catch(isOver));
    return await work(call, (key, value) => call('kv/put', { key: base64(key), value: base64(value) })).catch(
      () => undefined,
    );
  } finally {
    child.kill('SIGTERM');
    await exited;
    reserved.close();
  }
}

export async function runsOn(dir, flags?, launcher?) {
  const work = async (call, put) => {
    await put('probe', 'new');
    return (await call('kv/range', { key: base64('key/'), range_end: base64('key0') })).kvs.length > 0;
  };
  return (await withEtcd(dir, work, flags, launcher)) === true;
}

export const copy = (from, to) => execFileSync('cp', ['-a', '--sparse=always', from, to]);
export const fill = (from, to) => async (_, put) => {
  for (let number = from; number < to; number += 1) await put(`key/${number}`, `value-${number}-`.padEnd(900, 'x'));
};

export function filesOf(dir) {
  const all = (pattern) => globSync(join(dir, 'member', pattern)).toSorted();
  return { db: join(dir, 'member/snap/db'), wal: all('wal/*.wal'), snap: all('snap/*.snap') };
}

export const damageIn = (dir) => findDamage(join(dir, 'member'), etcd.version, new AbortController().signal);
