import { expect, test } from 'vitest';
import { laggingMember } from '../../integration/lagging-member.ts';
import { etcdOf } from '../../support/etcd-minors.ts';

test.each([
  ['3.5', '3.6'],
  ['3.6', '3.7'],
])(
  'a survivor that was ahead in an upgrade from %s to %s gives a backup that the older etcd restores',
  async (...minors) => {
    const [older, newer] = await Promise.all(minors.map(etcdOf));
    const { salvaged } = await laggingMember({ tools: older.folder, salvageTools: newer.folder });
    expect(await salvaged()).toEqual({ early: '1', late: '2' });
  },
);
