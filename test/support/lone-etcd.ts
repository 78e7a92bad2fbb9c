import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { runShipper } from '../../lib/backup/change-log/shipper.ts';
import { publishSnapshot } from '../../lib/backup/snapshots/snapshot.ts';
import { parseSettings } from '../../lib/cluster/model/settings.ts';
import { randomHex } from '../../lib/common/random.ts';
import { systemClock } from '../../lib/common/system-clock.ts';
import { connect } from '../../lib/etcd/connection.ts';
import { streamSnapshot } from '../../lib/etcd/maintenance.ts';
import { connectShipper } from '../../lib/etcd/shipper-client.ts';
import { createIssuer } from '../../lib/pki/pki.ts';
import { generateKey, requestFor } from '../../lib/pki/x509.ts';
import { withPrivateEtcd } from '../../lib/restore/private-etcd.ts';
import { restore } from '../../lib/restore/restore.ts';
import { findEtcd } from '../../lib/sandbox/etcd/find.ts';
import { listen } from '../../lib/sandbox/http.ts';
import { poll } from '../../lib/sandbox/poll.ts';
import { SETTINGS } from './settings.ts';

export const GENERATION = { number: 1, token: 'lone' };
export const FLOOR = 1_000_000_000;
const TIMEOUT = 120_000;
/** No sandbox has a seat here. */
const ADDRESS = '127.0.0.2';
const quiet = { info: () => undefined, warn: () => undefined, error: () => undefined };

/** One real etcd with mutual TLS and no controller, and the backup code beside it. */
export class LoneEtcd {
  /** Of what is restored. */
  quotaBytes = 2 ** 40;
  /** What a job is told of its tools. Without it, a restore leaves the source's version to etcd. */
  etcdVersion = undefined;
  #cleanups = [];

  static async start(folder, { flags = [], own = undefined, tools = undefined, ...overrides } = {}) {
    const lone = new LoneEtcd();
    lone.folder = folder;
    lone.settings = parseSettings(JSON.stringify({ ...SETTINGS, ...overrides }));
    lone.tools = tools ?? (await findEtcd(process.env, () => undefined)).folder;
    await lone.#certify(own);
    const [client, peer] = [await lone.#reserve(), await lone.#reserve()];
    lone.url = `https://${ADDRESS}:${client}`;
    const urls = {
      'listen-client-urls': lone.url,
      'advertise-client-urls': lone.url,
      'listen-peer-urls': `http://${ADDRESS}:${peer}`,
    };
    const all = { 'data-dir': join(folder, 'etcd'), ...urls, ...lone.serverFlags };
    const args = [...Object.entries(all).map(([name, value]) => `--${name}=${value}`), ...flags];
    lone.process = spawn(join(lone.tools, 'etcd'), args, { env: {}, stdio: 'ignore' });
    lone.exited = once(lone.process, 'exit');
    await poll('etcd', TIMEOUT, async () => {
      lone.client?.close();
      lone.client = connect(lone.url, lone.identity, TIMEOUT);
      return lone.revision().catch(() => false);
    });
    return lone;
  }

  async #certify(own) {
    let secret: string | undefined = own && JSON.stringify({ format: 1, peer: own, client: own });
    const writeOnce = async (value) => {
      secret = value;
    };
    const issuer = createIssuer(this.settings, { name: '', read: async () => secret, writeOnce }, systemClock);
    const key = generateKey();
    const names = { seat: 'seat', address: ADDRESS, instanceAddress: ADDRESS };
    const issued = await issuer.issue({ key: await requestFor(key), ...names, mayCreateAuthorities: true });
    Object.assign(this, { issuer, clientAuthority: JSON.parse(secret).client });
    const file = (name, text) => {
      writeFileSync(join(this.folder, name), text);
      return join(this.folder, name);
    };
    this.identity = { authority: issued.clientAuthority, certificate: issued.client, key };
    const [ca, keyFile] = [file('ca.crt', issued.clientAuthority), file('member.key', key)];
    this.serverFlags = {
      'client-cert-auth': 'true',
      'cert-file': file('server.crt', issued.server),
      'key-file': keyFile,
      'trusted-ca-file': ca,
    };
    this.etcdctlFlags = [`--cacert=${ca}`, `--cert=${file('client.crt', issued.client)}`, `--key=${keyFile}`];
  }

  /** The same number is held on 127.0.0.1, so that no other test is given it. */
  #reserve() {
    const server = createServer();
    this.#cleanups.push(() => server.close());
    return listen(server);
  }

  async revision() {
    return Number((await this.client.kv.range({ key: Buffer.from('x') })).header.revision);
  }

  backUp(catalog) {
    return publishSnapshot(
      catalog,
      systemClock,
      { generation: GENERATION, reason: 'test' },
      streamSnapshot(this.client, TIMEOUT),
    );
  }

  /** Runs the real shipper. `onFeed` sees each watch that it opens, and `onLook` each answer of the member's. */
  ship(
    catalog,
    {
      onFeed = (_feed) => undefined,
      onLook = (_look) => undefined,
      log = quiet,
      wakeBackup = async () => undefined,
    } = {},
  ) {
    const stop = new AbortController();
    const connectTo = async () => {
      const client = connectShipper(GENERATION.token, this.url, this.identity, TIMEOUT);
      const follow = async (start) => {
        const feed = await client.follow(start);
        onFeed(feed);
        return feed;
      };
      const look = async () => {
        const answer = await client.look();
        onLook(answer);
        return answer;
      };
      return { ...client, follow, look };
    };
    const ports = {
      connect: connectTo,
      token: async () => GENERATION.token,
      wakeBackup,
      catalog,
      clock: systemClock,
      log,
    };
    const running = runShipper(this.settings, ports, stop.signal);
    const end = () => {
      stop.abort();
      return running;
    };
    this.#cleanups.push(end);
    return end;
  }

  async shipped(catalog) {
    const revision = await this.revision();
    await poll(
      `revision ${revision} in the log`,
      TIMEOUT,
      async () => (await catalog.segments(GENERATION.token, revision)).length > 0,
    );
  }

  jobContext(volume, report = (_step) => undefined) {
    mkdirSync(volume, { recursive: true });
    const { tools, etcdVersion, serverFlags, identity } = this;
    const { signal } = new AbortController();
    return { volume, tools, etcdVersion, serverFlags, identity, signal, log: quiet, report };
  }

  /** Restores as a reseed does, and hands `look` a client of the result. */
  async restored(catalog, source, look, report?) {
    const jobContext = this.jobContext(join(this.folder, 'volume'), report);
    const generation = { number: 2, token: randomHex() };
    const job = {
      kind: 'restore',
      id: '',
      seat: 'seat',
      volumeId: '',
      address: ADDRESS,
      generation,
      floor: FLOOR,
      quotaBytes: this.quotaBytes,
      source,
    };
    const restored = await restore(this.settings, catalog, jobContext, job);
    report?.('done');
    const flags = {
      name: 'seat',
      'data-dir': join(jobContext.volume, 'staged'),
      'quota-backend-bytes': `${this.quotaBytes}`,
    };
    return withPrivateEtcd(jobContext, TIMEOUT, flags, (client) => look(client, restored));
  }

  async close() {
    for (const cleanup of this.#cleanups) await cleanup();
    this.client.close();
    this.process.kill('SIGKILL');
    await this.exited;
  }
}

export const ALL_KEYS = { key: Buffer.from([0]), range_end: Buffer.from([0]) };
