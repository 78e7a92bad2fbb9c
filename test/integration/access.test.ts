import { execFile } from 'node:child_process';
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { request } from 'node:https';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test } from 'vitest';
import { serveAccess } from '../../lib/access/admin.ts';
import { certify } from '../../lib/access/certify.ts';
import { declaredIn } from '../../lib/access/declaration.ts';
import { keepAccessInStep, serveAccessOrder } from '../../lib/access/live.ts';
import { kubernetesWarnings } from '../../lib/access/scope.ts';
import { entryFor } from '../../lib/clients/clients.ts';
import { DAY } from '../../lib/clients/rules.ts';
import { createAuthMembers } from '../../lib/etcd/auth-members.ts';
import { connect } from '../../lib/etcd/connection.ts';
import { authStatus } from '../../lib/etcd/maintenance.ts';
import { createPassword } from '../../lib/pki/password.ts';
import { generateKey, requestFor } from '../../lib/pki/x509.ts';
import { adminOfLone } from '../support/lone-admin.ts';
import { LoneEtcd } from '../support/lone-etcd.ts';
import { memoryCatalog } from './support.ts';

// One etcd, and the admin and backup functions' parts in this process. Sleeping only moves the clock on.

const DENIED = 'permission denied';
const folder = mkdtempSync(join(tmpdir(), 'warden-access-'));
let [lone, members, record, world] = [];

beforeAll(async () => {
  // etcd 3.5.30 reads one entry past the end of its buffer of uncommitted writes. If users change within 100 ms of root
  // being made, it can find root there without its role until the next commit. With this limit, each write commits.
  const flags = ['--unsafe-no-fsync=true', '--bcrypt-cost=4', '--backend-batch-limit=1'];
  lone = await LoneEtcd.start(folder, { flags });
  members = createAuthMembers(async () => lone.identity, { ...lone.settings.timers, etcdCall: 60_000 });
  ({ record } = await adminOfLone(lone, memoryCatalog().catalog));
});
afterAll(async () => {
  members.close();
  await lone.close();
  rmSync(folder, { recursive: true });
});
beforeEach(async () => {
  await wipeEtcd();
  world = { items: [], issued: [], revoked: new Set(), failing: new Set(), log: [], slept: 0, beforeChange: undefined };
});

/** As a reseed to the cluster's first moment leaves it. */
async function wipeEtcd() {
  const { auth } = lone.client;
  await auth.authDisable();
  for (const name of await users()) await auth.userDelete({ name });
  for (const role of await roles()) await auth.roleDelete({ role });
}

const unlessFailing =
  (what, work) =>
  async (...args) => {
    if (world.failing.has(what)) throw new Error(`${what} is down`);
    return work(...args);
  };
const note = (message) => world.log.push(message);
const live = {
  store: { readRecord: unlessFailing('record', () => record) },
  declarations: {
    read: unlessFailing('table', () => declaredIn(world.items)),
    write: unlessFailing('writes', (item) => world.items.push(item)),
  },
  revocations: { serials: unlessFailing('bucket', () => world.revoked) },
  ledger: { list: async () => world.issued },
  member(...where) {
    const member = members.member(...where);
    return {
      ...member,
      apply: async (change) => Promise.resolve(world.beforeChange?.(change)).then(() => member.apply(change)),
    };
  },
  clock: {
    now: () => Date.now() + world.slept,
    async sleep(ms) {
      world.slept += ms;
    },
  },
  log: { info: note, warn: note, error: note },
};
const ask = (order) => serveAccessOrder(lone.settings, live, order);
const admin = {
  declarations: live.declarations,
  secrets: { exists: unlessFailing('secrets', (secret) => secret === 'arn') },
  ask,
  clients: {
    async serve({ action, name, request, passwordHash }) {
      if (action === 'forget') return world.issued.pop();
      const signed = await lone.issuer.certify(name, request, 10 * DAY, !!passwordHash);
      world.issued.push(entryFor(name, signed.certificate, Date.now()));
      return { ...signed, client: world.issued.at(-1) };
    },
  },
};

const round = () => keepAccessInStep(live);
const users = async () => (await lone.client.auth.userList()).users;
const roles = async () => (await lone.client.auth.roleList()).roles;
const rolesOf = async (name) => (await lone.client.auth.userGet({ name })).roles;
const auth = async () => (await authStatus(lone.client)).auth;
const enable = (force?) => ask({ action: 'auth-enable', force, confirm: lone.settings.cluster });
const standings = async () =>
  (await ask({ action: 'auth-status' })).auth.clients.map(({ user, state, may }) => `${user} ${state}: ${may}`);

