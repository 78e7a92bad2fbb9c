import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { CHAIN, firstOfChain } from './chain.ts';

/**
 * Runs the schedules from `seed` on in worker threads. `onChain` sees the totals after each chain, and the failure
 * if there is one, and ends the run by returning true. The schedules after a failure in a chain are not run.
 */
export async function runSchedules({ seed, count, jobs = 1, guard, overrides, onChain = () => false }) {
  const totals = { passed: 0, failures: [], faults: {}, sizes: {} };
  const end = seed + count;
  let next = seed;
  const work = async () => {
    const worker = new Worker(new URL('./worker.ts', import.meta.url), {
      workerData: { guard, overrides },
      execArgv: [],
      resourceLimits: { maxYoungGenerationSizeMb: 96 },
    });
    try {
      while (next < end) {
        const from = next;
        next = Math.min(end, firstOfChain(from) + CHAIN);
        worker.postMessage({ from, to: next - 1 });
        const [{ passed, failure, ...counts }] = await once(worker, 'message');
        totals.passed += passed;
        for (const [table, found] of Object.entries(counts))
          for (const [kind, times] of Object.entries(found)) totals[table][kind] = (totals[table][kind] ?? 0) + times;
        if (failure) totals.failures.push(failure);
        if (onChain(totals, failure)) next = end;
      }
    } finally {
      await worker.terminate();
    }
  };
  await Promise.all(Array.from({ length: jobs }, work));
  return totals;
}
