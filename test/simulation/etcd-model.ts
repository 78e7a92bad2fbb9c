import { quotaOf } from '../../lib/cluster/model/software.ts';
import { quorumOf } from '../../lib/cluster/safety/quorum.ts';
import { arePeers } from './authorities.ts';
import { judge } from './etcd-calls.ts';
import { ClusterVersions } from './etcd-versions.ts';

export const WAL = 'etcd/member/wal/0.wal';
export const DB = 'etcd/member/snap/db';
const DEFRAGMENTING = 'etcd/member/snap/db.tmp.1';
/** With these, etcd exits at once, or runs and never answers. */
export const [BAD_FLAG, MUTE_FLAG] = ['--no-such-flag=true', '--never-answer=true'];
const ELECTION = 1200;
const ANNOUNCEMENT_TIMEOUT = 7000;

/** etcd lists them sorted. */
const urlsOf = ({ peerUrl, extraUrl }) => (extraUrl ? [peerUrl, extraUrl].toSorted() : [peerUrl]);

/**
 * etcd's membership, quorum and space rules. A member's log is one number, and a cluster has one member list.
 * Like etcd, it starts any member on any data: it only notes where that breaks a promise.
 */
export class EtcdModel {
  clusters = new Map();
  nodes = new Set();
  /** Each says whether it cuts two hosts off from each other. */
  partitions = new Set();
  /** New members need a Raft snapshot, and their announcement is lost in it. Real etcd loses it only sometimes. */
  aged = false;
  defragmentation = 2000;
  /** How long a new member takes to receive the data, and for how long that moves at most. */
  transfer = { lasts: 0, stallsAfter: Number.POSITIVE_INFINITY };
  /** The members that have been voters. */
  voted = new Set();
  versions;
  #sim;
  /** The highest index that each member ID has held. */
  #held = new Map();

  constructor(sim) {
    this.#sim = sim;
    this.versions = new ClusterVersions(this, sim);
  }

  /** Returns the process, or the output with which it exits. */
  start(host, disk, args, version) {
    const flag = (name) => args.findLast((arg) => arg.startsWith(`--${name}=`)).slice(name.length + 3);
    const peerUrl = flag('listen-peer-urls');
    if (args.includes(BAD_FLAG)) return 'flag provided but not defined: -no-such-flag';
    const address = peerUrl.slice('https://'.length, peerUrl.lastIndexOf(':'));
    if (!host.addresses.has(address)) return 'bind: cannot assign requested address';
    if (disk.get(WAL) === 'garbage')
      return '{"level":"fatal","msg":"failed to read WAL","error":"walpb: crc mismatch"}';
    const data = disk.get(WAL) ?? this.#firstData(flag, peerUrl, host);
    if (typeof data === 'string') return data;
    if (data.badPage && !data.hangs) return 'panic: assertion failed';
    const cluster = this.clusters.get(data.clusterId);
    const incompatible = this.versions.refusalToStart(cluster, version, disk.get(WAL));
    if (incompatible) return incompatible;

    this.#checkData(host, data, disk.has(WAL));
    const node = {
      ...{
        host,
        disk,
        data,
        cluster,
        address,
        peerUrl,
        version,
        args,
        name: flag('name'),
        url: flag('listen-client-urls'),
      },
      ...{
        since: this.#sim.clock.now(),
        quota: quotaOf({ flags: args }),
        frozen: args.includes(MUTE_FLAG) || data.hangs,
      },
      trusts: { peer: host.tls('peerAuthority'), client: host.tls('clientAuthority') },
      ...{ published: false, blocked: false, orphaned: false },
      snapshotAt: this.aged && !disk.has(WAL) ? this.#sim.clock.now() + 500 : undefined,
    };
    if (this.transfer.lasts > 0 && data.index === 0 && this.memberOf(node)?.learner) node.receivingSince = node.since;
    node.open = node.url.endsWith(`:${this.#sim.settings.ports.client}`);
    disk.set(DB, '').set(WAL, data).delete(DEFRAGMENTING);
    this.#held.set(data.memberId, data.index);
    this.nodes.add(node);
    cluster.nodes.push(node);
    this.#sim.onEtcdChange();
    return node;
  }

  stop(node) {
    this.nodes.delete(node);
    node.cluster.nodes = node.cluster.nodes.filter((other) => other !== node);
    this.#sim.onEtcdChange();
  }

