import type { Clock } from '../common/runtime.ts';

/** Time for the news to reach the places where the agent looks, such as the state of etcd's unit. */
const NOTICE = 25;

/** The clock for the agent's pauses. `wake` ends the present pause, or the next one if the agent is at work. */
export function wakeableClock(clock: Clock): Clock & { wake(): void } {
  let woken = Promise.withResolvers<void>();
  return {
    now: () => clock.now(),
    async sleep(ms, signal) {
      await Promise.race([clock.sleep(ms, signal), woken.promise]);
      woken = Promise.withResolvers();
    },
    wake: () => void clock.sleep(NOTICE).then(() => woken.resolve()),
  };
}
