import { setTimeout } from 'node:timers/promises';
import type { Admin } from './admin-client.ts';
import { unconfirmed } from './control.ts';
import { type Named, nextCommand } from './on-cluster.ts';
import { note, print, say } from './output.ts';
import { POLL, Progress } from './progress.ts';

export type DowngradeOptions = Named<{ readonly confirm?: string; readonly json?: boolean }>;

export async function downgrade(admin: Admin, version: string, options: DowngradeOptions): Promise<void> {
  const { confirm, json, cluster } = options;
  const { downgrade: reply } = await admin('downgrade', { version, confirm });
  const { state, from, to } = reply;
  if (state === 'preview') {
    const plan = `After a backup, the members would go from etcd ${from} to ${to}, one at a time, the leader last.`;
    return print(json, reply, `${plan}\nNothing was changed. To downgrade, run it with --confirm ${cluster}`);
  }
  if (state === 'accepted') {
    print(json, reply, 'The request is stored.');
    return unconfirmed(`The controller has not taken it up yet. See: ${nextCommand('status', options)}`);
  }
  if (state === 'started') {
    if (confirm === undefined) return print(json, reply, `The downgrade from etcd ${from} to ${to} is under way.`);
    const tell = json ? note : say;
    tell('The controller has the request. It goes on if you interrupt this.\n');
    await follow(admin, to, new Progress(tell));
    tell('');
  }
  print(json, { ...reply, state: 'done' }, `Every member runs etcd ${to}.`);
}

async function follow(admin: Admin, version: string, progress: Progress): Promise<void> {
  for (; ; await setTimeout(POLL)) {
    const status = await progress.read(async () => (await admin('status')).status);
    if (!status) continue;
    const { rollout, operations = [], members, waitingFor } = status;
    if (rollout && rollout.state !== 'rolling') throw new Error(`The downgrade has stopped. ${rollout.detail}`);
    progress.show(waitingFor);
    if (rollout || operations.some(({ kind }) => kind === 'downgrade')) continue;
    if (members.some((it) => it.version && it.version !== version))
      throw new Error(`The downgrade was called off: the stack no longer names etcd ${version}`);
    if (status.healthy) return;
  }
}
