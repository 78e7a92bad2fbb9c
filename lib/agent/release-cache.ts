import type { Report } from '../cluster/model/report.ts';
import { type Release, releaseId, type Software } from '../cluster/model/software.ts';
import type { Timers } from '../cluster/model/timers.ts';
import { messageOf } from '../common/parse.ts';
import { FlagCheck } from './flag-check.ts';
import type { AgentPorts, Installed } from './ports.ts';

const ERROR_LENGTH = 400;

interface Slot {
  installed?: Installed;
  error?: string;
  failures: number;
  /** When it may be tried again. Never, while a try is under way or once one has succeeded. */
  retryAt: number;
}

/** The releases of etcd on this host. They are installed in the background, so a download holds up no assignment. */
export class ReleaseCache {
  readonly #ports: Pick<AgentPorts, 'install' | 'clock' | 'log'>;
  readonly #timers: Timers;
  readonly #flags: FlagCheck;
  readonly #slots = new Map<string, Slot>();

  constructor(ports: Pick<AgentPorts, 'install' | 'checkFlags' | 'clock' | 'log'>, timers: Timers) {
    this.#ports = ports;
    this.#timers = timers;
    this.#flags = new FlagCheck(ports);
  }

  /** The release if it is installed. Otherwise its installation is set going. */
  get(release: Release | undefined): Installed | undefined {
    return this.#slot(release).installed;
  }

  /** Why it is not there. */
  lack(release: Release | undefined): string {
    const { error } = this.#slot(release);
    return `etcd${release ? ` ${release.version}` : ''} ${error ? `could not be installed: ${error}` : 'is being installed'}`;
  }

  /** Nothing, until the release has failed to install, or has been asked about the flags. */
  stateOf(software: Software): Report['prepared'] {
    const { installed, error } = this.#slot(software.release);
    const outcome = installed ? this.#flags.verdictOn(software, installed) : error ? { error } : undefined;
    return outcome && { release: releaseId(software.release), ...outcome };
  }

  #slot(release: Release | undefined): Slot {
    const { clock, log } = this.#ports;
    const slot = this.#slots.get(releaseId(release)) ?? { failures: 0, retryAt: Number.NEGATIVE_INFINITY };
    this.#slots.set(releaseId(release), slot);
    const left = slot.retryAt - clock.now();
    // Any other wait beyond the longest pause comes from a clock that was set back.
    if (left === Number.POSITIVE_INFINITY || (left > 0 && left <= this.#timers.jobBackoff)) return slot;
    slot.retryAt = Number.POSITIVE_INFINITY;
    this.#ports.install(release).then(
      (installed) => Object.assign(slot, { installed, error: undefined }),
      (error: unknown) => {
        slot.error = messageOf(error).slice(0, ERROR_LENGTH);
        slot.retryAt = clock.now() + Math.min(this.#timers.jobBackoff, this.#timers.jobRetry * 2 ** slot.failures);
        slot.failures += 1;
        log.warn(`etcd could not be installed: ${slot.error}.`);
      },
    );
    return slot;
  }
}
