import { chmodSync, cpSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { build, type InputOptions } from 'rolldown';
import { dts } from 'rolldown-plugin-dts';
import { packageRoot } from '../../lib/stack/bundles.ts';
import { buildBundles } from '../bundles.ts';
import { dynaliteInMemory } from './dynalite.ts';
import { listLicenses } from './licenses.ts';

// Builds what the package ships. It has no dependencies but its peers, since jsii would copy each whole into the wheel.

const root = packageRoot();
const dist = join(root, 'dist');
const { name, version } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'));

const PEERS = /^(aws-cdk-lib|constructs)($|\/)/;
const COMMON: InputOptions = {
  cwd: root,
  platform: 'node',
  resolve: { mainFields: ['module', 'main'] },
  checks: { eval: false, bundlerTimings: false },
};

const licenses = listLicenses(root, join(dist, 'THIRD-PARTY-LICENSES.txt'));

for (const folder of ['infra', 'lib']) rmSync(join(dist, folder), { recursive: true, force: true });
await buildBundles(licenses);
await buildConstruct();
await buildDeclarations();
await buildCommand();

/** CommonJS serves `require`, `import`, jest and jsii with one copy of the classes. */
async function buildConstruct(): Promise<void> {
  // jsii's compiler marks each class in this way. Its runtime and the CDK's construct tree read the mark.
  const mark = `{ fqn: '${name}.' + name, version: '${version}' }`;
  await build({
    ...COMMON,
    input: 'infra/index.ts',
    external: PEERS,
    plugins: [licenses],
    transform: { target: 'node20' },
    output: {
      file: join(dist, 'infra/index.cjs'),
      format: 'cjs',
      esModule: true,
      footer: `for (const [name, type] of Object.entries(exports)) type[Symbol.for('jsii.rtti')] = ${mark};`,
    },
  });
}

/** One file that refers only to the peers. jsii, and TypeScript's `node10` resolution, know it as `.d.ts`. */
async function buildDeclarations(): Promise<void> {
  await build({
    ...COMMON,
    input: 'infra/index.ts',
    // No public type is made by zod, so that import is dropped.
    external: [PEERS, 'zod'],
    treeshake: { moduleSideEffects: false },
    plugins: dts({ cwd: root, dtsOnly: true, generator: 'tsgo' }),
    output: { dir: join(dist, 'infra') },
  });
  cpSync(join(dist, 'infra/index.d.ts'), join(dist, 'infra/index.d.cts'));
}

/** The sandbox finds its programs from lib/sandbox, so they keep their paths, and all shared code lies there. */
async function buildCommand(): Promise<void> {
  const programs = ['cli/main', 'sandbox/hosts/instance-process', 'sandbox/services/function-process'];
  await build({
    ...COMMON,
    input: Object.fromEntries(programs.map((path) => [path, `lib/${path}.ts`])),
    plugins: [dynaliteInMemory(), licenses],
    transform: { define: { __dirname: 'import.meta.dirname' } },
    output: {
      dir: join(dist, 'lib'),
      chunkFileNames: 'sandbox/[name]-[hash].js',
      // The modules run in the order of their imports: @peculiar/x509 needs reflect-metadata first.
      strictExecutionOrder: true,
      minify: 'dce-only',
      comments: { legal: true, annotation: false, jsdoc: false },
    },
  });
  // npm would do this at the install, but jsii's runtime runs the file as it unpacks it.
  chmodSync(join(dist, 'lib/cli/main.js'), 0o755);
  // etcd3 loads ../proto/rpc.proto relative to its own code.
  cpSync(join(root, 'node_modules/etcd3/proto'), join(dist, 'lib/proto'), { recursive: true });
}
