import { expect, test } from 'vitest';
import { ZONES } from '../support/settings.ts';
import { terminate } from './faults.ts';
import { MINUTE, SECOND } from './simulation.ts';
import { followers, hostOf, logged, settledSimulation, zonesOf } from './support.ts';

// What the random schedules have found, each brought about on purpose.

test.each([1, 5, 7])(
  'at size %i, a seat is replaced with one borrowed instance, wherever the group puts it',
  async (size) => {
    const sim = await settledSimulation({ size, direct: true });
    const spread = () => ZONES.map((zone) => zonesOf(sim).filter((it) => it === zone).length).toSorted();
    const before = spread();
    const { seat } = sim.status.members.find(
      ({ zone }) => zonesOf(sim).filter((it) => it === zone).length === before[2],
    );
    sim.operator.replace(seat);
    await sim.until('the replacement', () => sim.isSettled() && !sim.table.record.seats[seat], 5 * MINUTE);
    expect(logged(sim, /Borrow capacity/)).toHaveLength(1);
    expect(spread()).toEqual(before);
  },
);

test("P6: a reseed's own backup does not count as newer, though its instance's clock is ahead", async () => {
  const sim = await settledSimulation({ timers: { setAside: MINUTE } });
  for (const host of sim.hosts.values()) host.skew = 10 * MINUTE;
  await sim.forceReseed();
  await sim.until('the reseed', () => sim.isSettled() && sim.status.generation === 2);
  await sim.run(4 * MINUTE);
  expect(logged(sim, /Delete the data/)).toEqual([]);
  await sim.until('the next backup to make room', () => logged(sim, /Delete the data/).length > 0, 40 * MINUTE);
});

test('an agent whose clock is set back goes on reading its orders', async () => {
  const sim = await settledSimulation({ everyPoll: true });
  const host = hostOf(sim, followers(sim)[0]);
  await sim.run(30 * SECOND);
  host.skew = -60 * MINUTE;
  terminate(sim, host);
  await sim.until('the release', () => logged(sim, /Stopping etcd/).length > 0, 10 * SECOND);
});
