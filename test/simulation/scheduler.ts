export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
const SETTLED = Promise.resolve();

/** Virtual time. After each timer, every promise that can settle does so before time moves on. */
export class Scheduler {
  time = Date.UTC(2030, 0, 1);
  readonly start = this.time;
  #timers = [];

  now = () => this.time;

  after = (ms, run) => {
    const timers = this.#timers;
    const at = this.time + Math.max(0, Math.ceil(ms));
    // Latest first, and timers of one moment run in the order in which they were set.
    let index = timers.length;
    for (; index > 0 && timers[index - 1].at <= at; index -= 1) timers[index] = timers[index - 1];
    timers[index] = { at, run };
  };

  sleep = (ms, signal?) =>
    new Promise((resolve) => {
      if (!signal) return this.after(ms, resolve);
      if (signal.aborted) return resolve(undefined);
      const wake = () => {
        signal.removeEventListener('abort', wake);
        resolve(undefined);
      };
      signal.addEventListener('abort', wake);
      this.after(ms, wake);
    });

  /** Returns whether `done` came true within the time. */
  run(ms, done = () => false) {
    const end = this.time + ms;
    return new Promise((resolve, reject) => {
      // A tick that is queued from a microtask runs once no microtask is left, without a turn of the event loop.
      const drain = () => process.nextTick(step);
      const step = () => {
        try {
          if (done()) return resolve(true);
          if (!(this.#timers.at(-1)?.at <= end)) {
            this.time = end;
            return resolve(false);
          }
          const next = this.#timers.pop();
          this.time = next.at;
          next.run();
          SETTLED.then(drain);
        } catch (error) {
          reject(error);
        }
      };
      setImmediate(step);
    });
  }
}

/** A small seeded generator: a Weyl sequence through a 32-bit mixer. */
export function seededRandom(seed) {
  let state = Math.imul(seed + 1, 0x2545f491);
  const next = () => {
    state = (state + 0x9e3779b9) | 0;
    let mixed = Math.imul(state ^ (state >>> 16), 0x85ebca6b);
    mixed = Math.imul(mixed ^ (mixed >>> 13), 0xc2b2ae35);
    return ((mixed ^ (mixed >>> 16)) >>> 0) / 2 ** 32;
  };
  return {
    next,
    chance: (probability) => next() < probability,
    between: (low, high) => low + next() * (high - low),
    pick: (items) => items[Math.floor(next() * items.length)],
    hex(digits) {
      let text = '';
      while (text.length < digits)
        text += Math.floor((1 + next()) * 2 ** 16)
          .toString(16)
          .slice(1);
      return text.slice(0, digits);
    },
  };
}

export const never = () => new Promise(() => undefined);
