import * as z from 'zod';
import { pauseSchema } from '../model/controls.ts';
import { endingSchema, reseedSchema } from '../model/reseed.ts';
import { stageSchema } from '../model/rotation.ts';
import { signalsSchema } from '../model/signals.ts';
import { spaceSchema } from '../model/space.ts';
import type { Timers } from '../model/timers.ts';
import { volumeSpecSchema } from '../model/volume.ts';

export const statusSchema = z.looseObject({
  cluster: z.string(),
  /** 0 before the first bootstrap. */
  generation: z.int(),
  clusterId: z.string().nullable(),
  size: z.int(),
  /** All voters are present and serving, their data agrees, etcd has no alarm, and no call of the controller's keeps failing. */
  healthy: z.boolean(),
  quorum: z.enum(['held', 'lost', 'unknown']),
  waitingFor: z.array(z.string()),
  /** The waits among those, each with its code. */
  waits: z.array(z.looseObject({ code: z.string(), reason: z.string() })).optional(),
  members: z.array(
    z.looseObject({
      seat: z.string(),
      zone: z.string(),
      instanceId: z.string().nullable(),
      volumeId: z.string().nullable(),
      memberId: z.string(),
      clientUrl: z.string(),
      role: z.enum(['leader', 'follower', 'learner']),
      healthy: z.boolean(),
      /** The kind of its seat's state, and the age of its agent's report. */
      state: z.string().optional(),
      agent: z.string().optional(),
      /** Absent for a member that gave no answer. */
      version: z.string().optional(),
      dbSize: z.number().optional(),
      dbInUse: z.number().optional(),
      /** Entries of the Raft log by which it is behind the member that has applied the most. */
      lag: z.number().optional(),
      /** How many revoked certificates it refuses new connections of, by its agent's last report. */
      refuses: z.int().optional(),
    }),
  ),
  /** Each seat's, with what EC2 and its agent say of it. What is not known is absent. */
  volumes: z
    .array(
      z.looseObject({
        seat: z.string(),
        volumeId: z.string(),
        ...volumeSpecSchema.shape,
        ...spaceSchema.partial().shape,
        room: z.string().optional(),
        setAside: z.array(z.string()).optional(),
      }),
    )
    .optional(),
  /** Each seat's that has an instance. What is not known is absent. */
  signals: z
    .array(
      z.looseObject({
        seat: z.string(),
        instanceId: z.string(),
        quotaUsedPercent: z.number().optional(),
        ...signalsSchema.shape,
      }),
    )
    .optional(),
  spares: z.array(z.string()),
  /** The highest revision at which this generation has been seen. */
  revision: z.int().optional(),
  /** This generation's newest backup, and what keeps the backup function from its work. */
  backup: z
    .looseObject({ id: z.string().nullable(), takenAt: z.iso.datetime().nullable(), problem: z.string().nullable() })
    .optional(),
  /** The newest moment that the bucket is known to restore; null if none is known. */
  restorableUntil: z.iso.datetime().nullable().optional(),
  reseed: reseedSchema.pick({ id: true, forced: true, phase: true }).optional(),
  operations: z
    .array(
      z.looseObject({
        id: z.string(),
        kind: z.string(),
        phase: z.string(),
        startedAt: z.iso.datetime(),
        seat: z.string().optional(),
        closedZones: z.array(z.string()).optional(),
      }),
    )
    .optional(),
  lastReseed: endingSchema.optional(),
  /** The members that are out of reach could form a quorum, so a reseed needs `unfenced`. */
  needsUnfenced: z.boolean().optional(),
  alarms: z.array(z.string()).optional(),
  /** The last try at comparing the members' data. */
  comparison: z.looseObject({ at: z.iso.datetime(), problem: z.string().nullable() }).optional(),
  paused: pauseSchema.optional(),
  /** Absent when every voter runs the configured version and flags. */
  rollout: z
    .looseObject({
      state: z.enum(['rolling', 'halted', 'refused', 'ignored']),
      detail: z.string(),
      /** With `ignored`: why `downgrade` would be refused. */
      noDowngrade: z.string().optional(),
    })
    .optional(),
  /** The seats whose member may have started before the authorities or the revoked certificates last changed. */
  trustPending: z.array(z.string()).optional(),
  /** Absent until the authorities are first rotated. */
  authorities: stageSchema.optional(),
  /** The last plan. While the controller is paused, its actions are those that it would take. */
  plan: z.looseObject({ actions: z.array(z.string()), waits: z.array(z.string()) }).optional(),
  observedAt: z.iso.datetime().nullable(),
});
export type Status = z.infer<typeof statusSchema>;

export const agedStatusSchema = statusSchema.extend({ ageSeconds: z.number().nullable() });
export type AgedStatus = z.infer<typeof agedStatusSchema>;

export function unobservedStatus(cluster: string, size: number): Status {
  return {
    cluster,
    generation: 0,
    clusterId: null,
    size,
    healthy: false,
    quorum: 'unknown',
    waitingFor: ['The controller has not observed the cluster yet.'],
    members: [],
    spares: [],
    restorableUntil: null,
    observedAt: null,
  };
}

/** The same status with every claim of health withdrawn. */
export function doubted(status: Status, reason: string): Status {
  return {
    ...status,
    healthy: false,
    quorum: 'unknown',
    waitingFor: [reason],
    waits: [{ code: 'cannot-see', reason }],
    members: status.members.map((member) => ({ ...member, healthy: false })),
    signals: undefined,
  };
}

/** A controller that has stopped looking must not go on reporting health. */
export function withAge(status: Status, now: number, timers: Timers): AgedStatus {
  if (status.observedAt === null) return { ...status, ageSeconds: null };
  const age = Math.max(0, now - Date.parse(status.observedAt));
  const silent = `The controller has not observed the cluster since ${status.observedAt}. Check the reconcile function's log.`;
  return { ...(age > timers.observationStale ? doubted(status, silent) : status), ageSeconds: Math.round(age / 1000) };
}

/** Healthy, with nothing left to do. */
export function isSettled({ healthy, waitingFor }: Status): boolean {
  return healthy && waitingFor.length === 0;
}

/** What is left when the fields that move with every observation are taken away. */
export function essenceOf(status: Status | undefined): string {
  const members = status?.members.map((member) => ({ ...member, dbSize: null, dbInUse: null, lag: null }));
  const volumes = status?.volumes?.map((volume) => ({ ...volume, freeBytes: null }));
  return JSON.stringify({
    ...status,
    members,
    volumes,
    signals: undefined,
    observedAt: null,
    ageSeconds: null,
    revision: null,
    restorableUntil: null,
  });
}
