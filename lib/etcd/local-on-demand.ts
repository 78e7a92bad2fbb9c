import type { LocalEtcd } from '../agent/ports.ts';
import type { TlsIdentity } from '../common/runtime.ts';

type Check = (url: string, tls: TlsIdentity) => Promise<boolean>;

/** Loading etcd3 would take a third of the agent's start, and its first report does not need it. */
export function localOnDemand(deadline: number, onNews: () => void): { local: LocalEtcd; check: Check } {
  let local: LocalEtcd | undefined;
  let check: Check | undefined;
  return {
    local: {
      async ask(url, tls) {
        const { createLocalEtcd } = await import('./local.ts');
        local ??= createLocalEtcd(deadline, onNews);
        return local.ask(url, tls);
      },
      disconnect: () => local?.disconnect(),
    },
    async check(url, tls) {
      const { createClientCheck } = await import('./local.ts');
      check ??= createClientCheck(deadline);
      return check(url, tls);
    },
  };
}
