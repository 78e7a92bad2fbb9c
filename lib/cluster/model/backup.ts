import * as z from 'zod';
import { dataVersionsSchema } from './data-versions.ts';

export const generationNameSchema = z.looseObject({ number: z.int(), token: z.string() });

/** Users, roles and the switch make no revision, so only a snapshot carries them. */
const authSchema = z.looseObject({ enabled: z.boolean(), revision: z.int() });
export type Auth = z.infer<typeof authSchema>;

/** What makes a snapshot a backup. It is written only after the snapshot has been verified. */
export const manifestSchema = z.looseObject({
  format: z.literal(1),
  id: z.string(),
  /** Once it has opened, its IDs too: such a backup is as good a trace of it as its note. */
  generation: generationNameSchema,
  revision: z.int(),
  auth: authSchema,
  /** It holds no write that was made after this. */
  takenAt: z.iso.datetime(),
  bytes: z.int(),
  /** The file's last 32 bytes: the hash of all that comes before them. */
  sha256: z.string(),
  reason: z.string(),
  /** The release that wrote it. Not known for an initial seed. The first release's manifests have none of these three. */
  etcdVersion: z.string().optional(),
  ...dataVersionsSchema.shape,
  /** The seat whose volume it was read from, after its member had stopped. */
  survivor: z.string().optional(),
  /** That member's data was known to differ from the majority's. */
  differs: z.boolean().optional(),
  /** For a survivor: the last entry of the generation's Raft log that it holds. */
  raftIndex: z.int().optional(),
});
export type Manifest = z.infer<typeof manifestSchema>;

export const backupSchema = manifestSchema.extend({
  /** What a listing can tell: that the snapshot is missing, or has the wrong size. */
  damage: z.string().optional(),
  /** It is of another cluster of this name, and is used only when an operator names it. */
  foreign: z.boolean().optional(),
});
export type Backup = z.infer<typeof backupSchema>;

/** Clocks differ, so time only breaks a tie. */
export function newestFirst(a: Manifest, b: Manifest): number {
  return (
    b.generation.number - a.generation.number ||
    b.revision - a.revision ||
    b.auth.revision - a.auth.revision ||
    // Turning authentication off raises its revision, and turning it on does not.
    Number(b.auth.enabled) - Number(a.auth.enabled) ||
    Date.parse(b.takenAt) - Date.parse(a.takenAt)
  );
}

export function ofGeneration(backups: readonly Backup[], { token }: { token: string }): Backup[] {
  return backups.filter(({ generation }) => generation.token === token);
}

/** What a reseed needs to know of the bucket. */
export interface BackupSummary {
  /** Of the generations that opened, newest first, and then the foreign ones. */
  readonly backups: readonly Backup[];
  /** The highest revision of the present generation in any backup or log segment. */
  readonly end: number;
  /** The highest revision or floor of any generation. */
  readonly highest: number;
  /** The newest good backup of an earlier generation, and the revision to which its log leads. */
  readonly earlier: { readonly backup: Backup; readonly revision: number } | undefined;
}

/** The last comparison of the voters' keys and values. */
const comparisonSchema = z.looseObject({
  at: z.number(),
  clusterId: z.string(),
  members: z.array(z.string()),
  /** The ID of the last request of the controller's for one. */
  request: z.string().optional(),
  /** The members seemed to differ in revision. */
  suspected: z.boolean().optional(),
  /** Why the last try came to no verdict. The one before stands. */
  problem: z.string().optional(),
  /** The members that differ from a majority. */
  diverged: z.array(z.string()),
  /** They differ, and no majority agrees. */
  split: z.boolean(),
});
export type Comparison = z.infer<typeof comparisonSchema>;

/** No revision after this one had been acknowledged at that time. */
const sightingSchema = z.looseObject({ revision: z.int(), at: z.number() });
export type Sighting = z.infer<typeof sightingSchema>;

/** What the backup function last found the bucket able to restore of a generation. */
const restorableSchema = z.looseObject({
  token: z.string(),
  /** The revision to which the newest backup and sound segments lead. */
  reach: z.int(),
  /** The newest moment whose state is within that reach. */
  moment: sightingSchema.optional(),
  /** The cluster's revision at the last look. */
  seen: z.int().optional(),
  /** The oldest look at a new write that the log has not come to. */
  unshipped: sightingSchema.optional(),
  /** The log lacks that write and a later one, whether or not a snapshot holds them. */
  stopped: z.boolean().optional(),
});
export type RestorableState = z.infer<typeof restorableSchema>;

/** The backup function's item: its lease, and what came of its last run. */
export const backupStateSchema = z.looseObject({
  format: z.literal(1),
  stamp: z.string(),
  leasedUntil: z.number().optional(),
  newest: manifestSchema.optional(),
  /** The last of the controller's backup requests that it has served. */
  granted: z.looseObject({ id: z.string(), error: z.string().optional() }).optional(),
  problem: z.string().optional(),
  comparison: comparisonSchema.optional(),
  restorable: restorableSchema.optional(),
  /** A member that differs may have shipped the log that follows the newest backup, so another backup is owed. */
  logInDoubt: z.boolean().optional(),
  /** By member ID, why its snapshot failed verification where another member's passed. */
  damaged: z.record(z.string(), z.string()).optional(),
  /** No member's snapshot passed. */
  unverified: z.looseObject({ at: z.number(), clusterId: z.string(), problem: z.string() }).optional(),
});
export type BackupState = z.infer<typeof backupStateSchema>;
