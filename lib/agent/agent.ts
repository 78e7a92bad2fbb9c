import type { Assignment, Instructions } from '../cluster/model/assignment.ts';
import type { Report } from '../cluster/model/report.ts';
import type { AgentSettings } from '../cluster/model/settings.ts';
import { messageOf } from '../common/parse.ts';
import { AddressWatch } from './address-watch.ts';
import { applyAssignment, type Context, problemOf, type Result } from './apply-assignment.ts';
import { Credentials } from './credentials.ts';
import { DamageCheck } from './damage-check.ts';
import { isDefragmenting, lastErrorIn, listSetAside, readDisk } from './disk.ts';
import { Drain } from './drain.ts';
import { DurableState } from './durable-state.ts';
import { readLaunch } from './guard.ts';
import { HealthMonitor } from './health-monitor.ts';
import { Jobs } from './jobs.ts';
import type { AgentPorts, UnitState } from './ports.ts';
import { ProgressMeter } from './progress.ts';
import { ReleaseCache } from './release-cache.ts';
import { RestartAfterSnapshot } from './restart-after-snapshot.ts';
import { countRevoked } from './revoked.ts';
import { VolumeWatch } from './volume-watch.ts';

const PROBLEM_LENGTH = 500;

/** Makes the host match its assignment and reports what it finds, until the signal. Ending it leaves etcd running. */
export async function runAgent(settings: AgentSettings, ports: AgentPorts, signal: AbortSignal): Promise<void> {
  const { clock, log } = ports;
  let agent: Agent | undefined;
  let lastError = '';
  while (!signal.aborted) {
    let pause = settings.timers.agentLook;
    try {
      agent ??= await Agent.load(settings, ports);
      pause = await agent.tick();
      lastError = '';
    } catch (error) {
      if (messageOf(error) !== lastError) log.warn(`The agent will try again: ${messageOf(error)}`);
      lastError = messageOf(error);
    }
    await clock.sleep(pause, signal);
  }
  await agent?.close();
}

class Agent {
  readonly #ports: AgentPorts;
  readonly #context: Context;
  readonly #address: AddressWatch;
  readonly #volume: VolumeWatch;
  readonly #drain: Drain;
  readonly #progress = new ProgressMeter();
  #beat = 0;
  #etcdVersion: string | undefined;
  #result: Result = {};
  /** The number of the assignment that `#result` is about. */
  #answered = 0;
  #readAt = Number.NEGATIVE_INFINITY;
  #changedAt = Number.NEGATIVE_INFINITY;
  #written = { text: '', at: 0 };
  #glanced = '';
  #lastAssignment: number | undefined;
  /** Since when it has tried in vain to read its assignments. A new agent cannot know for how long it was away. */
  #cutOffAt: number | undefined = Number.NEGATIVE_INFINITY;
  /** The number of the assignment that it found after such an absence. */
  #lateAssignment: number | undefined;

  static async load(settings: AgentSettings, ports: AgentPorts): Promise<Agent> {
    const { host, keys, agentStore } = ports;
    const credentials = await Credentials.load(host.state, keys);
    const last = await agentStore.readReport();
    const agent = new Agent(
      settings,
      ports,
      credentials,
      await DurableState.load(host.state, last),
      await Jobs.load(settings, ports),
    );
    agent.#beat = last?.beat ?? 0;
    return agent;
  }

