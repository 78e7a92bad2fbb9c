import { once } from 'node:events';
import { copyFileSync, existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { connect } from 'node:tls';
import { expect, test } from 'vitest';
import { TLS_FILES } from '../../lib/agent/credentials.ts';
import { DATA_FOLDER, STAGED_FOLDER, writeMarker } from '../../lib/agent/disk.ts';
import { writeLaunch } from '../../lib/agent/guard.ts';
import { argsFor, markerFor, targetOf } from '../../lib/agent/launch.ts';
import { parseAgentSettings } from '../../lib/cluster/model/settings.ts';
import { runProgram } from '../../lib/host/run.ts';
import { readRuns } from '../../lib/host/runs.ts';
import { createAuthority, generateKey, requestFor, sign } from '../../lib/pki/x509.ts';
import { findEtcd } from '../../lib/sandbox/etcd/find.ts';
import { poll } from '../../lib/sandbox/poll.ts';
import { SETTINGS } from '../support/settings.ts';
import { startCommand } from './commands.ts';
import { machine, OTHER_VOLUME, sh, VOLUME } from './machine.ts';

const ADDRESS = '127.0.0.1';
const { folder: tools, version } = await findEtcd(process.env, console.log);

async function freePorts() {
  const servers = [1, 2, 3].map(() => createServer().listen(0, ADDRESS));
  await Promise.all(servers.map((server) => once(server, 'listening')));
  const [client, peer, closed] = servers.map((server) => server.address().port);
  for (const server of servers) server.close();
  return { client, peer, closed };
}

/** A seed on a real mount, prepared as the agent prepares it, and not yet started. */
async function seed() {
  const rig = await machine();
  const { host, paths, root } = rig;
  copyFileSync(join(tools, 'etcd'), join(paths.releases, 'etcd'));
  await rig.attachMounted(VOLUME, 512);
  const settings = parseAgentSettings(JSON.stringify({ ...SETTINGS, ports: await freePorts() }));
  const assignment = {
    kind: 'seed',
    seat: 'seat-1',
    volumeId: VOLUME,
    address: ADDRESS,
    generation: { number: 1, token: 't' },
  };
  const software = { flags: [] };
  const launch = {
    ...targetOf(settings, assignment),
    tools: paths.releases,
    args: argsFor(settings, host, assignment, software, version),
  };
  const marker = markerFor(settings, assignment, software);

  const life = { now: Date.now(), expiresAt: Date.now() + 3_600_000 };
  const [authority, key] = [await createAuthority({ commonName: 'authority', ...life }), generateKey()];
  async function issue(commonName) {
    const cert = await sign(authority, (await requestFor(key)).request, { commonName, names: [ADDRESS], ...life });
    const ca = authority.certificate;
    const files = { key, peer: cert, server: cert, peerAuthority: ca, clientAuthority: ca };
    for (const [name, text] of Object.entries(files)) await host.state.write(TLS_FILES[name], text);
    return { host: ADDRESS, port: settings.ports.closed, key, cert, ca };
  }
  await issue('first');
  await writeMarker(host.data, marker);
  await writeLaunch(host.volatile, launch, true);

  const tls = Object.entries({ cacert: 'clientAuthority', cert: 'server', key: 'key' }).map(
    ([flag, file]) => `--${flag}=${host.state.locate(TLS_FILES[file])}`,
  );
  const etcdctl = async (...args) =>
    (await runProgram([join(tools, 'etcdctl'), `--endpoints=${launch.url}`, ...tls, ...args], 20_000)).stdout.trim();
  async function serve(environment) {
    const etcd = startCommand(root, 'etcd', environment);
    await poll(etcd.output, 30_000, () => etcd.output().includes('serving client traffic'));
    return etcd;
  }
  async function expectRefusal(reason) {
    const output = expect.stringContaining(`etcd is not started: ${reason}`);
    expect(await startCommand(root, 'etcd').ended).toEqual({ code: 1, output });
  }
  return { ...rig, settings, launch, marker, issue, etcdctl, serve, expectRefusal };
}

test("etcd takes the guard's place with no privilege, and restarts on its data without the agent", async () => {
  const { host, etcdUser, etcdctl, serve } = await seed();
  const first = await serve({ INVOCATION_ID: 'one' });
  const about = (file) => readFileSync(`/proc/${first.pid}/${file}`, 'utf8');
  const status = Object.fromEntries(
    about('status')
      .split('\n')
      .map((line) => line.split(/:\s*/)),
  );
  expect(status).toMatchObject({
    Name: 'etcd',
    Uid: Array(4).fill(etcdUser.uid).join('\t'),
    Gid: Array(4).fill(etcdUser.gid).join('\t'),
    Groups: '',
    CapPrm: '0000000000000000',
  });
  expect(about('environ')).toBe('');
  expect(await etcdctl('put', 'key', 'kept')).toBe('OK');
  await expect(host.unmount()).rejects.toThrow(/busy/);

  await first.stop('SIGKILL');
  await serve({ INVOCATION_ID: 'two' });
  expect(await etcdctl('get', 'key', '--print-value-only')).toBe('kept');
  expect(await readRuns(host.volatile)).toEqual(['one', 'two']);
});

test('etcd serves a renewed certificate at once, and no other user can read its key', async () => {
  const { host, etcdUser, issue, serve } = await seed();
  await serve();
  const socket = connect(await issue('renewed'));
  await once(socket, 'secureConnect');
  expect(socket.getPeerCertificate().subject.CN).toBe('renewed');
  socket.destroy();
  const { uid, gid, mode } = statSync(host.state.locate(TLS_FILES.key));
  expect([uid, gid, mode & 0o777]).toEqual([0, etcdUser.gid, 0o640]);
});

test('etcd can use data that root has restored', async () => {
  const { host, root, settings, launch, marker, etcdctl, serve } = await seed();
  const first = await serve();
  const snapshot = join(root, 'snapshot.db');
  await etcdctl('put', 'key', 'restored');
  await etcdctl('snapshot', 'save', snapshot);
  await first.stop('SIGTERM');

  const peer = `https://${ADDRESS}:${settings.ports.peer}`;
  const member = [
    `--name=${launch.seat}`,
    `--initial-cluster=${launch.seat}=${peer}`,
    `--initial-advertise-peer-urls=${peer}`,
  ];
  sh(
    join(tools, 'etcdutl'),
    'snapshot',
    'restore',
    snapshot,
    `--data-dir=${host.data.locate(STAGED_FOLDER)}`,
    ...member,
  );
  await writeMarker(host.data, marker, STAGED_FOLDER);
  await host.data.rename(DATA_FOLDER, 'set-aside/old');
  await host.data.rename(STAGED_FOLDER, DATA_FOLDER);
  await serve();
  expect([await etcdctl('get', 'key', '--print-value-only'), await etcdctl('put', 'a', 'b')]).toEqual([
    'restored',
    'OK',
  ]);
});

test('a restart after a wipe is refused', async () => {
  const { host, serve, expectRefusal } = await seed();
  await (await serve({ INVOCATION_ID: 'one' })).stop('SIGKILL');
  await host.data.removeFolder(`${DATA_FOLDER}/member`);
  await expectRefusal('its write-ahead log or database is missing');
  await host.data.removeFolder(DATA_FOLDER);
  await expectRefusal('its disk is empty');
  expect(existsSync(host.data.locate(DATA_FOLDER))).toBe(false);
});

test('after a reboot, etcd waits for an assignment and for its own volume', async () => {
  const { host, paths, launch, attachMounted, etcdctl, serve, expectRefusal } = await seed();
  const first = await serve();
  await etcdctl('put', 'key', 'kept');
  await first.stop('SIGKILL');
  rmSync(paths.volatile, { recursive: true });
  await expectRefusal('no assignment has been read since the boot');

  await host.unmount();
  await writeLaunch(host.volatile, launch, false);
  await expectRefusal(`no volume is mounted in place of ${VOLUME}`);
  expect(readdirSync(paths.data)).toEqual([]);
  await attachMounted(OTHER_VOLUME);
  await expectRefusal(`${OTHER_VOLUME} is mounted in place of ${VOLUME}`);

  await host.unmount();
  await host.mount(VOLUME);
  await serve();
  expect(await etcdctl('get', 'key', '--print-value-only')).toBe('kept');
});

test("a link among etcd's files does not give it the file at the other end", async () => {
  const { host, root, serve } = await seed();
  const outside = join(root, 'outside');
  writeFileSync(outside, '');
  sh('ln', '-s', outside, host.data.locate(`${DATA_FOLDER}/link`));
  await serve();
  expect(statSync(outside).uid).toBe(0);
});
