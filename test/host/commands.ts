import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { COMMAND_FILE, INSTANCE_VARIABLE, UNITS } from '../../lib/host/layout.ts';
import { UNIT_FILES } from '../../lib/host/units.ts';
import { bundleFolder } from '../../lib/stack/bundles.ts';
import { INSTANCE, USER } from './machine.ts';

/** Runs one of the shipped bundle's commands, with no more capabilities than its unit would give it. */
export function startCommand(root, command, environment = {}) {
  const allowed = /^CapabilityBoundingSet=(.*)$/m.exec(UNIT_FILES[UNITS[command]] ?? '')?.[1];
  const kept = (allowed?.match(/(?<=CAP_)\w+/g) ?? []).map((name) => `,+${name.toLowerCase()}`).join('');
  const limits = allowed === undefined ? [] : [`--bounding-set=-all${kept}`, '--no-new-privs'];
  const program = [process.execPath, join(bundleFolder('agent'), COMMAND_FILE)];
  const child = spawn('setpriv', [...limits, '--groups=0', ...program, command, `--root=${root}`, `--user=${USER}`], {
    env: { PATH: process.env.PATH, AWS_EC2_METADATA_DISABLED: 'true', [INSTANCE_VARIABLE]: INSTANCE, ...environment },
  });
  let output = '';
  for (const stream of [child.stdout, child.stderr]) {
    stream.on('data', (chunk) => {
      output += chunk;
    });
  }
  const ended = once(child, 'close').then(([code]) => ({ code, output }));
  const stop = (signal) => {
    child.kill(signal);
    return ended;
  };
  onTestFinished(() => stop('SIGKILL'));
  return { pid: child.pid, ended, stop, output: () => output };
}

/** Serves AWS's calls with `answer`, and gives the environment that leads a command there. */
export async function serveAws(answer) {
  const server = createServer(answer).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close());
  return {
    AWS_ENDPOINT_URL: `http://127.0.0.1:${server.address().port}`,
    AWS_REGION: 'eu-test-1',
    AWS_ACCESS_KEY_ID: 'dummy',
    AWS_SECRET_ACCESS_KEY: 'dummy',
    AWS_CONFIG_FILE: '/dev/null',
    AWS_SHARED_CREDENTIALS_FILE: '/dev/null',
  };
}
