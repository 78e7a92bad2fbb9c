import type { Assignment } from '../cluster/model/assignment.ts';
import {
  DamageError,
  type Job,
  type JobState,
  jobStateSchema,
  NoRoomError,
  type Restored,
  type RestoreJob,
  TooNewError,
} from '../cluster/model/job.ts';
import type { AgentSettings } from '../cluster/model/settings.ts';
import { compareReleases } from '../cluster/model/software.ts';
import { messageOf, parseJson } from '../common/parse.ts';
import type { Context } from './apply-assignment.ts';
import { discardSetAside, formatAndMount, readDisk, SCRATCH_FOLDER, STAGED_FOLDER, writeMarker } from './disk.ts';
import { serverFlags } from './launch.ts';
import type { AgentPorts, Installed, JobContext } from './ports.ts';

const FILE = 'job.json';
const ERROR_LENGTH = 500;

/** Runs one job at a time, in the background. A job is noted on the root disk first, and so never runs twice. */
export class Jobs {
  state: JobState | undefined;
  readonly #settings: AgentSettings;
  readonly #ports: AgentPorts;
  #running: { readonly abort: AbortController; readonly ended: Promise<void> } | undefined;

  /** The volume that is known to hold nothing of a job that was cut off. */
  #swept: string | undefined;

  private constructor(settings: AgentSettings, ports: AgentPorts, state: JobState | undefined) {
    this.#settings = settings;
    this.#ports = ports;
    this.state = state;
  }

  static async load(settings: AgentSettings, ports: AgentPorts): Promise<Jobs> {
    const text = await ports.host.state.read(FILE);
    const last = text === undefined ? undefined : parseJson(jobStateSchema, text, FILE);
    return new Jobs(settings, ports, last?.state === 'running' ? failure(last.id, 'the agent was restarted') : last);
  }

  /** Cancels a job that is no longer wanted, or whose volume the assignment takes away. It ends in the background. */
  cancelUnless(job: Job | undefined, assignment: Assignment | undefined): void {
    if (!job || job.id !== this.state?.id || !isOnVolumeOf(job, assignment)) this.#running?.abort.abort();
  }

  /** A job has files open on the volume. */
  get busy(): boolean {
    return this.#running !== undefined;
  }

  async close(): Promise<void> {
    this.#running?.abort.abort();
    await this.#running?.ended;
  }

