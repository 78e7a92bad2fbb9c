import { setTimeout } from 'node:timers/promises';
import type { Etcd3 } from 'etcd3';
import type { ConnectionPool } from 'etcd3/lib/connection-pool.js';
import type { LocalAnswer, LocalEtcd } from '../agent/ports.ts';
import { messageOf } from '../common/parse.ts';
import type { TlsIdentity } from '../common/runtime.ts';
import { Connections, isTimeout, refusalOf } from './connection.ts';

const HEALTH_READ = { key: Buffer.from('health'), count_only: true };
/** etcd listens about a tenth of a second after its start. A join would otherwise wait for one more look by the agent. */
const TRIES = 5;
const TRY_EVERY = 40;

/** The agent's look at the member beside it. `onNews` is told when it first serves on a connection, and when that ends. */
export function createLocalEtcd(deadline: number, onNews: () => void): LocalEtcd {
  const connections = new Connections(deadline);
  const watched = new WeakSet<Etcd3>();
  const askAndWatch = async (client: Etcd3): Promise<LocalAnswer> => {
    const answer = await ask(client);
    if (answer === 'serving' && !watched.has(client)) {
      watched.add(client);
      void untilDisconnected(client).then(onNews, onNews);
      onNews();
    }
    return answer;
  };
  let disconnects = 0;
  return {
    async ask(url, tls) {
      const before = disconnects;
      // A try after a disconnect would leave the next question a connection with this one's certificate.
      for (let tries = 1; disconnects === before; tries += 1) {
        try {
          return await connections.use(url, tls, askAndWatch);
        } catch (error) {
          if (tries === TRIES || !isRefused(error)) return classify(error);
        }
        await setTimeout(TRY_EVERY);
      }
      return 'unknown';
    },
    disconnect() {
      disconnects += 1;
      connections.close();
    },
  };
}

/** For the load balancer. It has a connection of its own, which the agent's restarts of etcd do not close. */
export function createClientCheck(deadline: number): (url: string, tls: TlsIdentity) => Promise<boolean> {
  const connections = new Connections(deadline);
  // A learner refuses a linearizable read.
  return (url, tls) => connections.use(url, tls, (client) => client.kv.range(HEALTH_READ)).then(() => true);
}

/** Any other failure may be the asker's own, such as an expired certificate. */
function classify(error: unknown): LocalAnswer {
  return isTimeout(error) || isRefused(error) ? 'silent' : 'unknown';
}

/** etcd3 has no event for it, but gRPC's channel does. */
async function untilDisconnected(client: Etcd3): Promise<void> {
  const { pool } = client as unknown as { pool: ConnectionPool };
  const channel = await pool.withConnection('Maintenance', (service) => service.client.getChannel());
  await new Promise((resolve) =>
    channel.watchConnectivityState(channel.getConnectivityState(false), Number.POSITIVE_INFINITY, resolve),
  );
}

function isRefused(error: unknown): boolean {
  return messageOf(error).includes('ECONNREFUSED');
}

/**
 * With etcd's authentication on, the agent is nobody. Being told so is an answer too, and so is the
 * refusal of every read under the CORRUPT alarm, which no restart would cure.
 */
function isDenial(error: unknown): boolean {
  return /permission denied|user name|not supported for learner|corrupt cluster/.test(refusalOf(error) ?? '');
}

async function ask(client: Etcd3): Promise<LocalAnswer> {
  const status = await client.maintenance.status().catch((error: unknown) => {
    if (!isDenial(error)) throw error;
  });
  if (status?.leader === '0') return 'no-quorum';
  if (status?.isLearner) return 'serving';
  // A read is denied only after the quorum has confirmed it.
  return client.kv.range(HEALTH_READ).then(
    () => 'serving',
    (error) => (isDenial(error) ? 'serving' : 'no-quorum'),
  );
}
