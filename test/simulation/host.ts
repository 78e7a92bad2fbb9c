import { runAgent } from '../../lib/agent/agent.ts';
import { TLS_FILES } from '../../lib/agent/credentials.ts';
import { DRAINING } from '../../lib/agent/drain.ts';
import { guardStart } from '../../lib/agent/guard.ts';
import { GIB } from '../../lib/cluster/model/space.ts';
import { admitsClient } from './authorities.ts';
import { Doze } from './doze.ts';
import { WAL } from './etcd-model.ts';
import { memoryFiles } from './files.ts';
import { never, SECOND } from './scheduler.ts';

/** The etcd that a host comes with. */
export const VERSION = '3.5.32';
/** No host can install this release. */
export const MISSING_VERSION = '3.5.99';

const direct = (run) => async (first, second) => run(first, second);

/** A simulated instance: the real agent and the real start guard, on a host made of maps. */
export class SimHost {
  devices = new Set();
  addresses = new Set();
  mounted = undefined;
  node = undefined;
  frozen = false;
  /** etcd exits at once on this host, for a reason that is not the data's. */
  broken = false;
  /** Nothing reaches the seat's address from outside, while etcd's own connections to its peers work. */
  unreachable = false;
  /** Its zone runs on, and is cut off from the other zones and from AWS's services. */
  cutOff = false;
  /** The mounted file system has had an error. */
  readOnly = false;
  /** The agent's questions to etcd fail, as with a TLS error. */
  puzzled = false;
  /** What the agent has last measured. */
  signals = undefined;
  /** What the agent has read in its present tick. */
  instructions = undefined;
  #sim;
  #state = new Map();
  #volatile = new Map();
  #unit = { state: 'stopped', run: 0, lastExit: undefined };
  #wanted = undefined;
  #agent = undefined;
  #guard;

  constructor(sim, { id, zone }) {
    this.#sim = sim;
    this.id = id;
    this.zone = zone;
    this.skew = Math.round(sim.random.between(-1, 1) * sim.options.clockSkew);
    this.#guard = { mountedVolume: async () => this.mounted, ...this.#folders({ look: direct, change: direct }) };
  }

  get data() {
    return this.#guard.data;
  }

  /** What etcd finds in one of the agent's TLS files now. */
  tls(file) {
    return this.#state.get(TLS_FILES[file]);
  }

