import { Catalog } from '../../lib/backup/catalog.ts';
import { keepBackups } from '../../lib/backup/keeper.ts';
import { DamageError } from '../../lib/cluster/job.ts';
import { memoryObjects } from '../support/memory-objects.ts';
import { DB, WAL } from './etcd-model.ts';

const AUTH = { enabled: false, revision: 1 };
const GOOD = 'good';
const SHIPPING = 2000;

/**
 * The bucket, the real backup function, and models of the log shipper and of the agent's jobs. A snapshot is
 * one word, and a segment only its name.
 */
export class SimBackups {
  contents = new Map();
  /** Neither the backup function nor the shipper runs. */
  down = false;
  /** How long a snapshot, a salvage or a restore takes. */
  duration = 500;
  #sim;
  objects;
  /** For what the simulation itself reads and writes. */
  catalog;
  #catalogOfFunction;
  #shipped = new Map();
  #shippedAt = 0;

  constructor(sim) {
    this.#sim = sim;
    this.objects = memoryObjects(sim.clock.now, this.contents);
    this.catalog = this.catalogOver(this.objects);
    this.#catalogOfFunction = this.catalogOver(sim.network.port('backup', this.objects));
  }

  catalogOver(objects) {
    return new Catalog(objects, this.#sim.settings.cluster, () => this.#sim.random.hex(32));
  }

  /** The size stays, so only reading it tells. */
  corrupt(id) {
    this.contents.get(this.catalog.snapshotKey(id)).body = Buffer.from('ruin');
  }

  invoke() {
    if (this.down) return;
    const sim = this.#sim;
    const catalog = this.#catalogOfFunction;
    const serving = (url) => {
      const node = sim.etcd.reach(url);
      if (typeof node === 'string' || !sim.etcd.isServing(node)) throw new Error('no answer');
      return { url, clusterId: node.data.clusterId, revision: node.data.index, auth: AUTH };
    };
    const etcd = {
      look: async (url) => serving(url),
      digest: async (_url, revision) => ({ compactedAt: 0, hash: `${revision}` }),
      backUp: async ({ url, clusterId }, occasion) => {
        const { revision } = serving(url);
        await sim.clock.sleep(this.duration);
        if (serving(url).clusterId !== clusterId) throw new Error('another cluster');
        return this.#publish(catalog, occasion, revision);
      },
    };
    const store = sim.network.port('backup', sim.table.store);
    const ports = {
      store,
      catalog,
      etcd,
      clock: sim.clock,
      log: sim.logFor('backup'),
      random: () => sim.random.hex(32),
    };
    keepBackups(sim.settings, ports).catch((error) => {
      if (!/failed: (Timeout|RequestLimitExceeded)/.test(error.message)) sim.violate(error.stack);
    });
  }

  /** The shipper beside each leader. */
  ship() {
    const { etcd, clock } = this.#sim;
    if (this.down || clock.now() - this.#shippedAt < SHIPPING) return;
    this.#shippedAt = clock.now();
    for (const cluster of etcd.clusters.values()) {
      const { token, acknowledged: last, start, served, leader } = cluster;
      const first = (this.#shipped.get(token) ?? start) + 1;
      if (!served || !leader || last < first) continue;
      if (!this.#shipped.has(token)) this.invoke();
      this.#shipped.set(token, last);
      void this.catalog.addSegment({ token, first, last, at: clock.now() }, Buffer.alloc(0));
    }
  }

  /** `alive` never returns once the host's agent is dead. */
  workshop(host, alive) {
    const sim = this.#sim;
    const catalog = this.catalogOver(sim.network.port('agent', this.objects));
    const work = async ({ signal }, { volumeId }) => {
      await sim.clock.sleep(this.duration, signal);
      await alive();
      signal.throwIfAborted();
      if (host.broken) throw new Error('no space left on device');
      if (host.mounted !== volumeId) throw new Error('input/output error');
      return sim.disks.get(volumeId).files;
    };
    return {
      salvage: async (bench, job) => {
        const wal = (await work(bench, job)).get(WAL);
        if (!wal || wal === 'garbage') throw new DamageError('its log is damaged');
        const occasion = { generation: job.generation, reason: 'survivor', survivor: job.seat };
        await this.#publish(catalog, occasion, JSON.parse(wal).index);
      },
      restore: async (bench, job) => {
        const { source, generation, floor, address } = job;
        await host.data.removeFolder('staged');
        let revision = 0;
        if (source.kind === 'backup') {
          const { backup, toRevision } = source;
          const body = await catalog.objects.get(catalog.snapshotKey(backup.id));
          if (body?.toString() !== GOOD) throw new DamageError('its content does not match its SHA-256');
          revision = toRevision ?? (await catalog.reachFrom(backup));
        }
        const backup = await this.#publish(catalog, { generation, reason: 'reseed' }, floor);
        const files = await work(bench, job);
        const peerUrl = `https://${address}:${sim.settings.ports.peer}`;
        const data = sim.etcd.found(generation.token, peerUrl, { floor, source, revision });
        files.set(WAL.replace('etcd', 'staged'), JSON.stringify(data)).set(DB.replace('etcd', 'staged'), '');
        return { revision, backup, clusterId: data.clusterId, founderId: data.memberId };
      },
    };
  }

  async #publish(catalog, { generation, reason, survivor }, revision) {
    const now = this.#sim.clock.now();
    const id = catalog.newBackupId(generation.number, now);
    const facts = { revision, auth: AUTH, takenAt: new Date(now).toISOString(), bytes: GOOD.length, sha256: '' };
    const manifest = { format: 1, id, generation, ...facts, reason, survivor };
    await catalog.objects.put(catalog.snapshotKey(id), Buffer.from(GOOD));
    await catalog.addManifest(manifest);
    return manifest;
  }
}
