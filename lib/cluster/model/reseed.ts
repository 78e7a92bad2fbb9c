import * as z from 'zod';
import { logEndSchema, restoredSchema } from './job.ts';
import { sourceSchema } from './source.ts';

/** What an operator has asked for. Without a source: the newest of the surviving volumes and the bucket. */
export const requestSchema = z.looseObject({
  format: z.literal(1),
  id: z.string(),
  /** It is void for any other generation, so no lost or restored record can make it count twice. */
  replaces: z.int(),
  at: z.number(),
  source: sourceSchema.optional(),
  unfenced: z.boolean(),
  /** The volumes that status named as unreadable when the request was made. Only these may be passed over. */
  passOver: z.array(z.string()).optional(),
  /** The payload's essence, by which admin knows a repeated invocation. */
  fingerprint: z.string(),
  earlierIds: z.array(z.string()),
  /** It has failed, and must not be taken up again by a record that has forgotten that. */
  closed: z.boolean().optional(),
});
export type Request = z.infer<typeof requestSchema>;

/** One try at staging the new generation. Each has a token and a floor of its own. */
const attemptSchema = z.looseObject({
  token: z.string(),
  floor: z.int(),
  source: sourceSchema,
  seat: z.string(),
  instanceId: z.string(),
  volumeId: z.string(),
  address: z.string(),
  restored: restoredSchema.optional(),
});
export type Attempt = z.infer<typeof attemptSchema>;

/** A surviving volume's Raft log. `applied` counts only a backup whose data is not known to differ. */
const readLogSchema = logEndSchema.extend({
  memberId: z.string().optional(),
  /** The database beside it is damaged. */
  damaged: z.boolean().optional(),
  /** An operator has asked to go on without the volume, so applying the log gets one try. */
  waived: z.boolean().optional(),
  /** It has been chosen to be applied to a backup, up to this entry. */
  replayTo: z.int().optional(),
});
export type ReadLog = z.infer<typeof readLogSchema>;

/**
 * `choosing` and `verifying` leave the old generation alone. `fencing` ends it, and backs up what its
 * volumes hold. In `restoring` it has no members left.
 */
export const reseedSchema = z.looseObject({
  id: z.string(),
  forced: z.boolean(),
  replaces: z.int(),
  source: sourceSchema.optional(),
  unfenced: z.boolean(),
  phase: z.enum(['choosing', 'verifying', 'fencing', 'restoring']),
  attempt: attemptSchema.optional(),
  failures: z.int(),
  lastFailure: z.string().optional(),
  /** Backups that were found damaged. */
  rejected: z.array(z.string()),
  /** By ID, what came of reading the old volumes. `waived`: an operator has asked again since it was `stuck`. */
  volumes: z.record(z.string(), z.enum(['read', 'damaged', 'stuck', 'waived'])),
  /** The seats whose volumes were known to differ from the majority's. */
  differing: z.array(z.string()).optional(),
  /** By volume ID. An agent of the first release reports none. */
  logs: z.record(z.string(), readLogSchema).optional(),
  /** After damage: the entry to which the logs lead, and whether they were a majority's. */
  logGoal: z.looseObject({ index: z.int(), complete: z.boolean() }).optional(),
  /** Instances that could not be fenced. */
  outOfReach: z.array(z.string()),
  /** What was damaged or passed over on the way. */
  notes: z.array(z.string()),
});
export type Reseed = z.infer<typeof reseedSchema>;

const endingFields = { id: z.string(), forced: z.boolean(), at: z.iso.datetime() };

export const endingSchema = z.discriminatedUnion('outcome', [
  z.looseObject({ ...endingFields, outcome: z.literal('failed'), error: z.string(), code: z.string().optional() }),
  z.looseObject({
    ...endingFields,
    outcome: z.literal('done'),
    generation: z.int(),
    source: z.string(),
    /** The source's revision that was reached, in the source's own numbering. */
    revision: z.int(),
    lost: z.string(),
    notes: z.array(z.string()),
    outOfReach: z.array(z.string()),
  }),
]);
export type Ending = z.infer<typeof endingSchema>;

/** Whether the record's generation is being ended. There is no way back from that. */
export function isReplacing({ reseed }: { reseed?: Reseed }): boolean {
  return reseed?.phase === 'fencing' || reseed?.phase === 'restoring';
}

export function stuckVolumes({ reseed }: { reseed?: Reseed }): string[] {
  return Object.entries(reseed?.volumes ?? {}).flatMap(([id, state]) => (state === 'stuck' ? id : []));
}

export function reseedCommand(cluster: string, options = '--from latest'): string {
  return `etcd-warden reseed --cluster ${cluster} ${options} --confirm ${cluster}`;
}
