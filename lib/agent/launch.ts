import type { RunAssignment, SeedAssignment } from '../cluster/model/assignment.ts';
import type { Marker } from '../cluster/model/report.ts';
import { type AgentSettings, urlOf } from '../cluster/model/settings.ts';
import type { Software } from '../cluster/model/software.ts';
import { TLS_FILES } from './credentials.ts';
import { DATA_FOLDER } from './disk.ts';
import type { Target } from './guard.ts';
import type { Host } from './ports.ts';
import { crlFlag } from './revoked.ts';

/**
 * etcd holds in memory every Raft entry since its last snapshot. 3.5 takes one every 100,000 entries, which can be more
 * than a gigabyte. From 3.6, this is etcd's own default.
 */
export const SNAPSHOT_COUNT = 10_000;

/** A quiet watch learns the revision this often, so that kube-apiserver can resume it after a compaction. etcd's own is 10 min. */
const PROGRESS_INTERVAL = '5s';
/** 3.5 has only the first spelling and 3.7 only the second. 3.6 takes either, and refuses both together. */
const PROGRESS_FLAGS = ['--experimental-watch-progress-notify-interval', '--watch-progress-notify-interval'] as const;

export type StartAssignment = RunAssignment | SeedAssignment;

/** What a permit is spent under: a member ID, or a seed's token. Neither is ever used twice. */
export function permitIdOf(assignment: StartAssignment): string {
  return assignment.kind === 'run' ? assignment.memberId : assignment.generation.token;
}

export function markerFor({ cluster }: AgentSettings, assignment: StartAssignment, software: Software): Marker {
  const opened =
    assignment.kind === 'run' ? { generation: assignment.generation, memberId: assignment.memberId } : undefined;
  return {
    format: 1,
    cluster,
    seat: assignment.seat,
    volumeId: assignment.volumeId,
    token: assignment.generation.token,
    opened,
    software,
  };
}

export function serverFlags({ state }: Host): Record<string, string> {
  return {
    'client-cert-auth': 'true',
    'cert-file': state.locate(TLS_FILES.server),
    'key-file': state.locate(TLS_FILES.key),
    'trusted-ca-file': state.locate(TLS_FILES.clientAuthority),
  };
}

export function targetOf({ cluster, ports }: AgentSettings, assignment: StartAssignment): Target {
  const { seat, volumeId, address } = assignment;
  const url = urlOf(address, assignment.kind === 'seed' ? ports.closed : ports.client);
  const memberId = assignment.kind === 'run' ? assignment.memberId : undefined;
  const { token, number: generation } = assignment.generation;
  return { cluster, seat, volumeId, token, generation, memberId, url };
}

/** `version` is what the installed etcd says of itself: a host's own has no release in `software`. */
export function argsFor(
  settings: AgentSettings,
  host: Host,
  assignment: StartAssignment,
  software: Software,
  version: string,
): string[] {
  const { seat, address } = assignment;
  const { ports } = settings;
  const peerUrl = urlOf(address, ports.peer);
  const { url } = targetOf(settings, assignment);
  const peers = (assignment.kind === 'run' && assignment.permit?.peers) || [{ name: seat, url: peerUrl }];
  const tls = (file: keyof typeof TLS_FILES): string => host.state.locate(TLS_FILES[file]);
  const flags = {
    name: seat,
    'data-dir': host.data.locate(DATA_FOLDER),
    'listen-peer-urls': peerUrl,
    'initial-advertise-peer-urls': peerUrl,
    'listen-client-urls': url,
    'advertise-client-urls': url,
    // etcd reads these three only on an empty directory.
    'initial-cluster': peers.map((peer) => `${peer.name}=${peer.url}`).join(','),
    'initial-cluster-state': assignment.kind === 'seed' ? 'new' : 'existing',
    'initial-cluster-token': assignment.generation.token,
    ...serverFlags(host),
    'peer-client-cert-auth': 'true',
    'peer-cert-file': tls('peer'),
    'peer-key-file': tls('key'),
    'peer-trusted-ca-file': tls('peerAuthority'),
    // A seed has no peers to wait for, and is restarted before it gets any.
    ...(assignment.kind === 'seed' && { 'heartbeat-interval': '10', 'election-timeout': '100' }),
  };
  const metrics = assignment.kind === 'run' ? [`--listen-metrics-urls=http://${address}:${ports.metrics}`] : [];
  // The last of a repeated flag wins, so extra flags outrank the defaults, and cannot undo the ones above.
  return [
    ...metrics,
    ...defaultsFor(version, software.flags),
    crlFlag(host.state),
    ...software.flags,
    ...Object.entries(flags).map(([name, value]) => `--${name}=${value}`),
  ];
}

/** These are added at each start and stored in no marker, so they set off no rollout and no other agent inherits them. */
export function defaultsFor(version: string, flags: readonly string[]): string[] {
  const is35 = version.startsWith('3.5.');
  const hasInterval = flags.some((flag) => PROGRESS_FLAGS.some((name) => flag.startsWith(`${name}=`)));
  return [
    ...(is35 ? [`--snapshot-count=${SNAPSHOT_COUNT}`] : []),
    ...(hasInterval ? [] : [`${PROGRESS_FLAGS[is35 ? 0 : 1]}=${PROGRESS_INTERVAL}`]),
  ];
}

export function isSameTarget(a: Target | undefined, b: Target): boolean {
  return a?.volumeId === b.volumeId && a.token === b.token && a.memberId === b.memberId && a.url === b.url;
}
