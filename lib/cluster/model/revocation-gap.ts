import { compareVersions } from 'compare-versions';
import { minorOf, type Software } from './software.ts';

export const CRL_FLAG = '--client-crl-file';
const HTTP_FLAG = '--listen-client-http-urls';

/** The first releases that check the list for gRPC when HTTP has a port of its own. */
const MENDED: Readonly<Record<string, string>> = { '3.5': '3.5.32', '3.6': '3.6.13' };

/** Why an etcd with this release and these flags lets revoked certificates in, if it does. */
export function revocationGapOf({ release, flags }: Software): string | undefined {
  const has = (name: string): boolean => flags.some((flag) => flag.split('=')[0] === name);
  if (has(CRL_FLAG)) return `${CRL_FLAG} in etcdFlags takes the place of the list of revoked certificates`;
  const mended = MENDED[minorOf(release?.version ?? '3.5')];
  if (has(HTTP_FLAG) && mended && (!release || compareVersions(release.version, mended) < 0))
    return `with ${HTTP_FLAG} in etcdFlags, etcd before ${mended} lets revoked certificates use gRPC`;
  return undefined;
}
