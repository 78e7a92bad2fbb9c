import { commandFor } from '../cluster/model/controls.ts';
import type { OpenGeneration } from '../cluster/model/generation.ts';
import { describeExcess } from '../cluster/model/quota.ts';
import type { ClusterRecord } from '../cluster/model/record.ts';
import { type Request, stuckVolumes } from '../cluster/model/reseed.ts';
import { type Settings, softwareOf } from '../cluster/model/settings.ts';
import { quotaOf } from '../cluster/model/software.ts';
import { describeLoss, describeSource } from '../cluster/model/source.ts';
import type { Reply, ReseedPayload } from './api.ts';
import { checkConfirmation } from './confirmation.ts';
import type { AdminPorts } from './ports.ts';
import { objectionToVersions, releaseNotes } from './reseed-release.ts';
import { type Resolved, resolveSource, wantsLatest } from './source.ts';

const IDS_KEPT = 200;
const UNFENCEABLE =
  'Members that are out of reach could still form a quorum, and accept writes beside the new generation. ' +
  'To reseed regardless, say --unfenced (in JSON, "unfenced": true)';

/** Verifies the source and says what would be lost. Only with the confirmation is a request stored. */
export async function requestReseed(
  settings: Settings,
  ports: AdminPorts,
  payload: ReseedPayload,
): Promise<Reply<'reseed'>> {
  const { store, clock } = ports;
  const { confirm, dryRun, unfenced } = payload;
  const confirmed = checkConfirmation(confirm, settings.cluster) && !dryRun;
  const [record, { request: previous, controls }] = await Promise.all([store.readRecord(), store.readInbox()]);
  const repeat = confirmed && previous && (await asRepeat(settings, ports, record, previous, payload));
  if (repeat) return repeat;
  const generation = record?.generation;
  if (!record || generation?.state !== 'open') {
    throw new Error('The cluster has no open generation to replace just now. See "etcd-warden status", and try again');
  }

  const unfenceable = record.status?.needsUnfenced === true && !unfenced;
  if (unfenceable && confirmed) throw new Error(UNFENCEABLE);
  const paused = controls?.paused && `The controller is paused. First run: ${commandFor(settings.cluster, 'resume')}`;
  if (paused && confirmed) throw new Error(paused);
  const resolved = await resolveSource(settings, ports, record, payload, confirmed);
  const [quotaBytes, liveBytes] = [quotaOf(softwareOf(settings)), resolved.found?.liveBytes];
  const refusal =
    objectionToVersions(settings, record, resolved.found?.versions) ?? describeExcess(liveBytes ?? 0, quotaBytes);
  if (refusal && confirmed) throw new Error(`Nothing was changed: ${refusal}`);
  const notes = [
    ...resolved.notes,
    ...(refusal ? [`The reseed would be refused: ${refusal}`] : releaseNotes(settings, record)),
    ...(unfenceable ? [UNFENCEABLE] : []),
    ...(paused ? [paused] : []),
    ...unreadNotes(record),
    ...roomNotes(record),
  ];
  const outlook = {
    replaces: generation.number,
    ...(await describe(ports, record, generation, payload, resolved)),
    notes,
    quotaBytes: Number.isFinite(quotaBytes) ? quotaBytes : undefined,
    liveBytes,
  };
  if (!confirmed) return { reseed: { state: 'preview', ...outlook } };

  const request: Request = {
    format: 1,
    id: payload.requestId ?? ports.random().slice(0, 12),
    replaces: generation.number,
    at: clock.now(),
    source: wantsLatest(payload) ? undefined : resolved.found?.source,
    unfenced,
    passOver: stuckVolumes(record),
    fingerprint: fingerprintOf(payload),
    earlierIds: previous ? [...previous.earlierIds, previous.id].slice(-IDS_KEPT) : [],
  };
  if ((await store.writeRequest(request, previous?.id)) === 'conflict') {
    // The SDK may have retried the write against itself.
    const { request: winner } = await store.readInbox();
    if (winner?.id !== request.id || winner.at !== request.at) {
      const twin = winner && (await asRepeat(settings, ports, await store.readRecord(), winner, payload));
      if (twin) return twin;
      throw new Error('Another reseed was requested meanwhile, so this one was not stored');
    }
  }
  return { reseed: { state: 'accepted', requestId: request.id, ...outlook } };
}

