import { emptyRecord } from '../../lib/cluster/model/record.ts';
import { stageAt } from '../../lib/cluster/model/rotation.ts';
import { parseSettings, softwareOf } from '../../lib/cluster/model/settings.ts';
import { releaseId } from '../../lib/cluster/model/software.ts';
import { trustOf } from '../../lib/cluster/model/trust.ts';
import { SETTINGS, ZONES } from '../support/settings.ts';

export const START = Date.parse('2030-01-01T00:00:00Z');
const GENERATION = { number: 1, token: 'one', clusterId: 'c1', founderId: 'm-a' };
const LETTERS = [...'abcdefg'];
export const AS_CREATED = { gp3: true, spec: { sizeGiB: 20, iops: 3000, throughput: 125 } };
const known = (value) => ({ known: true, value });

/**
 * What a transcript's planner observes. Nothing happens here by itself, except that agents answer their assignments
 * and a few calls have their direct effect. Seat `seat-b` starts on `i-b` in `zone-b`, with member `m-b`.
 */
export class World {
  now = START;
  instances = {};
  volumes = {};
  interfaces = {};
  members = {};
  leader = 'm-a';
  targets = {};
  etcd = { alarms: [], accused: [], versions: undefined };
  controls = { format: 1, stamp: '', replace: [] };
  backups = { format: 1, stamp: '' };
  bucket = { generations: [], backups: [] };
  /** The reads that fail: `group`, `reports`, `inbox`, `authorities`, `etcd` or a zone. */
  failing = {};
  request = undefined;
  /** The step of the authorities' rotation. */
  step = 0;
  refreshSince = undefined;
  #passes = 0;

  constructor({ size = 3, seats = size, zones = ZONES.length, ...settings }) {
    this.settings = parseSettings(
      JSON.stringify({ ...SETTINGS, size, etcd: { version: '3.5.32', archives: {} }, ...settings }),
    );
    this.record = { ...emptyRecord('test'), capacity: size, reportsReadAt: START };
    this.group = { desired: Math.max(size, seats), min: size, max: size + 6, rebalances: false, suspended: [] };
    for (const [index, letter] of LETTERS.slice(0, seats).entries()) this.#addSeat(letter, ZONES[index % zones], index);
    if (seats === 0) return;
    this.record.generation = { ...GENERATION, state: 'open' };
    this.record.members = this.#memberList();
    this.bucket.generations = [GENERATION];
  }

  addInstance(id, zone) {
    const report = { format: 1, assignment: 0, beat: 0, etcdVersion: '3.5.32', key: { id: 'key', request: '' } };
    Object.assign(report, { disk: { kind: 'unmounted' }, etcd: 'stopped', spentPermits: [] });
    this.instances[id] = { zone, phase: 'in-service', life: 'running', impaired: false, agent: 'alive', report };
    return this.instances[id];
  }

  #addSeat(letter, zone, index) {
    const [seat, instanceId, volumeId, memberId] = [`seat-${letter}`, `i-${letter}`, `vol-${letter}`, `m-${letter}`];
    const address = `10.0.0.${index + 1}`;
    const part = { zone, owner: { seat, serial: 1 }, state: 'usable', on: instanceId, attachment: 'attached' };
    this.volumes[seat] = { ...part, id: volumeId, generation: GENERATION, retired: false, ...AS_CREATED };
    this.interfaces[seat] = { ...part, id: `eni-${letter}`, address, attachmentId: `attachment-${letter}` };
    this.members[memberId] = { name: seat, address, learner: false, answers: true, heard: true, dbSize: 1, dbInUse: 1 };
    this.targets[address] = { failing: false };

