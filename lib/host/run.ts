import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { within } from './deadlines.ts';

export interface Outcome {
  readonly code: number;
  readonly stdout: string;
  readonly stderr: string;
}

export type Command = readonly [program: string, ...args: string[]];

/** Any exit code is an outcome. It rejects if the program is missing, is killed or passes the deadline. */
export type Run = (command: Command, deadline: number) => Promise<Outcome>;

export const ENVIRONMENT = { PATH: '/usr/sbin:/usr/bin:/sbin:/bin', LC_ALL: 'C' };

export const runProgram: Run = async (command, deadline) => {
  const [program, ...args] = command;
  const child = spawn(program, args, { env: ENVIRONMENT, stdio: ['ignore', 'pipe', 'pipe'] });
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'] as const) {
    child[name].setEncoding('utf8').on('data', (text: string) => {
      output[name] += text;
    });
  }
  try {
    const [code, signal] = await within(deadline, command.join(' '), once(child, 'close'));
    if (signal) throw new Error(`${command.join(' ')} was ended by ${signal}`);
    return { code, ...output };
  } finally {
    child.kill('SIGKILL');
  }
};

/** The program's output, if it exits with one of the codes. */
export async function outputOf(
  run: Run,
  command: Command,
  deadline: number,
  goodCodes: readonly number[] = [0],
): Promise<string> {
  const { code, stdout, stderr } = await run(command, deadline);
  if (goodCodes.includes(code)) return stdout;
  throw new Error(`${command.join(' ')} exited with ${code}: ${`${stderr}\n${stdout}`.trim()}`);
}
