import { commandFor } from '../../model/controls.ts';
import { downgradeCommand, isEarlierMinor } from '../../model/downgrade.ts';
import {
  barTo,
  compareMinors,
  describeChange,
  isSameSoftware,
  minorOf,
  type Software,
  softwareId,
} from '../../model/software.ts';
import type { Status } from '../../status/status.ts';
import { blocked, type Steps, type Wait, wait } from '../../steps.ts';
import { hasLasted } from '../../view/conditions/condition.ts';
import { brokenBeforeRollout } from '../../view/conditions/operations.ts';
import { isGone } from '../../view/seat-state.ts';
import type { SeatView } from '../../view/seat-view.ts';
import type { FullView, View } from '../../view/view.ts';
import { awaitLowering, downgradeRefusalOf, isDowngradeConfirmed } from './downgrade.ts';
import { awaitPreparation, flagRefusalOf } from './preparation.ts';
import { type MemberChange, type RollingChange, roll } from './rolling.ts';
import { assignChange, describeNoWayBack, mayRun, takeBack, verifyTrial } from './trial.ts';

const ROLLOUT: RollingChange = {
  kind: 'rollout',
  noun: 'rollout',
  backup: true,
  goal(view) {
    const { wanted } = view.releases;
    const state = rolloutStatusOf(view)?.state;
    if (state !== 'rolling' && state !== 'halted') return undefined;
    return { goal: softwareId(wanted), to: wanted, description: describeRollout(view) };
  },
  stale: behind,
  isUrgent: needsCure,
  change: restartWithWanted,
  verify: verifyTrial,
};

/** Changes etcd's version or flags in place. */
export function* rollOut(view: FullView): Steps {
  const { rollout } = view.record.operations;
  const resting = view.mode.kind === 'reseeding' || view.mode.kind === 'scaled-to-zero';
  // The member that halted it goes back first, even if the settings have changed since.
  if (!resting && rollout?.halted && (yield* takeBack(view, rollout.halted, rollout))) return;
  yield* roll(view, ROLLOUT);
  const status = resting ? undefined : rolloutStatusOf(view);
  if (status?.state === 'halted' || status?.state === 'refused') yield blocked('rollout-stopped', status.detail);
}

/** The voters that are known to run something other than what the settings ask for. */
function behind(view: View): SeatView[] {
  return view.presumedVoters.filter(({ software }) => software && !isSameSoftware(software, view.releases.wanted));
}

/** After a downgrade that was called off, some voters run an earlier version than the base. */
function earliestOf(view: View): Software {
  const { base } = view.releases;
  return behind(view).find(({ software }) => software && isEarlierMinor(software, base))?.software ?? base;
}

function describeRollout(view: View): string {
  return describeChange(earliestOf(view), view.releases.wanted);
}

export function rolloutStatusOf(view: View): Status['rollout'] {
  const { base, wanted } = view.releases;
  const { rollout } = view.record.operations;
  const left = behind(view);
  if (left.length === 0 && !rollout?.step && isSameSoftware(base, wanted)) return undefined;
  const to = wanted.release?.version;
  const bar = barTo(base.release?.version, to) ?? barTo(earliestOf(view).release?.version, to);
  if (bar?.state === 'refused') return { state: bar.state, detail: `${bar.why}.` };
  if (bar && !isDowngradeConfirmed(view)) {
    const command = downgradeCommand(view.settings.cluster, to);
    const noDowngrade = downgradeRefusalOf(view);
    const next = noDowngrade
      ? `${noDowngrade}.`
      : `Deploy the version that they run or, to downgrade them, run: ${command}`;
    return { state: bar.state, detail: `${bar.why}. ${next}`, noDowngrade };
  }
  const subject = describeRollout(view);
  if (rollout?.halted && isSameSoftware(rollout.to, wanted)) {
    const { seat, memberId, why } = rollout.halted;
    const repairing = view.seats.some((it) => it.presumedId === memberId && awaitsRepair(view, it));
    const retry = repairing
      ? 'wait for its repair.'
      : `to try again run: ${commandFor(view.settings.cluster, 'resume')}`;
    const detail = `The rollout of ${subject} is halted: ${seat} did not come back (${why}). Deploy something else, or ${retry}`;
    return { state: 'halted', detail };
  }
  const refusal = flagRefusalOf(view);
  if (refusal) return { state: 'refused', detail: `${refusal}.` };
  return {
    state: 'rolling',
    detail: `${left.length} of ${view.presumedVoters.length} voters are still to get ${subject}.`,
  };
}

/**
 * Each new trial would put off the repair of a member that is down for another reason. Without a quorum the last
 * remedy is a new instance, and if the member is down there too, what it ran before may be the fault.
 */
function awaitsRepair({ quorum }: View, { serving, stored, host }: SeatView): boolean {
  const moved = stored.remedy === 'replace-instance' && host?.assignment?.kind === 'run' && !host.leaving;
  return !serving && (quorum !== undefined || !moved);
}

function restartWithWanted(view: FullView, seat: SeatView, urgent: boolean): MemberChange | Wait {
  const { base, wanted: to } = view.releases;
  const lowering = isDowngradeConfirmed(view) && isEarlierMinor(to, seat.software ?? base);
  if (!lowering && !mayRun(view, seat, to)) return blocked('rollout-stopped', describeNoWayBack(view, seat));
  const unready =
    awaitPreparation(view, urgent ? [seat] : behind(view), 'rollout') ??
    (lowering ? awaitLowering(view) : urgent ? undefined : awaitClusterVersion(view, seat));
  if (unready) return unready;
  const edit = assignChange(view, seat, { change: to, evenIfServing: !urgent });
  if (!edit) return wait('operation', `The rollout waits for ${seat.name} to be given its assignment.`);
  const from = seat.software ?? base;
  return {
    type: 'change',
    reason: `Restart ${seat.name} with ${describeChange(from, to)}.`,
    edit,
    step: { effect: 'down', from },
  };
}

/** etcd raises its own version some seconds after the last member's upgrade. Until then, the next would skip one. */
function awaitClusterVersion({ quorum, releases }: FullView, { software }: SeatView): Wait | undefined {
  const [from, to] = [software?.release?.version, releases.wanted.release?.version];
  if (!from || !to || compareMinors(from, to) >= 0) return undefined;
  const versions = quorum?.vitals.versions;
  if (versions && compareMinors(versions.cluster, from) >= 0 && !versions.downgrading) return undefined;
  const what = versions?.downgrading ? 'end its downgrade' : `say that the cluster's version is ${minorOf(from)}`;
  return wait('operation', `The rollout waits for etcd to ${what}.`);
}

/** The new settings may be the cure for an etcd that keeps exiting, or stays silent after a restart with no quorum. */
function needsCure(view: FullView, seat: SeatView): boolean {
  const { host, state, stored, software } = seat;
  if (isGone(seat) || host?.life !== 'running' || host.report?.lost) return false;
  // Among peers that all run the same, it may merely be waiting for them, and no rollout has taken its backup yet.
  const voters = view.presumedVoters;
  const suspect = voters.length === 1 || voters.some((it) => it.software && !isSameSoftware(software, it.software));
  const silent = suspect && stored.remedy !== undefined && !view.quorum;
  return hasLasted(view, brokenBeforeRollout, seat, 'cure') && (state.process === 'failing' || silent);
}
