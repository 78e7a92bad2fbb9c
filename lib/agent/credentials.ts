import { type AssignmentDraft, type Certificates, certificatesSchema } from '../cluster/model/assignment.ts';
import type { Report } from '../cluster/model/report.ts';
import { type TrustReport, trustOf } from '../cluster/model/trust.ts';
import { parseJson } from '../common/parse.ts';
import type { TlsIdentity } from '../common/runtime.ts';
import type { Files, Keys } from './ports.ts';

export const TLS_FILES = {
  key: 'tls/member.key',
  peer: 'tls/peer.crt',
  server: 'tls/server.crt',
  peerAuthority: 'tls/peer-ca.crt',
  clientAuthority: 'tls/client-ca.crt',
} as const;
/** Written last, so that it names only certificates that are all in place. */
const INSTALLED = 'tls/installed.json';

/** The instance's private key, which never leaves the host, and the certificates issued for it. */
export class Credentials {
  readonly request: Report['key'];
  readonly #state: Files;
  readonly #key: string;
  #installed: Certificates | undefined;
  #trust: TrustReport = {};

  private constructor(state: Files, key: string, request: Report['key']) {
    this.#state = state;
    this.#key = key;
    this.request = request;
  }

  static async load(state: Files, keys: Keys): Promise<Credentials> {
    let key = await state.read(TLS_FILES.key);
    if (key === undefined) {
      key = keys.generate();
      await state.write(TLS_FILES.key, key);
    }
    const credentials = new Credentials(state, key, await keys.requestFor(key));
    const installed = await state.read(INSTALLED);
    if (installed) credentials.#note(parseJson(certificatesSchema, installed, INSTALLED));
    return credentials;
  }

  /** etcd reads its certificates at each handshake, so a renewal needs no restart. A change of trust does. */
  async install(certificates: Certificates | undefined, assignment: AssignmentDraft): Promise<void> {
    if (certificates?.keyId !== this.request.id || certificates.seat !== assignment.seat) return;
    if (certificates.address !== assignment.address) return;
    // A rolled-back record must not put older certificates over the ones in use.
    if (this.#installed && this.covers(certificates) && !isNewer(certificates, this.#installed)) return;
    for (const file of ['peerAuthority', 'clientAuthority', 'peer', 'server'] as const) {
      await this.#state.write(TLS_FILES[file], certificates[file]);
    }
    await this.#state.write(INSTALLED, JSON.stringify(certificates));
    this.#note(certificates);
  }

  #note(installed: Certificates): void {
    this.#installed = installed;
    this.#trust = { installed: trustOf(installed), step: installed.step, expiresAt: installed.expiresAt };
  }

  covers({ seat, address }: { seat: string; address: string }): boolean {
    return this.#installed?.seat === seat && this.#installed.address === address;
  }

  get expiresAt(): number | undefined {
    return this.#installed?.expiresAt;
  }

  get trust(): TrustReport {
    return this.#trust;
  }

  get identity(): TlsIdentity | undefined {
    const installed = this.#installed;
    return installed && { authority: installed.clientAuthority, certificate: installed.server, key: this.#key };
  }

  get rootIdentity(): TlsIdentity | undefined {
    return asRoot(this.#installed, this.#key);
  }
}

/** A step of rotation outranks the issuers' clocks. A controller of the first release names none. */
function isNewer({ step, expiresAt }: Certificates, installed: Certificates): boolean {
  const ahead = step === undefined ? 0 : step - (installed.step ?? 0);
  return ahead === 0 ? expiresAt > installed.expiresAt : ahead > 0;
}

function asRoot(installed: Certificates | undefined, key: string | undefined): TlsIdentity | undefined {
  return installed?.client && key
    ? { authority: installed.clientAuthority, certificate: installed.client, key }
    : undefined;
}

/** For the log shipper, which only reads what the agent has installed. */
export async function readRootIdentity(state: Files): Promise<TlsIdentity | undefined> {
  const [installed, key] = await Promise.all([state.read(INSTALLED), state.read(TLS_FILES.key)]);
  return installed ? asRoot(parseJson(certificatesSchema, installed, INSTALLED), key) : undefined;
}
