import type { Assignment, InspectAssignment } from '../cluster/model/assignment.ts';
import type { ProblemCode } from '../cluster/model/report.ts';
import { type Disk, markedMember, mayBeServing, type Report } from '../cluster/model/report.ts';
import type { AgentSettings } from '../cluster/model/settings.ts';
import type { Software, WantedReleases } from '../cluster/model/software.ts';
import { predatesRevocation } from '../cluster/model/trust.ts';
import { messageOf } from '../common/parse.ts';
import type { Clock, Log } from '../common/runtime.ts';
import type { Credentials } from './credentials.ts';
import type { DamageCheck } from './damage-check.ts';
import { DATA_FOLDER, formatAndMount, readDisk, STAGED_FOLDER, setAside, writeMarker } from './disk.ts';
import type { DurableState } from './durable-state.ts';
import { clearLaunch, INCOMPLETE, type Launch, mismatchOf, readLaunch, writeLaunch } from './guard.ts';
import type { HealthMonitor } from './health-monitor.ts';
import type { Jobs } from './jobs.ts';
import { argsFor, isSameTarget, markerFor, permitIdOf, type StartAssignment, targetOf } from './launch.ts';
import type { Host, UnitState } from './ports.ts';
import type { ReleaseCache } from './release-cache.ts';
import type { RestartAfterSnapshot } from './restart-after-snapshot.ts';
import { countRevoked } from './revoked.ts';

export interface Context {
  readonly settings: AgentSettings;
  readonly host: Host;
  readonly clock: Clock;
  readonly log: Log;
  readonly credentials: Credentials;
  readonly durable: DurableState;
  readonly jobs: Jobs;
  readonly monitor: HealthMonitor;
  readonly damageCheck: DamageCheck;
  readonly snapshotRestart: RestartAfterSnapshot;
  readonly releases: ReleaseCache;
  wantedReleases: WantedReleases | undefined;
  /** A restart was ordered, and has been neither done nor found needless. */
  restartOwed: boolean;
  /** The same for a change of software or of trust. */
  changeOwed: boolean;
  /** Puts the spent permits in the report. */
  announce(spentPermits: string[]): Promise<void>;
}

/** What came of one attempt at an assignment. */
export interface Result extends Pick<Report, 'lost' | 'problem' | 'problemCode' | 'unmountable'> {
  /** The assigned volume, if it is attached but has no file system. */
  readonly blank?: string;
}

type Problem = { readonly problem: string; readonly problemCode: ProblemCode };

export function problemOf(problemCode: ProblemCode, problem: string): Problem {
  return { problem, problemCode };
}

const JOB_ENDING = problemOf('job-running', 'a job on the volume has not ended yet');
const ANOTHER_SERVES = problemOf('etcd-running', 'another member serves on this instance');
/** A controller of the first release knows this problem by its wording. */
const DECLINED = problemOf(
  'release-declined',
  'etcd serves, and the release is too old or was for a member that is down',
);

/** Takes the host as far towards the assignment as it can go now. It may be called any number of times. */
export async function applyAssignment(context: Context, assignment: Assignment): Promise<Result> {
  if (assignment.kind === 'release' || assignment.kind === 'inspect') {
    // This comes before anything that can fail: the member must stop even if its volume is gone.
    const generation = (await readLaunch(context.host.volatile))?.generation;
    if (generation !== undefined && generation <= (assignment.fence ?? 0)) await stopEtcd(context);
  }
  if (assignment.kind === 'release') {
    const evicted = assignment.evicted && (await readLaunch(context.host.volatile))?.memberId === assignment.evicted;
    if (assignment.evenIfServing || evicted) await stopEtcd(context);
    else if (!(await makeWay(context))) return DECLINED;
    if (await context.host.mountedVolume()) {
      await fence(context, assignment);
      if (context.jobs.busy) return JOB_ENDING;
      await context.damageCheck.cancel();
      await context.host.unmount();
    }
    return {};
  }
  const mounted = await mount(context, assignment.volumeId);
  if (typeof mounted === 'object') return mounted;
  const formatted = mounted === 'mounted';
  const result = await (assignment.kind === 'inspect'
    ? inspect(context, assignment, formatted)
    : run(context, assignment, formatted));
  // A first start has formatted it by now.
  return formatted || (await context.host.mountedVolume()) ? result : { ...result, blank: assignment.volumeId };
}

