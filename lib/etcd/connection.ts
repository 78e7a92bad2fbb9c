import type { Duplex } from 'node:stream';
import { noop } from 'cockatiel';
import { Etcd3 } from 'etcd3';
import { MEMBER_TLS_NAME } from '../cluster/model/settings.ts';
import { CallError } from '../common/call-error.ts';
import { messageOf } from '../common/parse.ts';
import type { TlsIdentity } from '../common/runtime.ts';

/**
 * A client for one member. etcd3's own retries and circuit breaker are off, because they would
 * repeat a MemberAdd and hide a member that has come back.
 */
export function connect(url: string, tls: TlsIdentity, deadline: number): Etcd3 {
  return new Etcd3({
    hosts: url,
    credentials: {
      rootCertificate: Buffer.from(tls.authority),
      certChain: Buffer.from(tls.certificate),
      privateKey: Buffer.from(tls.key),
    },
    grpcOptions: {
      'grpc.ssl_target_name_override': MEMBER_TLS_NAME,
      'grpc.enable_http_proxy': 0,
      'grpc.max_receive_message_length': -1,
      'grpc-node.flow_control_window': 4 * 1024 * 1024,
      // A shared pool would hand a new client the old one's connection, and its backoff.
      'grpc.use_local_subchannel_pool': 1,
    },
    defaultCallOptions: ({ isStream }) => (isStream ? {} : { deadline: Date.now() + deadline }),
    faultHandling: { global: noop, host: () => noop },
  });
}

/** Keeps one client for each member, and drops it at the first error, since a silent connection never heals. */
export class Connections {
  readonly #clients = new Map<string, Etcd3>();
  readonly #deadline: number;

  constructor(deadline: number) {
    this.#deadline = deadline;
  }

  async use<T>(url: string, tls: TlsIdentity, work: (client: Etcd3) => Promise<T>): Promise<T> {
    const client = this.#clients.get(url) ?? connect(url, tls, this.#deadline);
    this.#clients.set(url, client);
    try {
      return await work(client);
    } catch (error) {
      if (!refusalOf(error)) {
        if (this.#clients.get(url) === client) this.#clients.delete(url);
        client.close();
      }
      throw error;
    }
  }

  close(): void {
    for (const client of this.#clients.values()) client.close();
    this.#clients.clear();
  }
}

/** What etcd3's two-way streams are, beyond its typings. */
export type Stream = Duplex & { cancel(): void };

/** etcd3 takes the cancellation of a stream that is still writable for a failure, and drops the client's other calls. */
export function cancel(stream: Stream): void {
  stream.end();
  stream.cancel();
}

/** etcd's own words, if it was etcd that said no. */
export function refusalOf(error: unknown): string | undefined {
  return /etcdserver: .*/.exec(messageOf(error))?.[0];
}

export function isTimeout(error: unknown): boolean {
  return messageOf(error).includes('DEADLINE_EXCEEDED');
}

/** gRPC's messages hold times and attempt counts. Without them, the same failure reads the same. */
export function describeFailure(error: unknown): string {
  const text = messageOf(error);
  if (isTimeout(error)) return 'no answer before the deadline';
  const cause = /Last error: (?:Error: )?(.*?)(?:\. Resolution note| \(\d{4}-|$)/.exec(text)?.[1];
  return refusalOf(error) ?? cause ?? text;
}

/** etcd's refusals share a few gRPC codes, so its own clients tell them apart by these fixed strings too. */
const RACES =
  /etcdserver: (unhealthy cluster|member not found|can only promote a learner|Peer URLs already exists|not leader|no inflight downgrade job)/;

/** For `catch`: the same failure, in those words. */
export function rethrow(cause: unknown): never {
  const refusal = refusalOf(cause);
  const code = refusal ? 'EtcdRefused' : isTimeout(cause) ? 'Timeout' : 'EtcdUnreachable';
  throw new CallError(describeFailure(cause), code, RACES.test(refusal ?? ''), { cause });
}

/** The wire has decimal strings beyond 2^53. etcdctl and etcd's logs have hexadecimal. */
export function toHex(id: string): string {
  return BigInt(id).toString(16);
}

export function toDecimal(id: string): string {
  return BigInt(`0x${id}`).toString();
}
