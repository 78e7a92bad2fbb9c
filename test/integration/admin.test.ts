import { expect, test } from 'vitest';
import { answer } from '../../lib/admin/admin.ts';
import { parseTime } from '../../lib/admin/time.ts';
import { emptyRecord } from '../../lib/cluster/model/record.ts';
import { parseSettings } from '../../lib/cluster/model/settings.ts';
import { unobservedStatus } from '../../lib/cluster/status/status.ts';
import { randomHex } from '../../lib/common/random.ts';
import { MemoryTable } from '../simulation/memory.ts';
import { SETTINGS } from '../support/settings.ts';
import { MINUTE, Story } from './story.ts';

const settings = parseSettings(JSON.stringify(SETTINGS));
const NOON = Date.UTC(2030, 5, 15, 12);

test.each([
  ['2030-06-15T11:30:00Z', 30],
  ['2030-06-15t11:30z', 30],
  [' 2030-06-15 11:30:00 UTC ', 30],
  ['2030-06-15T13:30:00+02:00', 30],
  ['2030-06-15T17:00:00+0530', 30],
  ['2030-06-15T04:30:00-07', 30],
  ['2030-06-15T11:29:30,000000000+00:00', 30.5],
  ['10m ago', 10],
  ['90 seconds ago', 1.5],
  ['1h30m ago', 90],
  ['1.5 Hours ago', 90],
  ['2d ago', 2880],
])('the time "%s" is %d minutes before noon', (text, minutes) => {
  expect(parseTime(text, NOON)).toBe(NOON - minutes * MINUTE);
});

test.each([
  ['2030-06-15T11:30:00', /ambiguous: it has no zone/],
  ['2030-06-15', /ambiguous: it has no time of day/],
  ['01/02/2030 10:00', /ambiguous/],
  ['11:30', /ambiguous/],
  ['2030-06-15 11:30 CST', /ambiguous/],
  ['10m', /ambiguous/],
  ['1900000000', /ambiguous/],
  ['1M ago', /ambiguous: the units/],
  ['yesterday', /ambiguous/],
  ['', /not a time/],
  ['2030-02-30T00:00:00Z', /does not exist/],
  ['2030-06-15T12:00:01Z', /in the future/],
])('the time "%s" is refused', (text, cause) => {
  expect(() => parseTime(text, NOON)).toThrow(cause);
});

/** Backups at minutes 0 and 3, and a revision a minute: 2 to 4 in one segment, then 5 and 6 in one each. */
async function openAdmin() {
  const story = await Story.begin();
  const start = story.now;
  const first = await story.backUp();
  await story.write(MINUTE, MINUTE, MINUTE);
  const second = await story.backUp();
  await story.write(MINUTE);
  await story.write(MINUTE);
  story.now += 5 * MINUTE;

  const table = new MemoryTable('test');
  const observe = (changes = {}, status = {}) => {
    const seen = {
      generation: story.generation.number,
      quorum: 'held',
      revision: story.revision,
      observedAt: new Date(story.now - MINUTE).toISOString(),
    };
    const generation = { ...story.generation, state: 'open' };
    table.items.set(
      'record',
      JSON.stringify({
        ...emptyRecord('test'),
        generation,
        status: { ...unobservedStatus('test', 3), ...seen, ...status },
        ...changes,
      }),
    );
  };
  observe();
  const sleep = async (ms) => {
    story.now += ms;
  };
  const ports = {
    store: table.store,
    catalog: story.catalog,
    clock: { now: () => story.now, sleep },
    random: randomHex,
  };
  const reseed = (fields) => answer(settings, ports, { action: 'reseed', ...fields });
  const at = (minutes) => new Date(start + minutes * MINUTE).toISOString();
  const stored = async () => (await table.store.readInbox()).request;
  const chosen = async (fields) => {
    const reply = await reseed({ ...fields, confirm: 'test', requestId: randomHex() });
    return reply.ok ? [(await stored()).source.backup.id, (await stored()).source.toRevision] : reply.error;
  };
  return { story, table, ports, first, second, observe, reseed, at, stored, chosen };
}

