import { connect, createServer } from 'node:net';
import { setTimeout } from 'node:timers/promises';
import { expect, onTestFinished, test, vi } from 'vitest';
import { localOnDemand } from '../../../lib/etcd/local-on-demand.ts';
import { LoneEtcd } from '../../support/lone-etcd.ts';
import { scratch } from '../../support/scratch.ts';

// The tests choose what happens in the pause between two tries.
vi.mock('node:timers/promises', { spy: true });

/** A real etcd behind a port that refuses connections until `open`. */
async function start() {
  const lone = await LoneEtcd.start(scratch());
  const onNews = vi.fn();
  const { local } = localOnDemand(60_000, onNews);
  const { hostname, port } = new URL(lone.url);
  const sockets = [];
  const door = createServer((socket) => {
    const inner = connect(Number(port), hostname);
    for (const end of [socket, inner]) sockets.push(end.on('error', () => undefined));
    socket.pipe(inner).pipe(socket);
  });
  onTestFinished(() => {
    local.disconnect();
    for (const socket of sockets) socket.destroy();
    door.close();
    return lone.close();
  });
  // etcd's number is this test's alone.
  const address = '127.0.0.3';
  const open = () => new Promise((resolve) => door.listen(Number(port), address, resolve));
  return { lone, local, onNews, sockets, open, ask: () => local.ask(`https://${address}:${port}`, lone.identity) };
}

test('an etcd that listens just after the question still answers it', async () => {
  const { ask, open } = await start();
  vi.mocked(setTimeout).mockImplementationOnce(open);
  expect(await ask()).toBe('serving');
});

test('an etcd that does not listen is silent', async () => {
  const { ask, onNews } = await start();
  expect(await ask()).toBe('silent');
  expect(onNews).not.toHaveBeenCalled();
});

test('a question makes no connection after a disconnect', async () => {
  const { local, sockets, ask, open } = await start();
  vi.mocked(setTimeout).mockImplementationOnce(() => open().then(() => local.disconnect()));
  expect(await ask()).toBe('unknown');
  expect(sockets).toEqual([]);
});

test('it is news that etcd serves, once, and that it has died, without a question', async () => {
  const { lone, local, onNews } = await start();
  for (const _ of [1, 2]) expect(await local.ask(lone.url, lone.identity)).toBe('serving');
  expect(onNews).toHaveBeenCalledTimes(1);
  lone.process.kill('SIGKILL');
  await vi.waitFor(() => expect(onNews).toHaveBeenCalledTimes(2), 60_000);
});
