import { IMPORTED, type OpenGeneration } from '../../model/generation.ts';
import { isReplacing, type Request, type Reseed, reseedCommand } from '../../model/reseed.ts';
import { needsUnfenced } from '../../safety/fencing.ts';
import { type Action, act, blocked, type Steps, type Wait, wait } from '../../steps.ts';
import { hasLasted } from '../../view/conditions/condition.ts';
import { noSeatToVerifyOn } from '../../view/conditions/operations.ts';
import { isBrieflyUnseen } from '../../view/dark-zones.ts';
import { canTakeJob } from '../../view/jobs.ts';
import type { FullView } from '../../view/view.ts';
import { tryBackup } from '../operations.ts';
import { isReadyForFirstStart } from '../seats/assignments.ts';
import { commit } from './commit.ts';
import { awaitFences, giveFenceAssignments } from './fence.ts';
import { whyReseed } from './quorum-loss.ts';
import { goalOf } from './raft-logs.ts';
import { editReseed, fail, newReseed, note, RESEED, type Run, TRIALS } from './run.ts';
import { mayHoldSurvivor, salvage } from './salvage.ts';
import { excessOf, explainNoSource, needsDeployedEtcd, sourceOf, stage } from './stage.ts';

/** Replaces the generation. Each step follows from the record and the observation, so it resumes anywhere. */
export function* reseed(view: FullView): Steps {
  const { generation, reseed: present } = view.record;
  const { backupSummary, archive } = view.seen;
  if (generation?.state !== 'open') return;
  const request = openRequest(view, generation);
  if (request && request.id === view.record.lastRequest && request.id !== present?.id) {
    yield act(`Close request ${request.id}.`, [], { call: { kind: 'close-request', request } });
  }
  if (request && request.id !== view.record.lastRequest) yield takeUp(view, request);
  else if (!present) yield* startIfNeeded(view, generation);
  else if (present.phase === 'choosing' && !present.forced && view.mode.kind !== 'quorum-lost') {
    yield act('Call off the reseed: quorum is no longer proved lost.', [RESEED], {
      edit: (record) => {
        record.reseed = undefined;
      },
    });
  } else {
    if (isReplacing(view.record)) yield* giveFenceAssignments(view, generation);
    // The bucket may know a later generation, or a newer state, so nothing moves on without it.
    if (!archive.known) yield wait('cannot-see', `The reseed waits for the bucket: ${archive.reason}.`);
    else if (!backupSummary.known)
      yield wait('cannot-see', `The reseed waits for the bucket: ${backupSummary.reason}.`);
    else
      yield* PHASES[present.phase]({
        ...view,
        reseed: present,
        replaced: generation,
        backupSummary: backupSummary.value,
      });
  }
}

const PHASES: Record<Reseed['phase'], (run: Run) => Steps> = { choosing, verifying, fencing, restoring };

function openRequest({ seen, now, settings }: FullView, generation: OpenGeneration): Request | undefined {
  const request = seen.inbox.known ? seen.inbox.value.request : undefined;
  if (request?.replaces !== generation.number || request.closed) return undefined;
  return now - request.at < settings.timers.requestLife ? request : undefined;
}

/** A request takes the place of any reseed that is under way. What that has fenced stays fenced. */
function takeUp(view: FullView, { id, replaces, source, unfenced, passOver }: Request): Action {
  return act(`Take up request ${id}: an operator forces a reseed of generation ${replaces}.`, [RESEED], {
    edit: (record) => {
      const earlier = isReplacing(view.record) ? record.reseed : undefined;
      // The volumes are read afresh, but for those that status has named as stuck.
      const stuck = Object.entries(earlier?.volumes ?? {}).filter(
        ([, state]) => state === 'stuck' || state === 'waived',
      );
      const volumes = Object.fromEntries(
        stuck.map(([volume, state]) => [volume, passOver?.includes(volume) ? ('waived' as const) : state]),
      );
      const fresh = {
        ...newReseed(id, replaces),
        forced: true,
        source,
        unfenced,
        volumes,
        differing: earlier?.differing,
      };
      record.reseed = earlier ? { ...fresh, phase: 'fencing', unfenced: unfenced || earlier.unfenced } : fresh;
      record.lastRequest = id;
      record.jobs = {};
    },
  });
}

function* startIfNeeded(view: FullView, generation: OpenGeneration): Steps {
  if (view.mode.kind !== 'quorum-lost') return;
  const need = `The cluster needs a reseed: ${whyReseed(view)}.`;
  yield isManual(view)
    ? blocked('needs-reseed', `${need} ${manualAdvice(view)}`)
    : act(need, [RESEED], {
        edit: (record) => {
          record.reseed = newReseed(`automatic-${view.seen.entropy.slice(0, 8)}`, generation.number);
        },
      });
}

/** An initial seed is itself an operator's request. */
function isManual({ settings, record }: FullView): boolean {
  return settings.recovery === 'manual' && record.generation?.clusterId !== IMPORTED;
}

