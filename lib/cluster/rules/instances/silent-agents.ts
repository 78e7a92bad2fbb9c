import { objectionToTerminating } from '../../safety/gate.ts';
import { act, blocked, DISRUPTION, dismiss, type Steps, wait } from '../../steps.ts';
import { hasLasted } from '../../view/conditions/condition.ts';
import { agentSilent } from '../../view/conditions/instances.ts';
import { isCounted } from '../../view/instance-view.ts';
import type { SeatView } from '../../view/seat-view.ts';
import type { FullView } from '../../view/view.ts';

/** systemd restarts an agent that exits, so one that stays silent needs a new instance. Its member may serve on. */
export function* replaceSilentAgents(view: FullView): Steps {
  const silent = view.instances.filter(({ agent, life }) => agent === 'silent' && life !== 'dead');
  if (view.allAgentsSilent) {
    return yield blocked(
      'all-agents-silent',
      `Every agent has fallen silent (${silent.map(({ id }) => id).join(', ')}), so no instance is replaced for that. ` +
        'Check that the instances can reach DynamoDB. To replace one, run: aws autoscaling ' +
        `terminate-instance-in-auto-scaling-group --instance-id ${silent[0]?.id} --no-should-decrement-desired-capacity`,
    );
  }
  for (const instance of silent.filter(({ life }) => life === 'running')) {
    const { id } = instance;
    const seat = view.seats.find(({ host }) => host === instance);
    const who = `agent ${seat ? `of ${seat.name} ` : ''}on ${id}`;
    const down = seat?.state.kind === 'down' || seat?.state.kind === 'gone';
    const overdue = hasLasted(view, agentSilent, instance, down ? 'silentAndDown' : 'silentRepair');
    const objection = seat && objectionToReplacing(view, seat);

    if (overdue && objection) {
      // Without a quorum, only the operator can find out whether its member still runs.
      const remedy = view.quorum
        ? ''
        : ` Its member may still serve. If you find that it does not, run: aws ec2 terminate-instances --instance-ids ${id}`;
      yield wait('agent-silent', `The ${who} is silent, and its replacement waits: ${objection}.${remedy}`);
    } else if (overdue && !instance.leaving && isCounted(instance)) {
      yield act(`Replace ${id}: the ${who} stays silent.`, seat?.serving ? [id, DISRUPTION] : [id], {
        edit: dismiss(id),
      });
    } else if (instance.phase !== 'let-go' && (seat || instance.phase !== 'outside')) {
      yield wait('agent-silent', `The ${who} is silent. Its last report counts for nothing.`);
    }
  }
}

/** The terminate hook asks the gate again. Asking here as well keeps a second serving member off its hook. */
function objectionToReplacing(view: FullView, seat: SeatView): string | undefined {
  const other = seat.serving && !seat.host?.leaving && view.voters.find(({ host }) => host?.leaving);
  return other ? `${other.name} is being moved` : objectionToTerminating(view, seat);
}
