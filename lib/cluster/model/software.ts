import { compareVersions } from 'compare-versions';
import * as z from 'zod';

export const releaseSchema = z.looseObject({
  version: z.string().regex(/^\d+\.\d+\.\d+$/),
  /** The SHA-256 of its archive in the bucket, by architecture. */
  archives: z.record(z.string(), z.string().regex(/^[0-9a-f]{64}$/)),
});
export type Release = z.infer<typeof releaseSchema>;

/** What a member runs. Without a release, that is the etcd which its host came with. */
export const softwareSchema = z.looseObject({ release: releaseSchema.optional(), flags: z.array(z.string()) });
export type Software = z.infer<typeof softwareSchema>;

/** What every instance keeps installed. */
export const wantedReleasesSchema = z.looseObject({
  /** What a new member starts with: the oldest that a voter runs. */
  base: softwareSchema,
  /** `base` has been seen on the voters. Until then it follows the disks that can be seen, or else the settings. */
  proven: z.boolean(),
  wanted: softwareSchema,
  /**
   * Present while `wanted` is of an earlier minor version than `base`. An operator confirms it by its ID. Another release,
   * other flags or another generation get a new one, so no confirmation counts for a later deploy.
   */
  downgrade: z.looseObject({ id: z.string(), token: z.string().optional(), confirmed: z.boolean() }).optional(),
});
export type WantedReleases = z.infer<typeof wantedReleasesSchema>;

const changeSchema = z.looseObject({
  seat: z.string(),
  memberId: z.string(),
  from: softwareSchema,
  to: softwareSchema,
});

export const rolloutSchema = z.looseObject({
  to: softwareSchema,
  /** How many backups have failed, until one has succeeded. */
  backup: z.union([z.int(), z.literal('taken')]),
  /** The one member that has been told to change, and has not yet proved itself. */
  trial: changeSchema.optional(),
  halted: changeSchema.extend({ why: z.string() }).optional(),
});
export type Change = z.infer<typeof changeSchema>;

/** etcd's own default. */
const QUOTA = 2 * 1024 ** 3;

/** From an earlier patch release, the next minor version does not start, or loses members. */
export const STEPPING_STONES: Readonly<Record<string, string>> = { '3.6': '3.5.32', '3.7': '3.6.11' };

/** `3.6` of `3.6.14`. */
export function minorOf(version: string): string {
  return version.split('.').slice(0, 2).join('.');
}

/** `3.5` of `3.6.14`. */
export function minorBefore(version: string): string {
  const [major, minor] = version.split('.').map(Number);
  return `${major}.${(minor ?? 0) - 1}`;
}

/** Negative if `a` is of an earlier minor version. */
export function compareMinors(a: string, b: string): number {
  return compareVersions(minorOf(a), minorOf(b));
}

/** Negative if `a` is older. The host's own etcd has no known version, and ties with all. */
export function compareReleases({ release: a }: Software, { release: b }: Software): number {
  return a && b ? compareVersions(a.version, b.version) : 0;
}

export function isSameMinor({ release: a }: Software, { release: b }: Software): boolean {
  return !a || !b || minorOf(a.version) === minorOf(b.version);
}

export function releaseId(release: Release | undefined): string {
  return release ? [release.version, ...Object.values(release.archives).toSorted()].join(' ') : 'preinstalled';
}

export function softwareId({ release, flags }: Software): string {
  return [releaseId(release), ...flags].join('\n');
}

export function isSameSoftware(a: Software | undefined, b: Software): boolean {
  return a !== undefined && (a === b || softwareId(a) === softwareId(b));
}

/** What sets `to` apart from `from`, in a few words. */
export function describeChange(from: Software, to: Software): string {
  if (releaseId(from.release) === releaseId(to.release)) return 'the changed flags';
  return to.release ? `etcd ${to.release.version}` : "the host's own etcd";
}

export interface Bar {
  /** A downgrade is ignored, since the rollback of a deploy may ask for one, and must go on. */
  readonly state: 'ignored' | 'refused';
  readonly why: string;
}

/** Why a cluster on one version cannot be taken to the other, if it cannot. */
export function barTo(from: string | undefined, to: string | undefined): Bar | undefined {
  if (!from || !to || minorOf(from) === minorOf(to)) return undefined;
  const refused = (first: string): Bar => ({
    state: 'refused',
    why: `etcd cannot go from ${from} straight to ${to}. Deploy ${first} first`,
  });
  if (compareVersions(to, from) < 0) {
    return { state: 'ignored', why: `etcd ${to} cannot read the data of ${from}, so the members stay as they are` };
  }
  const [major, minor] = from.split('.').map(Number);
  const next = `${major}.${(minor ?? 0) + 1}`;
  if (minorOf(to) !== next) return refused(`a release of ${next}`);
  const stone = STEPPING_STONES[next];
  return stone && compareVersions(from, stone) < 0 ? refused(`${stone} or later`) : undefined;
}

export function quotaOf(software: Software | undefined): number {
  const flag = software?.flags.findLast((it) => it.startsWith('--quota-backend-bytes='));
  const bytes = Number(flag?.split('=')[1]);
  return bytes < 0 ? Number.POSITIVE_INFINITY : bytes || QUOTA;
}
