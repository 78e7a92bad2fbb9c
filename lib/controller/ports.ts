import type { Certificates } from '../cluster/model/assignment.ts';
import type { BackupState, BackupSummary } from '../cluster/model/backup.ts';
import type { Controls } from '../cluster/model/controls.ts';
import type { CopyState } from '../cluster/model/copy.ts';
import type { Decision } from '../cluster/model/decision.ts';
import type { DrillState } from '../cluster/model/drill.ts';
import type { OpenGeneration } from '../cluster/model/generation.ts';
import type { Note } from '../cluster/model/lineage.ts';
import type { ClusterRecord } from '../cluster/model/record.ts';
import type { Report } from '../cluster/model/report.ts';
import type { Request } from '../cluster/model/reseed.ts';
import type { Stage } from '../cluster/model/rotation.ts';
import type { Gauges } from '../cluster/status/gauges.ts';
import type { Call, CertificateRequest } from '../cluster/steps.ts';
import type { Group, Inbox, Machine, NetworkInterface, Probe, Target, Volume } from '../cluster/view/observation.ts';
import type { Clock, Log } from '../common/runtime.ts';

// Every method of every port ends, one way or the other, within its deadline.

export type EtcdCall = Extract<Call, { via: string }>;
export type CloudCall = Exclude<
  Call,
  EtcdCall | { kind: `archive-${string}` | 'wake-backup' | 'close-request' | 'issue-certificates' | 'advance-rotation' }
>;

/** The parts that have the cluster's tag, in one zone or all. */
export interface PartQuery {
  readonly zone?: string;
  /** Those of these that the listing lacks are asked for by ID: a listing can be behind, and a part can lose its tags. */
  readonly ids?: readonly string[];
}

export interface Cloud {
  group(): Promise<Group>;
  /** When the instance refresh that is under way began, if there is one. */
  refreshSince(): Promise<number | undefined>;
  volumes(query: PartQuery): Promise<Volume[]>;
  interfaces(query: PartQuery): Promise<NetworkInterface[]>;
  machines(ids: readonly string[]): Promise<Machine[]>;
  impaired(ids: readonly string[]): Promise<string[]>;
  /** Those that may get a new connection. */
  targets(): Promise<Target[]>;
  perform(call: CloudCall): Promise<void>;
}

export interface Store {
  readRecord(): Promise<ClusterRecord | undefined>;
  /** Writes only over the record with this stamp, or, given none, only where there is no record. */
  writeRecord(record: ClusterRecord, over: string | undefined): Promise<'written' | 'conflict'>;
  readReports(instanceIds: readonly string[]): Promise<Record<string, Report>>;
  readInbox(): Promise<Inbox>;
  /** Writes only over the request with this ID, or, given none, only where there is none. */
  writeRequest(request: Request, over: string | undefined): Promise<'written' | 'conflict'>;
  /** The same, by its stamp. */
  writeBackupState(state: BackupState, over: string | undefined): Promise<'written' | 'conflict'>;
  writeControls(controls: Controls, over: string | undefined): Promise<'written' | 'conflict'>;
  writeDrills(state: DrillState, over: string | undefined): Promise<'written' | 'conflict'>;
  readDrills(): Promise<DrillState | undefined>;
  wakeBackup(): Promise<void>;
  wakeController(): Promise<void>;
  /** `order` sorts it among the others, and is unique. */
  addDecisions(order: string, decisions: readonly Decision[]): Promise<void>;
  /** The newest from `since` to `until`, oldest first. */
  readDecisions(limit: number, since?: string, until?: string): Promise<Decision[]>;
  readCopyState(): Promise<CopyState | undefined>;
  writeCopyState(state: CopyState, over: string | undefined): Promise<'written' | 'conflict'>;
  readWakeMark(): Promise<string | undefined>;
  writeWakeMark(mark: string): Promise<void>;
}

export interface Etcd {
  /** Never fails: a member that gives no answer is `unreachable`. */
  probe(url: string, withVersions?: boolean): Promise<Probe>;
  /** Which of these members the leader, at this URL, does not hear from. */
  unheard(url: string, memberIds: readonly string[]): Promise<string[]>;
  perform(call: EtcdCall): Promise<void>;
}

export interface Archive {
  notes(): Promise<Note[]>;
  addGeneration(generation: OpenGeneration, openedAt: number): Promise<void>;
  backupSummary(present: { number: number; token: string }): Promise<BackupSummary>;
  addFloor(floor: number): Promise<void>;
}

export interface Pki {
  issue(request: CertificateRequest): Promise<Certificates>;
  /** Unless it is `fresh`, it may be some seconds old. */
  stage(fresh: boolean): Promise<Stage>;
  /** Goes on to the next phase of a rotation, unless it has left this step already. */
  advance(from: number): Promise<void>;
}

export interface Ports {
  readonly cloud: Cloud;
  readonly store: Store;
  readonly etcd: Etcd;
  readonly archive: Archive;
  readonly pki: Pki;
  readonly clock: Clock;
  readonly log: Log;
  /** 32 random hexadecimal digits. */
  random(): string;
  emit(metrics: Gauges & { FailedCalls: number }): void;
}
