import { execFile } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { packageRoot } from '../../../lib/stack/bundles.ts';

// A user's shell. It installs from the npm registry and PyPI.

const OF_THIS_RUN = /^(npm_(package|lifecycle|config_local)|INIT_CWD|NODE_ENV|AWS_|CDK_)/;

/** Nothing of the checkout is on the path, npm knows nothing of the script that runs this test, and AWS is unknown. */
export const ENV = {
  ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !OF_THIS_RUN.test(name))),
  ...{ AWS_EC2_METADATA_DISABLED: 'true', AWS_CONFIG_FILE: '/dev/null', AWS_SHARED_CREDENTIALS_FILE: '/dev/null' },
  ...{ CDK_DISABLE_CLI_TELEMETRY: 'true', CDK_DISABLE_VERSION_CHECK: 'true' },
  // The CDK's own validator takes seconds to load, and has a test of its own. Python compiles what it imports.
  ...{ CDK_VALIDATION: 'false', PIP_NO_COMPILE: 'false' },
  PATH: process.env.PATH.split(':')
    .filter((folder) => !folder.includes('node_modules'))
    .join(':'),
};

/** The variable that makes `node` this one. */
export const withNode = (node) => ({ PATH: `${dirname(node)}:${ENV.PATH}` });

/** Resolves with what the script printed. A failure has all of its output, since tsc and jest explain on stdout. */
export async function sh(cwd, script, env = {}) {
  const options = { cwd, env: { ...ENV, ...env }, maxBuffer: 1 << 26 };
  const { stdout } = await promisify(execFile)('sh', ['-ec', script], options).catch((error) => {
    throw Object.assign(error, { message: error.message + error.stdout });
  });
  return stdout;
}

export function folderWith(folder, files = {}) {
  mkdirSync(folder, { recursive: true });
  for (const [name, value] of Object.entries(files)) writeFileSync(join(folder, name), JSON.stringify(value));
  return folder;
}

/** The working tree's files, as a repository of their own with nothing built. */
export async function checkOut(source) {
  const files = await sh(packageRoot(), 'git ls-files --cached --others --exclude-standard');
  for (const file of files.trim().split('\n'))
    if (existsSync(join(packageRoot(), file))) cpSync(join(packageRoot(), file), join(source, file));
  await sh(source, 'git init -q; git add .; git -c user.name=test -c user.email=test@localhost commit -qm All');
  return source;
}

export async function installNode(folder, major) {
  folderWith(folder, { 'package.json': { private: true, allowScripts: { node: true } } });
  await sh(folder, `npm install node@${major}`);
  return join(folder, 'node_modules/.bin/node');
}
