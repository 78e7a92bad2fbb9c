import { Fn, Stack, type StackProps } from 'aws-cdk-lib';
import * as ec2 from 'aws-cdk-lib/aws-ec2';
import * as iam from 'aws-cdk-lib/aws-iam';
import { EmailSubscription } from 'aws-cdk-lib/aws-sns-subscriptions';
import type { Construct } from 'constructs';
import { EtcdCluster } from 'etcd-warden';

/** Three members in three zones, and a way in for Kubernetes' API servers. */
export class MyEtcdStack extends Stack {
  constructor(scope: Construct, id: string, props?: StackProps) {
    super(scope, id, props);

    // A stack without env would get two zones, and two cannot survive the loss of either.
    const availabilityZones = [0, 1, 2].map((index) => Fn.select(index, Fn.getAzs()));
    const vpc = new ec2.Vpc(this, 'Vpc', { availabilityZones });

    const cluster = new EtcdCluster(this, 'Etcd', {
      vpc,
      clusterName: 'k8s',
      etcdVersion: '3.6.14',
      volume: { sizeGiB: 40 },
      backup: { retention: { daily: 30 } },
    });
    cluster.alarmTopic.addSubscription(new EmailSubscription('ops@example.com'));

    // Give this group and this role to the API servers' instances.
    const apiServers = new ec2.SecurityGroup(this, 'ApiServers', { vpc });
    const role = new iam.Role(this, 'ApiServerRole', { assumedBy: new iam.ServicePrincipal('ec2.amazonaws.com') });
    apiServers.connections.allowToDefaultPort(cluster);
    cluster.addClient('apiserver').grantRead(role);
  }
}
