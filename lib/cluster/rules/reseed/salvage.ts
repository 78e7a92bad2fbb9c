import { identityOf } from '../../model/generation.ts';
import { failedForRoom } from '../../model/job.ts';
import { markedMember, markerIn } from '../../model/report.ts';
import { reseedCommand } from '../../model/reseed.ts';
import { isFenced } from '../../safety/fencing.ts';
import { holdsQuorum, possibleVoters } from '../../safety/quorum.ts';
import { type Action, act, both, dismiss, giveJob, type Steps, wait } from '../../steps.ts';
import { hasLasted } from '../../view/conditions/condition.ts';
import { jobFailed, volumeUnread } from '../../view/conditions/operations.ts';
import { comparisonOf } from '../../view/divergence.ts';
import { canTakeJob, jobStateOf } from '../../view/jobs.ts';
import type { SeatView } from '../../view/seat-view.ts';
import { replayLongestLog } from './raft-logs.ts';
import { editReseed, note, type Run } from './run.ts';
import { otherSources, sourceOf } from './stage.ts';

// Each surviving volume is published as a backup. That keeps what a reseed replaces, and leaves one place
// in which to look for the newest state.

export function mayHoldSurvivor({ replaced }: Run, { volume, host, stored }: SeatView): boolean {
  const report = host?.report;
  // What is mounted outranks what EC2 lists.
  const atHand = host?.life === 'running' && report?.volumeId !== undefined && report.volumeId === stored.volume.id;
  if (atHand && report.disk.kind !== 'unreadable') return markerIn(report)?.token === replaced.token;
  return volume.kind === 'present' || volume.kind === 'unknown';
}

/** Returns what is to be said of the volumes that stay unread, once no other is left. */
export function* salvage(run: Run): Steps<string[] | undefined> {
  const unread: string[] = [];
  let awaited = false;
  for (const seat of run.seats) {
    const volumeId = seat.stored.volume.id ?? '';
    const state = run.reseed.volumes[volumeId];
    if (!volumeId || state === 'read' || state === 'damaged' || !mayHoldSurvivor(run, seat)) continue;
    const passable = state === 'waived' || ((state === 'stuck' || !seat.visible) && isDispensable(run, seat));
    const obstacle = yield* salvageSeat(run, seat, volumeId, !passable);
    const overdue = hasLasted(run, volumeUnread, seat, 'salvage');
    if (obstacle && passable) {
      unread.push(`The volume of ${seat.name} was not read: ${obstacle}`);
      continue;
    }
    awaited = true;
    if (obstacle && (overdue || (!state && !seat.visible))) yield markStuck(run, seat, volumeId, obstacle);
    else if (obstacle) {
      const options = run.reseed.forced ? '--from latest --skip-unread' : undefined;
      const command = sourceOf(run)
        ? `To go on without it, run: ${reseedCommand(run.settings.cluster, options)}`
        : otherSources(run);
      // To go on without the volume could lose writes, and the restore would lack room as well.
      const remedy = state && !failedForRoom(seat.host?.jobState) ? ` It may hold the newest state. ${command}` : '';
      yield wait('reseeding', `The reseed waits to read the volume of ${seat.name}: ${obstacle}.${remedy}`);
    }
  }
  if (awaited) return undefined;
  if (mayLackSeats(run) && !isDispensable(run, { visible: false })) {
    const command = reseedCommand(run.settings.cluster, '--from latest --unfenced');
    yield wait(
      'reseeding',
      `The reseed waits until every zone can be seen: one may hold a volume that the record lacks. To go on without it, run: ${command}`,
    );
    return undefined;
  }
  const replay = replayLongestLog(
    run,
    run.seats.filter((seat) => mayHoldSurvivor(run, seat)),
  );
  if (replay) yield replay;
  return replay ? undefined : unread;
}

/** A record that was rebuilt has only the seats of the zones that it has seen. */
function mayLackSeats({ allVisible, record, strays }: Run): boolean {
  return !allVisible && (record.members.length === 0 || strays.length > 0);
}

