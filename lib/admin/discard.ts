import type { Settings } from '../cluster/model/settings.ts';
import type { Status } from '../cluster/status/status.ts';
import type { Reply } from './api.ts';
import { checkConfirmation } from './confirmation.ts';
import { changeControls, pauseNotes, seatsOf } from './controls.ts';
import { awaitController, freshPlan } from './fresh.ts';
import type { AdminPorts } from './ports.ts';

type SetAside = Reply<'discard'>['discard']['setAside'];

/** Lists what is set aside. Only with the confirmation is the controller asked to delete it. */
export async function discard(
  settings: Settings,
  ports: AdminPorts,
  { seat, confirm }: { seat?: string; confirm?: string },
): Promise<Reply<'discard'>> {
  const { cluster } = settings;
  const confirmed = checkConfirmation(confirm, cluster);
  await freshPlan(settings, ports);
  const record = await ports.store.readRecord();
  const seats = seatsOf(record);
  if (seat !== undefined && !seats.includes(seat))
    throw new Error(`There is no seat named ${seat}. The seats are: ${seats.join(', ') || 'none yet'}`);
  const chosen = seat === undefined ? seats : [seat];
  const setAside = setAsideIn(record?.status).filter((it) => chosen.includes(it.seat));
  const notes = chosen
    .filter((name) => !record?.status?.volumes?.some((it) => it.seat === name && it.setAside))
    .map((name) => `No agent reports on the volume of ${name}, so what is set aside there is unknown`);
  if (!confirmed) return { discard: { state: 'preview', setAside, notes } };
  if (setAside.length === 0) return { discard: { state: 'done', setAside, notes } };

  const asked = Object.fromEntries(setAside.map((it) => [it.seat, it.folders]));
  const id = ports.random().slice(0, 8);
  const controls = await changeControls(ports, (was) => {
    const earlier = Object.entries(was.discard?.folders ?? {}).filter(([name]) => seats.includes(name));
    return { discard: { id, folders: { ...Object.fromEntries(earlier), ...asked } } };
  });
  const isGone = (status: Status | undefined): boolean =>
    setAside.every(({ seat: name, folders }) => {
      const left = status?.volumes?.find((it) => it.seat === name)?.setAside;
      return left?.every((folder) => !folders.includes(folder));
    });
  const done = !controls.paused && (await awaitController(settings, ports, ({ status }) => isGone(status))).met;
  return {
    discard: { state: done ? 'done' : 'accepted', setAside, notes: [...notes, ...pauseNotes(cluster, controls)] },
  };
}

function setAsideIn(status: Status | undefined): SetAside {
  return (status?.volumes ?? []).flatMap(({ seat, setAside: folders, setAsideBytes: bytes }) =>
    folders?.length ? { seat, folders, bytes } : [],
  );
}
