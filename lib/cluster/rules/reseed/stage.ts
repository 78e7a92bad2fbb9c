import type { Manifest } from '../../model/backup.ts';
import { ofGeneration } from '../../model/backup.ts';
import { failedForRoom, type Restored } from '../../model/job.ts';
import { describeExcess } from '../../model/quota.ts';
import type { Reseed } from '../../model/reseed.ts';
import { type Attempt, reseedCommand } from '../../model/reseed.ts';
import { compareMinors, quotaOf, type Software } from '../../model/software.ts';
import type { Source } from '../../model/source.ts';
import {
  type Action,
  act,
  blocked,
  both,
  dismiss,
  type Edit,
  giveJob,
  type Steps,
  type Wait,
  wait,
} from '../../steps.ts';
import { hasLasted } from '../../view/conditions/condition.ts';
import { jobFailed } from '../../view/conditions/operations.ts';
import { isBrieflyUnseen } from '../../view/dark-zones.ts';
import type { InstanceView } from '../../view/instance-view.ts';
import { jobStateOf, staysForJob } from '../../view/jobs.ts';
import type { SeatView } from '../../view/seat-view.ts';
import { placeOf } from '../seats/assignments.ts';
import { editReseed, fail, note, RESEED, type Run, TRIALS } from './run.ts';

/** More revisions than a generation can have made unseen, so that no client ever sees one twice. */
const BUMP = 1_000_000_000;

export interface Staged {
  readonly attempt: Attempt;
  readonly restored: Restored;
  readonly seat: SeatView;
}

/**
 * The operator's source, or else the newest good backup of the replaced generation, and never of an earlier one.
 * A volume that is known to differ from the majority's is the last resort, however new it is.
 */
export function sourceOf({ reseed, backupSummary, replaced }: Run): Source | undefined {
  const usable = ofGeneration(backupSummary.backups, replaced).filter(
    ({ id, damage }) => !damage && !reseed.rejected.includes(id),
  );
  const backup = usable.find((it) => !isKnownToDiffer(reseed, it)) ?? usable[0];
  return reseed.source ?? (backup && { kind: 'backup', backup });
}

/** An agent of the first release does not mark the manifest, so the reseed keeps a list as well. */
export function isKnownToDiffer({ differing = [] }: Reseed, { differs, survivor = '' }: Manifest): boolean {
  return differs === true || differing.includes(survivor);
}

export function explainNoSource(run: Run): string {
  const lack = `generation ${run.replaced.number} has no surviving volume and no good backup`;
  return `${lack}, and no empty cluster is created unasked. ${otherSources(run)}`;
}

/** The commands that do without the replaced generation's own data. */
export function otherSources({ backupSummary: { earlier }, settings }: Run): string {
  const empty = `To start empty, run: ${reseedCommand(settings.cluster, '--from empty')}`;
  if (!earlier) return empty;
  const command = reseedCommand(settings.cluster, `--from ${earlier.backup.id} --to-revision ${earlier.revision}`);
  return `To go back to generation ${earlier.backup.generation.number}, run: ${command} ; ${empty}`;
}

/** Has the source restored beside the data of one of these seats. Returns the result once there is one. */
export function* stage(run: Run, seats: readonly SeatView[]): Steps<Staged | undefined> {
  const { attempt } = run.reseed;
  if (!attempt) return yield* begin(run, seats);
  const { token, floor, source, instanceId, volumeId, address } = attempt;
  const seat = run.seats.find(({ name, host }) => name === attempt.seat && host?.id === instanceId);
  const { host, stored } = seat ?? {};
  const moved = stored?.volume.id !== volumeId || stored.address !== address || seat?.volume.kind === 'deleted';
  if (seat && !seat.visible && isBrieflyUnseen(run)) {
    yield wait('cannot-see', `The restore on ${seat.name} waits for its zone to be seen.`);
    return undefined;
  }
  if (!seat || !host || moved || host.life === 'dead' || !staysForJob(run, host) || !seat.visible) {
    yield abandon(run, attempt, 'the seat lost its instance, its volume or its zone');
    return undefined;
  }
  if (attempt.restored) return { attempt, restored: attempt.restored, seat };

  const state = jobStateOf(run, host, token);
  if (!state) {
    const generation = { number: run.replaced.number + 1, token };
    const job = { kind: 'restore', id: token, seat: seat.name, volumeId, address, generation, floor, source } as const;
    const quotaBytes = Math.min(quotaOf(run.releases.base), quotaOf(run.releases.wanted), Number.MAX_SAFE_INTEGER);
    yield act(`Note the revision floor ${floor} in the bucket, and restore on ${seat.name}.`, [RESEED], {
      call: { kind: 'archive-floor', floor },
      done: giveJob(instanceId, { ...job, quotaBytes }),
    });
  } else if (state.state === 'running')
    yield wait('reseeding', `The source is being restored on ${seat.name}: ${state.step}.`);
  else if (state.state === 'done') {
    yield act(`The source is restored and verified on ${seat.name}.`, [RESEED], {
      edit: editReseed(run, (reseed) => Object.assign(reseed.attempt ?? {}, { restored: state.restored })),
    });
  } else if (state.damaged) yield reject(run, attempt, state.error);
  else if (state.needs) yield awaitLaterEtcd(run, attempt, state.needs, state.error);
  else yield retry(run, attempt, host, state.error);
  return undefined;
}