function fingerprintOf({ from, toRevision, toTime, bareDb, unfenced, copiedBefore }: ReseedPayload): string {
  return JSON.stringify([from, toRevision, toTime, bareDb, unfenced].concat(copiedBefore ?? []));
}

/** The answer to an invocation that has been made before, if this is one. */
async function asRepeat(
  { timers }: Settings,
  { store, clock }: AdminPorts,
  record: ClusterRecord | undefined,
  previous: Request,
  payload: ReseedPayload,
): Promise<Reply<'reseed'> | undefined> {
  const { requestId } = payload;
  const repeated = (id: string, note: string): Reply<'reseed'> => ({
    reseed: { state: 'repeated', requestId: id, replaces: previous.replaces, notes: [note] },
  });
  if (requestId && [previous.id, ...previous.earlierIds].includes(requestId)) {
    return repeated(requestId, `Request ${requestId} has been made before, and is not carried out again`);
  }
  if (previous.fingerprint !== fingerprintOf(payload)) return undefined;
  // An operator may repeat a command only to watch it again, so it takes `skipUnread` to give up a volume.
  if (payload.skipUnread && stuckVolumes(record ?? {}).some((id) => !previous.passOver?.includes(id))) return undefined;

  const ending = record?.lastReseed?.id === previous.id ? record.lastReseed : undefined;
  const queued =
    !previous.closed &&
    record?.lastRequest !== previous.id &&
    record?.generation?.number === previous.replaces &&
    clock.now() - previous.at < timers.requestLife;
  if (queued || record?.reseed?.id === previous.id || (ending && record?.generation?.state === 'opening')) {
    // This ID is spent too, or a retry with it would count as new once the other has finished.
    if (requestId)
      await store.writeRequest(
        { ...previous, earlierIds: [...previous.earlierIds, requestId].slice(-IDS_KEPT) },
        previous.id,
      );
    return repeated(previous.id, `The same reseed is under way, as request ${previous.id}`);
  }
  const recent = clock.now() - (ending ? Date.parse(ending.at) : previous.at) < timers.requestRepeat;
  if (requestId || !recent || previous.closed || ending?.outcome === 'failed') return undefined;
  return repeated(
    previous.id,
    `The same reseed has just been made, as request ${previous.id}. To have another, give a new "requestId"`,
  );
}

async function describe(
  { catalog }: AdminPorts,
  { status }: ClusterRecord,
  generation: OpenGeneration,
  payload: ReseedPayload,
  { found }: Resolved,
): Promise<{ source: string; lost: string }> {
  const revision = Math.max((await catalog.backupSummary(generation)).end, status?.revision ?? 0);
  const source = found && describeSource(found.source, found.reach);
  const lost = found && describeLoss(found.source, found.reach, { ...generation, revision });
  if (source && lost && !wantsLatest(payload)) return { source, lost };
  if (status?.healthy) {
    return { source: "the members' own volumes, once they have stopped", lost: 'nothing' };
  }
  return {
    source: `the newest surviving volume${source ? `, or if none is newer, ${source}` : ' (there is no good backup)'}`,
    lost: `whatever no surviving volume holds${lost ? `; at worst, ${lost}` : ''}`,
  };
}

function unreadNotes(record: ClusterRecord): string[] {
  return stuckVolumes(record).map(
    (id) => `Volume ${id} is passed over if it still cannot be read, though it may hold the newest state`,
  );
}

/** The generation is fenced before its volumes are read, and without room the reseed gets no further. */
function roomNotes({ status }: ClusterRecord): string[] {
  const seats = (status?.volumes ?? []).flatMap(({ seat, room }) => (room ? seat : []));
  if (seats.length === 0) return [];
  return [
    `A reseed needs room on the volumes, and there is too little on ${seats.join(', ')}. First deploy a larger ` +
      'volume.sizeGiB. Members that have stopped for lack of room then come back without a reseed',
  ];
}
