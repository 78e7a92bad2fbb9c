import type { Settings } from '../cluster/model/settings.ts';
import { ALARM_DAYS } from '../cluster/status/thresholds.ts';
import { messageOf } from '../common/parse.ts';
import type { Issued, Listed } from './api.ts';
import { rank } from './clients.ts';
import { authorityExpiries, expiriesOf } from './expiry.ts';
import { managedBy } from './managed.ts';
import type { SurveyPorts } from './ports.ts';
import { release } from './removal.ts';
import { renew } from './renewal.ts';
import { DAY } from './rules.ts';

/** The days left to the certificate that expires first, if there is any. Those that raise the alarm are logged. */
export async function survey(settings: Settings, ports: SurveyPorts): Promise<number | undefined> {
  const daysLeft = ({ expiresAt }: { expiresAt: string }): number => (Date.parse(expiresAt) - ports.clock.now()) / DAY;
  const [record, listed] = await Promise.all([ports.readRecord(), ports.ledger.list()]);
  // Without the list, a revoked certificate may raise the alarm. That is better than no metric.
  const revoked = await ports.revocations.serials().catch(() => new Set<string>());
  for (const entry of listed) if (entry.forgotten && daysLeft(entry) < 0) await ports.ledger.remove(entry);
  await followRotation(settings, ports, record?.status?.authorities?.step ?? 0, rank(listed));
  const gone = await releaseOrphans(
    ports,
    rank(listed, revoked).filter((entry) => !entry.superseded && daysLeft(entry) < ALARM_DAYS),
  );
  const expiries = expiriesOf(
    record,
    listed.filter(({ secret }) => !secret || !gone.includes(secret)),
    revoked,
  );
  // With no instance, as at a scale to zero, the record does not have the authorities.
  if (!expiries.some(({ kind }) => kind === 'authority')) {
    const authorities = await ports.readAuthorities();
    if (authorities) expiries.push(...authorityExpiries(authorities));
  }
  for (const { kind, name, expiresAt } of expiries.filter((it) => daysLeft(it) < ALARM_DAYS))
    ports.log.warn(`The ${kind} certificate ${name} expires at ${expiresAt}.`, { kind, name, expiresAt });
  return expiries.length > 0 ? Math.floor(Math.min(...expiries.map(daysLeft))) : undefined;
}

/** Renews the secrets at each step of a rotation, which the hourly check would be too late for. */
async function followRotation(settings: Settings, ports: SurveyPorts, step: number, listed: Listed[]): Promise<void> {
  for (const { secret, superseded, ...entry } of listed) {
    if (!secret || superseded || (entry.step ?? 0) >= step) continue;
    await renew(settings, ports, managedBy(entry, secret)).catch((error: unknown) =>
      ports.log.warn(`Secret ${secret} has yet to follow the rotation of the authorities: ${messageOf(error)}`),
    );
  }
}

/** A teardown goes on if its release fails, and nobody could forget the entry that it leaves. */
async function releaseOrphans(ports: SurveyPorts, suspects: Issued[]): Promise<string[]> {
  const gone: string[] = [];
  for (const secret of suspects.flatMap((entry) => entry.secret ?? [])) {
    try {
      if (await ports.secrets.exists(secret)) continue;
      await release(ports, secret);
      gone.push(secret);
    } catch (error) {
      ports.log.warn(`Secret ${secret} could not be checked: ${messageOf(error)}`);
    }
  }
  return gone;
}
