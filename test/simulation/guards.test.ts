import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { GUARDS, patched } from './guards.ts';
import { runSchedules } from './pool.ts';

const sourceOf = ({ file }) => readFileSync(new URL(`../../${file}`, import.meta.url), 'utf8');

test.each(GUARDS)('`npm run sim:guards` can still take this out: $name', (guard) => {
  expect(patched(guard, sourceOf(guard))).not.toBe(sourceOf(guard));
});

test('an edit that no longer fits is an error, and not a pass', async () => {
  const guard = { ...GUARDS[0], edits: [['no such text', '']] };
  await expect(runSchedules({ seed: 1, count: 1, guard })).rejects.toThrow(/does not have this exactly once/);
});

test('without the start guard, a schedule fails, with its seed and a short trace', async () => {
  const guard = GUARDS.find(({ name }) => name.includes('start guard'));
  const { failures } = await runSchedules({ seed: 1, count: 500, guard, onChain: (_, failure) => failure });
  expect(failures[0].message).toMatch(/^seed \d+: P4: .*\nwaiting for: .*(\n +\d+\.\d \S+: .*){10,40}$/);
});