    const opened = { generation: GENERATION, memberId };
    const marker = {
      format: 1,
      cluster: 'test',
      seat,
      volumeId,
      token: 'one',
      opened,
      software: softwareOf(this.settings),
    };
    const disk = { kind: 'marked', marker, complete: true };
    Object.assign(this.addInstance(instanceId, zone).report, { assignment: 1, volumeId, disk, etcd: 'serving' });
    const { record } = this;
    const used = (id) => ({ serial: 1, id, used: true });
    record.seats[seat] = {
      zone,
      volume: used(volumeId),
      network: used(`eni-${letter}`),
      address,
      instanceId,
      memberId,
    };
    record.assignments[instanceId] = { kind: 'run', number: 1, seat, volumeId, address, ...opened };
    this.#certify(instanceId, seat, address);
  }

  #certify(instanceId, seat, address) {
    const { step, phase } = stageAt(this.step);
    const peerAuthority = step === 0 ? 'old' : phase === 'dropping' || phase === 'steady' ? 'new' : 'both';
    const issued = { keyId: 'key', seat, address, client: 'root', expiresAt: 2 * START, step, peerAuthority };
    this.record.certificates[instanceId] = issued;
  }

  #memberList() {
    return Object.entries(this.members).map(([id, { name, address, learner, alsoAt }]) => {
      const peerUrls = [address, ...(alsoAt ? [alsoAt] : [])].toSorted().map((host) => `https://${host}:2380`);
      return { id, name, learner, peerUrl: peerUrls[0], peerUrls };
    });
  }

  observe() {
    this.#passes += 1;
    for (const [id, instance] of Object.entries(this.instances))
      this.#runAgent(instance, this.record.assignments[id], this.record.certificates[id]);
    const read = (name, value) => (this.failing[name] ? { known: false, reason: 'the call failed' } : known(value));
    const all = Object.entries(this.instances);
    const grouped = all.filter(([, { phase }]) => phase !== 'outside');
    const reports = all
      .filter(([, { agent }]) => agent !== 'absent')
      .map(([id, { report }]) => [id, structuredClone(report)]);
    const backups = this.bucket.backups;
    return {
      now: this.now,
      entropy: `${this.#passes}`.padStart(5, '0').repeat(2),
      group: read('group', {
        ...this.group,
        instances: grouped.map(([id, { zone, phase }]) => ({ id, zone, phase, healthy: true })),
      }),
      refreshSince: known(this.refreshSince),
      zones: Object.fromEntries(ZONES.map((zone) => [zone, read(zone, this.#inventory(zone))])),
      reports: read('reports', Object.fromEntries(reports)),
      inbox: read('inbox', structuredClone({ request: this.request, backups: this.backups, controls: this.controls })),
      archive: known(this.bucket.generations),
      backupSummary: known({ backups, end: 0, highest: 0, earlier: undefined }),
      targets: known(
        Object.entries(this.targets).map(([address, { failing }]) => ({ address, healthy: !failing, failing })),
      ),
      authorities: read('authorities', stageAt(this.step)),
      ...this.#lookAtEtcd(),
    };
  }

  #runAgent({ agent, life, report }, assignment, certificates) {
    if (agent === 'silent' || life === 'dead') return;
    report.beat = agent === 'undated' ? undefined : (report.beat ?? 0) + 1;
    // One that names flags is the transcript's own.
    if (!report.prepared?.flags) report.prepared = { release: releaseId(this.settings.etcd) };
    if (agent === 'alive' && certificates) {
      const installed = trustOf(certificates);
      report.trust = { running: installed, ...report.trust, installed, step: certificates.step };
    }
    if (agent === 'deaf' || !assignment || report.assignment === assignment.number) return;
    if (assignment.drain || report.drained) this.targets[assignment.address] = { failing: assignment.drain === true };
    report.drained = assignment.drain;
    if (assignment.reload && report.trust)
      Object.assign(report.trust, { running: report.trust.installed, revokedAtStart: report.trust.revoked });
    report.assignment = assignment.number;
    if (assignment.change) report.disk.marker.software = assignment.change;
    const member = Object.values(this.members).find(({ name }) => name === report.disk.marker?.seat);
    if (assignment.kind !== 'release' && !assignment.fence) return;
    Object.assign(member ?? {}, { answers: false, heard: false });
    report.etcd = 'stopped';
    if (assignment.kind === 'release') Object.assign(report, { volumeId: undefined, disk: { kind: 'unmounted' } });
  }

  #inventory(zone) {
    const parts = (table) =>
      Object.values(table)
        .filter((part) => part.zone === zone)
        .map(({ on, attachment: state, ...part }) => ({
          ...part,
          attachment: on ? { instanceId: on, state } : undefined,
        }));
    const here = Object.entries(this.instances).filter(([, instance]) => instance.zone === zone);
    const devices = { deviceNames: [], deviceIndexes: [0], volumeIds: [], interfaceIds: [] };
    return {
      volumes: parts(this.volumes),
      interfaces: parts(this.interfaces),
      machines: here.map(([id, { life }]) => ({ id, state: life, address: '10.1.0.1', launchedAt: START, ...devices })),
      impaired: known(here.flatMap(([id, { impaired }]) => (impaired ? id : []))),
    };
  }

  #lookAtEtcd() {
    const all = Object.entries(this.members);
    const voters = all.filter(([, { learner }]) => !learner);
    const heard = voters.filter(([, member]) => member.heard);
    const hasQuorum = 2 * heard.length > voters.length;
    if (hasQuorum && !this.members[this.leader]?.heard) this.leader = heard[0][0];
    const probes = all.map(([memberId, { address, answers, learner, dbSize, dbInUse }]) => {
      if (!answers || this.failing.etcd) return [address, { kind: 'unreachable', reason: 'no answer' }];
      const vitals = { version: '3.5.32', dbSize, dbInUse, applied: 9, ...this.etcd };
      const kind = !hasQuorum ? 'no-quorum' : learner ? 'learner' : 'voter';
      return [
        address,
        { kind, clusterId: 'c1', memberId, revision: 9, vitals, leaderId: this.leader, members: this.#memberList() },
      ];
    });
    const unheard = hasQuorum && !this.failing.etcd ? all.flatMap(([id, member]) => (member.heard ? [] : id)) : [];
    return { probes: Object.fromEntries(probes), unheard: known(unheard) };
  }

  /** Any other call has no effect, so the planner goes on asking for it. A refusal is returned. */
  perform(call) {
    const instance = this.instances[call.instanceId];
    const volume = Object.values(this.volumes).find(({ id }) => id === call.id);
    if (call.kind === 'modify-volume') {
      if (volume.refuses) return { code: volume.refuses, error: `ModifyVolume failed: ${volume.refuses}` };
      volume.spec = { ...volume.spec, ...call.to };
    }
    if (call.kind === 'enable-downgrade' || call.kind === 'cancel-downgrade')
      this.etcd.versions = { ...this.etcd.versions, downgrading: call.kind === 'enable-downgrade' };
    if (call.kind === 'move-leader') this.leader = call.memberId;
    if (call.kind === 'remove-member') delete this.members[call.memberId];
    if (call.kind === 'promote') this.members[call.memberId].learner = false;
    if (call.kind === 'deregister-target') delete this.targets[call.address];
    if (call.kind === 'register-target') this.targets[call.address] = { failing: false };
    if (call.kind === 'set-capacity') this.group.desired = call.desired;
    if (call.kind === 'terminate-instance') instance.phase = 'terminate-hook';
    if (call.kind === 'complete-hook') instance.phase = call.hook === 'launch' ? 'in-service' : 'let-go';
    if (call.kind === 'abandon-hook') instance.phase = 'let-go';
    if (call.kind === 'advance-rotation') this.step = call.from + 1;
    if (call.kind === 'issue-certificates') this.#certify(call.instanceId, call.request.seat, call.request.address);
  }
}
