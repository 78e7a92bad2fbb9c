import { Catalog } from '../../lib/backup/catalog.ts';
import { sealSegment } from '../../lib/backup/change-log/segment.ts';
import { runBackup } from '../../lib/backup/run-backup.ts';
import { ofGeneration } from '../../lib/cluster/model/backup.ts';
import { minorNeededBy } from '../../lib/cluster/model/data-versions.ts';
import { DamageError, TooNewError } from '../../lib/cluster/model/job.ts';
import { memoryObjects } from '../support/memory-objects.ts';
import { DB, WAL } from './etcd-model.ts';

const AUTH = { enabled: false, revision: 1 };
const GOOD = 'good';
const SHIPPING = 2000;

/**
 * The bucket, the real backup function, and models of the log shipper and of the agent's jobs. A snapshot is
 * one word, and a segment only its header.
 */
export class SimBackups {
  contents = new Map();
  /** Neither the backup function nor the shipper runs. */
  down = false;
  /** The shipper alone does not run. */
  logBroken = false;
  /** Every snapshot fails. */
  failing = false;
  /** No Raft log can be applied to a backup. */
  replayFails = false;
  /** How long a snapshot, a salvage or a restore takes. */
  duration = 500;
  /** The size of the database that a restore leaves. */
  restoredBytes = GOOD.length;
  /** Backups name their versions, so an earlier etcd refuses them. No schedule's operator would know what to deploy. */
  versioned = false;
  #sim;
  objects;
  /** For what the simulation itself reads and writes. */
  catalog;
  #catalogOfFunction;
  #store;
  #shipped = new Map();
  #shippedAt = 0;

  constructor(sim) {
    this.#sim = sim;
    this.objects = memoryObjects(sim.clock.now, this.contents);
    this.catalog = this.catalogOver(this.objects);
    this.#store = sim.network.port('backup', 'table', sim.table.store);
    this.#catalogOfFunction = this.catalogOver(sim.network.port('backup', 'bucket', this.objects));
  }

