import { stuckVolumes } from '../../lib/cluster/model/reseed.ts';
import { capacityOf } from '../../lib/stack/wiring.ts';
import { ZONES } from '../support/settings.ts';
import { commandsIn, runCommand } from './aws-command.ts';
import { BAD_FLAG, MUTE_FLAG } from './etcd-model.ts';
import { MISSING_VERSION } from './host.ts';
import { MINUTE } from './scheduler.ts';

/** What an operator does: the items that admin stores, a deploy, and the commands that status names. */
export class Operator {
  #sim;

  constructor(sim) {
    this.#sim = sim;
  }

  /** Returns the request's ID. */
  async reseed({ source = undefined, unfenced = false } = {}) {
    const sim = this.#sim;
    const { store, record, inbox } = sim.table;
    const id = sim.random.hex(6);
    const [replaces, passOver] = [record.generation.number, stuckVolumes(record)];
    const request = { format: 1, id, replaces, at: sim.clock.now(), source, unfenced, passOver };
    sim.note('OPERATOR', `forces reseed ${id} from ${source?.kind ?? 'latest'}${unfenced ? ', unfenced' : ''}`);
    const answersWait = passOver.length > 0;
    sim.checks.requests.push({ ...request, answersWait });
    await store.writeRequest({ ...request, fingerprint: '', earlierIds: [] }, inbox.request?.id);
    return id;
  }

  pause() {
    this.#control('pauses', { paused: { at: new Date(this.#sim.clock.now()).toISOString() } });
  }

  resume() {
    this.#control('resumes', { paused: undefined, resumed: this.#sim.random.hex(8) });
  }

  replace(seat) {
    this.#sim.checks.replaced.add(seat);
    this.#control(`replaces ${seat}`, { replace: [...(this.#sim.table.inbox.controls?.replace ?? []), seat] });
  }

  evacuate(...zones) {
    for (const zone of zones) this.#sim.checks.replaced.add(zone);
    this.#control(`evacuates ${zones.join(', ') || 'no zone'}`, { evacuate: zones });
  }

  skipBackup(operation) {
    this.#control(`lets ${operation} go on without its backup`, { skipBackup: [operation] });
  }

  cancelReplacing(seat) {
    const replace = this.#sim.table.inbox.controls?.replace.filter((name) => name !== seat) ?? [];
    this.#control(`keeps ${seat} after all`, { replace });
  }