  constructor(settings: AgentSettings, ports: AgentPorts, credentials: Credentials, durable: DurableState, jobs: Jobs) {
    const { host, clock, log, local } = ports;
    this.#ports = ports;
    this.#address = new AddressWatch(ports, settings.timers);
    this.#volume = new VolumeWatch(ports, settings.timers);
    this.#drain = new Drain(ports, settings.timers);
    this.#answered = durable.assignment;
    this.#context = {
      settings,
      host,
      clock,
      log,
      credentials,
      durable,
      jobs,
      monitor: new HealthMonitor(local),
      damageCheck: new DamageCheck(ports, settings.timers),
      snapshotRestart: new RestartAfterSnapshot(),
      releases: new ReleaseCache(ports, settings.timers),
      wantedReleases: undefined,
      restartOwed: false,
      changeOwed: false,
      announce: async (spentPermits) => this.#write({ ...(await this.#look()), spentPermits }, 'change'),
    };
  }

  async close(): Promise<void> {
    this.#ports.local.disconnect();
    await Promise.all([this.#context.jobs.close(), this.#context.damageCheck.cancel()]);
  }

  /** Returns how long to pause. */
  async tick(): Promise<number> {
    const { clock, host } = this.#ports;
    const { timers } = this.#context.settings;
    const changed = (report: Report): boolean => JSON.stringify(report) !== this.#written.text;
    // A clock that is set back must not put the next read or heartbeat off by as much.
    const since = (time: number): number => Math.abs(clock.now() - time);
    const busy = (): boolean => since(this.#changedAt) < timers.agentBusyFor;
    const stirred = async (): Promise<boolean> => this.#glance(await host.etcd.state()) !== this.#glanced;

    await this.#drain.keep();
    const due = busy() || since(this.#readAt) >= timers.agentRestPoll;
    if (!due && !(await stirred())) return timers.agentLook;
    let report = await this.#look();
    if (due || changed(report)) {
      await this.#followInstructions();
      if (busy() || changed(report) || (await stirred())) report = await this.#look();
    }
    if (changed(report)) {
      this.#changedAt = clock.now();
      await this.#write(report, 'change');
    } else if (since(this.#written.at) >= timers.agentHeartbeat) await this.#write(report, 'heartbeat');
    return busy() ? timers.agentBusyPoll : timers.agentLook;
  }

  /** Acts only on what it has just read. With no assignment, or an outdated one, it changes nothing. */
  async #followInstructions(): Promise<void> {
    const { durable, credentials, clock, jobs } = this.#context;
    const { assignment, certificates, job, wantedReleases } = await this.#readInstructions();
    this.#context.wantedReleases = wantedReleases ?? this.#context.wantedReleases;
    this.#readAt = clock.now();
    this.#noticeRollback(assignment);
    jobs.cancelUnless(job, assignment);
    try {
      if (!assignment || assignment.number < durable.assignment) return;
      if (assignment.number > durable.assignment) {
        await durable.accept(assignment.number);
        this.#drain.accept(assignment);
        this.#context.restartOwed = assignment.kind === 'run' && assignment.restart === true;
        this.#context.changeOwed = assignment.kind === 'run' && Boolean(assignment.change ?? assignment.reload);
      }
      await credentials.install(certificates, assignment);
      // The gate approved this stop when the assignment was written. If that was long ago, another member may have
      // failed since, so decline and let the controller check again.
      const effective =
        assignment.number === this.#lateAssignment ? { ...assignment, evenIfServing: false } : assignment;
      this.#result = await applyAssignment(this.#context, effective);
      await jobs.take(job, assignment, this.#result.blank !== undefined, this.#context);
    } catch (error) {
      this.#result = problemOf('error', messageOf(error));
    }
    this.#answered = durable.assignment;
  }

  async #readInstructions(): Promise<Instructions> {
    const { clock, agentStore } = this.#ports;
    this.#cutOffAt ??= clock.now();
    const instructions = await agentStore.readInstructions();
    if (Math.abs(clock.now() - this.#cutOffAt) > this.#context.settings.timers.stopApproval)
      this.#lateAssignment = instructions.assignment?.number;
    this.#cutOffAt = undefined;
    return instructions;
  }

  /** An assignment that vanishes or goes back may mean a restored table, which has an old report too. */
  #noticeRollback(assignment: Assignment | undefined): void {
    if ((assignment?.number ?? 0) < (this.#lastAssignment ?? 0)) this.#written.text = '';
    this.#lastAssignment = assignment?.number;
  }

  /** What costs next to nothing to see. At rest, the disk and etcd are looked at early only if this has changed. */
  #glance(unit: UnitState): string {
    const { monitor, jobs, damageCheck, releases, wantedReleases, credentials } = this.#context;
    const prepared = wantedReleases && releases.stateOf(wantedReleases.wanted);
    return JSON.stringify([
      unit.run,
      monitor.of(unit),
      jobs.state,
      damageCheck.phase,
      prepared,
      credentials.expiresAt,
      this.#answered,
      this.#result,
    ]);
  }

  async #look(): Promise<Report> {
    const { host, monitor, credentials, durable, jobs, releases, wantedReleases } = this.#context;
    const { blank, lost, unmountable } = this.#result;
    this.#etcdVersion = (wantedReleases && releases.get(wantedReleases.base.release)?.version) ?? this.#etcdVersion;
    const unit = await host.etcd.state();
    const {
      url,
      args,
      trust: running,
    } = (unit.state === 'stopped' ? undefined : await readLaunch(host.volatile)) ?? {};
    const lostAddress = await this.#address.lostOf(url);
    // Such a member cannot be asked, and may still vote over the connections that it opens itself.
    if (lostAddress) monitor.forget(unit);
    else monitor.take(unit, url, credentials.identity);
    this.#glanced = this.#glance(unit);
    const mounted = await host.mountedVolume();
    const read = mounted ? await readDisk(host.data).catch((error: unknown) => messageOf(error)) : undefined;
    const lacking =
      wantedReleases && !this.#etcdVersion && problemOf('no-etcd', releases.lack(wantedReleases.base.release));
    const unreadable = typeof read === 'string' && problemOf('disk-unreadable', read);
    const { problem, problemCode }: Result = (this.#result.problem && this.#result) || lacking || unreadable || {};
    const health = monitor.of(unit);
    const stalled = (health === 'hung' || health === 'no-quorum') && typeof read === 'object';
    return {
      format: 1,
      assignment: this.#answered,
      etcdVersion: this.#etcdVersion,
      prepared: wantedReleases && releases.stateOf(wantedReleases.wanted),
      key: credentials.request,
      trust: { ...credentials.trust, running, ...(await countRevoked(host, args)) },
      volumeId: mounted ?? blank,
      disk: typeof read === 'string' ? { kind: 'unreadable' } : (read ?? { kind: blank ? 'empty' : 'unmounted' }),
      etcd: stalled && (await isDefragmenting(host.data)) ? 'defragmenting' : health,
      lastError: health === 'failing' || health === 'starting' ? lastErrorIn(unit.lastExit) : undefined,
      lost,
      problem: problem?.slice(0, PROBLEM_LENGTH),
      problemCode,
      unmountable,
      lostAddress,
      spentPermits: durable.spentPermits,
      job: jobs.state,
      ...(await this.#volume.look(mounted)),
      setAside: typeof read === 'object' ? await listSetAside(host.data).catch(() => undefined) : undefined,
    };
  }

  async #write(report: Report, cause: 'change' | 'heartbeat'): Promise<void> {
    // A write that fails may still have landed, so what the table holds is then unknown.
    this.#written.text = '';
    // These four are left out of the comparison with the last report, so they never wake the controller.
    const progress = await this.#progress.measure(this.#ports.host.data, report);
    const space = await this.#volume.measure(report);
    const signals = this.#ports.signals();
    this.#beat += 1;
    await this.#ports.agentStore.writeReport({ ...report, beat: this.#beat, progress, space, signals }, cause);
    this.#written = { text: JSON.stringify(report), at: this.#ports.clock.now() };
  }
}
