import { quorumOf } from '../../lib/cluster/quorum.ts';

export const WAL = 'etcd/member/wal/0.wal';
export const DB = 'etcd/member/snap/db';
/** etcd refuses to reconfigure until its peers have been connected for this long. */
const HEALTH_INTERVAL = 5000;
const ELECTION = 1200;
const ANNOUNCEMENT_TIMEOUT = 7000;

/**
 * etcd's membership and quorum rules. A member's log is one number, and a cluster has one member list.
 * Like etcd, it starts any member on any data: it only notes where that breaks a promise.
 */
export class EtcdModel {
  clusters = new Map();
  nodes = new Set();
  /** New members need a Raft snapshot, and their announcement is lost in it. Real etcd loses it only sometimes. */
  aged = false;
  #sim;
  /** The highest index that each member ID has held. */
  #held = new Map();

  constructor(sim) {
    this.#sim = sim;
  }

  /** Returns the process, or the output with which it exits. */
  start(host, disk, args) {
    const flags = Object.fromEntries(args.map((arg) => /^--([^=]+)=?(.*)$/.exec(arg).slice(1)));
    const peerUrl = flags['listen-peer-urls'];
    if (!host.addresses.has(new URL(peerUrl).hostname)) return 'bind: cannot assign requested address';
    if (disk.get(WAL) === 'garbage')
      return '{"level":"fatal","msg":"failed to read WAL","error":"walpb: crc mismatch"}';
    const data = disk.has(WAL) ? JSON.parse(disk.get(WAL)) : this.#firstData(flags, peerUrl);
    if (typeof data === 'string') return data;

    const held = this.#held.get(data.memberId);
    if (held !== undefined && (!disk.has(WAL) || data.index < held)) {
      this.#sim.violate(`P4: member ${data.memberId} started on empty or older data`);
    }
    if ([...this.nodes].some((node) => node.data.memberId === data.memberId)) {
      this.#sim.violate(`P4: member ${data.memberId} runs twice`);
    }
    const node = {
      host,
      disk,
      data,
      name: flags.name,
      peerUrl,
      url: flags['listen-client-urls'],
      since: this.#sim.clock.now(),
    };
    if (this.aged && !disk.has(WAL)) node.snapshotAt = node.since + 500;
    disk.set(DB, '');
    this.#persist(node);
    this.nodes.add(node);
    return node;
  }

  /** A new cluster, and the data of its first member. `seed` is what a restore made it from. */
  found(token, peerUrl, seed?) {
    const member = { id: `f${token.slice(0, 8)}`, name: '', peerUrl, learner: false };
    const id = `c${token.slice(0, 8)}`;
    const start = seed?.floor ?? 0;
    const raft = { members: [member], acknowledged: start, leader: undefined, leaderlessSince: 0 };
    this.clusters.set(id, { id, token, seed, start, served: false, ...raft });
    return { clusterId: id, memberId: member.id, index: start };
  }

  #firstData(flags, peerUrl) {
    if (flags['initial-cluster-state'] === 'new') return this.found(flags['initial-cluster-token'], peerUrl);
    const peers = flags['initial-cluster'].split(',').map((entry) => entry.split('=')[1]);
    const peer = [...this.nodes].find((node) => peers.includes(node.peerUrl) && this.#isUp(node));
    const cluster = peer && this.clusterOf(peer);
    const member = cluster?.members.find((it) => it.peerUrl === peerUrl);
    if (!member || cluster.members.length !== peers.length) return 'error validating peerURLs';
    return { clusterId: cluster.id, memberId: member.id, index: 0 };
  }

