import type { ClusterRecord, Member } from '../model/record.ts';
import { isOff, markerIn } from '../model/report.ts';
import { isReplacing } from '../model/reseed.ts';
import { type Settings, urlOf } from '../model/settings.ts';
import type { WantedReleases } from '../model/software.ts';
import { quorumOf } from '../safety/quorum.ts';
import { areAllSilent, type InstanceView, viewInstances } from './instance-view.ts';
import { type Mode, modeOf } from './mode.ts';
import {
  allVisible,
  type Group,
  knownInventories,
  type Membership,
  membershipOf,
  type Observation,
} from './observation.ts';
import type { SeatDemand } from './seat-demand.ts';
import { mayHoldMember } from './seat-parts.ts';
import { seatStateOf } from './seat-state.ts';
import { gatherSeat, type SeatView } from './seat-view.ts';
import { wantedReleasesOf } from './wanted-releases.ts';

export interface Quorum extends Membership {
  /** The client URL of a serving voter, the leader if it answered. */
  readonly url: string;
}

/** Whether a cluster that served clients has left any trace. */
export type History =
  | { readonly kind: 'none' }
  | { readonly kind: 'recorded' }
  | { readonly kind: 'unexplained'; readonly trace: string }
  | { readonly kind: 'unknown' };

/** What a pass starts from. */
export interface Evidence {
  readonly settings: Settings;
  readonly record: ClusterRecord;
  readonly seen: Observation;
  readonly now: number;
}

/** The record and the observation, joined and judged. The rules read nothing else. */
export interface View extends Evidence {
  readonly mode: Mode;
  readonly instances: readonly InstanceView[];
  /** The seats that are not retired. */
  readonly seats: readonly SeatView[];
  readonly retired: readonly SeatView[];
  readonly voters: readonly SeatView[];
  /** The voters and, while no quorum vouches for the member list, any other seat whose disk holds a member. */
  readonly presumedVoters: readonly SeatView[];
  /** How many make a quorum of the voters or, while none is known, of the seats that may hold one. */
  readonly majority: number;
  /** Members that no seat accounts for. */
  readonly strays: readonly Member[];
  /** Present when a quorum vouched for the member list in this observation, unless a reseed is ending it. */
  readonly quorum: Quorum | undefined;
  readonly history: History;
  readonly releases: WantedReleases;
  /** The zones that may get a new seat. */
  readonly openZones: readonly string[];
  readonly allAgentsSilent: boolean;
  /** EC2 answered for every zone. */
  readonly allVisible: boolean;
  /** No member exists: none ever has, or a reseed has fenced them all. */
  readonly memberless: boolean;
  /** Whether it is certain which seats have members. Seats are created and retired only then. */
  readonly membersCertain: boolean;
}

/** The view when the group and the reports could be read, which every rule needs. */
export interface FullView extends View {
  readonly group: Group;
  readonly demand: SeatDemand;
}

export function buildView(settings: Settings, record: ClusterRecord, seen: Observation): View {
  const evidence: Evidence = { settings, record, seen, now: seen.now };
  const { generation } = record;
  const living = generation?.state === 'open' && !isReplacing(record);
  const membership = living ? membershipOf(seen.probes, generation.clusterId) : undefined;
  const via = Object.keys(seen.probes).find((address) => seen.probes[address] === membership);
  const quorum = membership && via ? { ...membership, url: urlOf(via, settings.ports.client) } : undefined;
  const instances = viewInstances(evidence);
  const history = historyOf(record, seen, instances);
  const memberless = history.kind === 'none' || record.reseed?.phase === 'restoring';
  const membersCertain = membership !== undefined || memberless;

  const facts = Object.entries(record.seats)
    .toSorted(([a, first], [b, second]) => first.zone.localeCompare(second.zone) || a.localeCompare(b))
    .map(([name, seat]) => {
      const host = instances.find(({ id }) => id === seat.instanceId);
      return gatherSeat(evidence, name, seat, host, membership);
    });
  const active = facts.filter(({ stored }) => !stored.retired);
  const majority = quorumOf(
    active.filter(({ member }) => member?.learner === false).length || active.filter(mayHoldMember).length,
  );
  const count = (life: InstanceView['life']): number =>
    active.filter(({ host }) => host?.life === life && !isOff(host.report)).length;
  const [running, unseen] = [count('running'), count('unknown')];
  const peers = { hasQuorum: quorum !== undefined, membersCertain, majority, running, unseen };
  const all = facts.map((seat): SeatView => Object.assign(seat, { state: seatStateOf(evidence, seat, peers) }));
  const seats = all.filter(({ stored }) => !stored.retired);
  const voters = seats.filter(({ member }) => member?.learner === false);
  const closedZones = Object.values(record.operations).flatMap((operation) => operation.closedZones ?? []);

  const view: Omit<View, 'mode'> = {
    settings,
    record,
    seen,
    now: seen.now,
    instances,
    seats,
    retired: all.filter(({ stored }) => stored.retired),
    voters,
    presumedVoters: seats.filter((seat) => voters.includes(seat) || (!membership && seat.onDisk)),
    majority,
    strays: record.members.filter((member) => !seats.some((seat) => seat.member === member)),
    quorum,
    history,
    releases: wantedReleasesOf({ settings, record, seen, voters, quorum }),
    openZones: settings.subnets.map(({ zone }) => zone).filter((zone) => !closedZones.includes(zone)),
    allAgentsSilent: areAllSilent(instances),
    allVisible: allVisible(seen.zones),
    memberless,
    membersCertain,
  };
  return Object.assign(view, { mode: modeOf(view) });
}

/** The highest revision at which the record's generation has been seen, now or before. */
export function revisionOf({ record: { generation, status }, seen }: View): number | undefined {
  if (!generation || generation.state === 'seeding') return undefined;
  const sightings = [...Object.values(seen.probes).filter((probe) => probe.kind !== 'unreachable'), status];
  const revisions = sightings.map((it) => (it?.clusterId === generation.clusterId ? (it.revision ?? 0) : 0));
  return Math.max(...revisions) || undefined;
}

/** Traces that name their generation are on the record by now. This looks for those that do not. */
function historyOf(record: ClusterRecord, seen: Observation, instances: readonly InstanceView[]): History {
  if (record.generation && record.generation.state !== 'seeding') return { kind: 'recorded' };
  const unexplained = (trace: string): History => ({ kind: 'unexplained', trace });

  for (const { id, lastReport: report } of instances) {
    const unlabelled = report?.disk.kind === 'unmarked' || report?.disk.kind === 'unreadable';
    if (unlabelled || markerIn(report)?.opened) return unexplained(`volume ${report?.volumeId} on ${id} holds data`);
  }
  const copy = knownInventories(seen.zones)
    .flatMap((zone) => zone.volumes)
    .find((volume) => !volume.owner && volume.state !== 'deleted');
  if (copy) return unexplained(`volume ${copy.id} is tagged for this cluster but was not created by it`);
  // While a seed runs, the probes go to the closed port, where nothing has served clients.
  const answering = Object.keys(seen.probes).find((address) => seen.probes[address]?.kind !== 'unreachable');
  if (answering && !record.generation) return unexplained(`a member answers at ${answering}`);

  const looks = [seen.archive, seen.reports, seen.group, ...Object.values(seen.zones)];
  return { kind: looks.every((look) => look.known) ? 'none' : 'unknown' };
}
