import * as z from 'zod';

// The custom resources' types and properties. CloudFormation turns every value into a string.

export const RESOURCE_TYPES = {
  janitor: 'Custom::EtcdWardenJanitor',
  gate: 'Custom::EtcdWardenHealthGate',
  image: 'Custom::EtcdWardenImage',
  client: 'Custom::EtcdWardenClient',
  authentication: 'Custom::EtcdWardenAuthentication',
} as const;

export const janitorSchema = z.object({
  EtcdVersion: z.string(),
  EtcdFlags: z.array(z.string()).optional(),
  Arch: z.string().optional(),
  Placement: z.object({ InstanceType: z.string(), Zones: z.array(z.string()) }).optional(),
  /** What `Tags.of` adds. CloudFormation has the stack's own tags. */
  TemplateTags: z.array(z.object({ key: z.string(), value: z.string() })).default([]),
  /** Where etcd's archive comes from: upstream, or an `s3://` URL for the user's own. `UsersHash`: from `etcdSha256`. */
  Mirror: z.object({ Url: z.string(), Sha256: z.string(), UsersHash: z.stringbool().optional() }).optional(),
  Seed: z.object({ Url: z.string(), BareDb: z.stringbool() }).optional(),
  /** The bucket's name in stacks of the first release, whose secret does not say it. */
  FormerBucket: z.string(),
  /** The subnets and the security group that the seats' network interfaces are in. */
  Network: z.array(z.string()),
  DestroyData: z.stringbool(),
});
export type JanitorProperties = z.output<typeof janitorSchema>;

/** Its properties are there only to change when the cluster does. */
export const gateSchema = z.object({});

export const imageSchema = z.object({ Parameter: z.string() });
