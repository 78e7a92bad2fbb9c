import type { Comparison } from '../cluster/backup.ts';
import { quorumOf } from '../cluster/quorum.ts';
import type { ClusterRecord } from '../cluster/record.ts';
import type { Settings } from '../cluster/settings.ts';
import type { Status } from '../cluster/status.ts';
import type { KeeperPorts } from './keeper.ts';

// Hashing a large database takes long, so it is the backup function's work and never delays a repair.

/** A member's keys and values from its last compaction up to a revision. `lacking`: it does not have that revision. */
export type Digest = { readonly compactedAt: number; readonly hash: string } | 'lacking';

interface Round extends Pick<Comparison, 'diverged' | 'split'> {
  /** A compaction that passes between two members' hashes makes them differ too. */
  readonly compactions: string;
}

/** A new comparison, if one is due and comes to a verdict. A member that cannot be asked is thrown. */
export async function compareIfDue(
  { maintenance }: Settings,
  ports: KeeperPorts,
  { status, rollout }: ClusterRecord,
  clusterId: string,
  last: Comparison | undefined,
): Promise<Comparison | undefined> {
  const at = ports.clock.now();
  const voters = (status?.members ?? []).filter(({ role }) => role !== 'learner');
  const interval = maintenance.compareEveryMinutes * 60_000;
  // A split has no remedy but the operator's, whose effect should show soon.
  const fresh = last?.clusterId === clusterId && !last.split && at - last.at < interval;
  // Releases of etcd have differed in what they hash.
  const alike = !rollout?.trial && voters.every(({ healthy, version }) => healthy && version === voters[0]?.version);
  if (interval === 0 || fresh || !alike || voters.length < 3) return undefined;

  const first = await compare(ports, voters, clusterId);
  if (first.split || first.diverged.length > 0) {
    if (JSON.stringify(await compare(ports, voters, clusterId)) !== JSON.stringify(first)) return undefined;
    const who = first.split ? 'The members differ, and no majority agrees' : `${first.diverged.join(', ')} differs`;
    ports.log.warn(`${who}, in two comparisons of their keys and values.`, { step: 'backup' });
  }
  return { at, clusterId, diverged: first.diverged, split: first.split };
}

async function compare({ etcd }: KeeperPorts, voters: Status['members'], clusterId: string): Promise<Round> {
  const lookAtAll = async (): Promise<number[]> => {
    const looks = await Promise.all(voters.map(({ clientUrl }) => etcd.look(clientUrl)));
    if (looks.some((look) => look.clusterId !== clusterId)) throw new Error('a member is of another cluster');
    return looks.map(({ revision }) => revision).toSorted((a, b) => a - b);
  };
  // The median is a sound member's. After the second look, every sound member has applied it.
  const revision = (await lookAtAll())[Math.floor(voters.length / 2)] ?? 0;
  await lookAtAll();
  const digests = await Promise.all(voters.map(({ clientUrl }) => etcd.digest(clientUrl, revision)));
  const texts = digests.map((digest) => JSON.stringify(digest));
  const agreed = texts.find(
    (text, index) =>
      digests[index] !== 'lacking' && texts.filter((it) => it === text).length >= quorumOf(voters.length),
  );
  const lacking = digests.filter((digest) => digest === 'lacking').length;
  if (lacking >= quorumOf(voters.length)) throw new Error(`revision ${revision} was compacted meanwhile`);
  return {
    diverged: agreed ? voters.filter((_, index) => texts[index] !== agreed).map(({ memberId }) => memberId) : [],
    split: !agreed,
    compactions: digests.map((digest) => (digest === 'lacking' ? digest : digest.compactedAt)).join(),
  };
}
