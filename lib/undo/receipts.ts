import { hash } from 'node:crypto';
import * as z from 'zod';
import { checkConfirmation } from '../admin/confirmation.ts';
import type { Catalog } from '../backup/catalog.ts';
import type { Settings } from '../cluster/model/settings.ts';
import { parseJson } from '../common/parse.ts';
import { randomHex } from '../common/random.ts';
import type { Clock } from '../common/runtime.ts';
import type { ReceiptsPayload, UndoReply, Write, WritePayload } from './api.ts';

// etcd does not record who wrote. So admin notes in the bucket what each call is about to write, and afterwards the
// revisions that it made. That holds if the CLI is killed. A call with only the first note may have made any of its writes.

type RestoreId = Pick<ReceiptsPayload, 'prefix' | 'backup'>;

/** An answer has at most 6 MB, and one call's fingerprints take under 1 MB. */
const PAGE = 200_000;

const receiptSchema = z.looseObject({
  format: z.literal(1),
  revisions: z.array(z.int()),
  unsure: z.array(z.string()),
});

const stemOf = (catalog: Catalog, { prefix, backup }: RestoreId): string =>
  catalog.keyIn('uploads', `writes-${prefix}-${backup}-`);

export function fingerprintOf({ key, value, lease = '0' }: Omit<Write, 'expected'>): string {
  return hash('sha256', `${key} ${value ?? '-'} ${lease}`, 'base64').slice(0, 16);
}

function put(catalog: Catalog, key: string, revisions: number[], unsure: string[]): Promise<void> {
  return catalog.objects.put(key, Buffer.from(JSON.stringify({ format: 1, revisions, unsure })));
}

/** An empty receipt tells a restore that has written nothing from one that never was. */
export function openReceipts(catalog: Catalog, id: RestoreId): Promise<void> {
  return put(catalog, `${stemOf(catalog, id)}${randomHex()}.done.json`, [], []);
}

export async function writeWithReceipt(
  cluster: string,
  { catalog, askLive }: { catalog: Catalog; askLive(payload: WritePayload): Promise<unknown> },
  payload: WritePayload,
): Promise<UndoReply<'restore-write'>> {
  checkConfirmation(payload.confirm, cluster);
  const call = `${stemOf(catalog, payload)}${randomHex()}`;
  const sent = payload.writes.map(fingerprintOf);
  await put(catalog, `${call}.sent.json`, [], sent);
  const reply = (await askLive(payload)) as UndoReply<'restore-write'>;
  const { outcomes, revisions, failure } = reply;
  await put(catalog, `${call}.done.json`, revisions, sent.slice(outcomes.length).slice(0, failure?.unsure ?? 0));
  return reply;
}

export async function readReceipts(
  { timers }: Settings,
  { catalog, clock }: { catalog: Catalog; clock: Clock },
  payload: ReceiptsPayload,
): Promise<UndoReply<'restore-receipts'>> {
  const stem = stemOf(catalog, payload);
  const backup = (await catalog.manifests()).find(({ id }) => id === payload.backup);
  if (!backup) throw new Error(`There is no backup ${payload.backup}. An undo needs it, and it may have expired`);
  // Retention may have deleted some receipts and not others.
  if (clock.now() - Date.parse(backup.takenAt) > timers.leftovers)
    throw new Error(`It is too late to undo a restore of ${backup.takenAt}: the record of its writes has expired`);
  const names = new Set((await catalog.objects.list(stem)).map(({ key }) => key.slice(stem.length)));
  if (names.size === 0)
    throw new Error(`No restore of this prefix began with backup ${backup.id}. Give the command as it was printed`);

  let [revisions, unsure]: [number[], string[]] = [[], []];
  for (const name of names) {
    const isAnswered = name.endsWith('.sent.json') && names.has(name.replace('.sent.', '.done.'));
    if (name < payload.from || (isAnswered && !payload.all)) continue;
    if (revisions.length + unsure.length > PAGE) return { backup, revisions, unsure, next: name };
    const receipt = parseJson(receiptSchema, `${await catalog.objects.get(stem + name)}`, stem + name);
    [revisions, unsure] = [revisions.concat(receipt.revisions), unsure.concat(receipt.unsure)];
  }
  return { backup, revisions, unsure };
}
