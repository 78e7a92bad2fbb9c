import { type Controls, commandFor } from '../model/controls.ts';
import { isReplacing } from '../model/reseed.ts';
import { act, despitePause, type Steps } from '../steps.ts';
import type { FullView, View } from '../view/view.ts';

/** A pause does not hold up what has no way back: a reseed that has begun to fence, or a teardown. */
export function pauseOf({ seen: { inbox, group }, record }: View): Controls['paused'] {
  if (isReplacing(record) || record.generation?.state === 'opening' || (group.known && group.value.desired === 0))
    return undefined;
  return inbox.known ? inbox.value.controls?.paused : record.paused;
}

export function describePause(cluster: string, { at, reason }: NonNullable<Controls['paused']>): string {
  const why = reason ? ` (${reason})` : '';
  return `The controller is paused since ${at}${why}, and repairs nothing. Run: ${commandFor(cluster, 'resume')}`;
}

/** Puts a pause on the record, where it holds even while the controls cannot be read. */
export function* followOperator({ seen: { inbox }, record }: FullView): Steps {
  if (!inbox.known) return;
  const { paused, resumed } = inbox.value.controls ?? {};
  if (paused?.at === record.paused?.at && resumed === record.resumed) return;
  const reason = paused
    ? `Pause, as an operator asks${paused.reason ? `: ${paused.reason}` : ''}.`
    : 'Resume, as an operator asks.';
  yield despitePause(
    act(reason, [], {
      edit: (draft) => {
        if (resumed !== draft.resumed)
          for (const operation of Object.values(draft.operations)) operation.halted = undefined;
        Object.assign(draft, { paused, resumed });
      },
    }),
  );
}
