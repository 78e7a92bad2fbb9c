import { isEarlierMinor, objectionToDowngrade } from '../../model/downgrade.ts';
import { isSameMinor, minorOf } from '../../model/software.ts';
import { act, MEMBERSHIP, type Steps, type Wait, wait } from '../../steps.ts';
import type { FullView, View } from '../../view/view.ts';
import { beginOperation, editOperation, endOperation, requireBackup } from '../operations.ts';
import { awaitPreparation, flagRefusalOf } from './preparation.ts';
import { isCalm } from './rolling.ts';

// etcd's side of a downgrade. The members are changed by an ordinary rollout, which waits for `awaitLowering`, and
// then takes a backup that the earlier version can read. Whether etcd has a downgrade enabled is asked in each pass and
// never stored, so a lost reply or a late call is put right in the next.

/** Why the members cannot go to the earlier minor version that the settings ask for, if they cannot. */
export function downgradeRefusalOf(view: View): string | undefined {
  return objectionToDowngrade(view.releases.base, view.releases.wanted) ?? flagRefusalOf(view);
}

/** Whether the members are to go to an earlier minor version. */
export function isDowngradeConfirmed(view: View): boolean {
  return view.releases.downgrade?.confirmed === true && !downgradeRefusalOf(view);
}

export function* steerDowngrade(view: FullView): Steps {
  const { quorum, record, releases, voters } = view;
  if (!quorum || view.mode.kind !== 'serving') return;
  const { versions } = quorum.vitals;
  const { downgrade, rollout } = record.operations;
  const confirmed = isDowngradeConfirmed(view);

  if (versions?.downgrading) {
    const why = whyCancel(view);
    // The member on trial may be about to start, and needs the version to stay down.
    if (why && !rollout?.step)
      yield act(`Cancel etcd's downgrade: ${why}.`, [MEMBERSHIP], {
        call: { kind: 'cancel-downgrade', via: quorum.url },
      });
  }
  if (!downgrade) {
    if (!confirmed) return;
    yield act(`Begin the downgrade to etcd ${releases.wanted.release?.version}.`, ['downgrade'], {
      edit: beginOperation(view, 'downgrade'),
    });
  } else if (!rollout?.step && !rollout?.halted && !versions?.downgrading) {
    const uniform = voters.every(({ software }) => software && isSameMinor(software, releases.base));
    if (!versions) yield wait('operation', "The downgrade waits for etcd to say the cluster's version.");
    else if (confirmed) yield* enable(view, versions.cluster);
    else if (uniform)
      yield endOperation('downgrade', `End the downgrade: every voter runs etcd ${releases.base.release?.version}.`);
  }
}

function whyCancel(view: FullView): string | undefined {
  if (!isDowngradeConfirmed(view)) return 'no member is left to downgrade';
  if (view.record.operations.rollout?.halted) return 'the rollout is halted';
  const joining = view.seats.find(({ member }) => member?.learner !== false);
  return joining && `etcd would not let ${joining.name} join`;
}

function* enable(view: FullView, clusterVersion: string): Steps {
  const { quorum, releases, voters } = view;
  const minor = minorOf(releases.wanted.release?.version ?? '');
  // After a cancel, either a member that has been changed keeps the version down, or etcd is about to raise it.
  if (!quorum || clusterVersion === minor || !isCalm(view) || awaitPreparation(view, voters, 'downgrade')) return;
  if (!(yield* requireBackup(view, 'downgrade', 'a downgrade'))) return;
  yield act(`Have etcd lower the cluster's version to ${minor}.`, ['downgrade', MEMBERSHIP], {
    // The earlier version may be unable to read the backups since an earlier try.
    edit: editOperation('rollout', { backup: undefined }),
    call: { kind: 'enable-downgrade', via: quorum.url, minor },
  });
}

/** Nothing, once the earlier minor version can start on every voter's files, and that will last. */
export function awaitLowering({ quorum, voters, releases: { base, wanted } }: FullView): Wait | undefined {
  const minor = minorOf(wanted.release?.version ?? '');
  const versions = quorum?.vitals.versions;
  const changed = voters.filter(({ serving, software }) => serving && software && isEarlierMinor(software, base));
  if (versions?.cluster !== minor || !(versions.downgrading || changed.length > 0))
    return wait('operation', `The rollout waits for etcd to lower the cluster's version to ${minor}.`);
  const late = voters.filter((seat) => !changed.includes(seat) && seat.vitals?.versions?.storage !== minor);
  if (late.length === 0) return undefined;
  const names = late.map(({ name }) => name).join(', ');
  return wait('operation', `The rollout waits for the storage version of ${names} to fall to ${minor}.`);
}
