import type { Catalog } from '../backup/catalog.ts';
import type { BackupPorts } from '../backup/run-backup.ts';
import { publishSnapshot } from '../backup/snapshots/snapshot.ts';
import type { Timers } from '../cluster/model/timers.ts';
import type { TlsIdentity } from '../common/runtime.ts';
import { systemClock } from '../common/system-clock.ts';
import { Connections, rethrow, toHex } from './connection.ts';
import { authStatus, changeAt, digestAt, streamSnapshot } from './maintenance.ts';

/** The backup function's etcd port. */
export function createBackupSource(
  identity: () => Promise<TlsIdentity>,
  catalog: Catalog,
  timers: Timers,
): BackupPorts['etcd'] & { close(): void } {
  const connections = new Connections(timers.etcdCall);
  const slow = new Connections(timers.hash);
  return {
    async look(url) {
      const { header, auth } = await connections.use(url, await identity(), authStatus).catch(rethrow);
      return { url, clusterId: toHex(header.cluster_id), revision: Number(header.revision), auth };
    },
    async digest(url, revision) {
      return slow.use(url, await identity(), (client) => digestAt(client, revision)).catch(rethrow);
    },
    async changeAt(url, revision) {
      return connections.use(url, await identity(), (client) => changeAt(client, revision, timers.etcdCall));
    },
    async backUp({ url, clusterId }, occasion) {
      return connections.use(url, await identity(), async (client) => {
        const { version: etcdVersion } = await client.maintenance.status().catch(rethrow);
        const chunks = streamSnapshot(client, timers.streamStall);
        return publishSnapshot(catalog, systemClock, { ...occasion, etcdVersion }, chunks, async () => {
          // The next generation takes over the same address, and a snapshot does not say whose it is.
          const { header } = await client.maintenance.status();
          if (toHex(header.cluster_id) !== clusterId) throw new Error('the cluster was reseeded during the snapshot');
        });
      });
    },
    close() {
      connections.close();
      slow.close();
    },
  };
}
