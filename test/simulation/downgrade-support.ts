import { answer } from '../../lib/admin/admin.ts';
import { Simulation } from './simulation.ts';

export const [OLD, NEW] = ['3.5.33', '3.6.14'];

export const deploy = (sim, version, more = {}) => sim.operator.deploy({ etcd: { version, archives: {} }, ...more });
export const versionsOf = (sim) => sim.cluster.nodes.map(({ version }) => version).toSorted();
export const isIgnored = (sim) => () => sim.isSettled() && sim.status.rollout?.state === 'ignored';

/** At rest on this version, with nothing left of a downgrade. */
export const runs = (sim, version) => () =>
  sim.isSettled() &&
  versionsOf(sim).every((it) => it === version) &&
  version.startsWith(sim.cluster.minor) &&
  !sim.cluster.downgradeTo &&
  sim.status.operations.length === 0;

/** A settled cluster on one version, whose stack names another. */
export async function deployedOver(from = NEW, to = OLD, options = {}) {
  const sim = new Simulation({ direct: true, ...options });
  sim.backups.versioned = true;
  deploy(sim, from);
  await sim.until('a backup', () => sim.isSettled() && sim.status.backup?.id);
  deploy(sim, to);
  await sim.until('the deploy to be ignored', isIgnored(sim));
  sim.trace = [];
  return sim;
}

/** The real admin function's answer. */
export async function askToDowngrade(sim, fields = {}) {
  const ports = { store: sim.table.store, clock: sim.clock, random: () => sim.random.hex(8) };
  const payload = { action: 'downgrade', version: sim.settings.etcd.version, confirm: 'test', ...fields };
  let reply: { ok: boolean; error?: string; downgrade?: object } | undefined;
  void answer(sim.settings, ports as never, payload).then((it) => {
    reply = it;
  });
  sim.wake();
  await sim.until('the answer', () => reply !== undefined);
  return reply;
}

export async function downgrading(from?, to?, options?) {
  const sim = await deployedOver(from, to, options);
  const reply = await askToDowngrade(sim);
  if (!reply.ok) throw new Error(reply.error);
  return sim;
}

const changed = (sim) => versionsOf(sim).filter((it) => it === sim.settings.etcd.version).length;

/** The moments of a downgrade, in order. */
export const MOMENTS = {
  'it is enabled': (sim) => sim.cluster.downgradeTo,
  'the version is lowered': (sim) => sim.cluster.wasLowered,
  'the first member is told': (sim) => sim.table.record.operations.rollout?.step,
  'one member is changed': (sim) => changed(sim) === 1 && !sim.table.record.operations.rollout?.step,
  'the last member has started': (sim) => changed(sim) === sim.settings.size,
};

export const reach = (sim, moment) => sim.until(moment, () => MOMENTS[moment](sim));
