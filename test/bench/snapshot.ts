import { execFile } from 'node:child_process';
import { rmSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { LOOPBACK, listen } from '../../lib/sandbox/http.ts';
import { atMost, figures, report, seconds } from './report.ts';
import { buildWorker, fill, withRig } from './rig.ts';

const VALUE = 100_000;
const run = promisify(execFile);

/** Takes a multipart upload and drops it. Real S3, unlike MinIO, does its work on other machines. */
const sink = createServer((request, response) => {
  request
    .resume()
    .on('end', () => response.writeHead(200, { etag: '"0"' }).end('<Result><UploadId>0</UploadId></Result>'));
});

export async function benchSnapshots({ runs }) {
  figures('Snapshots');
  const worker = await buildWorker();
  const sinkUrl = `http://${LOOPBACK}:${await listen(sink)}`;
  for (const [label, bytes] of [
    ['200 MB', 2e8],
    ['2 GB', 2e9],
  ]) {
    await withRig(
      [`--quota-backend-bytes=${8e9}`, '--snapshot-count=1000'],
      async ({ lone, folder, spec, catalog }) => {
        await fill(lone.client, bytes / VALUE, VALUE, 8);
        const publish = async (...args) =>
          JSON.parse((await run(process.execPath, [worker, 'snapshot', ...args], { env: { SPEC: spec } })).stdout);
        const [saves, stored, dropped] = [[], [], []];
        for (let index = 0; index < runs; index += 1) {
          const file = join(folder, 'saved.db');
          const args = [...lone.etcdctlFlags, `--endpoints=${lone.url}`, 'snapshot', 'save', file];
          saves.push(await seconds(() => run(join(lone.tools, 'etcdctl'), args)));
          rmSync(file);
          stored.push(await publish());
          dropped.push(await publish(sinkUrl));
          await catalog.objects.remove((await catalog.objects.list('')).map(({ key }) => key));
        }
        report(`${label}: etcdctl snapshot save, to the local disk`, saves, 's');
        for (const [where, results] of [
          ['MinIO', stored],
          ['a server that drops it', dropped],
        ]) {
          report(
            `${label}: published to ${where}`,
            results.map(({ time }) => time),
            's',
          );
          report(
            `${label}: the same, over etcdctl's time`,
            results.map(({ time }, index) => time / saves[index]),
            'x',
            atMost(1.5),
          );
        }
        report(
          `${label}: peak memory`,
          stored.map(({ megabytes }) => megabytes),
          'MB',
          atMost(256),
        );
      },
    );
  }
}
