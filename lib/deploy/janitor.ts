import { partIdsOf } from '../cluster/model/record.ts';
import type { Settings } from '../cluster/model/settings.ts';
import { minorOf } from '../cluster/model/software.ts';
import { messageOf } from '../common/parse.ts';
import { TAGS } from '../stack/wiring.ts';
import { checkFlags } from './flags.ts';
import { inherit, plantSeed } from './inheritance.ts';
import { isOwnArchive, mirror } from './mirror.ts';
import { checkPlacement } from './placement.ts';
import type { Change, DeployPorts, Progress } from './ports.ts';
import type { JanitorProperties } from './resources.ts';
import { finishRetained } from './retained.ts';

/** Created before the group and deleted after it: it readies what the instances need, and clears what they leave. */
export async function janitor(
  settings: Settings,
  ports: DeployPorts,
  change: Change<JanitorProperties>,
): Promise<Progress> {
  const { type, properties, before } = change;
  if (type === 'Delete') return cleanUp(settings, ports, change);

  const objection = before && (objectionTo(before, properties) ?? (await strandedRelease(ports, before, properties)));
  if (objection && !(await ports.isRollingBack(change.stackId))) throw new Error(objection);
  await checkPlacement(ports, change);
  await checkFlags(ports, change);
  await mirror(ports, change);
  const noted = await adoptSecret(ports, change);
  await inheritRevocations(ports, change);
  const former = noted ?? properties.FormerBucket;
  // A new stack that is given a bucket with backups in it is meant to use those.
  const furnished = type === 'Create' && (await ports.catalog.generations()).length > 0;
  if (former !== settings.bucket && !furnished) {
    const owner = await ports.ownerOfBucket(former, change.stackId);
    if (owner === 'us') await inherit(settings, ports, former);
    else if (owner === 'another' && noted) throw new Error(describeForeign(settings, former));
    // Anyone can work out the first release's name, and create a bucket under it.
    else if (owner === 'another') ports.log.warn(`Bucket ${former} belongs to another account, and is ignored.`);
  }
  if (type === 'Create' && properties.Seed) await plantSeed(settings, ports, properties.Seed);
  return {};
}

/** A new bucket without them would let every revoked certificate in again. */
async function inheritRevocations(ports: DeployPorts, { stackId }: Change<JanitorProperties>): Promise<void> {
  try {
    await ports.fetchRevocations();
  } catch (error) {
    const lack = `The revoked certificates could not be carried over: ${messageOf(error)}`;
    if (!(await ports.isRollingBack(stackId))) throw new Error(lack);
    ports.log.warn(`${lack}. The certificates function tries again each minute.`);
  }
}

/** It may be the user's own bucket in another account, with the only backups, so the deploy cannot just go on. */
function describeForeign({ authoritySecret }: Settings, bucket: string): string {
  return (
    `This cluster last used bucket ${bucket}, which belongs to another account. If it has your backups, set it as ` +
    `backup.bucket. To start without them, remove the tag ${TAGS.bucket} from secret ${authoritySecret}`
  );
}

/** The controller judges a change of the version, since only it knows what the members run. */
function objectionTo(before: JanitorProperties, after: JanitorProperties): string | undefined {
  // Without `Arch`, the stack is of a release whose volumes do not say what they ran, and which rolled nothing in place.
  const [from, to] = [before, after].map(({ EtcdVersion }) => minorOf(EtcdVersion));
  if (!before.Arch && from !== to) {
    return `etcd cannot go from ${before.EtcdVersion} to ${after.EtcdVersion} in the deploy that upgrades etcd-warden. Deploy that with etcdVersion ${before.EtcdVersion} first`;
  }
  // A member that moves to a new instance takes its release along, and needs an archive of it that runs there.
  const own = [before, after].some(({ Mirror }) => Mirror && (isOwnArchive(Mirror) || Mirror.UsersHash));
  if (before.Arch && before.Arch !== after.Arch && (own || before.EtcdVersion !== after.EtcdVersion)) {
    return `The instances can go from ${before.Arch} to ${after.Arch} only on a pinned etcdVersion that does not change in the same deploy, with no etcdSha256 before or after it. Deploy that first, or keep an ${before.Arch} instanceType`;
  }
  const dropped = before.Network.filter((id) => !after.Network.includes(id));
  if (dropped.length === 0) return undefined;
  return `The seats' network interfaces cannot leave ${dropped.join(', ')}. Deploy a second cluster, with initialSeed set to a backup of this one`;
}

