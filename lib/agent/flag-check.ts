import { type Software, softwareId } from '../cluster/model/software.ts';
import { messageOf } from '../common/parse.ts';
import type { AgentPorts, Installed } from './ports.ts';

const REFUSAL_LENGTH = 900;

/** What the wanted etcd says of the wanted flags. It is asked once for each change, in the background. */
export class FlagCheck {
  readonly #ports: Pick<AgentPorts, 'checkFlags' | 'log'>;
  #last: { id: string; verdict?: { flags: string[]; refusal?: string } } | undefined;

  constructor(ports: Pick<AgentPorts, 'checkFlags' | 'log'>) {
    this.#ports = ports;
  }

  /** The fields for the report, or nothing until etcd has answered. */
  verdictOn(software: Software, installed: Installed): { flags?: string[]; refusal?: string } | undefined {
    const { checkFlags, log } = this.#ports;
    if (!checkFlags) return {};
    const id = softwareId(software);
    if (this.#last?.id === id) return this.#last.verdict;
    const check = { id };
    const { flags } = software;
    this.#last = check;
    // A check that cannot be made must not hold up a rollout, which may be the cure. Its trial is then the judge.
    void checkFlags(installed, flags)
      .catch((error: unknown) => void log.warn(`etcd's flags are not checked: ${messageOf(error)}.`))
      .then((refusal) => Object.assign(check, { verdict: { flags, refusal: refusal?.slice(0, REFUSAL_LENGTH) } }));
    return undefined;
  }
}
