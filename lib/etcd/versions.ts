import type { Etcd3 } from 'etcd3';
import { readFields } from '../backup/database/records.ts';
import { minorBefore, minorOf } from '../cluster/model/software.ts';
import type { Versions } from '../cluster/view/observation.ts';
import type { BareGrpc } from './bare-grpc.ts';
import { refusalOf } from './connection.ts';

/** In `StatusResponse`, from etcd 3.6. etcd3's proto lacks it. */
const STORAGE_VERSION = 11;

/**
 * No RPC of etcd 3.5 gives the cluster's version, and a flag can move `/version` to another port. But etcd validates a
 * downgrade, which changes nothing, only to the version just before the cluster's. That is the member's own or, in an
 * upgrade or a downgrade, the one before. A cluster that has yet to decide has neither.
 */
export async function readVersions(client: Etcd3, bare: BareGrpc, version: string): Promise<Versions | undefined> {
  for (const cluster of [minorOf(version), minorBefore(version)]) {
    const refusal = await client.maintenance.downgrade({ action: 'Validate', version: minorBefore(cluster) }).then(
      () => undefined,
      (error: unknown) => refusalOf(error) ?? 'no answer',
    );
    if (refusal?.includes('invalid downgrade target version')) continue;
    const downgrading = refusal?.includes('downgrade job in progress') ?? false;
    if (refusal && !downgrading) break;
    return { cluster, downgrading, storage: cluster === minorOf(version) ? undefined : await readStorage(bare) };
  }
  return undefined;
}

async function readStorage(bare: BareGrpc): Promise<string | undefined> {
  const status = await bare.call('Maintenance/Status', Buffer.alloc(0));
  let storage: string | undefined;
  const take = (field: number, _: number, start: number, end: number): void => {
    if (field === STORAGE_VERSION) storage = status?.toString('latin1', start, end);
  };
  if (status) readFields(status, take, Number.POSITIVE_INFINITY);
  return storage && minorOf(storage);
}
