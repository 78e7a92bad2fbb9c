import type { BackupState, BackupSummary } from '../model/backup.ts';
import type { Controls } from '../model/controls.ts';
import type { OpenGeneration } from '../model/generation.ts';
import type { Note } from '../model/lineage.ts';
import type { Member } from '../model/record.ts';
import type { Report } from '../model/report.ts';
import type { Request } from '../model/reseed.ts';
import type { Stage } from '../model/rotation.ts';
import type { VolumeSpec } from '../model/volume.ts';

/** The answer to a look that can fail. Unknown is never the same as absent. */
export type Seen<T> = { readonly known: true; readonly value: T } | { readonly known: false; readonly reason: string };

/** Where an instance stands in its Auto Scaling group. */
export type Phase =
  'launching' | 'launch-hook' | 'in-service' | 'standby' | 'terminating' | 'terminate-hook' | 'retained' | 'let-go';

export interface Group {
  /** 0 as well for a group that is deleted or being deleted. */
  readonly desired: number;
  readonly min: number;
  readonly max: number;
  /** AZRebalance is active. It would terminate instances that were borrowed for their zone. */
  readonly rebalances: boolean;
  /** The names of the processes that are suspended. */
  readonly suspended: readonly string[];
  readonly instances: readonly {
    readonly id: string;
    readonly zone: string;
    readonly phase: Phase;
    readonly healthy: boolean;
  }[];
}

export interface Machine {
  readonly id: string;
  readonly state: 'pending' | 'running' | 'dead';
  readonly address: string | undefined;
  readonly launchedAt: number;
  readonly deviceNames: readonly string[];
  readonly deviceIndexes: readonly number[];
  /** What is attached beside its root volume and its primary interface. */
  readonly volumeIds: readonly string[];
  readonly interfaceIds: readonly string[];
}

export interface Attachment {
  readonly instanceId: string;
  readonly state: 'attaching' | 'attached' | 'detaching';
}

/** What a seat's volume and its network interface have in common. */
export interface Part {
  readonly id: string;
  readonly zone: string;
  /** Absent for one that the controller did not create, such as a volume made from a snapshot. */
  readonly owner: { readonly seat: string; readonly serial: number } | undefined;
  readonly state: 'creating' | 'usable' | 'deleted';
  readonly attachment: Attachment | undefined;
}

export interface Volume extends Part {
  readonly generation: OpenGeneration | undefined;
  readonly retired: boolean;
  readonly spec: VolumeSpec;
  /** An operator may have given it another type, whose performance follows other rules. */
  readonly gp3: boolean;
}

export interface NetworkInterface extends Part {
  readonly address: string;
  readonly attachmentId: string | undefined;
}

export interface ZoneInventory {
  readonly volumes: readonly Volume[];
  readonly interfaces: readonly NetworkInterface[];
  readonly machines: readonly Machine[];
  /** Instances that fail EC2's own status checks. */
  readonly impaired: Seen<readonly string[]>;
}

export interface Vitals {
  readonly version: string;
  /** Bytes: the database file, and the part of it that holds data. */
  readonly dbSize: number;
  readonly dbInUse: number;
  /** The last entry of the Raft log that it has applied. */
  readonly applied: number;
  /** The cluster's alarms, such as `NOSPACE`. */
  readonly alarms: readonly string[];
  /** The members against which etcd has raised its CORRUPT alarm. */
  readonly accused?: readonly string[];
  /** Present if a voter was asked for them, and could tell. */
  readonly versions?: Versions;
}

/** Minor versions, such as `3.6`. */
export interface Versions {
  /** The version whose protocol the cluster speaks. No member of an earlier one starts. */
  readonly cluster: string;
  /** That of the member's own files. It is asked for only while the member runs a later version than the cluster's. */
  readonly storage?: string;
  /** etcd has a downgrade enabled. It then keeps its version down, and lets no member join. */
  readonly downgrading: boolean;
}

interface Identity {
  readonly clusterId: string;
  readonly memberId: string;
  readonly revision: number;
  readonly vitals: Vitals;
}

export type Probe =
  /** It completed a linearizable call, so a quorum vouches for its member list. */
  | (Identity & { readonly kind: 'voter'; readonly leaderId: string; readonly members: readonly Member[] })
  | (Identity & { readonly kind: 'learner' })
  | (Identity & { readonly kind: 'no-quorum' })
  | { readonly kind: 'unreachable'; readonly reason: string };

/** An address to which the load balancer may send clients. A new one is neither healthy nor failing. */
export interface Target {
  readonly address: string;
  readonly healthy: boolean;
  readonly failing: boolean;
}

export function isHealthyTarget(targets: readonly Target[], address: string | undefined): boolean {
  return targets.some((it) => it.address === address && it.healthy);
}

/** What admin and the backup function have left in the table. */
export interface Inbox {
  readonly request: Request | undefined;
  readonly backups: BackupState | undefined;
  readonly controls: Controls | undefined;
}

export interface Observation {
  /** When the observation began. */
  readonly now: number;
  /** Random hexadecimal digits, for the names and tokens that this pass may need. */
  readonly entropy: string;
  readonly group: Seen<Group>;
  /** When the instance refresh that is under way began. It is asked for only while a launch is being given up. */
  readonly refreshSince: Seen<number | undefined>;
  readonly zones: Readonly<Record<string, Seen<ZoneInventory>>>;
  readonly reports: Seen<Readonly<Record<string, Report>>>;
  readonly inbox: Seen<Inbox>;
  /** The generations that the bucket knows. It is asked only during a bootstrap or a reseed. */
  readonly archive: Seen<readonly Note[]>;
  /** It is asked for only during a reseed. */
  readonly backupSummary: Seen<BackupSummary>;
  readonly targets: Seen<readonly Target[]>;
  readonly authorities: Seen<Stage>;
  /** By seat address. */
  readonly probes: Readonly<Record<string, Probe>>;
  /** Of the members that did not answer the controller, those that the leader does not hear from either. */
  readonly unheard: Seen<readonly string[]>;
}

export function allVisible(zones: Observation['zones']): boolean {
  return Object.values(zones).every((zone) => zone.known);
}

export function knownInventories(zones: Observation['zones']): ZoneInventory[] {
  return Object.values(zones).flatMap((zone) => (zone.known ? [zone.value] : []));
}

export type Membership = Extract<Probe, { kind: 'voter' }>;

/** The member list that a quorum of this cluster vouches for, from the leader if it answered. */
export function membershipOf(probes: Observation['probes'], clusterId: string): Membership | undefined {
  const voters = Object.values(probes).filter(
    (probe): probe is Membership => probe.kind === 'voter' && probe.clusterId === clusterId,
  );
  return voters.find((probe) => probe.memberId === probe.leaderId) ?? voters[0];
}
