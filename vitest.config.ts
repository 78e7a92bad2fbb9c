import { defineConfig } from 'vitest/config';
import { BaseSequencer } from 'vitest/node';
import { folderOf, MINORS } from './test/support/etcd-minors.ts';
import { ETCD_WARDEN_NODE_FLAGS, WORKER_FLAGS } from './test/support/node-flags.ts';

const MINUTE = 60_000;

/** The folders that `npm test` leaves out, by the project that has them. package.json has a script for each. */
const SLOWER = {
  scenarios: ['test/e2e/slow', 'test/e2e/upgrade'],
  peers: ['test/interop'],
  host: ['test/host'],
  soak: ['test/soak'],
  'host-bench': ['test/bench'],
};

/** What runs once more on each minor version of etcd: the tests that depend on its behaviour or its files. */
const ON_EACH_MINOR = [
  'test/minors/lifecycle.test.ts',
  'test/integration/{access,exact-restore,revoked,salvage}.test.ts',
  'test/integration/contracts/etcd.test.ts',
];
/** The other projects run these on a release of 3.5 already. */
const AFTER_3_5 = ['test/integration/{restore,shipper}.test.ts', 'test/e2e/slow/{drill-etcd,member-files}.test.ts'];

/** Files that match start first, in this order, so that a run does not end with one worker busy and the rest idle. */
const LONGEST = [
  /minors\/(across\/(up|down)grade|lifecycle)|host\/(lifecycle|.*-faults)|interop\/(package|manual|kubernetes|access|acceptance)|e2e\/upgrade|slow\/(template|rollout|survivors|backups|maintenance)/,
  /e2e\/(repair|start-guard|cli)\.|integration\/restore|infra\/app|slow\//,
  /simulation\/(bootstrap|reseed|schedules)|e2e\/(recovery|own-authority)|contracts\/etcd/,
];

class LongestFirst extends BaseSequencer {
  override async sort(files) {
    const rank = ({ moduleId }) => [...LONGEST, /./].findIndex((pattern) => pattern.test(moduleId));
    return (await super.sort(files)).toSorted((a, b) => rank(a) - rank(b));
  }
}

const testsIn = (folders) => folders.map((folder) => `${folder}/**/*.test.ts`);
const project = (name, folders, except = []) => ({
  extends: true,
  test: { name, include: testsIn(folders), exclude: testsIn(except) },
});

const onMinors = (name, include, more = {}) => ({
  extends: true,
  test: { name, include, globalSetup: 'test/minors/build.ts', ...more },
});

export default defineConfig({
  test: {
    globalSetup: 'test/support/fetch-etcd.ts',
    // A real cluster keeps about half a core busy, and waits for the rest of the time.
    maxWorkers: 4,
    sequence: { sequencer: LongestFirst },
    // No test mocks a module, so a worker loads the AWS SDK and the CDK once, and not for each file.
    isolate: false,
    execArgv: WORKER_FLAGS,
    testTimeout: 5 * MINUTE,
    hookTimeout: 2 * MINUTE,
    retry: 0,
    env: {
      AWS_EC2_METADATA_DISABLED: 'true',
      AWS_CONFIG_FILE: '/dev/null',
      AWS_SHARED_CREDENTIALS_FILE: '/dev/null',
      ETCD_WARDEN_NODE_FLAGS,
    },
    projects: [
      project('main', ['test'], [...Object.values(SLOWER).flat(), 'test/minors']),
      ...Object.entries(SLOWER).map(([name, folders]) => project(name, folders)),
      ...MINORS.map((minor) =>
        onMinors(`minors-${minor}`, [...ON_EACH_MINOR, ...(minor === '3.5' ? [] : AFTER_3_5)], {
          env: { ETCD_BIN_DIR: folderOf(minor) },
          provide: { minor },
        }),
      ),
      onMinors('minors-across', testsIn(['test/minors/across'])),
    ],
  },
});
