import type { Instructions } from '../cluster/model/assignment.ts';
import type { LogEnd, Restored, RestoreJob, SalvageJob } from '../cluster/model/job.ts';
import type { Report } from '../cluster/model/report.ts';
import type { Signals } from '../cluster/model/signals.ts';
import type { Release } from '../cluster/model/software.ts';
import type { Space } from '../cluster/model/space.ts';
import type { Clock, Log, TlsIdentity } from '../common/runtime.ts';

/** A folder. Paths are relative to it. Absence is an answer; any other failure is thrown. */
export interface Files {
  /** Where etcd finds the path. */
  locate(path: string): string;
  /** With `hex`, the text spells the file's bytes. */
  read(path: string, encoding?: 'hex'): Promise<string | undefined>;
  /** Atomic and durable. Creates the folders on the way. */
  write(path: string, text: string, encoding?: 'hex'): Promise<void>;
  list(path: string): Promise<string[]>;
  /** The bytes in all files under the folder. */
  size(path: string): Promise<number>;
  rename(from: string, to: string): Promise<void>;
  /** Whether there was a file to remove. */
  remove(path: string): Promise<boolean>;
  removeFolder(path: string): Promise<void>;
}

export interface UnitState {
  /** `failing`: it exited or the guard refused, and the supervisor will try again. */
  readonly state: 'stopped' | 'running' | 'failing';
  /** Rises with each process. */
  readonly run: number;
  /** The end of the output of the last process that exited by itself since `start`. */
  readonly lastExit: string | undefined;
}

/** etcd under the host's supervisor, which asks the start guard before every start, its own restarts too. */
export interface EtcdUnit {
  state(): Promise<UnitState>;
  /** Resolves once the process runs or the guard has refused. */
  start(): Promise<void>;
  /** Kills it if it has not stopped after the grace. */
  stop(grace: number): Promise<void>;
}

/** What the start guard needs of a host. */
export interface GuardHost {
  /** The volume that really is mounted at the data folder, by the device's own serial. */
  mountedVolume(): Promise<string | undefined>;
  readonly data: Files;
  /** On the root disk: it survives a boot, and is not on the seat's volume. */
  readonly state: Files;
  /** Emptied by a boot. */
  readonly volatile: Files;
}

export interface Host extends GuardHost {
  readonly instanceId: string;
  readonly etcd: EtcdUnit;
  /** The folder into which etcd's releases are unpacked. */
  readonly releases: string;
  /** The folder of the etcd that the host came with, if it has one. */
  readonly preinstalled?: string;
  /** `blank` only for a device with nothing on it. A file system that will not mount is an error. */
  mount(volumeId: string): Promise<'mounted' | 'blank' | 'no-device'>;
  /** Refuses a device that is not blank. */
  format(volumeId: string): Promise<void>;
  unmount(): Promise<void>;
  /** Of the mounted file system. */
  space(): Promise<Space>;
  /** Grows the mounted file system to the size of its volume, in use. With nothing to do, it costs next to nothing. */
  growFileSystem(): Promise<void>;
  /** False once the kernel has shut the mounted file system after an error. */
  isWritable(): Promise<boolean>;
  /** Whether the address is on an interface, and replies from it leave by that interface. */
  hasAddress(address: string): Promise<boolean>;
  /** Asks the host's network manager to set an address up again. */
  restoreAddress?(address: string): Promise<void>;
}

export interface AgentStore {
  readInstructions(): Promise<Instructions>;
  readReport(): Promise<Report | undefined>;
  /** Only a change wakes the controller. */
  writeReport(report: Report, cause: 'change' | 'heartbeat'): Promise<void>;
  wakeBackup(): Promise<void>;
}

/** `silent`: it does not listen, or does not answer. `unknown`: the question failed in some other way. */
export type LocalAnswer = 'serving' | 'no-quorum' | 'silent' | 'unknown';

export interface LocalEtcd {
  ask(url: string, tls: TlsIdentity): Promise<LocalAnswer>;
  disconnect(): void;
}

export interface Keys {
  generate(): string;
  requestFor(key: string): Promise<Report['key']>;
}

/** What a job has to work with. */
export interface JobContext {
  /** Where the seat's volume is mounted. */
  readonly volume: string;
  readonly tools: string;
  /** The release of the tools or, in a salvage, that of the member. */
  readonly etcdVersion?: string;
  /** etcd's flags for serving clients with this host's certificate. */
  readonly serverFlags: Readonly<Record<string, string>>;
  readonly identity: TlsIdentity;
  readonly signal: AbortSignal;
  readonly log: Log;
  report(step: string): void;
}

export interface Salvaged {
  readonly log: LogEnd;
  /** Why the data gave no backup. */
  readonly damage?: string;
}

/** Neither changes the member's own folder. */
export interface Restorer {
  salvage(jobContext: JobContext, job: SalvageJob): Promise<Salvaged>;
  /** Leaves the data in the staging folder. Throws a `DamageError` if the source is at fault. */
  restore(jobContext: JobContext, job: RestoreJob): Promise<Restored>;
}

export interface Installed {
  /** It holds `etcd` and `etcdutl`. */
  readonly folder: string;
  readonly version: string;
}

export interface AgentPorts {
  /** Fetches the release unless it is there, and runs it once. Given none, it finds the host's own. */
  install(release: Release | undefined): Promise<Installed>;
  /** Why that etcd would not start with these flags, if it would not. It throws if that cannot be told. */
  checkFlags?(installed: Installed, flags: string[]): Promise<string | undefined>;
  /** Why etcd of this version cannot run on a `member` folder, if its files are the reason. */
  findDamage(member: string, version: string, signal: AbortSignal): Promise<string | undefined>;
  /** The last measurement, at once. */
  signals(): Signals | undefined;
  readonly restorer: Restorer;
  readonly host: Host;
  readonly agentStore: AgentStore;
  readonly local: LocalEtcd;
  readonly keys: Keys;
  readonly clock: Clock;
  readonly log: Log;
}
