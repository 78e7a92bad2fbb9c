import { AwsCallError } from '../../lib/aws/calls.ts';
import { createCloud } from '../../lib/aws/cloud.ts';
import { reconcile } from '../../lib/controller/reconcile.ts';
import { rethrow } from '../../lib/etcd/connection.ts';
import { controllerPki } from '../../lib/pki/controller-pki.ts';
import { FUNCTIONS } from '../../lib/stack/wiring.ts';
import { admitsClient } from './authorities.ts';
import { Doze } from './doze.ts';
import { withListings } from './paging.ts';
import { never, SECOND } from './scheduler.ts';

const EXPECTED = /failed: (Timeout|RequestLimitExceeded)|landed late/;
const READS = /^(Describe|read|probe|unheard|generations|backupSummary)/;
/** While nothing changes, the pause between passes doubles within these bounds. The longest is below a hook's heartbeat. */
const [SHORTEST_DOZE, LONGEST_DOZE] = [2.5 * SECOND, 30 * SECOND];

/** Invocations of the real reconcile loop, through the real cloud adapter. Each can be killed or stalled. */
export class SimController {
  running = new Set();
  down = false;
  /** It cannot reach etcd. */
  blind = false;
  /** It cannot reach the member at this URL. */
  blindTo = undefined;
  /** It can reach no member in this zone. */
  blindZones = new Set();
  /** Called for each call that changes something: before it is sent, and once it has had its effect. */
  beforeEffect = (_invocation, _name) => undefined;
  afterEffect = (_invocation, _name) => undefined;
  metrics = undefined;
  passes = 0;
  #sim;
  #calling = false;

  constructor(sim) {
    this.#sim = sim;
  }

  invoke() {
    if (this.down) return;
    const sim = this.#sim;
    const skew = sim.random.between(-1, 1) * sim.options.functionSkew;
    const invocation = { stalledUntil: 0, stalledAt: 0, doze: new Doze(sim), skew: Math.round(skew) };
    this.running.add(invocation);
    const ports = this.#ports(invocation);
    reconcile(sim.settings, ports, ports.clock.now() + FUNCTIONS.reconcile.timeoutSeconds * SECOND)
      .catch((error) => {
        if (!EXPECTED.test(error.message)) sim.violate(`the controller threw ${error.stack}`);
      })
      .finally(() => this.running.delete(invocation));
  }

  kill(invocations = this.running) {
    for (const invocation of invocations) this.running.delete(invocation);
  }

  /** One stall does not lengthen another, so that what was about to be sent stays within the bound on late calls. */
  stall(ms, invocations = this.running) {
    const now = this.#sim.clock.now();
    for (const invocation of invocations)
      if (invocation.stalledUntil < now) Object.assign(invocation, { stalledAt: now, stalledUntil: now + ms });
  }

