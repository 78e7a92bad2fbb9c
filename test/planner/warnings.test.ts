import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { formatStatus } from '../../lib/cli/status-table.ts';
import { GIB } from '../../lib/cluster/model/space.ts';
import { plan } from '../../lib/cluster/planner.ts';
import { withAge } from '../../lib/cluster/status/status.ts';
import { WARNING_CODES, warningsIn } from '../../lib/cluster/status/warnings.ts';
import { packageRoot } from '../../lib/stack/bundles.ts';
import { SETTINGS } from '../support/settings.ts';
import { CALM } from '../support/signals.ts';
import { START, World } from './world.ts';

const [MINUTE, DAY] = [60_000, 86_400_000];
const iso = (offset) => new Date(START + offset).toISOString();

/** One pass over a calm cluster, after `change`. What that returns is added to the status, as admin adds its part. */
function look(shape = {}, change = (_world) => undefined) {
  const world = new World(shape);
  for (const { report } of Object.values(world.instances)) report.signals = CALM;
  const more = change(world);
  const { record, gauges } = plan(world.settings, world.record, world.observe());
  const status = { ...record.status, ...more };
  return { world, status, gauges, warnings: warningsIn(status, world.settings, START) };
}

const codesOf = ({ warnings }) => warnings.map(({ code }) => code);
const report = (fields) => (world) => void Object.assign(world.instances['i-b'].report, fields);
const signals = (fields) => report({ signals: { ...CALM, ...fields } });
const free = (freeBytes, fields = {}) => report({ space: { totalBytes: 100 * GIB, freeBytes }, ...fields });
const database = (dbSize, memoryBytes) => (world) => {
  world.members['m-b'].dbSize = dbSize;
  signals({ memoryBytes })(world);
};
const backup = (age, problem) => (world) => {
  const newest = { id: 'b', generation: world.record.generation, takenAt: iso(-age) };
  Object.assign(world.backups, { newest, problem });
};
const ending = (kind, left) => () => ({ certificates: [{ kind, name: 'x', expiresAt: iso(left) }] });
const copy = (age, problem?) => () => ({ copy: { bucket: 'b', copiedAt: iso(-age), complete: true, problem } });
const configured = (version) => (world) => {
  world.settings.etcd = { version, archives: {} };
};
const pause = (world) => {
  world.controls.paused = { at: iso(0) };
};

/** The code, what is just short of it, what raises it, and what its sentence says. */
const RISKS = [
  ['slow-disk', signals({ walFsyncMs: 9.9 }), signals({ walFsyncMs: 10 }), /fsync 10 ms.* replace seat-b --cluster/],
  ['slow-disk', signals({ backendCommitMs: 24.9 }), signals({ backendCommitMs: 25 }), /commit 25 ms/],
  ['low-memory', signals({ memoryUsedPercent: 89 }), signals({ memoryUsedPercent: 90 }), /seat-b \(90 % used\)/],
  ['leader-changes', signals({ leaderChanges: 3 }), signals({ leaderChanges: 4 }), /15 minutes.*seat-b \(4 times\)/],
  ['quota-nearly-full', database(1.59 * GIB, 8 * GIB), database(1.6 * GIB, 8 * GIB), /seat-b \(80 %\)/],
  ['database-outgrows-memory', database(GIB, 2 * GIB), database(GIB + 1, 2 * GIB), /1024 MB of 2048 MB/],
  ['volume-nearly-full', free(21 * GIB), free(19 * GIB), /larger volume.sizeGiB\.$/],
  ['volume-nearly-full', free(21 * GIB), free(19 * GIB, { setAside: ['old'] }), /etcd-warden discard/],
  ['backup-stale', backup(30 * MINUTE), backup(31 * MINUTE), /due every 15 minutes.*backup now/],
  ['backup-stale', backup(0), backup(0, 'S3 refuses'), /FAILING: S3 refuses/],
  ['copy-stale', copy(10 * MINUTE), copy(11 * MINUTE), /10 minutes behind/],
  ['copy-stale', copy(0), copy(0, 'AccessDenied'), /FAILING: AccessDenied/],
  ['drill-failed', () => ({ drill: { outcome: 'passed' } }), () => ({ drill: { outcome: 'failed' } }), /backup verify/],
  ['drill-overdue', () => ({ nextDrill: {} }), () => ({ nextDrill: { overdue: true, dueAt: iso(0) } }), /due at 2030/],
  ['certificate-expiry', ending('client', 21 * DAY), ending('client', 21 * DAY - 1), /clients forget x/],
  ['certificate-expiry', ending('authority', 21 * DAY), ending('authority', -1), /authorities rotate/],
  ['paused', () => undefined, pause, /etcd-warden resume/],
  ['version-ignored', configured('3.5.31'), configured('3.4.30'), /cannot read the data.*Deploy 3\.5\.\d+ again/],
];

test.each(RISKS)('%s begins at its limit, and leaves the cluster healthy (%#)', (code, short, beyond, sentence) => {
  expect(look({}, short).warnings).toEqual([]);
  const { warnings, status } = look({}, beyond);
  expect(warnings).toMatchObject([{ code, reason: expect.stringMatching(sentence) }]);
  expect(warnings[0].seats ?? ['seat-b']).toEqual(['seat-b']);
  expect(status.healthy).toBe(true);
});

