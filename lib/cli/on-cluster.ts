import { type Command, InvalidArgumentError, Option } from 'commander';
import { CLUSTER_NAME, CLUSTER_NAME_RULE } from '../cluster/settings.ts';
import type { Admin, Whereabouts } from './admin-client.ts';

export type Named<T> = T & Partial<Whereabouts>;

/** A command with the options that say which cluster is meant. */
export function onCluster(parent: Command, name: string, description: string): Command {
  const cluster = new Option('--cluster <name>', "the cluster's name").env('ETCD_WARDEN_CLUSTER').argParser(parseName);
  return parent
    .command(name)
    .description(description)
    .addOption(cluster)
    .addOption(new Option('--profile <name>', 'the AWS profile').env('AWS_PROFILE'))
    .addOption(
      new Option('--region <region>', "the AWS region (default: AWS_REGION, or the profile's)").argParser(parseRegion),
    );
}

export async function adminOf({ cluster, profile, region }: Named<object>): Promise<Admin> {
  if (!cluster)
    throw new Error("Name the cluster with --cluster or ETCD_WARDEN_CLUSTER, or source a sandbox's env file.");
  // The AWS CLI reads AWS_DEFAULT_REGION, and the SDK does not.
  const { AWS_REGION, AWS_DEFAULT_REGION } = process.env;
  const { adminClient } = await import('./admin-client.ts');
  return adminClient({ cluster, profile, region: region || AWS_REGION || AWS_DEFAULT_REGION });
}

function parseName(text: string): string {
  if (CLUSTER_NAME.test(text)) return text;
  throw new InvalidArgumentError(`A name has ${CLUSTER_NAME_RULE}.`);
}

function parseRegion(text: string): string {
  if (/^[a-z]+(-[a-z]+)*-\d+$/.test(text)) return text;
  throw new InvalidArgumentError('A region looks like eu-west-1.');
}
