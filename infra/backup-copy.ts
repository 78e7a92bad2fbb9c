import { Duration, RemovalPolicy, Stack, Token, Validations } from 'aws-cdk-lib';
import * as iam from 'aws-cdk-lib/aws-iam';
import * as s3 from 'aws-cdk-lib/aws-s3';
import { Construct } from 'constructs';
import * as z from 'zod';
import { CLUSTER_NAME, CLUSTER_NAME_RULE } from '../lib/cluster/model/settings.ts';
import { parse } from '../lib/common/parse.ts';

export interface EtcdBackupCopyProps {
  /** A literal, since a stack in another region or account has to name it. */
  readonly bucketName: string;

  /** The cluster whose copy function may write here. */
  readonly clusterName: string;

  /**
   * The account that the cluster is in.
   *
   * @default - this stack's
   */
  readonly sourceAccount?: string;

  /**
   * For how long a restore can still read what has been expired or deleted. This is the time that you have to notice
   * that the cluster's account has been taken over.
   *
   * @default 7
   */
  readonly undeleteDays?: number;

  /**
   * Locks each object from when it is copied, also against this account. Object Lock cannot be turned off again.
   *
   * @default - no lock
   */
  readonly objectLock?: s3.ObjectLockRetention;
}

const propsSchema = z.strictObject({
  bucketName: z.string().refine((name) => !Token.isUnresolved(name), 'it should be a literal'),
  clusterName: z.string().regex(CLUSTER_NAME, CLUSTER_NAME_RULE),
  sourceAccount: z
    .string()
    .refine((id) => Token.isUnresolved(id) || /^\d{12}$/.test(id), 'it should be 12 digits')
    .optional(),
  undeleteDays: z.int().positive().default(7),
  objectLock: z.looseObject({ mode: z.string() }).optional(),
});

/** The role's name is generated, so the copy's bucket knows it by its path. */
export function copyRolePath(cluster: string): string {
  return `/etcd-warden/${cluster}/copy/`;
}

/** What the copy function needs in the second bucket. It can overwrite nothing, and remove no version. */
export function copyStatements(
  bucket: s3.IBucket,
  cluster: string,
): { actions: string[]; resources: string[]; conditions?: iam.Conditions }[] {
  const folders = (...names: string[]): string[] => names.map((name) => bucket.arnForObjects(`${cluster}/${name}/*`));
  const written = folders('generations', 'floors', 'snapshots', 'log');
  return [
    // Without permission to list the whole bucket, S3 says "forbidden" where it means "no such key".
    { actions: ['s3:ListBucket'], resources: [bucket.bucketArn] },
    { actions: ['s3:GetObject', 's3:AbortMultipartUpload'], resources: written },
    { actions: ['s3:PutObject'], resources: written, conditions: { Null: { 's3:if-none-match': 'false' } } },
    // The parts of a multipart upload carry no condition. The call that completes it does.
    {
      actions: ['s3:PutObject'],
      resources: folders('snapshots'),
      conditions: { Bool: { 's3:ObjectCreationOperation': 'false' } },
    },
    { actions: ['s3:DeleteObject'], resources: folders('snapshots', 'log') },
  ];
}

/** A bucket for `backup.copy`. It belongs in a stack of its own, in another region or account than the cluster. */
export class EtcdBackupCopy extends Construct {
  /** For the cluster's `backup.copy.bucket`. */
  readonly bucket: s3.IBucket;

  constructor(scope: Construct, id: string, props: EtcdBackupCopyProps) {
    super(scope, id);
    const { account, partition } = Stack.of(this);
    const checked = parse(propsSchema, props, 'EtcdBackupCopy: props');
    const { bucketName, clusterName, sourceAccount = account, undeleteDays } = checked;
    const bucket = new s3.Bucket(this, 'Bucket', {
      bucketName,
      blockPublicAccess: s3.BlockPublicAccess.BLOCK_ALL,
      encryption: s3.BucketEncryption.S3_MANAGED,
      enforceSSL: true,
      versioned: true,
      // What the other account writes is then this account's.
      objectOwnership: s3.ObjectOwnership.BUCKET_OWNER_ENFORCED,
      objectLockDefaultRetention: props.objectLock,
      // No rule expires a current object by its age: that would take the last backups of a cluster that is lost.
      lifecycleRules: [
        {
          noncurrentVersionExpiration: Duration.days(undeleteDays),
          expiredObjectDeleteMarker: true,
          abortIncompleteMultipartUploadAfter: Duration.days(1),
        },
      ],
      // The name is fixed, so an empty bucket that a failed first deploy left behind would stop the next.
      removalPolicy: RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE,
    });
    const role = `arn:${partition}:iam::${sourceAccount}:role${copyRolePath(clusterName)}*`;
    for (const { conditions, ...statement } of copyStatements(bucket, clusterName)) {
      bucket.addToResourcePolicy(
        new iam.PolicyStatement({
          ...statement,
          // A policy cannot name a role that does not exist yet, and would not follow one that is made anew.
          principals: [new iam.AccountPrincipal(sourceAccount)],
          conditions: { ...conditions, ArnLike: { 'aws:PrincipalArn': role } },
        }),
      );
    }
    Validations.of(bucket).acknowledge({
      id: 'AwsSolutions-S1',
      reason: 'The change log writes every two seconds. For access logs, bring a bucket that has them.',
    });
    this.bucket = bucket;
  }
}
