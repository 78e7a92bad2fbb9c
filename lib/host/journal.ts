import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import * as z from 'zod';
import { UNITS } from './layout.ts';
import { ENVIRONMENT } from './run.ts';

export interface JournalEntry {
  readonly cursor: string;
  readonly timestamp: number;
  /** `systemd` for what it says about one of the units. */
  readonly unit: string;
  readonly text: string;
}

const PREFIX = 'etcd-warden-';
const MATCHES = [
  ...Object.keys(UNITS).map((name) => `SYSLOG_IDENTIFIER=${PREFIX}${name}`),
  '+',
  ...Object.values(UNITS).map((unit) => `UNIT=${unit}`),
];
const DEADLINE = 60_000;

const entrySchema = z.object({
  __CURSOR: z.string(),
  __REALTIME_TIMESTAMP: z.coerce.number(),
  SYSLOG_IDENTIFIER: z.string().catch(''),
  // A line with control characters, or that is not UTF-8, comes as its bytes.
  MESSAGE: z.union([z.string(), z.array(z.int()).transform((bytes) => Buffer.from(bytes).toString())]).catch(''),
});

/** The units' entries after the cursor, oldest first. It reads the journal's files, so no writer ever waits for it. */
export async function* readJournal(root: string, cursor: string | undefined): AsyncGenerator<JournalEntry> {
  const options = [
    ...['--quiet', '--all', '--output=json', '--output-fields=MESSAGE,SYSLOG_IDENTIFIER'],
    ...(root === '/' ? [] : [`--root=${root}`]),
    // With --after-cursor, an entry is passed over if the cursor's own has been rotated away.
    ...(cursor ? [`--cursor=${cursor}`] : []),
  ];
  const child = spawn('journalctl', [...options, ...MATCHES], {
    env: ENVIRONMENT,
    stdio: ['ignore', 'pipe', 'pipe'],
    timeout: DEADLINE,
    killSignal: 'SIGKILL',
  });
  const ended = Promise.all([once(child, 'close'), text(child.stderr)]);
  ended.catch(() => undefined);
  try {
    for await (const line of linesOf(child.stdout.setEncoding('utf8'))) {
      const entry = entrySchema.parse(JSON.parse(line));
      if (entry.__CURSOR === cursor) continue;
      yield {
        cursor: entry.__CURSOR,
        timestamp: Math.floor(entry.__REALTIME_TIMESTAMP / 1000),
        unit: entry.SYSLOG_IDENTIFIER.replace(PREFIX, ''),
        text: entry.MESSAGE,
      };
    }
    const [[code, signal], complaint] = await ended;
    if (code !== 0) throw new Error(`journalctl ended with ${signal ?? code}: ${complaint.trim()}`);
  } finally {
    child.kill('SIGKILL');
    child.stdout.destroy();
  }
}

/** Node's readline also ends a line at U+2028, which a key's name can bring into etcd's log. */
async function* linesOf(chunks: AsyncIterable<string>): AsyncGenerator<string> {
  let rest = '';
  for await (const chunk of chunks) {
    const lines = (rest + chunk).split('\n');
    rest = lines.pop() ?? '';
    yield* lines;
  }
}
