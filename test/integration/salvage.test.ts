import { readFileSync } from 'node:fs';
import { expect, test, vi } from 'vitest';
import { laggingMember } from './lagging-member.ts';

test('a survivor gives what only its write-ahead log holds, and its files are not changed', async () => {
  const { catalog, database, read, salvaged } = await laggingMember();
  const before = readFileSync(database);
  // A failure of S3 is no reason to settle for the database alone.
  vi.spyOn(catalog.objects, 'upload').mockRejectedValueOnce(new Error('SlowDown'));
  await expect(read()).rejects.toThrow('SlowDown');
  expect(await salvaged()).toEqual({ early: '1', late: '2' });
  expect(readFileSync(database).equals(before)).toBe(true);
});

test('a survivor with a damaged write-ahead log still gives its database', async () => {
  const { spoil, read, salvaged } = await laggingMember();
  spoil('wal/*.wal');
  expect(await salvaged()).toEqual({ early: '1' });
  expect((await read()).log.whole).toBe(false);
});

test('a survivor with a damaged database is called damaged, and its log is applied to a backup', async () => {
  const { spoil, read, salvaged } = await laggingMember();
  spoil('snap/db');
  const { log, damage } = await read();
  expect([damage, log.whole]).toEqual(['it is not an etcd database', true]);
  expect(await salvaged({ replayTo: log.index })).toEqual({ early: '1', late: '2' });
});
