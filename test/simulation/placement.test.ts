import { describe, expect, test } from 'vitest';
import { ZONES } from '../support/settings.ts';
import { darken, terminate } from './faults.ts';
import { MINUTE, SECOND } from './simulation.ts';
import { followers, hostOf, isWaitingFor, logged, memberIds, settledSimulation, zonesOf } from './support.ts';

test.each([1, 2, 3, 4, 5])(
  'M8: seats born in one zone regain quorum after a total outage, and end up spread (seed %i)',
  async (seed) => {
    const sim = await settledSimulation({ seed, fullZones: ['zone-b', 'zone-c'], latencies: { boot: 20 * SECOND } });
    expect(zonesOf(sim)).toEqual(['zone-a', 'zone-a', 'zone-a']);
    expect(new Set(sim.status.members.map(({ instanceId }) => instanceId)).size).toBe(3);
    const { clusterId } = sim.status;
    const founders = memberIds(sim);

    sim.inject('all die', () => {
      sim.model.world.faults.fullZones.clear();
      for (const id of [...sim.hosts.keys()]) sim.model.killInstance(id);
    });
    await sim.run(SECOND);
    const replacements = sim.group.Instances.filter(({ LifecycleState }) => LifecycleState === 'Pending');
    expect(new Set(replacements.map(({ AvailabilityZone }) => AvailabilityZone)).size).toBe(3);
    await sim.until('quorum', () => sim.cluster.leader);
    expect(memberIds(sim)).toEqual(founders);

    await sim.until(
      'the spread',
      () => sim.isSettled() && zonesOf(sim).join() === ZONES.join() && sim.group.DesiredCapacity === 3,
      30 * MINUTE,
    );
    expect(sim.status).toMatchObject({ generation: 1, clusterId });
  },
);

test('M11: a detach that takes minutes is waited for, never forced from a live instance, and the volume is kept', async () => {
  const sim = await settledSimulation({ latencies: { detach: 4 * MINUTE, shutdown: 10 * MINUTE } });
  const [victim] = followers(sim);
  const before = memberIds(sim);
  terminate(sim, hostOf(sim, victim));
  await sim.run(90 * SECOND);
  expect(sim.status.waitingFor).toContainEqual(expect.stringContaining(`waits for ${victim.volumeId} to detach`));
  expect(logged(sim, /Force/)).toEqual([]);

  await sim.settle(20 * MINUTE);
  expect(memberIds(sim)).toEqual(before);
  expect(sim.status.members).toContainEqual(expect.objectContaining({ seat: victim.seat, volumeId: victim.volumeId }));
});

test('M11: an instance that stays in the group and never lets a volume go is replaced', async () => {
  const sim = await settledSimulation();
  const [victim] = followers(sim);
  const before = memberIds(sim);
  const host = hostOf(sim, victim);
  // Someone detaches the volume. It stays busy, and is of no more use to etcd.
  sim.inject('a detach that hangs', () => {
    sim.model.world.faults.clinging.add(host.id);
    sim.model.call('DetachVolume', { VolumeId: victim.volumeId });
    host.devices.clear();
    host.reboot();
  });
  await sim.run(100 * SECOND);
  expect(sim.hosts.has(host.id)).toBe(true);

  await sim.settle();
  expect(sim.hosts.has(host.id)).toBe(false);
  expect(memberIds(sim)).toEqual(before);
});

test('M11: when an attach succeeds and no device appears, the instance is replaced and the volume kept', async () => {
  const sim = await settledSimulation();
  const [victim] = followers(sim);
  const before = memberIds(sim);
  const { deviceless } = sim.model.world.faults;
  sim.onBoot = ({ id }) => deviceless.size === 0 && deviceless.add(id);
  sim.inject('the instance dies', () => sim.model.killInstance(victim.instanceId));
  await sim.run(100 * SECOND);
  const [faulty] = deviceless;
  expect(sim.hosts.has(faulty)).toBe(true);
  expect(sim.status.waitingFor).toContainEqual(
    expect.stringContaining(`no device has appeared for volume ${victim.volumeId}`),
  );

  await sim.settle();
  expect(sim.hosts.has(faulty)).toBe(false);
  expect(memberIds(sim)).toEqual(before);
  expect(sim.model.world.resources.volumes).toHaveLength(3);
});

test('an instance to which EC2 keeps refusing an attachment is replaced', async () => {
  const sim = await settledSimulation();
  const before = memberIds(sim);
  let refused: string | undefined;
  sim.network.decide = ({ name, detail }) => {
    if (name !== 'AttachNetworkInterface') return undefined;
    refused ??= detail.InstanceId;
    return detail.InstanceId === refused ? 'fail' : undefined;
  };
  sim.inject('the instance dies', () => sim.model.killInstance(followers(sim)[0].instanceId));
  await sim.settle();
  expect(logged(sim, new RegExp(`Replace ${refused}.*keeps refusing`))).toHaveLength(1);
  expect(memberIds(sim)).toEqual(before);
});

