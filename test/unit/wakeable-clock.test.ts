import { setImmediate } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { wakeableClock } from '../../lib/agent/wakeable-clock.ts';

const PAUSE = 500;

/** On it, a pause never runs out, and anything shorter does at once. */
const start = () =>
  wakeableClock({ now: () => 0, sleep: (ms) => (ms < PAUSE ? Promise.resolve() : new Promise(() => undefined)) });
const hasEnded = (pause) => Promise.race([pause.then(() => true), setImmediate(false)]);

test('news ends the present pause, and not the next', async () => {
  const clock = start();
  const pause = clock.sleep(PAUSE);
  expect(await hasEnded(pause)).toBe(false);
  clock.wake();
  expect(await hasEnded(pause)).toBe(true);
  expect(await hasEnded(clock.sleep(PAUSE))).toBe(false);
});

test('news that comes while the agent is at work ends its next pause', async () => {
  const clock = start();
  clock.wake();
  await setImmediate();
  expect(await hasEnded(clock.sleep(PAUSE))).toBe(true);
});
