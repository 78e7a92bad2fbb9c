import { checkConfirmation } from '../admin/confirmation.ts';
import { LiveCluster, type OpenRecord } from '../backup/live-cluster.ts';
import { type Settings, softwareOf } from '../cluster/model/settings.ts';
import { quotaOf } from '../cluster/model/software.ts';
import type { LivePayload, Space, UndoReply, Write } from './api.ts';
import type { GuardedWrite, LiveMember, LivePorts } from './ports.ts';
import { describeShortage, growthOf } from './space.ts';
import { Writer } from './writer.ts';

/** After this long an invocation starts no new batch, so that the caller sees progress and an interrupt takes effect. */
const WRITING_MS = 5000;
/** How long a call is tried on one member after another: enough for an election or a restart. */
const PATIENCE_MS = 30_000;

/** The backup function's part of a restore: it is the one that can reach etcd without the controller's lock. */
export async function serveLive(
  settings: Settings,
  ports: LivePorts,
  payload: LivePayload,
): Promise<UndoReply<LivePayload['action']>> {
  if (payload.action === 'restore-write') checkConfirmation(payload.confirm, settings.cluster);
  const cluster = new LiveCluster(ports, PATIENCE_MS, payload.token);
  const space = await cluster.call((member, record) => spaceOf(settings, ports, member, record));

  if (payload.action === 'restore-inspect') {
    return cluster.call(async (member, { generation }) => {
      // The member lists its leases from memory, and this read has brought it up to date.
      const revision = await member.revision();
      const live = payload.leases.length > 0 ? await member.leases() : undefined;
      const ended = payload.leases.filter((id) => !live?.has(id));
      return {
        token: generation.token,
        revision,
        space,
        lossWindowMs: settings.backup.lossWindowSeconds * 1000,
        ended,
      };
    });
  }

  const writes = payload.writes.map(decode);
  const growth = writes.reduce((sum, { key, value }) => sum + growthOf(key.length, value?.length ?? 0), 0);
  const shortage = describeShortage(space, growth);
  if (shortage) throw new Error(shortage);
  // A transaction that fails is not tried again here: a create may have been made, and deleted by a client since.
  const { transact } = await cluster.call(async (member) => member);
  return new Writer(transact, ports.clock).write(writes, ports.clock.now() + WRITING_MS);
}

function decode({ key, value, lease = '0', expected }: Write): GuardedWrite {
  return {
    key: Buffer.from(key, 'base64'),
    value: value === undefined ? undefined : Buffer.from(value, 'base64'),
    lease,
    expected,
  };
}

/** The fullest member raises the alarm for all. One that gives no answer counts with the size that it last had. */
async function spaceOf(settings: Settings, ports: LivePorts, member: LiveMember, record: OpenRecord): Promise<Space> {
  const others = (record.status?.members ?? []).map(async ({ clientUrl, healthy, dbSize = 0, dbInUse = 0 }) => {
    const last = { sizeBytes: dbSize, inUseBytes: dbInUse, alarmed: false };
    const other = ports.member(clientUrl, record.generation.clusterId);
    return healthy ? other.size().catch(() => last) : last;
  });
  const sizes = await Promise.all([member.size(), ...others]);
  // In a rollout, some members still have the old quota.
  const wanted = softwareOf(settings);
  const quotaBytes = Math.min(quotaOf(wanted), quotaOf(record.lineup?.base ?? wanted));
  return {
    quotaBytes: Number.isFinite(quotaBytes) ? quotaBytes : undefined,
    sizeBytes: Math.max(...sizes.map((it) => it.sizeBytes)),
    inUseBytes: Math.max(...sizes.map((it) => it.inUseBytes)),
    alarmed: sizes.some((it) => it.alarmed),
  };
}
