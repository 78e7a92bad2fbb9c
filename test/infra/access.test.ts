import { Fn } from 'aws-cdk-lib';
import { Annotations, Match, Template } from 'aws-cdk-lib/assertions';
import { Topic } from 'aws-cdk-lib/aws-sns';
import { expect, test } from 'vitest';
import { declaredIn } from '../../lib/access/declaration.ts';
import { declareManaged, releaseManaged } from '../../lib/access/managed.ts';
import { authentication } from '../../lib/deploy/authentication.ts';
import { Simulation } from '../simulation/simulation.ts';
import { deployFunction } from './deploy-function.ts';
import { dependenciesOf, idsOf, stackWith } from './synth.ts';

function withClients(props, clients) {
  const stack = stackWith(props);
  const cluster = stack.node.findChild('Etcd0');
  for (const [name, options] of Object.entries(clients)) cluster.addClient(name, options);
  const warnings = () =>
    Annotations.fromStack(stack)
      .findWarning('*', Match.stringLikeRegexp('etcd-warden:'))
      .map(({ entry }) => entry.data);
  return { stack, cluster, warnings };
}

test('authentication goes on after every client has its user, and before what waits for the cluster', () => {
  const clients = { api: { prefixes: ['/registry/'] }, plain: {}, root: {} };
  const { stack, cluster, warnings } = withClients({ etcdVersion: '3.5.33', authentication: true }, clients);
  new Topic(stack, 'Consumer').node.addDependency(cluster.ready);
  const template = Template.fromStack(stack).toJSON();
  const [id] = idsOf(template, 'Custom::EtcdWardenAuthentication');
  const before = ['Client', 'HealthGate'].flatMap((type) => idsOf(template, `Custom::EtcdWarden${type}`));
  expect(before).toHaveLength(4);
  expect(dependenciesOf(template, id)).toEqual(expect.arrayContaining(before));
  expect(dependenciesOf(template, idsOf(template, 'AWS::SNS::Topic').at(-1))).toContain(id);
  expect(warnings()).toEqual([expect.stringMatching(/Client plain has no prefixes/)]);
});

test('synth warns of what confines nothing or hampers Kubernetes, and refuses a bad declaration', () => {
  const props = { etcdVersion: '3.5.31', maintenance: { keepHistorySeconds: 0 } };
  const { cluster, warnings } = withClients(props, { api: { prefixes: ['/registry/'] }, plain: {} });
  for (const [name, options, message] of [
    ['root', { readOnly: true }, /root .* cannot be confined/],
    ['a', { prefixes: [] }, /option of a is not valid at prefixes: give at least one prefix/],
    ['a', { prefixes: ['/a/', ''] }, /prefixes\.1: a prefix cannot be empty/],
    ['a', { prefixes: '/a/' }, /it should be a list of prefixes/],
    ['a', { prefixes: Fn.split(',', cluster.hostname) }, /the list must be a literal/],
    ['a', { prefixes: ['/a/'], readOnly: 'no' }, /at readOnly/],
  ])
    expect(() => cluster.addClient(name, options)).toThrow(message);
  expect(warnings()).toEqual([
    expect.stringMatching(/client api confines nothing yet/),
    expect.stringMatching(/etcd 3\.5\.31, a confined client can watch.*Upgrade to etcd 3\.5\.33/),
    expect.stringMatching(/etcd 3\.5\.31 refuses Status.*3\.5\.33 allows it.*own compaction is off/),
  ]);
});

test.each([
  { wasOn: false, rollingBack: true, lost: 0, Status: 'SUCCESS', isOn: false },
  { wasOn: false, rollingBack: false, lost: 0, Status: 'SUCCESS', isOn: true },
  { wasOn: true, rollingBack: true, lost: 0, Status: 'SUCCESS', isOn: true },
  { wasOn: false, rollingBack: true, lost: 1, Status: 'SUCCESS', isOn: false },
  { wasOn: false, rollingBack: true, lost: Infinity, Status: 'FAILED', isOn: false },
  { wasOn: true, rollingBack: true, lost: Infinity, Status: 'FAILED', isOn: true },
])('only the rollback of the deploy that turned authentication on turns it off: %o', async (given) => {
  let [enabled, tries] = [given.wasOn, 0];
  const askAccess = async ({ action }) => {
    const before = enabled;
    if (action !== 'auth-status') enabled = action === 'auth-enable';
    if (action === 'auth-enable' && tries++ < given.lost) throw new Error('the reply was lost');
    return { auth: { enabled }, changed: enabled !== before };
  };
  const sim = new Simulation();
  const { Status, PhysicalResourceId: id } = await deployFunction(sim, { askAccess }).ask('authentication', 'Create');
  expect([Status, enabled]).toEqual([given.Status, true]);
  await authentication(
    sim.settings,
    { askAccess, isRollingBack: async () => given.rollingBack },
    { type: 'Delete', id },
  );
  expect(enabled).toBe(given.isOn);
});

