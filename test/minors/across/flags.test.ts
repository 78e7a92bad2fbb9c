import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { defaultsFor } from '../../../lib/agent/launch.ts';
import { isKnownToLack, replacementOf } from '../../../lib/cluster/model/flags.ts';
import { checkFlags } from '../../../lib/restore/check-flags.ts';
import { etcdOf, MINORS } from '../../support/etcd-minors.ts';
import { LoneEtcd } from '../../support/lone-etcd.ts';
import { scratch } from '../../support/scratch.ts';

const [OLD, NEW] = ['--experimental-watch-progress-notify-interval', '--watch-progress-notify-interval'];
const etcds = await Promise.all(MINORS.map(etcdOf));
const [etcd35, etcd36, etcd37] = etcds;

/** Every flag that the help of one of the three names, but for those of discovery, which synth refuses anyway. */
const NAMES = new Set(
  etcds.flatMap(({ folder }) =>
    `${execFileSync(join(folder, 'etcd'), ['--help'], { stdio: 'pipe' })}`.match(
      /(?<=^ {2})--(?!discovery)[a-z0-9-]+/gm,
    ),
  ),
);

/** By etcd's parser, which says so before it looks at the value. */
function lacks({ folder }, flag) {
  try {
    execFileSync(join(folder, 'etcd'), ['--version', flag], { stdio: 'pipe' });
    return false;
  } catch ({ stderr }) {
    return `${stderr}`.includes('flag provided but not defined');
  }
}

describe.each(etcds)('etcd $version', (etcd) => {
  test('lacks just the flags that synth says it lacks, and has those that are offered in their place', () => {
    expect(NAMES.size).toBeGreaterThan(100);
    const known = [...NAMES].filter((name) => isKnownToLack(etcd.version, name));
    expect(known.length).toBeGreaterThan(5);
    expect(known).toEqual([...NAMES].filter((name) => lacks(etcd, name)));
    const offered = known.flatMap((name) => replacementOf(etcd.version, `${name}=1`) ?? []);
    expect(offered.filter((flag) => lacks(etcd, flag))).toEqual([]);
  });

  // With etcd's own interval of 10 minutes, this would outlast the test's timeout.
  test("tells a quiet watch the revision, with the agent's defaults", async () => {
    const lone = await LoneEtcd.start(scratch(), { tools: etcd.folder, flags: defaultsFor(etcd.version, []) });
    onTestFinished(() => lone.close());
    const { header } = await lone.client.put('elsewhere').value('1');
    const stream = await lone.client.watchClient.watch();
    stream.on('error', () => undefined).write({ create_request: { key: Buffer.from('quiet'), progress_notify: true } });
    expect(await once(stream, 'data')).toMatchObject([{ created: true }]);
    expect(await once(stream, 'data')).toMatchObject([{ events: [], header: { revision: header.revision } }]);
    stream.cancel();
  });

  test('refuses bad values and unknown gates, by name', async () => {
    for (const flag of ['--election-timeout=200', '--cipher-suites=rot13', '--feature-gates=NoSuchGate=true'])
      expect(await checkFlags(etcd, ['--log-level=info', flag])).toMatch(
        new RegExp(`^etcd ${etcd.version} (refuses|has no) ${flag.split('=')[0]}`),
      );
  });
});

test.each([
  ['3.5', OLD, etcd35],
  ['3.6', OLD, etcd36],
  ['3.6', NEW, etcd36],
  ['3.7', NEW, etcd37],
])("on %s, the user's %s is the only interval, and etcd takes it", async (_, name, etcd) => {
  const flags = [...defaultsFor(etcd.version, [`${name}=1s`]), `${name}=1s`];
  expect(flags.filter((flag) => flag.includes('progress'))).toEqual([`${name}=1s`]);
  expect(await checkFlags(etcd, flags)).toBeUndefined();
});

test('3.6 refuses both spellings together', async () => {
  expect(await checkFlags(etcd36, [`${OLD}=1s`, `${NEW}=1s`])).toMatch(`refuses ${OLD}=1s with ${NEW}=1s (`);
});

test('what is offered in place of a flag works, on the way up and on the way down', async () => {
  const experimental = [
    '--experimental-initial-corrupt-check=true',
    '--experimental-compact-hash-check-enabled=true',
    '--experimental-corrupt-check-time=1h',
  ];
  const offeredBy = async (etcd, flags) => (await checkFlags(etcd, flags)).match(/(?<=\(use )[^)]+/g);
  expect(await checkFlags(etcd36, experimental)).toBeUndefined();
  const current = await offeredBy(etcd37, experimental);
  expect(current).toHaveLength(3);
  expect(await checkFlags(etcd37, current)).toBeUndefined();
  expect(await offeredBy(etcd35, current)).toEqual(experimental);
  expect(await checkFlags(etcd35, experimental)).toBeUndefined();
});
