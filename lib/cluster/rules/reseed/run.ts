import type { BackupSummary } from '../../model/backup.ts';
import type { OpenGeneration } from '../../model/generation.ts';
import type { ClusterRecord } from '../../model/record.ts';
import { isReplacing, type Reseed } from '../../model/reseed.ts';
import { type Action, act, type Edit } from '../../steps.ts';
import type { FullView } from '../../view/view.ts';

/** The view of a reseed that is under way, with the bucket in sight. */
export interface Run extends FullView {
  readonly reseed: Reseed;
  readonly replaced: OpenGeneration;
  readonly backupSummary: BackupSummary;
}

/** Claimed by whatever moves a reseed on as a whole. */
export const RESEED = 'reseed';

/** After so many failed restores, a reseed gives up if it still can, and otherwise slows down and says so. */
export const TRIALS = 3;

/** It does nothing to a record that has another reseed by then, or none. */
export function editReseed({ reseed: { id } }: Run, change: (reseed: Reseed, record: ClusterRecord) => void): Edit {
  return (record) => {
    if (record.reseed?.id === id) change(record.reseed, record);
  };
}

export function note(reseed: Reseed, text: string): void {
  if (!reseed.notes.includes(text)) reseed.notes.push(text);
}

export function newReseed(id: string, replaces: number): Reseed {
  const lists = { rejected: [], volumes: {}, outOfReach: [], notes: [] };
  return { id, replaces, forced: false, unfenced: false, phase: 'choosing', failures: 0, ...lists };
}

type FailureCode =
  | 'no-source'
  | 'source-damaged'
  | 'source-too-new'
  | 'backup-failed'
  | 'restore-failed'
  | 'over-quota'
  | 'no-seat'
  | 'unfenced';

/** A generation that is fenced already cannot come back, so it then gets its own latest state again. */
export function fail(run: Run, code: FailureCode, why: string): Action {
  const fenced = isReplacing(run.record);
  const error = `${why}. ${fenced ? `Generation ${run.replaced.number} was fenced already` : 'The cluster was not touched'}`;
  return act(`Give up reseed ${run.reseed.id}: ${error}.`, [RESEED], {
    edit: editReseed(run, (reseed, record) => {
      const { id, forced } = reseed;
      record.lastReseed = { id, forced, at: new Date(run.now).toISOString(), outcome: 'failed', code, error };
      record.jobs = {};
      const volumes = Object.fromEntries(
        Object.entries(reseed.volumes).map(([volume, state]) => [volume, state === 'waived' ? 'stuck' : state]),
      );
      const latest = { id: `after-${id}`, forced: false, source: undefined, attempt: undefined, failures: 0 };
      record.reseed = fenced ? { ...reseed, ...latest, volumes, phase: 'fencing' } : undefined;
    }),
  });
}
