import type { Managed } from '../clients/managed.ts';
import { messageOf } from '../cluster/parse.ts';
import type { Settings } from '../cluster/settings.ts';
import type { Change, DeployPorts, Progress } from './ports.ts';

/** Has a client's secret filled. The certificates function does that, so that no key passes through here. */
export async function client(
  { timers }: Settings,
  { runErrand, clock, log }: DeployPorts,
  { type, properties, startedAt }: Change<Managed>,
): Promise<Progress> {
  const { name, secret } = properties;
  try {
    await runErrand({ action: type === 'Delete' ? 'release' : 'renew', client: properties });
  } catch (error) {
    if (clock.now() - startedAt < timers.deployCall) return 'again';
    if (type !== 'Delete') throw new Error(`The secret of client ${name} could not be filled: ${messageOf(error)}`);
    log.warn(`Client ${name} stays listed until its certificate nears its end: ${messageOf(error)}`);
  }
  return type === 'Delete' ? {} : { id: secret, attributes: { SecretArn: secret } };
}