test('a spare takes a seat in its zone without waiting for a boot', async () => {
  const sim = await settledSimulation({ spares: 1, latencies: { boot: 2 * MINUTE } });
  const spare = sim.hosts.get(sim.status.spares[0]);
  const victim = sim.status.members.find(({ zone }) => zone === spare.zone);
  sim.inject('the instance dies', () => sim.model.killInstance(victim.instanceId));
  await sim.run(20 * SECOND);
  expect(sim.status.healthy).toBe(true);
  expect(sim.status.members).toContainEqual(
    expect.objectContaining({ memberId: victim.memberId, instanceId: spare.id }),
  );
});

test('an intact member is not evicted while no instance is ready to replace it', async () => {
  const sim = await settledSimulation();
  const [victim] = followers(sim);
  sim.inject('no capacity anywhere, and a dark zone', () => {
    for (const zone of ZONES) sim.model.world.faults.fullZones.add(zone);
    darken(sim, victim.zone);
  });
  await sim.run(10 * MINUTE);
  expect(sim.checks.removed).toEqual([]);
  expect(isWaitingFor(sim, /evicted once another seat is ready/)()).toBe(true);
});

test('a cluster of one borrows until its zone has an instance, and gives the capacity back', async () => {
  const sim = await settledSimulation({ size: 1 });
  const [member] = sim.status.members;
  const { world } = sim.model;
  sim.inject('the replacement lands elsewhere', () => {
    world.faults.fullZones.add(member.zone);
    sim.model.killInstance(member.instanceId);
  });
  await sim.until('the loan to run out', isWaitingFor(sim, /No more capacity can be borrowed/));
  world.change(() => world.faults.fullZones.clear());
  await sim.until('the loan to be repaid', () => sim.isSettled() && sim.group.DesiredCapacity === 1, 30 * MINUTE);
  expect(memberIds(sim)).toEqual([member.memberId]);
  expect(sim.group.SuspendedProcesses).toEqual([{ ProcessName: 'AZRebalance' }]);
});

test('terminate hooks that time out while the controller is down kill no voter', async () => {
  const sim = await settledSimulation();
  const before = memberIds(sim);
  const old = [...sim.hosts.values()];
  sim.controller.down = true;
  sim.controller.kill();
  for (const host of old) terminate(sim, host);
  await sim.run(10 * MINUTE);
  expect(sim.group.Instances.filter(({ LifecycleState }) => LifecycleState === 'Terminating:Retained')).toHaveLength(3);
  expect(sim.etcd.connected(sim.cluster)).toHaveLength(3);

  sim.controller.down = false;
  await sim.settle();
  expect(old.filter(({ id }) => sim.hosts.has(id))).toEqual([]);
  expect(memberIds(sim)).toEqual(before);
});

test('a group scaled below the size keeps a quorum, with heartbeats, and status gives the command', async () => {
  const sim = await settledSimulation();
  sim.model.call('UpdateAutoScalingGroup', {
    AutoScalingGroupName: sim.settings.group,
    MinSize: 0,
    DesiredCapacity: 1,
  });
  await sim.run(15 * MINUTE);
  expect(sim.etcd.connected(sim.cluster)).toHaveLength(2);
  expect(sim.cluster.members).toHaveLength(3);
  expect(sim.group.Instances.map(({ LifecycleState }) => LifecycleState).toSorted()).toEqual([
    'InService',
    'Terminating:Wait',
  ]);
  expect(isWaitingFor(sim, /set-desired-capacity .* --desired-capacity 3$/)()).toBe(true);
});

describe('an only voter, and a new seat in its zone', () => {
  async function withOtherZonesFull(seed) {
    const sim = await settledSimulation({ seed, size: 1, direct: true });
    const [voter] = sim.status.members;
    const { fullZones } = sim.model.world.faults;
    for (const zone of ZONES) if (zone !== voter.zone) fullZones.add(zone);
    return { sim, voter, fullZones };
  }

  test('the instance for which its termination was held is not given to the new seat', async () => {
    const { sim, voter } = await withOtherZonesFull(1);
    sim.operator.pause();
    terminate(sim, hostOf(sim, voter));
    sim.operator.replace(voter.seat);
    await sim.run(MINUTE);
    const { InstanceId } = sim.group.Instances.at(-1);
    sim.operator.resume();
    await sim.until('the move', () => logged(sim, new RegExp(`Move ${voter.seat} to`)).length > 0);
    expect(sim.table.record.seats[voter.seat].instanceId).toBe(InstanceId);
  });

  test.each([1, 2, 3, 4, 5])('it can borrow its way to a second instance there (seed %i)', async (seed) => {
    const { sim, voter, fullZones } = await withOtherZonesFull(seed);
    sim.operator.replace(voter.seat);
    await sim.until('the new seat', () => Object.keys(sim.table.record.seats).length === 2);
    fullZones.clear();
    sim.inject('the voter dies', () => sim.model.killInstance(voter.instanceId));
    await sim.run(10 * SECOND);
    await sim.until('a quorum', () => sim.status.quorum === 'held', 2 * MINUTE);
  });
});
