import { CustomResource, type ITaggableV2, Stack, TagManager, TagType } from 'aws-cdk-lib';
import type * as lambda from 'aws-cdk-lib/aws-lambda';
import { Construct } from 'constructs';
import { RESOURCE_TYPES } from '../lib/deploy/resources.ts';
import { allowObject, allowSource } from './permissions.ts';
import type { Storage } from './storage.ts';
import type { ValidatedProps } from './validate-props.ts';

export interface JanitorProps {
  readonly validated: ValidatedProps;
  readonly storage: Storage;
  readonly deploy: lambda.IFunction;
  readonly securityGroupId: string;
}

/** What the deploy function does before the group exists, and after it has gone. */
export class Janitor extends Construct implements ITaggableV2 {
  /** Collects what `Tags.of` would give the secret, if the template had it. */
  readonly cdkTagManager = new TagManager(TagType.STANDARD, 'AWS::SecretsManager::Secret');

  constructor(scope: Construct, id: string, { validated, storage, deploy, securityGroupId }: JanitorProps) {
    super(scope, id);
    const { cluster, etcdVersion, etcdFlags, arch, archive } = validated;
    const { etcdArchive: own, etcdSha256, initialSeed: seed } = validated.props;
    const { account, region } = Stack.of(this);
    if (own) allowObject(deploy, own.bucket, own.key);
    if (seed?.key.endsWith('/')) allowSource(deploy, seed.bucket, `${seed.key}*`);
    else if (seed) allowObject(deploy, seed.bucket, seed.key);

    new CustomResource(this, 'Default', {
      resourceType: RESOURCE_TYPES.janitor,
      serviceToken: deploy.functionArn,
      properties: {
        EtcdVersion: etcdVersion,
        EtcdFlags: etcdFlags,
        Arch: arch,
        Placement: {
          InstanceType: validated.instanceType.toString(),
          Zones: validated.subnets.map(({ availabilityZone }) => availabilityZone),
        },
        TemplateTags: this.cdkTagManager.renderedTags,
        Mirror: { Url: archive.url, Sha256: archive.sha256, ...(etcdSha256 && { UsersHash: 'true' }) },
        Seed: seed && { Url: seed.bucket.s3UrlForObject(seed.key), BareDb: `${seed.bareDb ?? false}` },
        Bucket: storage.bucket.bucketName,
        FormerBucket: `ew-${cluster}-${account}-${region}`,
        // The seats' interfaces are in these, so naming them also has the janitor clear up before they are deleted.
        Network: [securityGroupId, ...validated.subnets.map(({ subnetId }) => subnetId)],
        DestroyData: `${validated.destroysData}`,
      },
    });
  }
}
