import { describeLacking, isKnownToLack } from '../cluster/model/flags.ts';
import { harmfulFlagsIn } from '../stack/harmful-flags.ts';
import { isOwnArchive } from './mirror.ts';
import type { Change, DeployPorts } from './ports.ts';
import type { JanitorProperties } from './resources.ts';

/** Only what this deploy adds is refused: a cluster that has such a flag already must still take updates. */
export async function checkFlags(ports: DeployPorts, change: Change<JanitorProperties>): Promise<void> {
  const { EtcdFlags = [], EtcdVersion, Mirror } = change.properties;
  // A cluster that runs has its agents ask the binary. A new one would wait for the deploy's timeout.
  const upstream = change.type === 'Create' && !(Mirror && isOwnArchive(Mirror));
  const lacking = upstream ? EtcdFlags.filter((flag) => isKnownToLack(EtcdVersion, flag)) : [];
  if (lacking.length > 0) await refuse(ports, change, `Change etcdFlags: ${describeLacking(EtcdVersion, lacking)}`);

  const harmful = harmfulFlagsIn(EtcdFlags);
  if (harmful.length === 0) return;
  const had = harmfulFlagsIn((await flagsBefore(ports, change)) ?? EtcdFlags).map(({ name }) => name);
  const added = harmful.filter(({ name }) => !had.includes(name)).map(({ why }) => why);
  if (added.length > 0) await refuse(ports, change, `Remove from etcdFlags: ${added.join('; ')}`);
  ports.log.warn(`etcdFlags does harm: ${harmful.map(({ why }) => why).join('; ')}.`);
}

async function refuse({ isRollingBack }: DeployPorts, { stackId }: Change<object>, why: string): Promise<void> {
  if (!(await isRollingBack(stackId))) throw new Error(why);
}

/** Nothing, if they are unknown. */
async function flagsBefore(
  { store }: DeployPorts,
  { type, before }: Change<JanitorProperties>,
): Promise<string[] | undefined> {
  if (type === 'Create') return [];
  // The first release did not send them. The controller is updated after the janitor, so its record has them still.
  return before?.EtcdFlags ?? (await store.readRecord().catch(() => undefined))?.lineup?.wanted.flags;
}
