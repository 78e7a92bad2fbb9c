import * as fs from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { compareVersions } from 'compare-versions';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { listen } from '../../../lib/sandbox/http.ts';
import { overwriteAt, PAGE, zeroPageWith } from '../../support/damage.ts';
import { base64, copy, damageIn, etcd, filesOf, fill, runsOn, withEtcd } from '../../support/member-files.ts';
import { scratch } from '../../support/scratch.ts';

// Real etcd is the judge: files are damaged exactly if it cannot start on them, take a write and read everything.

const KEYS = 120;
const root = fs.mkdtempSync(join(tmpdir(), 'member-files-'));

// `young` has no Raft snapshot, `aged` has several, and `long` has three files of log, of which it needs the last.
// `unbroken` has two files of log and no Raft snapshot, so it needs both.
beforeAll(async () => {
  await withEtcd(join(root, 'young'), async (call, put) => {
    await call('auth/role/add', { name: 'readers' });
    await call('auth/user/add', { name: 'alice', options: { no_password: true } });
    await call('auth/user/grant', { user: 'alice', role: 'readers' });
    // More fields than any other record of etcd's has.
    for (let number = 0; number < 20; number += 1)
      await call('auth/role/grant', { name: 'readers', perm: { permType: 'READ', key: base64(`key/${number}`) } });
    await fill(0, 20)(call, put);
  });
  copy(join(root, 'young'), join(root, 'aged'));
  await withEtcd(join(root, 'aged'), fill(20, KEYS), ['--snapshot-count=30']);
  copy(join(root, 'aged'), join(root, 'long'));
  const bulk = (transactions) => async (call, put) => {
    // A transaction that fails is in the log, and not in the database.
    const compare = [{ key: base64('absent'), target: 'VALUE', value: base64('x'.repeat(1_400_000)) }];
    for (let count = 0; count < transactions; count += 1)
      await call('kv/txn', { compare, success: [{ requestPut: { key: 'eA==' } }] });
    await fill(KEYS, KEYS + 40)(call, put);
  };
  await withEtcd(join(root, 'long'), bulk(93), ['--snapshot-count=30']);
  expect(filesOf(join(root, 'long')).wal).toHaveLength(3);
  copy(join(root, 'young'), join(root, 'unbroken'));
  await withEtcd(join(root, 'unbroken'), bulk(47));
  expect(filesOf(join(root, 'unbroken')).wal).toHaveLength(2);
}, 240_000);
afterAll(() => fs.rmSync(root, { recursive: true }));

const find = (path, text) => fs.readFileSync(path).indexOf(text);
const garbage = (length) => Buffer.alloc(length, 'garbage');
const removeAll = (paths) => paths.forEach((path) => void fs.rmSync(path));
const takeOldDatabase = (db) => fs.copyFileSync(filesOf(join(root, 'young')).db, db);
const asReceived = (snap) => snap.at(-1).replace(/[0-9a-f]{16}-([0-9a-f]{16}\.snap)$/, '$1.db');

/** Writes the start of a frame of so many bytes after the last record. */
function tear(path, length) {
  const bytes = fs.readFileSync(path);
  let end = 0;
  while (bytes.readUInt32LE(end) > 0) end += 8 + Math.ceil(bytes.readUInt32LE(end) / 8) * 8;
  const frame = Buffer.concat([Buffer.alloc(8), garbage(100)]);
  frame.writeUInt32LE(length);
  overwriteAt(path, end, frame);
  return end + frame.length;
}

const NEEDS_SNAP_FILES = compareVersions(etcd.version, '3.7.0') < 0;
const WITHOUT_SNAP_FILES = {
  'no .snap file, and a purged log': ['long', ({ wal, snap }) => removeAll([wal[0], wal[1], ...snap])],
  'damaged .snap files, and a purged log': [
    'long',
    ({ wal, snap }) => [removeAll(wal.slice(0, 2)), snap.map((path) => overwriteAt(path, 40, garbage(4)))],
  ],
};

const FATAL = {
  'a zeroed page of keys': ['aged', ({ db }) => zeroPageWith(db, 'value-60-')],
  'a zeroed page of buckets': ['aged', ({ db }) => zeroPageWith(db, 'members_removed')],
  'a key that does not decode': ['young', ({ db }) => replaceAll(db, '\n\x06key/10', '\xff\xffkey/10')],
  "a user's role that does not decode": ['young', ({ db }) => replaceAll(db, '\n\x07readers', '\xff\xffreaders')],
  'a member ID that is no number': ['young', ({ db }) => replaceAll(db, '8e9e05c52164694d{', 'not-a-number-now{')],
  'both meta pages overwritten': ['aged', ({ db }) => overwriteAt(db, 0, garbage(2 * PAGE))],
  'a database cut in half': ['aged', ({ db }) => fs.truncateSync(db, 12 * PAGE)],
  'a database of 100 bytes': ['young', ({ db }) => fs.truncateSync(db, 100)],
  'an emptied database behind a snapshot': ['aged', ({ db }) => fs.truncateSync(db, 0)],
  'a database older than the snapshot': ['aged', ({ db }) => takeOldDatabase(db)],
  'a damaged database from the leader': [
    'aged',
    ({ db, snap }) => [
      fs.renameSync(db, asReceived(snap)),
      takeOldDatabase(db),
      zeroPageWith(asReceived(snap), 'value-60-'),
    ],
  ],
  'a changed byte in the log': ['aged', ({ wal }) => overwriteAt(wal[0], find(wal[0], 'value-60-'), garbage(1))],
  'garbage over the start of the log': ['aged', ({ wal }) => overwriteAt(wal[0], 0, garbage(PAGE))],
  'zeros over the start of the log': ['young', ({ wal }) => overwriteAt(wal[0], 0, Buffer.alloc(PAGE))],
  'an emptied log': ['aged', ({ wal }) => fs.truncateSync(wal[0], 0)],
  'zeros in the midst of the log': [
    'aged',
    ({ wal }) => overwriteAt(wal[0], find(wal[0], 'value-60-'), Buffer.alloc(PAGE)),
  ],
  'a log that is cut off behind the database': [
    'aged',
    ({ wal }) => fs.truncateSync(wal[0], find(wal[0], 'value-60-')),
  ],
  'a log file missing between two': ['long', ({ wal }) => fs.rmSync(wal[1])],
  'the last log file missing': ['long', ({ wal }) => fs.rmSync(wal[2])],
  'an old log file that is cut off': ['long', ({ wal }) => fs.truncateSync(wal[0], 5_000_000)],
  'a purged log that no snapshot leads to': ['unbroken', ({ wal }) => fs.rmSync(wal[0])],
  ...(NEEDS_SNAP_FILES && WITHOUT_SNAP_FILES),
};

