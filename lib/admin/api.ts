import * as z from 'zod';
import { ACCESS_PAYLOADS, ACCESS_REPLIES } from '../access/api.ts';
import { accessSchema } from '../backup/database/contents.ts';
import { windowSchema } from '../backup/windows.ts';
import { CLIENT_PAYLOADS, CLIENT_REPLIES, expirySchema } from '../clients/api.ts';
import { backupSchema, manifestSchema } from '../cluster/model/backup.ts';
import { pauseSchema } from '../cluster/model/controls.ts';
import { copyStatusSchema } from '../cluster/model/copy.ts';
import { dataVersionsSchema } from '../cluster/model/data-versions.ts';
import { decisionSchema } from '../cluster/model/decision.ts';
import { drillSchema, drillStatusSchema } from '../cluster/model/drill.ts';
import { agedStatusSchema } from '../cluster/status/status.ts';
import { warningSchema } from '../cluster/status/warnings.ts';
import { UNDO_PAYLOADS, UNDO_REPLIES } from '../undo/api.ts';
import { entrySchema } from './audit-entry.ts';
import { HISTORY_LIMITS, MOST_SIGNED, STORED_KEY, STORED_PREFIX } from './limits.ts';
import { revocationStatusSchema } from './revocation-status.ts';

// What the admin function takes and gives. Every answer is `{ok: true, ...}` or `{ok: false, error}`.

const sha256 = z.string().regex(/^[0-9a-f]{64}$/);
const requestId = z
  .string()
  .regex(/^[\w.:-]{1,64}$/, 'a request ID has 1 to 64 letters, digits, dots, colons, hyphens or underscores')
  .optional();

/** Strict, because a misspelt `dryRun` or `toTime` that went unnoticed would reseed to the wrong state. */
const reseedPayload = z.strictObject({
  action: z.literal('reseed'),
  from: z.string().min(1).default('latest'),
  toRevision: z.int().positive().optional(),
  toTime: z.string().optional(),
  copiedBefore: z.string().optional(),
  bareDb: z.boolean().default(false),
  unfenced: z.boolean().default(false),
  skipUnread: z.boolean().optional(),
  dryRun: z.boolean().default(false),
  confirm: z.string().optional(),
  requestId,
  /** What the CLI has found in a local file. A preview goes by this, so that nothing needs to be uploaded for it. */
  file: z
    .object({
      name: z.string().max(200),
      revision: z.int(),
      liveBytes: z.int().optional(),
      access: accessSchema.optional(),
      versions: dataVersionsSchema.optional(),
    })
    .optional(),
});
export type ReseedPayload = z.output<typeof reseedPayload>;
export type ReseedInput = Omit<z.input<typeof reseedPayload>, 'action'>;

const PAYLOADS = [
  z.object({ action: z.literal('status') }),
  z.object({ action: z.literal('backup') }),
  z.object({ action: z.literal('backups') }),
  z.strictObject({ action: z.literal('download'), backup: z.string().default('latest') }),
  z.strictObject({
    action: z.literal('locate'),
    backup: z.string().max(64).optional(),
    toRevision: z.int().positive().optional(),
    toTime: z.string().optional(),
  }),
  z.strictObject({
    action: z.literal('list-objects'),
    prefix: z.string().max(200).regex(STORED_PREFIX, 'only generations/, snapshots/ and log/ can be listed'),
    startAfter: z.string().max(1024).optional(),
  }),
  z.strictObject({
    action: z.literal('sign-objects'),
    keys: z.array(z.string().max(200).regex(STORED_KEY, 'it is no part of a backup')).max(MOST_SIGNED),
  }),
  z.strictObject({ action: z.literal('upload'), sha256 }),
  z.strictObject({ action: z.literal('verify'), backup: z.string().min(1).max(200).default('latest'), requestId }),
  reseedPayload,
  z.strictObject({ action: z.literal('plan') }),
  z.strictObject({
    action: z.literal('history'),
    limit: z.int().min(1).max(HISTORY_LIMITS.most).default(HISTORY_LIMITS.usual),
    since: z.string().optional(),
    until: z.string().optional(),
  }),
  z.strictObject({ action: z.literal('replace'), seat: z.string().max(64), cancel: z.boolean().default(false) }),
  z.strictObject({ action: z.literal('evacuate'), zone: z.string().max(64), cancel: z.boolean().default(false) }),
  z.strictObject({
    action: z.literal('pause'),
    reason: z
      .string()
      .regex(/^.{1,200}$/, 'a reason is one line of 1 to 200 characters')
      .optional(),
  }),
  z.strictObject({ action: z.literal('resume') }),
  z.strictObject({ action: z.literal('skip-backup'), operation: z.string().max(64) }),
  z.strictObject({
    action: z.literal('discard'),
    seat: z.string().max(64).optional(),
    confirm: z.string().max(64).optional(),
  }),
  z.strictObject({
    action: z.literal('downgrade'),
    version: z.string().regex(/^\d{1,4}\.\d{1,4}\.\d{1,4}$/, 'a version has three numbers, such as 3.6.14'),
    confirm: z.string().max(64).optional(),
  }),
  ...CLIENT_PAYLOADS,
  ...ACCESS_PAYLOADS,
  ...UNDO_PAYLOADS,
] as const;

