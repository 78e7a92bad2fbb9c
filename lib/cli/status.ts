import { setTimeout } from 'node:timers/promises';
import { essenceOf } from '../cluster/status/status.ts';
import { messageOf } from '../common/parse.ts';
import { EXIT } from './exit-codes.ts';
import { say, sayError } from './output.ts';
import { type FullStatus, formatStatus } from './status-table.ts';

const WATCH_INTERVAL = 1000;

export interface StatusOptions {
  readonly json?: boolean;
  readonly watch?: boolean;
  readonly check?: boolean;
}

/** A warning's sentence has figures that keep moving. */
function gistOf(status: FullStatus): string {
  return essenceOf({ ...status, warnings: status.warnings?.map(({ code, seats }) => [code, seats]) });
}

export async function showStatus(ask: () => Promise<FullStatus>, options: StatusOptions): Promise<void> {
  const format = (status: FullStatus): string =>
    options.json ? JSON.stringify(status, null, options.watch ? 0 : 2) : formatStatus(status, Date.now());

  const first = await ask();
  say(format(first));
  if (options.check && !first.healthy) process.exitCode = first.quorum === 'held' ? EXIT.degraded : EXIT.noQuorum;
  let shown = gistOf(first);
  while (options.watch) {
    await setTimeout(WATCH_INTERVAL);
    // A watch outlasts a failure, since that is when it is wanted most.
    const status = await ask().catch(messageOf);
    const next = typeof status === 'string' ? status : gistOf(status);
    if (next === shown) continue;
    shown = next;
    if (typeof status === 'string') sayError(status);
    else say(options.json ? format(status) : `\n${format(status)}`);
  }
}
