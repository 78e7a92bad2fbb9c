import type { Account } from './account.ts';
import type { StreamRecord } from './services/dynamo.ts';
import type { LambdaFunction } from './services/lambda.ts';
import { matches } from './services/pattern.ts';

/** How often Lambda polls a stream. */
const STREAM_POLL = 250;

export const SCHEDULED_EVENT = { source: 'aws.events', 'detail-type': 'Scheduled Event', detail: {} };

/** What wakes a function. Each lasts until its signal, or else as long as the account. */
export class Triggers {
  /** The delays after which an event is delivered: none drops it, two repeat it. */
  deliveries: () => number[] = () => [0];
  readonly #account: Account;

  constructor(account: Account) {
    this.#account = account;
  }

  onEvent(pattern: object, target: LambdaFunction, signal?: AbortSignal): void {
    this.#account.bus.add((event) => {
      if (signal?.aborted || !matches(pattern, event)) return;
      for (const delay of this.deliveries()) this.#account.after(delay, () => void target.invoke(event));
    });
  }

  /** As in Lambda, the next batch waits until the invocation for the last one has returned. */
  onStream(table: string, filter: object, target: LambdaFunction, signal?: AbortSignal): void {
    const pending: StreamRecord[] = [];
    this.#account.dynamo.subscribe(table, (record) => matches(filter, record) && pending.push(record));
    this.#repeat(STREAM_POLL, signal, async () => {
      const Records = pending.splice(0);
      if (Records.length > 0 && this.deliveries().length > 0) await target.invoke({ Records });
    });
  }

  onSchedule(minutes: number, target: LambdaFunction, signal?: AbortSignal): void {
    this.#repeat(minutes * 60_000, signal, async () => void target.invoke(SCHEDULED_EVENT));
  }

  #repeat(pause: number, signal: AbortSignal | undefined, work: () => Promise<void>): void {
    this.#account.after(pause, async () => {
      if (signal?.aborted) return;
      await work();
      this.#repeat(pause, signal, work);
    });
  }
}
