import { createServer } from 'node:net';
import { setImmediate } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { minorOf } from '../../../lib/cluster/model/software.ts';
import { PRODUCTION_TIMERS } from '../../../lib/cluster/model/timers.ts';
import type { Membership } from '../../../lib/cluster/view/observation.ts';
import { createEtcd } from '../../../lib/etcd/members.ts';
import { listen } from '../../../lib/sandbox/http.ts';
import { poll } from '../../../lib/sandbox/poll.ts';
import { LoneEtcd } from '../../support/lone-etcd.ts';
import { scratch } from '../../support/scratch.ts';

const DEADLINE = 5000;

async function start() {
  const lone = await LoneEtcd.start(scratch());
  onTestFinished(() => lone.close());
  const port = createEtcd(async () => lone.identity, { ...PRODUCTION_TIMERS, etcdProbe: DEADLINE });
  onTestFinished(() => port.close());
  return { lone, port };
}

test('a member is not taken for unreachable because the controller was too busy to hear it', async () => {
  const { lone, port } = await start();
  const answer = port.probe(lone.url);
  await setImmediate();
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, DEADLINE + 100);
  expect(await answer).toMatchObject({ kind: 'voter' });
});

test("a voter says the cluster's version, if it is asked", async () => {
  const { lone, port } = await start();
  const vitalsOf = async (asked) => ((await port.probe(lone.url, asked)) as Membership).vitals;
  const versions = await poll('etcd to decide', 60_000, async () => (await vitalsOf(true))?.versions);
  const vitals = await vitalsOf(false);
  expect(versions).toEqual({ cluster: minorOf(vitals.version), downgrading: false });
  expect(vitals.versions).toBeUndefined();
});

test('a controller that was free to listen asks a silent member once', async () => {
  const { port } = await start();
  const sockets = [];
  const silent = createServer((socket) => sockets.push(socket));
  onTestFinished(() => {
    for (const socket of sockets) socket.destroy();
    silent.close();
  });
  const answer = await port.probe(`https://127.0.0.1:${await listen(silent)}`);
  expect(answer).toEqual({ kind: 'unreachable', reason: 'no answer before the deadline' });
  expect(sockets).toHaveLength(1);
});