test.each([
  [{ size: 3 }, []],
  [{ size: 5 }, []],
  [{ size: 7 }, []],
  [{ size: 1 }, ['single-member']],
  [{ size: 3, zones: 1 }, ['zone-majority']],
  [{ size: 3, zones: 2 }, ['zone-majority']],
  [{ size: 5, zones: 2 }, ['zone-majority']],
])('a healthy cluster of %j warns of %j', (shape, codes) => {
  const found = look(shape);
  expect([found.status.healthy, codesOf(found)]).toEqual([true, codes]);
  expect(found.gauges.ZoneMajority).toBe(Number(codes.includes('zone-majority')));
});

test('the next step for a majority in one zone depends on why it is there', () => {
  const warningOf = (shape, change?) => look({ zones: 2, ...shape }, change).warnings[0];
  expect(warningOf({})).toMatchObject({
    seats: ['seat-a', 'seat-c'],
    reason: expect.stringMatching(/^Zone zone-a holds 2 of the 3 voters.*A seat moves/),
  });
  expect(warningOf({ subnets: SETTINGS.subnets.slice(0, 2) }).reason).toMatch(/subnets in three zones/);
  const evacuated = () => ({ operations: [{ closedZones: ['zone-c'] }] });
  expect(warningOf({}, evacuated).reason).toMatch(/replace --zone zone-c --cancel/);
});

test('a full volume or quota is left to its wait, if that shows', () => {
  const volume = look({}, free(0, { room: 'full' }));
  const quota = look({}, (world) => {
    database(2 * GIB, 8 * GIB)(world);
    world.etcd.alarms = ['NOSPACE'];
  });
  expect([volume, quota].map(({ status, warnings }) => [status.waits.map(({ code }) => code), warnings])).toEqual([
    [['volume-full'], []],
    [[], []],
  ]);
  expect(quota.status.waitingFor.join()).toMatch(/the quota is full/);
  const hidden = look({}, (world) => free(0, { room: 'full' })(world) ?? pause(world));
  expect(codesOf(hidden)).toEqual(['volume-nearly-full', 'paused']);
});

test('each gauge is the worst of the seats, and absent if none of them knows', () => {
  const { gauges } = look({}, (world) => {
    world.instances['i-a'].report.signals = undefined;
    signals({ walFsyncMs: 1, backendCommitMs: 30, failedProposals: 7, cpuUsedPercent: undefined })(world);
    world.addInstance('i-spare', 'zone-a').report.signals = { memoryUsedPercent: 99 };
  });
  expect(gauges).toMatchObject({
    ...{ WalFsyncP99: 3.2, BackendCommitP99: 30, SlowDisk: 1, LeaderChanges: 1, FailedProposals: 7 },
    ...{ MemoryUsedPercent: 31, CpuUsedPercent: 12 },
  });
  const gaugesWith = (signals) =>
    Object.keys(look({ size: 1 }, ({ instances }) => void Object.assign(instances['i-a'].report, { signals })).gauges);
  const released = gaugesWith(undefined);
  expect(gaugesWith(CALM)).toHaveLength(released.length + 7);
  expect(gaugesWith({ memoryUsedPercent: 0 })).toEqual([...released, 'MemoryUsedPercent']);
});

test('figures are withdrawn from a report or an observation that is stale', () => {
  const low = signals({ memoryUsedPercent: 99 });
  const late = look({}, (world) => {
    low(world);
    world.record.reportsReadAt = START - DAY;
  });
  expect([late.warnings, late.gauges.MemoryUsedPercent]).toEqual([[], undefined]);

  const { world, status } = look({}, low);
  const after = (ms) => warningsIn(withAge(status, START + ms, world.settings.timers), world.settings, START + ms);
  expect([after(MINUTE), after(4 * MINUTE)]).toMatchObject([[{ code: 'low-memory' }], []]);
});

test('every code is tested here, and has its row in the manual', () => {
  expect([...new Set(['single-member', 'zone-majority', ...RISKS.map(([code]) => code)])]).toEqual(WARNING_CODES);
  const [, section] = /^## Warnings$(.*?)^## /ms.exec(readFileSync(join(packageRoot(), 'docs/monitoring.md'), 'utf8'));
  expect(section.match(/(?<=^\| `)[\w-]+/gm)).toEqual(WARNING_CODES);
});

test.each([
  ['3.5.33', /etcd-warden downgrade 3.5.33 --cluster \S+ --confirm/g],
  ['3.5.31', /3.5.31 is too old to run beside/g],
])('a stack that names %s over members of 3.6 is told what to do, once', (version, advice) => {
  const { world, status, warnings } = look({ etcd: { version: '3.6.14', archives: {} } }, configured(version));
  expect(warnings).toMatchObject([{ code: 'version-ignored', reason: expect.stringMatching(advice) }]);
  const aged = withAge(status, START, world.settings.timers);
  // An admin function of the first release gives no warnings.
  for (const it of [{ ...aged, warnings }, aged]) expect(formatStatus(it, START).match(advice)).toHaveLength(1);
});
