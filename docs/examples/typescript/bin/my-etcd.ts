import { App } from 'aws-cdk-lib';
import { MyEtcdStack } from '../lib/my-etcd-stack';

new MyEtcdStack(new App(), 'MyEtcdStack');