async function issue(name, fields = {}) {
  const key = generateKey();
  const payload = { action: 'certify', name, request: (await requestFor(key)).request, ...fields };
  const reply = await certify(lone.settings, admin, payload);
  const etcd = connect(lone.url, { ...reply, key }, 60_000);
  onTestFinished(() => etcd.close());
  const put = (name) => etcd.put(name).value('x').exec();
  return { ...reply, key, etcd, put, get: (name) => etcd.get(name).exec(), notes: reply.access?.notes.join('\n') };
}

async function issueLogin(name, fields?) {
  const { password, passwordHash } = createPassword();
  const issued = await issue(name, { ...fields, passwordHash });
  const post = async (path, body, authorization = '') => {
    const tls = { ca: issued.authority, cert: issued.certificate, key: issued.key };
    const headers = authorization ? { authorization } : {};
    const sent = request(`${lone.url}/v3/${path}`, { method: 'POST', headers, agent: false, ...tls });
    return json((await once(sent.end(JSON.stringify(body)), 'response'))[0]);
  };
  const logIn = (given = password) => post('auth/authenticate', { name: issued.access.user, password: given });
  const put = async (key, token?) => {
    const session = token ? { token } : await logIn();
    return session.message ?? (await post('kv/put', { key: btoa(key) }, session.token)).message ?? 'OK';
  };
  return { ...issued, password, logIn, put };
}

async function makeByHand(name, role, prefix?) {
  await lone.client.auth.userAdd({ name, options: { no_password: true } });
  if (prefix) {
    await lone.client.auth.roleAdd({ name: role });
    await lone.client.role(role).grant({ permission: 'Readwrite', range: lone.client.range({ prefix }) });
  }
  if (role) await lone.client.auth.userGrantRole({ user: name, role });
}

test('a client is confined, for all certificates of its name, and a renewal or an idle round changes nothing', async () => {
  const first = await issue('shop', { prefixes: ['/shop/', '/café'] });
  expect(first.notes).toMatch(/authentication is off, so this confines nothing yet/);
  await first.put('/bank/a');
  const auditor = await issue('auditor', { readOnly: true });
  await enable();
  for (const key of ['/shop/a', '/café/b']) await first.put(key);
  for (const key of ['/bank/a', '/shop', '/shop0', '/cafê']) await expect(first.get(key)).rejects.toThrow(DENIED);
  await auditor.etcd.getAll().keys();
  await expect(auditor.put('/shop/a')).rejects.toThrow(DENIED);

  const before = await auth();
  const renewed = await issue('shop');
  await issue('shop', { prefixes: ['/café', '/shop/', '/shop/'] });
  await round();
  expect(await auth()).toEqual(before);
  expect(renewed.access.notes[0]).toBe('shop may read and write /café*, /shop/*, as declared before.');

  expect((await issue('shop', { prefixes: ['/shop/eu/'] })).notes).toMatch(
    /replaces .* every certificate of this name/,
  );
  await expect(first.put('/shop/a')).rejects.toThrow(DENIED);
  await first.put('/shop/eu/a');
  await issue('shop', { readOnly: true });
  await first.get('/shop/eu/a');
  await expect(first.put('/shop/eu/a')).rejects.toThrow(DENIED);
  await expect(first.get('/bank/a')).rejects.toThrow(DENIED);
});