/** A restore has dropped the history of a database that is near the quota, so what is left is live data. */
export function excessOf({ releases }: Run, { restored }: Staged): string | undefined {
  return describeExcess(restored.backup.bytes, quotaOf(releases.wanted));
}

/** Whether the restore has failed for want of the release that is deployed, and not yet rolled out. */
export function needsDeployedEtcd(run: Run): boolean {
  const { attempt } = run.reseed;
  const host = attempt && run.instances.find(({ id }) => id === attempt.instanceId);
  const state = host && jobStateOf(run, host, attempt.token);
  return state?.state === 'failed' && state.needs !== undefined && reads(run.releases.wanted, state.needs);
}

function reads({ release }: Software, minor: string): boolean {
  return release !== undefined && compareMinors(release.version, minor) >= 0;
}

/** An older backup might be readable, and would lose writes unasked. So the reseed waits for a release that will do. */
function awaitLaterEtcd(run: Run, attempt: Attempt, needs: string, error: string): Action | Wait {
  if (run.reseed.phase !== 'restoring') return fail(run, 'source-too-new', error);
  const { base, wanted } = run.releases;
  const able = [base, wanted].find((it) => reads(it, needs));
  if (!able) return blocked('needs-reseed', `The reseed waits, and keeps every backup: ${error}.`);
  return abandon(run, attempt, `the source needs etcd ${needs}`, (record) => {
    if (able !== base) record.lineup = { base: wanted, proven: false, wanted };
  });
}

function retry(run: Run, attempt: Attempt, host: InstanceView, error: string): Action | Wait {
  const persistent = run.reseed.failures >= TRIALS;
  // Then the error names the remedy, and neither another source nor another instance is one.
  const suspect = persistent && !failedForRoom(host.jobState);
  if (!hasLasted(run, jobFailed, host, persistent ? 'jobBackoff' : 'jobRetry')) {
    const remedy = ` To use another source, run: ${reseedCommand(run.settings.cluster, '--from SOURCE')}`;
    return wait(
      'reseeding',
      `The restore on ${attempt.seat} failed, and is tried again: ${error}.${suspect ? remedy : ''}`,
    );
  }
  // Every seat has had its try by now, so the instance is replaced as well.
  return abandon(run, attempt, error, ...(suspect ? [dismiss(attempt.instanceId)] : []));
}

function* begin(run: Run, seats: readonly SeatView[]): Steps<undefined> {
  const source = sourceOf(run);
  // A failure may be the host's, so each try goes to the next seat.
  const seat = seats[run.reseed.failures % seats.length];
  const place = seat && placeOf(seat);
  if (!source || !seat?.host || !place) {
    yield wait('reseeding', 'The reseed waits for a seat that is ready to restore.');
    return;
  }
  const revisions = [
    run.backupSummary.highest,
    run.record.status?.revision ?? 0,
    source.kind === 'import' ? Math.max(source.revision, source.copy?.highest ?? 0) : 0,
  ];
  const floor = Math.max(...revisions) + BUMP;
  const attempt = { ...place, token: run.seen.entropy, floor, source, instanceId: seat.host.id };
  const name =
    source.kind === 'backup' ? `backup ${source.backup.id}` : source.kind === 'import' ? source.name : 'nothing';
  yield act(`Seed generation ${run.replaced.number + 1} on ${seat.name} from ${name}.`, [RESEED], {
    edit: editReseed(run, (reseed) => Object.assign(reseed, { attempt })),
  });
}

/** What was staged never served a client, and the next attempt on that volume deletes it. */
export function abandon(run: Run, { seat, instanceId }: Attempt, why: string, ...edits: Edit[]): Action {
  return act(`Abandon the restore on ${seat}: ${why}.`, [RESEED], {
    edit: both(
      ...edits,
      giveJob(instanceId, undefined),
      editReseed(run, (reseed) => {
        Object.assign(reseed, { attempt: undefined, failures: reseed.failures + 1, lastFailure: why });
      }),
    ),
  });
}

function reject(run: Run, { source, instanceId }: Attempt, damage: string): Action {
  if (run.reseed.source || source.kind !== 'backup')
    return fail(run, 'source-damaged', `the source is damaged: ${damage}`);
  const text = `Backup ${source.backup.id} is damaged: ${damage}`;
  return act(`${text}. An older one is tried.`, [RESEED], {
    edit: both(
      giveJob(instanceId, undefined),
      editReseed(run, (reseed) => {
        reseed.attempt = undefined;
        reseed.rejected.push(source.backup.id);
        note(reseed, text);
      }),
    ),
  });
}
