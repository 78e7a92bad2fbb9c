import { buffer } from 'node:stream/consumers';
import { download } from '../backup/objects.ts';
import { messageOf } from '../cluster/parse.ts';
import type { Settings } from '../cluster/settings.ts';
import { requireHash } from '../stack/download.ts';
import { inherit, plantSeed } from './inheritance.ts';
import type { Change, DeployPorts, Progress } from './ports.ts';
import type { JanitorProperties } from './resources.ts';

const S3 = 's3://';

/** Created before the group and deleted after it: it readies what the instances need, and clears what they leave. */
export async function janitor(
  settings: Settings,
  ports: DeployPorts,
  change: Change<JanitorProperties>,
): Promise<Progress> {
  const { type, properties, before } = change;
  if (type === 'Delete') return cleanUp(settings, ports, change);

  const objection = before && objectionTo(before, properties);
  if (objection && !(await ports.isRollingBack(change.stackId))) throw new Error(objection);
  if (properties.Mirror) await mirror(ports, properties.Mirror);
  const former = (await ports.authoritySecret.adopt()) ?? properties.FormerBucket;
  // A new stack that is given a bucket with backups in it is meant to use those.
  const furnished = type === 'Create' && (await ports.catalog.generations()).length > 0;
  if (former !== settings.bucket && !furnished) await inherit(settings, ports, former);
  if (type === 'Create' && properties.Seed) await plantSeed(ports, properties.Seed);
  return {};
}

/** The controller judges a change of the version, since only it knows what the members run. */
function objectionTo(before: JanitorProperties, after: JanitorProperties): string | undefined {
  // Without `Arch`, the stack is of a release whose volumes do not say what they ran, and which rolled nothing in place.
  const [from, to] = [before, after].map(({ EtcdVersion }) => EtcdVersion.split('.', 2).join('.'));
  if (!before.Arch && from !== to) {
    return `etcd cannot go from ${before.EtcdVersion} to ${after.EtcdVersion} in the deploy that upgrades etcd-warden. Deploy that with etcdVersion ${before.EtcdVersion} first`;
  }
  // A member that moves to a new instance takes its release along, and needs an archive of it that runs there.
  const own = [before, after].some(({ Mirror }) => Mirror?.Url.startsWith(S3));
  if (before.Arch && before.Arch !== after.Arch && (own || before.EtcdVersion !== after.EtcdVersion)) {
    return `The instances can go from ${before.Arch} to ${after.Arch} only on a pinned etcdVersion that does not change in the same deploy`;
  }
  const dropped = before.Network.filter((id) => !after.Network.includes(id));
  if (dropped.length === 0) return undefined;
  return `The seats' network interfaces cannot leave ${dropped.join(', ')}. Deploy a second cluster, with initialSeed set to a backup of this one`;
}

/** Earlier archives stay, since members run them until a rollout has reached them. */
async function mirror(
  ports: DeployPorts,
  { Url: url, Sha256: sha256 }: NonNullable<JanitorProperties['Mirror']>,
): Promise<void> {
  const { objects } = ports.catalog;
  const key = ports.catalog.releaseKey(sha256);
  if ((await objects.sizeOf(key)) !== undefined) return;
  const own = url.startsWith(S3);
  const archive = await (own ? readOwn(ports, url, sha256) : ports.download({ url, sha256 })).catch(
    (error: unknown) => {
      throw new Error(
        `etcd could not be mirrored: ${messageOf(error)}${own ? '' : '. To bring your own, set etcdArchive'}`,
      );
    },
  );
  await objects.put(key, archive);
}

async function readOwn({ bucket }: DeployPorts, url: string, sha256: string): Promise<Buffer> {
  const [name = '', ...path] = url.slice(S3.length).split('/');
  const chunks = await download(bucket(name), path.join('/'));
  if (!chunks) throw new Error(`there is no ${url}`);
  return requireHash(await buffer(chunks), { url, sha256 });
}

/** The seats' network interfaces would keep the security group and the subnets from being deleted. */
async function cleanUp(
  { timers }: Settings,
  ports: DeployPorts,
  { properties, startedAt, stackId }: Change<JanitorProperties>,
): Promise<Progress> {
  const { cloud, clock, authoritySecret } = ports;
  let obstacle: string;
  try {
    // A deploy that failed may have found the data there, and has no right to it.
    const destroys = properties.DestroyData && !(await ports.isRollingBack(stackId));
    const [group, interfaces, volumes] = await Promise.all([
      cloud.group(),
      cloud.interfaces({}),
      destroys ? cloud.volumes({}) : [],
    ]);
    // A copy that someone made of a volume has the cluster's tags, but is not the cluster's to delete.
    const parts = [...interfaces, ...volumes.filter(({ owner, state }) => owner && state !== 'deleted')];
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
  if (clock.now() - startedAt < timers.deployPatience) return 'again';
  throw new Error(`The cluster could not be cleared away: ${obstacle}`);
}
