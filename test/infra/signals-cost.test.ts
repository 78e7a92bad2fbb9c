import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Template } from 'aws-cdk-lib/assertions';
import { expect, test, vi } from 'vitest';
import { createLog } from '../../lib/aws/log.ts';
import { createEmitter } from '../../lib/aws/metrics.ts';
import { SIZES } from '../../lib/cluster/model/settings.ts';
import { PRODUCTION_TIMERS as TIMERS } from '../../lib/cluster/model/timers.ts';
import { plan } from '../../lib/cluster/planner.ts';
import { packageRoot } from '../../lib/stack/bundles.ts';
import { World } from '../planner/world.ts';
import { CALM, openMeter } from '../support/signals.ts';
import { emittedIn, inputsOf, metricsReadBy } from './metrics.ts';
import { flatten, stackWith } from './synth.ts';

/** In USD, as docs/deploy.md assumes them. A log's byte is taken in once, and stored for three months. */
const PRICE = { metric: 0.3, alarmInput: 0.1, logByte: (0.5 + 3 * 0.03) / 1e9, write: 0.625e-6, read: 0.125e-6 };
const timesAMonth = (interval) => (730 * 3_600_000) / interval;
const bytesOf = (value) => JSON.stringify(value).length;
/** The World's names are shorter than real ones. */
const REAL_NAMES = 'seat-163cb i-09a6048773a527810'.length;
/** What CloudWatch Logs and the forwarder add to a line. */
const PER_LINE = 26 + '"unit":"agent",'.length;

async function printedBy(print) {
  const write = vi.spyOn(process.stdout, 'write').mockImplementation(() => true);
  try {
    await print();
    return write.mock.calls.map(([line]) => JSON.parse(line));
  } finally {
    write.mockRestore();
  }
}

async function passOf(size, signals) {
  const world = new World({ size });
  for (const { report } of Object.values(world.instances)) report.signals = signals;
  const { gauges, record } = plan(world.settings, world.record, world.observe());
  const lines = await printedBy(() => createEmitter('main')(gauges));
  return { lines, ids: [...emittedIn(lines).keys()], status: record.status };
}

test('the signals add under 5 dollars a month at every size, as the manual says, and all are on the dashboard', async () => {
  const { Resources } = Template.fromStack(stackWith({})).toJSON();
  const of = (type) => Object.values(Resources).flatMap((it) => (it.Type.endsWith(type) ? it.Properties : []));
  const body = JSON.parse(flatten(of('::Dashboard')[0].DashboardBody));
  const graphed = metricsReadBy({ live: new Map([['dashboard', { body }]]) }).map(({ id }) => id);
  const logged = await printedBy(async () => {
    const log = createLog('etcd-warden-agent', { cluster: 'c'.repeat(32), instanceId: 'i-09a6048773a527810' });
    const { launch, measure } = openMeter({ log, readMetrics: async () => '' });
    await launch();
    await measure();
  });
  expect(logged).toHaveLength(1);
  const hostLine = { ...logged[0], signals: CALM };

  const { query } = body.widgets.find(({ properties }) => /^Each host/.test(properties.title)).properties;
  const fields = [...query.match(/signals\.\w+/g), ...query.match(/(?<= by )\w+|(?<= by \w+, )\w+/g)];
  expect(fields.filter((path) => path.split('.').reduce((it, name) => it[name], hostLine) === undefined)).toEqual([]);

  const costs = {};
  const everAdded = new Set();
  for (const size of SIZES) {
    const [without, within] = [await passOf(size, undefined), await passOf(size, CALM)];
    const added = within.ids.filter((id) => !without.ids.includes(id));
    for (const id of added) everAdded.add(id);
    const inputs = of('::Alarm')
      .map(inputsOf)
      .filter((it) => it.some(({ id }) => added.includes(id)));
    expect(inputs).toHaveLength(2);
    expect(graphed).toEqual(expect.arrayContaining(added));

    // At worst, each measurement has the controller emit all its metrics again, and each addition begins a new unit.
    const recordBytes = bytesOf(within.status.signals) + size * REAL_NAMES;
    const logBytes = size * (bytesOf(hostLine) + bytesOf(within.lines) + 2 * PER_LINE);
    const reportUnits = Math.ceil(bytesOf({ signals: CALM }) / 1024);
    // An idle pass takes the lock, may renew it, and gives it back. It reads the record and each report.
    const passes = timesAMonth(60_000);
    const writes = size * timesAMonth(TIMERS.agentHeartbeat) * reportUnits + 3 * passes * Math.ceil(recordBytes / 1024);
    // DynamoDB charges an agent for the whole record, whichever part it asks for.
    const reads = (size * timesAMonth(TIMERS.agentRestPoll) + (size + 3) * passes) * Math.ceil(recordBytes / 4096);
    costs[size] =
      added.length * PRICE.metric +
      inputs.flat().length * PRICE.alarmInput +
      logBytes * timesAMonth(TIMERS.measure) * PRICE.logByte +
      writes * PRICE.write +
      reads * PRICE.read;
  }
  expect(everAdded.size).toBe(7);
  expect(Math.max(...Object.values(costs))).toBeLessThan(5);
  // Beyond 50 metrics, a dashboard costs more.
  expect(graphed.length).toBeLessThanOrEqual(50);
  const manual = readFileSync(join(packageRoot(), 'docs/deploy.md'), 'utf8');
  const [, three, seven] = /at most ([\d.]+) at size 3 and ([\d.]+) at size 7/.exec(manual);
  for (const margin of [three - costs[3], seven - costs[7]]) expect(margin).toSatisfy((it) => it >= 0 && it < 0.25);
});