test('enabling names every client that it would lock out, and leaves hand-made users as they are', async () => {
  await makeByHand('calico', 'calico', '/calico/');
  await makeByHand('old', 'old', '/old/');
  await makeByHand('bare');
  await makeByHand('boss', 'root');
  const [calico, stray] = [await issue('calico'), await issue('stray')];
  for (const name of ['bare', 'boss', 'root']) await issue(name);
  world.revoked.add((await issue('revoked')).client.serial);
  (await issue('expired')).client.expiresAt = new Date(0).toISOString();
  const old = await issue('old', { prefixes: ['/new/'] });
  expect(old.notes).toMatch(/hand-made user old, whose roles count in place/);
  await expect(issue('boss', { prefixes: ['/a/'] })).rejects.toThrow(/hand-made user boss with the root role/);
  await expect(issue('root', { readOnly: true })).rejects.toThrow(/cannot be confined/);
  await expect(issueLogin('root')).rejects.toThrow(/cannot be confined/);

  expect(await standings()).toEqual([
    'bare locked-out: nothing',
    'boss hand-made: anything',
    'calico hand-made: read and write /calico/*',
    'old overridden: read and write /old/*',
    'root root: anything',
    'stray locked-out: nothing',
  ]);
  const before = await auth();
  await expect(enable()).rejects.toThrow(/They are: bare, old \(its hand-made .*\), stray$/);
  await expect(ask({ action: 'auth-enable', force: true, confirm: 'other' })).rejects.toThrow(
    /not this cluster's name/,
  );
  await ask({ action: 'auth-enable', force: true });
  await round();
  expect(await auth()).toEqual(before);
  expect(world.log).toEqual([expect.stringContaining('hand-made user old')]);

  expect(await enable(true)).toMatchObject({ changed: true });
  expect(await enable()).toMatchObject({ changed: false, auth: { enabled: true, enforced: true, inStep: true } });
  await Promise.all([calico.put('/calico/a'), old.put('/old/a')]);
  await expect(stray.get('/calico/a')).rejects.toThrow(DENIED);
  expect((await issue('late')).notes).toMatch(/locked out now/);

  await lone.client.auth.roleAdd({ name: 'etcd-warden/old' });
  await lone.client.auth.userGrantRole({ user: 'old', role: 'etcd-warden/old' });
  await round();
  await old.put('/new/a');
  await expect(old.put('/old/a')).rejects.toThrow(DENIED);
  expect(await roles()).toEqual(['calico', 'etcd-warden/old', 'old']);

  await issue('calico', { prefixes: ['/other/'] });
  await serveAccess(admin, { action: 'auth-withdraw', name: 'calico' });
  expect(await rolesOf('calico')).toEqual(['calico']);
});

test('what is changed by hand is put back, and authentication stays on until it is disabled here', async () => {
  const shop = await issue('shop', { prefixes: ['/shop/'] });
  await enable();
  await lone.client.auth.userGrantRole({ user: 'shop', role: 'root' });
  await lone.client.role('etcd-warden/shop').grant([
    { permission: 'Read', range: lone.client.range({ prefix: '/shop/' }) },
    { permission: 'Read', key: '/bank/a' },
  ]);
  await lone.client.auth.authDisable();
  expect((await ask({ action: 'auth-status' })).auth).toMatchObject({ enabled: false, inStep: false });
  await round();
  await shop.put('/shop/a');
  await expect(shop.get('/bank/a')).rejects.toThrow(DENIED);

  await ask({ action: 'auth-disable' });
  expect(await auth()).toMatchObject({ enabled: true });
  await ask({ action: 'auth-disable', confirm: lone.settings.cluster });
  await round();
  await shop.get('/bank/a');
});

test('a gateway user outlives a reseed and a renewal, and ends with its revocation or its expiry', async () => {
  const first = await issueLogin('pg', { prefixes: ['/service/'] });
  const second = await issueLogin('pg');
  const undeclared = await issueLogin('other');
  expect(new X509Certificate(first.certificate).subject).toBe('OU=pg');
  expect(undeclared.notes).toMatch(/locked out once authentication is on/);
  await expect(enable()).rejects.toThrow(`They are: ${undeclared.access.user}`);
  await enable(true);
  await wipeEtcd();
  await round();
  expect([await first.put('/service/a'), await second.put('/service/a')]).toEqual(['OK', 'OK']);
  expect([await first.put('/bank/a'), await undeclared.put('/service/a')].join()).toMatch(/denied.*denied/);
  for (const wrong of ['', second.password]) expect((await first.logIn(wrong)).token).toBeUndefined();
  await expect(first.get('/service/a')).rejects.toThrow(DENIED);

  const { token } = await first.logIn();
  world.revoked.add(first.client.serial);
  await round();
  expect(await first.put('/service/a', token)).toMatch(/invalid auth token/);
  expect(await first.put('/service/a')).toMatch(/authentication failed/);
  expect(await second.put('/service/a')).toBe('OK');

  // While the revocations cannot be read, no password comes back.
  await wipeEtcd();
  world.failing.add('bucket');
  await round();
  expect(await users()).toEqual(['pg', 'root']);
  world.failing.clear();
  await round();
  expect(await users()).toEqual([undeclared.access.user, 'pg', second.access.user, 'root']);
  world.slept = 11 * DAY;
  await round();
  expect([await users(), await roles()]).toEqual([['pg', 'root'], ['etcd-warden/pg']]);
  expect(JSON.stringify([world.log, world.items])).not.toContain(first.password);
  expect(world.log.join()).not.toMatch(/\$2[aby]\$/);
});

