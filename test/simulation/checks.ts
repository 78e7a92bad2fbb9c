import { isReplacing } from '../../lib/cluster/model/reseed.ts';
import { quorumOf } from '../../lib/cluster/safety/quorum.ts';
import { WAL } from './etcd-model.ts';
import { LATEST } from './network.ts';
import { SECOND } from './scheduler.ts';

/** How long a decision that was sound may take to land: a slow observation, then the latest call. */
const IN_FLIGHT = LATEST + 20 * SECOND;

/** The promises that concern what the controller and the agents do. etcd's model has P4, and half of P1. */
export class Checks {
  /** Set while a fault is being injected, which is nobody's decision. */
  injecting = false;
  removed = [];
  stopped = [];
  /** The clusters that have accepted writes, in order. */
  generations = [];
  /** The reseeds that the operator has asked for, and the seats to be replaced. */
  requests = [];
  replaced = new Set();
  /** When each size, and a scale to zero, was last what the operator wanted. */
  sizes = new Map();
  #sim;
  /** By member ID: since when it is down, whether it was taken down on purpose, and when it was last down by a fault. */
  #members = new Map();
  /** The instances whose termination the controller has allowed, and whether that was in a scale to zero. */
  #letGo = new Map();
  #blindSince = undefined;

  constructor(sim) {
    this.#sim = sim;
  }

  /** After each step of etcd, and each fault. */
  afterTick() {
    const { etcd, clock, controller, settings, group } = this.#sim;
    const now = clock.now();
    this.#blindSince = controller.blind ? (this.#blindSince ?? now) : undefined;
    this.sizes.set(settings.size, now);
    if (group?.DesiredCapacity === 0) this.sizes.set(0, now);
    const cluster = this.generations.at(-1);
    for (const { id, learner } of cluster?.members ?? []) {
      if (learner) continue;
      const state = this.#stateOf(id);
      const node = cluster.nodes.find(({ data }) => data.memberId === id);
      if (state.downSince !== undefined && !state.takenDown) state.harmedAt = now;
      if (node && etcd.isServing(node) && node.host.isReachable)
        Object.assign(state, { downSince: undefined, takenDown: false });
      else state.downSince ??= now;
      if (state.downSince !== undefined && !state.takenDown) state.harmedAt = now;
    }
  }

  #stateOf(id) {
    if (!this.#members.has(id)) this.#members.set(id, { downSince: undefined, takenDown: false, harmedAt: 0 });
    return this.#members.get(id);
  }