const HARMLESS = {
  ...(!NEEDS_SNAP_FILES && WITHOUT_SNAP_FILES),
  'an orderly stop': ['aged', () => undefined],
  'a torn last record': ['aged', ({ wal }) => tear(wal[0], 2000)],
  'a last record that the file ends in': ['aged', ({ wal }) => fs.truncateSync(wal[0], tear(wal[0], 2000))],
  'a purged log': ['long', ({ wal }) => removeAll(wal.slice(0, 2))],
  'a log file that is not needed, zeroed': ['long', ({ wal }) => overwriteAt(wal[0], 0, Buffer.alloc(PAGE))],
  'a damaged newest .snap file': ['aged', ({ snap }) => overwriteAt(snap.at(-1), 40, garbage(4))],
  'no .snap file, and the whole log': ['aged', ({ snap }) => removeAll(snap)],
  'a zeroed first meta page': ['aged', ({ db }) => overwriteAt(db, 0, Buffer.alloc(PAGE))],
  'a zeroed second meta page': ['aged', ({ db }) => overwriteAt(db, PAGE, Buffer.alloc(PAGE))],
  'garbage after the last page': ['aged', ({ db }) => fs.appendFileSync(db, garbage(PAGE))],
  'a changed value': ['aged', ({ db }) => replaceAll(db, 'value-60-', 'VALUE-60-')],
  'an emptied database, and the whole log': ['young', ({ db }) => fs.truncateSync(db, 0)],
  'a database from the leader that is not in place yet': [
    'aged',
    ({ db, snap }) => [fs.renameSync(db, asReceived(snap)), takeOldDatabase(db)],
  ],
  'the remains of a defragmentation and a transfer': [
    'aged',
    ({ db }) => [`${db}.tmp.1`, db.replace(/db$/, 'tmp1')].map((path) => fs.writeFileSync(path, garbage(PAGE))),
  ],
};

function replaceAll(path, from, to) {
  fs.writeFileSync(path, fs.readFileSync(path, 'latin1').replaceAll(from, to), 'latin1');
}

function copyOf(fixture) {
  const dir = join(scratch(), 'etcd');
  copy(join(root, fixture), dir);
  return dir;
}

test.each([
  ...Object.entries(FATAL).map(([name, kind]) => [`${name} is fatal to etcd, and is damage`, true, ...kind]),
  ...Object.entries(HARMLESS).map(([name, kind]) => [`${name} does not stop etcd, and is no damage`, false, ...kind]),
])('%s', async (_, fatal, fixture, spoil) => {
  const dir = copyOf(fixture);
  spoil(filesOf(dir));
  const before = await damageIn(dir);
  const runs = await runsOn(dir);
  // The agent sees the files only after etcd has had its try, in which it may change them.
  const after = await damageIn(dir);
  expect({ runs, before, after }).toEqual({
    runs: !fatal,
    before: fatal ? expect.any(String) : undefined,
    after: fatal ? expect.any(String) : undefined,
  });
});

test.each([
  ['a bad flag', ['--no-such-flag']],
  ['a limit on the size of files, as on a full disk', [], ['prlimit', '--fsize=4096']],
  ['too few file descriptors', [], ['prlimit', '--nofile=9']],
])('%s stops etcd, and is no damage', async (_, flags, launcher) => {
  const dir = copyOf('aged');
  expect(await runsOn(dir, flags, launcher)).toBe(false);
  expect(await damageIn(dir)).toBeUndefined();
  expect(await runsOn(dir)).toBe(true);
});

test('a port that is taken stops etcd, and is no damage', async () => {
  const [dir, squatter] = [copyOf('aged'), createServer()];
  const runs = await runsOn(dir, [`--listen-peer-urls=http://127.0.0.1:${await listen(squatter)}`]);
  squatter.close();
  expect([runs, await damageIn(dir)]).toEqual([false, undefined]);
});

test('a database that may not be written stops etcd, and is no damage', async () => {
  const dir = copyOf('aged');
  fs.chmodSync(filesOf(dir).db, 0o400);
  const asAnyUser = process.getuid() === 0 ? ['setpriv', '--bounding-set=-dac_override'] : [];
  expect([await runsOn(dir, [], asAnyUser), await damageIn(dir)]).toEqual([false, undefined]);
  fs.chmodSync(filesOf(dir).db, 0o600);
  expect(await runsOn(dir, [], asAnyUser)).toBe(true);
});

test('a file that cannot be read gives no verdict', async () => {
  const dir = copyOf('aged');
  const [log] = filesOf(dir).wal;
  // Permissions do not stop root, and a loop of links stops anybody.
  fs.rmSync(log);
  fs.symlinkSync(log, log);
  await expect(damageIn(dir)).rejects.toMatchObject({ code: 'ELOOP' });
});
