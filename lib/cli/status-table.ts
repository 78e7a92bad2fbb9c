import type { Reply } from '../admin/api.ts';
import type { Expiry } from '../clients/api.ts';
import { GIB } from '../cluster/model/space.ts';
import type { Status } from '../cluster/status/status.ts';
import type { WarningCode } from '../cluster/status/warnings.ts';
import { formatList, formatSize, formatSpan, formatTable } from './format.ts';
import { formatOutlook } from './reseed-progress.ts';

export type FullStatus = Reply<'status'>['status'];

export function formatStatus(status: FullStatus, now: number): string {
  const { cluster, generation, healthy, quorum, ageSeconds, spares, waitingFor, paused, rollout, alarms } = status;
  const health = healthy ? 'healthy' : `NOT healthy (quorum ${quorum})`;
  const age = ageSeconds === null ? '' : `, observed ${ageSeconds} s ago`;
  const closedZones = status.operations?.flatMap((operation) => operation.closedZones ?? []) ?? [];
  const saidBelow =
    status.waits?.some(({ code }) => code === 'rollout-stopped') || isWarnedOf(status, 'version-ignored');
  const facts = [
    spares.length > 0 && `Spares: ${spares.join(', ')}`,
    closedZones.length > 0 && `Zones closed to seats: ${closedZones.join(', ')}`,
    ...formatVolumes(status),
    formatBackup(status, now),
    formatDrills(status, now),
    formatCopy(status, now),
    formatExpiries(status.certificates, now),
    status.comparison?.problem && `The members' data could not be compared: ${status.comparison.problem}.`,
    alarms?.length && `etcd's alarms: ${alarms.join(', ')}`,
    rollout && `Rollout (${rollout.state}): ${saidBelow ? 'see below.' : rollout.detail}`,
    formatRevocations(status),
    status.authorities &&
      status.authorities.phase !== 'steady' &&
      `The authorities are being rotated, and are in phase ${status.authorities.phase}.`,
    status.trustPending?.length &&
      `Still to restart for a change of trust: ${status.revocations?.count === null ? 'UNKNOWN' : status.trustPending.join(', ')}`,
  ];
  return [
    `${cluster}: ${health}${paused ? ', PAUSED' : ''}, generation ${generation}${age}`,
    status.members.length > 0 && formatMembers(status),
    formatSignals(status),
    facts.filter(Boolean).join('\n'),
    formatLastReseed(status),
    formatWarnings(status),
    formatList('Waiting for:', waitingFor),
  ]
    .filter(Boolean)
    .join('\n\n');
}

/** A pause is a wait too, and is shown as that. */
function formatWarnings({ warnings = [], waits = [] }: FullStatus): string {
  const unsaid = warnings.filter(({ code }) => !waits.some((wait) => wait.code === code));
  return formatList(
    'Warnings:',
    unsaid.map(({ reason }) => reason),
  );
}

/** An admin function of the first release has no warnings, so the facts have to say it. */
function isWarnedOf({ warnings = [] }: FullStatus, code: WarningCode): boolean {
  return warnings.some((warning) => warning.code === code);
}

function formatSignals({ signals = [] }: Status): string | undefined {
  if (signals.length === 0) return undefined;
  const cell = (value: number | undefined, unit = ''): string => (value === undefined ? '-' : `${value}${unit}`);
  return formatTable([
    ['INSTANCE', 'SEAT', 'FSYNC P99', 'COMMIT P99', 'LEADER CHANGES', 'FAILED PROPOSALS', 'MEMORY', 'CPU'],
    ...signals.map((it) => [
      it.instanceId,
      it.seat,
      cell(it.walFsyncMs, ' ms'),
      cell(it.backendCommitMs, ' ms'),
      cell(it.leaderChanges),
      cell(it.failedProposals),
      cell(it.memoryUsedPercent, it.memoryBytes ? ` % of ${(it.memoryBytes / GIB).toFixed(1)} GiB` : ' %'),
      cell(it.cpuUsedPercent, ' %'),
    ]),
  ]);
}

function formatVolumes({ volumes = [] }: Status): (string | false)[] {
  const sizeOf = (bytes: number | undefined): string => (bytes === undefined ? 'unknown' : formatSize(bytes));
  const free = volumes.map(
    ({ seat, freeBytes, totalBytes, room }) =>
      `${seat} ${sizeOf(freeBytes)}${totalBytes ? ` of ${sizeOf(totalBytes)}` : ''}${room ? ` (${room.toUpperCase()})` : ''}`,
  );
  const setAside = volumes.flatMap((it) => (it.setAside?.length ? `${it.seat} ${sizeOf(it.setAsideBytes)}` : []));
  return [
    free.length > 0 && `Free on the volumes: ${free.join(', ')}`,
    setAside.length > 0 && `Data set aside: ${setAside.join(', ')}`,
  ];
}

