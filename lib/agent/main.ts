import { createAgentStore } from '../aws/agent-store.ts';
import { createArchive } from '../aws/archive.ts';
import { createLog } from '../aws/log.ts';
import { createRevocations } from '../aws/revocation-list.ts';
import { runShipper } from '../backup/change-log/shipper.ts';
import { parseAgentSettings } from '../cluster/model/settings.ts';
import { systemClock } from '../common/system-clock.ts';
import { serveHealth } from '../etcd/health.ts';
import { localOnDemand } from '../etcd/local-on-demand.ts';
import { readMetrics } from '../etcd/peer-activity.ts';
import { readLoad } from '../host/load.ts';
import { generateKey, requestFor } from '../pki/x509.ts';
import { checkFlags } from '../restore/check-flags.ts';
import { createInstaller } from '../restore/install.ts';
import { findDamage } from '../restore/member-files.ts';
import { createRestorer, loadRestore } from '../restore/restorer.ts';
import { runAgent } from './agent.ts';
import { readRootIdentity } from './credentials.ts';
import { type Launch, readLaunch } from './guard.ts';
import type { Host } from './ports.ts';
import { RevokedWatch } from './revoked.ts';
import { SignalMeter } from './signal-meter.ts';
import { wakeableClock } from './wakeable-clock.ts';

// The agent bundle's entry. Whoever starts it supplies the host adapter.

export { createLogSink } from '../aws/log-sink.ts';
export { guardStart } from './guard.ts';

/** Late enough not to delay the start of a member that waits for this instance, and ahead of a restore. */
const LOAD_RESTORE_AFTER = 2000;

export async function startAgent(host: Host, settingsJson: string | undefined, signal: AbortSignal): Promise<void> {
  const settings = parseAgentSettings(settingsJson);
  const shared = {
    clock: systemClock,
    log: createLog('etcd-warden-agent', { cluster: settings.cluster, instanceId: host.instanceId }),
  };
  const pauses = wakeableClock(systemClock);
  const { local, check } = localOnDemand(settings.timers.etcdProbe, pauses.wake);
  const servesClients = async (url: string): Promise<boolean> => {
    const tls = await readRootIdentity(host.state);
    return tls !== undefined && check(url, tls);
  };
  // From the client port, since a user's flags may have moved or closed the metrics port.
  const readOwnMetrics = async (url: string): Promise<string> => {
    const tls = await readRootIdentity(host.state);
    if (!tls) throw new Error('the host has no client certificate');
    return readMetrics(url, tls, settings.timers.measureRead);
  };
  const meter = new SignalMeter(
    { volatile: host.volatile, readLoad, readMetrics: readOwnMetrics, ...shared },
    settings.timers,
  );
  // Not even the agent's end waits for it.
  void meter.run(signal);
  void systemClock.sleep(LOAD_RESTORE_AFTER, signal).then(loadRestore);
  const catalog = createArchive(settings);
  const ports = {
    host,
    install: createInstaller(host, catalog),
    checkFlags,
    findDamage,
    signals: () => meter.latest(),
    restorer: createRestorer(settings, catalog),
    agentStore: createAgentStore(settings, host.instanceId),
    local,
    keys: { generate: generateKey, requestFor },
  };
  const listSerials = createRevocations(catalog).serials;
  const revoked = new RevokedWatch({ state: host.state, listSerials, ...shared }, settings.timers);
  // An etcd that started ahead of the list would let revoked clients in. A bucket that hangs delays it only briefly.
  const listed = Promise.race([revoked.firstRead, systemClock.sleep(settings.timers.awsCall, signal)]);
  await Promise.all([
    revoked.run(signal),
    listed.then(() => runAgent(settings, { ...ports, ...shared, clock: pauses }, signal)),
    serveHealth(settings, { volatile: host.volatile, servesClients, ...shared }, signal),
  ]);
}

/** The log shipper is a unit of its own, so that it goes on while the agent is down. */
export function startShipper(
  host: Pick<Host, 'instanceId' | 'state' | 'volatile'>,
  settingsJson: string | undefined,
  signal: AbortSignal,
): Promise<void> {
  const settings = parseAgentSettings(settingsJson);
  const openLaunch = async (): Promise<Launch | undefined> => {
    const launch = await readLaunch(host.volatile);
    return launch?.memberId ? launch : undefined;
  };
  return runShipper(
    settings,
    {
      async connect() {
        const [launch, tls] = await Promise.all([openLaunch(), readRootIdentity(host.state)]);
        if (!launch || !tls) return undefined;
        const { connectShipper } = await import('../etcd/shipper-client.ts');
        return connectShipper(launch.token, launch.url, tls, settings.timers.etcdProbe);
      },
      token: async () => (await openLaunch())?.token,
      wakeBackup: createAgentStore(settings, host.instanceId).wakeBackup,
      catalog: createArchive(settings),
      clock: systemClock,
      log: createLog('etcd-warden-shipper', { cluster: settings.cluster, instanceId: host.instanceId }),
    },
    signal,
  );
}
