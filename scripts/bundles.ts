import { createHash } from 'node:crypto';
import { cpSync, existsSync, globSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { build, type RolldownPluginOption } from 'rolldown';
import { COMMAND_FILE } from '../lib/host/layout.ts';
import { BUNDLES, packageRoot } from '../lib/stack/bundles.ts';

// The code that runs on AWS: the functions and the agent.

const root = packageRoot();
const target = join(root, 'dist', 'bundles');
const STAMP_FILE = 'sources.sha256';
const SOURCES = ['functions/**/*.ts', 'lib/**/*.ts', 'scripts/bundles.ts', 'package-lock.json'];

export function bundlesAreCurrent(): boolean {
  const file = join(target, STAMP_FILE);
  return existsSync(file) && readFileSync(file, 'utf8') === stampOfSources();
}

export async function buildBundles(plugins: RolldownPluginOption = []): Promise<void> {
  const stamp = stampOfSources();
  const draft = `${target}-${process.pid}`;
  for (const [name, entry] of Object.entries(BUNDLES)) await bundle(join(root, entry), join(draft, name), plugins);
  await addCommands(join(draft, 'agent'), plugins);
  writeFileSync(join(draft, STAMP_FILE), stamp);
  rmSync(target, { recursive: true, force: true });
  renameSync(draft, target);
}

function stampOfSources(): string {
  const hash = createHash('sha256');
  for (const file of globSync(SOURCES, { cwd: root }).toSorted()) {
    if (!/^lib\/(sandbox|cli)\//.test(file)) hash.update(file).update(readFileSync(join(root, file)));
  }
  return hash.digest('hex');
}

async function bundle(entry: string, folder: string, plugins: RolldownPluginOption): Promise<void> {
  // etcd3 loads ../proto/rpc.proto relative to its own code, so the code sits one folder down.
  await compile(entry, join(folder, 'code', 'bundle.js'), plugins);
  cpSync(join(root, 'node_modules', 'etcd3', 'proto'), join(folder, 'proto'), { recursive: true });
  writeFileSync(join(folder, 'index.js'), "module.exports = require('./code/bundle.js');\n");
  writeFileSync(join(folder, 'package.json'), '{ "type": "commonjs" }\n');
}

/** The start guard runs before every start of etcd, so the commands load the agent's far larger code only on demand. */
async function addCommands(folder: string, plugins: RolldownPluginOption): Promise<void> {
  await compile(join(root, 'lib/host/commands.ts'), join(folder, 'code', 'commands.js'), plugins);
  const call = "require('./code/commands.js').runCommand(process.argv.slice(2), () => require('./index.js'))";
  writeFileSync(join(folder, COMMAND_FILE), `if (require.main === module) ${call};\n`);
}

/** Rolldown drops the schemas of the EC2 calls that are never made, which every cold start would otherwise compile. */
async function compile(input: string, file: string, plugins: RolldownPluginOption): Promise<void> {
  await build({
    input,
    plugins,
    platform: 'node',
    resolve: { mainFields: ['module', 'main'] },
    // Names and lines are kept, so that a stack trace in the log can be read.
    output: {
      file,
      format: 'cjs',
      codeSplitting: false,
      minify: 'dce-only',
      comments: { legal: true, annotation: false, jsdoc: false },
    },
  });
}
