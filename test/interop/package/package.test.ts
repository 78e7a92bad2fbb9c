import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, globSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { poll } from '../../../lib/sandbox/poll.ts';
import { CDK, setUp } from './projects.ts';
import { ENV, sh, withNode } from './shell.ts';

const read = (...path) => readFileSync(join(...path), 'utf8');
const installed = (project, ...path) => join(project, 'node_modules/etcd-warden', ...path);

const root = mkdtempSync(join(tmpdir(), 'warden-'));
let made: Awaited<ReturnType<typeof setUp>>;
beforeAll(async () => {
  made = await setUp(root);
}, 20 * 60_000);
afterAll(() => rmSync(root, { recursive: true, force: true, maxRetries: 5 }));

/** By stack, but for the CDK's own metadata, which names the language. The assets' hashes are in them. */
function resourcesIn(outdir) {
  const stacks = globSync('*.template.json', { cwd: outdir }).map((file) => {
    const { Resources, Outputs } = JSON.parse(read(outdir, file));
    const { CDKMetadata: _, ...resources } = Resources;
    return [file.replace('.template.json', ''), { resources, Outputs }];
  });
  return Object.fromEntries(stacks);
}

async function synthesize(project, command, env = {}) {
  const CDK_OUTDIR = mkdtempSync(join(root, 'out-'));
  const stdout = await sh(project, command, { ...env, CDK_OUTDIR });
  return { stdout, outdir: CDK_OUTDIR, stacks: resourcesIn(CDK_OUTDIR) };
}

const groupsIn = ({ resources }) => Object.values(resources).flatMap((it) => it.Properties?.AutoScalingGroupName ?? []);

describe('the package', () => {
  test("adds at most 40 packages beside the CDK's own", () => {
    expect(made.added).toContain(installed(made.typescript));
    expect(made.added.length).toBeLessThanOrEqual(40);
  });

  test('has the licences of the libraries that the source imports, and of theirs', () => {
    const source = globSync('{functions,infra,lib}/**/*.ts', { cwd: made.source }).map((it) => read(made.source, it));
    const imported = new Set(
      source.join('').match(/(?<=^(import|import .* from|\} from) ')(@[^/]+\/)?[\w-]+(?=['/])/gm),
    );
    for (const peer of ['aws-cdk-lib', 'constructs']) expect(imported.delete(peer)).toBe(true);
    const licensed = read(installed(made.typescript, 'dist/THIRD-PARTY-LICENSES.txt')).match(/(?<=^Name: ).*/gm);
    expect([...imported, '@grpc/grpc-js', 'koa'].filter((name) => !licensed.includes(name))).toEqual([]);
  });

  test("names each bundled library's licence, also where its package has no text", () => {
    const list = read(installed(made.typescript, 'dist/THIRD-PARTY-LICENSES.txt'));
    const entries = [...list.matchAll(/^Name: (.*)\nVersion: .*\n(.*)/gm)];
    expect(entries.map(([, name]) => name)).toEqual(expect.arrayContaining(['lazy', 'humanize-number']));
    expect(entries.map(([entry]) => entry).filter((entry) => !/\nLicense: \(?[A-Z0-9]/.test(entry))).toEqual([]);
  });

  test('keeps what builds it in a clone that omits dev dependencies', async () => {
    const listed = await sh(made.source, 'npm ls --omit=dev --package-lock-only --parseable');
    expect(listed).toMatch(/node_modules\/rolldown$/m);
  });

  test('has a reference that is up to date: npm run docs', async () => {
    expect(read(made.source, 'docs/api.md')).toBe(
      await sh(made.source, `"${process.execPath}" scripts/package/reference.ts`),
    );
  });

  test('gives import and require the same classes', async () => {
    const script = `
      import { createRequire } from "node:module";
      import { EtcdBackupCopy, EtcdCluster, EtcdEndpoints } from "etcd-warden";
      const required = createRequire(import.meta.url)("etcd-warden");
      console.log([EtcdBackupCopy, EtcdCluster, EtcdEndpoints].map((it) => required[it.name] === it).join());`;
    const printed = await sh(made.typescript, `node --input-type=module --eval '${script}'`, withNode(made.nodes[20]));
    expect(printed).toBe('true,true,true\n');
  });

  // tsconfig.json allows ES2024, and these are what Node 20 lacks of it.
  test('has no call in the construct that Node 20 lacks, also where no test leads', () => {
    const code = read(installed(made.typescript, 'dist/infra/index.cjs'));
    expect(code.match(/\b(Map|Object)\.groupBy|Promise\.withResolvers|Array\.fromAsync/g)).toBeNull();
  });
});