export const payloadSchema = z.discriminatedUnion(
  'action',
  PAYLOADS,
  `the actions are ${PAYLOADS.map(({ shape }) => `"${shape.action.value}"`).join(', ')}`,
);

export const UPLOAD_SCHEME = 'upload:';

export const REPLIES = {
  status: z.object({
    status: agedStatusSchema.extend({
      certificates: z.array(expirySchema).optional(),
      ...drillStatusSchema.partial().shape,
      copy: copyStatusSchema.optional(),
      revocations: revocationStatusSchema.optional(),
      /** The first release sends none. */
      warnings: z.array(warningSchema).optional(),
    }),
  }),
  ...CLIENT_REPLIES,
  ...ACCESS_REPLIES,
  ...UNDO_REPLIES,
  backup: z.object({ backup: manifestSchema }),
  backups: z.object({ backups: z.array(backupSchema), windows: z.array(windowSchema) }),
  download: z.object({ backup: manifestSchema, url: z.url() }),
  /** Without a revision, the state is as far as the log is whole. */
  locate: z.object({ revision: z.int().optional(), bases: z.array(backupSchema).readonly() }),
  'list-objects': z.object({
    objects: z.array(z.object({ key: z.string(), bytes: z.int(), modifiedAt: z.number() })),
    truncated: z.boolean(),
  }),
  'sign-objects': z.object({ urls: z.array(z.url()) }),
  upload: z.object({ url: z.url(), from: z.string() }),
  /** `busy`: another drill is under way, and this one has not started. */
  verify: z.object({
    verify: z.discriminatedUnion('state', [
      z.object({ state: z.enum(['running', 'busy']), requestId: z.string(), step: z.string() }),
      z.object({ state: z.literal('done'), requestId: z.string(), drill: drillSchema }),
    ]),
  }),
  plan: z.object({
    plan: z.object({
      actions: z.array(z.string()),
      waits: z.array(z.string()),
      paused: pauseSchema.optional(),
      observedAt: z.iso.datetime(),
      /** It was made after it was asked for. */
      fresh: z.boolean(),
    }),
  }),
  /** `truncated`: the period has earlier decisions than these. The first release has no `calls`. */
  history: z.object({
    decisions: z.array(decisionSchema),
    truncated: z.boolean().optional(),
    calls: z.array(entrySchema).optional(),
    callsTruncated: z.boolean().optional(),
  }),
  replace: z.object({ replacing: z.array(z.string()), notes: z.array(z.string()) }),
  evacuate: z.object({ evacuating: z.array(z.string()), notes: z.array(z.string()) }),
  /** `confirmed`: the controller has said that it follows. The instruction is stored either way. */
  pause: z.object({ paused: pauseSchema, confirmed: z.boolean() }),
  resume: z.object({ confirmed: z.boolean() }),
  'skip-backup': z.object({ operation: z.string() }),
  /** `accepted`: the request is stored, and the folders have not been seen to go yet. */
  discard: z.object({
    discard: z.object({
      state: z.enum(['preview', 'accepted', 'done']),
      setAside: z.array(z.object({ seat: z.string(), folders: z.array(z.string()), bytes: z.number().optional() })),
      notes: z.array(z.string()),
    }),
  }),
  /** `accepted`: the request is stored, and the controller has not been seen to take it up. */
  downgrade: z.object({
    downgrade: z.object({
      state: z.enum(['preview', 'accepted', 'started', 'done']),
      from: z.string(),
      to: z.string(),
    }),
  }),
  reseed: z.object({
    reseed: z.discriminatedUnion('state', [
      z.object({
        state: z.enum(['preview', 'accepted']),
        requestId: z.string().optional(),
        /** The generation that it replaces. */
        replaces: z.int(),
        source: z.string(),
        lost: z.string(),
        notes: z.array(z.string()),
        /** Absent if etcd has no quota. */
        quotaBytes: z.number().optional(),
        /** What the source's keys take in a database, at the least. Absent if that is not known. */
        liveBytes: z.int().optional(),
      }),
      z.object({ state: z.literal('repeated'), requestId: z.string(), replaces: z.int(), notes: z.array(z.string()) }),
    ]),
  }),
};
export type Action = keyof typeof REPLIES;
export type Reply<A extends Action> = z.output<(typeof REPLIES)[A]>;
