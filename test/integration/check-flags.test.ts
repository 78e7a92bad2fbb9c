import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { FlagCheck } from '../../lib/agent/flag-check.ts';
import { checkFlags } from '../../lib/restore/check-flags.ts';
import { findEtcd } from '../../lib/sandbox/etcd/find.ts';
import { scratch } from '../support/scratch.ts';

const etcd = await findEtcd(process.env, () => undefined);

test('flags that etcd takes pass, one that its help leaves out too, and none has its effect', async () => {
  const log = join(scratch(), 'etcd.log');
  const flags = ['--heartbeat-interval=500', '--election-timeout=5000', '--retry-interval=1', `--log-outputs=${log}`];
  expect(await checkFlags(etcd, flags)).toBeUndefined();
  expect(existsSync(log)).toBe(false);
});

// Synth refuses it. The check runs as root beside a live member, so it does not count on that.
test('a configuration file, which would set aside every flag that confines the check, is not read', async () => {
  const config = join(scratch(), 'etcd.yaml');
  writeFileSync(config, 'election-timeout: 1');
  expect(await checkFlags(etcd, [`--config-file=${config}`])).toBeUndefined();
});

test.each([
  [['--one=1', '--log-level=warn', '--two'], /has no --one \(remove it\), and no --two \(remove it\)$/],
  [['--one', '--max-txn-ops=many'], /has no --one .*; etcd \S+ refuses --max-txn-ops=many \(invalid value/],
  [['--max-txn-ops=9', '--election-timeout=200'], /refuses --election-timeout=200 \(.*5 times/],
  [['--auto-compaction-mode=periodic', '--auto-compaction-retention=soon'], /refuses --auto-compaction-retention=soon/],
  [['--cipher-suites=rot13'], /refuses --cipher-suites=rot13 \(.*cipher suite/],
  [['--log-level=loud'], /refuses --log-level=loud/],
])('%j is refused, by name', async (flags, refusal) => {
  expect(await checkFlags(etcd, flags)).toMatch(refusal);
});

test('an etcd that fails whatever its flags refuses none, and the agent lets the rollout go on', async () => {
  const broken = { folder: scratch(), version: '3.5.33' };
  writeFileSync(join(broken.folder, 'etcd'), '#!/bin/sh\necho broken >&2\nexit 1\n', { mode: 0o755 });
  const warnings = [];
  const check = new FlagCheck({ checkFlags, log: { warn: (line) => warnings.push(line) } });
  const software = { flags: ['--log-level=warn'] };
  expect(check.verdictOn(software, broken)).toBeUndefined();
  await expect.poll(() => check.verdictOn(software, broken), { timeout: 60_000 }).toEqual(software);
  expect(warnings).toEqual([expect.stringMatching(/not checked: .*fails without them too \(broken\)/)]);
});