  #control(deed, change) {
    const sim = this.#sim;
    const { controls } = sim.table.inbox;
    sim.note('OPERATOR', deed);
    const next = { format: 1, replace: [], ...controls, ...change, stamp: sim.random.hex(8) };
    void sim.table.store.writeControls(next, controls?.stamp);
  }

  deploy(change) {
    const sim = this.#sim;
    sim.note('OPERATOR', `deploys ${JSON.stringify(change)}`);
    sim.settings = { ...sim.settings, ...change };
    if (change.size && sim.group.DesiredCapacity > 0) this.#bound();
    sim.wake();
  }

  scaleToZero() {
    this.#sim.note('OPERATOR', 'scales the group to zero');
    this.#updateGroup({ MinSize: 0, DesiredCapacity: 0 });
  }

  scaleBack() {
    const { size, spares } = this.#sim.settings;
    this.#sim.note('OPERATOR', 'scales the group back');
    this.#bound({ DesiredCapacity: size + spares });
  }

  #bound(more = {}) {
    const { size, spares } = this.#sim.settings;
    const { min, max } = capacityOf(size, spares, ZONES.length);
    this.#updateGroup({ MinSize: min, MaxSize: max, ...more });
  }

  #updateGroup(change) {
    const sim = this.#sim;
    sim.model.call('UpdateAutoScalingGroup', { AutoScalingGroupName: sim.settings.group, ...change });
    sim.checks.afterTick();
  }

  /**
   * Does what status asks for, and nothing else. A reseed is forced only after a long wait, and only where
   * the cluster cannot in fact come back, so that it hides no repair that is missing.
   */
  async followStatus(waited) {
    const sim = this.#sim;
    const { waitingFor = [], lastReseed, generation } = sim.status ?? {};
    // The advice of a failed reseed has been followed once the next is under way.
    const open = !sim.table.record?.reseed?.forced;
    const refusal =
      open && lastReseed?.error?.startsWith(`generation ${generation} has no surviving`) ? lastReseed.error : '';
    const advice = [refusal, ...waitingFor].join(' ');
    const { etcd, etcdFlags } = sim.settings;
    if (/is paused/.test(advice)) this.resume();
    if (/set-desired-capacity/.test(advice)) this.scaleBack();
    for (const command of commandsIn(waitingFor.join('\n')))
      if (command.includes('resume-processes')) runCommand(sim.model, command);
    const [replacement] = commandsIn(/Every agent has fallen silent.*/.exec(waitingFor.join('\n'))?.[0] ?? '');
    if (replacement && waited === 10 * MINUTE)
      sim.inject(`the operator runs ${replacement}`, () => runCommand(sim.model, replacement));
    const unbacked = /skip-backup (\S+)/.exec(advice)?.[1];
    if (unbacked) this.skipBackup(unbacked);
    if (/no majority to compare with.*alarm disarm/.test(advice) && sim.cluster)
      sim.inject('the operator lifts the alarms', () => Object.assign(sim.cluster, { alarms: [], accused: [] }));
    // Status may be older than the loss of the quorum, without which no delete is acknowledged.
    const accepts = sim.cluster?.leader && sim.etcd.isServing(sim.cluster.leader);
    if (/live data does not fit/.test(advice) && accepts) sim.inject('keys are deleted', () => deleteKeys(sim));

    // A deploy that does not end healthy is rolled back.
    const bad = etcdFlags.includes(BAD_FLAG) || etcdFlags.includes(MUTE_FLAG) || etcd?.version === MISSING_VERSION;
    const stopped = /Deploy \S+.* first|Deploy something else|waits for \S+ to install .*:/.test(advice);
    const reached = /may have run etcd (\S+),/.exec(advice)?.[1];
    if (reached) sim.lastGoodSoftware = { ...sim.lastGoodSoftware, etcd: { version: reached, archives: {} } };
    if (reached) this.deploy(sim.lastGoodSoftware);
    else if (stopped && !bad && /halted/.test(advice)) {
      if (/to try again run/.test(advice)) this.resume();
    } else if (stopped || (bad && waited >= 5 * MINUTE)) this.deploy(this.#sim.lastGoodSoftware);

    // Once a cluster has served, this advice could only mean that its traces were overlooked.
    const unexplained =
      sim.checks.generations.length === 0 && /because volume (\S+) .*delete the volume/.exec(advice)?.[1];
    if (unexplained) sim.inject(`the operator deletes ${unexplained}`, () => sim.model.destroyVolume(unexplained));

    const hung = /aws ec2 terminate-instances --instance-ids (\S+)/.exec(advice)?.[1];
    if (hung && waited >= 5 * MINUTE) sim.inject(`the operator terminates ${hung}`, () => sim.model.killInstance(hung));
    const from = /reseed .*?--from (\S+)/.exec(advice)?.[1];
    const needed = !sim.checks.canRecover() || sim.checks.generations.at(-1).condemned;
    const firm = /still serves|Recovery is manual|To start empty/.test(advice);
    if (!from || !needed || (!firm && (waited === 0 || waited % (10 * MINUTE) !== 0))) return;
    const backup = (await sim.backups.catalog.backups()).find(({ id }) => id === from);
    await this.reseed({
      source: backup ? { kind: 'backup', backup } : from === 'empty' ? { kind: 'empty' } : undefined,
    });
  }
}

function deleteKeys({ cluster }) {
  Object.assign(cluster, { history: cluster.history + cluster.live - 1, live: 1 });
  cluster.acknowledged += 1;
  for (const { data } of cluster.nodes) data.index = Math.max(data.index, cluster.acknowledged);
}
