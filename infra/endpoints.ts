import { Validations } from 'aws-cdk-lib';
import * as ec2 from 'aws-cdk-lib/aws-ec2';
import { Construct } from 'constructs';
import { limitDescriptions } from './limits.ts';

const GATEWAYS = { s3: ec2.GatewayVpcEndpointAwsService.S3, dynamodb: ec2.GatewayVpcEndpointAwsService.DYNAMODB };
const INTERFACES = {
  ec2: ec2.InterfaceVpcEndpointAwsService.EC2,
  autoscaling: ec2.InterfaceVpcEndpointAwsService.AUTOSCALING,
  elasticloadbalancing: ec2.InterfaceVpcEndpointAwsService.ELASTIC_LOAD_BALANCING,
  secretsmanager: ec2.InterfaceVpcEndpointAwsService.SECRETS_MANAGER,
  logs: ec2.InterfaceVpcEndpointAwsService.CLOUDWATCH_LOGS,
  ssm: ec2.InterfaceVpcEndpointAwsService.SSM,
  ssmmessages: ec2.InterfaceVpcEndpointAwsService.SSM_MESSAGES,
};

export type EndpointService = keyof typeof GATEWAYS | keyof typeof INTERFACES;

export interface EtcdEndpointsProps {
  /** The VPC that gets the endpoints. */
  readonly vpc: ec2.IVpc;

  /**
   * The subnets that the clusters run in.
   *
   * @default - the VPC's private subnets, or else its isolated ones
   */
  readonly vpcSubnets?: ec2.SubnetSelection;

  /**
   * The services for which the VPC has an endpoint already. A second one fails to create. They are `s3`, `dynamodb`,
   * `ec2`, `autoscaling`, `elasticloadbalancing`, `secretsmanager`, `logs`, `ssm` and `ssmmessages`. A cluster runs
   * without the last three, which are for the instances' logs and Session Manager.
   *
   * @default - none
   */
  readonly except?: EndpointService[];
}

/** What lets clusters run in subnets with no internet. A VPC needs one of these, however many clusters it has. */
export class EtcdEndpoints extends Construct {
  /** The VPC that has the endpoints. */
  readonly vpc: ec2.IVpc;

  constructor(scope: Construct, id: string, { vpc, vpcSubnets = {}, except = [] }: EtcdEndpointsProps) {
    super(scope, id);
    if (!vpc) throw new Error('EtcdEndpoints: vpc is required.');
    const known = Object.keys({ ...GATEWAYS, ...INTERFACES });
    const unknown = except.find((name) => !known.includes(name));
    if (unknown) throw new Error(`EtcdEndpoints: except can have ${known.join(', ')}; got ${unknown}.`);
    const wanted = <T>(services: Record<string, T>): [string, T][] =>
      Object.entries(services).filter(([name]) => !except.includes(name as EndpointService));
    this.vpc = vpc;
    limitDescriptions(this);

    for (const [name, service] of wanted(GATEWAYS))
      new ec2.GatewayVpcEndpoint(this, name, { vpc, service, subnets: [vpcSubnets] });
    // Private DNS sends the whole VPC's calls to these, so the whole VPC may use them.
    const securityGroup = new ec2.SecurityGroup(this, 'SecurityGroup', { vpc, allowAllOutbound: false });
    for (const [name, service] of wanted(INTERFACES)) {
      new ec2.InterfaceVpcEndpoint(this, name, {
        vpc,
        service,
        subnets: { ...vpcSubnets, onePerAz: true },
        securityGroups: [securityGroup],
      });
    }
    Validations.of(securityGroup).acknowledge({
      id: 'AwsSolutions-EC23',
      reason: "The source is the VPC's own address range, which the rule cannot resolve.",
    });
  }
}
