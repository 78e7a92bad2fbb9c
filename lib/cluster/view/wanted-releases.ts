import { isEarlierMinor } from '../model/downgrade.ts';
import { softwareOf } from '../model/settings.ts';
import { barTo, compareMinors, compareReleases, isSameSoftware, type WantedReleases } from '../model/software.ts';
import type { View } from './view.ts';

type Facts = Pick<View, 'settings' | 'record' | 'seen' | 'voters' | 'quorum'>;

export function wantedReleasesOf(facts: Facts): WantedReleases {
  const { downgrade: _, ...releases } = withBase(facts);
  return isEarlierMinor(releases.wanted, releases.base)
    ? { ...releases, downgrade: downgradeTo(facts, releases) }
    : releases;
}

/** The base release moves only once every voter's disk has the next one, so a new member never starts with an unproved release. */
function withBase({ settings, record, voters, quorum }: Facts): WantedReleases {
  const wanted = softwareOf(settings);
  const { lineup: stored, operations } = record;
  const { step, halted } = operations.rollout ?? {};
  const running = voters.flatMap(({ name, software, serving }) => {
    const change = [step, halted].find((it) => it?.seat === name);
    return (change && (change === step || !serving) ? change.from : software) ?? [];
  });
  // In a downgrade, only the later minor version can read every backup, and the whole of the leader's Raft log.
  const fit = running.filter((it) => !operations.downgrade || !running.some((other) => isEarlierMinor(it, other)));
  const [oldest] = fit.toSorted(
    (a, b) => compareReleases(a, b) || Number(isSameSoftware(a, wanted)) - Number(isSameSoftware(b, wanted)),
  );
  // What a reseed has staged must not get an earlier etcd than the one that restored it.
  const held = stored?.proven && oldest && record.reseed && operations.downgrade && isEarlierMinor(oldest, stored.base);
  // A restored table may have a base that can no longer join. The members say so themselves, even beside a silent agent.
  const from = stored?.base.release?.version;
  const outgrown = from && voters.every(({ vitals }) => vitals && compareMinors(vitals.version, from) > 0);
  if (oldest && quorum && (running.length === voters.length || outgrown) && !held)
    return { base: oldest, proven: true, wanted };
  if (!stored?.proven) return { base: oldest ?? wanted, proven: false, wanted };
  // With no member to roll it out to, a deploy is for the new generation: what the old one ran may be why it cannot start.
  const deployed = record.reseed?.phase === 'restoring' && !isSameSoftware(stored.wanted, wanted);
  const adopted = deployed && !barTo(stored.base.release?.version, wanted.release?.version);
  return adopted ? { base: wanted, proven: false, wanted } : { ...stored, wanted };
}

function downgradeTo({ record, seen }: Facts, { wanted }: WantedReleases): WantedReleases['downgrade'] {
  const { lineup, generation } = record;
  const { downgrade: before } = lineup ?? {};
  const token = generation?.token;
  if (!before || before.token !== token || !isSameSoftware(lineup?.wanted, wanted))
    return { id: seen.entropy.slice(0, 12), token, confirmed: false };
  return seen.inbox.known ? { ...before, confirmed: seen.inbox.value.controls?.downgrade === before.id } : before;
}