  #checkData(host, { memberId, index, volumeId }, found) {
    const held = this.#held.get(memberId);
    if (held !== undefined && (!found || index < held))
      this.#sim.violate(`P4: member ${memberId} started on empty or older data`);
    if (volumeId !== host.mounted) this.#sim.violate(`P4: member ${memberId} started on a copy from another volume`);
    for (const { data } of this.nodes)
      if (data.memberId === memberId) this.#sim.violate(`P4: member ${memberId} runs twice`);
  }

  /** A new cluster, and the data of its first member. `seed` is what a restore made it from. */
  found(token, peerUrl, seed?) {
    const member = { id: `f${token.slice(0, 8)}`, name: '', peerUrl, learner: false };
    const id = `c${token.slice(0, 8)}`;
    const start = seed?.floor ?? 0;
    const raft = { members: [member], nodes: [], acknowledged: start, leader: undefined, leaderlessSince: 0 };
    // Bytes: what is live, and what a compaction would free.
    const space = { live: 1, history: 0, alarms: [], accused: [] };
    this.voted.add(member.id);
    this.clusters.set(id, { id, token, seed, start, served: false, minor: '0.0', ...raft, ...space });
    return { clusterId: id, memberId: member.id, index: start, dbSize: 1 };
  }

  #firstData(flag, peerUrl, { mounted: volumeId }) {
    if (flag('initial-cluster-state') === 'new')
      return { ...this.found(flag('initial-cluster-token'), peerUrl), volumeId };
    const peers = flag('initial-cluster')
      .split(',')
      .map((entry) => entry.split('=')[1]);
    const { cluster } = [...this.nodes].find((node) => peers.includes(node.peerUrl) && this.isUp(node)) ?? {};
    const member = cluster?.members.find((it) => it.peerUrl === peerUrl);
    if (!member || cluster.members.flatMap(urlsOf).length !== peers.length) return 'error validating peerURLs';
    return { clusterId: cluster.id, memberId: member.id, index: 0, dbSize: 1, volumeId };
  }

  memberOf(node) {
    for (const member of node.cluster.members) if (member.id === node.data.memberId) return member;
  }

  isUp(node) {
    return node.host.node === node && !node.frozen && !node.blocked && !node.host.frozen;
  }

  isLinked(a, b) {
    if (a === b) return true;
    if (!arePeers(a, b)) return false;
    for (const cuts of this.partitions) if (cuts(a.host, b.host) || cuts(b.host, a.host)) return false;
    if ((a.host.cutOff || b.host.cutOff) && a.host.zone !== b.host.zone) return false;
    // It is enough that one of the two can dial the other.
    return [a, b].some(({ host, address }) => !host.unreachable && host.addresses.has(address));
  }

  /** The members that run. With `to`, those that this one can talk to. */
  connected(cluster, to?) {
    return cluster.nodes.filter((node) => this.isUp(node) && this.memberOf(node) && (!to || this.isLinked(node, to)));
  }

  /** One step of Raft: elect, replicate, and drop removed members. Returns whether more is about to happen. */
  tick() {
    const now = this.#sim.clock.now();
    for (const node of this.nodes) {
      const { leader } = node.cluster;
      if (!this.isUp(node) || (leader && !this.isLinked(node, leader))) node.since = now;
      else if (leader && !this.memberOf(node)) node.host.etcdExited('the member has been permanently removed');
    }
    let busy = false;
    for (const cluster of this.clusters.values()) {
      if (!cluster.leader && cluster.nodes.length === 0) cluster.leaderlessSince = now;
      else if (this.#lead(cluster, now)) busy = true;
    }
    return busy;
  }

  #lead(cluster, now) {
    const quorum = quorumOf(cluster.members.filter(({ learner }) => !learner).length);
    const votersOf = (nodes) => nodes.filter((node) => !this.memberOf(node).learner);
    const following = cluster.leader ? this.connected(cluster, cluster.leader) : [];
    const voters = votersOf(following);
    if (voters.length >= quorum && voters.includes(cluster.leader))
      return this.#replicate(cluster, following, voters.length > quorum ? voters : []);

    // A member gets the vote of each that is no further on than itself.
    const candidates = votersOf(this.connected(cluster)).filter(
      (node) =>
        votersOf(this.connected(cluster, node)).filter(({ data }) => data.index <= node.data.index).length >= quorum,
    );
    if (cluster.leader || candidates.length === 0 || cluster.stalled)
      Object.assign(cluster, { leader: undefined, leaderlessSince: now, stalled: candidates.length === 0 });
    if (candidates.length === 0) return false;
    if (now - cluster.leaderlessSince < ELECTION && quorum > 1) return true;
    cluster.leader = this.#sim.random.pick(candidates);
    if (cluster.leader.data.index < cluster.acknowledged)
      this.#sim.violate('P1: the new leader lacks an acknowledged write');
    return this.#lead(cluster, now);
  }

  /** A client writes whenever it can reach a leader. One of `spare`, in turn, lacks the last write. */
  #replicate(cluster, nodes, spare) {
    const { leader } = cluster;
    const now = this.#sim.clock.now();
    if (leader.open) {
      this.#sim.checks.beforeWrite(cluster);
      cluster.served = true;
      if (cluster.alarms.length === 0) cluster.acknowledged += 1;
    }
    const laggard = cluster.alarms.length === 0 && leader.open && spare[cluster.acknowledged % spare.length];
    let busy = false;
    for (const node of nodes) {
      if (this.#isReceiving(node, now)) continue;
      this.catchUp(node, node === laggard && node !== leader ? 1 : 0);
      if (node.data.dbSize > node.quota && cluster.alarms.length === 0) cluster.alarms = ['NOSPACE'];
      if (node.published) continue;
      busy = true;
      if (now >= node.snapshotAt && !node.orphaned) node.disk.set('etcd/member/snap/2-1000.snap', '');
      if (now < node.snapshotAt + ANNOUNCEMENT_TIMEOUT) continue;
      node.published = true;
      this.memberOf(node).name = node.name;
      this.versions.decide(cluster);
    }
    return busy;
  }

  /** Like etcd, it writes what arrives to a temporary file, and answers nobody meanwhile. */
  #isReceiving(node, now) {
    const { lasts, stallsAfter } = this.transfer;
    const elapsed = now - node.receivingSince;
    if (!(elapsed < lasts)) return false;
    if (!node.orphaned) node.disk.set('etcd/member/snap/tmp1', { bytes: 1000 * Math.min(elapsed, stallsAfter) });
    return true;
  }

  catchUp({ data, cluster }, lag = 0) {
    data.index = Math.max(data.index, cluster.acknowledged - lag);
    data.dbSize = Math.max(data.dbSize, cluster.live + cluster.history);
    this.#held.set(data.memberId, data.index);
  }

  /** `silent` for a process that is there and does not answer. */
  reach(url) {
    for (const node of this.nodes) if (node.url === url) return this.isUp(node) && node.published ? node : 'silent';
    return 'refused';
  }

  isServing(node) {
    const { leader } = node.cluster;
    if (!leader || !node.published || !this.isUp(leader) || !this.isUp(node)) return false;
    return this.memberOf(node) !== undefined && this.isLinked(node, leader);
  }

  answerOf(node) {
    if (!this.isUp(node) || !node.published) return 'silent';
    return this.isServing(node) ? 'serving' : 'no-quorum';
  }

  probe(node, withVersions = false) {
    const { clusterId, memberId, index: revision, dbSize } = node.data;
    const { leader, members, live, history, alarms, accused } = node.cluster;
    const vitals = {
      version: node.version,
      dbSize,
      dbInUse: Math.min(dbSize, live + history),
      applied: revision,
      alarms,
      accused,
    };
    if (!this.isServing(node)) return { kind: 'no-quorum', clusterId, memberId, revision, vitals };
    if (this.memberOf(node).learner) return { kind: 'learner', clusterId, memberId, revision, vitals };
    if (withVersions) Object.assign(vitals, { versions: this.versions.of(node) });
    const listed = members.map(({ extraUrl, ...member }) => {
      const peerUrls = urlsOf({ ...member, extraUrl });
      return { ...member, peerUrl: peerUrls[0], peerUrls };
    });
    return { kind: 'voter', clusterId, memberId, revision, vitals, leaderId: leader.data.memberId, members: listed };
  }

  unheard(node, memberIds) {
    if (node.cluster.leader !== node) throw new Error('the metrics are not those of a leader');
    const heard = this.connected(node.cluster, node).map(({ data }) => data.memberId);
    return memberIds.filter((id) => !heard.includes(id));
  }

  /** Throws etcd's refusal, or calls `accepted` and makes the change. Returns for how long it blocks the member. */
  perform(node, call, accepted = () => undefined) {
    this.#sim.tick();
    const change = judge(this, this.#sim, node, call);
    accepted();
    const blocks = change();
    this.#sim.onEtcdChange();
    return blocks;
  }

  defragment(node) {
    node.blocked = true;
    if (!node.orphaned) node.disk.set(DEFRAGMENTING, '');
    this.#sim.clock.after(this.defragmentation, () => {
      if (!this.nodes.has(node)) return;
      Object.assign(node.data, { dbSize: node.cluster.live + node.cluster.history });
      node.blocked = false;
      node.disk.delete(DEFRAGMENTING);
      this.#sim.onEtcdChange();
    });
    return this.defragmentation;
  }
}
