import { identityOf, type OpenGeneration } from '../model/generation.ts';
import { descends, headOf } from '../model/lineage.ts';
import { type ClusterRecord, draftOf, type Seat } from '../model/record.ts';
import { markerIn } from '../model/report.ts';
import type { Settings } from '../model/settings.ts';
import { allVisible, knownInventories, membershipOf, type Observation, type Part, type Phase } from './observation.ts';
import { noteBeats } from './report-age.ts';
import { syncMembers } from './sync-members.ts';
import { syncOperations } from './sync-operations.ts';

const LEAVING: readonly Phase[] = ['terminating', 'terminate-hook', 'retained', 'let-go'];

/**
 * Brings a copy of the record up to what was observed. Tags, disks, the bucket and live etcd outrank
 * the record, so this same path rebuilds one that is missing or was restored from an old backup.
 */
export function syncRecord(settings: Settings, stored: ClusterRecord, seen: Observation): ClusterRecord {
  const record = draftOf(stored);
  const lastLook = Date.parse(record.status?.observedAt ?? '');
  // Anything may have happened while no controller was looking, so the timers start again.
  if (!(Math.abs(seen.now - lastLook) <= settings.timers.observationStale)) record.since = {};
  syncGeneration(settings, record, seen);
  syncSeats(record, seen);
  syncMembers(settings, record, seen);
  syncInstances(record, seen);
  syncOperations(record, seen);
  noteBeats(record, seen, settings.timers);
  noteTuning(settings, record);
  return record;
}

function noteTuning({ volumeIops, volumeThroughput }: Settings, record: ClusterRecord): void {
  const iops = Boolean(volumeIops || record.tuned?.iops);
  const throughput = Boolean(volumeThroughput || record.tuned?.throughput);
  if (iops || throughput) record.tuned = { ...record.tuned, iops, throughput };
}

function syncGeneration(settings: Settings, record: ClusterRecord, seen: Observation): void {
  const markers = Object.values(seen.reports.known ? seen.reports.value : {}).map(markerIn);
  const onDisks: OpenGeneration[] = [
    ...markers.flatMap((marker) => (marker?.cluster === settings.cluster ? (marker.opened?.generation ?? []) : [])),
    ...knownInventories(seen.zones).flatMap((zone) => zone.volumes.flatMap((volume) => volume.generation ?? [])),
  ];
  const current = record.generation?.state === 'seeding' ? undefined : record.generation;
  const known = highestOf([...(current ? [current] : []), ...onDisks]);
  const newest = newestInBucket(seen, known, known === current) ?? known;
  if (!newest || newest === current) return;
  record.generation = { ...identityOf(newest), state: 'open' };
  record.members = [];
  record.unresolved = {};
  // Whatever this record meant to do, it meant for a generation that has been replaced.
  record.reseed = undefined;
  record.jobs = {};
  for (const [id, assignment] of Object.entries(record.assignments)) {
    if (assignment.kind === 'run' && assignment.generation.token !== newest.token) delete record.assignments[id];
  }
}

/** Of two with one number, the first. */
function highestOf(generations: readonly OpenGeneration[]): OpenGeneration | undefined {
  return generations.toSorted((a, b) => b.number - a.number)[0];
}

/** The last generation to which reseeds have led from the known one. Another cluster's may have been copied in. */
function newestInBucket(
  { archive, probes }: Observation,
  known: OpenGeneration | undefined,
  recorded: boolean,
): OpenGeneration | undefined {
  const notes = archive.known ? archive.value : [];
  if (!known) return headOf(notes);
  const serves = membershipOf(probes, known.clusterId) !== undefined;
  const later = notes.filter((note) => {
    const descent = note.number > known.number && descends(notes, note, known);
    // Members that could not be fenced may still serve, so proof outranks them. A copied note may be of a fork.
    return serves ? descent === true && (!recorded || note.native) : descent !== false;
  });
  return headOf(later);
}

function syncSeats(record: ClusterRecord, seen: Observation): void {
  const zones = knownInventories(seen.zones);
  const volumes = zones.flatMap((zone) => zone.volumes);
  for (const volume of volumes) {
    if (volume.retired && !record.seats[volume.owner?.seat ?? ''] && !isInTheWay(volume, seen)) continue;
    const seat = adopt(record, volume, 'volume');
    if (seat && volume.retired) seat.retired = true;
  }
  for (const network of zones.flatMap((zone) => zone.interfaces)) {
    const seat = adopt(record, network, 'network');
    if (!seat) continue;
    seat.address = network.address;
    if (volumes.some((volume) => volume.retired && volume.owner?.seat === network.owner?.seat)) seat.retired = true;
  }
}

/**
 * A retired volume that is not yet off its instance keeps that from being free, so its seat has to be cleared again.
 * One that an operator has attached, to read it, is neither detaching nor on an instance that is being launched.
 */
function isInTheWay({ attachment }: Part, { group }: Observation): boolean {
  const holder = group.known ? group.value.instances.find(({ id }) => id === attachment?.instanceId) : undefined;
  return holder !== undefined && (holder.phase === 'launch-hook' || attachment?.state === 'detaching');
}

/** A seat's part is the one with the highest serial. Returns the seat if this is it. */
function adopt(record: ClusterRecord, part: Part, kind: 'volume' | 'network'): Seat | undefined {
  if (!part.owner || part.state === 'deleted') return undefined;
  const { seat: name, serial } = part.owner;
  const seat = record.seats[name] ?? { zone: part.zone, volume: { serial: 1 }, network: { serial: 1 } };
  record.seats[name] = seat;
  const held = seat[kind];
  if (serial > held.serial || (serial === held.serial && !held.id))
    seat[kind] = { ...held, serial, id: part.id, used: undefined };
  return seat[kind].id === part.id ? seat : undefined;
}

function syncInstances(record: ClusterRecord, seen: Observation): void {
  if (!seen.group.known || !seen.reports.known) return;
  const { instances } = seen.group.value;
  for (const { id, phase } of instances) {
    if (LEAVING.includes(phase)) record.dismissed[id] ??= { repaysLoan: false };
  }
  for (const [id, assignment] of Object.entries(record.assignments)) {
    // The agent has had a later assignment, which this record does not know.
    if ((seen.reports.value[id]?.assignment ?? 0) > assignment.number) delete record.assignments[id];
  }

  if (!allVisible(seen.zones)) return;
  const inUse = new Set([
    ...instances.map(({ id }) => id),
    ...Object.values(record.seats).map((seat) => seat.instanceId),
    ...knownInventories(seen.zones).flatMap((zone) => zone.machines.filter((m) => m.state !== 'dead').map((m) => m.id)),
  ]);
  for (const table of [record.assignments, record.certificates, record.jobs, record.dismissed, record.heartbeats]) {
    for (const id of Object.keys(table)) if (!inUse.has(id)) delete table[id];
  }
}
