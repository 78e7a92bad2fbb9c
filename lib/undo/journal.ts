import * as z from 'zod';
import { checkConfirmation } from '../admin/confirmation.ts';
import type { Catalog } from '../backup/catalog.ts';
import type { Manifest } from '../cluster/model/backup.ts';
import type { Settings } from '../cluster/model/settings.ts';
import { parseJson } from '../common/parse.ts';
import type { Clock } from '../common/runtime.ts';
import type { Store } from '../controller/ports.ts';
import type { JournalPayload, UndoReply } from './api.ts';
import { openReceipts } from './receipts.ts';

// A restore that was cut short goes on against the backup that it began with, so that one command undoes all of it.
// For that, each run leaves a note in the bucket before its first write, and one after its last.

export interface JournalPorts {
  readonly store: Pick<Store, 'readRecord'>;
  readonly catalog: Catalog;
  backUp(reason?: string): Promise<Manifest>;
  readonly clock: Clock;
}

/** Later than this, too much may have changed since that backup, and a run starts afresh. */
const RESUMABLE_MS = 3_600_000;
const HOUR = 3_600_000;

/** `unfinished` is the ID of the run's backup, until the run has ended. */
const noteSchema = z.looseObject({ format: z.literal(1), order: z.string(), unfinished: z.string().optional() });

export async function serveJournal(
  { cluster, backup: { retention }, timers }: Settings,
  ports: JournalPorts,
  payload: JournalPayload,
): Promise<UndoReply<JournalPayload['action']>> {
  checkConfirmation(payload.confirm, cluster);
  const { objects } = ports.catalog;
  const stem = ports.catalog.keyIn('uploads', `restore-${payload.prefix}-`);
  const last = (await objects.list(stem)).at(-1)?.key;
  if (payload.action === 'restore-note') {
    const number = Number.parseInt(last?.slice(stem.length) ?? '0', 10) + 1;
    const note = { format: 1, order: payload.order, unfinished: payload.unfinished };
    await objects.put(`${stem}${`${number}`.padStart(8, '0')}.json`, Buffer.from(JSON.stringify(note)));
    return { noted: true };
  }
  const text = last && (await objects.get(last))?.toString();
  const note = text ? parseJson(noteSchema, text, `${last}`) : undefined;
  const earlier = note?.order === payload.order && note.unfinished && (await findResumable(ports, note.unfinished));
  const backup = earlier || (await ports.backUp('before a restore'));
  await openReceipts(ports.catalog, { prefix: payload.prefix, backup: backup.id });
  // Retention keeps the backup and its log for the first of these, and the receipts for the second.
  const until = Date.parse(backup.takenAt) + Math.min(retention.recentHours * HOUR, timers.leftovers);
  return { backup, resumed: Boolean(earlier), undoUntil: new Date(until).toISOString() };
}

async function findResumable({ store, catalog, clock }: JournalPorts, id: string): Promise<Manifest | undefined> {
  const [record, backups] = await Promise.all([store.readRecord(), catalog.manifests()]);
  return backups.find(
    (backup) =>
      backup.id === id &&
      !backup.damage &&
      backup.generation.token === record?.generation?.token &&
      clock.now() - Date.parse(backup.takenAt) < RESUMABLE_MS,
  );
}
