import { draftOf, parseRecord } from '../../lib/cluster/model/record.ts';
import { plan } from '../../lib/cluster/planner.ts';
import { AS_CREATED, START, World } from './world.ts';

// A transcript is commands, each of the form `verb [subject] [field=JSON ...]`. The indented lines under a `run` are
// what the planner did: each action (+) and wait (its code) when it first appeared. Only the first
// heartbeat of a hook is shown.

const UNITS = { s: 1000, m: 60_000, h: 3_600_000 };

const COMMANDS = {
  /** A new one is an idle spare. `agent` is alive, deaf (it takes up no assignment), silent, undated or absent. */
  instance: (world, id, fields) => Object.assign(world.instances[id] ?? world.addInstance(id, fields.zone), fields),
  report: (world, id, fields) => Object.assign(world.instances[id].report, fields),
  /** `answers` the controller, and is `heard` by the leader. */
  member(world, id, fields) {
    world.members[id] = {
      name: '',
      learner: false,
      answers: true,
      heard: true,
      dbSize: 1,
      dbInUse: 1,
      ...world.members[id],
      ...fields,
    };
  },
  unlist: (world, id) => delete world.members[id],
  /** `refuses` is the code with which ModifyVolume fails. */
  volume: (world, seat, fields) => Object.assign(world.volumes[seat], fields),
  /** A volume that is tagged as retired, of a seat that the record does not have. */
  retired(world, seat, fields) {
    const part = { id: `vol-${seat}`, owner: { seat, serial: 1 }, state: 'usable', retired: true };
    world.volumes[seat] = { ...part, ...AS_CREATED, ...fields };
  },
  interface: (world, seat, fields) => Object.assign(world.interfaces[seat], fields),
  target(world, address, fields) {
    world.targets[address] = fields;
  },
  untarget: (world, address) => delete world.targets[address],
  /** Its member stops, and its parts come off. */
  kill(world, id) {
    const { report } = Object.assign(world.instances[id], { life: 'dead', phase: 'outside' });
    const member = Object.values(world.members).find(({ name }) => name === report.disk.marker?.seat);
    Object.assign(member ?? {}, { answers: false, heard: false });
    for (const part of [world.volumes, world.interfaces].flatMap(Object.values))
      if (part.on === id) part.on = undefined;
  },
  /** The seat's parts are on its instance, and its agent has found the volume blank. */
  equip(world, name, { address }) {
    const { zone, instanceId: on } = world.record.seats[name];
    const part = { zone, owner: { seat: name, serial: 1 }, state: 'usable', on, attachment: 'attached' };
    world.volumes[name] = { ...part, id: `vol-${name}`, generation: world.bucket.generations[0], ...AS_CREATED };
    world.interfaces[name] = { ...part, id: `eni-${name}`, address };
    Object.assign(world.instances[on].report, { volumeId: `vol-${name}`, disk: { kind: 'empty' } });
  },
  /** The backup function answers the request that it was last given. */
  grant(world, _, { error, diverged }) {
    const { id, compare } = world.record.wish;
    world.backups.granted = { id, error };
    if (compare)
      world.backups.comparison = { at: world.now, clusterId: 'c1', members: [], diverged, split: false, request: id };
  },
  /** The agent has finished the job that it was last given. */
  finish(world, id, fields) {
    world.instances[id].report.job = { id: world.record.jobs[id].id, state: 'done', ...fields };
  },
  backup(world, id, fields) {
    const generation = { number: 1, token: 'one' };
    const takenAt = new Date(world.now).toISOString();
    world.backups.newest = {
      format: 1,
      id,
      generation,
      revision: 5,
      auth: { revision: 1 },
      takenAt,
      reason: 'schedule',
      ...fields,
    };
    world.bucket.backups.unshift(world.backups.newest);
  },
  /** An operator confirms the downgrade that the record offers. */
  downgrade(world) {
    world.controls.downgrade = world.record.lineup.downgrade.id;
  },
  request(world, id, fields) {
    world.request = { format: 1, id, replaces: 1, at: world.now, unfenced: false, ...fields };
  },
  /** Fields of `group`, `etcd`, `controls`, `backups`, `failing`, `settings` or `record`, or of the world itself. */
  set: (world, name, fields) => Object.assign(name ? world[name] : world, fields),
  /** Fields of the certificates that every instance has been issued. */
  certificates(world, _, fields) {
    const { certificates } = world.record;
    for (const id in certificates) certificates[id] = { ...certificates[id], ...fields };
  },
  seat: (world, name, fields) => Object.assign(world.record.seats[name], fields),
};

function parse(line) {
  const [verb, ...words] = line.match(/(?:"[^"]*"|\S)+/g);
  const subject = words[0]?.includes('=') ? undefined : words.shift();
  const decode = (text) =>
    text === 'none' ? undefined : /^([[{"]|true$|false$|\d+$)/.test(text) ? JSON.parse(text) : text;
  const fields = words.map((word) => word.split(/=(.*)/)).map(([name, text]) => [name, decode(text)]);
  return { verb, subject, fields: Object.fromEntries(fields) };
}

/** Plans once a second, or every 10 s in a long run. Returns the lines to print. */
function run(world, shown, duration, rules) {
  const ms = Number.parseInt(duration, 10) * UNITS[duration.at(-1)];
  const lines = [];
  for (const end = world.now + ms; world.now < end; world.now += ms > 5 * UNITS.m ? 10_000 : 1000) {
    const { record, actions, waits } = plan(world.settings, world.record, world.observe(), rules);
    world.record = draftOf(record);
    for (const { call, done, failed } of actions) {
      const refusal = call && world.perform(call);
      (refusal ? failed?.(refusal) : done)?.(world.record);
    }
    const at = new Date(world.now - START).toISOString().slice(11, 19).replace(/^00:/, '');
    const routine = ({ call }) => call?.kind === 'heartbeat-hook' && shown.heartbeats.has(call.instanceId);
    const now = [
      ...actions.filter((it) => !routine(it)).map(({ reason }) => `+ ${reason}`),
      ...waits.map(({ code, reason }) => `${code}: ${reason}`),
    ];
    for (const { call } of actions) if (call?.kind === 'heartbeat-hook') shown.heartbeats.add(call.instanceId);
    lines.push(...now.filter((text) => !shown.last.includes(text)).map((text) => `  ${at} ${text}`));
    if (now.length === 0 && shown.last.length > 0) lines.push(`  ${at} at rest`);
    shown.last = now;
  }
  // What the planner writes must be readable again.
  parseRecord(JSON.parse(JSON.stringify({ ...world.record, certificates: {} })), 'test');
  return lines.length > 0 ? lines : ['  nothing new'];
}

/** The transcript with the planner's present answers in place of the stored ones. */
export function replay(text, rules?) {
  let world: World;
  let shown: { last: string[]; heartbeats: Set<string> };
  const output = text.split('\n').flatMap((line) => {
    if (line.startsWith('  ')) return [];
    if (line === '' || line.startsWith('#')) return line;
    const { verb, subject, fields } = parse(line);
    if (verb === 'run') return [line, ...run(world, shown, subject, rules)];
    if (verb === 'cluster') [world, shown] = [new World(fields), { last: [], heartbeats: new Set() }];
    else COMMANDS[verb](world, subject, fields);
    return line;
  });
  return output.join('\n');
}
