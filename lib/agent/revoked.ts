import { CRL_FLAG } from '../cluster/model/revocation-gap.ts';
import type { Timers } from '../cluster/model/timers.ts';
import type { TrustReport } from '../cluster/model/trust.ts';
import { messageOf } from '../common/parse.ts';
import type { Clock, Log } from '../common/runtime.ts';
import { decodeCrl, encodeCrl } from './crl.ts';
import type { Files, GuardHost } from './ports.ts';

/** etcd reads it at each handshake, and refuses every client while it is missing or damaged. */
const CRL_FILE = 'tls/revoked.crl';
/** What that file is mended from, with neither the agent nor the network. */
const SECOND_COPY = 'revoked.crl';
/** How many serials the list had when the guard last let etcd start. */
const AT_START = 'revoked-at-start';

export function crlFlag(state: Files): string {
  return `${CRL_FLAG}=${state.locate(CRL_FILE)}`;
}

/** The serials that etcd refuses. Nothing, if it cannot read its list. */
export async function readRevoked(state: Files, path = CRL_FILE): Promise<readonly string[] | undefined> {
  return decodeCrl((await state.read(path, 'hex').catch(() => undefined)) ?? '');
}

/** Makes both copies whole, and adds these serials. None is ever taken off. Returns all of them. */
export async function mendCrl(state: Files, more: Iterable<string> = []): Promise<string[]> {
  const paths = [CRL_FILE, SECOND_COPY];
  const copies = await Promise.all(paths.map((path) => readRevoked(state, path)));
  const serials = [...new Set([...copies.flatMap((copy) => copy ?? []), ...more])];
  for (const [index, path] of paths.entries())
    if (copies[index]?.length !== serials.length) await state.write(path, encodeCrl(serials), 'hex');
  return serials;
}

/** For the start guard. If the list cannot be written, etcd is better off without it than refusing everyone. */
export async function withUsableCrl({ state, volatile }: GuardHost, args: string[]): Promise<string[]> {
  if (flagIn(args) !== crlFlag(state)) return args;
  await mendCrl(state).catch(() => undefined);
  const serials = await readRevoked(state);
  await volatile.write(AT_START, `${serials?.length ?? 'none'}`).catch(() => undefined);
  return serials ? args : args.filter((arg) => arg !== crlFlag(state));
}

/** For the report on an etcd that was started with these arguments, or is stopped. The list only grows, so its length says enough. */
export async function countRevoked(
  { state, volatile }: GuardHost,
  args: string[] | undefined,
): Promise<Pick<TrustReport, 'revoked' | 'revokedAtStart'>> {
  if (args && (flagIn(args) ?? crlFlag(state)) !== crlFlag(state)) return {};
  const revoked = (await readRevoked(state))?.length;
  if (!args) return { revoked, revokedAtStart: revoked };
  const atStart = Number.parseInt((await volatile.read(AT_START)) ?? '', 10);
  return { revoked, revokedAtStart: Number.isNaN(atStart) ? undefined : atStart };
}

/** A user's own flag comes later, and wins. */
function flagIn(args: string[]): string | undefined {
  return args.findLast((arg) => arg.startsWith(`${CRL_FLAG}=`));
}

export interface RevokedPorts {
  readonly state: Files;
  /** From the bucket, so that a revocation needs neither the controller nor the table nor a quorum. */
  listSerials(): Promise<Iterable<string>>;
  readonly clock: Clock;
  readonly log: Log;
}

/** Keeps etcd's list whole, and up to date with the bucket's. */
export class RevokedWatch {
  readonly #ports: RevokedPorts;
  readonly #timers: Timers;
  /** All that it has ever seen, so that neither a failed read nor a deleted file lets a certificate in again. */
  #serials = new Set<string>();
  /** The two loops write through the same drafts, so they take turns. */
  #writing: Promise<unknown> = Promise.resolve();
  readonly #problems: { read?: string; write?: string } = {};
  readonly #firstRead = Promise.withResolvers<void>();

  constructor(ports: RevokedPorts, timers: Timers) {
    this.#ports = ports;
    this.#timers = timers;
  }

  /** Resolves once the bucket has been asked, whatever came of it. */
  get firstRead(): Promise<void> {
    return this.#firstRead.promise;
  }

  /** A bucket that hangs must not hold up the mending, so each has a loop of its own. */
  async run(signal: AbortSignal): Promise<void> {
    const { clock } = this.#ports;
    const { revokedPoll, agentRestPoll } = this.#timers;
    const repeat = async (step: () => Promise<number>): Promise<void> => {
      while (!signal.aborted) await clock.sleep(await step(), signal);
    };
    await Promise.all([
      repeat(async () => ((await this.#read()) ? revokedPoll : agentRestPoll)),
      repeat(() => this.#write().then(() => agentRestPoll)),
    ]);
    this.#firstRead.resolve();
  }

  async #read(): Promise<boolean> {
    const read = await this.#attempt('read', async () => {
      for (const serial of await this.#ports.listSerials()) this.#serials.add(serial);
    });
    await this.#write();
    this.#firstRead.resolve();
    return read;
  }

  #write(): Promise<unknown> {
    const { state, log } = this.#ports;
    const mend = async (): Promise<void> => {
      const before = await readRevoked(state);
      const after = await mendCrl(state, this.#serials);
      for (const serial of after) this.#serials.add(serial);
      if (after.length > (before?.length ?? 0)) log.info(`etcd's list now has ${after.length} revoked certificate(s).`);
    };
    this.#writing = this.#writing.then(() => this.#attempt('write', mend));
    return this.#writing;
  }

  async #attempt(verb: 'read' | 'write', work: () => Promise<void>): Promise<boolean> {
    const problem = await work().then(() => undefined, messageOf);
    if (problem && problem !== this.#problems[verb])
      this.#ports.log.warn(`The agent cannot ${verb} the list of revoked certificates, and will try again: ${problem}`);
    this.#problems[verb] = problem;
    return !problem;
  }
}
