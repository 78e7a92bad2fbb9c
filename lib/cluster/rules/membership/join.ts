import { markerIn } from '../../model/report.ts';
import { urlOf } from '../../model/settings.ts';
import { act, blocked, both, DISRUPTION, editSeat, MEMBERSHIP, type Steps, wait } from '../../steps.ts';
import { isGone } from '../../view/seat-state.ts';
import type { SeatView } from '../../view/seat-view.ts';
import type { FullView } from '../../view/view.ts';
import { isReadyForFirstStart } from '../seats/assignments.ts';

/** A join is always: add as a learner, wait until it serves, promote. */
export function* join(view: FullView): Steps {
  const { quorum } = view;
  if (!quorum || view.mode.kind === 'scaled-to-zero') return;

  const learner = view.seats.find((seat) => seat.member?.learner);
  if (learner?.member) {
    const memberId = learner.member.id;
    // Until its agent has seen it serve, the agent may restart it, which must not happen to a voter.
    const unanswered = learner.host?.agent === 'fresh' && !learner.host.answered;
    if (!learner.serving || isGone(learner) || learner.state.process === 'starting' || unanswered)
      yield wait('joining', `Learner ${memberId} of ${learner.name} is catching up.`);
    else if (view.record.unresolved[memberId]?.change === 'remove') {
      yield wait('joining', `Learner ${memberId} of ${learner.name} is not promoted while its removal may still land.`);
    } else {
      yield act(`Promote learner ${memberId} of ${learner.name}: it serves.`, [MEMBERSHIP, DISRUPTION, learner.name], {
        edit: both(editSeat(learner.name, { failedLearner: undefined }), (record) => {
          record.unresolved[memberId] = { change: 'promote', at: view.now };
        }),
        call: { kind: 'promote', via: quorum.url, memberId },
      });
    }
    return;
  }

  if (view.strays.length > 0 || view.demand.shortfall < 0) return;
  for (const seat of view.seats.filter((it) => !it.member && !it.givenUp)) {
    const { name, host, stored } = seat;
    const absent = view.voters.find((voter) => !voter.serving);
    if (!isReadyForFirstStart(seat)) yield wait('joining', `${name} is being made ready to join.`);
    else if (holdsUnknownData(view, seat)) {
      yield blocked(
        'unknown-data',
        `Volume ${stored.volume.id} of ${name} holds data of an unknown generation, so it is left alone. ` +
          'Copy what you need, then detach and delete the volume.',
      );
    } else if (absent) yield wait('joining', `${name} joins once ${absent.name} serves or is evicted.`);
    else if (quorum.vitals.versions?.downgrading)
      yield wait('joining', `${name} joins once etcd's downgrade has ended.`);
    else if (host && stored.address) {
      yield act(`Add a learner for ${name}.`, [MEMBERSHIP, name], {
        edit: editSeat(name, { joiningOn: host.id }),
        call: { kind: 'add-learner', via: quorum.url, peerUrl: urlOf(stored.address, view.settings.ports.peer) },
      });
    }
  }
}

function holdsUnknownData(view: FullView, { host }: SeatView): boolean {
  const { generation } = view.record;
  const marker = markerIn(host?.report);
  if (host?.report?.disk.kind === 'unreadable') return true;
  if (!marker?.opened || !generation || marker.token === generation.token) return false;
  return marker.cluster !== view.settings.cluster || marker.opened.generation.number >= generation.number;
}
