import { checkConfirmation } from '../admin/confirmation.ts';
import { LiveCluster, type LiveClusterPorts, NotOpenError } from '../backup/live-cluster.ts';
import type { Ledger } from '../clients/ports.ts';
import type { Revocations } from '../clients/revocation.ts';
import type { Settings } from '../cluster/model/settings.ts';
import { messageOf } from '../common/parse.ts';
import type { Log } from '../common/runtime.ts';
import { type AccessOrder, type AuthReply, type AuthReport, obstaclesIn } from './api.ts';
import { changesFor, describeChange, enabling, handoversIn, isHandMade, type Wanted } from './plan.ts';
import type { AuthChange, AuthMember, AuthState, Declarations } from './ports.ts';
import { describeOverride, reportOf } from './report.ts';

// The backup function's part: it reaches etcd as root each minute, after each change of users, and after a reseed.

export interface LiveAccessPorts extends LiveClusterPorts<AuthMember> {
  readonly declarations: Declarations;
  readonly revocations: Pick<Revocations, 'serials'>;
  readonly ledger: Pick<Ledger, 'list'>;
  readonly log: Log;
}

/** Enough for an election. A backup waits behind the routine, and the next minute makes up for it. */
const PATIENCE_MS = { asked: 5000, routine: 0 };
const MOST_LOOKS = 8;

/** It never throws, since the backup that follows matters more. */
export async function keepAccessInStep(ports: LiveAccessPorts): Promise<void> {
  try {
    const keeper = new Keeper(ports, PATIENCE_MS.routine);
    const wanted = await keeper.wanted();
    const { clients, logins, enforced, revoked } = wanted;
    if (clients.size + logins.size + (revoked?.size ?? 0) === 0 && !enforced) return;
    const state = await keeper.sync(wanted);
    // A reseed can bring such a user, and nobody is there to be told then.
    for (const { name, scope } of clients.values())
      if (scope && isHandMade(name, wanted, state)) ports.log.warn(describeOverride(name));
  } catch (error) {
    if (!(error instanceof NotOpenError))
      ports.log.warn(`etcd's users and roles could not be brought in step: ${messageOf(error)}.`);
  }
}

export async function serveAccessOrder(
  { cluster }: Settings,
  ports: LiveAccessPorts,
  order: AccessOrder,
): Promise<AuthReply> {
  const keeper = new Keeper(ports, PATIENCE_MS.asked);
  if (order.action === 'auth-sync') await keeper.sync();
  if (!('confirm' in order) || order.confirm === undefined) return { auth: await keeper.report(), changed: false };
  checkConfirmation(order.confirm, cluster);

  const before = await keeper.report();
  const enforced = order.action === 'auth-enable';
  if (order.action === 'auth-enable') {
    if (!before.enabled && !order.force) refuseObstacles(before);
    // It is stored last, so that a call which fails does not turn authentication on later.
    await keeper.sync(undefined, (wanted, state) => [
      ...changesFor({ ...wanted, enforced: false }, state),
      ...enabling(state),
    ]);
    await ports.declarations.write({ kind: 'switch', enforced }).catch((error: unknown) => {
      throw new Error(`Authentication is on, but a reseed may turn it off: ${messageOf(error)}. Enable it again`);
    });
  } else {
    await ports.declarations.write({ kind: 'switch', enforced });
    await keeper.sync(undefined, (wanted, state) => (state.enabled && !wanted.enforced ? [{ kind: 'disable' }] : []));
  }
  return {
    auth: { ...before, enabled: enforced, enforced, inStep: enforced || before.inStep },
    changed: before.enabled !== enforced,
  };
}

function refuseObstacles(report: AuthReport): void {
  const named = obstaclesIn(report).map(({ user, state }) =>
    state === 'overridden' ? `${user} (its hand-made user overrides its prefixes)` : user,
  );
  if (named.length === 0) return;
  throw new Error(
    'Authentication stays off, since it would lock out clients. Give each its prefixes or revoke it, or run ' +
      `"etcd-warden auth enable" with --force. They are: ${named.join(', ')}`,
  );
}

class Keeper {
  readonly #ports: LiveAccessPorts;
  readonly #cluster: LiveCluster<AuthMember>;

  constructor(ports: LiveAccessPorts, patience: number) {
    this.#ports = ports;
    this.#cluster = new LiveCluster(ports, patience);
  }

  async wanted(): Promise<Wanted> {
    const { declarations, revocations, clock, log } = this.#ports;
    const unknown = (error: unknown): undefined => {
      log.warn(`Gateway users are neither made nor ended, since the revocations cannot be read: ${messageOf(error)}.`);
    };
    const [declared, revoked] = await Promise.all([declarations.read(), revocations.serials().catch(unknown)]);
    return { ...declared, revoked, now: clock.now() };
  }

  async report(): Promise<AuthReport> {
    const [wanted, issued, [state, version]] = await Promise.all([
      this.wanted(),
      this.#ports.ledger.list(),
      this.#cluster.call((member) => Promise.all([member.read(), member.version()])),
    ]);
    return reportOf(wanted, state, issued, version);
  }

  /**
   * Several of these may run at once, with no lock. Each acts on declarations that it has read after etcd, and looks
   * again after its changes, so whichever changes etcd last also leaves it as last declared.
   */
  async sync(
    known?: Wanted,
    plan: (wanted: Wanted, state: AuthState) => AuthChange[] = changesFor,
  ): Promise<AuthState> {
    for (let looks = 0; looks < MOST_LOOKS; looks += 1) {
      const state = await this.#cluster.call((member) => member.read());
      // An idle round reads the declarations only once.
      if (known && looks === 0 && plan(known, state).length + handoversIn(known, state).length === 0) return state;
      const wanted = await this.wanted();
      // A table that takes no writes must not keep a client from being confined.
      for (const handover of handoversIn(wanted, state))
        await this.#ports.declarations
          .write(handover)
          .catch((error: unknown) =>
            this.#ports.log.warn(`A reseed may bring back the hand-made user ${handover.name}: ${messageOf(error)}.`),
          );
      const changes = plan(wanted, state);
      if (changes.length === 0) return state;
      for (const change of changes) {
        if ((await this.#cluster.call((member) => member.apply(change))) === 'stale') break;
        this.#ports.log.info(describeChange(change), { step: 'access' });
      }
    }
    throw new Error("something else keeps changing etcd's users and roles");
  }
}
