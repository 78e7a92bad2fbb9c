import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Lazy } from 'aws-cdk-lib';
import { expect, test } from 'vitest';
import { chooseEtcd } from '../../infra/etcd-release.ts';
import { packageRoot } from '../../lib/stack/bundles.ts';
import { PINNED_VERSIONS, RECOMMENDED_VERSION, releaseOf } from '../../lib/stack/releases.ts';

/** Of no archive. */
const HASH = '0123456789abcdef'.repeat(4);
const NAME = 'etcd-v3.7.4-linux-arm64.tar.gz';
const pin = (version, arch = 'arm64') => releaseOf(version, arch).sha256;
const choose = (props) => chooseEtcd(props, 'arm64');
const etcdArchive = { bucket: { bucketName: 'b', s3UrlForObject: (key) => `s3://b/${key}` }, key: 'k', sha256: HASH };

test('a stack that names no version stays on 3.5, whatever is pinned', () => {
  expect(choose({}).etcdVersion).toMatch(/^3\.5\.\d+$/);
});

test('naming the default version, as its warning says to, changes nothing', () => {
  expect(choose({ etcdVersion: choose({}).etcdVersion })).toEqual(choose({}));
});

test("the README's command and snippet name the newest pinned release", () => {
  const readme = readFileSync(join(packageRoot(), 'README.md'), 'utf8');
  expect(PINNED_VERSIONS.at(-1)).toBe(RECOMMENDED_VERSION);
  expect(readme).toContain(`-c etcdVersion=${RECOMMENDED_VERSION}`);
  expect(readme).toContain(`etcdVersion: '${RECOMMENDED_VERSION}'`);
});

test.each([
  ['3.7.4', HASH],
  ['v3.7.4', HASH.toUpperCase()],
  [' 3.7.4\n', ` ${HASH.replace(/../g, '$& ')}\n`],
  ['3.7.4', `${HASH}  ${NAME}\n`],
  ['3.7.4', `${HASH} *${NAME}`],
  ['3.7.4', `sha256:${HASH}`],
])('%j with the checksum %j is fetched from upstream', (etcdVersion, etcdSha256) => {
  expect(choose({ etcdVersion, etcdSha256 })).toEqual({
    etcdVersion: '3.7.4',
    release: { version: '3.7.4', archives: { arm64: HASH } },
    archive: { url: `https://github.com/etcd-io/etcd/releases/download/v3.7.4/${NAME}`, sha256: HASH },
  });
});

test('a release with a checksum is what it was before it was pinned, so the pin rolls nothing out', () => {
  const etcdSha256 = pin('3.6.14');
  expect(choose({ etcdVersion: '3.6.14', etcdSha256 }).release).toEqual({
    version: '3.6.14',
    archives: { arm64: etcdSha256 },
  });
});

test("the user's own archive may be of 3.7", () => {
  expect(choose({ etcdArchive: { ...etcdArchive, version: '3.7.4' } })).toMatchObject({
    release: { version: '3.7.4', archives: { arm64: HASH } },
    archive: { url: 's3://b/k' },
  });
});

test.each([
  [{ etcdVersion: '3.7.4' }, /3.7.4 is not pinned.*line for etcd-v3.7.4-linux-arm64.tar.gz in \S+v3.7.4\/SHA256SUMS/],
  [{ etcdVersion: '3.6' }, /etcdVersion must be a literal version with all three numbers/],
  [{ etcdVersion: 3.6 }, /all three numbers/],
  [{ etcdVersion: '3.6.014', etcdSha256: HASH }, /all three numbers/],
  [{ etcdVersion: Lazy.string({ produce: () => '3.6.14' }) }, /must be a literal version/],
  [{ etcdVersion: '3.7.0-rc.0', etcdSha256: HASH }, /not a pre-release/],
  [{ etcdVersion: '3.5.9', etcdSha256: HASH }, /3.5.10 or later/],
  [{ etcdVersion: '3.8.0', etcdSha256: HASH }, /one of 3.5, 3.6, 3.7; got "3.8.0"/],
  [{ etcdArchive: { ...etcdArchive, version: '3.8.0' } }, /etcdArchive is not valid at version.*one of 3.5/],
  [{ etcdSha256: HASH }, /needs etcdVersion/],
  [{ etcdSha256: HASH, etcdArchive: { ...etcdArchive, version: '3.7.4' } }, /etcdArchive has its own sha256/],
  [{ etcdVersion: '3.6.14', etcdSha256: HASH }, /is pinned at fa1b.*Remove etcdSha256/],
  [{ etcdVersion: '3.6.14', etcdSha256: pin('3.6.14', 'amd64') }, /that of \S+14-linux-amd64.*need \S+14-linux-arm64/],
  [{ etcdVersion: '3.7.4', etcdSha256: pin('3.6.14') }, /that of etcd-v3.6.14.*need etcd-v3.7.4/],
  [{ etcdVersion: '3.7.4', etcdSha256: `${HASH}  etcd-v3.7.4-darwin-arm64.zip` }, /that of etcd-v3.7.4-darwin/],
  ...['', HASH.slice(1), `${HASH}0`, `${HASH.slice(1)}  ${NAME}`, `${HASH}  ${NAME}\n${HASH}  ${NAME}`, 7].map(
    (etcdSha256) => [{ etcdVersion: '3.7.4', etcdSha256 }, /must be a literal of 64 hexadecimal digits/],
  ),
])('a bad choice of etcd is refused (%#)', (props, message) => {
  expect(() => choose(props)).toThrow(message);
});
