import * as z from 'zod';
import { BACKUP_ID } from '../backup/catalog.ts';
import { manifestSchema } from '../cluster/model/backup.ts';

// The steps of `restore --prefix`. The CLI reads the past and drives them, so each is short and has a small payload.
// Admin cannot reach etcd, and passes those that need it on to the backup function.

const leaseId = z.string().regex(/^-?\d{1,19}$/);
const digest = z.string().regex(/^[0-9a-f]{32}$/);

const writeSchema = z.strictObject({
  key: z.base64().min(1),
  /** Without one, the key is deleted. */
  value: z.base64().optional(),
  lease: leaseId.optional(),
  /** The `mod_revision` that the key must still have; 0 if it must still be absent. */
  expected: z.int().nonnegative(),
});
export type Write = z.infer<typeof writeSchema>;

/** `done` includes a key that was found as the write would have left it, so that a write can be repeated. */
export const OUTCOMES = ['done', 'changed', 'lease-ended', 'too-large'] as const;
export type Outcome = (typeof OUTCOMES)[number];

/** `token` names the generation that the caller expects. */
const inspectPayload = z.strictObject({
  action: z.literal('restore-inspect'),
  token: z.string().optional(),
  leases: z.array(leaseId).default([]),
});
/** A restore is known by the digest of its prefix, and the ID of its backup. */
const restoreId = { prefix: digest, backup: z.string().regex(BACKUP_ID) };
const writePayload = z.strictObject({
  action: z.literal('restore-write'),
  ...restoreId,
  token: z.string(),
  writes: z.array(writeSchema).min(1),
  confirm: z.string(),
});
export const livePayloadSchema = z.discriminatedUnion('action', [inspectPayload, writePayload]);
export type LivePayload = z.output<typeof livePayloadSchema>;

/** Digests of the prefix, and of all that was asked for. */
const run = { prefix: digest, order: digest, confirm: z.string() };
const JOURNAL_PAYLOADS = [
  z.strictObject({ action: z.literal('restore-begin'), ...run }),
  z.strictObject({ action: z.literal('restore-note'), ...run, unfinished: z.string().max(64).optional() }),
] as const;
export type JournalPayload = z.output<(typeof JOURNAL_PAYLOADS)[number]>;

const receiptsPayload = z.strictObject({
  action: z.literal('restore-receipts'),
  ...restoreId,
  /** Asks for every write that was sent, and not only for those whose reply was lost. */
  all: z.boolean(),
  from: z.string().max(64).default(''),
});
export type ReceiptsPayload = z.output<typeof receiptsPayload>;
export type WritePayload = z.output<typeof writePayload>;

export const UNDO_PAYLOADS = [inspectPayload, writePayload, receiptsPayload, ...JOURNAL_PAYLOADS] as const;

/** Of the fullest member. Without `quotaBytes`, etcd has no quota. */
const spaceSchema = z.object({
  quotaBytes: z.number().optional(),
  sizeBytes: z.number(),
  inUseBytes: z.number(),
  alarmed: z.boolean(),
});
export type Space = z.infer<typeof spaceSchema>;

export const UNDO_REPLIES = {
  'restore-inspect': z.object({
    token: z.string(),
    revision: z.int(),
    space: spaceSchema,
    /** By then a write is in the change log, unless the shipper has stalled. */
    lossWindowMs: z.number(),
    /** Those of the leases asked about that etcd no longer has. */
    ended: z.array(leaseId),
  }),
  'restore-write': z.object({
    /** For the first so many writes. The caller sends the rest again. */
    outcomes: z.array(z.enum(OUTCOMES)),
    /** Of the transactions that etcd acknowledged. */
    revisions: z.array(z.int()),
    /** What stopped it. Of the writes that have no outcome, the first `unsure` may have been made. */
    failure: z.object({ error: z.string(), unsure: z.int() }).optional(),
  }),
  'restore-receipts': z.object({
    backup: manifestSchema,
    revisions: z.array(z.int()),
    /** The fingerprints of writes that may have been made. */
    unsure: z.array(z.string()),
    /** The `from` of the next page. */
    next: z.string().optional(),
  }),
  'restore-begin': z.object({ backup: manifestSchema, resumed: z.boolean(), undoUntil: z.iso.datetime() }),
  'restore-note': z.object({ noted: z.literal(true) }),
};
export type UndoAction = keyof typeof UNDO_REPLIES;
export type UndoReply<A extends UndoAction> = z.output<(typeof UNDO_REPLIES)[A]>;
