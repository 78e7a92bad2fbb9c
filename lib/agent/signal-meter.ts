import { type Signals, signalsSchema } from '../cluster/model/signals.ts';
import type { Timers } from '../cluster/model/timers.ts';
import { messageOf } from '../common/parse.ts';
import type { Clock, Log } from '../common/runtime.ts';
import { CounterWindow, parseCounters } from './etcd-counters.ts';
import { type Launch, readLaunch } from './guard.ts';
import type { Files } from './ports.ts';

export interface HostLoad {
  readonly memoryBytes: number;
  readonly availableBytes: number;
  /** Since the boot, in any unit. */
  readonly busyTime: number;
  readonly totalTime: number;
}

export interface MeterPorts {
  readonly volatile: Files;
  readLoad(): HostLoad;
  /** The text of etcd's `/metrics` at this client URL. */
  readMetrics(url: string): Promise<string>;
  readonly clock: Clock;
  readonly log: Log;
}

/** Measures the host and its member in a loop of its own, so that the agent's work never waits for it. */
export class SignalMeter {
  readonly #ports: MeterPorts;
  readonly #timers: Timers;
  readonly #counters: CounterWindow;
  #load: HostLoad | undefined;
  #latest: { readonly signals: Signals; readonly at: number } | undefined;

  constructor(ports: MeterPorts, timers: Timers) {
    this.#ports = ports;
    this.#timers = timers;
    this.#counters = new CounterWindow(timers);
  }

  /** Nothing, if a measurement has been missed. */
  latest(): Signals | undefined {
    const { signals, at = 0 } = this.#latest ?? {};
    return Math.abs(this.#ports.clock.now() - at) <= 2 * this.#timers.measure ? signals : undefined;
  }

  async run(signal: AbortSignal): Promise<void> {
    for (; !signal.aborted; await this.#ports.clock.sleep(this.#timers.measure, signal)) await this.measure();
  }

  /** It never fails. The log has each host's figures over time, where the metrics have only the worst. */
  async measure(): Promise<void> {
    const { volatile, clock, log } = this.#ports;
    const problems: string[] = [];
    // A figure that the table would refuse, such as NaN, must not take the report with it.
    const attempt = (read: () => Promise<Signals>): Promise<Signals> =>
      read()
        .then(signalsSchema.parse)
        .catch((error: unknown) => {
          problems.push(messageOf(error));
          return {};
        });
    let seat: string | undefined;
    const ofHost = await attempt(async () => this.#measureHost());
    const ofMember = await attempt(async () => {
      const launch = await readLaunch(volatile);
      seat = launch?.seat;
      return this.#measureMember(launch);
    });
    const signals = { ...ofMember, ...ofHost };
    this.#latest = { signals, at: clock.now() };
    log.info('Signals.', { seat, signals, unknown: problems.join('; ') || undefined });
  }

  #measureHost(): Signals {
    const before = this.#load;
    this.#load = this.#ports.readLoad();
    const { memoryBytes, availableBytes, busyTime, totalTime } = this.#load;
    const percentOf = (share: number): number => Math.min(100, Math.max(0, Math.floor(100 * share)));
    return {
      memoryBytes,
      memoryUsedPercent: percentOf((memoryBytes - availableBytes) / memoryBytes),
      cpuUsedPercent:
        before && totalTime > before.totalTime
          ? percentOf((busyTime - before.busyTime) / (totalTime - before.totalTime))
          : undefined,
    };
  }

  async #measureMember(launch: Launch | undefined): Promise<Signals> {
    const { readMetrics, clock } = this.#ports;
    // A seed serves nobody, and is restarted before it does.
    if (!launch?.memberId) {
      this.#counters.noteStopped(clock.now());
      return {};
    }
    const counters = parseCounters(await readMetrics(launch.url));
    return this.#counters.add(launch.memberId, counters, clock.now());
  }
}
