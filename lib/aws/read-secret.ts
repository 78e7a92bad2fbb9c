import {
  GetSecretValueCommand,
  type GetSecretValueCommandOutput,
  type SecretsManagerClient,
} from '@aws-sdk/client-secrets-manager';
import { tolerate, withDeadline } from './calls.ts';

/** Nothing, if the secret does not exist or has no value yet. */
export function readSecret(
  client: SecretsManagerClient,
  SecretId: string,
  deadline: number,
): Promise<GetSecretValueCommandOutput | undefined> {
  const command = new GetSecretValueCommand({ SecretId });
  return withDeadline('GetSecretValue', deadline, (options) => client.send(command, options)).catch(
    tolerate('ResourceNotFoundException'),
  );
}
