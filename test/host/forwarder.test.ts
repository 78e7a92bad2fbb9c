import { mkdirSync, writeFileSync } from 'node:fs';
import { json } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { forward } from '../../lib/host/forwarder.ts';
import { LOG_GROUP_VARIABLE, PATHS, UNITS } from '../../lib/host/layout.ts';
import { poll } from '../../lib/sandbox/poll.ts';
import { serveAws, startCommand } from './commands.ts';
import { INSTANCE } from './machine.ts';
import { scratchRoot } from './scratch-root.ts';

const HOUR = 3_600_000;

/** Why CloudWatch Logs would refuse this batch, by its API reference. */
function faultOf(events) {
  const times = events.map(({ timestamp }) => timestamp);
  const sizes = events.map(({ message }) => Buffer.byteLength(message) + 26);
  if (events.length === 0 || events.length > 10_000) return 'the number of events';
  if (sizes.reduce((a, b) => a + b) > 1_048_576 || sizes.some((size) => size > 262_144)) return 'the size';
  if (times.some((time, index) => time < times[index - 1])) return 'the order';
  return times.at(-1) - times[0] > 24 * HOUR ? 'the span' : undefined;
}

async function cloudWatchLogs() {
  const logs = { streams: new Map(), down: false, refused: 0 };
  const aws = await serveAws(async (request, response) => {
    const { logGroupName, logStreamName, logEvents } = await json(request);
    const name = `${logGroupName}/${logStreamName}`;
    const refuse = (__type) => response.writeHead(400).end(JSON.stringify({ __type }));
    logs.refused += Number(logs.down);
    if (logs.down) return refuse('AccessDeniedException');
    if (request.headers['x-amz-target'].endsWith('CreateLogStream')) {
      if (logs.streams.has(name)) return refuse('ResourceAlreadyExistsException');
      logs.streams.set(name, []);
    } else if (!logs.streams.has(name)) return refuse('ResourceNotFoundException');
    else if (faultOf(logEvents)) return refuse('InvalidParameterException');
    else logs.streams.get(name).push(...logEvents.map(({ message }) => message));
    response.end('{}');
  });
  const environment = { ...aws, [LOG_GROUP_VARIABLE]: 'group' };
  return Object.assign(logs, { environment, lines: () => logs.streams.get(`group/${INSTANCE}`) ?? [] });
}

/** A scratch root with a journal. `write` runs shell lines while a real journald listens. */
function instance() {
  const { at, run } = scratchRoot();
  mkdirSync(at(PATHS.forwarder), { recursive: true });
  writeFileSync(at('etc/machine-id'), `${'a1'.repeat(16)}\n`);
  writeFileSync(at('etc/systemd/journald.conf'), '[Journal]\nReadKMsg=no\nAudit=\nRateLimitIntervalSec=0\n');
  const write = (lines) =>
    expect(
      run(`set -e; rm -f /run/systemd/journal/{stdout,socket}
        mkdir -p /sys/fs/cgroup; unshare --cgroup mount -t cgroup2 -o ro none /sys/fs/cgroup
        /lib/systemd/systemd-journald & journald=$!
        until [ -S /run/systemd/journal/socket ] && [ -S /run/systemd/journal/stdout ]; do /usr/bin/sleep 0.05; done
        ${lines}
        echo $$-$RANDOM >/tmp/mark; systemd-cat -t mark </tmp/mark
        until journalctl -q -o cat -t mark 2>/dev/null | grep -qxf /tmp/mark; do /usr/bin/sleep 0.05; done
        kill $journald; wait`),
    ).toEqual({ code: 0, output: expect.any(String) });
  return { root: at(''), at, write };
}

test("the units' lines reach CloudWatch Logs as JSON, once each, through an outage and a restart", async () => {
  const [{ root, at, write }, logs] = [instance(), await cloudWatchLogs()];
  const etcdLine = '{"level":"info","msg":"a\u2028key","id":18446744073709551615}';
  write(`echo '${etcdLine}' | systemd-cat -t etcd-warden-etcd
    printf 'panic: \\033[1m\\n' | systemd-cat -t etcd-warden-shipper
    echo 'not ours' | systemd-cat -t sshd
    printf 'SYSLOG_IDENTIFIER=systemd\\nUNIT=${UNITS.etcd}\\nMESSAGE=Main process exited\\n' | logger --journald`);
  // What a crash could leave of the cursor.
  writeFileSync(at(`${PATHS.forwarder}/cursor`), 's=12');
  const first = startCommand(root, 'forwarder', logs.environment);
  await poll(first.output, 30_000, () => logs.lines().length >= 3);
  expect(logs.lines().toSorted()).toEqual([
    `{"unit":"etcd",${etcdLine.slice(1)}`,
    '{"unit":"shipper","message":"panic: \\u001b[1m"}',
    '{"unit":"systemd","message":"Main process exited"}',
  ]);

  logs.down = true;
  write(`seq -f '{"n":%g,"padding":"${'x'.repeat(500)}"}' 3000 | systemd-cat -t etcd-warden-agent
    until [ "$(journalctl -q -o cat -t etcd-warden-agent | wc -l)" = 3000 ]; do /usr/bin/sleep 0.05; done`);
  await poll(first.output, 30_000, () => logs.refused > 0);
  const { code, output } = await first.stop('SIGTERM');
  expect([code, output.match(/The logs are held back.*AccessDenied/g)?.length]).toEqual([0, 1]);

  logs.down = false;
  const second = startCommand(root, 'forwarder', logs.environment);
  await poll(second.output, 60_000, () => logs.lines().length >= 3003);
  expect(await second.stop('SIGTERM')).toEqual({ code: 0, output: '' });
  const numbers = logs.lines().map((line) => JSON.parse(line).n);
  expect(numbers.slice(3)).toEqual(Array.from({ length: 3000 }, (_, index) => index + 1));
});

test.each([
  ['many short lines', 25_000, () => ({ text: '' })],
  ['lines that grow when they are escaped', 30, () => ({ text: '\u0001'.repeat(100_000) })],
  ['a backlog of days', 100, (index) => ({ timestamp: index * HOUR })],
  ['a clock that is set back', 100, (index) => ({ timestamp: (index % 7) * 5 * HOUR })],
])('%s go out in batches that CloudWatch Logs takes', async (_, length, make) => {
  const entries = Array.from({ length }, (_, index) => ({
    ...{ cursor: `${index}`, timestamp: 1, unit: 'etcd', text: 'line' },
    ...make(index),
  }));
  const [batches, stop] = [[], new AbortController()];
  const ports = {
    read: (cursor = -1) => entries.slice(Number(cursor) + 1),
    send: async (events) => batches.push(events),
    memory: { read: async () => undefined, write: async () => undefined },
    clock: { sleep: async (ms) => ms > 0 && stop.abort() },
    log: { warn: expect.unreachable },
  };
  await forward(ports, stop.signal);
  expect(batches.map(faultOf).filter(Boolean)).toEqual([]);
  expect([batches.length > 1, batches.flat().length]).toEqual([true, length]);
});