/** The members may run another release than the stack names, as while an older version is ignored. */
async function strandedRelease(
  { store }: DeployPorts,
  before: JanitorProperties,
  { Arch, Mirror, EtcdVersion }: JanitorProperties,
): Promise<string | undefined> {
  if (!before.Arch || !Arch || before.Arch === Arch) return undefined;
  const release = (await store.readRecord().catch(() => undefined))?.lineup?.base.release;
  if (!release || release.archives[Arch] === Mirror?.Sha256) return undefined;
  return `The instances cannot go from ${before.Arch} to ${Arch} until every member runs the pinned ${EtcdVersion}: the bucket would have no ${Arch} archive of the etcd ${release.version} that they run`;
}

/** Returns the bucket that the secret was last used with. Its tags are no reason to fail a deploy. */
async function adoptSecret(
  { authoritySecret, stackTags, log }: DeployPorts,
  { properties, stackId }: Change<JanitorProperties>,
): Promise<string | undefined> {
  const warn = (error: unknown): undefined => {
    log.warn(`The stack's tags may not reach the authorities' secret: ${messageOf(error)}`);
  };
  const tags = {
    ...(await stackTags(stackId).catch(warn)),
    ...Object.fromEntries(properties.TemplateTags.map(({ key, value }) => [key, value])),
  };
  const noted = await authoritySecret.adopt(tags);
  await authoritySecret.addTags(tags).catch(warn);
  return noted;
}

/** The seats' network interfaces would keep the security group and the subnets from being deleted. */
async function cleanUp(
  { timers }: Settings,
  ports: DeployPorts,
  { properties, startedAt, stackId }: Change<JanitorProperties>,
): Promise<Progress> {
  const { cloud, store, clock, authoritySecret } = ports;
  let obstacle: string;
  try {
    // A deploy that failed may have found the data there, and has no right to it.
    const destroys = properties.DestroyData && !(await ports.isRollingBack(stackId));
    // A record that cannot be read must not stop a teardown.
    const seats = Object.values((await store.readRecord().catch(() => undefined))?.seats ?? {});
    const [group, interfaces, volumes] = await Promise.all([
      cloud.group(),
      cloud.interfaces({ ids: partIdsOf(seats, 'network') }),
      destroys ? cloud.volumes({ ids: partIdsOf(seats, 'volume') }) : [],
    ]);
    // A copy that someone made of a volume has the cluster's tags, but is not the cluster's to delete.
    const parts = [...interfaces, ...volumes.filter(({ owner, state }) => owner && state !== 'deleted')];
    // The controller has been deleted by now, so nothing else would answer a hook.
    if (group.instances.length > 0 && group.desired === 0) await finishRetained(cloud);
    if (group.instances.length > 0) obstacle = 'the group still has instances';
    else if (parts.length > 0) {
      for (const part of parts.filter(({ attachment }) => !attachment)) {
        await cloud.perform({ kind: 'address' in part ? 'delete-interface' : 'delete-volume', id: part.id });
      }
      obstacle = `${parts.map(({ id }) => id).join(', ')} could not be deleted. Detach what is still attached`;
    } else {
      if (destroys) await authoritySecret.discard();
      return {};
    }
  } catch (error) {
    obstacle = messageOf(error);
  }
  if (clock.now() - startedAt < timers.deployTimeout) return 'again';
  throw new Error(`The cluster could not be cleared away: ${obstacle}`);
}
