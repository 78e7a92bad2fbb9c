import { isReplacing } from '../../model/reseed.ts';
import { act, type Call, dismiss, editSeat, type Steps, wait } from '../../steps.ts';
import { hasLasted } from '../../view/conditions/condition.ts';
import { partMisplaced } from '../../view/conditions/instances.ts';
import { partNotCreated } from '../../view/conditions/seats.ts';
import type { InstanceView } from '../../view/instance-view.ts';
import type { Attachment, Machine, NetworkInterface, Part, Volume } from '../../view/observation.ts';
import type { PartKind } from '../../view/seat-parts.ts';
import { attachmentOf, PART_KINDS } from '../../view/seat-parts.ts';
import type { SeatView } from '../../view/seat-view.ts';
import type { FullView } from '../../view/view.ts';

const LABELS = { volume: 'volume', network: 'network interface' } as const;

const DEVICE_NAMES = [...'fghijklmnop'].map((letter) => `/dev/sd${letter}`);

/** Brings each seat's volume and network interface into being, and to the seat's instance. */
export function* fitParts(view: FullView): Steps {
  for (const seat of view.seats) {
    // A member that serves has its parts, whatever a stale Describe says.
    if (seat.serving || !seat.visible) continue;
    for (const kind of PART_KINDS) {
      const found = seat[kind];
      if (found.kind === 'present') yield* route(view, seat, kind, found.part);
      else if (found.kind === 'unknown')
        yield wait('attachment', `EC2 does not list the ${LABELS[kind]} of ${seat.name}.`);
      // A reseed needs an address for a volume that has outlived its stack, to have it read.
      else if (!seat.member && seat.host && (view.membersCertain || (kind === 'network' && isReplacing(view.record))))
        yield* create(view, seat, kind);
    }
  }
}

function* create(view: FullView, seat: SeatView, kind: PartKind): Steps {
  const { name, zone, stored } = seat;
  const { serial } = stored[kind];
  // The serial is part of the idempotency token, which a deleted or failed resource burns.
  const deleted = seat[kind].kind === 'deleted';
  if (deleted || hasLasted(view, partNotCreated, { seat, kind }, 'create')) {
    yield act(
      `Give ${name} a new ${LABELS[kind]}: the last one ${deleted ? 'is deleted' : 'never appeared'}.`,
      [name],
      {
        edit: editSeat(name, {
          [kind]: { ...stored[kind], id: undefined, used: undefined, serial: serial + 1 },
          ...(kind === 'network' && { address: undefined }),
        }),
      },
    );
    return;
  }
  const retry = serial > 1 ? ` (attempt ${serial})` : '';
  yield act(`Create the ${LABELS[kind]} of ${name} in ${zone}${retry}.`, [], {
    call: { kind: kind === 'volume' ? 'create-volume' : 'create-interface', seat: name, zone, serial },
  });
}

function* route(view: FullView, seat: SeatView, kind: PartKind, part: Volume | NetworkInterface): Steps {
  const { host } = seat;
  const { attachment } = part;
  const what = `the ${LABELS[kind]} of ${seat.name}`;
  if (attachment && (attachment.instanceId !== host?.id || attachment.state === 'detaching')) {
    yield* detach(view, seat, part, attachment);
  } else if (part.state === 'creating') yield wait('attachment', `EC2 is creating ${what}.`);
  else if (attachment?.state === 'attaching')
    yield wait('attachment', `EC2 is attaching ${what} to ${attachment.instanceId}.`);
  else if (!attachment && host?.machine?.state === 'running' && !host.leaving) {
    yield act(`Attach ${what} to ${host.id}.`, [part.id], { call: attachCall(part, host.machine) });
  }
}

function attachCall(part: Volume | NetworkInterface, machine: Machine): Call {
  const target = { id: part.id, instanceId: machine.id };
  if ('address' in part) {
    let index = 1;
    while (machine.deviceIndexes.includes(index)) index += 1;
    return { kind: 'attach-interface', ...target, index };
  }
  const device = DEVICE_NAMES.find((name) => !machine.deviceNames.includes(name)) ?? '/dev/sdz';
  return { kind: 'attach-volume', ...target, device };
}

/** Takes a part from an instance that does not have the seat. Never by force from one that may be using it. */
export function* detach(view: FullView, seat: SeatView, part: Volume | NetworkInterface, at: Attachment): Steps {
  const from = view.instances.find(({ id }) => id === at.instanceId);
  const what = `the ${LABELS['address' in part ? 'network' : 'volume']} of ${seat.name}`;
  const call = (force: boolean): Call =>
    'address' in part
      ? { kind: 'detach-interface', attachmentId: part.attachmentId ?? '', force }
      : { kind: 'detach-volume', id: part.id, instanceId: at.instanceId, force };

  const overdue = hasLasted(view, partMisplaced, part, 'detach');
  if (overdue && from?.life === 'dead') {
    yield act(`Force ${what} off ${from.id}, which is dead.`, [part.id], { call: call(true) });
  } else if (
    overdue &&
    at.state !== 'attached' &&
    from?.life === 'running' &&
    from.phase !== 'outside' &&
    !from.leaving
  ) {
    yield act(`Replace ${from.id}: ${what} does not detach from it.`, [from.id], { edit: dismiss(from.id) });
  } else if (overdue && at.state === 'detaching' && from?.leaving && isUnmounted(seat, from)) {
    // The instance's hook can be held for the sake of this very seat.
    yield act(`Force ${what} off ${from.id}, which does not use it.`, [part.id], { call: call(true) });
  } else if (at.state === 'attached' && from && isDoneWith(view, seat, part, from)) {
    yield act(`Detach ${what} from ${from.id}.`, [part.id], { call: call(false) });
  } else yield wait('attachment', `${seat.name} waits for ${part.id} to detach from ${at.instanceId}.`);
}

function isUnmounted({ name, stored }: SeatView, { seat, agent, report }: InstanceView): boolean {
  return seat !== name && agent === 'fresh' && report?.volumeId !== stored.volume.id;
}

function isDoneWith(view: FullView, seat: SeatView, part: Part, instance: InstanceView): boolean {
  if (instance.life === 'dead' || instance.released) return true;
  if (instance.life !== 'running' || instance.lastReport?.volumeId === (seat.stored.volume.id ?? '')) return false;
  const lasted = hasLasted(view, partMisplaced, part, 'strayPart');
  // A late attach can crowd out the instance's own seat, so that it never gets an assignment to answer.
  const heardFrom = instance.answered || lasted;
  const hasOtherSeat =
    instance.seat !== undefined && instance.seat !== seat.name && instance.report !== undefined && heardFrom;
  const lacksVolume = seat.volume.kind !== 'unknown' && attachmentOf(seat.volume)?.instanceId !== instance.id;
  // A stale Describe may miss the volume there. The seat would follow it, and a slow detach would cut off its member.
  return hasOtherSeat || (lacksVolume && lasted);
}
