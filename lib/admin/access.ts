import type * as z from 'zod';
import type { Action, payloadSchema, Reply } from './api.ts';

export type Payload = z.output<typeof payloadSchema>;
type ArgumentsOf<A extends Action> = Omit<Extract<Payload, { action: A }>, 'action'>;

export interface Access<Arguments = Record<string, unknown>, Answer = object> {
  /** Whether the read-only grant allows it. The reader's role can read the table, and neither a backup nor a secret. */
  readonly reader: boolean;
  /**
   * `always`: each call has an entry in the audit trail. It is for what changes something, or hands out data or a credential.
   * `once`: the same, but a command repeats the call to poll or to page, so its calls with the same kept arguments share an entry.
   * `never`: it changes nothing, and hands out neither.
   */
  readonly recorded: 'always' | 'once' | 'never';
  /** What an entry does with each argument. A secret, and a key or a value of etcd, is `left-out`. */
  readonly arguments: { readonly [K in keyof Arguments]-?: 'kept' | 'left-out' | ((value: Arguments[K]) => unknown) };
  /** What an entry keeps of the answer. With an `error`, the call counts as failed. */
  result?(answer: Answer): { readonly error?: string; readonly [name: string]: unknown };
}

/** Who may call each admin action, and what is recorded of it. A new action or argument does not compile until it is here. */
export const ACCESS: { readonly [A in Action]: Access<ArgumentsOf<A>, Reply<A>> } = {
  status: { reader: true, recorded: 'never', arguments: {} },
  plan: { reader: true, recorded: 'never', arguments: {} },
  history: { reader: true, recorded: 'never', arguments: { limit: 'kept', since: 'kept', until: 'kept' } },

  backups: { reader: false, recorded: 'never', arguments: {} },
  backup: { reader: false, recorded: 'always', arguments: {}, result: ({ backup }) => ({ backup: backup.id }) },
  download: {
    reader: false,
    recorded: 'always',
    arguments: { backup: 'kept' },
    result: ({ backup }) => ({ backup: backup.id }),
  },
  locate: { reader: false, recorded: 'never', arguments: { backup: 'kept', toRevision: 'kept', toTime: 'kept' } },
  'list-objects': { reader: false, recorded: 'never', arguments: { prefix: 'kept', startAfter: 'kept' } },
  'sign-objects': {
    reader: false,
    recorded: 'once',
    // These are keys of S3. A download can take thousands of the log's segments.
    arguments: { keys: (keys) => [...new Set(keys.map((key) => (key.endsWith('.db') ? key : key.split('/')[0])))] },
  },
  verify: {
    reader: false,
    recorded: 'once',
    arguments: { backup: 'kept', requestId: 'kept' },
    result: ({ verify }) => ({ drill: verify.state === 'done' ? verify.drill.outcome : verify.state }),
  },

  upload: { reader: false, recorded: 'always', arguments: { sha256: 'kept' } },
  reseed: {
    reader: false,
    recorded: 'always',
    arguments: {
      from: 'kept',
      toRevision: 'kept',
      toTime: 'kept',
      copiedBefore: 'kept',
      bareDb: 'kept',
      unfenced: 'kept',
      skipUnread: 'kept',
      dryRun: 'kept',
      confirm: 'kept',
      requestId: 'kept',
      file: (file) => file?.name,
    },
    result: ({ reseed: { state, requestId } }) => ({ state, requestId }),
  },

  replace: { reader: false, recorded: 'always', arguments: { seat: 'kept', cancel: 'kept' } },
  evacuate: { reader: false, recorded: 'always', arguments: { zone: 'kept', cancel: 'kept' } },
  pause: { reader: false, recorded: 'always', arguments: { reason: 'kept' } },
  resume: { reader: false, recorded: 'always', arguments: {} },
  'skip-backup': { reader: false, recorded: 'always', arguments: { operation: 'kept' } },
  discard: {
    reader: false,
    recorded: 'always',
    arguments: { seat: 'kept', confirm: 'kept' },
    result: ({ discard: { state } }) => ({ state }),
  },
  downgrade: {
    reader: false,
    recorded: 'always',
    arguments: { version: 'kept', confirm: 'kept' },
    result: ({ downgrade: { state, from } }) => ({ state, from }),
  },

  // A prefix and an order are digests, but that of a short prefix is easy to guess.
  'restore-inspect': { reader: false, recorded: 'never', arguments: { token: 'kept', leases: 'left-out' } },
  'restore-begin': {
    reader: false,
    recorded: 'always',
    arguments: { prefix: 'left-out', order: 'left-out', confirm: 'kept' },
    result: ({ backup }) => ({ backup: backup.id }),
  },
  'restore-note': {
    reader: false,
    recorded: 'always',
    arguments: { prefix: 'left-out', order: 'left-out', confirm: 'kept', unfinished: 'kept' },
  },
  'restore-write': {
    reader: false,
    recorded: 'once',
    arguments: { prefix: 'left-out', backup: 'kept', token: 'kept', writes: 'left-out', confirm: 'kept' },
    result: ({ failure }) => ({ error: failure?.error }),
  },
  'restore-receipts': {
    reader: false,
    recorded: 'never',
    arguments: { prefix: 'left-out', backup: 'kept', all: 'kept', from: 'kept' },
  },

  'auth-status': { reader: false, recorded: 'never', arguments: {} },
  'auth-enable': {
    reader: false,
    recorded: 'always',
    arguments: { force: 'kept', confirm: 'kept' },
    result: ({ changed }) => ({ changed }),
  },
  'auth-disable': {
    reader: false,
    recorded: 'always',
    arguments: { confirm: 'kept' },
    result: ({ changed }) => ({ changed }),
  },
  'auth-withdraw': {
    reader: false,
    recorded: 'always',
    arguments: { name: 'kept' },
    result: ({ problem }) => ({ problem }),
  },

  clients: { reader: true, recorded: 'never', arguments: {} },
  certify: {
    reader: false,
    recorded: 'always',
    arguments: {
      name: 'kept',
      request: 'left-out',
      days: 'kept',
      prefixes: 'kept',
      readOnly: 'kept',
      passwordHash: 'left-out',
    },
    result: ({ client: { serial, expiresAt } }) => ({ serial, expiresAt }),
  },
  revoke: {
    reader: false,
    recorded: 'always',
    arguments: { name: 'kept', serial: 'kept', force: 'kept' },
    result: ({ revoked, problems }) => ({ serials: revoked.map(({ serial }) => serial), problems }),
  },
  authorities: { reader: false, recorded: 'never', arguments: {} },
  rotate: {
    reader: false,
    recorded: 'always',
    arguments: { confirm: 'kept' },
    result: ({ state, authorities: { phase } }) => ({ state, phase }),
  },
  retire: {
    reader: false,
    recorded: 'always',
    arguments: { confirm: 'kept', force: 'kept' },
    result: ({ state, authorities: { phase, dependents } }) => ({ state, phase, dependents: dependents.length }),
  },
  forget: { reader: false, recorded: 'always', arguments: { name: 'kept', serial: 'kept' } },
};
