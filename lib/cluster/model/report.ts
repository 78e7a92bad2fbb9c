import * as z from 'zod';
import { openGenerationSchema } from './generation.ts';
import { jobStateSchema } from './job.ts';
import { signalsSchema } from './signals.ts';
import { softwareSchema } from './software.ts';
import { roomSchema, spaceSchema } from './space.ts';
import { trustReportSchema } from './trust.ts';

/** The file beside etcd's data that says whose data it is, and on which volume it was written. */
export const markerSchema = z.looseObject({
  format: z.literal(1),
  cluster: z.string(),
  seat: z.string(),
  volumeId: z.string(),
  token: z.string(),
  /** Absent while the data is a seed that no client could reach. */
  opened: z.looseObject({ generation: openGenerationSchema, memberId: z.string() }).optional(),
  /** The member was removed, or its generation replaced. It must never start again. */
  fenced: z.boolean().optional(),
  /** What runs on this data, on any instance. So no lost or restored record can take a member back to an older etcd. */
  software: softwareSchema.optional(),
});
export type Marker = z.infer<typeof markerSchema>;

const diskSchema = z.discriminatedUnion('kind', [
  z.looseObject({ kind: z.literal('unmounted') }),
  z.looseObject({ kind: z.literal('empty') }),
  /** Files, but no marker that can be read. */
  z.looseObject({ kind: z.literal('unmarked') }),
  /** A marker from a later release, or a read that failed: unknown, which is not the same as lost. */
  z.looseObject({ kind: z.literal('unreadable') }),
  z.looseObject({ kind: z.literal('marked'), marker: markerSchema, complete: z.boolean() }),
]);
export type Disk = z.infer<typeof diskSchema>;

const PROBLEM_CODES = [
  'release-declined',
  'etcd-running',
  'job-running',
  'no-device',
  'unmountable',
  'disk-unreadable',
  'foreign-data',
  'nothing-staged',
  'no-address',
  'no-certificates',
  'no-etcd',
  'error',
] as const;
export type ProblemCode = (typeof PROBLEM_CODES)[number];

export const reportSchema = z.looseObject({
  format: z.literal(1),
  /** Rises with each report that the agent writes. An agent of the first release sends none. */
  beat: z.int().optional(),
  /** While etcd runs and does not serve, or a job runs: the most MiB that the volume has held since that began. */
  progress: z.int().optional(),
  /** The number of the newest assignment that the agent has acted on; 0 for none. */
  assignment: z.int(),
  /** Present once the agent has run the etcd binary. */
  etcdVersion: z.string().optional(),
  /** The wanted release, once the agent has installed it or failed to. */
  prepared: z
    .looseObject({
      release: z.string(),
      error: z.string().max(1000).optional(),
      /** The wanted flags, which that release has been asked about. An agent of the first release asks nothing. */
      flags: z.array(z.string()).optional(),
      /** Why it would not start with them. */
      refusal: z.string().max(1000).optional(),
    })
    .optional(),
  key: z.looseObject({ id: z.string().max(128), request: z.string().max(4096) }),
  /** An agent of the first release sends none. */
  trust: trustReportSchema.optional().catch(undefined),
  /** The volume that the agent holds. */
  volumeId: z.string().optional(),
  disk: diskSchema.catch({ kind: 'unreadable' }),
  /**
   * `starting` has not answered since it started, and `hung` has stopped answering. `defragmenting` is silent
   * for a reason. `unknown` runs, and the agent cannot tell more.
   */
  etcd: z
    .enum(['stopped', 'failing', 'starting', 'serving', 'no-quorum', 'hung', 'defragmenting', 'unknown'])
    .catch('unknown'),
  /** Why etcd last exited, while it does not serve. */
  lastError: z.string().max(1000).optional(),
  /** The member (for a seed, the token) that can never run from this volume, and why. */
  lost: z.looseObject({ id: z.string(), reason: z.string().max(1000) }).optional(),
  /** What keeps the agent from carrying out its assignment. */
  problem: z.string().max(1000).optional(),
  problemCode: z.enum(PROBLEM_CODES).optional().catch(undefined),
  /** The assigned volume has something on it that does not mount. */
  unmountable: z.boolean().optional(),
  /** The member's address, while the host lacks it or its route. */
  lostAddress: z.string().max(64).optional(),
  spentPermits: z.array(z.string()),
  /** The last job that it took on. */
  job: jobStateSchema.optional().catch(undefined),
  /** The folders of former data on the volume. */
  setAside: z.array(z.string()).optional(),
  /** Of the mounted volume. A change in these numbers waits for the next report. */
  space: spaceSchema.optional().catch(undefined),
  /** Nor does a change in these count as one. An agent of the first release sends none. */
  signals: signalsSchema.optional().catch(undefined),
  /** Absent while the volume has room. A change is reported at once. */
  room: roomSchema.optional().catch(undefined),
  /** Why the file system could not be grown to the size of the volume. */
  notGrown: z.string().max(1000).optional(),
});
export type Report = z.infer<typeof reportSchema>;

/** Whether the agent, having read an assignment to release its seat, will not stop its member. */
export function hasDeclined({ beat, problem, problemCode, etcd }: Report): boolean {
  // An agent of the first release sends no code.
  return beat === undefined ? problem !== undefined && mayBeServing(etcd) : problemCode === 'release-declined';
}

/** The member whose data the marker labels, if it is of this generation. */
export function markedMember(marker: Marker, generation: { token: string; founderId: string }): string | undefined {
  return marker.token === generation.token ? (marker.opened?.memberId ?? generation.founderId) : undefined;
}

export function markerIn(report: Report | undefined): Marker | undefined {
  return report?.disk.kind === 'marked' ? report.disk.marker : undefined;
}

/** The agent says that no etcd process runs. Without a report, that is not known. */
export function isOff(report: Report | undefined): boolean {
  return report?.etcd === 'stopped' || report?.etcd === 'failing';
}

/** Unknown is not down. */
export function mayBeServing(etcd: Report['etcd']): boolean {
  return etcd === 'serving' || etcd === 'unknown';
}