  /** When the newest manifest arrived, whether or not its writer heard of that. */
  get publishedAt() {
    const manifests = [...this.contents].filter(([key]) => /\/snapshots\/.*\.json$/.test(key));
    return Math.max(0, ...manifests.map(([, { modifiedAt }]) => modifiedAt));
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
      if (typeof node === 'string' || node.host.cutOff || !sim.etcd.isServing(node)) throw new Error('no answer');
      // The look goes through Raft. A member that has failed a transaction of its own is one revision behind.
      sim.etcd.catchUp(node);
      const { clusterId, index, taint } = node.data;
      return { url, clusterId, revision: index - Number(taint === 'shifted'), auth: AUTH };
    };
    const etcd = {
      look: async (url) => serving(url),
      digest: async (url, revision) => ({ compactedAt: 0, hash: `${revision} ${sim.etcd.reach(url).data?.taint}` }),
      changeAt: async (url, revision) => `${revision + Number(sim.etcd.reach(url).data?.taint === 'shifted')}`,
      backUp: async ({ url, clusterId }, occasion) => {
        const { revision } = serving(url);
        if (this.failing) throw new Error('PutObject failed: AccessDenied');
        await sim.clock.sleep(this.duration);
        if (serving(url).clusterId !== clusterId) throw new Error('another cluster');
        if (sim.etcd.reach(url).data.badPage) throw new DamageError('its page 7 is damaged');
        return this.#publish(catalog, { ...occasion, ...this.#versionsOf(sim.etcd.reach(url)) }, revision);
      },
    };
    const ports = {
      store: this.#store,
      catalog,
      etcd,
      clock: sim.clock,
      log: sim.logFor('backup'),
      random: () => sim.random.hex(32),
    };
    runBackup(sim.settings, ports).catch((error) => {
      if (!/failed: (Timeout|RequestLimitExceeded)/.test(error.message)) sim.violate(error.stack);
    });
  }

  /** The shipper beside each leader. It lengthens its one segment, so that the bucket stays small. */
  ship() {
    const { etcd, clock, weather } = this.#sim;
    if (this.down || this.logBroken || weather.isOut('bucket') || clock.now() - this.#shippedAt < SHIPPING) return;
    this.#shippedAt = clock.now();
    for (const { token, acknowledged: last, start, served, leader } of etcd.clusters.values()) {
      if (!served || !leader || leader.host.cutOff) continue;
      const before = this.#shipped.get(token);
      if (last <= (before?.last ?? start)) continue;
      if (!before) this.invoke();
      const first = before && !this.contents.delete(before.key) ? before.last + 1 : (before?.first ?? start + 1);
      const put = (key, body) => {
        this.contents.set(key, { body, modifiedAt: clock.now() });
        this.#shipped.set(token, { first, last, key });
      };
      const body = sealSegment({ token, first, last, leases: {}, current: [[last, clock.now()]] }, []);
      void this.catalogOver({ put }).addSegment({ token, first, last, at: clock.now() }, body);
    }
  }

  /** `alive` never returns once the host's agent is dead. */
  restorer(host, alive) {
    const sim = this.#sim;
    const catalog = this.catalogOver(sim.network.port(host.id, 'bucket', this.objects));
    const work = async ({ signal }, { volumeId }) => {
      await sim.clock.sleep(this.duration, signal);
      await alive();
      signal.throwIfAborted();
      if (host.broken) throw new Error('no space left on device');
      if (host.mounted !== volumeId) throw new Error('input/output error');
      return sim.disks.get(volumeId).files;
    };
    return {
      salvage: async (jobContext, job) => {
        const wal = (await work(jobContext, job)).get(WAL);
        const { generation, seat: survivor, differs, replayTo } = job;
        if (!wal || wal === 'garbage')
          return { log: { index: 0, term: 0, commit: 0, whole: false }, damage: 'its log is damaged' };
        // With a bad page it has crashed, before it heard that its last entry is committed.
        const log = { index: wal.index, term: 1, commit: wal.index - Number(Boolean(wal.badPage)), whole: true };
        if (replayTo === undefined && wal.badPage) return { log, damage: 'its page 7 is damaged' };
        if (replayTo !== undefined && !(await this.hasBase(generation))) return { log, damage: 'there is no backup' };
        if (replayTo !== undefined && this.replayFails) throw new Error('etcd failed: it was ended by SIGKILL');
        const applied = replayTo ?? wal.index;
        const occasion = { generation, reason: 'survivor', survivor, differs, raftIndex: applied };
        await this.#publish(catalog, occasion, applied, host.now());
        return { log: { ...log, applied } };
      },
      restore: async (jobContext, job) => {
        const { source, generation, floor, address } = job;
        await host.data.removeFolder('staged');
        let revision = 0;
        if (source.kind === 'backup') {
          const { backup, toRevision } = source;
          const body = await catalog.objects.get(catalog.snapshotKey(backup.id));
          if (body?.toString() !== GOOD) throw new DamageError('its content does not match its SHA-256');
          const needs = minorNeededBy(backup, jobContext.etcdVersion);
          if (needs) throw new TooNewError(needs, jobContext.etcdVersion);
          revision = toRevision ?? (await catalog.reachFrom(backup));
        }
        const backup = await this.#publish(catalog, { generation, reason: 'reseed' }, floor, host.now());
        const files = await work(jobContext, job);
        const peerUrl = `https://${address}:${sim.settings.ports.peer}`;
        const data = sim.etcd.found(generation.token, peerUrl, { floor, source, revision });
        // An agent of the first release keeps a downgrade that was enabled when the snapshot was taken.
        const { downgradeTo, clusterVersion: minor } = source.backup ?? {};
        if (downgradeTo)
          sim.etcd.versions.enable(Object.assign(sim.etcd.clusters.get(data.clusterId), { minor }), downgradeTo);
        files
          .set(WAL.replace('etcd', 'staged'), { ...data, volumeId: job.volumeId })
          .set(DB.replace('etcd', 'staged'), '');
        return {
          revision,
          backup: { ...backup, bytes: this.restoredBytes },
          clusterId: data.clusterId,
          founderId: data.memberId,
        };
      },
    };
  }

  /** Whether a Raft log of the generation has a backup to be applied to. */
  async hasBase(generation) {
    return ofGeneration(await this.catalog.manifests(), generation).some(
      ({ id, reason, differs }) =>
        reason !== 'reseed' && !differs && `${this.contents.get(this.catalog.snapshotKey(id))?.body}` === GOOD,
    );
  }

  #versionsOf({ cluster: { minor, downgradeTo }, data }) {
    return this.versioned
      ? { versions: { clusterVersion: minor, storageVersion: data.storage ?? minor, downgradeTo } }
      : {};
  }

  async #publish(catalog, occasion, revision, now = this.#sim.clock.now()) {
    const { generation, reason, survivor, differs, raftIndex, versions = {} } = occasion;
    const id = catalog.newBackupId(generation.number, now);
    const facts = { revision, auth: AUTH, takenAt: new Date(now).toISOString(), bytes: GOOD.length, sha256: '' };
    const manifest = { format: 1, id, generation, ...facts, ...versions, reason, survivor, differs, raftIndex };
    await catalog.objects.put(catalog.snapshotKey(id), Buffer.from(GOOD));
    await catalog.addManifest(manifest);
    return manifest;
  }
}