  /** Only a disk's `usedGiB` takes room. */
  get #space() {
    const { fileSystemGiB = 20, usedGiB = 1 } = this.#sim.disks.get(this.mounted) ?? {};
    return { totalBytes: fileSystemGiB * GIB, freeBytes: (fileSystemGiB - usedGiB) * GIB };
  }

  now = () => this.#sim.clock.now() + this.skew;

  /** Something that the agent can see has changed. */
  stir() {
    this.#agent?.doze.stir();
  }

  #folders(wrappers) {
    const { disks, checks } = this.#sim;
    const watched = {
      ...wrappers,
      onWrite: checks.beforeFileWrite,
      onDelete: checks.beforeDelete,
      onMove: checks.beforeMove,
    };
    return {
      data: memoryFiles('/data', () => disks.get(this.mounted)?.files ?? new Map(), watched),
      volatile: memoryFiles('/run', () => this.#volatile, wrappers),
      state: memoryFiles('/state', () => this.#state, wrappers),
    };
  }

  startAgent() {
    const sim = this.#sim;
    const doze = new Doze(sim);
    const life = { doze, answer: undefined, sent: undefined, wroteAt: 0 };
    this.#agent = life;
    // A dead agent's next call never returns, and a frozen one's waits.
    const alive = async () => {
      while (this.frozen && this.#agent === life) await sim.clock.sleep(2 * SECOND);
      if (this.#agent !== life) await never();
    };
    const look = (run) => async (first, second) => {
      if (this.frozen || this.#agent !== life) await alive();
      return run(first, second);
    };
    const change = (run) =>
      look((first, second) => {
        const result = run(first, second);
        if (result !== false) {
          doze.stir();
          sim.afterAgentEffect(this);
        }
        return result;
      });
    const sleep = (ms) => {
      this.instructions = undefined;
      // The agent counts its looks at a snapshot.
      if (this.node?.snapshotAt && !this.node.published && !this.node.receivingSince) doze.stir();
      return doze.sleep(ms, life.wroteAt + sim.settings.timers.agentHeartbeat - sim.clock.now());
    };
    const ports = {
      host: { instanceId: this.id, ...this.#folders({ look, change }), ...this.#devices(look, change) },
      install: (release) => this.#install(release),
      findDamage: (_member, _version, signal) => this.#findDamage(signal),
      signals: () => this.signals,
      restorer: sim.backups.restorer(this, alive),
      agentStore: this.#agentStore(life, look),
      local: {
        ask: look((url, tls) => this.#ask(url, tls, life)),
        disconnect: () => Object.assign(life, { answer: undefined }),
      },
      keys: { generate: () => sim.random.hex(8), requestFor: async (key) => ({ id: key, request: key }) },
      clock: { now: this.now, sleep },
      log: sim.logFor(this.id),
    };
    void runAgent(sim.settings, ports, { aborted: false });
  }

  #devices(look, change) {
    const sim = this.#sim;
    return {
      mountedVolume: look(() => this.mounted),
      isWritable: look(() => !this.readOnly),
      space: look(() => this.#space),
      growFileSystem: look(() => {
        const disk = sim.disks.get(this.mounted);
        if (!disk || disk.fileSystemGiB === disk.sizeGiB) return;
        disk.fileSystemGiB = disk.sizeGiB;
        this.stir();
      }),
      hasAddress: look((address) => this.addresses.has(address)),
      etcd: {
        state: look(() => this.#unit),
        start: change(() => this.#startUnit()),
        stop: change((grace) => this.#stopUnit({ by: 'agent', grace })),
      },
      mount: look((id) => {
        if (!this.devices.has(id)) return 'no-device';
        if (sim.disks.get(id).unmountable) throw new Error('the file system is damaged');
        if (!sim.disks.get(id).files) return 'blank';
        this.mounted = id;
        this.readOnly = false;
        this.stir();
        return 'mounted';
      }),
      format: change((id) => {
        if (sim.disks.get(id).files) sim.violate(`P6: ${id} was formatted over its data`);
        Object.assign(sim.disks.get(id), { files: new Map(), fileSystemGiB: sim.disks.get(id).sizeGiB });
      }),
      unmount: change(() => {
        if (this.node) throw new Error('target is busy');
        this.mounted = undefined;
      }),
    };
  }

  #agentStore(life, look) {
    const { network, table, weather, clock } = this.#sim;
    const inner = table.agentStore(this.id);
    const carried = network.port(this.id, 'table', {
      ...inner,
      async writeReport(report, cause) {
        await inner.writeReport(report, cause);
        if (life.sent !== report) life.doze.stir();
      },
    });
    // While the table stays out, trying it twice a second shows nothing more than trying it now and then.
    const failed = async (error) => {
      if (weather.isSteady() && !this.#sim.options.everyPoll) await clock.sleep(5 * SECOND);
      life.doze.stir();
      throw error;
    };
    const noted = (instructions) => {
      this.instructions = instructions;
      return instructions;
    };
    return {
      readReport: look(() => carried.readReport().catch(failed)),
      readInstructions: look(() => {
        life.doze.look();
        return carried.readInstructions().then(noted, failed);
      }),
      writeReport: look(async (report, cause) => {
        life.sent = report;
        await carried.writeReport(report, cause).catch(failed);
        life.wroteAt = clock.now();
        if (cause === 'change') this.#sim.afterAgentEffect(this);
      }),
    };
  }

  async #install(release) {
    const version = release?.version ?? VERSION;
    this.#sim.clock.after(0, () => this.stir());
    if (version === MISSING_VERSION) throw new Error('its archive is not in the bucket');
    return { folder: version, version };
  }

  async #findDamage(signal) {
    await this.#sim.clock.sleep(SECOND, signal);
    this.#sim.clock.after(0, () => this.stir());
    signal.throwIfAborted();
    const data = this.#sim.disks.get(this.mounted)?.files?.get(WAL);
    if (data === 'garbage') return 'its write-ahead log cannot be read';
    return data?.badPage ? 'its database: its page 7 is damaged' : undefined;
  }

  get hasOwnAddress() {
    return this.addresses.has(this.node.address);
  }

  /** Whether clients and peers can connect to the etcd that runs here. */
  get isReachable() {
    return !this.unreachable && this.hasOwnAddress;
  }

  passesHealthCheckAt(address) {
    const refuses = this.cutOff || this.node?.cluster.accused.length > 0 || this.#volatile.has(DRAINING);
    return (
      !refuses &&
      this.node?.address === address &&
      this.isReachable &&
      this.#agent !== undefined &&
      this.answer === 'serving'
    );
  }

  /** What the agent's question to etcd would find now. */
  get answer() {
    if (this.puzzled) return 'unknown';
    return this.node ? this.#sim.etcd.answerOf(this.node) : 'silent';
  }

  async #ask(url, tls, life) {
    const { etcd, clock, settings } = this.#sim;
    const reach = () => (this.node && !this.hasOwnAddress ? 'silent' : etcd.reach(url));
    // A process that comes round before the deadline answers the question that has been waiting.
    if (reach() === 'silent') await clock.sleep(settings.timers.etcdProbe);
    const node = reach();
    const refused = typeof node !== 'string' && !admitsClient(node, tls);
    const answer = typeof node === 'string' && !this.puzzled ? 'silent' : refused ? 'unknown' : this.answer;
    if (answer !== life.answer || answer !== this.answer) life.doze.stir();
    life.answer = answer;
    return answer;
  }

  killAgent() {
    this.#agent = undefined;
  }

  halt() {
    this.killAgent();
    this.#stopUnit({ by: 'cloud' });
    this.mounted = undefined;
    this.#volatile = new Map();
  }

  reboot() {
    this.halt();
    this.startAgent();
  }

  etcdExited(output) {
    const { etcd, clock, options } = this.#sim;
    if (this.node) etcd.stop(this.node);
    this.node = undefined;
    const wanted = this.#wanted;
    if (!wanted) return;
    this.#setUnit({ state: 'failing', lastExit: output ?? this.#unit.lastExit });
    // A start that keeps failing is tried less and less often, to save run time.
    const pause = options.everyPoll ? SECOND : Math.min(20, 2 ** wanted.failures) * SECOND;
    wanted.failures += 1;
    const retry = () => (this.frozen ? clock.after(pause, retry) : this.#launch(wanted));
    clock.after(pause, retry);
  }

  #setUnit(change) {
    const before = this.#unit;
    this.#unit = { ...before, ...change };
    if (this.#unit.state !== before.state || this.#unit.lastExit !== before.lastExit) this.stir();
  }

  async #startUnit() {
    if (this.#wanted) return;
    this.#wanted = { failures: 0 };
    this.#setUnit({ lastExit: undefined });
    await this.#launch(this.#wanted);
  }

  async #launch(wanted) {
    if (this.#wanted !== wanted || this.node) return;
    const verdict = await guardStart(this.#guard);
    if (this.#wanted !== wanted || this.node) return;
    if (!verdict.allowed) return this.etcdExited(undefined);
    const { etcd, disks } = this.#sim;
    const full = this.broken || this.#space.freeBytes <= 0;
    const failure = (full && 'no space left on device') || (this.readOnly && 'read-only file system');
    const started =
      failure || etcd.start(this, disks.get(this.mounted)?.files ?? new Map(), verdict.args, verdict.tools);
    if (typeof started === 'string') {
      this.#setUnit({ run: this.#unit.run + 1 });
      // The agent counts the first few.
      if (wanted.failures < 4) this.stir();
      return this.etcdExited(started);
    }
    this.node = started;
    wanted.failures = 0;
    this.#setUnit({ state: 'running', run: this.#unit.run + 1 });
  }

  #stopUnit(how) {
    if (this.node) this.#sim.checks.beforeStop(this.node, how);
    this.#wanted = undefined;
    this.etcdExited(undefined);
    this.#setUnit({ state: 'stopped' });
  }
}
