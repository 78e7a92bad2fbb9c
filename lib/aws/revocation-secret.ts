import {
  CreateSecretCommand,
  DescribeSecretCommand,
  PutSecretValueCommand,
  SecretsManagerClient,
  type SecretsManagerClientConfig,
} from '@aws-sdk/client-secrets-manager';
import * as z from 'zod';
import { type Revocation, revocationSchema, type SavedRevocations } from '../clients/revocation.ts';
import type { Settings } from '../cluster/model/settings.ts';
import { parseJson } from '../common/parse.ts';
import { tagsOf, tagsToAdd } from '../stack/tags.ts';
import { namesOf } from '../stack/wiring.ts';
import { AwsCallError, tolerate, withDeadline } from './calls.ts';
import { readSecret } from './read-secret.ts';

const MOST_BYTES = 65_536;

const valueSchema = z.object({ format: z.literal(1), revoked: z.array(revocationSchema) });

/** The first revocation creates the secret, and nothing deletes it: a user's own authority outlasts any teardown. */
export function createRevocationSecret(settings: Settings, config: SecretsManagerClientConfig = {}): SavedRevocations {
  const client = new SecretsManagerClient(config);
  const { cluster, authoritySecret, timers } = settings;
  const SecretId = namesOf(cluster).revocations;

  async function create(): Promise<void> {
    // An organization may refuse a secret that lacks its tags. The authorities' secret has the stack's.
    const describe = new DescribeSecretCommand({ SecretId: authoritySecret });
    const model = await withDeadline('DescribeSecret', timers.awsCall, (options) =>
      client.send(describe, options),
    ).catch(tolerate('ResourceNotFoundException'));
    const Tags = tagsToAdd(tagsOf(model?.Tags));
    const Description = `The revoked client certificates of etcd cluster ${cluster}`;
    const command = new CreateSecretCommand({ Name: SecretId, Description, ...(Tags.length > 0 && { Tags }) });
    await withDeadline('CreateSecret', timers.awsCall, (options) => client.send(command, options)).catch(
      tolerate('ResourceExistsException'),
    );
  }

  return {
    async read() {
      const secret = await readSecret(client, SecretId, timers.awsCall).catch((error: unknown) => {
        if (!(error instanceof AwsCallError) || error.code !== 'InvalidRequestException') throw error;
        throw new Error(`secret ${SecretId} awaits deletion. Take it back with aws secretsmanager restore-secret`);
      });
      return secret ? parseJson(valueSchema, secret.SecretString, `secret ${SecretId}`).revoked : [];
    },
    async write(revocations) {
      const SecretString = valueFor(revocations);
      if (!SecretString) throw new Error(`secret ${SecretId} has no room for ${revocations.length} revocations`);
      const put = (): Promise<object> =>
        withDeadline('PutSecretValue', timers.awsCall, (options) =>
          client.send(new PutSecretValueCommand({ SecretId, SecretString }), options),
        );
      if (await put().catch(tolerate('ResourceNotFoundException'))) return;
      await create();
      await put();
    },
  };
}

/** When room runs short, what is only for people goes first. */
function valueFor(revocations: readonly Revocation[]): string | undefined {
  return [revocations, revocations.map(({ serial, expiresAt }) => ({ serial, expiresAt }))]
    .map((revoked) => JSON.stringify({ format: 1, revoked }))
    .find((value) => Buffer.byteLength(value) <= MOST_BYTES);
}
