import * as z from 'zod';
import { softwareSchema } from './software.ts';
import { tolerantTable } from './tolerant.ts';

/** At most one operation of each kind is under way. */
export const OPERATION_KINDS = [
  'reseed',
  'removal',
  'scale-to-zero',
  'rollout',
  'defragmentation',
  'space-reclaim',
  'corruption-check',
  'evacuation',
  'discard',
  'trust',
  'downgrade',
] as const;
export type OperationKind = (typeof OPERATION_KINDS)[number];

/** What an operation has asked of the backup function, and the result. */
const backupRequestSchema = z.looseObject({
  id: z.string(),
  reason: z.string(),
  /** It asks for a comparison of the members' data instead of a snapshot. */
  compare: z.boolean().optional(),
  attempt: z.int(),
  state: z.enum(['pending', 'done', 'failed']),
  /** Why the last attempt failed. */
  error: z.string().optional(),
});
export type BackupRequest = z.infer<typeof backupRequestSchema>;

/** The one member that a rolling operation has changed and has yet to verify. */
const stepSchema = z.looseObject({
  seat: z.string(),
  memberId: z.string(),
  at: z.number(),
  /** `down`: the gate counts the member as down, even while it answers. `replace`: a new seat is to take over. */
  effect: z.enum(['down', 'replace']),
  /** What the member ran, and the size of its database file, before the step. */
  from: softwareSchema.optional(),
  dbSize: z.number().optional(),
});
export type Step = z.infer<typeof stepSchema>;

const operationSchema = z.looseObject({
  id: z.string(),
  startedAt: z.number(),
  /** What it is meant to achieve. If that changes, the operation ends and another begins. */
  goal: z.string(),
  backup: backupRequestSchema.optional(),
  step: stepSchema.optional(),
  /** The step that failed. No further step is taken. */
  halted: stepSchema.extend({ why: z.string() }).optional(),
  /** What a rollout installs. */
  to: softwareSchema.optional(),
  /** No seat is created in these zones. */
  closedZones: z.array(z.string()).optional(),
});
export type Operation = z.infer<typeof operationSchema>;
export type Operations = Partial<Record<OperationKind, Operation>>;

export const operationsSchema: z.ZodType<Operations> = tolerantTable(operationSchema, z.enum(OPERATION_KINDS));

export function rowsOf(operations: Operations): [OperationKind, Operation][] {
  return Object.entries(operations) as [OperationKind, Operation][];
}

/** The seats on which some operation has this effect. */
export function seatsUnder(operations: Operations, effect: Step['effect']): string[] {
  return Object.values(operations).flatMap(({ step }) => (step?.effect === effect ? step.seat : []));
}

export function phaseOf({ halted, step, backup }: Operation): string {
  if (halted) return 'halted';
  if (step) return 'verifying';
  if (backup?.state === 'failed') return 'backup-failed';
  return backup?.state === 'pending' ? 'backing-up' : 'running';
}
