import { globSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { packageRoot } from '../../lib/stack/bundles.ts';

const files = globSync('{functions,infra,lib}/**/*.ts', { cwd: packageRoot() }).map((path) => {
  const text = readFileSync(join(packageRoot(), path), 'utf8');
  const names = [...text.matchAll(/(?:from |import |import\()'([^']+)'/g)].map(([, name]) => name);
  return { path, text, imports: names.map((name) => (name.startsWith('.') ? join(dirname(path), name) : name)) };
});

test.each([
  [
    'the model and the planner import only each other',
    /^lib\/cluster\//,
    /^(lib\/cluster\/|lib\/common\/(parse|copy|digest)|zod$|compare-versions$)/,
  ],
  [
    'the controller depends only on ports',
    /^lib\/controller\//,
    /^(lib\/(common|cluster|controller)\/|lib\/stack\/wiring|zod$)/,
  ],
  ['the agent depends only on ports', /^lib\/agent\/(?!main|folder)/, /^(lib\/(common|cluster|agent)\/|zod$)/],
  [
    'backups, undo and admin reach AWS and etcd only through ports',
    /^lib\/(backup|undo|admin)\//,
    /^(lib\/(common|cluster|backup|undo|admin)\/|lib\/controller\/ports|lib\/clients\/(api|ports)|lib\/access\/(api|ports|scope)|node:|zod$)/,
  ],
  [
    'clients reach AWS only through ports',
    /^lib\/clients\//,
    /^(lib\/(common|cluster|clients)\/|lib\/access\/(api|scope)|lib\/admin\/confirmation|node:|zod$)/,
  ],
  [
    'access reaches AWS and etcd only through ports',
    /^lib\/access\//,
    /^(lib\/(common|cluster|clients|access)\/|lib\/backup\/live-cluster|lib\/admin\/confirmation|zod$|compare-versions$)/,
  ],
  [
    'the host adapter knows the agent and Linux, and no AWS',
    /^lib\/host\//,
    /^(lib\/(common|cluster|agent|host)\/|node:|zod$)/,
  ],
  ['only the CLI imports the sandbox', /^(?!lib\/(cli|sandbox)\/)/, /^(?!lib\/sandbox\/)/],
  ['only the construct imports the CDK', /^(?!infra\/)/, /^(?!aws-cdk-lib|constructs|infra\/)/],
])('%s', (_, scope, allowed) => {
  const imports = files
    .filter(({ path }) => scope.test(path))
    .flatMap((file) => file.imports.map((name) => [file.path, name]));
  expect(imports.length).toBeGreaterThan(10);
  expect(imports.filter(([, name]) => !allowed.test(name))).toEqual([]);
});

test('the planner reads no clock, environment or source of chance', () => {
  const impure = /Date\.now|new Date\(\)|Math\.random|process\.|setTimeout|crypto\.|fetch\(|\bawait\b(?! its)/;
  expect(
    files.filter(({ path, text }) => path.startsWith('lib/cluster/') && impure.test(text)).map(({ path }) => path),
  ).toEqual([]);
});
