import { type Disk, type Marker, markerSchema } from '../cluster/model/report.ts';
import type { Files, Host } from './ports.ts';

/** The marker lives inside etcd's folder, so that whatever removes or replaces the data takes it along. */
export const DATA_FOLDER = 'etcd';
export const MEMBER_FOLDER = `${DATA_FOLDER}/member`;
/** Where a restored generation waits, until the one that it replaces is fenced. */
export const STAGED_FOLDER = 'staged';
export const SCRATCH_FOLDER = 'scratch';
export const SET_ASIDE = 'set-aside';
const LISTED = 20;
const MARKER = 'warden-marker.json';
const SNAPSHOTS = `${MEMBER_FOLDER}/snap`;

export async function readDisk(data: Files, folder = DATA_FOLDER): Promise<Disk> {
  const [text, entries] = await Promise.all([data.read(`${folder}/${MARKER}`), data.list(folder)]);
  if (text === undefined) return { kind: entries.length === 0 ? 'empty' : 'unmarked' };
  const json = parseLoosely(text);
  const marker = markerSchema.safeParse(json).data;
  if (!marker) return { kind: typeof json?.format === 'number' && json.format > 1 ? 'unreadable' : 'unmarked' };
  const [wal, snapshots] = await Promise.all([data.list(`${folder}/member/wal`), data.list(`${folder}/member/snap`)]);
  return { kind: 'marked', marker, complete: wal.some((name) => name.endsWith('.wal')) && snapshots.includes('db') };
}

function parseLoosely(text: string): Record<string, unknown> | undefined {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export function writeMarker(data: Files, marker: Marker, folder = DATA_FOLDER): Promise<void> {
  return data.write(`${folder}/${MARKER}`, `${JSON.stringify(marker)}\n`);
}

/** Moves the data out of etcd's way. Nothing is deleted. */
export async function setAside(data: Files, disk: Disk, now: number): Promise<string> {
  const memberId = disk.kind === 'marked' ? disk.marker.opened?.memberId : undefined;
  const target = `${SET_ASIDE}/${new Date(now).toISOString().replaceAll(':', '')}-${memberId ?? 'unknown'}`;
  await data.rename(DATA_FOLDER, target);
  return target;
}

/** The oldest few, which is as many as a report has room for. */
export async function listSetAside(data: Files): Promise<string[]> {
  return (await data.list(SET_ASIDE)).toSorted().slice(0, LISTED);
}

/** Only names that the folder itself lists are deleted, so no path leads out of it. */
export async function discardSetAside(data: Files, names: readonly string[]): Promise<void> {
  for (const name of await data.list(SET_ASIDE))
    if (names.includes(name)) await data.removeFolder(`${SET_ASIDE}/${name}`);
}

export async function formatAndMount(host: Host, volumeId: string): Promise<void> {
  await host.format(volumeId);
  if ((await host.mount(volumeId)) !== 'mounted') throw new Error(`${volumeId} does not mount after formatting`);
}

/** The newest Raft snapshot, unless a database that came with one is still waiting to be applied. */
export async function appliedSnapshot(data: Files): Promise<string | undefined> {
  const names = await data.list(SNAPSHOTS);
  const newest = names
    .filter((name) => name.endsWith('.snap'))
    .toSorted()
    .at(-1);
  const index = newest?.slice(newest.indexOf('-') + 1, -'.snap'.length);
  return names.includes(`${index}.snap.db`) ? undefined : newest;
}

/** A defragmentation blocks every request for as long as it takes to write this file. */
export async function isDefragmenting(data: Files): Promise<boolean> {
  return (await data.list(SNAPSHOTS)).some((name) => name.startsWith('db.tmp'));
}

/** The line of etcd's last output that says why it exited, without the time, so that each exit reads the same. */
export function lastErrorIn(output: string | undefined): string | undefined {
  const lines = (output ?? '').trim().split('\n');
  const line =
    lines.find((it) => /"level":"(fatal|panic)"|^(panic: |fatal error: |flag provided|invalid value)/.test(it)) ??
    lines.at(-1);
  const { level, caller, msg, error } = parseLoosely(line ?? '') ?? {};
  // etcd runs on after a warning or an error, except in its `main`, which logs a bad flag as a warning and exits.
  const isLastWord =
    level === 'fatal' || level === 'panic' || (level !== 'info' && `${caller}`.startsWith('etcdmain/'));
  if (level && !isLastWord) return 'its log gives no reason, so it was probably killed';
  return (msg ? [msg, error].filter(Boolean).join(': ') : line)?.slice(0, 300) || undefined;
}
