import { type ClientHttp2Session, type ClientHttp2Stream, connect } from 'node:http2';
import { MEMBER_TLS_NAME } from '../cluster/model/settings.ts';
import type { TlsIdentity } from '../common/runtime.ts';

/** gRPC puts a flag for compression and a length before each message. */
export const FRAME_HEAD = 5;
const WINDOW = 4 * 1024 * 1024;

/**
 * gRPC on Node's own HTTP/2, for the two calls that the shipper makes in bulk. The library hands over only whole
 * messages, however large, and costs several times the CPU and memory for each call. It also drops the fields that its
 * proto lacks.
 */
export class BareGrpc {
  readonly #url: string;
  readonly #tls: TlsIdentity;
  readonly deadline: number;
  #session: ClientHttp2Session | undefined;
  #closed = false;

  constructor(url: string, tls: TlsIdentity, deadline: number) {
    this.#url = url;
    this.#tls = tls;
    this.deadline = deadline;
  }

  /** Sends one message and leaves the stream open. What comes back is framed. */
  stream(method: string, message: Buffer): ClientHttp2Stream {
    const headers = {
      ':method': 'POST',
      ':path': `/etcdserverpb.${method}`,
      'content-type': 'application/grpc',
      te: 'trailers',
    };
    const stream = this.#connect().request(headers);
    const head = Buffer.alloc(FRAME_HEAD);
    head.writeUInt32BE(message.length, 1);
    stream.write(Buffer.concat([head, message]));
    return stream;
  }

  /** The answer, if a whole one comes in time. */
  call(method: string, message: Buffer): Promise<Buffer | undefined> {
    if (this.#closed) return Promise.resolve(undefined);
    const stream = this.stream(method, message).end();
    const timer = setTimeout(() => stream.destroy(), this.deadline);
    const chunks: Buffer[] = [];
    stream.on('data', (chunk: Buffer) => chunks.push(chunk)).on('error', () => undefined);
    return new Promise((resolve) =>
      stream.on('close', () => {
        clearTimeout(timer);
        const bytes = Buffer.concat(chunks);
        const whole = bytes.length >= FRAME_HEAD && bytes.readUInt32BE(1) === bytes.length - FRAME_HEAD;
        resolve(whole ? bytes.subarray(FRAME_HEAD) : undefined);
      }),
    );
  }

  close(): void {
    this.#closed = true;
    this.#session?.destroy();
  }

  #connect(): ClientHttp2Session {
    if (this.#session && !this.#session.closed && !this.#session.destroyed) return this.#session;
    const { authority: ca, certificate: cert, key } = this.#tls;
    const options = { ca, cert, key, servername: MEMBER_TLS_NAME, settings: { initialWindowSize: WINDOW } };
    this.#session = connect(this.#url, options)
      .on('connect', (session) => session.destroyed || session.setLocalWindowSize(WINDOW))
      // Each of its streams gets the error too.
      .on('error', () => undefined);
    return this.#session;
  }
}
