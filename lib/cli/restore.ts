import { checkConfirmation } from '../admin/confirmation.ts';
import { BACKUP_ID } from '../backup/catalog.ts';
import { word } from '../common/quote.ts';
import { systemClock } from '../common/system-clock.ts';
import type { Order } from '../undo/order.ts';
import { CutShortError, type Report, restorePrefix } from '../undo/restore-prefix.ts';
import { withSource } from './backup-source.ts';
import { bytesOf, showBytes } from './bytes.ts';
import { adminOf, type Named, nextCommand } from './on-cluster.ts';
import { note, say, sayJson } from './output.ts';
import { describeRestore, jsonOfRestore, warningsOf } from './restore-report.ts';

export type RestoreOptions = Named<{
  readonly prefix: string;
  readonly base64?: boolean;
  readonly toRevision?: number;
  readonly toTime?: string;
  readonly create: boolean;
  readonly overwrite?: boolean;
  readonly prune?: boolean;
  readonly undo?: string;
  readonly includeUnsure?: boolean;
  readonly confirm?: string;
  readonly json?: boolean;
}>;

export async function restore(options: RestoreOptions): Promise<void> {
  const { cluster = '', toRevision, toTime, create, undo, includeUnsure, confirm, json } = options;
  const { overwrite = undo !== undefined, prune = undo !== undefined } = options;
  const prefix = bytesOf(options.prefix, options);
  // An unset variable in a script must not come to mean every key.
  if (prefix.length === 0) throw new Error('The prefix is empty. To restore all keys, use "etcd-warden reseed".');
  if (undo !== undefined && !BACKUP_ID.test(undo))
    throw new Error(`${word(undo)} is not a backup's ID. Give the command that the restore printed.`);
  if (includeUnsure && undo === undefined) throw new Error('--include-unsure goes with --undo.');
  if (toRevision === undefined && toTime === undefined && undo === undefined)
    throw new Error('Give the moment, with --to-time or --to-revision. "etcd-warden backup changes" helps to find it.');
  if (!create && !overwrite && !prune) throw new Error('With --no-create, give --overwrite or --prune.');
  const admin = await adminOf(options);
  checkConfirmation(confirm, cluster);

  const commandOf = (order: Order): string => nextCommand(`restore ${flagsOf(order)} --confirm ${cluster}`, options);
  let again = '';
  const announce = (outlook: Report): void => {
    const { order, run } = outlook;
    if (!run) return;
    again = commandOf(order);
    const { id, revision } = run.backup;
    // A kill leaves no time to say this later.
    (json ? note : say)(
      [
        run.resumed
          ? `Going on with a restore that was cut short. Its backup is ${id}, at revision ${revision}.`
          : `Backup ${id} has the state before, at revision ${revision}.`,
        ...warningsOf(outlook).map((it) => `${it}.`),
        `To undo this restore, finished or not, until ${run.undoUntil}:\n  ${commandOf(run.undo)}`,
        `To go on, if it is cut short:\n  ${again}\n`,
      ].join('\n'),
    );
  };
  const flags = { prefix, create, overwrite, delete: prune, undoes: undo, includeUnsure };
  const report = await withSource(options, (past) =>
    restorePrefix({ admin, past, clock: systemClock, announce }, { ...flags, moment: { toRevision, toTime }, confirm }),
  ).catch((error: unknown) => {
    if (!(error instanceof CutShortError) || !again) throw error;
    throw new Error(`The restore was cut short: ${error.message}. The commands above undo it, or go on with it.`);
  });

  const commands = { confirm: commandOf(report.order), undo: report.run && commandOf(report.run.undo) };
  if (json) sayJson(jsonOfRestore(report, commands));
  else say(describeRestore(report, commands));
}

/** A time is given as its revision, since an age would name another moment by the time that it is run. */
function flagsOf({ prefix, revision, create, overwrite, delete: prune, undoes, includeUnsure }: Order): string {
  const text = prefix.toString();
  const isPlain = showBytes(prefix) === text && !/^-|\ufffd/.test(text);
  const what = undoes
    ? [`--undo ${undoes}`, includeUnsure && '--include-unsure']
    : [`--to-revision ${revision}`, overwrite && '--overwrite', prune && '--prune', !create && '--no-create'];
  return [isPlain ? `--prefix ${word(text)}` : `--prefix ${word(prefix.toString('base64'))} --base64`, ...what]
    .filter(Boolean)
    .join(' ');
}