/** Whether the volume cannot hold an acknowledged write that the reseed is meant to keep. */
function isDispensable({ reseed, record, seats }: Run, seat: Pick<SeatView, 'visible'>): boolean {
  if (reseed.source || (reseed.unfenced && !seat.visible)) return true;
  const read = seats
    .filter(
      ({ name, stored }) => reseed.volumes[stored.volume.id ?? ''] === 'read' && !reseed.differing?.includes(name),
    )
    .map(({ member }) => member?.id);
  return possibleVoters(record).every((voters) => holdsQuorum(voters, (id) => read.includes(id)));
}

/** From here on status names the volume, and so the next request is allowed to pass it over. */
function markStuck(run: Run, { name, host }: SeatView, volumeId: string, obstacle: string): Action {
  // The instance may be at fault, so another gets a try.
  const suspect = host?.report?.job?.state === 'failed' && !failedForRoom(host.report.job) ? [dismiss(host.id)] : [];
  return act(`Note that the volume of ${name} cannot be read: ${obstacle}.`, [], {
    edit: both(
      ...suspect,
      editReseed(run, ({ volumes }) => Object.assign(volumes, { [volumeId]: 'stuck' })),
    ),
  });
}

/** Returns what stands in the way, unless the work is going ahead. */
function* salvageSeat(run: Run, seat: SeatView, volumeId: string, retry: boolean): Steps<string | undefined> {
  const { name, host } = seat;
  const { replaced } = run;
  if (!seat.visible) return `zone ${seat.zone} cannot be seen`;
  if (!host || !isFenced(host, replaced.number) || !canTakeJob(run, seat)) {
    return (host?.answered && host.report?.problem) || 'no agent has it mounted';
  }
  const { job } = host;
  const replayTo = run.reseed.logs?.[volumeId]?.replayTo;
  const given = job?.kind === 'salvage' && job.volumeId === volumeId && job.replayTo === replayTo;
  const state = given ? jobStateOf(run, host, job.id) : undefined;
  const marker = markerIn(host.report);
  const memberId = marker && markedMember(marker, replaced);

  if (state?.state === 'running') {
    yield wait('reseeding', `The volume of ${name} is being backed up: ${state.step}.`);
    return undefined;
  }
  if (state?.state === 'done' || state?.damaged) {
    const subject =
      replayTo === undefined ? `The volume of ${name} is damaged` : `The Raft log of ${name} cannot be applied`;
    const damage = state.state === 'failed' && `${subject}: ${state.error}`;
    yield act(`${damage || `The volume of ${name} is backed up`}.`, [name], {
      edit: editReseed(run, (reseed) => {
        const waived = reseed.volumes[volumeId] === 'waived' || undefined;
        reseed.volumes[volumeId] = damage ? 'damaged' : 'read';
        if (damage) note(reseed, damage);
        if (!state.log) return;
        const before = reseed.logs?.[volumeId];
        const applied = (job?.kind === 'salvage' && job.differs ? undefined : state.log.applied) ?? before?.applied;
        const log = before ?? { ...state.log, memberId, damaged: Boolean(damage), waived };
        reseed.logs = { ...reseed.logs, [volumeId]: { ...log, applied } };
      }),
    });
    return undefined;
  }
  const pause = run.reseed.volumes[volumeId] ? 'jobBackoff' : 'jobRetry';
  // Which member differs is in the backup function's item, so no job is given while that cannot be read.
  if (run.seen.inbox.known && (!state || (retry && hasLasted(run, jobFailed, host, pause)))) {
    const place = { id: run.seen.entropy, seat: name, volumeId };
    const generation = identityOf(replaced);
    // A member that differs has the same log as the others.
    const differs = (replayTo === undefined && comparisonOf(run)?.diverged.includes(memberId ?? '')) || undefined;
    yield act(`Back up the ${replayTo === undefined ? 'surviving volume' : 'Raft log'} of ${name}.`, [name, host.id], {
      edit: both(
        giveJob(host.id, { kind: 'salvage', ...place, generation, keep: run.reseed.attempt?.token, differs, replayTo }),
        editReseed(run, (reseed) => {
          if (differs) reseed.differing = [...new Set([...(reseed.differing ?? []), name])];
        }),
      ),
    });
  }
  return state?.error;
}
