import { availableParallelism } from 'node:os';
import { parseArgs } from 'node:util';
import { runSchedules } from './pool.ts';

const USAGE = 'usage: npm run sim -- [--seed FIRST] [--count N] [--jobs N] [--every-poll] [--harsh] [--faults]';
const PROGRESS_EVERY = 15_000;

function readArguments() {
  const number = (fallback) => ({ type: 'string', default: `${fallback}` });
  const flags = { 'every-poll': { type: 'boolean' }, harsh: { type: 'boolean' }, faults: { type: 'boolean' } };
  const { values } = parseArgs({
    options: { seed: number(1), count: number(2000), jobs: number(availableParallelism()), ...flags },
  });
  for (const name of ['seed', 'count', 'jobs']) {
    if (!/^[1-9]\d{0,8}$/.test(values[name])) throw new Error(`--${name} must be a positive whole number.`);
    values[name] = Number(values[name]);
  }
  return values;
}

let options: ReturnType<typeof readArguments>;
try {
  options = readArguments();
} catch (error) {
  console.error(`${error.message}\n${USAGE}`);
  process.exit(2);
}

const { seed, count, jobs } = options;
const describe = ({ passed, failures }) => `${passed} of ${count} schedules passed, ${failures.length} failed`;
const modes = ['every-poll', 'harsh'].flatMap((name) => (options[name] ? ` --${name}` : []));
let printedAt = Date.now();
const totals = await runSchedules({
  ...{ seed, count, jobs: Math.min(jobs, count) },
  overrides: { everyPoll: options['every-poll'], harsh: options.harsh },
  onChain(sofar, failure) {
    if (failure)
      console.log(
        `${failure.message}\nTo repeat it: npm run sim -- --seed ${failure.seed} --count 1${modes.join('')}\n`,
      );
    if (Date.now() - printedAt < PROGRESS_EVERY) return;
    printedAt = Date.now();
    console.log(`${describe(sofar)}, after ${Math.round(process.uptime())} s`);
  },
});

const each = (total) => (total / Math.max(1, totals.passed)).toFixed(1);
const faults = Object.entries(totals.faults).toSorted();
const sum = (pattern) => each(faults.reduce((all, [kind, times]) => all + (pattern.test(kind) ? times : 0), 0));
const { user, system } = process.cpuUsage();
if (options.faults) for (const [kind, times] of faults) console.log(`${`${times}`.padStart(9)} ${kind}`);
console.log(`${describe(totals)}, in ${Math.round(process.uptime())} s.`);
console.log(
  `Each had ${sum(/^(?!call:|event:|.* effect$)/)} faults, ${sum(/ effect$/)} crashes or stalls at an effect, ` +
    `${sum(/^call:/)} spoilt calls and ${sum(/^event:/)} lost or repeated events, and took ${each((user + system) / 1000)} ms of CPU.`,
);
process.exitCode = totals.failures.length > 0 ? 1 : 0;
