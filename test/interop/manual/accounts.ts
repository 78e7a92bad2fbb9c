import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { poll } from '../../../lib/sandbox/poll.ts';
import { packageRoot } from '../../../lib/stack/bundles.ts';
import { ApiServer } from '../kube-apiserver.ts';
import { SANDBOX_UP } from './reader.ts';

// What is done with each command that the manual shows. One that is not provided for here fails the test.

const PRODUCT = /^(etcd-warden |etcdctl |eval "\$\(etcd-warden |export \w+=\w+$|\. DIR\/env$)/;
const LEAVES_SANDBOX = /--endpoints|(--out|-o|--dir|save)[ =][/~]/;

/** These are typed as they stand, and must succeed. */
export const isPlain = (line) => PRODUCT.test(line) && !LEAVES_SANDBOX.test(line);

const inClone = { cwd: packageRoot() };
/** The sandbox has one bucket, which reads as a copy does. */
const fromOwnBucket = { fill: { COPY: 'ew-sandbox' } };
const thenResume = { after: 'etcd-warden resume' };
/** The other examples leave clients behind that have no access, and expect every key to be open. */
const amongOtherClients = {
  before: 'etcd-warden auth enable --force --confirm CLUSTER',
  after: 'etcd-warden auth disable --confirm CLUSTER',
};
/** The text names the command, and gives no arguments. */
const incomplete = { fails: /missing required argument|arguments are required|expects one argument/ };
/** A sandbox has no deploy that could name an earlier version. `minors/across/downgrade` runs it to the end. */
const notDeployed = { fill: { VERSION: '3.5.33' }, fails: /The stack names .* not 3\.5\.33/ };
/** The AWS CLI accepts it and makes its call, for which the sandbox has no answer. */
const notInSandbox = { fails: /An error occurred \(\w+\) when calling the/ };
/** A folder that cannot be used ends it once its options are accepted, before it starts a second sandbox. */
const secondSandbox = (fill?) => ({ fill, append: '--dir /dev/null/x', fails: /cannot be used as the sandbox's/ });

/**
 * These are typed too. `before` and `after` are lines or functions, `fill` has values for words in capitals, `until`
 * is the output at which it is interrupted, and `fails` is the error that it must end with.
 */
export const ARRANGED = {
  'npm run -s cli -- ARGS': { ...inClone, fill: { ARGS: 'status' } },
  'SIM_TRACE=200 npm run sim -- --seed 568 --count 1': inClone,
  'etcd-warden status --watch': { until: /healthy.*generation/ },
  'etcd-warden pause': thenResume,
  'etcd-warden pause --reason TEXT': thenResume,
  'etcd-warden replace SEAT --cancel': { before: 'etcd-warden pause && etcd-warden replace SEAT', ...thenResume },
  'etcd-warden replace --zone ZONE': {
    before: 'etcd-warden pause',
    after: 'etcd-warden replace --zone ZONE --cancel && etcd-warden resume',
  },
  // Other examples have issued certificates.
  'etcd-warden authorities retire --confirm CLUSTER': { append: '--force' },
  'etcd-warden skip-backup OPERATION': {
    fill: { OPERATION: 'removal-1' },
    fails: /No operation removal-1 is held up by a failed backup/,
  },
  'etcd-warden downgrade VERSION': notDeployed,
  'etcd-warden downgrade VERSION --confirm CLUSTER': notDeployed,
  'etcd-warden auth enable --confirm CLUSTER': amongOtherClients,
  'etcd-warden auth withdraw NAME': { before: 'etcd-warden certs NAME --prefix /NAME/' },
  'etcd-warden sandbox fault KIND': { fill: { KIND: 'kill-controller' } },
  'etcd-warden sandbox fault KIND SEAT': { fill: { KIND: 'kill-etcd' } },
  'etcd-warden sandbox fault KIND ZONE': { fill: { KIND: 'zone-up' } },
  'etcd-warden reseed --to-time "1m ago"': {
    before: (_, reader) =>
      poll('a backup that is a minute old', 120_000, async () =>
        (await reader.ask('backups')).backups.some(({ takenAt }) => Date.parse(takenAt) < Date.now() - 60_000),
      ),
  },
  'etcd-warden certs cilium --format cilium | kubectl apply -f -': {
    async before(shell) {
      const flags = readFileSync(join(shell.folder, 'pki/kube-apiserver.flags'), 'utf8');
      const api = await ApiServer.start(shell.folder, flags.trim().split('\n'));
      shell.env = { ...shell.env, KUBECONFIG: api.kubeconfig, KUBECACHEDIR: shell.folder };
    },
    after: 'kubectl get secret cilium-etcd-secrets --namespace kube-system',
  },
  'etcd-warden clients revoke NAME': { before: 'etcd-warden certs NAME' },
  'etcd-warden clients revoke carol': { before: 'etcd-warden certs carol --out carol' },
  'etcd-warden reseed --from s3://COPY/CLUSTER/': fromOwnBucket,
  'etcd-warden reseed --from s3://COPY/CLUSTER/ --copied-before TIME': fromOwnBucket,
  'etcd-warden reseed --from s3://COPY/CLUSTER/ --confirm CLUSTER': fromOwnBucket,
  'ETCDCTL_ENDPOINTS=URL etcdctl snapshot save old.db': {},
  'aws autoscaling describe-auto-scaling-groups': {},
  'aws ec2 terminate-instances --instance-ids INSTANCE_ID': {},
  'aws autoscaling delete-lifecycle-hook --auto-scaling-group-name etcd-warden-CLUSTER --lifecycle-hook-name etcd-warden-terminate':
    {},
  'aws autoscaling terminate-instance-in-auto-scaling-group --instance-id INSTANCE_ID --no-should-decrement-desired-capacity':
    {},

  'aws s3 sync s3://BUCKET/CLUSTER copy': {},

  'etcd-warden backup changes': incomplete,
  'etcd-warden backup get': incomplete,
  'etcd-warden backup diff': { fails: /required option '--prefix/ },
  'etcd-warden certs': incomplete,
  'etcd-warden clients forget': incomplete,
  'etcd-warden clients revoke': incomplete,
  'etcd-warden reseed --from s3://…': { fails: /An S3 URL is s3:\/\/BUCKET\/KEY/ },
  'etcdctl snapshot save': incomplete,
  'etcdctl member update': { fails: /member ID is not provided/ },
  'aws s3 sync': incomplete,
  'aws s3 cp': incomplete,

  'aws autoscaling describe-scaling-activities --auto-scaling-group-name etcd-warden-CLUSTER': notInSandbox,
  'aws ec2 describe-instance-type-offerings --location-type availability-zone --filters Name=instance-type,Values=m7g.medium':
    notInSandbox,
  'aws ssm start-session --target i-0123456789abcdef0': notInSandbox,
  'aws logs tail "$INSTANCE_LOGS" --follow --filter-pattern \'{ $.unit = "etcd" && $.level != "info" }\'': {
    before: 'export INSTANCE_LOGS=instances',
    ...notInSandbox,
  },

  'etcd-warden sandbox up': secondSandbox(),
  'etcd-warden sandbox up --from copy --to-revision REVISION': {
    before: 'aws s3 sync s3://BUCKET copy',
    ...secondSandbox(),
  },
  'etcd-warden sandbox up --size N': secondSandbox(),
  'etcd-warden sandbox up --spares N': secondSandbox(),
  'etcd-warden sandbox up --dir DIR': secondSandbox(),
  'etcd-warden sandbox up --recovery MODE': secondSandbox({ MODE: 'manual' }),
  'etcd-warden sandbox up --latency NAME=MS': secondSandbox({ NAME: 'boot', MS: '100' }),
};

/** By the test file that runs them. So is whatever is a line of `.ci/run`. */
export const RUN_BY = {
  'manual.test.ts': [SANDBOX_UP],
  'demo.test.ts': ['npm start', 'npm ci && npm start', 'etcd-warden sandbox demo'],
  'package.test.ts': [
    ...[
      'npm install',
      'npm pack',
      'cdk init',
      'npm run package',
      'npm run docs',
      'mkdir my-etcd && cd my-etcd',
      'cdk synth',
    ],
    ...['cdk init app --language typescript', 'npm install CLONE/etcd-warden-*.tgz'],
    'cp -r node_modules/etcd-warden/docs/examples/typescript/. .',
    ...['cdk init app --language python', '. .venv/bin/activate', 'pip install CLONE/dist/packages/python/*.whl'],
    'cp CLONE/docs/examples/python/app.py .',
  ],
  'kubernetes.test.ts': [
    'kubectl get --watch',
    'install -d -m 700 /etc/kubernetes/pki/warden',
    'install -m 600 warden/*.crt warden/*.key /etc/kubernetes/pki/warden',
    'curl -fsS --cacert warden/etcd-ca.crt --cert warden/apiserver-etcd-client.crt --key warden/apiserver-etcd-client.key ETCD_ENDPOINT/version',
    'kubeadm config validate --config kubeadm.yaml',
    'KUBEADM_INIT_DRYRUN_DIR=. kubeadm init phase control-plane apiserver --config kubeadm.yaml --dry-run',
    'grep -e --etcd- kube-apiserver.yaml',
  ],
};

/** By the reason. */
export const NOT_RUN = {
  'It runs this test.': ['.ci/run', 'npm ci && npm test'],
  'It needs an AWS account.': [
    'cdk bootstrap',
    'cdk deploy --tags',
    'cdk diff',
    'npx cdk bootstrap',
    'npx cdk diff',
    'npx cdk deploy',
    'npx cdk deploy -c clusterName=k8s -c etcdVersion=3.6.14',
    'npx cdk deploy -c clusterName=k8s -c etcdVersion=3.6.14 -c clientCidrs=10.0.0.0/16',
    'scripts/acceptance.sh',
  ],
  'It needs a kubelet and a container runtime.': ['kubeadm init --config kubeadm.yaml --upload-certs'],
  'It rewrites files of the checkout.': [
    'npx vitest run test/planner --update',
    'go get -tool go.etcd.io/etcd/{server,etcdctl,etcdutl}/v3@v3.7.4',
  ],
  'It is typed on an instance.': [
    'sudo journalctl -u etcd-warden-agent -f',
    'sudo less /var/log/cloud-init-output.log',
    "systemctl status 'etcd-warden-*'",
  ],
  'The text says what an instance runs by itself.': ['set -euo pipefail', 'e2fsck -p', 'networkctl reconfigure'],
  'It takes many minutes.': [
    'npm run bench',
    'npm run bench -- PART',
    'npm run chaos',
    'npm run chaos -- --seed 1 --minutes 30',
    'npm run sim',
    'npm run sim -- --seed 1 --count 2000 --jobs 2',
    'npm run bench:hosts',
    'npm run test:soak',
  ],
};