async function mount(context: Context, volumeId: string): Promise<'mounted' | 'blank' | Result> {
  const { host } = context;
  const current = await host.mountedVolume();
  // After an error, ext4 takes no more writes, and etcd exits at its next one. Mounting anew checks the file system.
  if (current === volumeId && ((await host.etcd.state()).state === 'running' || (await host.isWritable())))
    return 'mounted';
  if (!(await makeWay(context)))
    return problemOf('etcd-running', `etcd serves from ${current}, so ${volumeId} is not mounted`);
  if (current && context.jobs.busy) return JOB_ENDING;
  await context.damageCheck.cancel();
  if (current && current !== volumeId) await host.unmount();
  const mountAnew = async (): ReturnType<Host['mount']> => {
    if (current === volumeId) {
      await host.unmount();
      context.log.warn(`Unmounted ${volumeId} to check its file system, which had turned read-only.`);
    }
    return host.mount(volumeId);
  };
  const outcome = await mountAnew().catch((error: unknown) => ({
    ...problemOf('unmountable', messageOf(error)),
    unmountable: true,
  }));
  return outcome === 'no-device' ? problemOf('no-device', `no device has appeared for volume ${volumeId}`) : outcome;
}

async function inspect(context: Context, assignment: InspectAssignment, formatted: boolean): Promise<Result> {
  const launch = await readLaunch(context.host.volatile);
  const failing = (await context.host.etcd.state()).state === 'failing';
  const hopeless = launch && failing && formatted && mismatchOf(launch, await readDisk(context.host.data));
  if (launch && (launch.memberId === undefined || launch.memberId === assignment.evicted || hopeless))
    await stopEtcd(context);
  if (formatted) await fence(context, assignment);
  const refusal = assignment.install && (formatted ? await install(context, assignment) : 'the volume is blank');
  return refusal ? problemOf('nothing-staged', refusal) : ((await whatIsLacking(context, assignment)) ?? {});
}

/** Returns why not. The staged folder is moved, so it can be installed only once. */
async function install({ host, clock, log }: Context, assignment: InspectAssignment): Promise<string | undefined> {
  const [disk, staged] = await Promise.all([readDisk(host.data), readDisk(host.data, STAGED_FOLDER)]);
  const marker = disk.kind === 'marked' ? disk.marker : undefined;
  if (marker?.token === assignment.install) return undefined;
  const ready = staged.kind === 'marked' && staged.complete && staged.marker.token === assignment.install;
  if (!ready || staged.marker.volumeId !== assignment.volumeId) return 'what was restored is no longer on the volume';
  if (disk.kind === 'unreadable' || (marker?.opened && !marker.fenced))
    return 'the volume holds data that is not fenced';
  if ((await host.etcd.state()).state !== 'stopped') return 'etcd is still running';
  if (disk.kind !== 'empty') log.info(`Set the old data aside in ${await setAside(host.data, disk, clock.now())}.`);
  await host.data.rename(STAGED_FOLDER, DATA_FOLDER);
  return undefined;
}

