import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { LOOPBACK } from '../../lib/sandbox/http.ts';
import { packageRoot } from '../../lib/stack/bundles.ts';
import { outputOf, run } from '../support/cli.ts';
import { examplesIn } from './manual/commands.ts';

/** kubeadm refuses a loopback address. This one is reserved for examples, and is only written into the manifest. */
const NODE_ADDRESS = '192.0.2.10';
const guide = readFileSync(join(packageRoot(), 'docs/kubeadm.md'), 'utf8');
const steps = /^## 2\..*(?=^## 4\.)/ms.exec(guide)[0];

/**
 * Follows steps 2 and 3 of the guide in this folder, with a real kubeadm from PATH. Returns the etcd flags of the
 * manifest that it wrote.
 */
export async function followKubeadmGuide(cluster, folder) {
  const [certs, ...onNode] = examplesIn(steps).flat();
  const issued = join(folder, 'warden');
  const args = certs.split(' ').map((word) => (word === 'warden' ? issued : word));
  const printed = outputOf(await cluster.cli(...args.slice(1)));
  const [, endpoint] = /^--etcd-servers=(https:\/\/localhost:\d+)$/m.exec(printed);

  const fill = (text) =>
    text
      .replace(/\/etc\/kubernetes|\/run\/containerd/g, (path) => join(folder, path))
      .replaceAll('ETCD_ENDPOINT', endpoint)
      .replace('NODE_ADDRESS', NODE_ADDRESS)
      .replace('API_ENDPOINT', `${LOOPBACK}:6443`);
  writeFileSync(join(folder, 'kubeadm.yaml'), fill(/```yaml\n(.*?)```/s.exec(steps)[1]));
  // Any other command of kubeadm's would change this machine.
  const harmless =
    /^(kubeadm config validate |KUBEADM_INIT_DRYRUN_DIR=\. kubeadm init phase control-plane .* --dry-run$)/;
  expect(onNode.filter((line) => line.includes('kubeadm ') && !harmless.test(line))).toEqual([]);
  const env = { PATH: process.env.PATH, HOME: folder };
  const output = outputOf(await run('bash', ['-ec', ['cd "$0"', ...onNode.map(fill)].join('\n'), folder], env));
  expect(output).toMatch(/"etcdserver":"3\.\d+\.\d+"/);

  const flags = output.match(/(?<=- )--etcd-.*/g);
  const installed = printed.replaceAll(issued, fill('/etc/kubernetes/pki/warden'));
  expect(flags.toSorted()).toEqual(installed.trim().split('\n').toSorted());
  return flags;
}
