import { seededRandom } from '../simulation/scheduler.ts';

/** Each fault, and for one that lasts, the least and the most seconds until it is healed. */
export const FAULTS = {
  'kill-etcd': undefined,
  'freeze-etcd': [2, 16],
  'kill-instance': undefined,
  'kill-all-instances': undefined,
  'reboot-instance': undefined,
  'terminate-instance': undefined,
  'wipe-volume': undefined,
  'corrupt-volume': undefined,
  'delete-volume': undefined,
  'wipe-majority': undefined,
  'total-loss': undefined,
  'zone-down': [4, 45],
  'stop-agent': [3, 20],
  'kill-controller': undefined,
  'stop-controller': [3, 15],
  'drop-record': undefined,
  'force-reseed': undefined,
  pause: [3, 20],
  'replace-seat': undefined,
  'change-flags': undefined,
};

/**
 * Rounds without end, each of one to three faults that overlap. The kinds are dealt from a shuffled pack, so that
 * a short run has many. Times are milliseconds into the round. The seed decides all of this, but not how real
 * processes interleave.
 */
export function* rounds(seed) {
  const random = seededRandom(seed);
  let pack = [];
  const deal = () => {
    if (pack.length === 0) pack = Object.keys(FAULTS);
    return pack.splice(Math.floor(random.next() * pack.length), 1)[0];
  };
  for (;;) {
    let at = random.between(500, 3000);
    const faults = Array.from({ length: random.pick([1, 2, 2, 3, 3]) }, () => {
      const name = deal();
      const healAt = FAULTS[name] && at + 1000 * random.between(...FAULTS[name]);
      const fault = { name, at, healAt, aim: random.chance(0.35) ? 'leader' : random.next() };
      at += random.between(0, random.pick([300, 2000, 10_000]));
      return fault;
    });
    yield { faults, settle: random.chance(0.7) };
  }
}
