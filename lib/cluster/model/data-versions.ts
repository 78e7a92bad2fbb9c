import * as z from 'zod';
import { compareMinors } from './software.ts';

const minor = z.string().regex(/^\d+\.\d+$/);

/** The minor versions that a database names. A cluster has none in its first moments, and etcd 3.5 none for its files. */
export const dataVersionsSchema = z.object({ clusterVersion: minor.optional(), storageVersion: minor.optional() });
export type DataVersions = z.infer<typeof dataVersionsSchema>;

/** etcd 3.5 ignores a storage version, so one may be left over in data that it has long been writing. */
const FIRST_TO_KEEP_STORAGE_VERSION = '3.6';

/** The later minor version that the data needs, if this release cannot read it. */
export function minorNeededBy({ clusterVersion, storageVersion }: DataVersions, reader: string): string | undefined {
  const heeded = compareMinors(reader, FIRST_TO_KEEP_STORAGE_VERSION) >= 0;
  return [clusterVersion, heeded ? storageVersion : undefined]
    .filter((it): it is string => it !== undefined && compareMinors(it, reader) > 0)
    .toSorted(compareMinors)
    .at(-1);
}

export function describeTooNew(needs: string, reader: string): string {
  return `the source holds data of etcd ${needs}, which etcd ${reader} cannot read. Deploy a release of ${needs} as etcdVersion, or use an earlier source`;
}