  /** `blank`: the assignment's volume is attached, and has no file system. */
  async take(job: Job | undefined, assignment: Assignment, blank: boolean, context: Context): Promise<void> {
    const { host, log } = this.#ports;
    const identity = context.credentials.rootIdentity;
    if (!this.#running) await this.#sweep(assignment);
    // A member that runs with no job in sight has no use for what an abandoned reseed has staged.
    if (!job && !this.#running && assignment.kind === 'run') await this.#discardStaged();
    if (!job || this.#running || job.id === this.state?.id || !identity || !isOnVolumeOf(job, assignment)) return;
    if (!blank && (await host.mountedVolume()) !== job.volumeId) return;
    const tools = await this.#toolsFor(job, context);
    if (!tools) return;
    const { id } = job;
    await this.#save({ id, state: 'running', step: 'starting' });
    // Not in the background: the next assignment may mount the volume, or format it for a first start.
    const formatted = blank && job.kind === 'restore' ? formatAndMount(host, job.volumeId) : Promise.resolve();
    await Promise.allSettled([formatted]);
    const abort = new AbortController();
    const jobContext: JobContext = {
      ...{ volume: host.data.locate(''), serverFlags: serverFlags(host), identity, log },
      ...{ tools: tools.folder, etcdVersion: tools.version },
      signal: abort.signal,
      report: (step) => {
        this.state = { id, state: 'running', step };
      },
    };
    const ended = formatted
      .then(() => this.#run(job, jobContext))
      .catch((error: unknown) => failure(id, abort.signal.aborted ? 'it was cancelled' : error))
      .then(async (state) => {
        log.info(`The ${job.kind} job ${state.state === 'failed' ? `failed: ${state.error}` : 'is done'}.`);
        await this.#save(state).catch(() => {
          this.state = state;
        });
        this.#running = undefined;
      });
    this.#running = { abort, ended };
  }

  /** A member that was ahead in a rollout is read with its own etcd, which an older one might refuse. */
  async #toolsFor(job: Job, { wantedReleases, releases }: Context): Promise<Installed | undefined> {
    if (!wantedReleases) return undefined;
    const disk = job.kind === 'salvage' ? await readDisk(this.#ports.host.data) : undefined;
    const own = disk?.kind === 'marked' ? disk.marker.software : undefined;
    return releases.get((own && compareReleases(own, wantedReleases.base) > 0 ? own : wantedReleases.base).release);
  }

  async #run(job: Job, jobContext: JobContext): Promise<JobState> {
    const { host, restorer } = this.#ports;
    const done = { id: job.id, state: 'done' } as const;
    if (job.kind === 'restore') return { ...done, restored: await this.#restore(job, jobContext) };
    if (job.kind === 'discard') return discardSetAside(host.data, job.folders).then(() => done);
    const disk = await readDisk(host.data);
    if ((await host.etcd.state()).state !== 'stopped') throw new Error('etcd is still running');
    if (disk.kind !== 'marked' || disk.marker.token !== job.generation.token) {
      throw new Error(`the volume holds no data of generation ${job.generation.number}`);
    }
    await this.#discardStaged(job.keep);
    const etcdVersion = disk.marker.software?.release?.version ?? jobContext.etcdVersion;
    const { log, damage } = await restorer.salvage({ ...jobContext, etcdVersion }, job);
    return { ...(damage === undefined ? done : failure(job.id, new DamageError(damage))), log };
  }

  async #restore(job: RestoreJob, jobContext: JobContext): Promise<Restored> {
    const { host, restorer } = this.#ports;
    const { seat, volumeId, generation } = job;
    const disk = await readDisk(host.data);
    const marker = disk.kind === 'marked' ? disk.marker : undefined;
    // A restored table may bring back a job whose generation has long been open, and it must not publish again.
    if (marker?.token === generation.token || (marker?.opened?.generation.number ?? 0) >= generation.number) {
      throw new Error(`the volume holds generation ${generation.number}, or a later one`);
    }
    const restored = await restorer.restore(jobContext, job);
    const { cluster } = this.#settings;
    await writeMarker(host.data, { format: 1, cluster, seat, volumeId, token: generation.token }, STAGED_FOLDER);
    return restored;
  }

  /** A job whose agent or instance died leaves its files, which can be twice as large as the database. */
  async #sweep(assignment: Assignment): Promise<void> {
    const { host } = this.#ports;
    if (assignment.kind === 'release') this.#swept = undefined;
    if (assignment.kind === 'release' || assignment.volumeId === this.#swept) return;
    if ((await host.mountedVolume()) !== assignment.volumeId) return;
    if ((await host.data.list(SCRATCH_FOLDER)).length > 0) await host.data.removeFolder(SCRATCH_FOLDER);
    this.#swept = assignment.volumeId;
  }

  /** Staged data has never served a client. */
  async #discardStaged(keep?: string): Promise<void> {
    const { data } = this.#ports.host;
    const staged = await readDisk(data, STAGED_FOLDER);
    if (staged.kind === 'marked' && staged.marker.token !== keep) await data.removeFolder(STAGED_FOLDER);
  }

  async #save(state: JobState): Promise<void> {
    await this.#ports.host.state.write(FILE, JSON.stringify(state));
    this.state = state;
  }
}

function isOnVolumeOf(job: Job, assignment: Assignment | undefined): boolean {
  return assignment !== undefined && assignment.kind !== 'release' && assignment.volumeId === job.volumeId;
}

function failure(id: string, error: unknown): JobState {
  return {
    id,
    state: 'failed',
    error: messageOf(error).slice(0, ERROR_LENGTH),
    damaged: error instanceof DamageError,
    noRoom: error instanceof NoRoomError || undefined,
    needs: error instanceof TooNewError ? error.needs : undefined,
  };
}