test('a table that fails or is lost takes nothing away, and a revocation or a withdrawal still does', async () => {
  const shop = await issue('shop', { prefixes: ['/shop/'] });
  const pg = await issueLogin('pg', { prefixes: ['/service/'] });
  await enable();
  const before = await auth();
  world.failing.add('table');
  await round();
  expect(world.log.at(-1)).toMatch(/could not be brought in step: table is down/);
  world.failing.clear();
  Object.assign(world, { items: [], issued: [], revoked: new Set(['01']) });
  await round();
  expect(await auth()).toEqual(before);
  expect(await standings()).toContain('shop inherited: read and write /shop/*');

  world.revoked.add(pg.client.serial);
  await round();
  expect(await pg.put('/service/a')).toMatch(/authentication failed/);
  await shop.put('/shop/a');
  await expect(serveAccess(admin, { action: 'auth-withdraw', name: 'typo' })).rejects.toThrow(/No access is declared/);
  await serveAccess(admin, { action: 'auth-withdraw', name: 'shop' });
  await expect(shop.put('/shop/a')).rejects.toThrow(DENIED);

  // A reseed to an earlier time brings the user back.
  await makeByHand('shop', 'etcd-warden/shop', '/shop/');
  await round();
  expect(await users()).toEqual(['pg', 'root']);
});

test('a round that dies at any change is finished by the next, and a slow one undoes no narrowing', async () => {
  const pg = await issueLogin('pg', { prefixes: ['/service/'] });
  await enable();
  let deaths = 0;
  for (let died = true; died; deaths += Number(died)) {
    await wipeEtcd();
    let changes = 0;
    world.beforeChange = () => (changes++ < deaths ? undefined : Promise.reject(new Error('killed')));
    await round();
    died = changes > deaths;
    world.beforeChange = undefined;
    await round();
    expect(await pg.put('/service/a')).toBe('OK');
    expect(await pg.put('/bank/a')).toMatch(DENIED);
  }
  expect(deaths).toBe(12);

  await wipeEtcd();
  world.beforeChange = async ({ kind }) => {
    if (kind !== 'permit') return;
    world.beforeChange = undefined;
    await issueLogin('pg', { prefixes: ['/service/eu/'] });
  };
  await round();
  expect(await pg.put('/service/a')).toMatch(DENIED);
  expect(await pg.put('/service/eu/a')).toBe('OK');
});

test('a certificate is issued while etcd is out of reach, and none if its access cannot be stored', async () => {
  world.failing.add('record');
  expect((await issue('shop', { prefixes: ['/shop/'] })).notes).toMatch(/etcd was not reached.*not known/);
  world.failing = new Set(['writes']);
  await expect(issue('bank', { prefixes: ['/bank/'] })).rejects.toThrow(/No certificate was issued for bank/);
  world.failing.clear();
  await round();
  expect([await users(), world.issued.length]).toEqual([['shop'], 1]);

  world.items.push({ ...world.items[0], secret: 'arn' });
  await issue('shop', { prefixes: ['/shop/'] });
  await expect(issue('shop', { prefixes: ['/'] })).rejects.toThrow(/The stack declares that shop may/);
  await expect(serveAccess(admin, { action: 'auth-withdraw', name: 'shop' })).rejects.toThrow(/Remove its addClient/);
});

test('the release is warned of exactly if it lets a watch run past the prefix', async () => {
  const shop = await issue('shop', { prefixes: ['/a/'] });
  await enable();
  const { header } = await lone.client.put('/b/key').value('x');
  const stream = await shop.etcd.watchClient.watch();
  stream.on('error', () => undefined);
  onTestFinished(() => stream.cancel());
  const leaks = new Promise((resolve) =>
    stream.on('data', ({ canceled, events }) => (canceled || events.length > 0) && resolve(!canceled)),
  );
  const fromKey = { key: Buffer.from('/a/'), range_end: Buffer.from([0]), start_revision: header.revision };
  stream.write({ create_request: fromKey });
  expect(/can watch every key/.test(shop.notes)).toBe(await leaks);
});

test('the release is warned of exactly if it refuses Status to a confined client', async () => {
  const shop = await issue('shop', { prefixes: ['/a/'] });
  await enable();
  const { version } = await lone.client.maintenance.status();
  const answer = await shop.etcd.maintenance.status().catch(({ message }) => message);
  const warned = kubernetesWarnings(version, true).length > 0;
  expect(answer).toEqual(warned ? expect.stringContaining(DENIED) : expect.objectContaining({ version }));
});

