import type { Signals } from '../cluster/model/signals.ts';
import type { Timers } from '../cluster/model/timers.ts';

/** By the name of the series, with its labels. Each only rises while its process lives. */
export type Counters = ReadonlyMap<string, number>;

// The names are the same in etcd 3.5, 3.6 and 3.7.
const WAL_FSYNC = 'etcd_disk_wal_fsync_duration_seconds';
const BACKEND_COMMIT = 'etcd_disk_backend_commit_duration_seconds';
const LEADER_CHANGES = 'etcd_server_leader_changes_seen_total';
const FAILED_PROPOSALS = 'etcd_server_proposals_failed_total';
const SERIES = new RegExp(
  `^((?:${WAL_FSYNC}|${BACKEND_COMMIT}|${LEADER_CHANGES}|${FAILED_PROPOSALS})\\S*) (\\S+)$`,
  'gm',
);

/** Of fewer samples, the 99th percentile is just the slowest. */
const ENOUGH_SAMPLES = 100;
/** Samples that took this long together are enough too: they may be few because the disk is so slow. */
const ENOUGH_SECONDS = 10;

export function parseCounters(metrics: string): Counters {
  const counters = new Map([...metrics.matchAll(SERIES)].map(([, name = '', value]) => [name, Number(value)]));
  // An error page has no failures in it either.
  if (![LEADER_CHANGES, FAILED_PROPOSALS].every((name) => counters.has(name)))
    throw new Error("the answer at /metrics is not etcd's metrics");
  // etcd counts the first leader that a process learns of as a change.
  return counters.set(LEADER_CHANGES, Math.max(0, (counters.get(LEADER_CHANGES) ?? 0) - 1));
}

interface Reading {
  readonly at: number;
  readonly counters: Counters;
}

/** Turns readings of one member's counters into figures for the last minutes, also across restarts of its etcd. */
export class CounterWindow {
  readonly #timers: Timers;
  #memberId: string | undefined;
  #last: Reading | undefined;
  /** By how much the counters rose up to each reading. */
  #rises: Reading[] = [];

  constructor(timers: Timers) {
    this.#timers = timers;
  }

  /** No etcd runs, so all that the next reading counts has happened since. */
  noteStopped(at: number): void {
    this.#last = { at, counters: new Map() };
  }

  add(memberId: string, counters: Counters, at: number): Signals {
    const { latencyWindow, countWindow } = this.#timers;
    const isWithin = (window: number, reading: Reading): boolean => Math.abs(at - reading.at) < window;
    // Without a recent reading to start from, what etcd has counted may be of any age.
    const before = this.#last && isWithin(latencyWindow, this.#last) ? this.#last.counters : undefined;
    const isSameMember = memberId === this.#memberId;
    this.#memberId = memberId;
    this.#last = { at, counters };
    this.#rises = isSameMember ? this.#rises.filter((it) => isWithin(countWindow, it)) : [];
    if (!before) return {};

    const hasRestarted = !isSameMember || hasFallen(before, counters);
    this.#rises.push({ at, counters: hasRestarted ? counters : riseOf(before, counters) });
    const recent = sumOf(this.#rises.filter((it) => isWithin(latencyWindow, it)));
    const all = sumOf(this.#rises);
    return {
      walFsyncMs: p99Of(recent, WAL_FSYNC),
      backendCommitMs: p99Of(recent, BACKEND_COMMIT),
      leaderChanges: all.get(LEADER_CHANGES),
      failedProposals: all.get(FAILED_PROPOSALS),
    };
  }
}

function hasFallen(before: Counters, after: Counters): boolean {
  return [...after].some(([name, value]) => value < (before.get(name) ?? 0));
}

function riseOf(before: Counters, after: Counters): Counters {
  return new Map([...after].map(([name, value]) => [name, value - (before.get(name) ?? 0)]));
}

function sumOf(readings: readonly Reading[]): Counters {
  const sum = new Map<string, number>();
  for (const { counters } of readings)
    for (const [name, value] of counters) sum.set(name, value + (sum.get(name) ?? 0));
  return sum;
}

/** In milliseconds. As Prometheus does, it takes a bucket's samples to be spread evenly, and ends at the last bound. */
function p99Of(counters: Counters, histogram: string): number | undefined {
  const [samples = 0, seconds = 0] = ['count', 'sum'].map((part) => counters.get(`${histogram}_${part}`));
  if (samples < ENOUGH_SAMPLES && seconds < ENOUGH_SECONDS) return undefined;
  const rank = 0.99 * samples;
  const rounded = (value: number): number => Math.round(value * 10_000) / 10;
  let below = { bound: 0, count: 0 };
  // The buckets come in rising order, and each includes those before it.
  for (const [name, count] of counters) {
    const bound = name.startsWith(`${histogram}_bucket`) ? Number(/le="([^"]+)"/.exec(name)?.[1]) : Number.NaN;
    if (!Number.isFinite(bound)) continue;
    if (count >= rank)
      return rounded(below.bound + ((bound - below.bound) * (rank - below.count)) / (count - below.count));
    below = { bound, count };
  }
  return below.bound > 0 ? rounded(below.bound) : undefined;
}
