import { cpSync, globSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { packageRoot } from '../../../lib/stack/bundles.ts';
import { checkOut, folderWith, installNode, sh } from './shell.ts';

const { peerDependencies } = JSON.parse(readFileSync(join(packageRoot(), 'package.json'), 'utf8'));
const OLDEST_CDK = peerDependencies['aws-cdk-lib'].replace('^', '');
const OLDEST_CONSTRUCTS = peerDependencies.constructs.replace('^', '');
const PROGRAMS = join(import.meta.dirname, 'programs');

/** The checkout's CDK CLI. */
export const CDK = `"${process.execPath}" "${join(packageRoot(), 'node_modules/aws-cdk/bin/cdk')}" --no-notices`;

/** Builds the package once, and installs it into three projects under `root`. */
export async function setUp(root) {
  const source = await checkOut(join(root, 'source'));
  // The install from git covers a build with fresh dependencies, so this one borrows the checkout's.
  symlinkSync(join(packageRoot(), 'node_modules'), join(source, 'node_modules'));
  const built = sh(source, 'npm run package').then(() => ({
    tarball: globSync(join(source, 'dist/packages/js/*.tgz'))[0],
    wheel: globSync(join(source, 'dist/packages/python/*.whl'))[0],
  }));
  const work = [
    typescriptProject(join(root, 'typescript/my-etcd'), built),
    pythonProject(join(root, 'python/my-etcd'), built),
    olderProject(join(root, 'older'), source),
    installNode(join(root, 'node20'), 20),
    installNode(join(root, 'node22'), 22),
  ];
  // Nothing may still write when a failure has the folder removed.
  await Promise.allSettled([built, ...work]);
  const [{ typescript, added }, python, older, node20, node22] = await Promise.all(work);
  return { source, typescript, added, python, older, nodes: { 20: node20, 22: node22, 24: process.execPath } };
}

const init = (folder, language) =>
  sh(folderWith(folder), `${CDK} init app --language ${language} --lib-version ${OLDEST_CDK}`);

/** As docs/examples/README.md says, from the tarball. npm lists bundled dependencies too. */
async function typescriptProject(typescript, built) {
  await init(typescript, 'typescript');
  await sh(typescript, `npm install aws-cdk-lib@${OLDEST_CDK} constructs@${OLDEST_CONSTRUCTS}`);
  const installed = async () => (await sh(typescript, 'npm ls --all --parseable')).trim().split('\n');
  const before = await installed();
  await sh(typescript, `npm install "${(await built).tarball}"`);
  await sh(typescript, 'cp -r node_modules/etcd-warden/docs/examples/typescript/. .');
  cpSync(PROGRAMS, join(typescript, 'programs'), { recursive: true });
  return { typescript, added: (await installed()).filter((path) => !before.includes(path)) };
}

async function pythonProject(folder, built) {
  await init(folder, 'python');
  const oldest = `aws-cdk-lib==${OLDEST_CDK} constructs==${OLDEST_CONSTRUCTS}`;
  await sh(folder, `.venv/bin/pip install ${oldest} "${(await built).wheel}"`);
  cpSync(join(packageRoot(), 'docs/examples/python'), folder, { recursive: true });
  cpSync(PROGRAMS, join(folder, 'programs'), { recursive: true });
  return folder;
}

/** The tools that `cdk init` set up before TypeScript 7, with the newest CDK and the package from a git URL. */
async function olderProject(folder, source) {
  folderWith(folder, {
    'package.json': { private: true, jest: { preset: 'ts-jest', roots: ['test'] } },
    'tsconfig.json': {
      compilerOptions: { target: 'es2020', module: 'commonjs', moduleResolution: 'node10', strict: true },
    },
  });
  const tools = 'typescript@5 ts-node@10 jest@29 ts-jest@29 @types/jest@29 @types/node@20';
  await sh(folder, `npm install ${tools} aws-cdk-lib constructs "git+file://${source}"`);
  await sh(folder, 'cp -r node_modules/etcd-warden/docs/examples/typescript/. .');
  cpSync(PROGRAMS, join(folder, 'programs'), { recursive: true });
  return folder;
}