  #wasWanted(size, within = IN_FLIGHT) {
    return this.#sim.clock.now() - (this.sizes.get(size) ?? 0) < within;
  }

  /** A voter that serves clients, and has given nobody a reason to think otherwise. */
  #isHealthy(node) {
    const { etcd, clock } = this.#sim;
    if (!node.open || node.orphaned || !etcd.isServing(node) || etcd.memberOf(node).learner) return false;
    return clock.now() - this.#stateOf(node.data.memberId).harmedAt >= IN_FLIGHT;
  }

  beforeStop(node, { by, grace }) {
    const sim = this.#sim;
    const { memberId } = node.data;
    if (this.injecting || !node.open || !sim.etcd.isServing(node) || sim.etcd.memberOf(node).learner) return;
    this.stopped.push(memberId);
    if (!this.#isHealthy(node) || node.cluster.condemned) return;
    if (by === 'agent' && !node.host.instructions?.assignment)
      sim.violate(`P9: the agent stopped member ${memberId} without an assignment`);
    if (by === 'cloud' && !this.#letGo.has(node.host.id))
      sim.violate(`P9: the instance of member ${memberId} was terminated without the controller's approval`);
    if (grace === 0) sim.violate(`P7: member ${memberId} was killed as if it hung`);
    // In a zone that is cut off, EC2 carries a termination out only once the zone is back.
    this.#takeDown(node, 'stopped', by === 'cloud' && this.#letGo.get(node.host.id));
  }

  beforeEtcdChange(via, call) {
    const sim = this.#sim;
    const { cluster } = via;
    if (call.kind === 'defragment' && this.#isHealthy(via) && !cluster.condemned) this.#takeDown(via, 'defragmented');
    if (call.kind !== 'remove-member') return;
    const member = cluster.members.find(({ id }) => id === call.memberId);
    this.removed.push(member);
    const node = cluster.nodes.find(({ data }) => data.memberId === member.id);
    if (!node || !this.#isHealthy(node) || cluster.condemned) return;
    const voters = this.#votersOf(cluster).length;
    // An invocation keeps the settings with which it began, if no other is woken to take over.
    const surplus = [...this.sizes.keys()].some(
      (size) => size > 0 && size < voters && this.#wasWanted(size, 900 * SECOND),
    );
    if (
      !surplus &&
      !node.data.taint &&
      !node.data.badPage &&
      !this.replaced.has(node.name) &&
      !this.replaced.has(node.host.zone)
    )
      sim.violate(`P7: member ${member.id} was evicted as if it were dead`);
    this.#takeDown(node, 'removed');
  }

  /** Another voter counts as down if that was done on purpose, or has been so for long enough to be known. */
  #takeDown(node, verb, forScaleToZero = false) {
    const sim = this.#sim;
    // A member may have come back since etcd's last step.
    this.afterTick();
    const { memberId } = node.data;
    const now = sim.clock.now();
    const others = this.#votersOf(node.cluster).filter(({ id }) => id !== memberId);
    const down = others.find(({ id }) => {
      const { downSince, takenDown } = this.#stateOf(id);
      return takenDown || now - downSince >= IN_FLIGHT;
    });
    Object.assign(this.#stateOf(memberId), { downSince: now, takenDown: true });
    if (forScaleToZero || this.#wasWanted(0) || (others.length === 0 && this.#wasWanted(1, 900 * SECOND))) return;
    if (down) sim.violate(`P5: healthy member ${memberId} was ${verb} while ${down.id} was down`);
    else if (verb !== 'removed' && others.length < quorumOf(others.length + 1))
      sim.violate(`P5: healthy member ${memberId} was ${verb}, and the other voters are no quorum`);
  }

  beforeCloudCall(operation, input) {
    const sim = this.#sim;
    if (operation === 'DetachVolume' && input.Force && sim.hosts.get(input.InstanceId)?.mounted === input.VolumeId)
      sim.violate(`P6: mounted ${input.VolumeId} was detached by force`);
    if (operation === 'DeleteVolume') sim.violate(`P6: ${input.VolumeId} was deleted`);
    if (operation === 'CompleteLifecycleAction') {
      const launched = input.LifecycleHookName.endsWith('launch') && input.LifecycleActionResult === 'CONTINUE';
      if (!launched && !this.#letGo.has(input.InstanceId)) this.#letGo.set(input.InstanceId, this.#wasWanted(0));
    }
  }

  beforeMove = (content) => {
    if (content.memberId) content.movedAt = this.#sim.clock.now();
  };

  /** Only what no client has used, or no voter has held, may go at once. */
  beforeDelete = (content, path) => {
    const sim = this.#sim;
    if (!sim.etcd.voted.has(content.memberId) || !sim.etcd.clusters.get(content.clusterId).served) return;
    const now = sim.clock.now();
    const what = `P6: the data of member ${content.memberId} was deleted`;
    const asked = Object.values(sim.table.inbox.controls?.discard?.folders ?? {}).flat();
    if (asked.some((folder) => path.startsWith(`set-aside/${folder}/`))) return;
    const disk = sim.disks.values().find(({ files }) => files?.get(path) === content);
    const crowded = content.movedAt !== undefined && disk?.fileSystemGiB - disk?.usedGiB < 1;
    if (!crowded && !(now - content.movedAt >= sim.settings.timers.setAside))
      sim.violate(`${what} without being set aside for long`);
    else if (!(sim.backups.publishedAt > content.movedAt)) sim.violate(`${what} with no newer backup`);
  };

  beforeWrite(cluster) {
    const sim = this.#sim;
    const last = this.generations.at(-1);
    if (last === cluster) return;
    const asked = this.requests.filter(({ replaces }) => replaces >= (cluster.served ? cluster : last)?.number);
    if (cluster.served) {
      if (!asked.some(({ unfenced }) => unfenced)) sim.violate('P2: a replaced generation accepts writes');
      return;
    }
    if (last) this.#ending(last, 'replaced');
    this.generations.push(cluster);
    if (!last) return;
    const { seed } = cluster;
    if (!seed) return sim.violate('P3: a second cluster was bootstrapped');
    if (cluster.start <= last.acknowledged) sim.violate('P2: the new generation uses revisions of the old again');
    // Only an operator who names a source, waives fencing or answers a wait accepts a loss.
    if (asked.some(({ source, unfenced, answersWait }) => source || unfenced || answersWait)) return;
    if (seed.source.kind !== 'backup') return sim.violate('P3: an empty cluster was seeded unasked');
    // A generation that opened and never served stands between the two, with the same data.
    const origin = [...sim.etcd.clusters.values()].find(({ token }) => token === seed.source.backup.generation.token);
    if (origin !== last)
      return origin.served ? sim.violate('P1: an earlier generation was restored unasked') : undefined;
    // A log beside a damaged database counts if there is a sound database to apply it to, and in full among a majority.
    const survivors = this.#survivors(last);
    const hasBase = survivors.some(({ taint, badPage }) => !taint && !badPage);
    const voters = this.#votersOf(last);
    const logs = voters.filter(({ id }) => survivors.some(({ memberId }) => memberId === id)).length;
    const unsure = Number(logs < quorumOf(voters.length));
    const reach = ({ index, taint, badPage }) => (taint || (badPage && !hasBase) ? 0 : index - (badPage ? unsure : 0));
    const newest = Math.max(0, ...survivors.map(reach));
    if (seed.revision < newest) sim.violate(`P1: revision ${seed.revision} was restored, and a volume holds ${newest}`);
  }

  afterRecordWrite(before, after) {
    const sim = this.#sim;
    const { generation, status } = after;
    const cluster = sim.etcd.clusters.get(generation?.clusterId);
    if (cluster) cluster.number = generation.number;
    if (status?.healthy && Date.parse(status.observedAt) > this.#blindSince + sim.options.functionSkew)
      sim.violate('P7: status claims health, and the controller cannot reach etcd');
    for (const id in after.jobs) {
      if (after.jobs[id].kind !== 'discard' || before?.jobs[id]?.id === after.jobs[id].id || !cluster) continue;
      const down = this.#votersOf(cluster).find((it) => sim.clock.now() - this.#stateOf(it.id).downSince >= IN_FLIGHT);
      if (down) sim.violate(`P6: data that was set aside is to be deleted while ${down.id} is down`);
    }
    // The record says only when the controller begins to end a generation. `#ending` judges whether it may.
    if (cluster && isReplacing(after)) this.#ending(cluster, 'fenced');
  }

  beforeFileWrite = (path, text, files) => {
    if (!path.startsWith('etcd/') || !text.includes('"fenced":true')) return;
    const { clusterId, memberId } = files.get(WAL) ?? {};
    const cluster = this.#sim.etcd.clusters.get(clusterId);
    const own = text.includes(`"memberId":"${memberId}"`);
    if (own && cluster?.members.some(({ id }) => id === memberId)) this.#ending(cluster, 'fenced');
  };

  /** P1, by the disks and by what the operator did: only an operator may end a generation that could have come back. */
  #ending(cluster, verb) {
    if (cluster.condemned) return;
    const asked = this.requests.some(({ replaces }) => replaces === cluster.number);
    if (!asked && cluster === this.generations.at(-1) && this.canRecover())
      this.#sim.violate(`P1: a generation with a surviving majority was ${verb} unasked`);
    cluster.condemned = true;
  }

  /** What the volumes hold of this cluster. A removed member's data counts until it is set aside or its seat is retired. */
  #survivors(cluster) {
    const { disks, table } = this.#sim;
    const seated = Object.values(table.record?.seats ?? {}).flatMap(({ retired, volume }) =>
      retired ? [] : volume.id,
    );
    const counts = ({ memberId, movedAt, volumeId }) =>
      cluster.members.some(({ id }) => id === memberId) || (!movedAt && seated.includes(volumeId));
    return [...disks].flatMap(([id, { files }]) =>
      [...(files?.values() ?? [])].filter((it) => it.clusterId === cluster.id && it.volumeId === id && counts(it)),
    );
  }

  /** Whether some majority of the voters still has its data and its addresses, so that the cluster can be expected back. */
  canRecover(without = []) {
    const { disks, model } = this.#sim;
    const cluster = this.generations.at(-1);
    const voters = cluster ? this.#votersOf(cluster) : [];
    const held = [...disks].flatMap(([id, { files }]) =>
      !without.includes(id) && files?.get(WAL)?.volumeId === id && !files.get(WAL).badPage
        ? files.get(WAL).memberId
        : [],
    );
    const addresses = model.world.resources.interfaces.map(({ PrivateIpAddress }) => PrivateIpAddress);
    const survives = ({ id, peerUrl }) => addresses.includes(new URL(peerUrl).hostname) && held.includes(id);
    return voters.filter(survives).length >= quorumOf(voters.length);
  }

  #votersOf(cluster) {
    return cluster.members.filter(({ learner }) => !learner);
  }
}
