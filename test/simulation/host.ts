import { runAgent } from '../../lib/agent/agent.ts';
import { guardStart } from '../../lib/agent/guard.ts';
import { memoryFiles } from './memory.ts';
import { never } from './scheduler.ts';

/** A simulated instance: the real agent and the real start guard, on a host made of maps. */
export class SimHost {
  devices = new Set();
  addresses = new Set();
  mounted = undefined;
  node = undefined;
  frozen = false;
  /** etcd exits at once on this host, for a reason that is not the data's. */
  broken = false;
  /** The agent's questions to etcd fail, as with a TLS error. */
  puzzled = false;
  #sim;
  #state = new Map();
  #volatile = new Map();
  #unit = { state: 'stopped', run: 0, lastExit: undefined };
  #wanted = undefined;
  #agent = undefined;
  #guard = this.guardHost();

  constructor(sim, { id, zone }) {
    this.#sim = sim;
    this.id = id;
    this.zone = zone;
    this.skew = sim.random.between(-1, 1) * sim.options.clockSkew;
  }

  guardHost() {
    return {
      mountedVolume: async () => this.mounted,
      data: memoryFiles('/data', () => this.#sim.disks.get(this.mounted)?.files ?? new Map()),
      volatile: memoryFiles('/run', () => this.#volatile),
    };
  }

  get data() {
    return this.#guard.data;
  }

  startAgent() {
    const sim = this.#sim;
    const life = {};
    this.#agent = life;
    // A dead agent's next call never returns, and a frozen one's waits.
    const alive = async () => {
      while (this.frozen && this.#agent === life) await sim.clock.sleep(500);
      if (this.#agent !== life) await never();
    };
    const gated = (port) =>
      new Proxy(port, {
        get: (target, name) =>
          typeof target[name] !== 'function' || ['locate', 'disconnect'].includes(name)
            ? target[name]
            : async (...args) => {
                if (this.frozen || this.#agent !== life) await alive();
                return target[name](...args);
              },
      });
    const host = gated({
      instanceId: this.id,
      mountedVolume: this.#guard.mountedVolume,
      data: gated(this.#guard.data),
      volatile: gated(this.#guard.volatile),
      state: gated(memoryFiles('/state', () => this.#state)),
      etcd: gated({
        state: async () => ({ ...this.#unit }),
        start: () => this.#startUnit(),
        stop: async () => this.#stopUnit(),
      }),
      mount: async (id) => {
        if (!this.devices.has(id)) return 'no-device';
        if (sim.disks.get(id).unmountable) throw new Error('the file system is damaged');
        if (!sim.disks.get(id).files) return 'blank';
        this.mounted = id;
        return 'mounted';
      },
      format: async (id) => {
        if (sim.disks.get(id).files) sim.violate(`P6: ${id} was formatted over its data`);
        sim.disks.get(id).files = new Map();
      },
      unmount: async () => {
        if (this.node) throw new Error('target is busy');
        this.mounted = undefined;
      },
      hasAddress: async (address) => this.addresses.has(address),
    });
    const ports = {
      host,
      install: async (release) => ({ folder: release?.version ?? '3.5.0', version: release?.version ?? '3.5.0' }),
      workshop: sim.backups.workshop(this, alive),
      mailbox: gated(sim.network.port('agent', sim.table.mailbox(this.id))),
      local: gated({ ask: (url) => this.#ask(url), disconnect: () => undefined }),
      keys: { generate: () => sim.random.hex(8), requestFor: async (key) => ({ id: key, request: key }) },
      clock: { now: () => sim.clock.now() + this.skew, sleep: (ms) => sim.clock.sleep(ms) },
      log: sim.logFor(this.id),
    };
    void runAgent(sim.settings, ports, new AbortController().signal);
  }

  killAgent() {
    this.#agent = undefined;
  }

  halt() {
    this.killAgent();
    this.#stopUnit();
    this.mounted = undefined;
    this.#volatile = new Map();
  }

  reboot() {
    this.halt();
    this.startAgent();
  }

  etcdExited(output) {
    this.#sim.etcd.nodes.delete(this.node);
    this.node = undefined;
    const wanted = this.#wanted;
    if (!wanted) return;
    Object.assign(this.#unit, { state: 'failing', lastExit: output ?? this.#unit.lastExit });
    const retry = () => (this.frozen ? this.#sim.clock.after(1000, retry) : this.#launch(wanted));
    this.#sim.clock.after(1000, retry);
  }

  async #ask(url) {
    const node = this.#sim.etcd.reach(url);
    await this.#sim.clock.sleep(node === 'silent' ? this.#sim.settings.timers.etcdProbe : 1);
    if (this.puzzled) return 'unknown';
    if (typeof node === 'string') return 'silent';
    return this.#sim.etcd.isServing(node) ? 'serving' : 'no-quorum';
  }

  async #startUnit() {
    if (this.#wanted) return;
    this.#wanted = {};
    this.#unit.lastExit = undefined;
    await this.#launch(this.#wanted);
  }

  async #launch(wanted) {
    if (this.#wanted !== wanted || this.node) return;
    const verdict = await guardStart(this.#guard);
    if (this.#wanted !== wanted || this.node) return;
    if (!verdict.allowed) return this.etcdExited(undefined);
    const started = this.broken
      ? 'no space left on device'
      : this.#sim.etcd.start(this, this.#sim.disks.get(this.mounted).files, verdict.args);
    if (typeof started === 'string') return this.etcdExited(started);
    this.node = started;
    Object.assign(this.#unit, { state: 'running', run: this.#unit.run + 1 });
  }

  #stopUnit() {
    if (this.node) this.#sim.checks.beforeStop(this.node);
    this.#wanted = undefined;
    this.etcdExited(undefined);
    this.#unit.state = 'stopped';
  }
}