test.each(['stay', 'are removed at once'])('a handover outlives a reseed, if the old roles %s', async (oldRoles) => {
  const reseed = () => wipeEtcd().then(() => makeByHand('old', 'wide', '/'));
  await reseed();
  const old = await issue('old', { prefixes: ['/new/'] });
  await enable(true);
  await lone.client.auth.roleAdd({ name: 'etcd-warden/old' });
  await lone.client.auth.userGrantRole({ user: 'old', role: 'etcd-warden/old' });
  if (oldRoles !== 'stay') await lone.client.auth.userRevokeRole({ name: 'old', role: 'wide' });
  await round();

  await reseed();
  await lone.client.auth.userGrantRole({ user: 'old', role: 'root' });
  await round();
  await old.put('/new/a');
  await expect(old.get('/bank/a')).rejects.toThrow(DENIED);

  await serveAccess(admin, { action: 'auth-withdraw', name: 'old' });
  await ask({ action: 'auth-disable', confirm: lone.settings.cluster });
  await reseed();
  expect((await ask({ action: 'auth-status' })).auth).toMatchObject({ inStep: false, handMade: [] });
  await round();
  expect(await users()).toEqual([]);
});

test('without --prefix, a name with no declaration is neither widened nor given a login that opens nothing', async () => {
  const shop = await issue('shop', { prefixes: ['/shop/'] });
  await issue('auditor', { readOnly: true });
  await issueLogin('pg', { prefixes: ['/service/'] });
  await makeByHand('old', 'old', '/old/');
  await enable();
  Object.assign(world, { items: [], issued: [] });
  await expect(issue('shop', { readOnly: true })).rejects.toThrow(/may read and write \/shop\/\*\. Give its prefixes/);
  for (const name of ['pg', 'old']) {
    await expect(issueLogin(name)).rejects.toThrow(/would be locked out/);
    await expect(issueLogin(name, { readOnly: true })).rejects.toThrow(/read every key/);
  }
  world.failing.add('record');
  await expect(issue('shop', { readOnly: true })).rejects.toThrow(/not known, since etcd was not reached/);
  await expect(issueLogin('pg')).rejects.toThrow(/may be locked out/);
  world.failing.clear();
  expect([world.items, world.issued]).toEqual([[], []]);

  await issue('auditor', { readOnly: true });
  await issue('shop', { readOnly: true, prefixes: ['/shop/'] });
  await shop.get('/shop/a');
  await expect(shop.get('/bank/a')).rejects.toThrow(DENIED);
});

test('the commands that are advised for a user with the root role never close its keys', async () => {
  await makeByHand('api', 'root');
  const api = await issue('api');
  world.items.push({ kind: 'client', name: 'api' });
  await enable();
  const follow = async (advice) => {
    for (const command of /: (etcdctl .*)/.exec(advice)[1].split(' && ')) {
      const [tool, ...words] = command.split(' ').map((word) => (word === "''" ? '' : word));
      await promisify(execFile)(join(lone.tools, tool), [
        `--endpoints=${lone.url}`,
        '--command-timeout=60s',
        ...lone.etcdctlFlags,
        ...words,
      ]);
      await api.put('/registry/a');
      await round();
      await api.put('/registry/a');
    }
  };
  const confine = () => issue('api', { prefixes: ['/registry/'] });
  await follow(await confine().catch(({ message }) => message));
  const { notes } = await confine();
  world.beforeChange = () => api.put('/registry/a');
  await follow(notes);
  expect(await rolesOf('api')).toEqual(['etcd-warden/api']);
  await expect(api.get('/bank/a')).rejects.toThrow(DENIED);
});

test("a declaration is the CLI's once its addClient's secret is known to be gone", async () => {
  const scope = { prefixes: ['/a/'], readOnly: false };
  for (const name of ['shop', 'bank']) world.items.push({ kind: 'client', name, scope, secret: 'gone' });
  const withdraw = () => serveAccess(admin, { action: 'auth-withdraw', name: 'bank' });
  world.failing.add('secrets');
  await expect(withdraw()).rejects.toThrow('secrets is down');
  world.failing.clear();
  await issue('shop', { prefixes: ['/b/'] });
  await withdraw();
  expect(await standings()).toEqual(['shop declared: read and write /b/*']);
});
