import { setTimeout } from 'node:timers/promises';
import { isSettled, type Status } from '../cluster/status/status.ts';
import type { Deployment } from '../sandbox/deployment.ts';
import { injectFault } from '../sandbox/faults.ts';
import { Writer } from '../sandbox/writer.ts';
import { narrate, withSandbox } from './foreground.ts';
import { seconds } from './format.ts';
import { say } from './output.ts';
import { formatLastReseed, formatMembers } from './status-table.ts';

/** How long the client writes between the acts. */
const INTERMISSION = 3000;

type Member = Status['members'][number];

/** Three members, three faults, and a check of every write. Any failure throws. */
export async function demo(): Promise<void> {
  say('A sandbox on this machine: the real controller, agent and etcd, on a stand-in for AWS.');
  if (!(await withSandbox({ size: 3 }, ({ cluster }) => play(cluster)))) throw new Error('The demo was interrupted.');
}

async function play(cluster: Deployment): Promise<void> {
  let actStart = Date.now();
  narrate(cluster, () => actStart);
  async function perform(
    title: string,
    begin: () => Promise<void>,
    done: (status: Status) => boolean,
  ): Promise<Status> {
    say(`\n${title}\n`);
    actStart = Date.now();
    await begin();
    const status = await cluster.waitFor('a healthy cluster', (it) => isSettled(it) && done(it));
    say(`\nHealthy after ${seconds(Date.now() - actStart)}.\n\n${formatMembers(status)}`);
    return status;
  }

  const born = await perform(
    '1. The Auto Scaling group launches three instances.',
    () => cluster.start(),
    () => true,
  );
  const writer = new Writer(cluster, await cluster.clientIdentity());
  try {
    await setTimeout(INTERMISSION);
    const leader = pick(born, 'leader');
    const moved = await perform(
      `2. While a client writes, the instance of the leader, ${leader.seat}, is terminated.`,
      () => injectFault(cluster, 'terminate-instance', leader.seat),
      ({ members }) => members.some((it) => it.memberId === leader.memberId && it.instanceId !== leader.instanceId),
    );

    await setTimeout(INTERMISSION);
    const victim = pick(moved, 'follower');
    const healed = await perform(
      `3. The disk of ${victim.seat} is wiped.`,
      () => injectFault(cluster, 'wipe-volume', victim.seat),
      ({ members }) => members.every((it) => it.memberId !== victim.memberId),
    );

    await setTimeout(INTERMISSION);
    await writer.verify(healed.members.map(({ clientUrl }) => clientUrl));
    say(`\nAll ${writer.acknowledged.length} acknowledged writes are on all three members, and their hashes agree.`);
    say(`The longest pause between two writes was ${seconds(writer.longestStall)}.`);
  } finally {
    await writer.stop();
  }

  const { lossWindowSeconds } = cluster.settings.backup;
  const second = new Writer(cluster, await cluster.clientIdentity(), 'again/');
  try {
    await setTimeout(INTERMISSION);
    const seats = (await cluster.status()).members.map(({ seat }) => seat);
    const reseeded = await perform(
      '4. Every volume is destroyed. Only S3 is left.',
      () => injectFault(cluster, 'delete-volume', ...seats),
      ({ generation }) => generation > born.generation,
    );
    const urls = reseeded.members.map(({ clientUrl }) => clientUrl);
    const lost = await second.verify(urls, { at: actStart, window: lossWindowSeconds * 1000 });
    await writer.verify(urls);
    say(`\n${formatLastReseed(reseeded)}\n`);
    say(
      `The cluster is back from S3. Of ${writer.acknowledged.length + second.acknowledged.length} acknowledged writes it lost ` +
        `the last ${lost.writes} before the fault: ${seconds(lost.span)} of the ${lossWindowSeconds} s that it may.`,
    );
    say('To try your own faults: etcd-warden sandbox up, or in a clone: npm run -s cli -- sandbox up');
  } finally {
    await second.stop();
  }
}

function pick(status: Status, role: Member['role']): Member {
  const member = status.members.find((it) => it.role === role);
  if (!member) throw new Error(`The cluster has no ${role}.`);
  return member;
}
