import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { ALL_KEYS } from '../support/lone-etcd.ts';
import { figures, report, seconds } from './report.ts';
import { buildWorker, fill, withRig } from './rig.ts';

const KIB = 1024;

export async function benchReplay({ runs }) {
  figures('Restoring the change log');
  for (const count of [10_000, 100_000]) {
    await withRig([], async ({ lone, catalog }) => {
      const backup = await lone.backUp(catalog);
      const stop = lone.ship(catalog);
      await fill(lone.client, count, KIB);
      await lone.shipped(catalog);
      await stop();

      const [rates, wholes] = [[], []];
      for (let run = 0; run < runs; run += 1) {
        const at = {};
        const countKeys = async (client) => Number((await client.kv.range({ ...ALL_KEYS, count_only: true })).count);
        const keys = await lone.restored(catalog, { kind: 'backup', backup }, countKeys, (step) => {
          at[step] = performance.now() / 1000;
        });
        if (keys !== count) throw new Error(`${keys} of ${count} keys were restored.`);
        const reading = at['restoring the snapshot'] - at['reading the source'];
        rates.push(count / (reading + at['publishing the first backup'] - at['applying the change log']));
        wholes.push(at.done - at['reading the source']);
      }
      const puts = `${count.toLocaleString('en')} puts of 1 KiB`;
      report(`${puts}: read, folded and applied`, rates, 'revisions/s', ['15,000', (rate) => rate >= 15_000]);
      report(`${puts}: the whole restore`, wholes, 's');
    });
  }
}

/** Alternating runs on one etcd, with a shipper in another process and without. */
export async function benchLogCost({ runs }) {
  figures("Clients' puts of 1 KiB");
  for (const [lanes, count] of [
    [1, 4000],
    [64, 30_000],
  ]) {
    await withRig([], async ({ lone, catalog, spec }) => {
      const rate = async () => count / (await seconds(() => fill(lone.client, count, KIB, lanes)));
      const [without, beside] = [[], []];
      await rate();
      for (let run = 0; run < runs; run += 1) {
        without.push(await rate());
        const shipper = spawn(process.execPath, [await buildWorker(), 'ship'], {
          env: { SPEC: spec },
        });
        await once(shipper.stdout, 'data');
        await lone.client.put('caught').value('up');
        await lone.shipped(catalog);
        beside.push(await rate());
        await lone.shipped(catalog);
        shipper.kill('SIGKILL');
      }
      report(`${lanes} at a time, no change log`, without, 'puts/s');
      report(`${lanes} at a time, with it`, beside, 'puts/s');
      report(
        `${lanes} at a time, its cost`,
        beside.map((value, run) => 100 * (1 - value / without[run])),
        '%',
      );
    });
  }
}
