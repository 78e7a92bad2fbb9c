import { type ClusterRecord, partIdsOf } from '../cluster/model/record.ts';
import { isReplacing } from '../cluster/model/reseed.ts';
import { type Settings, softwareOf, urlOf } from '../cluster/model/settings.ts';
import { isSameMinor } from '../cluster/model/software.ts';
import { isSettled } from '../cluster/status/status.ts';
import { instanceZones } from '../cluster/view/instance-view.ts';
import {
  allVisible,
  knownInventories,
  membershipOf,
  type Observation,
  type Part,
  type Seen,
  type ZoneInventory,
} from '../cluster/view/observation.ts';
import { messageOf } from '../common/parse.ts';
import type { Cloud, PartQuery, Ports } from './ports.ts';

type Parts = Pick<ZoneInventory, 'volumes' | 'interfaces'>;
type ByZone<T> = Record<string, Seen<T>>;

const NOT_ASKED: Seen<never> = { known: false, reason: 'it was not asked' };

/**
 * Looks at everything once. It never fails: what cannot be seen is unknown.
 * etcd is asked last, so that the member list is no older than any report, and is fresh for the gate.
 */
export async function observe(
  settings: Settings,
  ports: Ports,
  record: ClusterRecord,
  previous?: Observation,
): Promise<Observation> {
  const { cloud, store, archive } = ports;
  const now = ports.clock.now();
  const seats = Object.values(record.seats);
  const zoneNames = [...new Set([...settings.subnets, ...seats].map(({ zone }) => zone))];
  // While a zone is dark, the calls that cover every zone would only run into their deadline.
  const together = !previous || allVisible(previous.zones);
  const { generation, reseed } = record;
  const opened = generation !== undefined && generation.state !== 'seeding';

  const [group, parts, generations, inbox, targets, authorities] = await Promise.all([
    look(() => cloud.group()),
    lookByZone(zoneNames, together, (zones) => listParts(cloud, record, zones)),
    look(async () => (opened && !reseed ? [] : archive.notes())),
    look(() => store.readInbox()),
    look(async () => (settings.targetGroup ? cloud.targets() : [])),
    look(() => ports.pki.stage(!previous)),
  ]);

  const listed = Object.values(parts).flatMap((it) => (it.known ? [...it.value.volumes, ...it.value.interfaces] : []));
  const instances = [...instanceZones(record, group, listed)];
  const grouped = group.known ? group.value.instances : [];
  // The group checks the health only of instances in service, and acts on one at a time. So EC2 is asked about the
  // others, and about all of them while the cluster is not healthy.
  const doubtful = grouped.flatMap((it) =>
    it.healthy && it.phase === 'in-service' && record.status?.healthy ? [] : it.id,
  );
  const launchFails = grouped.some(({ id, phase }) => phase === 'launch-hook' && id in record.dismissed);
  const visible = zoneNames.filter((zone) => parts[zone]?.known);
  const [reports, machines, backupSummary, refreshSince] = await Promise.all([
    look(() => store.readReports(instances.map(([id]) => id))),
    lookByZone(visible, together, (zones) => listMachines(cloud, instances, doubtful, zones)),
    // After the inbox, so that it has any backup that the inbox says was taken.
    reseed && generation ? look(() => archive.backupSummary(generation)) : NOT_ASKED,
    launchFails ? look(() => cloud.refreshSince()) : NOT_ASKED,
  ]);

  const inventories = Object.entries(parts).map(async ([zone, found]): Promise<[string, Seen<ZoneInventory>]> => {
    const running = machines[zone] ?? NOT_ASKED;
    if (!found.known) return [zone, found];
    if (!running.known) return [zone, running];
    return [zone, await look(() => withAttached(cloud, zone, { ...found.value, ...running.value }))];
  });
  const zones = Object.fromEntries(await Promise.all(inventories));
  const etcd = await lookAtEtcd(settings, ports, record, zones);
  const entropy = ports.random();
  return {
    now,
    entropy,
    group,
    refreshSince,
    zones,
    reports,
    inbox,
    archive: generations,
    backupSummary,
    targets,
    authorities,
    ...etcd,
  };
}

async function look<T>(ask: () => Promise<T>): Promise<Seen<T>> {
  try {
    return { known: true, value: await ask() };
  } catch (error) {
    return { known: false, reason: messageOf(error) };
  }
}

/** Asks for all zones at once and, if that fails, for each alone: one dark zone fails a call that touches it. */
async function lookByZone<T>(
  zones: string[],
  together: boolean,
  ask: (zones: string[]) => Promise<(zone: string) => T>,
): Promise<ByZone<T>> {
  const whole = together && zones.length > 1 ? await look(() => ask(zones)) : undefined;
  const answers = zones.map(async (zone) => [
    zone,
    await look(async () => (whole?.known ? whole.value : await ask([zone]))(zone)),
  ]);
  return Object.fromEntries(await Promise.all(answers));
}

