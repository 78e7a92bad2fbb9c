import type { Admin } from './admin-client.ts';
import { EXIT } from './exit-codes.ts';
import { formatList, formatSize } from './format.ts';
import { type Named, nextCommand } from './on-cluster.ts';
import { note, print } from './output.ts';

type Output = Named<{ readonly json?: boolean }>;

export function unconfirmed(line: string): void {
  note(`warning: ${line}`);
  process.exitCode = EXIT.unconfirmed;
}

export async function showPlan(admin: Admin, { json }: Output): Promise<void> {
  const { plan } = await admin('plan');
  const { actions, waits, paused, observedAt } = plan;
  const parts = [
    formatList(paused ? 'If it were not paused, the controller would:' : 'The controller is about to:', actions),
    formatList(paused ? 'It would wait for:' : 'It waits for:', waits),
  ].filter(Boolean);
  const idle = `The controller ${paused ? 'is paused, and would have' : 'has'} nothing to do.`;
  print(json, plan, parts.join('\n\n') || idle);
  if (!plan.fresh) unconfirmed(`The controller did not answer. This is its plan of ${observedAt}.`);
}

export async function replace(
  admin: Admin,
  seat: string,
  { json, cancel, ...where }: Output & { cancel?: boolean },
): Promise<void> {
  const reply = await admin('replace', { seat, cancel });
  const outcome = cancel
    ? `The request to replace ${seat} is taken back.`
    : `${seat} is to be replaced. To follow that, run: ${nextCommand('status --watch', where)}`;
  print(json, reply, [outcome, ...reply.notes.map((it) => `Note: ${it}`)].join('\n'));
}

export async function evacuate(
  admin: Admin,
  zone: string,
  { json, cancel, ...where }: Output & { cancel?: boolean },
): Promise<void> {
  const reply = await admin('evacuate', { zone, cancel });
  const outcome = cancel
    ? `${zone} may have seats again.`
    : `Every seat is to leave ${zone}, and none is created there until you cancel. To follow that, run: ${nextCommand('status --watch', where)}`;
  print(json, reply, [outcome, ...reply.notes.map((it) => `Note: ${it}`)].join('\n'));
}

export async function pause(admin: Admin, { json, reason, ...where }: Output & { reason?: string }): Promise<void> {
  const reply = await admin('pause', { reason });
  const done = `The controller is paused since ${reply.paused.at}. Backups go on. To end that, run: ${nextCommand('resume', where)}`;
  print(json, reply, reply.confirmed ? done : 'The pause is stored.');
  if (!reply.confirmed)
    unconfirmed(
      `The controller has not paused yet. It may be down, or finishing a reseed. See: ${nextCommand('status', where)}`,
    );
}

export async function resume(admin: Admin, { json, ...where }: Output): Promise<void> {
  const reply = await admin('resume');
  print(json, reply, reply.confirmed ? 'The controller has resumed.' : 'The end of the pause is stored.');
  if (!reply.confirmed)
    unconfirmed(`The controller has not resumed yet. It may be down. See: ${nextCommand('status', where)}`);
}

export async function skipBackup(admin: Admin, operation: string, { json }: Output): Promise<void> {
  print(json, await admin('skip-backup', { operation }), `${operation} goes on without its backup.`);
}

export async function discard(
  admin: Admin,
  seat: string | undefined,
  { json, confirm, ...where }: Output & { confirm?: string },
): Promise<void> {
  const { discard: reply } = await admin('discard', { seat, confirm });
  const { state, setAside, notes } = reply;
  const items = setAside.map(
    ({ seat: name, folders, bytes }) =>
      `${name}${bytes === undefined ? '' : `, ${formatSize(bytes)}`}: ${folders.join(', ')}`,
  );
  const title = { preview: 'Set aside:', accepted: 'To be deleted:', done: 'Deleted:' }[state];
  const lines = [formatList(title, items) || 'Nothing is known to be set aside.', ...notes.map((it) => `Note: ${it}`)];
  if (state === 'preview' && items.length > 0)
    lines.push(`Nothing was changed. To delete it for good, run it with --confirm ${where.cluster}`);
  print(json, reply, lines.join('\n'));
  if (state === 'accepted')
    unconfirmed(`The request stands, and the data has not been deleted yet. See: ${nextCommand('status', where)}`);
}
