import { ofGeneration } from '../../model/backup.ts';
import type { Restored } from '../../model/job.ts';
import type { ReadLog, Reseed } from '../../model/reseed.ts';
import { holdsQuorum, possibleVoters, quorumOf } from '../../safety/quorum.ts';
import { type Action, act } from '../../steps.ts';
import type { SeatView } from '../../view/seat-view.ts';
import { editReseed, type Run } from './run.ts';

// A write is acknowledged once a majority has it in its Raft log. So a member with a sound database may lack it, or not
// know that it is committed, while a member with a damaged database has it. Of the logs of a majority, the one that Raft
// would elect has every such write.

/** Up to which entry the logs that were read are to be restored. `complete`: no acknowledged write lies beyond it. */
export function goalOf(run: Run): Reseed['logGoal'] {
  const logs = Object.values(run.reseed.logs ?? {});
  const elected = electedLog(run);
  const index = elected?.index ?? Math.max(0, ...logs.map(({ commit }) => commit));
  const certain = run.record.members.length > 0 && possibleVoters(run.record).every((it) => hasWholeLogs(run, it));
  return !run.reseed.source && (hasDamage(run) || index > reachedBy(run))
    ? { index, complete: elected !== undefined && certain }
    : undefined;
}

/** Has a log that leads further than the backups of the volumes applied to one of them. Each is tried once. */
export function replayLongestLog(run: Run, seats: readonly SeatView[]): Action | undefined {
  const elected = electedLog(run);
  const offers = seats.flatMap(({ name, stored: { volume } }) => {
    const log = run.reseed.logs?.[volume.id ?? ''];
    if (!volume.id || !log || log.replayTo !== undefined) return [];
    // The rest of any other log may have been overruled by a later leader.
    const index = log.term === elected?.term ? Math.min(log.index, elected.index) : log.commit;
    return { name, volumeId: volume.id, index, differs: Number(run.reseed.differing?.includes(name) === true) };
  });
  const [best] = offers.toSorted((a, b) => b.index - a.index || a.differs - b.differs);
  if (run.reseed.source || !best || best.index <= reachedBy(run)) return undefined;
  return act(`Apply the Raft log of ${best.name} to a backup: it leads further, to entry ${best.index}.`, [best.name], {
    edit: editReseed(run, ({ logs, volumes }) => {
      Object.assign(logs?.[best.volumeId] ?? {}, { replayTo: best.index });
      if (logs?.[best.volumeId]?.waived) volumes[best.volumeId] = 'waived';
      else delete volumes[best.volumeId];
    }),
  });
}

/** What can be said of acknowledged writes, by what was in fact restored. */
export function noteOnLogs({ reseed, backupSummary, replaced }: Run, { revision }: Restored, sound: boolean): string[] {
  if (!reseed.logGoal || reseed.source) return [];
  const { index, complete } = reseed.logGoal;
  const reached = ofGeneration(backupSummary.backups, replaced).some(
    (it) => !it.differs && it.raftIndex !== undefined && it.raftIndex >= index && it.revision <= revision,
  );
  if (complete && reached && sound)
    return ['The Raft logs of a majority were read and applied, so no acknowledged write is lost'];
  const why =
    complete || (index > 0 && !reached)
      ? `The Raft logs lead to entry ${index}, and what was restored is not known to`
      : 'The whole Raft logs are not known to make a majority';
  return [`${why}, so it is unknown whether acknowledged writes are lost`];
}

/** Only in a forced reseed without damage were the members stopped in good order, knowing all that was committed. */
function electedLog(run: Run): ReadLog | undefined {
  const whole = Object.values(run.reseed.logs ?? {}).filter((log) => log.whole);
  const orderly = run.reseed.forced && !hasDamage(run);
  // The voters are uncertain while a change is unresolved, and unknown to a record that was rebuilt without a quorum.
  // Logs that may be a majority's may hold acknowledged writes, so they count as one.
  const enough =
    run.record.members.length > 0
      ? possibleVoters(run.record).some((voters) => hasWholeLogs(run, voters))
      : whole.length >= quorumOf(Math.max(run.seats.length, run.settings.size));
  if (orderly || !enough) return undefined;
  return whole.toSorted((a, b) => b.term - a.term || b.index - a.index)[0];
}

function hasWholeLogs({ reseed }: Run, voters: readonly string[]): boolean {
  const logs = Object.values(reseed.logs ?? {});
  return holdsQuorum(voters, (id) => logs.some(({ whole, memberId }) => whole && memberId === id));
}

function hasDamage({ reseed: { logs = {}, volumes } }: Run): boolean {
  return (
    Object.values(volumes).includes('damaged') || Object.values(logs).some(({ damaged, whole }) => damaged || !whole)
  );
}

function reachedBy({ reseed }: Run): number {
  return Math.max(0, ...Object.values(reseed.logs ?? {}).map(({ applied = 0 }) => applied));
}
