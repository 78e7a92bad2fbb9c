import * as z from 'zod';
import { manifestSchema } from './backup.ts';
import type { Settings } from './settings.ts';

export const DRILL_CODES = [
  // The snapshot or a segment is damaged, or they do not fit together.
  'damaged',
  // The change log has a gap, or does not come up to the revision that was hashed.
  'log-short',
  // It restores, to other data than it should.
  'differs',
  // It needs a later etcd than a reseed would run.
  'too-new',
  // The rest say nothing against the backup.
  'members-differ',
  'not-started',
  'too-large',
  'timeout',
  // Its function or its build ended without a result.
  'killed',
  'error',
] as const;
export type DrillCode = (typeof DRILL_CODES)[number];

const begunSchema = z.looseObject({
  id: z.string(),
  scheduled: z.boolean(),
  startedAt: z.iso.datetime(),
  backup: z.string().optional(),
  /** It is of a backup that was not the newest, and so says nothing of what a reseed would restore. */
  older: z.boolean().optional(),
});

/** What came of one drill. The figures are those of the steps that it got through. */
export const drillSchema = begunSchema.extend({
  /** When it ended. */
  at: z.iso.datetime(),
  outcome: z.enum(['passed', 'failed']),
  durationSeconds: z.number(),
  /** From the start of the download until etcd served the restored data. */
  restoreSeconds: z.number().optional(),
  /** The snapshot's revision, and the one to which the log took it. */
  fromRevision: z.int().optional(),
  revision: z.int().optional(),
  bytes: z.int().optional(),
  keys: z.int().optional(),
  etcdVersion: z.string().optional(),
  /** `cluster`: the hash of the members in `seats`. `manifest`: only what was noted when the backup was taken. */
  comparedWith: z.string().optional(),
  seats: z.array(z.string()).optional(),
  liveHash: z.string().optional(),
  restoredHash: z.string().optional(),
  code: z.string().optional(),
  error: z.string().optional(),
  notes: z.array(z.string()).optional(),
});
export type Drill = z.infer<typeof drillSchema>;

/** A build, and all that its result is judged by, so that a later invocation can finish the drill. */
const buildSchema = z.looseObject({
  id: z.string(),
  at: z.number(),
  toRevision: z.int(),
  auth: manifestSchema.shape.auth,
  /** The members' hash, or why there is none. */
  live: z.union([z.looseObject({ hash: z.string(), seats: z.array(z.string()) }), z.string()]),
  /** It is the drill's second. */
  again: z.boolean(),
});
export type StartedBuild = z.infer<typeof buildSchema>;

const runningSchema = begunSchema.extend({
  step: z.string(),
  renewedAt: z.number(),
  facts: drillSchema.partial().optional(),
  build: buildSchema.optional(),
});
export type RunningDrill = z.infer<typeof runningSchema>;

/** The drill function's item. */
export const drillStateSchema = z.looseObject({
  format: z.literal(1),
  stamp: z.string(),
  /** When the function first ran. */
  since: z.number(),
  /** It is also the lease. */
  running: runningSchema.optional(),
  /** The last one that judged the newest backup, and how many of those have failed in a row. */
  last: drillSchema.optional(),
  failures: z.int().optional(),
  /** The last few of any kind, for those who wait for them. */
  recent: z.array(drillSchema).default([]),
  /** The last time that one found nothing to restore, or no cluster to compare with. */
  postponed: z.looseObject({ id: z.string(), at: z.number(), reason: z.string() }).optional(),
});
export type DrillState = z.infer<typeof drillStateSchema>;

export const drillStatusSchema = z.object({
  /** Null until there has been one. */
  drill: drillSchema.nullable(),
  nextDrill: z.looseObject({
    /** Null if none is scheduled, or the function has never run. */
    dueAt: z.iso.datetime().nullable(),
    overdue: z.boolean(),
    /** The step of the one that is under way. */
    running: z.string().optional(),
    postponed: z.string().optional(),
  }),
});
export type DrillStatus = z.infer<typeof drillStatusSchema>;

type Schedule = Pick<Settings, 'drill' | 'timers'>;

const HOUR = 3_600_000;
const RECENT = 8;

export function secondsIn(ms: number): number {
  return Math.max(0, Math.round(ms / 10) / 100);
}

export function drillOf(
  { step: _, renewedAt: __, build: ___, facts, ...begun }: RunningDrill,
  at: number,
  found: Partial<Drill> & Pick<Drill, 'outcome'>,
): Drill {
  const durationSeconds = secondsIn(at - Date.parse(begun.startedAt));
  return { at: new Date(at).toISOString(), ...facts, ...found, durationSeconds, ...begun };
}

/** A pass that was not compared with the cluster must not end an alarm, nor put off the next drill. */
export function withEnded(state: DrillState, drill: Drill): DrillState {
  const ended = { ...state, running: undefined, recent: [drill, ...state.recent].slice(0, RECENT) };
  const failed = drill.outcome === 'failed';
  if (drill.older || (!failed && drill.comparedWith !== 'cluster')) return ended;
  return { ...ended, last: drill, failures: failed ? (state.failures ?? 0) + 1 : 0, postponed: undefined };
}

/**
 * A function that is killed writes nothing, so every reader takes a lease that has run out for a failure. A build goes
 * on without the function, though, and the next wake-up gets some time to take it over.
 */
export function settled(state: DrillState, now: number, { timers }: Schedule): DrillState {
  const { running } = state;
  if (!running || now - running.renewedAt <= (running.build ? timers.drillTakeover : timers.drillLease)) return state;
  const error = `the drill function stopped while ${running.step}, and gave no result`;
  const code: DrillCode = 'killed';
  return withEnded(state, drillOf(running, running.renewedAt, { outcome: 'failed', code, error }));
}

/** A first failure may be a passing one, so it is soon tried again. Those after it wait for the schedule. */
export function dueAt({ since, last, failures }: DrillState, { drill, timers }: Schedule): number {
  if (drill.enabled === false || drill.everyHours === 0) return Number.POSITIVE_INFINITY;
  const interval = drill.everyHours * HOUR;
  if (!last) return since + Math.min(interval, timers.firstDrill);
  return Date.parse(last.startedAt) + (failures === 1 ? Math.min(interval, timers.drillAgain) : interval);
}

export function isDue(state: DrillState, now: number, schedule: Schedule): boolean {
  const rested = !state.postponed || now - state.postponed.at >= schedule.timers.drillPostponed;
  return rested && now >= dueAt(state, schedule);
}

export function drillStatusOf(stored: DrillState | undefined, now: number, schedule: Schedule): DrillStatus {
  const state = stored && settled(stored, now, schedule);
  const due = state ? dueAt(state, schedule) : Number.POSITIVE_INFINITY;
  return {
    drill: state?.last ?? null,
    nextDrill: {
      dueAt: Number.isFinite(due) ? new Date(due).toISOString() : null,
      overdue: now - due > schedule.timers.drillOverdue,
      running: state?.running?.step,
      postponed: now >= due ? state?.postponed?.reason : undefined,
    },
  };
}
