import type { Report } from '../../model/report.ts';
import { describeChange, isSameSoftware, releaseId } from '../../model/software.ts';
import { blocked, type Wait, wait } from '../../steps.ts';
import type { SeatView } from '../../view/seat-view.ts';
import type { View } from '../../view/view.ts';

// Before a member is stopped, the agents install the wanted release and ask it about the wanted flags.

/** What the seat's agent says of the wanted software. One of the first release names no flags, and has checked none. */
function preparationOf({ releases: { wanted } }: View, { host }: SeatView): Report['prepared'] {
  const prepared = host?.report?.prepared;
  if (prepared?.release !== releaseId(wanted.release)) return undefined;
  return isSameSoftware({ ...wanted, flags: prepared.flags ?? wanted.flags }, wanted) ? prepared : undefined;
}

/** Why the wanted etcd would not start with the wanted flags, if the agent of a voter that is to get them has found so. */
export function flagRefusalOf(view: View): string | undefined {
  const refusal = view.presumedVoters
    .filter(({ software }) => !isSameSoftware(software, view.releases.wanted))
    .map((seat) => preparationOf(view, seat)?.refusal)
    .find(Boolean);
  return refusal && `${refusal}. Change etcdFlags, and deploy`;
}

/** What keeps these seats from being given the wanted software, if anything does. */
export function awaitPreparation(view: View, seats: readonly SeatView[], noun: string): Wait | undefined {
  const { base, wanted } = view.releases;
  const refusal = flagRefusalOf(view);
  if (refusal) return blocked('rollout-stopped', `${refusal}.`);
  const verb = releaseId(base.release) === releaseId(wanted.release) ? 'check' : 'install';
  for (const seat of seats) {
    const prepared = preparationOf(view, seat);
    const lack = `The ${noun} waits for ${seat.name} to ${verb} ${describeChange(base, wanted)}`;
    if (!prepared) return wait('operation', `${lack}.`);
    if (prepared.error) return blocked('agent-problem', `${lack}: ${prepared.error}.`);
  }
  return undefined;
}
