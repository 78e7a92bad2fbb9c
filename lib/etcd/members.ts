import { performance } from 'node:perf_hooks';
import type { Etcd3 } from 'etcd3';
import type { Timers } from '../cluster/model/timers.ts';
import type { Probe } from '../cluster/view/observation.ts';
import type { TlsIdentity } from '../common/runtime.ts';
import { systemClock } from '../common/system-clock.ts';
import type { Etcd, EtcdCall } from '../controller/ports.ts';
import { BareGrpc } from './bare-grpc.ts';
import { Connections, describeFailure, isTimeout, refusalOf, rethrow, toDecimal, toHex } from './connection.ts';
import { findUnheard, readMetrics } from './peer-activity.ts';
import { readVersions } from './versions.ts';

const BUSY_SHARE = 1 / 3;

/** The controller's etcd port. */
export function createEtcd(identity: () => Promise<TlsIdentity>, timers: Timers): Etcd & { close(): void } {
  const connections = new Connections(timers.etcdProbe);
  const probeOnce = (url: string, withVersions: boolean): Promise<Probe> =>
    identity()
      .then((tls) =>
        connections.use(url, tls, async (client): Promise<Probe> => {
          const found = await probe(client);
          if (!withVersions || found.kind !== 'voter') return found;
          const bare = new BareGrpc(url, tls, timers.etcdProbe);
          const versions = await readVersions(client, bare, found.vitals.version).finally(() => bare.close());
          return { ...found, vitals: { ...found.vitals, versions } };
        }),
      )
      .catch((error: unknown) => ({ kind: 'unreachable', reason: describeFailure(error) }));
  return {
    async probe(url, withVersions = false) {
      const before = performance.eventLoopUtilization();
      const answer = await probeOnce(url, withVersions);
      // A cold function can spend the deadline on its own work, which says nothing about the member.
      const wasBusy = performance.eventLoopUtilization(before).active > timers.etcdProbe * BUSY_SHARE;
      return wasBusy && (answer.kind === 'unreachable' || answer.kind === 'no-quorum')
        ? probeOnce(url, withVersions)
        : answer;
    },
    async unheard(url, memberIds) {
      const tls = await identity();
      return findUnheard(() => readMetrics(url, tls, timers.etcdProbe), memberIds, timers, systemClock);
    },
    async perform(call) {
      const options = { deadline: Date.now() + timers.etcdCall };
      await connections.use(call.via, await identity(), (client) => send(client, call, options)).catch(rethrow);
    },
    close: () => connections.close(),
  };
}

async function probe(client: Etcd3): Promise<Probe> {
  const status = await client.maintenance.status();
  const { cluster_id, member_id, revision } = status.header;
  const vitals = {
    version: status.version,
    dbSize: Number(status.dbSize),
    dbInUse: Number(status.dbSizeInUse),
    applied: Number(status.raftAppliedIndex),
    alarms: status.errors.flatMap((text) => /alarm:(\w+)/.exec(text)?.[1] ?? []),
    accused: status.errors
      .filter((text) => text.includes('alarm:CORRUPT'))
      .map((text) => toHex(/memberID:(\d+)/.exec(text)?.[1] ?? '0')),
  };
  const identity = { clusterId: toHex(cluster_id), memberId: toHex(member_id), revision: Number(revision), vitals };
  if (status.leader === '0') return { kind: 'no-quorum', ...identity };
  if (status.isLearner) return { kind: 'learner', ...identity };
  // A member that has lost quorum still answers Status, and a plain MemberList.
  const list = await client.cluster.memberList({ linearizable: true }).catch(() => undefined);
  if (!list) return { kind: 'no-quorum', ...identity };
  const members = list.members.map((member) => ({
    id: toHex(member.ID),
    name: member.name,
    peerUrl: member.peerURLs[0] ?? '',
    peerUrls: member.peerURLs,
    learner: member.isLearner,
  }));
  return { kind: 'voter', ...identity, leaderId: toHex(status.leader), members };
}

function send(client: Etcd3, call: EtcdCall, options: { deadline: number }): Promise<unknown> {
  switch (call.kind) {
    case 'add-learner':
      return client.cluster.memberAdd({ peerURLs: [call.peerUrl], isLearner: true }, options);
    case 'promote':
      return client.cluster.memberPromote({ ID: toDecimal(call.memberId) }, options);
    case 'remove-member':
      return client.cluster.memberRemove({ ID: toDecimal(call.memberId) }, options);
    case 'move-leader':
      return client.maintenance.moveLeader({ targetID: toDecimal(call.memberId) }, options);
    case 'compact':
      return client.kv.compact({ revision: call.revision }, options).catch((error: unknown) => {
        if (!refusalOf(error)?.includes('has been compacted')) throw error;
      });
    case 'defragment':
      // etcd carries on past the deadline, and the controller must not wait for a large one.
      return client.maintenance.defragment(options).catch(unlessTimeout);
    case 'enable-downgrade':
      // etcd validates it first.
      return client.maintenance.downgrade({ action: 'Enable', version: call.minor }, options);
    case 'cancel-downgrade':
      // etcd 3.5 carries it out, and never answers. The next look tells.
      return client.maintenance.downgrade({ action: 'Cancel' }, options).catch(unlessTimeout);
    case 'disarm':
      return disarm(client, options);
    case 'disarm-corrupt':
      return Promise.all(
        call.memberIds.map((id) =>
          client.maintenance.alarm({ action: 'Deactivate', memberID: toDecimal(id), alarm: 'Corrupt' }, options),
        ),
      );
  }
}

function unlessTimeout(error: unknown): void {
  if (!isTimeout(error)) throw error;
}

/** Each member that ran out of room has raised an alarm of its own. */
async function disarm(client: Etcd3, options: { deadline: number }): Promise<void> {
  const { alarms } = await client.maintenance.alarm({ action: 'Get' }, options);
  for (const { memberID, alarm } of alarms) {
    if (`${alarm}`.toUpperCase() === 'NOSPACE')
      await client.maintenance.alarm({ action: 'Deactivate', memberID, alarm }, options);
  }
}