async function run(context: Context, assignment: StartAssignment, formatted: boolean): Promise<Result> {
  const { settings, host, durable, monitor, log } = context;
  const target = targetOf(settings, assignment);
  const lost = (reason: string): Result => ({ lost: { id: permitIdOf(assignment), reason } });
  // The unit is read before the disk: if no process ran then, the disk is not half-way through a first start.
  const unit = await host.etcd.state();
  const launch = await readLaunch(host.volatile);
  const ours = unit.state !== 'stopped' && isSameTarget(launch, target);
  const disk = formatted
    ? await openSeedData(context, assignment, await readDisk(host.data))
    : ({ kind: 'empty' } as const);
  if (disk.kind === 'unreadable') return problemOf('disk-unreadable', mismatchOf(target, disk) ?? '');

  const permitted = assignment.kind === 'seed' || assignment.permit !== undefined;
  if (permitted && !durable.spentPermits.includes(permitIdOf(assignment)) && mismatchOf(target, disk)) {
    return startFirst(context, assignment, disk, formatted);
  }
  if (ours && (context.restartOwed || context.changeOwed || context.damageCheck.phase.kind === 'suspected'))
    await askBeforeStop(context, unit, launch);
  const firstWrites = ours && ['starting', 'unknown'].includes(monitor.of(unit));
  const incomplete = disk.kind === 'marked' && !disk.complete && !firstWrites;
  const marker = disk.kind === 'marked' ? disk.marker : undefined;
  const unfit = mismatchOf(target, disk) ?? (incomplete ? INCOMPLETE : undefined);
  const software = marker?.software ?? context.wantedReleases?.base;
  const version = software && context.releases.get(software.release)?.version;
  const process =
    ours && !unfit ? { unit, health: monitor.of(unit), version, overdue: context.restartOwed } : undefined;
  const check = await context.damageCheck.advance(target, process, () => stopEtcd(context));
  const fault = unfit ?? (ours && check.kind === 'damaged' && `its data is damaged (${check.reason})`);
  if (fault) {
    // A process that has served clients is left alone: its open files may be the last copy. A seed has served none.
    if (assignment.kind === 'run' && launch && launch.memberId === undefined) await stopEtcd(context);
    // A volume that was pulled away leaves an empty mount point, which says nothing about its data.
    const stillThere = !formatted || (await host.mountedVolume()) === assignment.volumeId;
    return stillThere
      ? lost(fault)
      : problemOf('no-device', `volume ${assignment.volumeId} has gone from this instance`);
  }

  if (check.kind === 'confirming') return {};

  const restart = context.restartOwed && !mayBeServing(monitor.of(unit));
  if (monitor.of(unit) !== 'unknown') context.restartOwed = false;
  const barred = ours && mayBeServing(monitor.of(unit)) && !(assignment.kind === 'run' && assignment.evenIfServing);
  // The gate's approval is for now. It must not be kept for the next change of trust.
  // A controller of the first release leaves `reload` in place when it adds a change of software.
  const needless =
    assignment.reload &&
    !assignment.change &&
    launch?.trust === context.credentials.trust.installed &&
    !predatesRevocation(await countRevoked(host, launch?.args));
  if (barred || needless) context.changeOwed = false;
  const change = context.changeOwed && assignment.kind === 'run' ? assignment.change : undefined;
  if (ours && !restart && !context.changeOwed) {
    if (await context.snapshotRestart.isDue(host.data, monitor.of(unit) === 'starting')) {
      log.info('Restarting etcd: it has applied a Raft snapshot, and would wait for its announcement to time out.');
      await host.etcd.stop(0);
      await host.etcd.start();
    }
    return {};
  }
  const problem = await whatIsLacking(context, assignment);
  if (problem) return problem;
  const prepared = prepare(context, assignment, change ?? marker?.software);
  if ('problem' in prepared) return prepared;
  if (restart) await stopEtcd(context, 0);
  else if (ours) await stopEtcd(context);
  else if (!(await makeWay(context))) return ANOTHER_SERVES;
  // The marker changes only while etcd is stopped, so it always names what runs.
  if (marker && marker.software !== prepared.software)
    await writeMarker(host.data, { ...marker, software: prepared.software });
  context.changeOwed = false;
  return startEtcd(context, prepared.launch, false);
}

/** A marker without a recorded etcd release runs the cluster's base release. */
function prepare(
  { settings, host, releases, wantedReleases, credentials }: Context,
  assignment: StartAssignment,
  software: Software | undefined = wantedReleases?.base,
): { launch: Launch; software: Software } | Problem {
  if (!software) return problemOf('no-etcd', 'the record does not say which etcd to run');
  const installed = releases.get(software.release);
  if (!installed) return problemOf('no-etcd', releases.lack(software.release));
  const { folder: tools, version } = installed;
  const args = argsFor(settings, host, assignment, software, version);
  return { software, launch: { ...targetOf(settings, assignment), tools, args, trust: credentials.trust.installed } };
}

