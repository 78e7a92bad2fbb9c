import {
  DescribeSecretCommand,
  PutSecretValueCommand,
  SecretsManagerClient,
  type SecretsManagerClientConfig,
} from '@aws-sdk/client-secrets-manager';
import type { ClientSecrets } from '../clients/ports.ts';
import type { Settings } from '../cluster/model/settings.ts';
import { tolerate, withDeadline } from './calls.ts';
import { readSecret } from './read-secret.ts';

export function createClientSecrets({ timers }: Settings, config: SecretsManagerClientConfig = {}): ClientSecrets {
  const client = new SecretsManagerClient(config);
  return {
    read: async (SecretId) => (await readSecret(client, SecretId, timers.awsCall))?.SecretString,
    async write(SecretId, SecretString) {
      const command = new PutSecretValueCommand({ SecretId, SecretString });
      await withDeadline('PutSecretValue', timers.awsCall, (options) => client.send(command, options));
    },
    async exists(SecretId) {
      const command = new DescribeSecretCommand({ SecretId });
      const secret = await withDeadline('DescribeSecret', timers.awsCall, (options) =>
        client.send(command, options),
      ).catch(tolerate('ResourceNotFoundException'));
      return secret !== undefined && !secret.DeletedDate;
    },
  };
}