describe('in projects from cdk init', () => {
  test("the TypeScript example's jest test passes", async () => {
    const report = await sh(made.typescript, 'npm test --silent -- --json');
    expect(JSON.parse(report)).toMatchObject({ success: true, numPassedTests: 1 });
  });

  test('cdk synth gives the same resources for both examples', async () => {
    await Promise.all([sh(made.typescript, `${CDK} synth`), sh(made.python, `. .venv/bin/activate; ${CDK} synth`)]);
    const [typescript, python] = [made.typescript, made.python].map((it) => resourcesIn(join(it, 'cdk.out')));
    expect(groupsIn(typescript.MyEtcdStack)).toEqual(['etcd-warden-k8s']);
    expect(python).toEqual(typescript);
  });

  test('every kind of prop gives the same resources on Node 20, 22 and 24, and in Python', async () => {
    const [python, ...others] = await Promise.all([
      synthesize(made.python, '.venv/bin/python programs/whole.py'),
      ...Object.values(made.nodes).map((node) =>
        synthesize(made.typescript, `"${node}" --import tsx programs/whole.ts`),
      ),
    ]);
    expect(groupsIn(python.stacks.Whole)).toEqual(['etcd-warden-whole', 'etcd-warden-plain']);
    expect(Object.keys(python.stacks).toSorted()).toEqual(['Vault', 'Whole']);
    for (const { stacks } of others) expect(stacks).toEqual(python.stacks);
    expect(read(python.outdir, 'tree.json')).toContain('"etcd-warden.EtcdCluster"');
  });
});

describe('a program for the first release', () => {
  const SAYS = {
    ...{ names: ['one', 'two'], absent: 0, omitted: ['LongPause'], metrics: 19 },
    shortcuts: [
      ...['Healthy', 'HasQuorum', 'BackupStale', 'ServingVoters'],
      ...['DatabaseBytes', 'QuotaUsedPercent', 'CertificateDaysLeft'],
    ],
  };
  const TSC = 'npx tsc --ignoreConfig --strict --target es2022 --types node --rootDir programs --outDir built';

  test('compiles and runs as an ES module', async () => {
    const compile = `${TSC} --module node16 --noUncheckedIndexedAccess programs/released.mts`;
    await sh(made.typescript, `cp programs/released.ts programs/released.mts; ${compile}`);
    const { stdout } = await synthesize(made.typescript, `"${process.execPath}" built/released.mjs`);
    expect(JSON.parse(stdout)).toEqual(SAYS);
  });

  test.each(['--module node16', '--module preserve --moduleResolution bundler'])('compiles with %s', async (flags) => {
    expect(await sh(made.typescript, `${TSC} --noEmit --skipLibCheck ${flags} programs/released.ts`)).toBe('');
  });

  test('compiles and runs under ts-node, with node10 resolution, on Node 20', async () => {
    const { stdout } = await synthesize(made.older, 'npx ts-node programs/released.ts', withNode(made.nodes[20]));
    expect(JSON.parse(stdout)).toEqual(SAYS);
  });
});

test("the example's test passes under ts-jest on Node 20", async () => {
  const report = await sh(made.older, 'npx jest --json', withNode(made.nodes[20]));
  expect(JSON.parse(report)).toMatchObject({ success: true, numPassedTests: 1 });
});

describe('the command', () => {
  test('tells Node 20 what it needs', async () => {
    await expect(sh(made.typescript, 'npx etcd-warden status', withNode(made.nodes[20]))).rejects.toMatchObject({
      stderr: expect.stringMatching(/^error: etcd-warden needs Node 24 or later, and this is Node 20\..*\n$/),
    });
  });

  test.concurrent.for([
    ['a tarball', 'typescript'],
    ['a git URL', 'older'],
  ])('runs the demo, from %s', async ([, project], { expect }) => {
    const story = await sh(made[project], 'npx etcd-warden sandbox demo', withNode(process.execPath));
    expect(story).toMatch(/All [1-9]\d* acknowledged writes are on all three members.*The cluster is back from S3/s);
  });

  test("runs a sandbox from the wheel, and the env file's command works on it", async () => {
    // jsii's launcher leaves what it unpacked behind when it is interrupted.
    const env = { ...ENV, ...withNode(process.execPath), TMPDIR: root };
    const sandbox = spawn('.venv/bin/etcd-warden', ['sandbox', 'up', '--size', '1', '--dir', 'a box'], {
      ...{ cwd: made.python, env, stdio: 'ignore', detached: true },
    });
    onTestFinished(() => sandbox.exitCode ?? (process.kill(-sandbox.pid, 'SIGINT') && once(sandbox, 'exit')));
    await poll('the env file', 120_000, () => existsSync(join(made.python, 'a box/env')));
    const type = (line) => sh(made.python, `. "a box/env"; ${line}`);

    expect(JSON.parse(await type('etcd-warden status --json'))).toMatchObject({ healthy: true, members: [{}] });
    await type(
      'etcd-warden certs bob --out bob; . bob/etcdctl.env; etcdctl put greeting hello; etcd-warden backup now',
    );
    expect(await type('ETCD_WARDEN_CACHE_GB=0 etcd-warden backup get greeting')).toContain('hello');
  });
});
