import { findRestorable } from '../admin/restorable.ts';
import { describeWindow } from '../backup/windows.ts';
import type { Admin } from './admin-client.ts';
import { type SourceOptions, withSource } from './backup-source.ts';
import { formatSize, formatTable } from './format.ts';
import { adminOf } from './on-cluster.ts';
import { print, say, sayJson } from './output.ts';

export async function backUpNow(admin: Admin, { json }: { json?: boolean }): Promise<void> {
  const { backup } = await admin('backup');
  const { id, revision, bytes } = backup;
  print(json, backup, `Backup ${id} is published: revision ${revision}, ${formatSize(bytes)}.`);
}

export async function listBackups(options: SourceOptions & { json?: boolean }): Promise<void> {
  const { backups, windows } =
    options.from === undefined
      ? await (await adminOf(options))('backups')
      : await withSource(options, ({ catalog }) => findRestorable(catalog, undefined));
  if (options.json) return sayJson({ backups, windows });
  if (backups.length === 0) return say('There are no backups.');
  const rows = backups.map(({ id, generation, revision, takenAt, bytes, reason, damage, foreign, ...it }) => [
    ...[id, `${generation.number}${foreign ? ' (foreign)' : ''}`, `${revision}`, takenAt, formatSize(bytes)],
    it.etcdVersion ?? it.clusterVersion ?? 'unknown',
    damage ? `DAMAGED: ${damage}` : reason,
  ]);
  say(formatTable([['BACKUP', 'GENERATION', 'REVISION', 'TAKEN', 'SIZE', 'ETCD', 'REASON'], ...rows]));
  const stretches = windows
    .filter(({ fromTime, toTime }) => fromTime !== toTime)
    .map((it) => `  - ${describeWindow(it)}`);
  say(
    ['\nEach good backup can be restored, and so can any revision or time in these windows:', ...stretches].join('\n'),
  );
}
