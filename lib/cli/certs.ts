import { join, resolve } from 'node:path';
import { COMPACTION_KEY, coversKubernetes, KUBERNETES_PREFIX } from '../access/scope.ts';
import type { Issued, Listed } from '../clients/api.ts';
import { type Destination, FORMATS, type Format, type Rendering } from '../clients/formats.ts';
import { DAY } from '../clients/rules.ts';
import { ALARM_DAYS } from '../cluster/status/thresholds.ts';
import { messageOf } from '../common/parse.ts';
import { word } from '../common/quote.ts';
import type { TlsIdentity } from '../common/runtime.ts';
import { printable } from '../common/text.ts';
import { createPassword } from '../pki/password.ts';
import { generateKey, requestFor } from '../pki/x509.ts';
import type { Admin } from './admin-client.ts';
import { prepareFolder, writeFolder } from './certs-folder.ts';
import { type Named, nextCommand } from './on-cluster.ts';
import { note, say, sayJson } from './output.ts';

const OUTGOING =
  'It is from the authority that is being replaced, since not every member trusts the new one yet. Issue it again before the retirement.';

export interface CertsOptions {
  readonly format: Format;
  readonly out?: string;
  readonly prefix?: string[];
  readonly readOnly?: boolean;
  readonly days: number;
  readonly host?: string;
  readonly namespace: string;
  readonly force?: boolean;
  readonly json?: boolean;
}

/** All that can be refused is checked first, because a new certificate supersedes the one that is tracked. */
export async function issueCerts(admin: Admin, name: string, options: Named<CertsOptions>): Promise<void> {
  const { format, out, days, namespace, force = false, json } = options;
  const declared = declarationOf(options);
  const { clients, endpoints } = await admin('clients');
  const endpoint = chooseEndpoint(endpoints, options.host);
  const folder = resolve(out ?? `etcd-${name}`);
  const render = (tls: TlsIdentity, access?: Pick<Destination, 'scope' | 'login'>): Rendering =>
    FORMATS[format](tls, { endpoint, folder, namespace, ...access });
  const outline = render({ authority: '', certificate: '', key: '' });
  const names = outline.manifest && !out ? [] : Object.keys(outline.files);
  const owner = `${name} at ${endpoints[0]}`;
  // The settings would show an escape in its place, and so name another folder.
  if (names.length > 0 && printable(folder) !== folder)
    throw new Error(`${word(folder)} has a control character. Name another folder with --out.`);
  if (names.length > 0) prepareFolder(folder, names, owner, force);

  const forget = nextCommand(`clients forget ${name}`, options);
  const key = generateKey();
  const { password, passwordHash } = format === 'gateway' ? createPassword() : {};
  const { request } = await requestFor(key);
  const { client, access, outgoing, ...signed } = await admin('certify', {
    name,
    days,
    request,
    ...declared,
    passwordHash,
  });
  const login = access && password ? { user: access.user, password } : undefined;
  const { files, settings, settingsText, manifest, usage } = render(
    { ...signed, key },
    { scope: access?.scope, login },
  );
  try {
    if (names.length > 0) writeFolder(folder, files, owner);
  } catch (error) {
    await admin('forget', { name, serial: client.serial }).catch(() =>
      note(`The unused certificate is still tracked: ${forget} --serial ${client.serial}`),
    );
    throw new Error(`The credentials could not be written to ${word(folder)}: ${messageOf(error)}`);
  }

  const printed = names.length === 0 ? manifest : undefined;
  const notes = [...notesOn(client, days, clients, forget), ...(access?.notes ?? []), ...(outgoing ? [OUTGOING] : [])];
  if (json) {
    const paths = names.map((file) => join(folder, file));
    const result = {
      ...client,
      user: access?.user,
      ...access?.scope,
      format,
      endpoint,
      files: paths,
      settings,
      manifest: printed?.object,
      notes,
    };
    return sayJson(result);
  }
  say((printed ? settingsText.replace(/^(?=.)/gm, '# ') + printed.text : settingsText).trimEnd());
  const wrote = names.length > 0 ? [`Wrote ${names.join(', ')} in ${word(folder)}.`] : [];
  note([`The certificate of ${name} expires ${client.expiresAt}.`, ...wrote, usage, ...notes].join('\n'));
}

function declarationOf({ format, prefix: prefixes, readOnly }: CertsOptions): {
  prefixes?: string[];
  readOnly?: boolean;
} {
  if (format !== 'kube-apiserver') return { prefixes, readOnly };
  if (readOnly) throw new Error('kube-apiserver has to write. Leave out --read-only.');
  if (!prefixes || coversKubernetes(prefixes)) return { prefixes };
  if (!prefixes[0]?.startsWith('/') || prefixes[0].startsWith(KUBERNETES_PREFIX))
    throw new Error(
      `kube-apiserver keeps its keys under ${KUBERNETES_PREFIX}. Give that as --prefix, or first the --etcd-prefix that it is to use instead, such as /other/.`,
    );
  return { prefixes: [...prefixes, COMPACTION_KEY] };
}

function chooseEndpoint(endpoints: string[], host: string | undefined): string {
  const hosts = endpoints.map((url) => new URL(url).hostname.toLowerCase());
  const endpoint = endpoints[host === undefined ? 0 : hosts.indexOf(host.toLowerCase())];
  if (endpoint) return endpoint;
  if (hosts.length === 0) throw new Error('The cluster has no load balancer, so there is no endpoint for clients.');
  throw new Error(`The members' certificates do not name ${host}. They name: ${hosts.join(', ')}.`);
}

function notesOn({ name, issuedAt, expiresAt }: Issued, days: number, before: Listed[], forget: string): string[] {
  const earlier = before.find((it) => it.name === name && !it.superseded && !it.secret);
  const lasts = Math.round((Date.parse(expiresAt) - Date.parse(issuedAt)) / DAY);
  return [
    name === 'root' &&
      "With etcd's authentication on, root may still do anything. Give each consumer a name of its own.",
    earlier &&
      `The alarm now goes by this certificate, not by the one that expires ${earlier.expiresAt}. Replace that one wherever it is used.`,
    lasts < days && `It lasts ${lasts} days, not ${days}, because its authority expires then.`,
    lasts <= ALARM_DAYS && `It raises the expiry alarm until you run: ${forget}`,
  ].filter((it) => typeof it === 'string');
}
