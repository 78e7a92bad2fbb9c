import * as z from 'zod';
import { generationNameSchema, manifestSchema } from './backup.ts';
import { describeTooNew } from './data-versions.ts';
import { openGenerationSchema } from './generation.ts';
import { reachSchema, sourceSchema } from './source.ts';

// A job is long work on a seat's volume. It runs beside the assignment, never touches the member's own
// data, and is tried once: another try is another job.

const jobFields = { id: z.string(), seat: z.string(), volumeId: z.string() };

/** Publish all that the stopped member on the volume had committed, as a backup. */
const salvage = z.looseObject({
  kind: z.literal('salvage'),
  ...jobFields,
  generation: openGenerationSchema,
  /** The token of staged data that is still wanted. Any other is deleted, to make room. */
  keep: z.string().optional(),
  /** The member's data is known to differ from the majority's, and its backup is to say so. */
  differs: z.boolean().optional(),
  /** Apply the member's Raft log, up to this entry, to the newest backup and not to its own database. */
  replayTo: z.int().optional(),
});

/** Stage the data of a new generation's first member, and publish its first backup. */
const restore = z.looseObject({
  kind: z.literal('restore'),
  ...jobFields,
  address: z.string(),
  generation: generationNameSchema,
  floor: z.int(),
  source: sourceSchema,
  /** The quota with which the generation starts. Without one, etcd's default. */
  quotaBytes: z.number().optional(),
});

/** Delete these folders of data that was set aside. */
const discard = z.looseObject({ kind: z.literal('discard'), ...jobFields, folders: z.array(z.string()) });

export const jobSchema = z.discriminatedUnion('kind', [salvage, restore, discard]);
export type Job = z.infer<typeof jobSchema>;
export type SalvageJob = z.infer<typeof salvage>;
export type RestoreJob = z.infer<typeof restore>;

export const restoredSchema = reachSchema.extend({
  clusterId: z.string(),
  founderId: z.string(),
  /** The new generation's first backup. */
  backup: manifestSchema,
});
export type Restored = z.infer<typeof restoredSchema>;

/** Where a stopped member's Raft log ends. */
export const logEndSchema = z.looseObject({
  index: z.int(),
  term: z.int(),
  /** The last entry that the member knew to be committed. */
  commit: z.int(),
  /** Nothing shows that the log has lost entries at its end. */
  whole: z.boolean(),
  /** The last entry in the backup that the job published. */
  applied: z.int().optional(),
});
export type LogEnd = z.infer<typeof logEndSchema>;

export const jobStateSchema = z.discriminatedUnion('state', [
  z.looseObject({ id: z.string(), state: z.literal('running'), step: z.string().max(1000) }),
  z.looseObject({
    id: z.string(),
    state: z.literal('done'),
    restored: restoredSchema.optional(),
    log: logEndSchema.optional(),
  }),
  /** `damaged`: the data is at fault, so trying again would not help. */
  z.looseObject({
    id: z.string(),
    state: z.literal('failed'),
    error: z.string().max(1000),
    damaged: z.boolean(),
    /** The volume lacks room, which neither another instance nor another request would change. */
    noRoom: z.boolean().optional(),
    /** The source needs this minor version of etcd, and the job ran an earlier one. */
    needs: z.string().optional(),
    log: logEndSchema.optional(),
  }),
]);
export type JobState = z.infer<typeof jobStateSchema>;

/** The data is at fault, not the host or the network. */
export class DamageError extends Error {
  override name = 'DamageError';
}

export class NoRoomError extends Error {
  override name = 'NoRoomError';

  constructor(what: string) {
    super(`${what}. Deploy a larger volume.sizeGiB`);
  }
}

export class TooNewError extends Error {
  override name = 'TooNewError';
  readonly needs: string;

  constructor(needs: string, reader: string) {
    super(describeTooNew(needs, reader));
    this.needs = needs;
  }
}

export function failedForRoom(state: JobState | undefined): boolean {
  return state?.state === 'failed' && state.noRoom === true;
}
