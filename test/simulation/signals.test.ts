import { expect, test } from 'vitest';
import { CALM } from '../support/signals.ts';
import { MINUTE } from './simulation.ts';
import { followers, hostOf, settledSimulation } from './support.ts';

test('figures that keep changing add no write to the table, and wake nobody', async () => {
  async function writesWith(signalsAt) {
    const sim = await settledSimulation({ seed: 1, direct: true });
    await sim.run(MINUTE);
    const writes = [];
    const { onWrite } = sim.table;
    sim.table.onWrite = (key, cause) => {
      writes.push(`${sim.clock.now()} ${key} ${cause}`);
      onWrite(key, cause);
    };
    for (let step = 0; step < 10; step += 1) {
      for (const host of sim.hosts.values()) host.signals = signalsAt(step);
      await sim.run(MINUTE / 3);
    }
    return { writes, metrics: sim.controller.metrics };
  }
  const silent = await writesWith(() => undefined);
  const moving = await writesWith((step) => ({ ...CALM, cpuUsedPercent: step, memoryUsedPercent: 86 + step }));
  expect(silent.metrics).not.toHaveProperty('MemoryUsedPercent');
  expect(moving.metrics.MemoryUsedPercent).toBeGreaterThan(86);
  expect(moving.writes.length).toBeGreaterThan(15);
  expect(moving.writes).toEqual(silent.writes);
});

test("a host's figures reach the status and the metrics, and are unknown once its agent is silent", async () => {
  const sim = await settledSimulation({ direct: true });
  const [member] = followers(sim);
  const own = () => sim.status.signals.find(({ seat }) => seat === member.seat);
  for (const host of sim.hosts.values()) host.signals = CALM;
  hostOf(sim, member).signals = { ...CALM, walFsyncMs: 80 };
  await sim.until('the figures', () => own().walFsyncMs === 80 && sim.status.signals.every((it) => it.walFsyncMs));
  expect(sim.controller.metrics).toMatchObject({ WalFsyncP99: 80, SlowDisk: 1, Healthy: 1 });

  sim.inject('an agent dies', () => hostOf(sim, member).killAgent());
  await sim.until('the silence', () => sim.status.members.some(({ agent }) => agent === 'silent'));
  expect(own()).toEqual({ seat: member.seat, instanceId: member.instanceId });
  await sim.until('the metrics', () => sim.controller.metrics.SlowDisk === 0, MINUTE);
});