function manualAdvice({ settings }: FullView): string {
  return `Recovery is manual, so what is left is kept as it is. Run: ${reseedCommand(settings.cluster)}`;
}

function* choosing(run: Run): Steps {
  const { forced } = run.reseed;
  // A quorum can still be backed up, whatever the disks hold.
  if (!run.quorum && !sourceOf(run) && !run.seats.some((seat) => mayHoldSurvivor(run, seat))) {
    yield forced
      ? fail(run, 'no-source', explainNoSource(run))
      : blocked('needs-reseed', `The cluster needs a reseed: ${whyReseed(run)}. But ${explainNoSource(run)}`);
  } else if (!forced && isManual(run)) yield blocked('needs-reseed', manualAdvice(run));
  else if (!forced || run.mode.kind === 'quorum-lost') yield startFencing(run);
  else {
    yield refusalToFence(run) ??
      act('Verify the source while the cluster runs on.', [RESEED], {
        edit: editReseed(run, (next) => Object.assign(next, { phase: 'verifying' })),
      });
  }
}

/** The whole restore is done beside the running member, so that a bad source costs the cluster nothing. */
function* verifying(run: Run): Steps {
  const { attempt, source, failures, lastFailure } = run.reseed;
  if (run.quorum) {
    const backup = yield* tryBackup(run, 'reseed', `reseed ${run.reseed.id}`);
    if (!backup) return;
    // With another source, the state is still backed up later, from the volumes.
    if (backup.error && !source)
      return yield fail(run, 'backup-failed', `the present state could not be backed up: ${backup.error}`);
  }
  // The leader has the most to do, so it comes last.
  const seats = run.seats
    .filter((seat) => canTakeJob(run, seat))
    .toSorted((a, b) => Number(a.member?.id === run.quorum?.leaderId) - Number(b.member?.id === run.quorum?.leaderId));
  const untriable = !attempt && (seats.length === 0 || !sourceOf(run));
  if (failures >= TRIALS)
    yield fail(run, 'restore-failed', `the source could not be restored in ${TRIALS} tries: ${lastFailure}`);
  // Without a quorum no rollout ends, so the deployed release can restore only once the generation has.
  else if (!run.quorum && (untriable || needsDeployedEtcd(run))) yield startFencing(run);
  else if (untriable && !sourceOf(run)) yield fail(run, 'no-source', explainNoSource(run));
  else if (hasLasted(run, noSeatToVerifyOn, null, 'verifySeat'))
    yield fail(run, 'no-seat', 'no seat was ready to verify the source');
  else {
    const staged = yield* stage(run, seats);
    const excess = staged && excessOf(run, staged);
    if (staged) yield excess ? fail(run, 'over-quota', excess) : startFencing(run);
  }
}

function refusalToFence(run: Run): Action | Wait | undefined {
  const why = 'members that are out of reach could still form a quorum, and the request does not say "unfenced"';
  if (!needsUnfenced(run) || run.reseed.unfenced) return undefined;
  return isBrieflyUnseen(run)
    ? wait('cannot-see', 'The reseed waits for every zone to be seen.')
    : fail(run, 'unfenced', why);
}

function startFencing(run: Run): Action | Wait {
  return (
    refusalToFence(run) ??
    act(`Fence generation ${run.replaced.number}: its members are stopped for good.`, [RESEED], {
      edit: editReseed(run, (next, record) => {
        // The latest state is known only once the members have stopped.
        if (!next.source) {
          next.attempt = undefined;
          record.jobs = {};
        }
        Object.assign(next, { phase: 'fencing', failures: 0 });
      }),
    })
  );
}

function* fencing(run: Run): Steps {
  const outOfReach = yield* awaitFences(run);
  const unread = yield* salvage(run);
  if (!outOfReach || !unread) return;
  yield act(`Generation ${run.replaced.number} has ended.`, [RESEED], {
    edit: editReseed(run, (next, record) => {
      Object.assign(next, { phase: 'restoring', outOfReach, logGoal: goalOf(run) });
      for (const text of unread) note(next, text);
      for (const id of outOfReach) record.dismissed[id] ??= { repaysLoan: false };
      Object.assign(record, { members: [], unresolved: {}, jobs: {} });
    }),
  });
}

function* restoring(run: Run): Steps {
  if (!run.reseed.attempt && !sourceOf(run)) {
    yield run.reseed.forced
      ? fail(run, 'no-source', explainNoSource(run))
      : blocked('needs-reseed', `The cluster needs a reseed, but ${explainNoSource(run)}`);
  } else if (!run.reseed.forced && isManual(run)) {
    yield blocked(
      'needs-reseed',
      `The cluster needs a reseed: generation ${run.replaced.number} is fenced. ${manualAdvice(run)}`,
    );
  } else {
    const seats = run.seats.filter((seat) => canTakeJob(run, seat) && isReadyForFirstStart(seat) && !seat.givenUp);
    const staged = yield* stage(run, seats);
    if (staged) yield* commit(run, staged);
  }
}
