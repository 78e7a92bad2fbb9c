import { copyFileSync, globSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { expect } from 'vitest';
import { salvage } from '../../lib/restore/salvage.ts';
import { overwriteAt } from '../support/damage.ts';
import { GENERATION } from '../support/lone-etcd.ts';
import { openLone, valuesOf } from './support.ts';

const JOB = { kind: 'salvage', id: '', seat: 'seat', volumeId: '', generation: GENERATION };

/** A stopped member whose database has `early`, and whose write-ahead log has `late` too. */
export async function laggingMember({ tools = undefined, salvageTools = tools } = {}) {
  const { lone, client, catalog } = await openLone({ tools });
  const database = join(lone.folder, 'etcd/member/snap/db');
  await client.put('early').value('1');
  // A snapshot makes etcd commit its database.
  await lone.backUp(catalog);
  copyFileSync(database, `${lone.folder}/old-db`);
  await client.put('late').value('2');
  await setTimeout(200);
  lone.process.kill('SIGTERM');
  await lone.exited;
  copyFileSync(`${lone.folder}/old-db`, database);
  const spoil = (pattern) => {
    for (const path of globSync(join(lone.folder, 'etcd/member', pattern)))
      overwriteAt(path, 0, Buffer.alloc(16_384, 'x'));
  };
  const context = { ...lone.jobContext(lone.folder), tools: salvageTools ?? lone.tools };
  const read = (job = {}) => salvage(lone.settings, catalog, context, { ...JOB, ...job });
  const salvaged = async (job?) => {
    const { log } = await read(job);
    const backup = (await catalog.manifests()).find(({ survivor }) => survivor === 'seat');
    expect(backup.raftIndex).toBe(log.applied);
    return lone.restored(catalog, { kind: 'backup', backup }, valuesOf);
  };
  return { catalog, database, spoil, read, salvaged };
}
