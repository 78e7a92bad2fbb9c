import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { noop } from 'cockatiel';
import { Etcd3 } from 'etcd3';
import { onTestFinished } from 'vitest';
import { outputOf } from './cli.ts';
import { scratch } from './scratch.ts';

/** A client such as a user would make: it checks the server's certificate against the endpoint's own name. */
export function clientOf(hosts, pems) {
  const [rootCertificate, certChain, privateKey] = pems.map((pem) => Buffer.from(pem));
  const client = new Etcd3({
    hosts,
    credentials: { rootCertificate, certChain, privateKey },
    grpcOptions: { 'grpc.enable_http_proxy': 0 },
    defaultCallOptions: () => ({ deadline: Date.now() + 20_000 }),
    faultHandling: { global: noop, host: () => noop },
  });
  onTestFinished(() => client.close());
  return client;
}

/** A client of the load balancer, with a certificate from `certs --prefix`. */
export async function confinedClient(cluster, name, prefix) {
  const folder = scratch();
  outputOf(await cluster.cli('certs', name, '--prefix', prefix, '--out', folder));
  const read = (file) => readFileSync(join(folder, file), 'utf8');
  return clientOf(/ENDPOINTS='(.*)'/.exec(read('etcdctl.env'))[1], ['ca.crt', 'client.crt', 'client.key'].map(read));
}
