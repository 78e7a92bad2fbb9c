import { Editor } from './editor.ts';
import { withTree } from './file.ts';
import type { Entry } from './pages.ts';

/** What a database says of the versions of etcd that may open it. */
export interface Stamps {
  /** The bucket of that name: the cluster's version, and any downgrade. */
  readonly cluster: readonly Entry[];
  /** The entry in the bucket `meta`, from etcd 3.6. */
  readonly storage: readonly Entry[];
}

const isStorageVersion = ({ key }: Entry): boolean => key.toString() === 'storageVersion';

export function readStamps(path: string): Promise<Stamps> {
  return withTree(path, 'r', async (tree) => ({
    cluster: await Array.fromAsync(tree.entries('cluster')),
    storage: (await Array.fromAsync(tree.entries('meta'))).filter(isStorageVersion),
  }));
}

/** It converts nothing. Among the storage versions that `readContents` accepts, etcd's own migration changes no more. */
export function writeStamps(path: string, { cluster, storage }: Stamps): Promise<void> {
  return withTree(path, 'r+', async (tree, descriptor) => {
    const others = (await Array.fromAsync(tree.entries('meta'))).filter((entry) => !isStorageVersion(entry));
    const meta = [...others, ...storage].sort((a, b) => a.key.compare(b.key));
    const editor = new Editor(tree, descriptor);
    for (const [bucket, entries] of Object.entries({ cluster, meta })) {
      const writer = editor.replace(bucket);
      for (const entry of entries) writer.add(entry);
    }
    editor.commit();
  });
}

/** etcdutl keeps a downgrade that was enabled when the snapshot was taken, and etcd would then let no member join. */
export async function dropDowngrade(path: string): Promise<void> {
  const stamps = await readStamps(path);
  const cluster = stamps.cluster.filter(({ key }) => key.toString() !== 'downgrade');
  if (cluster.length < stamps.cluster.length) await writeStamps(path, { ...stamps, cluster });
}