  /** The loop looks again by itself after a call of its own. */
  stir() {
    if (!this.#calling) for (const { doze } of this.running) doze.stir();
  }

  #ports(invocation) {
    const sim = this.#sim;
    const { clock, network, settings } = sim;
    const { catalog } = sim.backups;
    const { doze } = invocation;
    const isHeldUp = () => invocation.stalledUntil > clock.now() || !this.running.has(invocation);
    const alive = async () => {
      while (invocation.stalledUntil > clock.now()) await clock.sleep(invocation.stalledUntil - clock.now());
      if (!this.running.has(invocation)) await never();
    };
    const answer = (value) => (isHeldUp() ? alive().then(() => value) : value);
    const refuse = async (error) => {
      if (EXPECTED.test(error.message) && !sim.weather.isSteady()) doze.stir();
      await alive();
      throw error;
    };
    const send = (service, name, deliver, detail, delayed) =>
      network.carry({ caller: 'controller', service, name, detail, delayed }, deliver).then(answer, refuse);
    const carry = (service, name, deliver, detail?) => {
      const changes = !READS.test(name);
      if (changes) this.beforeEffect(invocation, name);
      const effect = changes ? () => deliver().finally(() => this.afterEffect(invocation, name)) : deliver;
      if (!isHeldUp() && !changes) return send(service, name, effect, detail, 0);
      // A stall that has just ended may have held this call up.
      const delayed = () => (clock.now() - invocation.stalledUntil < SECOND ? clock.now() - invocation.stalledAt : 0);
      return alive().then(() => send(service, name, effect, detail, delayed()));
    };
    const port = (service, methods) => {
      const carried = {};
      for (const name in methods)
        carried[name] = (first, second) => carry(service, name, () => methods[name](first, second), first);
      return carried;
    };

    let looked = false;
    const api = (operation, input) => {
      if (operation === 'DescribeAutoScalingGroups') {
        this.passes += 1;
        looked = true;
        doze.look();
      }
      return carry('cloud', operation, () => this.#callCloud(operation, input), input);
    };
    const sleep = (ms, signal) => {
      // The lock's own sleeps have a signal, or come without a pass before them.
      if (signal || !looked) return clock.sleep(ms, signal).then(answer);
      looked = false;
      const idle = clock.now() - doze.stirredAt;
      return doze.sleep(ms, Math.min(LONGEST_DOZE, Math.max(SHORTEST_DOZE, idle))).then(answer);
    };
    const store = port('table', sim.table.store);
    const pki = controllerPki(sim.authorities.issuer(port), settings.timers, clock);
    const asRoot = (name, work, detail?) => carry('etcd', name, async () => work(await pki.identity()), detail);

    return {
      cloud: createCloud(withListings(api), settings),
      store: {
        ...store,
        readWakeMark() {
          looked = false;
          return store.readWakeMark();
        },
      },
      archive: port('bucket', {
        notes: () => catalog.notes(),
        addGeneration: (generation, at) => catalog.addGeneration(generation, at),
        backupSummary: (present) => catalog.backupSummary(present),
        addFloor: (floor) => catalog.addFloor(floor),
      }),
      pki,
      etcd: {
        probe: (url, withVersions) => asRoot('probe', (tls) => this.#probe(url, tls, withVersions)).catch(unreachable),
        unheard: (url, memberIds) =>
          asRoot('unheard', (tls) => this.#at(url, tls, (node) => sim.etcd.unheard(node, memberIds))),
        perform: (call) =>
          asRoot(call.kind, (tls) => this.#at(call.via, tls, (node) => this.#perform(node, call)).catch(rethrow), call),
      },
      clock: { now: () => clock.now() + invocation.skew, sleep },
      log: sim.logFor('controller'),
      random: () => sim.random.hex(32),
      emit: (metrics) => {
        this.metrics = metrics;
      },
    };
  }

  async #callCloud(operation, input) {
    const sim = this.#sim;
    let refusal: { code?: string; message: string; stack?: string; hangs?: boolean };
    try {
      this.#calling = true;
      sim.checks.beforeCloudCall(operation, input);
      const shared = sim.options.direct && !sim.options.pageSize && operation.startsWith('Describe');
      return shared ? sim.model.peek(operation, input) : sim.model.call(operation, input);
    } catch (error) {
      refusal = error;
    } finally {
      this.#calling = false;
    }
    if (!refusal.code) sim.violate(refusal.stack);
    if (refusal.hangs) await sim.clock.sleep(sim.settings.timers.awsCall);
    throw new AwsCallError(operation, refusal.code, refusal.message);
  }

  #reach(url, tls) {
    const node = this.blind || this.blindTo === url ? 'silent' : this.#sim.etcd.reach(url);
    if (typeof node !== 'string' && !admitsClient(node, tls)) return 'the TLS handshake failed';
    return node.host?.isReachable === false || node.host?.cutOff || this.blindZones.has(node.host?.zone)
      ? 'silent'
      : node;
  }

  async #probe(url, tls, withVersions) {
    const { etcd, clock, settings } = this.#sim;
    const node = this.#reach(url, tls);
    if (node === 'silent') await clock.sleep(settings.timers.etcdProbe);
    return typeof node === 'string' ? unreachable({ message: node }) : etcd.probe(node, withVersions);
  }

  async #at(url, tls, ask) {
    const node = this.#reach(url, tls);
    if (node === 'silent') await this.#sim.clock.sleep(this.#sim.settings.timers.etcdProbe);
    if (typeof node === 'string') throw new Error(node);
    return ask(node);
  }

  async #perform(node, call) {
    const { etcd, checks, clock, settings } = this.#sim;
    const blocks = etcd.perform(node, call, () => checks.beforeEtcdChange(node, call));
    if (blocks) await clock.sleep(Math.min(blocks, settings.timers.etcdCall));
  }
}

function unreachable({ message }) {
  return { kind: 'unreachable', reason: message };
}
