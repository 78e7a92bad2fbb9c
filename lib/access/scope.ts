import { compareVersions } from 'compare-versions';
import * as z from 'zod';
import { minorOf } from '../cluster/model/software.ts';

// What a client may touch. The construct, the CLI and the functions all check it here.

/** Each of the product's users has one role, of this prefix and the user's name. */
export const ROLE_PREFIX = 'etcd-warden/';
export const ROOT = 'root';
export const ROOT_REFUSAL = "root is etcd's administrator, and cannot be confined. Give the client a name of its own";

/** No client's name has a plus, so no certificate can be this user. */
export function loginUserOf({ name, serial }: { name: string; serial: string }): string {
  return `${name}+${serial}`;
}

export function clientOfUser(user: string): { name: string; serial?: string } {
  const [, name = user, serial] = /^(.+)\+([0-9a-f]+)$/.exec(user) ?? [];
  return { name, serial };
}

/** kube-apiserver's default `--etcd-prefix`, and the one key that it uses outside of it. */
export const KUBERNETES_PREFIX = '/registry/';
export const COMPACTION_KEY = 'compact_rev_key';

/** Together they fit in the 8,192 characters of a schedule's input. */
const MOST_PREFIXES = 24;
const LONGEST_PREFIX = 256;

export const prefixSchema = z
  .string()
  // An unset shell variable must not open every key.
  .min(1, 'a prefix cannot be empty')
  .max(LONGEST_PREFIX, `a prefix has at most ${LONGEST_PREFIX} characters`)
  .regex(/^[^\p{Cc}\p{Cs}]*$/u, 'a prefix is text without control characters');

export const prefixesSchema = z
  .array(prefixSchema, 'it should be a list of prefixes')
  .min(1, 'give at least one prefix')
  .max(MOST_PREFIXES, `a client has at most ${MOST_PREFIXES} prefixes`);

/** Without prefixes it is every key, which can only be declared as read-only. */
export const scopeSchema = z.object({ prefixes: prefixesSchema.optional(), readOnly: z.boolean() });
export type Scope = z.output<typeof scopeSchema>;

/** Nothing, if neither option declares anything. */
export function scopeOf({ prefixes, readOnly = false }: Partial<Scope>): Scope | undefined {
  return prefixes || readOnly ? { prefixes: prefixes && [...new Set(prefixes)], readOnly } : undefined;
}

/** One of a role's permissions. The keys are in hex, and a single key has no `end`. */
export interface Grant {
  readonly key: string;
  readonly end: string;
  readonly type: 'Read' | 'Write' | 'Readwrite';
}

const EVERY_KEY = '00';

export function coversKubernetes(prefixes: readonly string[] = []): boolean {
  return prefixes.some((prefix) => KUBERNETES_PREFIX.startsWith(prefix));
}

export function isForKubernetes({ prefixes = [], readOnly }: Scope): boolean {
  return !readOnly && (coversKubernetes(prefixes) || prefixes.includes(COMPACTION_KEY));
}

export function grantsOf(scope: Scope): Grant[] {
  const type = scope.readOnly ? 'Read' : 'Readwrite';
  if (!scope.prefixes) return [{ key: EVERY_KEY, end: EVERY_KEY, type }];
  const prefixes = new Set([...scope.prefixes, ...(isForKubernetes(scope) ? [COMPACTION_KEY] : [])]);
  return [...prefixes].map((prefix) => {
    const key = Buffer.from(prefix).toString('hex');
    return { key, end: prefix === COMPACTION_KEY ? '' : endOf(key), type };
  });
}

/** No byte of UTF-8 is 0xff, so the last one can always be raised. */
function endOf(prefix: string): string {
  return prefix.slice(0, -2) + (Number.parseInt(prefix.slice(-2), 16) + 1).toString(16).padStart(2, '0');
}

/** Such as `read and write /a/*, compact_rev_key`. */
export function describeGrants(grants: readonly Grant[]): string {
  const text = (hex: string): string => Buffer.from(hex, 'hex').toString();
  const keys = ({ key, end }: Grant): string => {
    if (end === EVERY_KEY) return key === EVERY_KEY ? 'every key' : `from ${text(key)}`;
    if (end === endOf(key)) return `${text(key)}*`;
    return end ? `[${text(key)}, ${text(end)})` : text(key);
  };
  const verbs = { Read: 'read', Write: 'write', Readwrite: 'read and write' };
  const groups = [...Map.groupBy(grants, ({ type }) => type)];
  return groups.map(([type, same]) => `${verbs[type]} ${same.map(keys).toSorted().join(', ')}`).join('; ') || 'nothing';
}

/** By minor version, the first release in which no advisory lets a client past its prefixes. */
const CONFINES_FROM = { '3.5': '3.5.33', '3.6': '3.6.14', '3.7': '3.7.1' };
const NESTED_CHECKS_FROM = { '3.5': '3.5.28', '3.6': '3.6.9' };

/** The release of the same minor version to upgrade to, if this one is older. */
function upgradeFor(version: string, fixed: Readonly<Record<string, string>>): string | undefined {
  const first = fixed[minorOf(version)];
  return first && compareVersions(version, first) < 0 ? first : undefined;
}

/** How any confined client can get past its prefixes on this release, if it can. */
export function bypassWarning(version: string): string | undefined {
  const fixed = upgradeFor(version, CONFINES_FROM);
  const nested = upgradeFor(version, NESTED_CHECKS_FROM)
    ? ', and read and write any key in a nested transaction (GHSA-rfx7-8w68-q57q)'
    : '';
  return (
    fixed &&
    `On etcd ${version}, a confined client can watch every key that sorts after its own (GHSA-xg4h-6gfc-h4m8)${nested}. Upgrade to etcd ${fixed} or later.`
  );
}

/** From the first of these releases up to the second, etcd answers Status only for the root role. */
const STATUS_NEEDS_ROOT = [
  ['3.5.28', '3.5.32'],
  ['3.6.0', '3.6.12'],
] as const;

/** What a confined kube-apiserver would lack on a cluster of this release and these flags. */
export function kubernetesWarnings(version: string, compacts: boolean): string[] {
  const refuses = STATUS_NEEDS_ROOT.some(
    ([from, to]) => compareVersions(version, from) >= 0 && compareVersions(version, to) < 0,
  );
  return [
    refuses &&
      `With authentication on, etcd ${version} refuses Status to a confined kube-apiserver, which then logs errors and has no metric of the database's size. etcd ${upgradeFor(version, CONFINES_FROM)} allows it.`,
    !compacts &&
      "A confined kube-apiserver may not compact, and etcd's own compaction is off, so the database will fill. Set maintenance.keepHistorySeconds.",
  ].filter((it) => typeof it === 'string');
}
