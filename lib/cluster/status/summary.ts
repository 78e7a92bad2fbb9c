import type { BackupState, Sighting } from '../model/backup.ts';
import { phaseOf, rowsOf } from '../model/operation.ts';
import type { ClusterRecord } from '../model/record.ts';
import { isReplacing } from '../model/reseed.ts';
import { urlOf } from '../model/settings.ts';
import { pauseOf } from '../rules/operator.ts';
import { rolloutStatusOf } from '../rules/rollout/rollout.ts';
import { needsUnfenced } from '../safety/fencing.ts';
import { holdsQuorum, possibleVoters } from '../safety/quorum.ts';
import { readFailing } from '../view/conditions/cluster.ts';
import { hasLasted } from '../view/conditions/condition.ts';
import { alarmsOf, comparisonOf, divergenceOf, unsoundVoters } from '../view/divergence.ts';
import { isGone } from '../view/seat-state.ts';
import { pendingTrust, stageOf } from '../view/trust.ts';
import { revisionOf, type View } from '../view/view.ts';
import { signalsOf } from './signals.ts';
import type { Status } from './status.ts';
import { volumesOf } from './volumes.ts';

/** `next` is the record as the plan leaves it. */
export function statusOf(view: View, next: ClusterRecord): Status {
  const { settings, record, quorum } = view;
  const { generation } = record;
  const comparison = comparisonOf(view);
  const stage = stageOf(view);
  const head = Math.max(0, ...view.seats.map(({ vitals }) => vitals?.applied ?? 0));
  return {
    ...record.status,
    cluster: settings.cluster,
    generation: generation?.number ?? 0,
    clusterId: generation && generation.state !== 'seeding' ? generation.clusterId : null,
    size: settings.size,
    healthy: isHealthy(view),
    quorum: quorum ? 'held' : isQuorumLost(view) ? 'lost' : 'unknown',
    waitingFor: [],
    members: view.seats.flatMap(({ name, zone, stored, member, serving, state, vitals, host }) => {
      if (!member) return [];
      const { revoked, revokedAtStart } = host?.lastReport?.trust ?? {};
      return {
        seat: name,
        zone,
        instanceId: stored.instanceId ?? null,
        volumeId: stored.volume.id ?? null,
        memberId: member.id,
        clientUrl: urlOf(stored.address ?? new URL(member.peerUrl).hostname, settings.ports.client),
        role: member.learner ? 'learner' : member.id === quorum?.leaderId ? 'leader' : 'follower',
        healthy: serving && state.kind !== 'gone',
        state: state.kind,
        agent: host?.agent,
        ...(revokedAtStart !== undefined && { refuses: revoked }),
        ...(vitals && {
          version: vitals.version,
          dbSize: vitals.dbSize,
          dbInUse: vitals.dbInUse,
          lag: head - vitals.applied,
        }),
      };
    }),
    volumes: volumesOf(view),
    signals: signalsOf(view),
    spares: view.instances.filter(({ free }) => free).map(({ id }) => id),
    revision: revisionOf(view),
    ...backupOf(view),
    reseed: next.reseed && { id: next.reseed.id, forced: next.reseed.forced, phase: next.reseed.phase },
    operations: rowsOf(next.operations).map(([kind, operation]) => ({
      id: operation.id,
      kind,
      phase: (kind === 'reseed' && next.reseed?.phase) || phaseOf(operation),
      startedAt: new Date(operation.startedAt).toISOString(),
      seat: (operation.step ?? operation.halted)?.seat,
      closedZones: operation.closedZones,
    })),
    lastReseed: next.lastReseed,
    needsUnfenced: needsUnfenced(view),
    alarms: alarmsOf(view),
    comparison: comparison && { at: new Date(comparison.at).toISOString(), problem: comparison.problem ?? null },
    paused: pauseOf(view),
    rollout: rolloutStatusOf(view),
    authorities: stage.step > 0 ? stage : undefined,
    trustPending: pendingTrust(view).map(({ name }) => name),
    observedAt: new Date(view.now).toISOString(),
  };
}

type BackupStatus = Pick<Status, 'backup' | 'restorableUntil'>;

export function backupStatusOf(
  { generation, firstBackup }: ClusterRecord,
  state: BackupState | undefined,
): BackupStatus {
  const newest = [state?.newest, firstBackup].find((it) => it && it.generation.token === generation?.token);
  const found = state?.restorable?.token === generation?.token ? state?.restorable : undefined;
  const timeOf = (sighting: Sighting | undefined): string | null =>
    sighting ? new Date(sighting.at).toISOString() : null;
  const stopped = found?.stopped
    ? `the change log still lacks writes from before ${timeOf(found.unshipped)}; only snapshots hold them`
    : null;
  return {
    backup: { id: newest?.id ?? null, takenAt: newest?.takenAt ?? null, problem: state?.problem ?? stopped },
    // Until the backup function has looked at this generation, its backup is all that is known.
    restorableUntil: found ? timeOf(found.moment) : newest && !newest.survivor ? newest.takenAt : null,
  };
}

export function backupOf({ seen: { inbox }, record }: View): BackupStatus {
  if (inbox.known) return backupStatusOf(record, inbox.value.backups);
  return { backup: record.status?.backup, restorableUntil: record.status?.restorableUntil ?? null };
}

export function isHealthy(view: View): boolean {
  const { voters, strays, settings } = view;
  if (alarmsOf(view).length > 0 || divergenceOf(view).split || unsoundVoters(view).length > 0) return false;
  // The members can serve without these, but a new voter would get no clients, and a request no answer.
  if (hasLasted(view, readFailing, null, 'readFailing')) return false;
  const complete = voters.length >= settings.size && strays.every(({ learner }) => learner);
  return complete && voters.every((seat) => seat.serving && !isGone(seat) && seat.host && seat.host.life !== 'dead');
}

/** Lost needs evidence: a member that says so, or too many that are known not to run. */
function isQuorumLost(view: View): boolean {
  if (
    isReplacing(view.record) ||
    view.mode.kind === 'quorum-lost' ||
    view.seats.some(({ probe }) => probe?.kind === 'no-quorum')
  )
    return true;
  const out = view.voters
    .filter((seat) => isGone(seat) || !seat.host || seat.host.life === 'dead')
    .map(({ member }) => member?.id);
  return out.length > 0 && possibleVoters(view.record).every((ids) => !holdsQuorum(ids, (id) => !out.includes(id)));
}
