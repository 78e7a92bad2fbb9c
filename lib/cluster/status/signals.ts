import type { Signals } from '../model/signals.ts';
import { quotaShareOf } from '../rules/maintenance/space.ts';
import type { View } from '../view/view.ts';
import type { Gauges } from './gauges.ts';
import type { Status } from './status.ts';
import { hasSlowDisk } from './thresholds.ts';

/** Each gauge is the worst of the seats' figures, so that the cost does not grow with the cluster or its turnover. */
const FIGURES = {
  WalFsyncP99: 'walFsyncMs',
  BackendCommitP99: 'backendCommitMs',
  LeaderChanges: 'leaderChanges',
  FailedProposals: 'failedProposals',
  MemoryUsedPercent: 'memoryUsedPercent',
  CpuUsedPercent: 'cpuUsedPercent',
} as const satisfies Partial<Record<keyof Gauges, keyof Signals>>;

type SignalGauges = Pick<Gauges, keyof typeof FIGURES | 'SlowDisk'>;

/** Of every seat that has an instance. What no agent has said lately is left out. */
export function signalsOf({ seats }: View): Status['signals'] {
  return seats.flatMap((seat) => {
    const { name, host, vitals, software } = seat;
    if (!host) return [];
    const quotaUsedPercent = vitals && software && Math.floor(100 * quotaShareOf(seat));
    return { seat: name, instanceId: host.id, quotaUsedPercent, ...host.report?.signals };
  });
}

/** A gauge that no seat has a figure for is absent. */
export function signalGaugesOf({ seats }: View): SignalGauges {
  const all = seats.flatMap(({ host }) => host?.report?.signals ?? []);
  if (all.length === 0) return {};
  const worst: SignalGauges = Object.fromEntries(
    Object.entries(FIGURES).flatMap(([gauge, figure]) => {
      const known = all.flatMap((signals) => signals[figure] ?? []);
      return known.length > 0 ? [[gauge, Math.max(...known)]] : [];
    }),
  );
  const isTimed = (worst.WalFsyncP99 ?? worst.BackendCommitP99) !== undefined;
  return isTimed ? { ...worst, SlowDisk: Number(all.some(hasSlowDisk)) } : worst;
}
