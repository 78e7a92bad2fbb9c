import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { lastErrorIn } from '../agent/disk.ts';
import type { Installed } from '../agent/ports.ts';
import { describeLacking, splitFlag } from '../cluster/model/flags.ts';

// etcd has no option to check its flags. `--help` leaves some out, and `--version` ends before most values are looked
// at. So it is started for real, as a member that its own initial cluster lacks. It then checks its flags, opens its
// listeners, creates its data folder, and only then gives up: the folder is the sign that it took the flags.

const DEADLINE = 20_000;
const DATA = 'data';
/** These come last and so win. etcd then opens no port and writes no file outside its working folder. */
const CONFINED = [
  `--data-dir=${DATA}`,
  '--wal-dir=',
  '--config-file=',
  '--name=check',
  '--initial-cluster=another=unix://peer:0',
  '--listen-peer-urls=unix://peer:0',
  '--initial-advertise-peer-urls=unix://peer:0',
  '--listen-client-urls=unix://client:0',
  '--advertise-client-urls=unix://client:0',
  '--listen-client-http-urls=unix://http:0',
  '--listen-metrics-urls=unix://metrics:0',
  '--log-outputs=stderr',
  '--enable-log-rotation=false',
  '--unsafe-no-fsync=true',
];
/** What Go's parser says of a flag that the program lacks. */
const UNDEFINED = /^flag provided but not defined: (-\S+)$/m;

/** Why this etcd would not start with these flags, if it would not. It throws if that cannot be told. */
export async function checkFlags({ folder, version }: Installed, flags: string[]): Promise<string | undefined> {
  let rest = flags;
  const lacking: string[] = [];
  let output = await objectionTo(folder, rest);
  if (output === undefined) return undefined;
  const failure = await objectionTo(folder, []);
  if (failure !== undefined) throw new Error(`etcd ${version} fails without them too (${lastErrorIn(failure)})`);

  // The parser stops at the first flag that it lacks, and one deploy should be enough to mend them all.
  for (output = await objectionTo(folder, rest); output !== undefined; output = await objectionTo(folder, rest)) {
    const name = `-${UNDEFINED.exec(output)?.[1]}`;
    const named = rest.filter((it) => splitFlag(it).name === name);
    if (named.length === 0) break;
    lacking.push(...named);
    rest = rest.filter((it) => !named.includes(it));
  }
  const faults = lacking.length > 0 ? [describeLacking(version, lacking)] : [];
  if (output !== undefined) faults.push(`etcd ${version} refuses ${await blame(folder, rest)} (${reasonIn(output)})`);
  return faults.join('; ') || undefined;
}

/** The flags without which etcd takes the others. Its own words do not always name one. */
async function blame(folder: string, flags: string[]): Promise<string> {
  const culprits: string[] = [];
  for (const [index, flag] of flags.entries())
    if ((await objectionTo(folder, flags.toSpliced(index, 1))) === undefined) culprits.push(flag);
  return culprits.join(' with ') || 'its flags';
}

function reasonIn(output: string): string {
  const failures = output.split('\n').filter((line) => !line.includes('"level":"info"'));
  // etcd logs every failure to start as one of discovery.
  return lastErrorIn(failures.join('\n'))?.replace(/^discovery failed: /, '') ?? 'it gives no reason';
}

/** etcd's output, unless it took the flags. */
async function objectionTo(folder: string, flags: string[]): Promise<string | undefined> {
  const cwd = await mkdtemp(join(tmpdir(), 'etcd-warden-'));
  try {
    const child = spawn(join(folder, 'etcd'), [...flags, ...CONFINED], {
      ...{ cwd, env: {}, timeout: DEADLINE, killSignal: 'SIGKILL' },
      stdio: ['ignore', 'ignore', 'pipe'],
    });
    const [output, [, signal]] = await Promise.all([text(child.stderr), once(child, 'close')]);
    if (existsSync(join(cwd, DATA))) return undefined;
    if (signal) throw new Error(`etcd was ended by ${signal}`);
    return output;
  } finally {
    await rm(cwd, { recursive: true, force: true });
  }
}