/** The permit is spent first, so a crash at any later point leaves a member that can never start empty. */
async function startFirst(
  context: Context,
  assignment: StartAssignment,
  disk: Disk,
  formatted: boolean,
): Promise<Result> {
  const { settings, host, durable, log } = context;
  const opened = disk.kind === 'marked' ? disk.marker.opened : undefined;
  if (assignment.kind === 'seed' && (opened || disk.kind === 'unmarked')) {
    return problemOf(
      'foreign-data',
      'the volume holds data that clients may have used, so no new cluster is seeded on it',
    );
  }
  const problem = await whatIsLacking(context, assignment);
  if (problem) return problem;
  const prepared = prepare(context, assignment);
  if ('problem' in prepared) return prepared;
  if (!(await makeWay(context))) return ANOTHER_SERVES;

  await durable.spend(permitIdOf(assignment), context.announce);
  if (!formatted) await formatAndMount(host, assignment.volumeId);
  else if (
    opened?.generation.token === assignment.generation.token &&
    assignment.kind === 'run' &&
    opened.memberId === assignment.permit?.discard
  ) {
    log.info(`Deleting the partial copy of learner ${opened.memberId}, which never voted.`);
    await host.data.removeFolder(DATA_FOLDER);
  } else if (disk.kind !== 'empty') {
    log.info(`Set the old data aside in ${await setAside(host.data, disk, context.clock.now())}.`);
  }
  await writeMarker(host.data, markerFor(settings, assignment, prepared.software));
  return startEtcd(context, prepared.launch, true);
}

/** The seed's data becomes its founder's before clients are let in. */
async function openSeedData(context: Context, assignment: StartAssignment, disk: Disk): Promise<Disk> {
  if (assignment.kind !== 'run' || disk.kind !== 'marked' || disk.marker.opened) return disk;
  if (markedMember(disk.marker, assignment.generation) !== assignment.memberId) return disk;
  const marker = { ...disk.marker, opened: { generation: assignment.generation, memberId: assignment.memberId } };
  await writeMarker(context.host.data, marker);
  return { ...disk, marker };
}

async function fence(
  { host, settings }: Context,
  assignment: Pick<InspectAssignment, 'evicted' | 'fence'>,
): Promise<void> {
  const disk = assignment.evicted || assignment.fence ? await readDisk(host.data) : undefined;
  if (disk?.kind !== 'marked' || disk.marker.fenced || !disk.marker.opened) return;
  const { cluster, opened } = disk.marker;
  const replaced = cluster === settings.cluster && opened.generation.number <= (assignment.fence ?? 0);
  if (!replaced && opened.memberId !== assignment.evicted) return;
  await writeMarker(host.data, { ...disk.marker, fenced: true });
}

async function whatIsLacking(
  { host, credentials }: Context,
  assignment: StartAssignment | InspectAssignment,
): Promise<Problem | undefined> {
  if (!(await host.hasAddress(assignment.address)))
    return problemOf('no-address', `address ${assignment.address} has not appeared, or has no route yet`);
  return credentials.covers(assignment) ? undefined : problemOf('no-certificates', 'the certificates have not arrived');
}

/** Stops etcd unless it may be serving clients. That takes a release or an eviction, which have passed the gate. */
async function makeWay(context: Context): Promise<boolean> {
  const { host, monitor } = context;
  const launch = await readLaunch(host.volatile);
  if (launch?.memberId !== undefined) {
    await askBeforeStop(context, await host.etcd.state(), launch);
    if (mayBeServing(monitor.of(await host.etcd.state()))) return false;
  }
  await stopEtcd(context);
  return true;
}

/** The last answer is as old as the agent's last look. A member that did not serve then may serve by now. */
async function askBeforeStop({ monitor, credentials }: Context, unit: UnitState, launch?: Launch): Promise<void> {
  if (!mayBeServing(monitor.of(unit))) await monitor.askNow(unit, launch?.url, credentials.identity);
}

async function startEtcd({ host, snapshotRestart, log }: Context, launch: Launch, first: boolean): Promise<Result> {
  log.info(`Starting etcd as ${launch.seat}${first ? ' for the first time' : ''}.`);
  await snapshotRestart.arm(host.data);
  await writeLaunch(host.volatile, launch, first);
  await host.etcd.start();
  return {};
}

/** The launch goes last: after a crash, it is what tells the agent whose process is still to be stopped. */
async function stopEtcd({ host, settings, log }: Context, grace: number = settings.timers.etcdStop): Promise<void> {
  if ((await host.etcd.state()).state !== 'stopped') {
    log.info('Stopping etcd.');
    await host.etcd.stop(grace);
  }
  await clearLaunch(host.volatile);
}