async function listParts(cloud: Cloud, record: ClusterRecord, zones: string[]): Promise<(zone: string) => Parts> {
  const zone = zones.length === 1 ? zones[0] : undefined;
  const seats = Object.values(record.seats).filter((seat) => zones.includes(seat.zone));
  const lists = [
    cloud.volumes({ zone, ids: partIdsOf(seats, 'volume') }),
    cloud.interfaces({ zone, ids: partIdsOf(seats, 'network') }),
  ] as const;
  // If both fail, the reason given is always the first one's, so that the status does not flicker.
  await Promise.allSettled(lists);
  const [volumes, interfaces] = await Promise.all(lists);
  return (zone) => ({
    volumes: volumes.filter((part) => part.zone === zone),
    interfaces: interfaces.filter((part) => part.zone === zone),
  });
}

/** Adds the cluster's parts that an instance has and the listing lacks. A rebuilt record has no ID to ask for them by. */
async function withAttached(cloud: Cloud, zone: string, inventory: ZoneInventory): Promise<ZoneInventory> {
  const complete = async <T extends Part>(
    listed: readonly T[],
    kind: 'volumeIds' | 'interfaceIds',
    ask: (query: PartQuery) => Promise<T[]>,
  ): Promise<readonly T[]> => {
    const ids = inventory.machines
      .flatMap((machine) => machine[kind])
      .filter((id) => !listed.some((part) => part.id === id));
    if (ids.length === 0) return listed;
    return [...listed, ...(await ask({ zone, ids })).filter(({ id, owner }) => owner && ids.includes(id))];
  };
  const [volumes, interfaces] = await Promise.all([
    complete(inventory.volumes, 'volumeIds', (query) => cloud.volumes(query)),
    complete(inventory.interfaces, 'interfaceIds', (query) => cloud.interfaces(query)),
  ]);
  return { ...inventory, volumes, interfaces };
}

async function listMachines(
  cloud: Cloud,
  instances: [id: string, zone: string][],
  doubtful: string[],
  zones: string[],
): Promise<(zone: string) => Omit<ZoneInventory, keyof Parts>> {
  const idsIn = (among: string[]): string[] => instances.filter(([, zone]) => among.includes(zone)).map(([id]) => id);
  const machines = await cloud.machines(idsIn(zones));
  const suspects = machines.filter(({ id, state }) => state === 'running' && doubtful.includes(id)).map(({ id }) => id);
  const impaired = await look(() => cloud.impaired(suspects));
  const zoneOf = new Map(instances);
  return (zone) => ({ machines: machines.filter(({ id }) => zoneOf.get(id) === zone), impaired });
}

async function lookAtEtcd(
  settings: Settings,
  { etcd }: Ports,
  { generation, seats, reseed, status, lineup }: ClusterRecord,
  zones: Observation['zones'],
): Promise<Pick<Observation, 'probes' | 'unheard'>> {
  // What is being fenced has no say, and a member in a dark zone would cost each pass its deadline.
  if (isReplacing({ reseed })) return { probes: {}, unheard: { known: true, value: [] } };
  const port = generation && generation.state !== 'open' ? settings.ports.closed : settings.ports.client;
  const interfaces = knownInventories(zones).flatMap((zone) => zone.interfaces);
  const addresses = new Set([
    ...Object.values(seats).flatMap(({ address, retired }) => (address && !retired ? address : [])),
    ...interfaces.filter(({ attachment }) => attachment).map(({ address }) => address),
  ]);
  const idle = status && isSettled(status) && lineup && isSameMinor(lineup.base, softwareOf(settings));
  const answers = await Promise.all(
    [...addresses].map(async (address) => [address, await etcd.probe(urlOf(address, port), !idle)] as const),
  );
  const probes = Object.fromEntries(answers);

  const membership = generation?.state === 'open' ? membershipOf(probes, generation.clusterId) : undefined;
  const serving = answers.flatMap(([, probe]) =>
    probe.kind === 'voter' || probe.kind === 'learner' ? probe.memberId : [],
  );
  const silent = membership?.members.map(({ id }) => id).filter((id) => !serving.includes(id)) ?? [];
  // The leader speaks for the quorum, and is the only member that every other one talks to.
  const leader = answers.find(([, probe]) => probe === membership && membership.leaderId === membership.memberId)?.[0];
  const unheard = await look(async () =>
    leader && silent.length > 0 ? etcd.unheard(urlOf(leader, port), silent) : [],
  );
  return { probes, unheard };
}
