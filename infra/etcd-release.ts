import { Token } from 'aws-cdk-lib';
import { compareVersions } from 'compare-versions';
import * as z from 'zod';
import type { Release } from '../lib/cluster/model/software.ts';
import {
  type Archive,
  archiveNameOf,
  DEFAULT_VERSION,
  OLDEST_VERSION,
  PINNED_VERSIONS,
  pinnedArchiveWith,
  pinnedRelease,
  RECOMMENDED_VERSION,
  releaseOf,
  SUPPORTED_MINORS,
  upstreamUrlOf,
} from '../lib/stack/releases.ts';
import type { EtcdClusterProps } from './props.ts';
import { check, refuse } from './refuse.ts';

/** The etcd that `etcdVersion`, `etcdSha256` and `etcdArchive` ask for. */
export interface ChosenEtcd {
  readonly etcdVersion: string;
  readonly release: Release;
  /** For the instances' architecture. */
  readonly archive: Archive;
}

const VERSION = /^((?:0|[1-9]\d*)\.(?:0|[1-9]\d*))\.(?:0|[1-9]\d*)(-.+)?$/;
/** With its white space gone: a hash, as GitHub shows it, or a line of SHA256SUMS. */
const CHECKSUM = /^(?:sha256:)?([0-9a-f]{64})(?:\*?(?:\.\/)?(etcd-v[\d.]+-\w+-\w+\.(?:tar\.gz|zip)))?$/;

/** The first release that writes a learner's promotion to its database (etcd-io/etcd#19557). */
const STORES_PROMOTIONS = '3.5.20';

const archiveSchema = z.looseObject({
  bucket: z.looseObject({ bucketName: z.string() }),
  key: z.string().min(1),
  sha256: z.string().regex(/^[0-9a-f]{64}$/, 'it should be 64 hexadecimal digits, in lower case'),
  version: z.string(),
});

export function chooseEtcd({ etcdVersion, etcdSha256, etcdArchive }: EtcdClusterProps, arch: string): ChosenEtcd {
  if (etcdArchive) {
    if (etcdVersion !== undefined) refuse('give etcdVersion or etcdArchive, not both');
    if (etcdSha256 !== undefined) refuse('etcdSha256 goes with etcdVersion. An etcdArchive has its own sha256');
    const { sha256, version } = check(archiveSchema, etcdArchive, 'etcdArchive');
    const url = etcdArchive.bucket.s3UrlForObject(etcdArchive.key);
    return withOneArchive(versionIn(version, 'etcdArchive is not valid at version: it'), arch, { url, sha256 });
  }
  if (etcdSha256 !== undefined && etcdVersion === undefined)
    refuse('etcdSha256 is the checksum of one release, so it needs etcdVersion');
  const version = versionIn(etcdVersion ?? DEFAULT_VERSION, 'etcdVersion');
  // This holds for a pinned release too. If it got its other archives by being pinned later, every member would restart.
  if (etcdSha256 !== undefined) {
    const sha256 = checksumIn(etcdSha256, version, arch);
    return withOneArchive(version, arch, { url: upstreamUrlOf(version, arch), sha256 });
  }
  const archive =
    releaseOf(version, arch) ??
    refuse(
      `etcdVersion ${version} is not pinned, so it needs etcdSha256. Set that to ${whereToFind(version, arch)}. ` +
        `These need none: ${PINNED_VERSIONS.join(', ')}`,
    );
  return { etcdVersion: version, release: pinnedRelease(version), archive };
}

function withOneArchive(version: string, arch: string, archive: Archive): ChosenEtcd {
  return { etcdVersion: version, release: { version, archives: { [arch]: archive.sha256 } }, archive };
}

function whereToFind(version: string, arch: string): string {
  return `the line for ${archiveNameOf(version, arch)} in ${new URL('SHA256SUMS', upstreamUrlOf(version, arch))}`;
}

function versionIn(given: unknown, subject: string): string {
  const version = typeof given === 'string' ? given.trim().replace(/^v/, '') : '';
  const [, minor, preRelease] = VERSION.exec(version) ?? [];
  const must = (what: string): never => refuse(`${subject} must be ${what}; got ${JSON.stringify(given)}`);
  if (!minor) return must(`a literal version with all three numbers, such as ${RECOMMENDED_VERSION}`);
  if (preRelease) must('a release, not a pre-release');
  if (!SUPPORTED_MINORS.includes(minor)) must(`a release of one of ${SUPPORTED_MINORS.join(', ')}`);
  if (compareVersions(version, OLDEST_VERSION) < 0) must(`${OLDEST_VERSION} or later, which a reseed needs`);
  return version;
}

function checksumIn(given: unknown, version: string, arch: string): string {
  const text = typeof given === 'string' && !Token.isUnresolved(given) ? given : '';
  const [, sha256, named] = CHECKSUM.exec(text.replace(/\s/g, '').toLowerCase()) ?? [];
  const remedy = `Set it to ${whereToFind(version, arch)}`;
  if (!sha256) refuse(`etcdSha256 must be a literal of 64 hexadecimal digits; got ${JSON.stringify(given)}. ${remedy}`);
  const needed = archiveNameOf(version, arch);
  const other = [named, pinnedArchiveWith(sha256)].find((name) => name && name !== needed);
  if (other) refuse(`etcdSha256 is that of ${other}, and etcdVersion and instanceType need ${needed}. ${remedy}`);
  const pinned = releaseOf(version, arch)?.sha256;
  if (pinned && pinned !== sha256)
    refuse(`etcdSha256 is ${sha256}, and ${needed} is pinned at ${pinned}. Remove etcdSha256, which it does not need`);
  return sha256;
}

/** Synth cannot tell a new cluster from one that runs, so it speaks to both. */
export function unnamedVersionWarning({ etcdVersion, etcdArchive }: EtcdClusterProps): string | false {
  return (
    etcdVersion === undefined &&
    !etcdArchive &&
    `etcdVersion is not set, so the cluster runs etcd ${DEFAULT_VERSION}, and stays on that minor version. Name one. ` +
      `If the cluster exists, set etcdVersion to ${DEFAULT_VERSION}, which changes nothing: a later minor version ` +
      `starts an upgrade that a rollback does not undo. For a new cluster, set it to ${RECOMMENDED_VERSION}.`
  );
}

export function lostPromotionWarning(version: string): string | false {
  return (
    compareVersions(version, STORES_PROMOTIONS) < 0 &&
    `etcd ${version} does not write a learner's promotion to its database, and members join as learners. That can ` +
      `make a later upgrade to 3.6 fail. Use ${STORES_PROMOTIONS} or later, such as ${DEFAULT_VERSION}.`
  );
}
