import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { findDamage } from '../../lib/restore/member-files.ts';
import { encodeMessage, encodeRecords, RECORD } from '../../lib/restore/wal.ts';
import { scratch } from '../support/scratch.ts';

// etcd 3.7 opens its log at the last committed snapshot that the log records, and exits if no file begins by then.

/** A member with no database, whose only log file has the entries 101 to 110, of which 108 are committed. */
function damageWith(snapshots: number[]) {
  const member = scratch();
  const records: [number, Buffer][] = [[RECORD.metadata, encodeMessage(1, 1)]];
  for (let index = 101; index <= 110; index += 1) records.push([RECORD.entry, encodeMessage(0, 2, index)]);
  for (const index of snapshots) records.push([RECORD.snapshot, encodeMessage(index, 2)]);
  records.push([RECORD.state, encodeMessage(2, 0, 108)]);
  mkdirSync(join(member, 'wal'));
  const name = `${[1, 101].map((it) => it.toString(16).padStart(16, '0')).join('-')}.wal`;
  writeFileSync(join(member, 'wal', name), Buffer.concat([...encodeRecords(records, 0)]));
  return findDamage(member, '3.7.4', new AbortController().signal);
}

test.each([
  ['no snapshot', []],
  ['a snapshot from before its start', [90]],
  ['a snapshot that is not committed', [110]],
])('on etcd 3.7, a purged log with %s is damage', async (_, snapshots) => {
  expect(await damageWith(snapshots)).toMatch(/log begins after entry 100, and no snapshot that it records leads/);
});

test('with a snapshot in it, the log passes without a .snap file, and the database is judged next', async () => {
  expect(await damageWith([90, 105])).toBe('its database ends at entry 0, and its snapshot is of entry 105');
});