test("another cluster's backups, with the same revisions and times, count only when one is named", async () => {
  const { story, ports, first, second, reseed, at, chosen } = await openAdmin();
  const guest = await Story.begin({ name: 'guest' });
  const twin = await guest.backUp();
  await guest.write(...Array(8).fill(MINUTE));
  const later = await guest.reseed();
  for (const [key, { body }] of guest.contents) await story.catalog.objects.put(key, body);

  const { backups } = await answer(settings, ports, { action: 'backups' });
  expect(backups.map(({ id, foreign }) => [id, foreign])).toEqual([
    ...[second, first].map(({ id }) => [id, undefined]),
    ...[later, twin].map(({ id }) => [id, true]),
  ]);
  expect((await answer(settings, ports, { action: 'download' })).backup.id).toBe(second.id);
  expect((await story.catalog.backupSummary(story.generation)).earlier).toBeUndefined();
  expect(await chosen({ toRevision: 3 })).toEqual([first.id, 3]);
  expect(await chosen({ toTime: at(4.5) })).toEqual([second.id, 5]);
  expect(await chosen({ toRevision: 8 })).toMatch(/outside the window/);
  expect(await chosen({ from: twin.id, toRevision: 8 })).toEqual([twin.id, 8]);
  expect((await reseed({ from: later.id })).reseed).toMatchObject({
    source: expect.stringContaining('of another cluster'),
    lost: expect.stringMatching(/^whatever the other cluster wrote after .*, and all of generation 1/),
  });
});

test("a copy's folder becomes one verified file, and only once the reseed is confirmed", async () => {
  const { story, ports, reseed, stored, at } = await openAdmin();
  const lost = await Story.begin({ name: 'lost' });
  await lost.backUp();
  await lost.write(MINUTE, MINUTE, MINUTE);
  await lost.catalog.addFloor(7e9);
  ports.undeleted = () => lost.catalog.objects;
  const from = 's3://copy/test/';
  expect((await reseed({ from, toTime: at(2.5) })).reseed.source).toMatch(/its change log in s3:.*revision 3$/);
  expect(story.find(/imports/)).toEqual([]);
  expect((await reseed({ from, toRevision: 9 })).error).toMatch(/outside the window/);
  expect((await reseed({ from, bareDb: true })).error).toMatch(/bare database/);
  expect((await reseed({ copiedBefore: '1m ago' })).error).toMatch(/Only s3:..BUCKET.CLUSTER/);

  await reseed({ from, confirm: 'test' });
  const [{ body }] = story.find(/imports/);
  expect((await stored()).source).toMatchObject({
    ...{ kind: 'import', revision: 4, bytes: body.length, sha256: body.subarray(-32).toString('hex') },
    copy: { highest: 7e9, asOf: at(3) },
  });
});

test('the preview of a reseed names the volumes that have no room for it', async () => {
  const { observe, reseed } = await openAdmin();
  const volumes = [
    { seat: 'seat-a', volumeId: 'vol-a', room: 'full' },
    { seat: 'seat-b', volumeId: 'vol-b' },
  ];
  observe({}, { volumes });
  expect((await reseed({})).reseed.notes).toContainEqual(expect.stringMatching(/too little on seat-a\. First deploy/));
});

test('a time or a revision is restored from the newest backup before it', async () => {
  const { first, second, at, chosen } = await openAdmin();
  expect(await chosen({ toTime: at(0.5) })).toEqual([first.id, 1]);
  expect(await chosen({ toTime: at(2) })).toEqual([first.id, 3]);
  expect(await chosen({ toTime: at(2.99) })).toEqual([first.id, 3]);
  expect(await chosen({ toTime: at(4.5) })).toEqual([second.id, 5]);
  expect(await chosen({ toTime: '1s ago' })).toEqual([second.id, 6]);
  expect(await chosen({ toRevision: 2 })).toEqual([first.id, 2]);
  expect(await chosen({ from: first.id, toRevision: 6 })).toEqual([first.id, 6]);
  expect(await chosen({ from: first.id })).toEqual([first.id, 1]);
});

test('a time is never restored from a later backup of the same revision, whose users may differ', async () => {
  const { story, second, at, chosen } = await openAdmin();
  await story.backUp({ reason: 'auth', auth: { enabled: true, revision: 9 } });
  expect(await chosen({ toTime: at(7) })).toEqual([second.id, 6]);
});