  #persist(node) {
    // A file that was removed or replaced under the process takes no more of its writes.
    if (!node.orphaned) node.disk.set(WAL, JSON.stringify(node.data));
    this.#held.set(node.data.memberId, node.data.index);
  }

  clusterOf = (node) => this.clusters.get(node.data.clusterId);
  memberOf = (node) => this.clusterOf(node).members.find(({ id }) => id === node.data.memberId);
  #isUp = (node) => this.nodes.has(node) && !node.frozen && !node.host.frozen;

  connected(cluster) {
    return [...this.nodes].filter(
      (node) => this.clusterOf(node) === cluster && this.#isUp(node) && this.memberOf(node),
    );
  }

  /** One step of Raft: elect, replicate, and drop removed members. */
  tick() {
    const now = this.#sim.clock.now();
    for (const node of this.nodes) {
      if (!this.#isUp(node)) node.since = now;
      else if (!this.memberOf(node) && this.clusterOf(node).leader)
        node.host.etcdExited('the member has been permanently removed');
    }
    for (const cluster of this.clusters.values()) {
      const nodes = this.connected(cluster);
      const voters = nodes.filter((node) => !this.memberOf(node).learner);
      const quorate = voters.length >= quorumOf(cluster.members.filter(({ learner }) => !learner).length);
      if (!quorate || (cluster.leader && !voters.includes(cluster.leader))) {
        Object.assign(cluster, { leader: undefined, leaderlessSince: now });
      }
      if (quorate && !cluster.leader && now - cluster.leaderlessSince >= ELECTION) {
        [cluster.leader] = voters.toSorted((a, b) => b.data.index - a.data.index);
        if (cluster.leader.data.index < cluster.acknowledged)
          this.#sim.violate('P1: the new leader lacks an acknowledged write');
      }
      if (cluster.leader) this.#replicate(cluster, nodes);
    }
  }

  /** A client writes whenever it can reach a leader. */
  #replicate(cluster, nodes) {
    if (cluster.leader.url.endsWith(`:${this.#sim.settings.ports.client}`)) {
      this.#sim.checks.beforeWrite(cluster);
      cluster.served = true;
      cluster.acknowledged += 1;
    }
    for (const node of nodes) {
      node.data.index = cluster.acknowledged;
      this.#persist(node);
      if (this.#sim.clock.now() >= node.snapshotAt) node.disk.set('etcd/member/snap/2-1000.snap', '');
      if (this.#sim.clock.now() < node.snapshotAt + ANNOUNCEMENT_TIMEOUT) continue;
      node.published = true;
      this.memberOf(node).name = node.name;
    }
  }

  /** `silent` for a process that is there and does not answer. */
  reach(url) {
    const node = [...this.nodes].find((it) => it.url === url);
    if (!node) return 'refused';
    return this.#isUp(node) && node.published ? node : 'silent';
  }

  isServing(node) {
    const { leader } = this.clusterOf(node);
    return Boolean(leader && this.#isUp(leader) && this.#isUp(node) && node.published && this.memberOf(node));
  }

  probe(node) {
    const { clusterId, memberId, index: revision } = node.data;
    const identity = {
      clusterId,
      memberId,
      revision,
      vitals: { version: '3.5.0', dbSize: 1, dbInUse: 1, applied: revision, alarms: [] },
    };
    const cluster = this.clusterOf(node);
    if (!this.isServing(node)) return { kind: 'no-quorum', ...identity };
    if (this.memberOf(node).learner) return { kind: 'learner', ...identity };
    return {
      kind: 'voter',
      ...identity,
      leaderId: cluster.leader.data.memberId,
      members: structuredClone(cluster.members),
    };
  }

  perform(node, call) {
    this.tick();
    const cluster = this.clusterOf(node);
    const refuse = (why) => {
      throw new Error(`etcdserver: ${why}`);
    };
    if (!this.isServing(node)) refuse('no leader');
    const voters = cluster.members.filter(({ learner }) => !learner);
    const nodes = this.connected(cluster);
    const settled = nodes.filter(
      (it) =>
        !this.memberOf(it).learner &&
        (it === node || this.#sim.clock.now() - Math.max(it.since, node.since) >= HEALTH_INTERVAL),
    );
    if (call.kind === 'add-learner') {
      if (settled.length < voters.length) refuse('unhealthy cluster');
      if (cluster.members.some(({ peerUrl }) => peerUrl === call.peerUrl)) refuse('Peer URLs already exists');
      if (cluster.members.length > voters.length) refuse('too many learner members in cluster');
      cluster.members.push({ id: `a${this.#sim.random.hex(8)}`, name: '', peerUrl: call.peerUrl, learner: true });
      return;
    }
    const member = cluster.members.find(({ id }) => id === call.memberId) ?? refuse('member not found');
    const target = nodes.find((it) => it.data.memberId === member.id);
    if (call.kind === 'promote') {
      if (!member.learner) refuse('can only promote a learner member');
      if (!target?.published) refuse('can only promote a learner member which is in sync with leader');
      member.learner = false;
    } else if (call.kind === 'move-leader') {
      if (cluster.leader !== node) refuse('not leader');
      if (!target || member.learner) refuse('bad leader transferee');
      cluster.leader = target;
    } else {
      if (!member.learner && target && settled.length - 1 < quorumOf(voters.length - 1)) refuse('unhealthy cluster');
      cluster.members = cluster.members.filter((it) => it !== member);
    }
  }
}
