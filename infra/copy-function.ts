import { ArnFormat, Duration, Stack, Validations } from 'aws-cdk-lib';
import * as events from 'aws-cdk-lib/aws-events';
import { LambdaFunction } from 'aws-cdk-lib/aws-events-targets';
import * as iam from 'aws-cdk-lib/aws-iam';
import type * as lambda from 'aws-cdk-lib/aws-lambda';
import { Construct } from 'constructs';
import { namesOf, SCHEDULE_MINUTES } from '../lib/stack/wiring.ts';
import { copyRolePath, copyStatements } from './backup-copy.ts';
import type { CopyProps } from './backup-props.ts';
import type { Controller } from './controller.ts';
import { allow, type Permissions, SAVE_REVOCATIONS } from './permissions.ts';

export interface CopyFunctionProps {
  readonly cluster: string;
  readonly copy: CopyProps;
  readonly controller: Controller;
  readonly permissions: Permissions;
}

/**
 * Copies the backups and the authorities. It is outside the VPC, whose S3 endpoint reaches no other region. Nothing
 * that it creates is a resource of the stack, so neither a rollback nor turning it off deletes any of it.
 */
export class CopyFunction extends Construct {
  constructor(scope: Construct, id: string, { cluster, copy, controller, permissions }: CopyFunctionProps) {
    super(scope, id);
    const { bucket, authoritiesRegion } = copy;
    const assumedBy = new iam.ServicePrincipal('lambda.amazonaws.com');
    const role = new iam.Role(this, 'Role', { assumedBy, path: copyRolePath(cluster) });
    const handler: lambda.Function = controller.createFunction(this, 'Function', 'copy', { role, retryAttempts: 0 });
    Validations.of(this).acknowledge({
      id: 'AwsSolutions-L1',
      reason: 'The bundles are built for, and tested on, Node 24.',
    });

    permissions.copy(role, authoritiesRegion !== undefined);
    // Anyone can take the name of a bucket that has been deleted.
    const owner = { StringEquals: { 's3:ResourceAccount': bucket.env.account } };
    for (const { actions, resources, conditions } of copyStatements(bucket, cluster))
      allow(role, actions, resources, { ...conditions, ...owner });
    // A grant would have the key's stack depend on this one.
    if (bucket.encryptionKey) allow(role, ['kms:Decrypt', 'kms:GenerateDataKey'], [bucket.encryptionKey.keyArn]);
    if (authoritiesRegion) {
      const secret = (name: string): string =>
        Stack.of(this).formatArn({
          ...{ service: 'secretsmanager', region: authoritiesRegion, resource: 'secret' },
          resourceName: `${name}*`,
          arnFormat: ArnFormat.COLON_RESOURCE_NAME,
        });
      const actions = ['CreateSecret', 'DescribeSecret', 'RestoreSecret', 'GetSecretValue', 'PutSecretValue'];
      allow(
        role,
        actions.map((name) => `secretsmanager:${name}`),
        [secret(namesOf(cluster).secret)],
      );
      allow(role, SAVE_REVOCATIONS, [secret(namesOf(cluster).revocations)]);
    }
    new events.Rule(this, 'Schedule', {
      schedule: events.Schedule.rate(Duration.minutes(SCHEDULE_MINUTES)),
      targets: [new LambdaFunction(handler, { maxEventAge: Duration.minutes(SCHEDULE_MINUTES) })],
    });
  }
}
