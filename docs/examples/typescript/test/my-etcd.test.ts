import { App } from 'aws-cdk-lib';
import { Annotations, Match, Template } from 'aws-cdk-lib/assertions';
import { MyEtcdStack } from '../lib/my-etcd-stack';

test('the cluster spans three zones, and etcd-warden has no warning about it', () => {
  const stack = new MyEtcdStack(new App(), 'Test');

  Template.fromStack(stack).hasResourceProperties('AWS::AutoScaling::AutoScalingGroup', {
    AutoScalingGroupName: 'etcd-warden-k8s',
    VPCZoneIdentifier: [Match.anyValue(), Match.anyValue(), Match.anyValue()],
  });
  Annotations.fromStack(stack).hasNoWarning('*', Match.stringLikeRegexp('etcd-warden:'));
});
