import { expect, test } from 'vitest';
import { unobservedStatus } from '../../../lib/cluster/status/status.ts';
import { CALM } from '../../support/signals.ts';
import { openTerminal } from './terminal.ts';

const HEALTHY = { ...unobservedStatus('test', 3), healthy: true, quorum: 'held', waitingFor: [], ageSeconds: 0 };
const backup = { id: null, takenAt: null, problem: 'S3 refuses' };

async function printed(fields, ...args) {
  const { run } = await openTerminal(() => ({ status: { ...HEALTHY, ...fields } }));
  return (await run('status', ...args)).stdout;
}

test('each warning is said once, and none changes the exit code', async () => {
  const pause = { code: 'paused', reason: 'It is paused.' };
  const warnings = [{ code: 'backup-stale', reason: 'Backups are FAILING: S3 refuses. Try.' }, pause];
  const fields = { backup, warnings, waits: [pause], waitingFor: [pause.reason] };
  const text = await printed(fields, '--check');
  expect(text).toMatch(/^test: healthy.*\n\nWarnings:\n {2}- Backups [^\n]*Try\.\n\nWaiting for:\n {2}- It is paused/s);
  expect(text.match(/S3 refuses|It is paused/g)).toHaveLength(2);
  expect(process.exitCode).toBeUndefined();
  expect(JSON.parse(await printed(fields, '--json')).warnings).toEqual(warnings);
});

test("from a released admin function there are no warnings, not an empty list, and a backup's problem still shows", async () => {
  const text = await printed({ backup });
  expect(text).toContain('Backups are FAILING: S3 refuses.');
  expect(text).not.toMatch(/Warnings|FSYNC/);
  expect(JSON.parse(await printed({ backup }, '--json'))).not.toHaveProperty('warnings');
});

test("each host's figures have a row, with a dash for what is unknown", async () => {
  const signals = [
    { seat: 'seat-a', instanceId: 'i-a', ...CALM },
    { seat: 'seat-b', instanceId: 'i-b' },
  ];
  const rows = (await printed({ signals })).match(/^i-.*/gm).map((row) => row.split(/ {2,}/));
  expect(rows).toEqual([
    ['i-a', 'seat-a', '3.2 ms', '7.9 ms', '1', '0', '31 % of 3.7 GiB', '12 %'],
    ['i-b', 'seat-b', ...'------'],
  ]);
});
