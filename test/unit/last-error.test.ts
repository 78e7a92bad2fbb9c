import { expect, test } from 'vitest';
import { lastErrorIn } from '../../lib/agent/disk.ts';

const ROUTINE = '{"level":"info","msg":"successfully sent database snapshot to client"}';
const KILLED = 'its log gives no reason, so it was probably killed';

test.each([
  [
    `{"level":"fatal","msg":"discovery failed","error":"address already in use"}\n${ROUTINE}`,
    'discovery failed: address already in use',
  ],
  [`${ROUTINE}\ncannot start`, 'cannot start'],
  [ROUTINE, KILLED],
  ['{"level":"error","caller":"auth/store.go:867","msg":"cannot find a user for permission check"}', KILLED],
  ['{"level":"warn","caller":"etcdserver/util.go:170","msg":"apply request took too long"}', KILLED],
  [
    '{"level":"warn","caller":"etcdmain/etcd.go:65","msg":"failed to verify flags","error":"bad"}',
    'failed to verify flags: bad',
  ],
  ['fatal error: out of memory\n\truntime/asm_amd64.s:1700 +0x1', 'fatal error: out of memory'],
])("etcd's last error is never a routine line: %s", (output, error) => {
  expect(lastErrorIn(output)).toBe(error);
});
