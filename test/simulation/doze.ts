/**
 * Lets a polling loop sleep through the polls that would find nothing new, which are most of a run. Whatever
 * changes what the loop can see stirs it, and it then wakes within one of its own intervals.
 */
export class Doze {
  stirredAt;
  #sim;
  #stirred = true;
  #wake = undefined;

  constructor(sim) {
    this.#sim = sim;
    this.stirredAt = sim.clock.now();
  }

  /** The loop begins a look at everything. */
  look() {
    this.#stirred = false;
  }

  stir() {
    this.#stirred = true;
    this.stirredAt = this.#sim.clock.now();
    this.#wake?.();
  }

  /** For `ms` at least, and if nothing has stirred since the last look, for up to `limit`. */
  sleep(ms, limit) {
    const { clock, random, options } = this.#sim;
    const idle = !this.#stirred && limit > ms && !options.everyPoll;
    this.#stirred = true;
    if (!idle) return clock.sleep(ms);
    const due = clock.now() + ms;
    return new Promise((resolve) => {
      const wake = () => {
        this.#wake = undefined;
        clock.after(Math.max(due - clock.now(), random.next() * ms), resolve);
      };
      this.#wake = wake;
      clock.after(limit - ms, () => this.#wake === wake && wake());
    });
  }
}
