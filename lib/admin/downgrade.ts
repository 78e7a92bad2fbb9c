import { commandFor } from '../cluster/model/controls.ts';
import type { ClusterRecord } from '../cluster/model/record.ts';
import { type Settings, softwareOf } from '../cluster/model/settings.ts';
import { isSameSoftware } from '../cluster/model/software.ts';
import { withAge } from '../cluster/status/status.ts';
import type { Reply } from './api.ts';
import { checkConfirmation } from './confirmation.ts';
import { changeControls } from './controls.ts';
import { awaitController } from './fresh.ts';
import type { AdminPorts } from './ports.ts';

/** Says whether the members can go to the earlier version that is deployed. Only with the confirmation do they. */
export async function requestDowngrade(
  settings: Settings,
  ports: AdminPorts,
  { version, confirm }: { version: string; confirm?: string },
): Promise<Reply<'downgrade'>> {
  const { cluster, etcd } = settings;
  const confirmed = checkConfirmation(confirm, cluster);
  if (version !== etcd?.version) {
    const deployed = etcd ? `etcd ${etcd.version}` : 'no version of etcd';
    throw new Error(
      `The stack names ${deployed}, not ${version}. First deploy the release to go back to as etcdVersion`,
    );
  }
  const record = await observeNow(settings, ports);
  const { lineup, status } = record;
  const from = lineup?.base.release?.version ?? 'unknown';
  const change = { from, to: version };
  const offer = lineup?.downgrade;
  if (!offer) {
    if (from === version && !status?.rollout) return { downgrade: { state: 'done', ...change } };
    throw new Error(
      `Going from etcd ${from} to ${version} needs no downgrade, and the deploy does it. See: ${commandFor(cluster, 'status')}`,
    );
  }
  const objection = status?.rollout?.noDowngrade ?? obstacleIn(settings, ports, record);
  if (objection) throw new Error(objection);
  if (!confirmed) return { downgrade: { state: offer.confirmed ? 'started' : 'preview', ...change } };

  await changeControls(ports, () => ({ downgrade: offer.id }));
  const { met } = await awaitController(settings, ports, (it) => it.lineup?.downgrade?.confirmed === true);
  return { downgrade: { state: met ? 'started' : 'accepted', ...change } };
}

/** The controller may not have looked since the deploy, or since a member has failed. */
async function observeNow(settings: Settings, ports: AdminPorts): Promise<ClusterRecord> {
  const asked = ports.clock.now();
  await ports.store.wakeController();
  const knowsDeploy = (it: ClusterRecord): boolean => isSameSoftware(it.lineup?.wanted, softwareOf(settings));
  const isFresh = (it: ClusterRecord): boolean => Date.parse(it.status?.observedAt ?? '') >= asked;
  const { record } = await awaitController(settings, ports, (it) => knowsDeploy(it) && isFresh(it));
  if (record && knowsDeploy(record)) return record;
  throw new Error("The controller has not seen the deploy yet. Check the reconcile function's log, and try again");
}

function obstacleIn(
  { cluster, size, timers }: Settings,
  { clock }: AdminPorts,
  { status, lineup, reseed }: ClusterRecord,
): string | undefined {
  if (status?.paused) return `The controller is paused. First run: ${commandFor(cluster, 'resume')}`;
  if (status?.rollout?.state === 'halted') return status.rollout.detail;
  // One that is under way has a member down at times.
  if (lineup?.downgrade?.confirmed) return undefined;
  const whole = status && withAge(status, clock.now(), timers).healthy && status.members.length === size && !reseed;
  return whole
    ? undefined
    : `A downgrade needs every member to be healthy, and no resize or reseed under way. See: ${commandFor(cluster, 'status')}`;
}
