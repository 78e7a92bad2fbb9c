import type { Steps } from '../steps.ts';
import type { FullView } from '../view/view.ts';
import { balanceCapacity, followCapacity, suspendRebalancing, terminateInstances } from './instances/capacity.ts';
import { drainLeavers } from './instances/drain.ts';
import { explainStandby, explainSuspensions } from './instances/group.ts';
import { completeLaunches } from './instances/hooks.ts';
import { replaceSilentAgents } from './instances/silent-agents.ts';
import { checkCorruption } from './maintenance/corruption.ts';
import { defragmentByThreshold } from './maintenance/defragment.ts';
import { discardAsAsked, discardForRoom, discardSetAside } from './maintenance/set-aside.ts';
import { reclaimSpace } from './maintenance/space.ts';
import { bootstrap, tagVolumes } from './membership/bootstrap.ts';
import {
  evictLostVoters,
  evictStranded,
  evictStrays,
  evictSurplus,
  evictUnsound,
  reapLearners,
} from './membership/eviction.ts';
import { join } from './membership/join.ts';
import { routeClients } from './membership/targets.ts';
import { serveBackupRequests } from './operations.ts';
import { followOperator } from './operator.ts';
import { watchUnfenced } from './reseed/fence.ts';
import { reseed } from './reseed/phases.ts';
import { explainMissingQuorum } from './reseed/quorum-loss.ts';
import { steerDowngrade } from './rollout/downgrade.ts';
import { rollOut } from './rollout/rollout.ts';
import { advanceRotation } from './rollout/rotation.ts';
import { reloadTrust } from './rollout/trust.ts';
import { giveAssignments, issueCertificates } from './seats/assignments.ts';
import { evacuateZones } from './seats/evacuate-zone.ts';
import { explainFullVolumes } from './seats/full-volumes.ts';
import { modifyVolumes } from './seats/modify-volumes.ts';
import { fitParts } from './seats/parts.ts';
import { placeSeats, releaseOrphans } from './seats/placement.ts';
import { explainFailedStarts, replaceStuckInstances, reviveMembers } from './seats/repair.ts';
import { clearRetiredSeats, createSeats, retireSeats } from './seats/seats.ts';

export type Rule = (view: FullView) => Steps;

/** In order of precedence: where two actions share a claim, the earlier rule wins. */
export const RULES: readonly Rule[] = [
  followOperator,
  explainSuspensions,
  explainStandby,
  // Room on the volumes, without which nothing below can work.
  modifyVolumes,
  discardAsAsked,
  explainFullVolumes,
  // The generation.
  reseed,
  bootstrap,
  tagVolumes,
  explainMissingQuorum,
  watchUnfenced,
  // Repair.
  evictLostVoters,
  reapLearners,
  placeSeats,
  fitParts,
  issueCertificates,
  giveAssignments,
  evictStrays,
  evictStranded,
  join,
  replaceStuckInstances,
  reviveMembers,
  explainFailedStarts,
  routeClients,
  evictUnsound,
  checkCorruption,
  drainLeavers,
  replaceSilentAgents,
  // Size and spread.
  retireSeats,
  createSeats,
  evictSurplus,
  clearRetiredSeats,
  releaseOrphans,
  suspendRebalancing,
  followCapacity,
  balanceCapacity,
  terminateInstances,
  // Planned work.
  evacuateZones,
  steerDowngrade,
  rollOut,
  reloadTrust,
  advanceRotation,
  reclaimSpace,
  defragmentByThreshold,
  discardForRoom,
  discardSetAside,
  serveBackupRequests,
  // Last, because an instance is a spare only if no rule above wanted it.
  completeLaunches,
];
