import { App } from 'aws-cdk-lib';
import { Template } from 'aws-cdk-lib/assertions';
import { expect, test } from 'vitest';
import { ClusterStack, readContext } from '../../infra/app-stack.ts';
import { harmfulFlagsIn } from '../../lib/stack/harmful-flags.ts';
import { Simulation } from '../simulation/simulation.ts';
import { serveArchive } from '../support/archive-server.ts';
import { scratch } from '../support/scratch.ts';
import { deployFunction, JANITOR } from './deploy-function.ts';

const [LOG, HTTP] = ['--log-outputs=/var/log/etcd.log', '--listen-client-http-urls=https://0.0.0.0:2383'];

/** `deploy` gives the reason of a failure. Without `before`, it creates the stack. */
function setUp(lineup?) {
  const sim = new Simulation();
  const { send, state } = deployFunction(sim, { store: { readRecord: async () => lineup && { lineup } } });
  const deploy = async (after, before?) =>
    (await send('janitor', before ? 'Update' : 'Create', { ...JANITOR, ...after }, before && { ...JANITOR, ...before }))
      .Reason;
  return { sim, state, deploy };
}

test("the app's etcdVersion and etcdSha256 reach the janitor and the controller", () => {
  const Sha256 = 'ab'.repeat(32);
  const app = new App({ outdir: scratch(), context: { etcdVersion: 'v3.7.4', etcdSha256: Sha256.toUpperCase() } });
  const template = Template.fromStack(new ClusterStack(app, 'Test', readContext(app), {}));
  const Url = 'https://github.com/etcd-io/etcd/releases/download/v3.7.4/etcd-v3.7.4-linux-arm64.tar.gz';
  template.hasResourceProperties('Custom::EtcdWardenJanitor', {
    ...{ EtcdVersion: '3.7.4', EtcdFlags: [] },
    Mirror: { Url, Sha256, UsersHash: 'true' },
  });
  expect(JSON.stringify(template.findResources('AWS::Lambda::Function')).replaceAll('\\', '')).toContain(
    `"etcd":{"version":"3.7.4","archives":{"arm64":"${Sha256}"}}`,
  );
});

test('a wrong etcdSha256 fails the deploy, also if it is that of the archive before', async () => {
  const { sim, state, deploy } = setUp();
  const [first, second] = [await serveArchive('first'), await serveArchive('second')];
  const stack = ({ Url }, { Sha256 }) => ({ Mirror: { Url, Sha256, UsersHash: 'true' } });
  const wrong = /has SHA-256 \w+, not the .* Set etcdSha256 to that file's line in the release's SHA256SUMS/;
  expect(await deploy(stack(first, second))).toMatch(wrong);
  expect(sim.backups.contents.size).toBe(0);
  expect(await deploy(stack(first, first))).toBeUndefined();
  expect(await deploy(stack(second, first), stack(first, first))).toMatch(wrong);
  second.troubles = [404];
  expect(await deploy(stack(second, second), stack(first, first))).toMatch(/404. Check that etcdVersion has been/);
  expect(await deploy(stack(second, second), stack(first, first))).toBeUndefined();

  // Neither another update nor a rollback needs upstream.
  const downloads = [first.downloads, second.downloads];
  expect(await deploy(stack(second, second), stack(second, second))).toBeUndefined();
  state.rollingBack = true;
  expect(await deploy(stack(first, first), stack(second, second))).toBeUndefined();
  expect([first.downloads, second.downloads]).toEqual(downloads);
});

test('the architecture stays while the members run a release that has one archive', async () => {
  const { Url, Sha256 } = await serveArchive();
  const [pinned, given] = [{ Mirror: { Url, Sha256 } }, { Mirror: { Url, Sha256, UsersHash: 'true' } }];
  const running = (version, archives) => setUp({ base: { release: { version, archives } } });
  const move = ({ deploy }, from, to) => deploy({ ...to, Arch: 'amd64' }, from);
  expect(await move(setUp(), given, pinned)).toMatch(/from arm64 to amd64 .* no etcdSha256 before or after/);
  expect(await move(setUp(), pinned, given)).toMatch(/no etcdSha256 before or after/);
  expect(await move(running('3.7.4', { arm64: Sha256 }), pinned, pinned)).toMatch(/no amd64 archive of the etcd 3.7.4/);
  expect(await move(running('3.5.33', { amd64: Sha256 }), pinned, pinned)).toBeUndefined();
});

test('a harmful flag is refused when it is added, and never in a stack that has it or in a rollback', async () => {
  const { state, deploy } = setUp();
  expect(await deploy({ EtcdFlags: [LOG] })).toMatch(/^Remove from etcdFlags: --log-outputs takes/);
  expect(await deploy({ EtcdFlags: [LOG] }, { EtcdFlags: ['--log-outputs=stderr'] })).toMatch(/--log-outputs/);
  expect(await deploy({ EtcdFlags: [LOG, HTTP] }, { EtcdFlags: [LOG] })).toMatch(/^[^;]+ --listen-client-http-[^;]+$/);
  expect(await deploy({ EtcdFlags: [`${LOG}.1`, '--log-level=warn'] }, { EtcdFlags: [LOG] })).toBeUndefined();
  state.rollingBack = true;
  expect(await deploy({ EtcdFlags: [LOG] }, { EtcdFlags: [] })).toBeUndefined();
});

test('the flags of a stack of the first release are taken from its record, and not refused if it has none', async () => {
  const { deploy } = setUp({ wanted: { flags: [LOG] } });
  expect(await deploy({ EtcdFlags: [LOG] }, {})).toBeUndefined();
  expect(await deploy({ EtcdFlags: [LOG, HTTP] }, {})).toMatch(/--listen-client-http-urls/);
  expect(await setUp().deploy({ EtcdFlags: [LOG] }, {})).toBeUndefined();
});

test('a new cluster is refused a flag that its release is known to lack', async () => {
  const stack = { EtcdVersion: '3.7.4', EtcdFlags: ['--experimental-initial-corrupt-check'] };
  expect(await setUp().deploy(stack)).toMatch(/has no --experimental-.*use --feature-gates=InitialCorruptCheck=true/);
});

test.each([
  ['--log-outputs=stderr,/tmp/log', '--log-outputs=stdout'],
  ['--log-outputs=systemd/journal', '--log-outputs=default'],
  ['--log-format=console', '--log-format=json'],
  ['--enable-log-rotation', '--enable-log-rotation=false'],
  ['--strict-reconfig-check=false', '--strict-reconfig-check'],
  ['--max-learners=0', '--max-learners=2'],
  ['--proxy=on', '--proxy=off'],
])('%s does harm, unless %s follows it', (harmful, harmless) => {
  expect(harmfulFlagsIn([harmless, harmful])).toMatchObject([{ name: harmful.split('=')[0] }]);
  expect(harmfulFlagsIn([harmful, harmless])).toEqual([]);
});
