import { createReadStream } from 'node:fs';
import { isFolderUrl, withCopiedState } from '../admin/from-copy.ts';
import { Catalog } from '../backup/catalog.ts';
import { download, inOrder } from '../backup/objects.ts';
import { withForeignFile } from '../backup/snapshots/foreign.ts';
import { publishSnapshot } from '../backup/snapshots/snapshot.ts';
import { contentsOfFile } from '../backup/snapshots/snapshot-file.ts';
import { ofGeneration } from '../cluster/model/backup.ts';
import { describeTooNew, minorNeededBy } from '../cluster/model/data-versions.ts';
import { IMPORTED } from '../cluster/model/generation.ts';
import { areUnrelated, headOf } from '../cluster/model/lineage.ts';
import type { Settings } from '../cluster/model/settings.ts';
import { messageOf } from '../common/parse.ts';
import type { Clock } from '../common/runtime.ts';
import type { DeployPorts } from './ports.ts';
import type { JanitorProperties } from './resources.ts';

const COPIERS = 8;

/**
 * A stack that is deployed again has a new bucket. Without the traces in the old one it could start empty, so
 * they are copied, with the newest two backups and the log after them. The old bucket is left as it is.
 */
export async function inherit({ cluster }: Settings, ports: DeployPorts, former: string): Promise<void> {
  const { catalog, log } = ports;
  const old = new Catalog(ports.bucket(former), cluster, ports.random);
  const copy = async (key: string): Promise<void> => {
    const chunks = await download(old.objects, key);
    if (chunks) await catalog.objects.upload(key, chunks);
  };
  try {
    const [floors = [], notes = [], releases = []] = await Promise.all(
      (['floors', 'generations', 'etcd'] as const).map((folder) => old.objects.list(old.keyIn(folder))),
    );
    const known = await old.notes();
    // Another cluster's folder may have been copied in. Volumes that were kept say which generations are this one's.
    const [tagged] = (await ports.cloud.volumes({}))
      .flatMap(({ generation }) => generation ?? [])
      .toSorted((a, b) => b.number - a.number);
    const head = headOf(known.filter((note) => !tagged || !areUnrelated(known, tagged, note))) ?? headOf(known);
    const good = (await old.backups(head)).filter(({ damage, foreign }) => !damage && !foreign);
    const backups = good[0] ? ofGeneration(good, good[0].generation).slice(0, 2) : [];
    const base = backups.at(-1);
    const segments = base ? await old.segments(base.generation.token, base.revision + 1) : [];
    // A manifest or a note makes the bucket count as furnished, so all else is there before them.
    for (const { id } of backups) await copy(old.snapshotKey(id));
    // A volume names the release that runs on it, and that may be an earlier one.
    for (const { key } of releases) await copy(key);
    await Array.fromAsync(inOrder([...floors, ...segments], ({ key }) => copy(key), COPIERS));
    for (const { id } of backups) await copy(old.manifestKey(id));
    // With another cluster's notes beside them, nothing in the new bucket would say which are this one's.
    const foreign = known.filter((note) => head && areUnrelated(known, head, note)).map((note) => old.noteKey(note));
    for (const { key } of notes) if (!foreign.includes(key)) await copy(key);
    if (base) log.info(`Copied the newest backups from bucket ${former}.`);
  } catch (error) {
    throw new Error(
      `Bucket ${former} holds this cluster's earlier backups, and they could not be copied: ${messageOf(error)}. ` +
        'To go on using that bucket, set it as backup.bucket. To start without them, delete it',
    );
  }
}

/**
 * Publishes the file as the backup of a generation that never ran. The controller then finds a cluster that has
 * lost its volumes, and reseeds it: at no time is there an empty one for a client to write to.
 */
export async function plantSeed(
  settings: Settings,
  ports: DeployPorts,
  { Url, BareDb }: NonNullable<JanitorProperties['Seed']>,
): Promise<void> {
  const { catalog, cloud, clock, log } = ports;
  const [generations, volumes] = await Promise.all([catalog.generations(), cloud.volumes({})]);
  if (generations.length > 0 || volumes.some(({ generation }) => generation && generation.clusterId !== IMPORTED)) {
    log.warn('The initial seed is not used: the cluster has data already.');
    return;
  }
  if (!isFolderUrl(Url))
    return withForeignFile(ports, { from: Url, name: Url, bare: BareDb }, async (path) => {
      await checkReadable(settings, path);
      await publishSeed(catalog, clock, path);
    });
  await withCopiedState(settings, ports, { from: Url }, async (path, { backup, revision, asOf, highest, notes }) => {
    await checkReadable(settings, path);
    await catalog.addFloor(highest);
    await publishSeed(catalog, clock, path);
    log.info(`The initial seed is backup ${backup.id} in ${Url}, brought to revision ${revision} (${asOf}).`);
    for (const note of notes) log.warn(`${note}.`);
  });
}

async function checkReadable({ etcd }: Settings, path: string): Promise<void> {
  const needs = etcd && minorNeededBy((await contentsOfFile(path)).versions, etcd.version);
  if (needs) throw new Error(`initialSeed cannot be used: ${describeTooNew(needs, etcd.version)}`);
}

/** The file is a plain snapshot. */
export async function publishSeed(catalog: Catalog, clock: Clock, path: string): Promise<void> {
  // The token is fixed, so that volumes which a failed deploy has tagged with it belong to this seed too.
  const generation = { number: 1, token: 'seed', clusterId: IMPORTED, founderId: IMPORTED };
  await publishSnapshot(catalog, clock, { generation, reason: 'initial seed' }, createReadStream(path));
}
