import { X509Certificate } from 'node:crypto';
import { checkConfirmation } from '../admin/confirmation.ts';
import { type Authorities, type Authority, authorityId, isUsers, newestOf } from '../cluster/model/authorities.ts';
import { commandFor } from '../cluster/model/controls.ts';
import { stageAt } from '../cluster/model/rotation.ts';
import type { Settings } from '../cluster/model/settings.ts';
import { messageOf } from '../common/parse.ts';
import type { AuthoritiesStatus, ClientPayload, ClientReply, Issued } from './api.ts';
import type { ClientPorts } from './ports.ts';
import { sharedRootNotes } from './shared-root.ts';

// Admin's side of a rotation: it begins the two phases that need an operator, and the controller does the rest.

type Order<A> = Extract<ClientPayload, { action: A }>;
type Dependence = Pick<AuthoritiesStatus, 'dependents' | 'unknown'>;

const MOST_NAMED = 10;

export async function showAuthorities(settings: Settings, ports: ClientPorts): Promise<ClientReply<'authorities'>> {
  return { authorities: await statusOf(settings, ports, await read(ports)) };
}

/** It may be repeated: a rotation that has begun is left to go on. */
export async function rotate(
  settings: Settings,
  ports: ClientPorts,
  { confirm }: Order<'rotate'>,
): Promise<ClientReply<'rotate'>> {
  const confirmed = checkConfirmation(confirm, settings.cluster);
  let authorities = await read(ports);
  const { phase } = stageAt(authorities.step ?? 0);
  if (confirmed && phase === 'steady') {
    const end = new X509Certificate(authorities.client.certificate).validToDate;
    // The controller could not reach a member, and so could restart none safely.
    if (end.getTime() <= ports.clock.now())
      throw new Error(`The client authority expired at ${end.toISOString()}, so it is too late. Move to a new cluster`);
    authorities = await ports.authorities.begin(authorities);
  } else if (confirmed && phase !== 'trusting' && phase !== 'overlap') {
    const command = commandFor(settings.cluster, `authorities retire --confirm ${settings.cluster}`);
    throw new Error(`The last rotation has not ended: its old authorities are being retired. To follow it: ${command}`);
  }
  return answer(settings, ports, authorities, confirmed);
}

/** It may be repeated too. */
export async function retire(
  settings: Settings,
  ports: ClientPorts,
  { confirm, force }: Order<'retire'>,
): Promise<ClientReply<'retire'>> {
  const { cluster } = settings;
  const confirmed = checkConfirmation(confirm, settings.cluster);
  let authorities = await read(ports);
  const { step, phase } = stageAt(authorities.step ?? 0);
  if (confirmed && (step === 0 || phase === 'trusting')) {
    const why = step === 0 ? 'There are no new authorities yet' : 'Not every member trusts the new authorities yet';
    throw new Error(`${why}. First run: ${commandFor(cluster, `authorities rotate --confirm ${cluster}`)}`);
  }
  if (confirmed && phase === 'overlap') {
    const [shared] = force ? [] : await notesOn(settings, ports, { ...authorities, retired: [] });
    if (shared) throw new Error(`Nothing was retired: add --force to go on in spite of this. ${shared}`);
    const objection = !force && objectionTo(await dependenceOf(settings, ports, authorities));
    if (objection)
      throw new Error(
        `Nothing was retired: ${objection}. See ${commandFor(cluster, 'authorities status')}, or add --force to lock them out`,
      );
    authorities = await ports.authorities.advance(authorities);
  }
  return answer(settings, ports, authorities, confirmed);
}

async function read({ authorities }: ClientPorts): Promise<Authorities> {
  const stored = await authorities.read();
  if (!stored) throw new Error('The cluster has no authorities yet. The controller creates them with its first member');
  return stored;
}

async function answer(
  settings: Settings,
  ports: ClientPorts,
  authorities: Authorities,
  confirmed: boolean,
): Promise<ClientReply<'rotate'>> {
  // The schedule makes up for a wake-up that fails.
  if (confirmed) await ports.wakeController().catch(() => undefined);
  return { state: confirmed ? 'accepted' : 'preview', authorities: await statusOf(settings, ports, authorities) };
}

function objectionTo({ dependents, unknown }: Dependence): string | undefined {
  const names = [...new Set(dependents.map(({ name }) => name))];
  const more = names.length > MOST_NAMED ? ` and ${names.length - MOST_NAMED} more` : '';
  if (names.length > 0) return `${names.slice(0, MOST_NAMED).join(', ')}${more} may still depend on the old authority`;
  return unknown.length > 0
    ? `it is unknown which clients depend on the old authority, since ${unknown[0]}`
    : undefined;
}

async function statusOf(settings: Settings, ports: ClientPorts, authorities: Authorities): Promise<AuthoritiesStatus> {
  const { old } = authorities.rotation ?? {};
  const newest = newestOf(authorities);
  const pairs = old ? ([['old', old] as const, ['new', newest] as const] as const) : [['current', newest] as const];
  const listed = (['peer', 'client'] as const).flatMap((role) =>
    pairs.map(([state, pair]) => {
      const { subject, validToDate } = parsed(pair[role]);
      return { role, state, subject: subject.replaceAll('\n', ', '), expiresAt: validToDate.toISOString() };
    }),
  );
  return {
    ...stageAt(authorities.step ?? 0),
    authorities: listed,
    ...(await dependenceOf(settings, ports, authorities)),
    notes: await notesOn(settings, ports, authorities),
  };
}

async function notesOn(
  { cluster }: Settings,
  { revocations }: ClientPorts,
  authorities: Authorities,
): Promise<string[]> {
  if (sharedRootNotes(cluster, authorities, new Set()).length === 0) return [];
  return sharedRootNotes(cluster, authorities, await revocations.serials().catch(() => new Set<string>()));
}

/** Every certificate of the old client authority that is neither expired nor revoked. It need not be in use. */
async function dependenceOf(
  { cluster }: Settings,
  { ledger, revocations, clock }: ClientPorts,
  { rotation }: Authorities,
): Promise<Dependence> {
  if (!rotation) return { dependents: [], unknown: [] };
  const { subject, validFromDate } = parsed(rotation.old.client);
  const unknown: string[] = [];
  const without =
    <T>(what: string, value: T) =>
    (error: unknown): T => {
      unknown.push(`${what} cannot be read (${messageOf(error)})`);
      return value;
    };
  const [{ entries, whole }, revoked] = await Promise.all([
    ledger
      .listFor(authorityId(rotation.old.client))
      .catch(without('the list of certificates', { entries: [], whole: true })),
    revocations.serials().catch(without('the revocations', new Set<string>())),
  ]);
  if (!whole) unknown.push('the list of certificates is younger than that authority, or was lost');
  if (isUsers(cluster, subject))
    unknown.push('it is your own, and the certificates that you have signed with it are not listed');

  // The first release notes no issuer.
  const isOld = (it: Issued): boolean =>
    (it.issuer ?? subject) === subject && Date.parse(it.issuedAt) >= validFromDate.getTime();
  const works = (it: Issued): boolean => Date.parse(it.expiresAt) > clock.now() && !revoked.has(it.serial);
  const dependents = entries
    .filter((it) => isOld(it) && works(it))
    .toSorted((a, b) => a.name.localeCompare(b.name) || a.issuedAt.localeCompare(b.issuedAt));
  return { dependents, unknown };
}

function parsed({ certificate }: Authority): X509Certificate {
  return new X509Certificate(certificate);
}
