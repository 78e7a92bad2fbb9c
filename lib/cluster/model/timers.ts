const SECOND = 1000;
const MINUTE = 60 * SECOND;
const DAY = 24 * 60 * MINUTE;

/** Every deadline, poll interval and timeout of the controller and the agent, in milliseconds. Each has one meaning. */
export const PRODUCTION_TIMERS = {
  /** Deadline of one AWS call. */
  awsCall: 3 * SECOND,
  /** Deadline of one page of a listing of the bucket. Two of them fit in `observationUsable`. */
  listing: 10 * SECOND,
  /** The same for the whole change log. In a versioned bucket, S3 first has to pass a day or more of delete markers. */
  logListing: 2 * MINUTE,
  /** Deadline of each call in a look at one member. */
  etcdProbe: 1500,
  /** How long the leader must hear nothing from a member to confirm that it is down: ten heartbeats. */
  unheard: SECOND,
  /** Deadline of a membership change or a leadership transfer. */
  etcdCall: 3 * SECOND,

  /** How long the lock outlives its holder's last write. */
  lease: 10 * SECOND,
  /** How often the holder renews the lock. */
  leaseRenewal: 2 * SECOND,
  /** How often an invocation looks at a lock that another holds. */
  lockPoll: 250,
  /** Shortest pause between passes that make no progress. */
  pollMin: 50,
  /** Longest pause between passes while something is under way. */
  pollMax: 2 * SECOND,
  /** The end of an invocation in which no new pass starts. */
  invocationReserve: 45 * SECOND,
  /** An observation older than this is not acted on. */
  observationUsable: 30 * SECOND,
  /** After this long without an observation, status is not healthy and every timer starts again. */
  observationStale: 3 * MINUTE,
  /** How long a membership or capacity change with no answer may still land. */
  lateCall: MINUTE,
  /** How often unchanged metrics are repeated within one invocation. */
  metricsRepeat: MINUTE,

  /** How long a call may be refused as too early or too late before that counts as a failure. */
  race: MINUTE,
  /** How long a read of the operator's requests or the targets may fail before status is not healthy. */
  readFailing: 5 * SECOND,

  /** How long EC2, asked by ID, must say that a volume or network interface is deleted. */
  missing: 5 * SECOND,
  /** The same for one that is new, or whose ID is not known. */
  partUnlisted: MINUTE,
  /** How long EC2 and the group must both miss an instance before it counts as dead. */
  instanceUnlisted: MINUTE,
  /** How long no seat may be found with data, while no member is known, before that proves the data lost. */
  dataUnlisted: MINUTE,
  /** How long a retired seat stays in the record after its parts have gone, so that a stale listing cannot revive it. */
  retiredUnlisted: MINUTE,
  /** How long the group must miss a running instance before its seat is freed. */
  outsideGroup: MINUTE,
  /** How long a volume or network interface may take to appear before another is created. */
  create: MINUTE,
  /** How long an instance may take to bring an attached seat into use. */
  attach: 2 * MINUTE,
  /** How long a part may be attached to an instance that does not have its seat before it is detached unconfirmed. */
  strayPart: 30 * SECOND,
  /** How long a report's counter may stand still before its agent is called silent. Longer than `agentHeartbeat`. */
  agentSilent: 45 * SECOND,
  /** How much longer a silent agent is given before its instance is replaced. */
  silentRepair: 2 * MINUTE,
  /** The same, if its member is down as well. */
  silentAndDown: MINUTE,
  /** How long an agent may take to take up an assignment. */
  answer: 2 * MINUTE,
  /** How long an instance that has lost its seat may take to become idle. */
  idle: 2 * MINUTE,
  /** How long EC2 may refuse an attachment before another instance is tried. */
  attachRefused: 5 * MINUTE,
  /** The pause before a change of a volume that does not show, or that failed, is asked for again. */
  modifyAgain: 30 * SECOND,
  /** The same, if EBS's rate limit refused it and the volume has room. */
  modifyLimited: 10 * MINUTE,
  /** How long a detach may take. */
  detach: 2 * MINUTE,
  /** How long an agent on a terminating instance may take to stop etcd and unmount. */
  release: 30 * SECOND,
  /** How long a seat waits for an instance in its zone before another zone takes over. */
  zoneGrace: 30 * SECOND,
  /** How long EC2 may not answer for a zone before a learner, a restore or a seat without a member is given up. */
  darkZone: 30 * SECOND,
  /** How long a missing quorum is expected back by itself. */
  quorumGrace: 30 * SECOND,
  /** How long the cancelling of an instance refresh is retried. */
  refreshCancel: 30 * SECOND,
  /** How long a booting instance is counted on. */
  bootExpected: 3 * MINUTE,
  /** How long an instance may take to show that it can run etcd. */
  boot: 10 * MINUTE,
  /** The same while none of a new cluster's has. They must reach service, or the deploy never gets to say why. */
  firstBoot: 25 * MINUTE,
  /** How long the first member of a new cluster may take to start. */
  seedStart: 2 * MINUTE,
  /** How long a member that has served may hang before etcd is restarted. */
  memberHung: 10 * SECOND,
  /** How long a seat's address may not work before the next step of a repair. */
  unreachable: 25 * SECOND,
  /** How long a volume may fail its check or its mount before another instance is tried. */
  unmountable: 25 * SECOND,
  /** How long etcd may be down without progress before the next step of a repair. */
  memberStart: 2 * MINUTE,
  /** How long a learner may make no progress. */
  learnerStart: 5 * MINUTE,
  /** How long etcd must list a member without a seat before it is removed. */
  stray: 10 * SECOND,
  /** How long a failing leadership transfer is retried. */
  leaderMove: 10 * SECOND,
  /** The pause after that, during which a leader is stopped without a transfer. */
  leaderMoveAgain: MINUTE,
  /** How long a terminate hook waits for a replacement in the same zone, when another zone has one. */
  replacement: 5 * MINUTE,
  /** How often a held hook gets a heartbeat. */
  hookHeartbeat: 45 * SECOND,
  /** How long one zone must hold a majority before a seat is moved out of it. */
  rebalance: MINUTE,
  /** How long borrowed capacity that does not help is kept. */
  loan: 5 * MINUTE,
  /** The pause before capacity is borrowed again. */
  loanPause: 5 * MINUTE,

  /** How long a member must serve with another version, other flags or another trust before the next one is changed. */
  soak: 5 * SECOND,
  /** How long the load balancer must call a member failing before its clients count as gone. */
  drained: 2 * SECOND,
  /** How long a restart for a change of trust waits for that. */
  drain: 30 * SECOND,
  /** When an agent ends a drain that no other assignment has ended. */
  drainLongest: 2 * MINUTE,
  /** How long a member on trial may go without serving or progress before the rollout halts. */
  trial: 2 * MINUTE,
  /** The same, if it keeps exiting. */
  trialExits: 10 * SECOND,
  /** How long it must run, while its peers keep exiting, before they are changed too. */
  trialPeers: 10 * SECOND,
  /** How long a member must fail to come up before a rollout changes it out of turn. */
  cure: 10 * SECOND,
  /** How long a defragmentation may block a member without progress. */
  defragment: 10 * MINUTE,
  /** The least time between two defragmentations of one member, unless the quota is full. */
  defragmentAgain: 60 * MINUTE,
  /** The least time between two tries to make room under a full quota. */
  reclaim: MINUTE,
  /** How long etcd gets to free the pages of what it has compacted. */
  compaction: 2 * SECOND,
  /** Deadline of one member's hash of its keys and values. */
  hash: MINUTE,
  /** The pause after a comparison of the members that failed, found no majority, or did not bear out a suspicion. */
  compareAgain: 5 * MINUTE,
  /** The pause before the next scheduled backup, after every member's snapshot has failed verification. */
  verifyAgain: 10 * MINUTE,
  /** How long the controller may have something to do or wait for, without a break, before that is an alarm. */
  stall: 30 * MINUTE,
  /** How long admin waits for a new observation, to answer `plan`. */
  freshPlan: 10 * SECOND,
  /** How long the history is kept. */
  history: 90 * DAY,

  /** How long the backup function's lease outlives its last renewal. */
  backupLease: 15 * SECOND,
  /** How long an invocation of the backup function waits for another to finish. */
  backupQueue: 50 * SECOND,
  /** How long a round of the copy function goes on with older backups, before the newest state has its turn again. */
  copyRound: 45 * SECOND,
  /** How far the copy may fall behind before it counts as stale. */
  copyStale: 10 * MINUTE,
  /** How long a risky operation waits for its backup. */
  backupTimeout: 10 * MINUTE,
  /** The pause before an operation asks again for a backup that failed. */
  backupRetry: 2 * MINUTE,
  /** The least time between two snapshots that make up for the change log. */
  gapSnapshots: 3 * MINUTE,
  /** How long a snapshot or a watch that has something to deliver may deliver nothing. */
  streamStall: 15 * SECOND,
  /** How often the log shipper looks at the member beside it. */
  shipperLook: 500,
  /** How long uploads, imports and the remains of failed backups stay in the bucket. */
  leftovers: DAY,
  /** How long a presigned URL works. */
  presigned: 60 * MINUTE,
  /** How long an operator's request may wait for the controller. */
  requestLife: 15 * MINUTE,
  /** How long the same payload, without a request ID, counts as the same request. */
  requestRepeat: 10 * MINUTE,
  /** The pause before a failed job is tried again. */
  jobRetry: 3 * SECOND,
  /** The same, once it has failed for long. */
  jobBackoff: 2 * MINUTE,
  /** How long an agent may take to stop a member of a generation that is being replaced. */
  fence: 30 * SECOND,
  /** How long a reseed waits for a surviving volume before status names it as stuck. */
  salvage: 2 * MINUTE,
  /** How long a forced reseed waits for a seat on which to verify its source. */
  verifySeat: 2 * MINUTE,
  /** How long an agent may take to move restored data into place. */
  install: 2 * MINUTE,
  /** How long an agent may take to begin a job. */
  jobStart: 2 * MINUTE,
  /** How long a job may make no progress. */
  jobStep: 30 * MINUTE,
  /** How long data that was set aside is kept in a healthy cluster. */
  setAside: DAY,

  /** How long after the drill function has first run its first drill is due. By then there is a log to restore. */
  firstDrill: 30 * MINUTE,
  /** How long after a drill that failed, where the one before had not, the next is due. */
  drillAgain: 60 * MINUTE,
  /** The pause after a drill that found nothing to restore, or no cluster to compare with. */
  drillPostponed: 5 * MINUTE,
  /** How long a drill may be due before it is overdue. */
  drillOverdue: 2 * 60 * MINUTE,
  /** How often a drill renews its lease, and says which step it is at. */
  drillRenewal: SECOND,
  /** How long after its last renewal a drill counts as killed or, if it has a build, may be taken over. */
  drillLease: 30 * SECOND,
  /** How long after its last renewal a drill with a build counts as killed. */
  drillTakeover: 15 * MINUTE,
  /** How often a drill asks after its build. */
  drillPoll: SECOND,
  /** When a drill stops its build. The project's own timeouts, for the queue and the build, should come first. */
  drillBuild: 100 * MINUTE,
  /** How long a drill waits, beyond the loss window, for the log to reach the revision that it has hashed. */
  drillShipped: 30 * SECOND,
  /** How long admin waits for the drill function to take up a request. */
  drillStart: MINUTE,

  /** How long a launch is held in a cluster without a quorum. A deploy cannot say what is wrong until it ends. */
  launchHold: 20 * MINUTE,
  /** Deadline of one call of the deploy function, with its retries. */
  deployCall: 20 * SECOND,
  /** How long a deploy waits for a healthy cluster, and a teardown for the interfaces to come free. */
  deployTimeout: 25 * MINUTE,

  /** Lifetime of a member's certificates. */
  certificateLife: 90 * DAY,
  /** Remaining lifetime at which they are issued again. */
  certificateRenewal: 30 * DAY,
  /** How often a controller that is at work reads the authorities again. */
  authoritiesRead: 10 * SECOND,

  /** The agent's poll interval while something is under way. */
  agentBusyPoll: 100,
  /** How long after a change the agent polls quickly. */
  agentBusyFor: 15 * SECOND,
  /** How often the agent looks at etcd's process at rest. */
  agentLook: 500,
  /** How often the agent asks etcd, and reads its disk and its assignment, at rest. */
  agentRestPoll: 2 * SECOND,
  /** An assignment that may have waited for its agent for longer than this stops no member that serves. */
  stopApproval: 15 * SECOND,
  /** How often the agent lists the revoked certificates. A revocation has a minute, so one listing may time out. */
  revokedPoll: 20 * SECOND,
  /** How often the agent repeats an unchanged report. */
  agentHeartbeat: 30 * SECOND,
  /** How often the agent measures its host, and reads etcd's metrics. */
  measure: MINUTE,
  /** Deadline of that read. */
  measureRead: 5 * SECOND,
  /** How far back the disk's latencies are taken from. */
  latencyWindow: 5 * MINUTE,
  /** How far back leader changes and failed proposals are counted. */
  countWindow: 15 * MINUTE,
  /** How long the agent leaves a lost address to the host, before each try to have it set up again. */
  addressRetry: 5 * SECOND,
  /** The pause before the agent tries again to grow a file system. */
  growAgain: 30 * SECOND,
  /** How long the files of an etcd that keeps exiting are not read again, after no damage was found in them. */
  judgeAgain: 10 * MINUTE,
  /** How long etcd gets to stop before it is killed. */
  etcdStop: 3 * SECOND,
};

export type Timers = Readonly<typeof PRODUCTION_TIMERS>;
