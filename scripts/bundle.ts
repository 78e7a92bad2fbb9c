import { createHash } from 'node:crypto';
import { cpSync, existsSync, globSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { build, type PluginBuild } from 'esbuild';
import { COMMAND_FILE } from '../lib/host/layout.ts';
import { BUNDLES, packageRoot } from '../lib/stack/bundles.ts';

// Builds dist/bundles, unless it was built from these very sources.

const root = packageRoot();
const target = join(root, 'dist', 'bundles');
const stampFile = join(target, 'sources.sha256');

const hash = createHash('sha256');
const sources = globSync(['functions/**/*.ts', 'lib/**/*.ts', 'scripts/bundle.ts', 'package-lock.json'], { cwd: root });
for (const file of sources.toSorted()) {
  if (!/^lib\/(sandbox|cli)\//.test(file)) hash.update(file).update(readFileSync(join(root, file)));
}
const stamp = hash.digest('hex');

if (!existsSync(stampFile) || readFileSync(stampFile, 'utf8') !== stamp) {
  const draft = `${target}-${process.pid}`;
  for (const [name, entry] of Object.entries(BUNDLES)) await bundle(join(root, entry), join(draft, name));
  await addCommands(join(draft, 'agent'));
  writeFileSync(join(draft, 'sources.sha256'), stamp);
  rmSync(target, { recursive: true, force: true });
  renameSync(draft, target);
}

async function bundle(entry: string, folder: string): Promise<void> {
  // etcd3 loads ../proto/rpc.proto relative to its own code, so the code sits one folder down.
  await compile(entry, join(folder, 'code', 'bundle.js'));
  cpSync(join(root, 'node_modules', 'etcd3', 'proto'), join(folder, 'proto'), { recursive: true });
  writeFileSync(join(folder, 'index.js'), "module.exports = require('./code/bundle.js');\n");
  writeFileSync(join(folder, 'package.json'), '{ "type": "commonjs" }\n');
}

/** The start guard runs before every start of etcd, so the commands load the agent's far larger code only on demand. */
async function addCommands(folder: string): Promise<void> {
  await compile(join(root, 'lib/host/commands.ts'), join(folder, 'code', 'commands.js'));
  const call = "require('./code/commands.js').runCommand(process.argv.slice(2), () => require('./index.js'))";
  writeFileSync(join(folder, COMMAND_FILE), `if (require.main === module) ${call};\n`);
}

async function compile(entry: string, outfile: string): Promise<void> {
  await build({
    entryPoints: [entry],
    outfile,
    bundle: true,
    platform: 'node',
    target: 'node24',
    format: 'cjs',
    mainFields: ['module', 'main'],
    minifyWhitespace: true,
    minifySyntax: true,
    lineLimit: 200,
    legalComments: 'linked',
    logLevel: 'warning',
    plugins: [{ name: 'literal-keys', setup: spellOutSchemaKeys }],
  });
}

/**
 * The AWS SDK's schemas write their keys as `[constant]:`. esbuild takes a computed key for a side effect, and would
 * keep the shapes of every call of EC2's, which each cold start then compiles. With literal keys it drops the unused.
 */
function spellOutSchemaKeys(plugin: PluginBuild): void {
  plugin.onLoad({ filter: /@aws-sdk[\\/].*[\\/]schemas_\d+\.js$/ }, ({ path }) => {
    const source = readFileSync(path, 'utf8');
    const constants = [...source.matchAll(/^const (_\w+) = ("\w+");$/gm)];
    const literals = new Map(constants.map(([, name, literal]) => [name, literal]));
    const spell = (key: string, name: string): string => (literals.has(name) ? `${literals.get(name)}:` : key);
    return { contents: source.replace(/(?<=[{,]\s*)\[(_\w+)\]:/g, spell) };
  });
}