function formatBackup(status: FullStatus, now: number): string | undefined {
  const { backup, restorableUntil } = status;
  if (!backup) return undefined;
  const { id, takenAt, problem } = backup;
  const aged = (time: string): string => `${time} (${formatSpan(now - Date.parse(time))} ago)`;
  const newest = id && takenAt ? `${id}, taken ${aged(takenAt)}` : 'none';
  const until = restorableUntil ? aged(restorableUntil) : 'unknown';
  const failing = problem && !isWarnedOf(status, 'backup-stale') ? `\nBackups are FAILING: ${problem}.` : '';
  return `Newest backup: ${newest}\nRestorable until: ${until}${failing}`;
}

function formatDrills({ drill, nextDrill }: FullStatus, now: number): string {
  if (!nextDrill) return 'Last drill: unknown';
  const { dueAt, overdue, running, postponed } = nextDrill;
  const when = drill && `${drill.at} (${formatSpan(now - Date.parse(drill.at))} ago)`;
  return [
    !drill && `Last drill: none${dueAt && !overdue ? `; the first is due at ${dueAt}` : ''}`,
    drill?.outcome === 'passed' && `Last drill: passed ${when}, restored in ${drill.restoreSeconds} s`,
    drill?.outcome === 'failed' && `Last drill: FAILED ${when}: ${drill.error}.`,
    running ? `A drill is ${running}.` : postponed && `The drill is postponed: ${postponed}.`,
  ]
    .filter(Boolean)
    .join('\n');
}

/** The soonest of each kind. */
function formatExpiries(expiries: readonly Expiry[] | undefined, now: number): string {
  if (!expiries) return 'Certificates: their expiry cannot be read';
  const soonest = [...Map.groupBy(expiries, ({ kind }) => kind).values()].flatMap((ofKind) => ofKind[0] ?? []);
  const parts = soonest.map(({ kind, name, expiresAt }) => {
    const left = Date.parse(expiresAt) - now;
    const what = kind === 'authority' ? `${name} authority` : `${kind} ${name}`;
    return `${what} ${left > 0 ? `in ${formatSpan(left)}` : `EXPIRED ${formatSpan(-left)} ago`}`;
  });
  return parts.length > 0 ? `Certificates expire first: ${parts.join(', ')}` : '';
}

function formatRevocations({ revocations }: FullStatus): string | undefined {
  if (!revocations || revocations.count === 0) return undefined;
  return `Revoked certificates: ${revocations.count ?? 'their list cannot be read'}${revocations.gap ? ', NOT ENFORCED' : ''}`;
}

function formatCopy({ copy }: FullStatus, now: number): string | undefined {
  if (!copy) return undefined;
  const { bucket, copiedAt, complete } = copy;
  const until = copiedAt ? `as of ${copiedAt} (${formatSpan(now - Date.parse(copiedAt))} ago)` : 'nothing yet';
  const rest = copiedAt && !complete ? '; older backups are on their way' : '';
  return `Copy in s3://${bucket}: ${until}${rest}`;
}

export function formatLastReseed({ lastReseed: last }: Status): string | undefined {
  if (!last) return undefined;
  const title = `Last reseed (${last.forced ? 'forced' : 'automatic'}, ${last.at})`;
  return last.outcome === 'failed' ? `${title} failed: ${last.error}.` : `${title}:\n${formatOutlook(last)}`;
}

export function formatMembers({ members }: Status): string {
  return formatTable([
    ['SEAT', 'ZONE', 'ROLE', 'HEALTHY', 'LAG', 'DB SIZE', 'IN USE', 'VERSION', 'MEMBER', 'INSTANCE', 'CLIENT URL'],
    ...members.map((it) => [
      it.seat,
      it.zone,
      it.role,
      it.healthy ? 'yes' : 'NO',
      `${it.lag ?? '-'}`,
      ...[it.dbSize, it.dbInUse].map((bytes) => (bytes === undefined ? '-' : formatSize(bytes))),
      it.version ?? '-',
      it.memberId,
      it.instanceId ?? '-',
      it.clientUrl,
    ]),
  ]);
}
