import { compareVersions } from 'compare-versions';

// What is known of etcd's flags without asking etcd. This only advises: the binary judges a rollout.

const EXPERIMENTAL = '--experimental-';
const V2_FLAG = /^--(enable-v2|experimental-enable-v2v3|proxy(-.*)?)$/;

/** From 3.6, these are feature gates. Every other `--experimental-` flag has lost that prefix. */
const FEATURE_GATES: Readonly<Record<string, string>> = {
  '--experimental-compact-hash-check-enabled': 'CompactHashCheck',
  '--experimental-enable-lease-checkpoint': 'LeaseCheckpoint',
  '--experimental-enable-lease-checkpoint-persist': 'LeaseCheckpointPersist',
  '--experimental-initial-corrupt-check': 'InitialCorruptCheck',
  '--experimental-stop-grpc-service-on-defrag': 'StopGRPCServiceOnDefrag',
  '--experimental-txn-mode-write-with-shared-buffer': 'TxnModeWriteWithSharedBuffer',
};
const RENAMED = [
  'bootstrap-defrag-threshold-megabytes',
  'compact-hash-check-time',
  'compaction-batch-limit',
  'compaction-sleep-interval',
  'corrupt-check-time',
  'distributed-tracing-address',
  'distributed-tracing-instance-id',
  'distributed-tracing-sampling-rate',
  'distributed-tracing-service-name',
  'downgrade-check-time',
  'enable-distributed-tracing',
  'memory-mlock',
  'peer-skip-client-san-verification',
  'snapshot-catchup-entries',
  'warning-apply-duration',
  'watch-progress-notify-interval',
];
/** 3.6 has it in both spellings, and 3.5 in neither. */
const RENAMED_LATER = 'warning-unary-request-duration';
const NEW_IN_3_6 = ['feature-gates', 'log-format', 'max-learners', RENAMED_LATER, `experimental-${RENAMED_LATER}`];

/** A flag without a value is a switch that is on. */
export function splitFlag(flag: string): { name: string; value: string } {
  const [name = '', value = 'true'] = flag.split(/=(.*)/s);
  return { name, value };
}

/** Whether etcd's own release of this version is known not to have the flag. */
export function isKnownToLack(version: string, flag: string): boolean {
  const { name } = splitFlag(flag);
  if (compareVersions(version, '3.6.0') < 0) return [...RENAMED, ...NEW_IN_3_6].includes(name.slice(2));
  return V2_FLAG.test(name) || (compareVersions(version, '3.7.0') >= 0 && name.startsWith(EXPERIMENTAL));
}

/** What this version has in the flag's place. */
export function replacementOf(version: string, flag: string): string | undefined {
  const { name, value } = splitFlag(flag);
  if (compareVersions(version, '3.6.0') < 0) {
    if (RENAMED.includes(name.slice(2))) return `${EXPERIMENTAL}${flag.slice(2)}`;
    const gates = name === '--feature-gates' ? value.split(',').map((gate) => gate.trim().split('=')) : [];
    const flags = gates.flatMap(([gate, on = 'true']) =>
      Object.keys(FEATURE_GATES).flatMap((old) => (FEATURE_GATES[old] === gate ? `${old}=${on}` : [])),
    );
    return flags.join(' and ') || undefined;
  }
  if (FEATURE_GATES[name]) return `--feature-gates=${FEATURE_GATES[name]}=${value}`;
  const renamed = [...RENAMED, RENAMED_LATER].some((it) => name === `${EXPERIMENTAL}${it}`);
  return renamed ? `--${flag.slice(EXPERIMENTAL.length)}` : undefined;
}

/** Names each of the flags, which this version does not have, and what to do about it. */
export function describeLacking(version: string, flags: readonly string[]): string {
  const parts = flags.map((flag) => {
    const replacement = replacementOf(version, flag);
    return `${splitFlag(flag).name} (${replacement ? `use ${replacement}` : 'remove it'})`;
  });
  return `etcd ${version} has no ${parts.join(', and no ')}`;
}
