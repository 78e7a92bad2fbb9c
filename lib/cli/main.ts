#!/usr/bin/env node
import { setFlagsFromString } from 'node:v8';
import { messageOf } from '../common/parse.ts';
import { EXIT } from './exit-codes.ts';
import { sayError } from './output.ts';

// npm runs scripts in the package's folder, but a relative path means the folder that the user is in.
if (process.env.npm_lifecycle_event === 'cli' && process.env.INIT_CWD) process.chdir(process.env.INIT_CWD);
// While a large backup is read, V8 would otherwise let its heap grow to four times what is in use.
setFlagsFromString('--heap-growing-percent=25');
// The reader of a pipe may leave early, as `head` does.
process.stdout.on('error', () => process.exit(0));

try {
  await import('./require-node.ts');
  const { createProgram } = await import('./program.ts');
  await createProgram(process.env).parseAsync();
} catch (error) {
  sayError(messageOf(error));
  process.exitCode = EXIT.error;
}
// What a signal interrupted may still have timers, so the end of the output is the end of the process.
process.stdout.write('', () => process.exit());
