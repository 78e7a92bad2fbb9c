import { compareMinors, minorBefore, minorOf } from '../../lib/cluster/model/software.ts';

/** How often the leader looks at the cluster's version, and each member at that of its files. */
const MONITOR = 4000;
const TOO_OLD = '{"level":"fatal","msg":"invalid downgrade; server version is lower than determined cluster version"}';

/**
 * etcd's cluster version, and its downgrade. `cluster.downgradeTo` is set while one is enabled, and a member's
 * `data.storage` while its files lag behind that. A test may set `cluster.versionHeld` or `data.storageHeld`.
 */
export class ClusterVersions {
  /** The releases that have exited because of the cluster's version or its downgrade. */
  refused = [];
  #etcd;
  #sim;
  #monitored = new Set();

  constructor(etcd, sim) {
    this.#etcd = etcd;
    this.#sim = sim;
  }

  /** The output with which this release exits on that data or, without any, as it joins. */
  refusalToStart(cluster, version, data) {
    const barred = !data && cluster.downgradeTo && 'incompatible with current running cluster';
    // A leader that has not restarted since the downgrade may still send the entry that raised the version.
    const inLog = !data && cluster.wasLowered ? cluster.leader?.version : undefined;
    const refusal = barred || (compareMinors(version, inLog ?? data?.storage ?? cluster.minor) < 0 && TOO_OLD);
    if (refusal) this.refused.push(version);
    return refusal;
  }

  /** Once every member runs a minor version, none can go back. */
  decide(cluster) {
    if (cluster.downgradeTo || cluster.versionHeld) return;
    const minors = this.#etcd.connected(cluster).map(({ version }) => minorOf(version));
    if (minors.length === cluster.members.length) [cluster.minor] = minors.toSorted(compareMinors);
  }

  of({ cluster, version, data }) {
    if (cluster.minor !== minorOf(version) && !this.#monitored.has(cluster)) this.decide(cluster);
    if (cluster.minor !== minorOf(version) && cluster.minor !== minorBefore(version)) return undefined;
    const storage = cluster.minor === minorOf(version) ? undefined : (data.storage ?? cluster.minor);
    return { cluster: cluster.minor, storage, downgrading: cluster.downgradeTo !== undefined };
  }

  enable(cluster, minor) {
    cluster.downgradeTo = minor;
    if (this.#monitored.has(cluster)) return;
    this.#monitored.add(cluster);
    const again = () => {
      this.#monitor(cluster);
      this.#sim.clock.after(MONITOR, again);
    };
    this.#sim.clock.after(MONITOR, again);
  }

  #monitor(cluster) {
    const { leader, members, downgradeTo, minor } = cluster;
    const nodes = leader ? this.#etcd.connected(cluster, leader) : [];
    const lagging = nodes.filter(({ data }) => data.storage && !data.storageHeld);
    for (const { data } of lagging) data.storage = undefined;
    if (nodes.length === members.length) this.#lead(cluster, nodes);
    if (lagging.length > 0 || cluster.minor !== minor || cluster.downgradeTo !== downgradeTo) this.#sim.stir();
  }

  #lead(cluster, nodes) {
    const { downgradeTo, minor } = cluster;
    const isChanged = ({ version }) => minorOf(version) === downgradeTo;
    if (!downgradeTo) this.decide(cluster);
    else if (minor !== downgradeTo) {
      for (const { data } of nodes) data.storage = minor;
      Object.assign(cluster, { minor: downgradeTo, wasLowered: true });
      // A leader of 3.5 goes by the cluster's version, and not by the members' own.
    } else if (nodes.every(isChanged) || minorOf(cluster.leader.version) === '3.5') cluster.downgradeTo = undefined;
  }
}
