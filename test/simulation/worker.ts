import { enableCompileCache, registerHooks } from 'node:module';
import { parentPort, workerData } from 'node:worker_threads';
import { firstOfChain } from './chain.ts';
import { patched } from './guards.ts';

// Runs the schedules that it is sent, a chain at a time.

const { guard, overrides } = workerData;
if (!guard) enableCompileCache();
else {
  registerHooks({
    load(url, context, nextLoad) {
      const loaded = nextLoad(url, context);
      return url.endsWith(`/${guard.file}`) ? { ...loaded, source: patched(guard, `${loaded.source}`) } : loaded;
    },
  });
}
const { runChain } = await import('./schedule.ts');
// Refusals are part of every run, and their stacks are never read.
Error.stackTraceLimit = process.env.SIM_TRACE ? 10 : 0;

parentPort.on('message', async ({ from, to }) => {
  const result = { passed: 0, faults: {}, sizes: {}, failure: undefined };
  let last = firstOfChain(from) - 1;
  try {
    for await (const sim of runChain(firstOfChain(from), overrides)) {
      last = sim.schedule;
      if (last < from) continue;
      result.passed += 1;
      result.sizes[sim.settings.size] = (result.sizes[sim.settings.size] ?? 0) + 1;
      for (const [kind, count] of Object.entries(sim.faults)) result.faults[kind] = (result.faults[kind] ?? 0) + count;
      if (last === to) break;
    }
  } catch (error) {
    const message = error.message.startsWith('seed ') ? error.message : `seed ${last + 1}: ${error.stack}`;
    result.failure = { seed: last + 1, message };
  }
  parentPort.postMessage(result);
});
