import { writeLaunch } from '../../lib/agent/guard.ts';
import { SignalMeter } from '../../lib/agent/signal-meter.ts';
import { PRODUCTION_TIMERS } from '../../lib/cluster/model/timers.ts';
import { readLoad } from '../../lib/host/load.ts';

/** Those of a member and host that are well. */
export const CALM = {
  walFsyncMs: 3.2,
  backendCommitMs: 7.9,
  leaderChanges: 1,
  failedProposals: 0,
  memoryBytes: 4_000_000_000,
  memoryUsedPercent: 31,
  cpuUsedPercent: 12,
};

/** The real meter, on a clock that moves by a minute with each `measure`. `launch` says that a member is to run. */
export function openMeter(ports) {
  const files = new Map();
  const volatile = { read: async (path) => files.get(path), write: async (path, text) => files.set(path, text) };
  const lines = [];
  const log = { info: (message, fields) => lines.push({ message, ...fields }) };
  const clock = { at: 0, now: () => clock.at };
  const meter = new SignalMeter({ volatile, readLoad, clock, log, ...ports }, PRODUCTION_TIMERS);
  const target = { cluster: 'test', seat: 'seat-163cb', volumeId: 'vol', token: 'one', tools: '', args: [] };
  return {
    meter,
    clock,
    lines,
    launch: (fields = {}) => writeLaunch(volatile, { ...target, memberId: 'm', url: 'url', ...fields }, false),
    async measure(minutes = 1) {
      for (let minute = 0; minute < minutes; minute += 1) {
        clock.at += 60_000;
        await meter.measure();
      }
      return meter.latest();
    },
  };
}
