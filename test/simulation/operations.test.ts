import { expect, test } from 'vitest';
import { BAD_FLAG } from './etcd-model.ts';
import { VERSION } from './host.ts';
import { MINUTE } from './simulation.ts';
import { isWaitingFor, logged, memberIds, settledSimulation } from './support.ts';

const NEXT = '3.6.11';
const deployVersion = (sim, version) => sim.operator.deploy({ etcd: { version, archives: {} } });
const runs = (sim, version) => sim.cluster.nodes.filter((node) => node.version === version).length;

test.each(['lost', 'older'])('with the record %s and no quorum, no member goes back a minor version', async (fate) => {
  const sim = await settledSimulation({ direct: true });
  const members = memberIds(sim);
  const older = sim.table.record;
  deployVersion(sim, NEXT);
  await sim.until('the upgrade', () => sim.isSettled() && runs(sim, NEXT) === 3 && !sim.status.rollout);

  const hosts = [...sim.hosts.values()];
  sim.inject('every etcd keeps exiting, and the record is harmed', () => {
    for (const host of hosts) Object.assign(host, { broken: true }).etcdExited('no space left on device');
    if (fate === 'lost') sim.table.items.delete('record');
    else sim.table.items.set('record', older);
  });
  deployVersion(sim, VERSION);
  await sim.run(MINUTE);
  for (const host of hosts) host.broken = false;
  await sim.until('the members to return', () => sim.status?.healthy && runs(sim, NEXT) === 3);
  expect(logged(sim, new RegExp(`Restart .* with etcd ${VERSION}`))).toEqual([]);
  expect([memberIds(sim), sim.status.rollout.state]).toEqual([members, 'ignored']);
});

test('a trial outlasts the loss of its instance, though the volume is slow to appear on the next', async () => {
  const sim = await settledSimulation({ direct: true });
  sim.onBoot = (host) => {
    host.devices.has = () => false;
    sim.clock.after(20_000, () => {
      delete host.devices.has;
      host.stir();
    });
  };
  deployVersion(sim, NEXT);
  await sim.until('the first trial', () => runs(sim, NEXT) === 1);
  const { host } = sim.cluster.nodes.find(({ version }) => version === NEXT);
  sim.inject('its instance dies', () => sim.model.killInstance(host.id));
  await sim.until('the upgrade', () => sim.isSettled() && runs(sim, NEXT) === 3 && !sim.status.rollout);
  expect(logged(sim, /no device has appeared/)).not.toEqual([]);
  expect([logged(sim, /Halt|it was not changed/), sim.checks.removed]).toEqual([[], []]);
});

test('a flag with which etcd exits stops at one member, which is put back', async () => {
  const sim = await settledSimulation({ direct: true });
  sim.operator.deploy({ etcdFlags: [BAD_FLAG] });
  await sim.until('the halt', () => sim.status.rollout?.state === 'halted' && sim.status.healthy);
  await sim.run(10 * MINUTE);
  expect([sim.checks.stopped.length, sim.checks.removed, sim.status.rollout.state]).toEqual([1, [], 'halted']);
});

test('of five, two that differ are replaced, and neither leads while a new member copies the data', async () => {
  const sim = await settledSimulation({ size: 5, direct: true, maintenance: { compareEveryMinutes: 3 } });
  const { cluster } = sim;
  const outliers = [cluster.nodes.find((node) => node !== cluster.leader), cluster.leader];
  for (const { data } of outliers) data.taint = 'tainted';
  const ids = outliers.map(({ data }) => data.memberId);
  await sim.until(
    'both to be replaced',
    () => {
      if (cluster.members.some(({ learner }) => learner)) expect(outliers).not.toContain(cluster.leader);
      return sim.isSettled() && !memberIds(sim).some((id) => ids.includes(id));
    },
    20 * MINUTE,
  );
  expect(sim.checks.removed.map(({ id }) => id).toSorted()).toEqual(ids.toSorted());
});

test('a pause hides nothing that the controller cannot see', async () => {
  const sim = await settledSimulation({ direct: true });
  sim.operator.pause();
  await sim.until('the pause', () => sim.status.paused && sim.status.healthy);
  sim.network.decide = ({ name }) => (name === 'readInbox' ? 'fail' : undefined);
  await sim.until('status to say so', isWaitingFor(sim, /requests cannot be read/), 3 * MINUTE);
  await sim.until('the end of health', () => !sim.status.healthy, 5 * MINUTE);
  expect(sim.status.paused).toBeDefined();
});
