import type * as ec2 from 'aws-cdk-lib/aws-ec2';
import type * as iam from 'aws-cdk-lib/aws-iam';
import type { SettingsInput } from '../lib/cluster/model/settings.ts';
import { settingsFor } from '../lib/stack/wiring.ts';
import type { Balancer } from './network.ts';
import type { Storage } from './storage.ts';
import type { ValidatedProps } from './validate-props.ts';

interface Parts {
  readonly storage: Storage;
  readonly role: iam.Role;
  readonly balancer: Balancer;
  readonly securityGroup: ec2.ISecurityGroup;
}

/** What the functions are told of the props and of the stack's resources. */
export function settingsOf(
  validated: ValidatedProps,
  { storage, role, balancer, securityGroup }: Parts,
): SettingsInput {
  const { cluster, size, spares, backup, maintenance, recovery, etcdFlags, release, volume, props } = validated;
  return settingsFor(cluster, {
    ...{ size, spares, backup, maintenance, recovery, etcdFlags },
    etcd: release,
    drill: { enabled: validated.drill.enabled, everyHours: validated.drill.everyHours },
    bucket: storage.bucket.bucketName,
    copy: validated.copy,
    instanceRoleId: role.roleId,
    subnets: validated.subnets.map((subnet) => ({ zone: subnet.availabilityZone, id: subnet.subnetId })),
    securityGroup: securityGroup.securityGroupId,
    volumeGiB: volume.sizeGiB,
    volumeIops: volume.iops,
    volumeThroughput: volume.throughput,
    volumeKey: props.volume?.kmsKey?.keyArn,
    targetGroup: balancer.targetGroupArn,
    dnsNames: [balancer.dnsName, ...validated.dnsNames],
    clientAuthoritySecret: props.clientCa && (props.clientCa.secretFullArn ?? props.clientCa.secretName),
  });
}