test('a deploy does not give a confined client a name that is root already', async () => {
  const askAccess = async () => ({ auth: { handMade: [{ user: 'api', root: true }] } });
  const { ask } = deployFunction(new Simulation(), { askAccess, runErrand: async () => undefined });
  const client = { name: 'api', secret: 'arn', days: '365' };
  expect((await ask('client', 'Create', { ...client, readOnly: 'true' })).Reason).toMatch(/api with the root role/);
  expect(await ask('client', 'Create', { ...client, readOnly: 'false' })).toMatchObject({ Status: 'SUCCESS' });
});

test("a deploy declares, the schedule only makes up for a lost item, and only a client's removal withdraws", async () => {
  const items = [];
  const declarations = { read: async () => declaredIn(items), write: async (item) => items.push(item) };
  const client = (...prefixes) => ({ name: 'api', secret: 'arn', ...(prefixes.length > 0 && { prefixes }) });
  const stored = () => [items.at(-1).scope?.prefixes, items.at(-1).secret];
  await declareManaged(declarations, { client: client('/a/'), deployed: false });
  expect(stored()).toEqual([['/a/'], 'arn']);
  await declareManaged(declarations, { client: client('/a/b/'), deployed: true });
  await declareManaged(declarations, { client: client('/a/'), deployed: false });
  await declareManaged(declarations, { client: client(), deployed: false });
  expect(stored()).toEqual([['/a/b/'], 'arn']);
  await declareManaged(declarations, { client: client(), deployed: true });
  await releaseManaged(declarations, { client: client() }, true);
  expect(stored()).toEqual([['/a/b/'], undefined]);

  await declareManaged(declarations, { client: client('/c/'), deployed: true });
  await releaseManaged(declarations, { client: client('/c/') }, true);
  await declareManaged(declarations, { client: client('/c/'), deployed: false });
  expect(stored()).toEqual([undefined, undefined]);
});

const declaring = (prefix, secret?) => ({ scope: prefix && { prefixes: [prefix], readOnly: false }, secret });

test.each([
  ['a new addClient of a name from certs', 'Create', declaring('/a/'), declaring('/a/')],
  ['a new addClient of a withdrawn name', 'Create', declaring(undefined), declaring(undefined)],
  ['a new addClient of a new name', 'Create', undefined, declaring('/b/')],
  ['a moved addClient', 'Create', declaring('/a/', 'old'), declaring('/a/', 'old')],
  ['a new logical ID on the same secret', 'Create', declaring('/a/', 'arn'), declaring('/a/', 'arn')],
  ['the first prefixes of an addClient', 'Update', declaring('/a/'), declaring('/a/')],
])('the rollback of %s', async (_, type, before, after) => {
  const items = before ? [{ kind: 'client', name: 'api', ...before }] : [];
  const declarations = { read: async () => declaredIn(items), write: async (item) => items.push(item) };
  const { ask, state } = deployFunction(new Simulation(), {
    askAccess: async () => ({ auth: { handMade: [] } }),
    runErrand: (errand) =>
      errand.action === 'renew'
        ? declareManaged(declarations, errand)
        : releaseManaged(declarations, errand, before?.secret !== 'arn'),
  });
  const plain = { name: 'api', secret: 'arn', days: '365' };
  const confined = { ...plain, prefixes: ['/b/'] };
  // A request may be tried twice.
  for (const _try of [1, 2]) await ask('client', type, confined, plain);
  expect(items.at(-1)).toMatchObject(declaring('/b/', 'arn'));
  Object.assign(state, { updating: true, rollingBack: true });
  await (type === 'Create' ? ask('client', 'Delete', confined) : ask('client', 'Update', plain, confined));
  expect(items.at(-1)).toEqual({ kind: 'client', name: 'api', ...after });
});
