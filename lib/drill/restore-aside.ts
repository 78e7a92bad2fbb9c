import { mkdir, rm, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Etcd3 } from 'etcd3';
import { spaceAt } from '../agent/folder.ts';
import type { AgentPorts, JobContext } from '../agent/ports.ts';
import type { Catalog } from '../backup/catalog.ts';
import { withTree } from '../backup/database/file.ts';
import { readLeases } from '../backup/database/leases.ts';
import { rebuild } from '../backup/rebuild.ts';
import { contentsOfFile } from '../backup/snapshots/snapshot-file.ts';
import { describeTooNew, minorNeededBy } from '../cluster/model/data-versions.ts';
import { DamageError, NoRoomError } from '../cluster/model/job.ts';
import { type AgentSettings, MEMBER_TLS_NAME } from '../cluster/model/settings.ts';
import { JOB_HEADROOM, megabytes } from '../cluster/model/space.ts';
import type { Clock, Log } from '../common/runtime.ts';
import { briefError } from '../common/text.ts';
import { authStatus, presentHash } from '../etcd/maintenance.ts';
import { createAuthority, generateKey, requestFor, sign } from '../pki/x509.ts';
import { runEtcdutl, withPrivateEtcd } from '../restore/private-etcd.ts';
import { clearAlarms, compactTo, suspendLeases } from '../restore/restore.ts';
import { withScratch } from '../restore/scratch.ts';
import type { BuildOrder, BuildResult, Restored } from './api.ts';
import { DrillFailure, describe, NOT_THE_BACKUP } from './failure.ts';

// The part of a drill that runs in CodeBuild.

const CERTIFICATE_LIFE = 24 * 3_600_000;
const EVERY_KEY = Buffer.from([0]);
/** The result has to fit an environment variable. */
const MOST_NOTES = 3;

export interface BuildPorts {
  readonly catalog: Catalog;
  readonly install: AgentPorts['install'];
  readonly folder: string;
  readonly clock: Clock;
  readonly log: Log;
}

interface AsideOrder extends BuildOrder {
  /** The folder of etcd and etcdutl. */
  readonly tools: string;
  report(step: string): void;
}

/** A failure is a result too, so that the drill function learns its code. */
export async function runBuild(settings: AgentSettings, ports: BuildPorts, order: BuildOrder): Promise<BuildResult> {
  let step = 'installing etcd';
  let etcdVersion: string | undefined;
  const report = (next: string): void => {
    step = next;
    ports.log.info(`The drill's build is ${step}.`);
  };
  try {
    const { folder: tools, version } = await ports.install(order.release);
    etcdVersion = version;
    return { etcdVersion, restored: await restoreAside(settings, ports, { ...order, tools, report }) };
  } catch (error) {
    return { etcdVersion, ...describe(error, order.backup.id, step) };
  }
}

/** Restores as a reseed does, but without the bump, which would change the hash. Nothing is left of it. */
export async function restoreAside(settings: AgentSettings, ports: BuildPorts, order: AsideOrder): Promise<Restored> {
  const { backup, tools, report } = order;
  // A build is stopped by killing it.
  const { signal } = new AbortController();
  const { folder: volume, clock, log } = ports;
  const outer = { volume, tools, signal, report, log, ...(await ownCredentials(volume, clock.now())) };
  return withScratch(outer, 0, (scratch, context) => restoreIn(settings, ports, order, scratch, context)).catch(
    (error: unknown) => {
      const filled = error instanceof NoRoomError || (error as NodeJS.ErrnoException).code === 'ENOSPC';
      throw filled ? tooLarge(`backup ${backup.id} and its log filled the disk`) : error;
    },
  );
}

async function restoreIn(
  { timers }: AgentSettings,
  { catalog, clock }: BuildPorts,
  { backup, toRevision, compactTo: revision, release }: AsideOrder,
  scratch: string,
  context: JobContext,
): Promise<Restored> {
  const { signal, report } = context;
  const { freeBytes } = await spaceAt(scratch);
  // etcdutl copies the file.
  const requireRoom = (bytes: number): void => {
    const needed = 2 * bytes + JOB_HEADROOM;
    if (needed > freeBytes)
      throw tooLarge(
        `${megabytes(bytes)} of data need ${megabytes(needed)} of disk, and it has ${megabytes(freeBytes)}`,
      );
  };
  requireRoom(backup.bytes);

  const began = clock.now();
  const [path, data] = [join(scratch, 'snapshot.db'), join(scratch, 'data')];
  report('downloading the snapshot');
  const { base, notes } = await rebuild(catalog, { backup, toRevision, path, signal, report });
  if (base)
    throw new DamageError(`it and the change log are from members that differed; a reseed would use ${base.id}`);
  // etcd 3.5 would start on it, and the drill would pass a backup that a reseed refuses.
  const needs = release && minorNeededBy((await contentsOfFile(path)).versions, release.version);
  if (needs) throw new DrillFailure('too-new', describeTooNew(needs, release.version));
  requireRoom((await stat(path)).size);
  // A lease that ran out would delete its keys, and so change the hash.
  await suspendLeases(path, await withTree(path, 'r', readLeases));

  report('restoring with etcdutl');
  // The hash was checked on the way in.
  await runEtcdutl(context, ['snapshot', 'restore', path, `--data-dir=${data}`, '--skip-hash-check']);
  await rm(path);

  report('starting etcd on the result');
  return withPrivateEtcd(context, timers.jobStep, { 'data-dir': data }, async (client) => {
    const took = clock.now() - began;
    report('hashing the restored data');
    await clearAlarms(client);
    if (revision > 0) await compactTo(client, revision);
    const [present, { auth }, keys] = await Promise.all([presentHash(client), authStatus(client), countKeys(client)]);
    const brief = notes.slice(0, MOST_NOTES).map(briefError);
    return { revision: present.revision, hash: present.hash, auth, keys, took, notes: brief };
  });
}

async function countKeys({ kv }: Etcd3): Promise<number> {
  return Number((await kv.range({ key: EVERY_KEY, range_end: EVERY_KEY, count_only: true })).count);
}

function tooLarge(what: string): DrillFailure {
  return new DrillFailure(
    'too-large',
    `the data is too large for the drill's build: ${what}. ${NOT_THE_BACKUP}; raise drill.computeSize`,
  );
}

/** With authentication on, etcd knows `root` by its certificate. This authority is good for nothing else. */
async function ownCredentials(folder: string, now: number): Promise<Pick<JobContext, 'serverFlags' | 'identity'>> {
  const subject = { commonName: 'root', now, expiresAt: now + CERTIFICATE_LIFE };
  const authority = await createAuthority({ ...subject, commonName: 'etcd-warden drill' });
  const key = generateKey();
  const certificate = await sign(authority, (await requestFor(key)).request, { ...subject, names: [MEMBER_TLS_NAME] });
  const serverFlags: Record<string, string> = { 'client-cert-auth': 'true' };
  await mkdir(folder, { recursive: true, mode: 0o700 });
  const files = { 'cert-file': certificate, 'key-file': key, 'trusted-ca-file': authority.certificate };
  for (const [flag, pem] of Object.entries(files)) {
    serverFlags[flag] = join(folder, flag);
    await writeFile(join(folder, flag), pem, { mode: 0o600 });
  }
  return { serverFlags, identity: { authority: authority.certificate, certificate, key } };
}
