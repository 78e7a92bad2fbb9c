import { minorBefore } from '../../lib/cluster/model/software.ts';
import { quorumOf } from '../../lib/cluster/safety/quorum.ts';

// What etcd makes of the controller's calls. test/integration/contracts/etcd.test.ts holds this to real etcd's answers.

/** etcd refuses to reconfigure until its peers have been connected for this long. */
export const HEALTH_INTERVAL = 5000;

function refuse(why) {
  throw new Error(`etcdserver: ${why}`);
}

/** Throws the refusal, or returns what carries the call out. */
export function judge(etcd, { clock, random }, node, call) {
  const { cluster } = node;
  if (etcd.memberOf(node)?.learner) refuse('rpc not supported for learner');
  if (call.kind === 'defragment') return () => etcd.defragment(node);
  if (!etcd.isServing(node)) refuse('no leader');
  if (call.kind === 'compact' && cluster.accused.length > 0) refuse('corrupt cluster');
  if (call.kind === 'compact') return () => void Object.assign(cluster, { history: 0 });
  if (call.kind === 'disarm')
    return () => void Object.assign(cluster, { alarms: cluster.alarms.filter((it) => it !== 'NOSPACE') });
  if (call.kind === 'disarm-corrupt') {
    const accused = cluster.accused.filter((id) => !call.memberIds.includes(id));
    const alarms = cluster.alarms.filter((it) => it !== 'CORRUPT' || accused.length > 0);
    return () => void Object.assign(cluster, { accused, alarms });
  }
  if (call.kind === 'enable-downgrade') {
    if (call.minor !== minorBefore(cluster.minor)) refuse('invalid downgrade target version');
    if (cluster.downgradeTo) refuse('cluster has a downgrade job in progress');
    return () => etcd.versions.enable(cluster, call.minor);
  }
  if (call.kind === 'cancel-downgrade') {
    // Later versions only log this.
    if (!cluster.downgradeTo && node.version.startsWith('3.5.')) refuse('no inflight downgrade job');
    return () => void Object.assign(cluster, { downgradeTo: undefined });
  }

  const voters = cluster.members.filter(({ learner }) => !learner);
  const peers = etcd.connected(cluster, node);
  const settled = peers.filter(
    (it) =>
      !etcd.memberOf(it).learner && (it === node || clock.now() - Math.max(it.since, node.since) >= HEALTH_INTERVAL),
  );
  const following = etcd.connected(cluster, cluster.leader);
  // The change is an entry of the log, so whoever has it has every write before it.
  const committed = (change) => () => {
    for (const it of following) etcd.catchUp(it);
    change();
  };
  if (call.kind === 'add-learner') {
    if (settled.length < voters.length) refuse('unhealthy cluster');
    if (cluster.members.some(({ peerUrl }) => peerUrl === call.peerUrl)) refuse('Peer URLs already exists');
    if (cluster.members.length > voters.length) refuse('too many learner members in cluster');
    const learner = { id: `a${random.hex(8)}`, name: '', peerUrl: call.peerUrl, learner: true };
    return committed(() => cluster.members.push(learner));
  }

  const member = cluster.members.find(({ id }) => id === call.memberId);
  const isTarget = ({ data }) => data.memberId === call.memberId;
  const target = following.find(isTarget);
  if (call.kind === 'move-leader') {
    if (cluster.leader !== node) refuse('not leader');
    if (!member || member.learner) refuse('bad leader transferee');
    if (!target) refuse('request timed out, leader transfer took too long');
    return committed(() => Object.assign(cluster, { leader: target }));
  }
  if (!member) refuse('member not found');
  if (call.kind === 'promote') {
    if (!member.learner) refuse('can only promote a learner member');
    if (!target?.published) refuse('can only promote a learner member which is in sync with leader');
    return committed(() => etcd.voted.add(Object.assign(member, { learner: false }).id));
  }
  if (!member.learner) {
    const started = voters.filter((it) => it !== member && it.name !== '');
    if (started.length < quorumOf(voters.length - 1))
      refuse('re-configuration failed due to not enough started members');
    if (peers.some(isTarget) && settled.length - 1 < quorumOf(voters.length - 1)) refuse('unhealthy cluster');
  }
  return committed(() => Object.assign(cluster, { members: cluster.members.filter((it) => it !== member) }));
}
