import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Processes } from '../../lib/sandbox/processes.ts';
import { LambdaFunction } from '../../lib/sandbox/services/lambda.ts';
import { scratch } from '../support/scratch.ts';

const HANDLER = `exports.run = async ({ until }) => {
  while (until && !require('node:fs').existsSync(until)) await new Promise((resolve) => setTimeout(resolve, 10));
  return process.env.DEPLOY;
};`;

test('an update lets an invocation end with the environment that it had, and no later one gets that', async () => {
  const [bundle, processes] = [scratch(), new Processes()];
  onTestFinished(() => processes.close());
  writeFileSync(join(bundle, 'index.js'), HANDLER);
  const spec = { bundle, handler: 'index.run', timeoutSeconds: 60, environment: { DEPLOY: 'first' } };
  const deployed = new LambdaFunction(spec, processes);
  const until = join(bundle, 'go');

  const busy = deployed.invoke({ until });
  expect((await deployed.invoke({})).value).toBe('first');
  deployed.update({ DEPLOY: 'second' });
  expect((await deployed.invoke({})).value).toBe('second');
  writeFileSync(until, '');
  expect((await busy).value).toBe('first');
  const later = await Promise.all([deployed.invoke({}), deployed.invoke({})]);
  expect(later.map(({ value }) => value)).toEqual(['second', 'second']);
});