test('a time belongs to the generation that was open at it', async () => {
  const { story, second, observe, at, chosen } = await openAdmin();
  await story.backUp({ survivor: 'seat', revision: 1 });
  const reseeded = await story.reseed();
  story.now += MINUTE;
  observe();
  expect(await chosen({ toTime: at(4.5) })).toEqual([second.id, 5]);
  expect(await chosen({ toTime: at(10.5) })).toEqual([reseeded.id, reseeded.revision]);
});

test('a damaged backup is passed over for an older one and the log, and that is said', async () => {
  const { story, first, second, reseed, chosen } = await openAdmin();
  story.find(new RegExp(`${second.id}.db`))[0].body[0] ^= 1;
  expect(await chosen({ toRevision: 5 })).toEqual([first.id, 5]);
  expect(await chosen({ from: second.id })).toMatch(/is damaged: its content does not match/);
  expect((await reseed({})).reseed.notes).toEqual([expect.stringContaining(`${second.id} is damaged`)]);
});

test.each([
  [{ toRevision: 7 }, /Revision 7 is outside the window that can be restored: generation 1, revisions 1 to 6/],
  [{ toTime: '1h ago' }, /The time .* is outside the window/],
  [{ toTime: '2030-01-01T00:04:00' }, /no zone/],
  [{ toTime: '1m ago', toRevision: 2 }, /not both/],
  [{ from: 'g1-20300101T000000Z-000000' }, /There is no backup g1-2030/],
  [{ from: 'empty', toRevision: 2 }, /Only a backup of this cluster/],
  [{ from: 's3://bucket/' }, /does not name one file/],
  [{ from: 'upload:../snapshots/x' }, /does not name one file/],
  [{ bareDb: true }, /Only a file or an S3 URL/],
  [{ dry_run: true }, /Unrecognized key: "dry_run"/],
  [{ dryRun: 'true' }, /not valid at dryRun/],
  [{ confirm: 'prod' }, /"prod" is not this cluster's name/],
  [{ confirm: true }, /not valid at confirm/],
])('%j is refused, and no request is stored', async (fields, cause) => {
  const { reseed, stored } = await openAdmin();
  expect(await reseed({ confirm: 'test', ...fields })).toEqual({ ok: false, error: expect.stringMatching(cause) });
  expect(await stored()).toBeUndefined();
});

test('a time in or after a gap is outside the window, and so is one after a log that has stopped', async () => {
  const { story, observe, at, chosen } = await openAdmin();
  observe({}, { revision: 50 });
  expect(await chosen({ toTime: at(7) })).toMatch(/outside the window/);
  story.contents.delete(story.find(/0005-.*log$/)[0].key);
  expect(await chosen({ toTime: at(4.5) })).toMatch(/outside the window.*revisions 1 to 4/);
  expect(await chosen({ toRevision: 6 })).toMatch(/outside the window/);
});

test('P11: a time long after the last observation is outside the window, since the log may have stopped', async () => {
  const { story, chosen } = await openAdmin();
  story.now += 10 * MINUTE;
  expect(await chosen({ toTime: '1m ago' })).toMatch(/outside the window/);
});

test.each([[{}], [{ confirm: 'test', dryRun: true }]])(
  '%j changes nothing, and says what would be lost',
  async (fields) => {
    const { story, table, first, reseed } = await openAdmin();
    const before = structuredClone([story.contents, table.items]);
    expect((await reseed({ toRevision: 3, ...fields })).reseed).toMatchObject({
      state: 'preview',
      source: `backup ${first.id} and its change log, to revision 3`,
      lost: expect.stringMatching(/revisions 4 to 6/),
    });
    expect(structuredClone([story.contents, table.items])).toEqual(before);
  },
);

test('a source whose live data is larger than the quota is refused, and the preview says so', async () => {
  const { story, ports, stored } = await openAdmin();
  const tight = { ...settings, etcdFlags: ['--quota-backend-bytes=20'] };
  const reseed = (fields) => answer(tight, ports, { action: 'reseed', toRevision: story.revision, ...fields });
  const remedy = expect.stringContaining('Raise --quota-backend-bytes');
  expect((await reseed({ dryRun: true })).reseed).toMatchObject({ quotaBytes: 20, liveBytes: 41, notes: [remedy] });
  expect([await reseed({ confirm: 'test' }), await stored()]).toEqual([{ ok: false, error: remedy }, undefined]);
});

test('a repeated invocation is one request: at once, while it runs, and soon after; a new ID is another', async () => {
  const { story, observe, reseed, stored } = await openAdmin();
  const stateOf = async (fields = {}) => (await reseed({ confirm: 'test', ...fields })).reseed.state;
  expect((await Promise.all([stateOf(), stateOf()])).toSorted()).toEqual(['accepted', 'repeated']);
  const { id } = await stored();

  story.now += 60 * MINUTE;
  const reseeding = { id, forced: true, replaces: 1, unfenced: false, phase: 'fencing', failures: 0, volumes: {} };
  observe({ lastRequest: id, reseed: { ...reseeding, rejected: [], outOfReach: [], notes: [] } });
  expect([await stateOf(), await stateOf({ requestId: 'mine' })]).toEqual(['repeated', 'repeated']);

  await story.reseed();
  const ending = { id, forced: true, at: new Date(story.now).toISOString(), outcome: 'done', generation: 2 };
  observe({ lastRequest: id, lastReseed: { ...ending, source: '', revision: 6, lost: '', notes: [], outOfReach: [] } });
  expect([await stateOf(), await stateOf({ requestId: 'mine' }), await stateOf({ requestId: id })]).toEqual(
    Array(3).fill('repeated'),
  );
  expect(await stored()).toMatchObject({ id, replaces: 1 });

  expect(await stateOf({ requestId: 'again' })).toBe('accepted');
  expect(await stateOf({ requestId: id })).toBe('repeated');
  expect(await stored()).toMatchObject({ id: 'again', replaces: 2 });
});

test('a forced reseed that waits for a volume goes on with skipUnread, and not by a mere repetition', async () => {
  const { observe, reseed, stored } = await openAdmin();
  const ask = async (fields) => (await reseed({ confirm: 'test', ...fields })).reseed;
  const waitFor = (id, volumes) => {
    const reseeding = { id, forced: true, replaces: 1, unfenced: false, phase: 'fencing', failures: 0, volumes };
    observe({ lastRequest: id, reseed: { ...reseeding, rejected: [], outOfReach: [], notes: [] } });
  };
  await ask({ requestId: 'first' });
  expect(await stored()).toMatchObject({ passOver: [] });

  waitFor('first', { 'vol-a': 'stuck', 'vol-b': 'read' });
  expect(await ask({ requestId: 'watch' })).toMatchObject({ state: 'repeated' });
  const notes = [expect.stringContaining('Volume vol-a is passed over')];
  expect(await ask({ requestId: 'skip', skipUnread: true })).toMatchObject({ state: 'accepted', notes });
  expect(await ask({ requestId: 'twice', skipUnread: true })).toMatchObject({ state: 'repeated' });
  expect(await stored()).toMatchObject({ id: 'skip', passOver: ['vol-a'] });

  waitFor('skip', { 'vol-a': 'waived', 'vol-c': 'stuck' });
  expect(await ask({ requestId: 'more', skipUnread: true })).toMatchObject({ state: 'accepted' });
  expect(await stored()).toMatchObject({ id: 'more', passOver: ['vol-c'] });
});

test('a damaged note stops nothing unless it may be all that is known of the newest generation', async () => {
  const { story } = await openAdmin();
  story.find(/generations\/1-/)[0].body = Buffer.from('garbage');
  expect(await story.catalog.generations()).toEqual([story.generation]);
  await story.catalog.objects.put('test/generations/2-abc.json', Buffer.from('garbage'));
  await expect(story.catalog.generations()).rejects.toThrow(/2-abc.json cannot be read.*aws s3 rm/);
});

test('of two backups of one revision, the one with authentication on is the newer, whenever it was read', async () => {
  const { story } = await openAdmin();
  const secured = await story.backUp({ auth: { enabled: true, revision: 3 } });
  story.now += MINUTE;
  await story.backUp({ auth: { enabled: false, revision: 3 }, survivor: 'seat' });
  expect((await story.catalog.backups())[0]).toEqual(secured);
});
