import {
  PutSecretValueCommand,
  SecretsManagerClient,
  type SecretsManagerClientConfig,
} from '@aws-sdk/client-secrets-manager';
import type { Settings } from '../cluster/model/settings.ts';
import type { CaStore } from '../pki/authority-store.ts';
import { CLIENT_CONFIG, tolerate, withDeadline } from './calls.ts';
import { readSecret } from './read-secret.ts';

/** A version's content never changes, so with a fixed version ID for each step the first writer wins for good. */
function versionOf(step: number): string {
  return `etcd-warden-authorities-version-${`${step + 1}`.padStart(5, '0')}`;
}

export function createCaStore(settings: Settings, config: SecretsManagerClientConfig = {}): CaStore {
  const client = new SecretsManagerClient({ ...CLIENT_CONFIG, ...config });
  const { authoritySecret: SecretId, timers } = settings;
  return {
    name: SecretId,
    read: async (name = SecretId) => (await readSecret(client, name, timers.awsCall))?.SecretString,
    async writeOnce(SecretString, step = 0) {
      const command = new PutSecretValueCommand({ SecretId, SecretString, ClientRequestToken: versionOf(step) });
      await withDeadline('PutSecretValue', timers.awsCall, (options) => client.send(command, options)).catch(
        tolerate('ResourceExistsException'),
      );
    },
  };
}
