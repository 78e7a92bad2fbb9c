import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Annotations, Match } from 'aws-cdk-lib/assertions';
import { InstanceType } from 'aws-cdk-lib/aws-ec2';
import { expect, test } from 'vitest';
import { GIB } from '../../lib/cluster/model/space.ts';
import { packageRoot } from '../../lib/stack/bundles.ts';
import { stackWith } from './synth.ts';

const [heading, , ...rows] = /^## Where to start$.*?(^\|.*?)\n\n/ms
  .exec(readFileSync(join(packageRoot(), 'docs/sizing.md'), 'utf8'))[1]
  .split('\n')
  .map((line) => line.split('|').map((cell) => cell.replaceAll('`', '').trim()));

function propsOf(row) {
  const cell = (name) => row[heading.indexOf(name)];
  const number = (name) => Number(cell(name).replaceAll(',', ''));
  return {
    instanceType: new InstanceType(cell('instanceType')),
    volume: { sizeGiB: number('sizeGiB'), iops: number('iops'), throughput: number('throughput') },
    etcdFlags: [`--quota-backend-bytes=${number('Quota, GiB') * GIB}`],
  };
}

const warningsAboutSize = (props) =>
  Annotations.fromStack(stackWith(props))
    .findWarning('*', Match.stringLikeRegexp('etcd-warden:small'))
    .map(({ entry }) => /small[A-Z]\w+/.exec(entry.data)[0]);

test.each(rows.map((row) => [row[1], row]))('the row "%s" synthesizes with no warning about its size', (_, row) => {
  expect(warningsAboutSize(propsOf(row))).toEqual([]);
});

test('the last row would get both, on a smaller instance and volume', () => {
  const props = { ...propsOf(rows.at(-1)), instanceType: new InstanceType('t3.micro'), volume: { sizeGiB: 20 } };
  expect(warningsAboutSize(props)).toEqual(['smallInstance', 'smallVolume']);
});
