import type { ClusterRecord } from './model/record.ts';
import { draftOf } from './model/record.ts';
import { writeReleasedFields } from './model/released-fields.ts';
import type { Settings } from './model/settings.ts';
import { keepHooksAlive } from './rules/instances/hooks.ts';
import { describePause, pauseOf } from './rules/operator.ts';
import { RULES, type Rule } from './rules/rules.ts';
import { type Gauges, gaugesOf } from './status/gauges.ts';
import { isHealthy, statusOf } from './status/summary.ts';
import { type Action, blocked, type Steps, type Wait, wait } from './steps.ts';
import { advanceTimers } from './view/conditions/advance.ts';
import type { Observation } from './view/observation.ts';
import { seatDemandOf } from './view/seat-demand.ts';
import { syncReseedRow } from './view/sync-operations.ts';
import { syncRecord } from './view/sync-record.ts';
import { buildView, type FullView, type View } from './view/view.ts';

export interface Plan {
  /** The record to write before any call is made: what was observed, the actions' edits and the status. */
  readonly record: ClusterRecord;
  readonly actions: readonly Action[];
  readonly waits: readonly Wait[];
  readonly gauges: Gauges;
}

/** Pure: the same arguments give the same plan, and none of them is changed. */
export function plan(
  settings: Settings,
  stored: ClusterRecord,
  seen: Observation,
  rules: readonly Rule[] = RULES,
): Plan {
  const view = buildView(settings, syncRecord(settings, stored, seen), seen);
  const { group, reports } = seen;
  const full =
    group.known && reports.known ? { ...view, group: group.value, demand: seatDemandOf(view, group.value) } : undefined;
  const steps = [...stepsFor(view, full, rules)];
  const proposed = steps.filter((step) => step.type === 'action');
  const chosen = withoutConflicts(proposed);
  const pending = steps.filter((step) => step.type === 'wait');
  if (steps.length === 0 && !isHealthy(view))
    pending.push(wait('no-rule', 'The cluster is not healthy, and no rule applies to what was observed.'));

  const pause = pauseOf(view);
  const actions = pause ? withoutConflicts(proposed.filter(({ despitePause }) => despitePause)) : chosen;
  const waits = pause
    ? [
        blocked('paused', describePause(settings.cluster, pause)),
        ...blindSpots(view).map((it) => blocked('cannot-see', it)),
      ]
    : pending;

  const record = actions.some(({ edit }) => edit) ? draftOf(view.record) : { ...view.record };
  record.lineup = view.releases;
  for (const action of actions) action.edit?.(record);
  syncReseedRow(record, view.now);
  writeReleasedFields(record, view.now);
  record.since = advanceTimers(view, full, pause !== undefined);
  record.status = {
    ...statusOf(view, record),
    waitingFor: reasonsOf([...waits, ...actions]),
    waits: waits.map(({ code, reason }) => ({ code, reason })),
    plan: { actions: reasonsOf(chosen), waits: reasonsOf(pending) },
  };
  return { record, actions, waits, gauges: gaugesOf(view, actions, waits) };
}

function* stepsFor(view: View, full: FullView | undefined, rules: readonly Rule[]): Steps {
  for (const reason of blindSpots(view)) yield wait('cannot-see', reason);
  if (full) for (const rule of rules) yield* rule(full);
  yield* keepHooksAlive(view);
}

function withoutConflicts(actions: readonly Action[]): Action[] {
  const claimed = new Set<string>();
  return actions.filter(({ claims }) => {
    if (claims.some((claim) => claimed.has(claim))) return false;
    for (const claim of claims) claimed.add(claim);
    return true;
  });
}

function reasonsOf(steps: readonly (Action | Wait)[]): string[] {
  return steps.map(({ reason }) => reason);
}

function blindSpots({ seen, history }: View): string[] {
  const { group, reports, inbox, zones, archive, unheard } = seen;
  return [
    !group.known && `The Auto Scaling group cannot be seen: ${group.reason}.`,
    !reports.known && `The agents' reports cannot be read: ${reports.reason}.`,
    !inbox.known && `The operator's requests cannot be read: ${inbox.reason}.`,
    !archive.known && history.kind === 'unknown' && `The bucket cannot be read: ${archive.reason}.`,
    ...Object.entries(zones).map(([name, zone]) => {
      if (!zone.known) return `Zone ${name} cannot be seen: ${zone.reason}.`;
      const { impaired } = zone.value;
      return !impaired.known && `The status checks in ${name} cannot be read: ${impaired.reason}.`;
    }),
    !unheard.known && `The leader does not say which members it hears from: ${unheard.reason}.`,
  ].filter((reason) => reason !== false);
}
