import { type CopyStatus, copyStatusOf } from '../cluster/model/copy.ts';
import { drillStatusOf } from '../cluster/model/drill.ts';
import { revocationGapOf } from '../cluster/model/revocation-gap.ts';
import { type Settings, softwareOf } from '../cluster/model/settings.ts';
import { unobservedStatus, withAge } from '../cluster/status/status.ts';
import { backupStatusOf } from '../cluster/status/summary.ts';
import { warningsIn } from '../cluster/status/warnings.ts';
import { messageOf, parse } from '../common/parse.ts';
import { briefError } from '../common/text.ts';
import { serveJournal } from '../undo/journal.ts';
import { readReceipts, writeWithReceipt } from '../undo/receipts.ts';
import { type Action, payloadSchema, type Reply, UPLOAD_SCHEME } from './api.ts';
import { evacuate, pause, replace, resume, skipBackup } from './controls.ts';
import { discard } from './discard.ts';
import { requestDowngrade } from './downgrade.ts';
import { freshPlan } from './fresh.ts';
import { readHistory } from './history.ts';
import { listStored, locate, signStored } from './look.ts';
import type { AdminPorts } from './ports.ts';
import { requestReseed } from './reseed.ts';
import { findBackup, findRestorable } from './restorable.ts';
import { revocationStatusOf } from './revocation-status.ts';
import { requestDrill } from './verify.ts';

export type AdminReply = ({ ok: true } & Reply<Action>) | { ok: false; error: string };

/** Answers an operator. It never takes the controller's lock, and never talks to etcd. */
export async function answer(settings: Settings, ports: AdminPorts, request: unknown): Promise<AdminReply> {
  try {
    return { ok: true, ...(await dispatch(settings, ports, request)) };
  } catch (error) {
    return { ok: false, error: briefError(messageOf(error)) };
  }
}

async function dispatch(settings: Settings, ports: AdminPorts, request: unknown): Promise<Reply<Action>> {
  const { store, catalog, clock } = ports;
  const payload = parse(payloadSchema, request, 'The request');
  switch (payload.action) {
    case 'status': {
      // The backup function's item is newer than the controller's last look at it.
      const [record, inbox, drills, revoked] = await Promise.all([
        store.readRecord(),
        store.readInbox().catch(() => undefined),
        store.readDrills().then(
          (state) => drillStatusOf(state, clock.now(), settings),
          () => undefined,
        ),
        ports.clients.revoked().catch(() => undefined),
      ]);
      const status = record?.status ?? unobservedStatus(settings.cluster, settings.size);
      const backups = record && inbox && backupStatusOf(record, inbox.backups);
      const certificates = await ports.clients.expiries(record, revoked).catch(() => undefined);
      const aged = withAge({ ...status, ...backups }, clock.now(), settings.timers);
      const revocations = revocationStatusOf(aged, revoked?.size ?? null, revocationGapOf(softwareOf(settings)));
      const copy = await readCopyStatus(settings, ports);
      const found = { ...aged, ...drills, ...revocations, certificates, copy };
      return { status: { ...found, warnings: warningsIn(found, settings, clock.now()) } };
    }
    case 'backup':
      return { backup: await ports.backUp() };
    case 'backups': {
      const { backups, windows } = await findRestorable(catalog, await store.readRecord());
      return { backups, windows };
    }
    case 'download': {
      const backup = findBackup(await catalog.backups((await store.readRecord())?.generation), payload.backup);
      return { backup, url: await catalog.objects.presign('GET', catalog.snapshotKey(backup.id)) };
    }
    case 'locate':
      return locate(settings, ports, await store.readRecord(), payload);
    case 'list-objects':
      return listStored(settings, ports, payload);
    case 'sign-objects':
      return signStored(settings, ports, payload.keys);
    case 'upload': {
      const url = await catalog.objects.presign('PUT', catalog.keyIn('uploads', payload.sha256));
      return { url, from: UPLOAD_SCHEME + payload.sha256 };
    }
    case 'verify':
      return requestDrill(settings, ports, payload);
    case 'reseed':
      return requestReseed(settings, ports, payload);
    case 'plan':
      return freshPlan(settings, ports);
    case 'history':
      return readHistory(ports, payload);
    case 'replace':
      return replace(settings, ports, payload);
    case 'evacuate':
      return evacuate(settings, ports, payload);
    case 'pause':
      return pause(settings, ports, payload.reason);
    case 'resume':
      return resume(settings, ports);
    case 'skip-backup':
      return skipBackup(ports, payload.operation);
    case 'discard':
      return discard(settings, ports, payload);
    case 'downgrade':
      return requestDowngrade(settings, ports, payload);
    case 'restore-begin':
    case 'restore-note':
      return serveJournal(settings, ports, payload);
    case 'restore-inspect':
      return ports.askLive(payload);
    case 'restore-write':
      return writeWithReceipt(settings.cluster, ports, payload);
    case 'restore-receipts':
      return readReceipts(settings, ports, payload);
    case 'auth-status':
    case 'auth-enable':
    case 'auth-disable':
    case 'auth-withdraw':
      return ports.access.serve(payload);
    case 'certify':
      return ports.access.certify(payload);
    case 'clients':
    case 'forget':
    case 'authorities':
    case 'rotate':
    case 'retire':
      return ports.clients.serve(payload);
    case 'revoke':
      return ports.access.revoke(payload);
  }
}

async function readCopyStatus({ copy }: Settings, { store }: AdminPorts): Promise<CopyStatus | undefined> {
  if (!copy) return undefined;
  return store.readCopyState().then(
    (state) => copyStatusOf(copy, state),
    (error: unknown) => ({
      ...copyStatusOf(copy, undefined),
      problem: `its state cannot be read: ${messageOf(error)}`,
    }),
  );
}
