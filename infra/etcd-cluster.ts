import { Annotations, CfnOutput, CfnResource, CustomResource, Duration, Stack } from 'aws-cdk-lib';
import * as cloudwatch from 'aws-cdk-lib/aws-cloudwatch';
import * as ec2 from 'aws-cdk-lib/aws-ec2';
import * as iam from 'aws-cdk-lib/aws-iam';
import type * as lambda from 'aws-cdk-lib/aws-lambda';
import type * as logs from 'aws-cdk-lib/aws-logs';
import type * as s3 from 'aws-cdk-lib/aws-s3';
import type * as secretsmanager from 'aws-cdk-lib/aws-secretsmanager';
import type * as sns from 'aws-cdk-lib/aws-sns';
import { Construct, DependencyGroup, type IDependable } from 'constructs';
import { agentPartOf, urlOf } from '../lib/cluster/model/settings.ts';
import { RESOURCE_TYPES } from '../lib/deploy/resources.ts';
import { dimensionsOf, type MetricName } from '../lib/stack/metrics.ts';
import { DEFAULT_PORTS, METRICS_NAMESPACE, namesOf } from '../lib/stack/wiring.ts';
import { acknowledgeWildcards } from './acknowledgements.ts';
import { Clients } from './clients.ts';
import { Controller } from './controller.ts';
import { CopyFunction } from './copy-function.ts';
import { DrillProject } from './drill-project.ts';
import type { AlarmsByName } from './exact-types.ts';
import { Janitor } from './janitor.ts';
import { limitDescriptions } from './limits.ts';
import { Members } from './members.ts';
import { Monitoring } from './monitoring.ts';
import { Balancer, createSecurityGroups } from './network.ts';
import { allowSource, Permissions } from './permissions.ts';
import type { ClientOptions, EtcdClusterProps } from './props.ts';
import { settingsOf } from './settings.ts';
import { Storage } from './storage.ts';
import { validateProps, warningsOf } from './validate-props.ts';

/** An etcd cluster on EC2, and the serverless controller that keeps it alive. */
export class EtcdCluster extends Construct implements ec2.IConnectable {
  /** The name that the CLI takes with `--cluster`. */
  readonly clusterName: string;

  /** The URL for clients. */
  readonly endpoint: string;

  /** For `node.addDependency`, on what needs the cluster to be up. */
  readonly ready: IDependable;

  /** The load balancer's DNS name. */
  readonly hostname: string;

  /** The security groups of the members and the load balancer. The default port is etcd's client port. */
  readonly connections: ec2.Connections;

  /** Where the backups are, under the cluster's name. */
  readonly bucket: s3.IBucket;

  /** For what `extraUserData` needs. */
  readonly instanceRole: iam.IRole;

  /** Where the alarms go. Nobody hears of them until it has a subscription. */
  readonly alarmTopic: sns.ITopic;

  /** By name, for further actions. An alarm that the stack does not have is absent. */
  readonly alarms: AlarmsByName;

  /** For further widgets. */
  readonly dashboard: cloudwatch.Dashboard | undefined;

  /** The log of all the functions. */
  readonly controllerLogs: logs.ILogGroup;

  /** What the agent, the shipper and etcd log, in a stream for each instance. */
  readonly instanceLogs: logs.ILogGroup;

  readonly #admin: lambda.IFunction;
  readonly #reader: lambda.IFunction;
  readonly #clients: Clients;
  readonly #members: ec2.ISecurityGroup;

  constructor(scope: Construct, id: string, props: EtcdClusterProps) {
    super(scope, id);
    const validated = validateProps(props);
    const stack = Stack.of(this);
    const storage = new Storage(this, 'Storage', validated);
    const role = new iam.Role(this, 'InstanceRole', { assumedBy: new iam.ServicePrincipal('ec2.amazonaws.com') });
    const groups = createSecurityGroups(this, props.vpc);
    const balancer = new Balancer(this, 'Balancer', validated, groups.members);

    const settings = settingsOf(validated, { storage, role, balancer, securityGroup: groups.members });
    const settingsJson = stack.toJsonString(settings);
    const controller = new Controller(this, 'Controller', {
      validated,
      storage,
      securityGroup: groups.controller,
      settingsJson,
    });
    const { deploy } = controller;
    const janitor = new Janitor(this, 'Janitor', {
      validated,
      storage,
      deploy,
      securityGroupId: groups.members.securityGroupId,
    });
    const agentSettingsJson = stack.toJsonString(agentPartOf(settings));
    const members = new Members(this, 'Members', {
      ...{ validated, role, deploy, securityGroup: groups.members },
      settingsJson: agentSettingsJson,
    });
    const gate = new CustomResource(this, 'HealthGate', {
      resourceType: RESOURCE_TYPES.gate,
      serviceToken: deploy.functionArn,
      properties: { Settings: settingsJson, TemplateVersion: members.templateVersion, Code: controller.codeHash },
    });

    const permissions = new Permissions(validated, storage);
    permissions.agent(role);
    permissions.admin(controller.admin);
    permissions.reader(controller.reader);
    permissions.backup(controller.backup);
    permissions.reconcile(controller.reconcile, balancer.targetGroupArn);
    permissions.certificates(controller.certificates);
    permissions.deploy(deploy);
    if (controller.drill) {
      const { logGroup } = controller;
      const build = new DrillProject(this, 'DrillBuild', { validated, logGroup, settingsJson: agentSettingsJson });
      permissions.drill(controller.drill, build.role);
      // An account that cannot have the project fails the deploy before there is an instance.
      members.group.node.addDependency(build);
    }
    const { copy } = props.backup ?? {};
    if (copy) {
      // A first deploy that fails must leave nothing of its cluster in the copy.
      new CopyFunction(this, 'Copy', { cluster: validated.cluster, copy, controller, permissions }).node.addDependency(
        gate,
      );
      allowSource(controller.admin, copy.bucket, `${validated.cluster}/*`);
    }

    // The table's name is the cluster's, so a second stack with that name fails there, before its janitor can exist.
    janitor.node.addDependency(storage);
    // It refuses a move to another network before the functions have made it.
    for (const inVpc of [controller.reconcile, controller.backup]) inVpc.node.addDependency(janitor);
    // Rules that the user adds later are left out: they name a client, which may itself wait for the cluster.
    const network = [balancer, groups.members, groups.controller].flatMap(({ node }) =>
      node.findAll().filter(CfnResource.isCfnResource),
    );
    // Hooks fire for the first instance and for the last, so all that answers them must outlast the group.
    members.group.node.addDependency(controller, janitor, ...network, ...(props.endpoints ? [props.endpoints] : []));
    // A gateway endpoint changes the route to its service, which cuts a booting instance's downloads.
    const gateways = props.vpc.node.findAll().filter((it) => it instanceof ec2.GatewayVpcEndpoint);
    members.group.node.addDependency(props.vpc.internetConnectivityEstablished, ...gateways);
    gate.node.addDependency(members.group);

    this.clusterName = validated.cluster;
    this.hostname = balancer.dnsName;
    this.endpoint = urlOf(balancer.dnsName, DEFAULT_PORTS.client);
    this.bucket = storage.bucket;
    this.instanceRole = role;
    this.#admin = controller.admin;
    this.#reader = controller.reader;
    this.connections = new ec2.Connections({
      securityGroups: [groups.members, balancer.securityGroup],
      defaultPort: ec2.Port.tcp(DEFAULT_PORTS.client),
    });
    this.controllerLogs = controller.logGroup;
    this.instanceLogs = members.logGroup;
    this.#members = groups.members;
    this.#clients = new Clients(this, 'Clients', {
      validated,
      controller,
      endpoint: this.endpoint,
      ready: gate,
    });
    const { authentication } = this.#clients;
    this.ready = authentication ? new DependencyGroup(gate, authentication) : gate;
    const monitoring = new Monitoring(this, 'Monitoring', {
      validated,
      metric: (name, options) => this.metric(name, options),
      controllerLogs: controller.logGroup,
      instanceLogs: this.instanceLogs,
      ready: gate,
    });
    this.alarmTopic = monitoring.topic;
    this.alarms = monitoring.alarms;
    this.dashboard = monitoring.dashboard;
    this.#output();
    limitDescriptions(this);
    acknowledgeWildcards(this);
    for (const [name, warning] of Object.entries(warningsOf(validated))) {
      if (warning) Annotations.of(this).addWarningV2(`etcd-warden:${name}`, warning);
    }
  }

  /**
   * A secret whose JSON has `endpoint`, `ca`, `certificate`, `key` and `expiresAt`. It is filled during the deploy, and
   * kept renewed. The name is the certificate's common name, and so etcd's user once its authentication is on.
   * `prefixes` and `readOnly` say what that user may do.
   */
  addClient(name: string, options: ClientOptions = {}): secretsmanager.ISecret {
    return this.#clients.add(name, options);
  }

  /** Opens the members' Prometheus port, which is plain HTTP and serves no keys. */
  allowMetricsFrom(scraper: ec2.IConnectable): void {
    this.#members.connections.allowFrom(scraper, ec2.Port.tcp(DEFAULT_PORTS.metrics), 'Prometheus metrics of etcd');
  }

  /** Lets it use every command of the CLI: it can then read all of the data, and replace it. */
  grantAdmin(grantee: iam.IGrantable): iam.Grant {
    return this.#admin.grantInvoke(grantee);
  }

  /** Lets it see the status, plans, the history and the list of clients. It can get no data and no credential. */
  grantReadOnly(grantee: iam.IGrantable): iam.Grant {
    return this.#reader.grantInvoke(grantee);
  }

  /** Lets it read the backups, which hold all of the data. */
  grantReadBackups(grantee: iam.IGrantable): iam.Grant {
    return this.bucket.grantRead(grantee, `${this.clusterName}/*`);
  }

  /** Lets `reseed --from s3://…` read these objects, by default all in the bucket, also behind delete markers. */
  allowReseedFrom(bucket: s3.IBucket, keyPattern = '*'): void {
    allowSource(this.#admin, bucket, keyPattern);
  }

  /**
   * One of the cluster's metrics, by its name. It is emitted once a minute, and at each change. The methods for single
   * metrics take the worst value as the statistic.
   */
  metric(metricName: MetricName, options?: cloudwatch.MetricOptions): cloudwatch.Metric {
    const dimensionsMap = dimensionsOf(this.clusterName);
    const metric = { namespace: METRICS_NAMESPACE, metricName, dimensionsMap, period: Duration.minutes(1) };
    return new cloudwatch.Metric({ ...metric, ...options }).attachTo(this);
  }

  /** 1 if all voters serve. */
  metricHealthy(options?: cloudwatch.MetricOptions): cloudwatch.Metric {
    return this.metric('Healthy', { statistic: cloudwatch.Stats.MINIMUM, ...options });
  }

  /** 1 if the controller sees a quorum. */
  metricHasQuorum(options?: cloudwatch.MetricOptions): cloudwatch.Metric {
    return this.metric('HasQuorum', { statistic: cloudwatch.Stats.MINIMUM, ...options });
  }

  /** 1 if backups are late or failing. */
  metricBackupStale(options?: cloudwatch.MetricOptions): cloudwatch.Metric {
    return this.metric('BackupStale', { statistic: cloudwatch.Stats.MAXIMUM, ...options });
  }

  /** How many voters serve. */
  metricServingVoters(options?: cloudwatch.MetricOptions): cloudwatch.Metric {
    return this.metric('ServingVoters', { statistic: cloudwatch.Stats.MINIMUM, ...options });
  }

  /** Of the largest of the voters' database files. */
  metricDatabaseBytes(options?: cloudwatch.MetricOptions): cloudwatch.Metric {
    return this.metric('DatabaseBytes', { statistic: cloudwatch.Stats.MAXIMUM, ...options });
  }

  /** Of the voter that is nearest to its quota. */
  metricQuotaUsedPercent(options?: cloudwatch.MetricOptions): cloudwatch.Metric {
    return this.metric('QuotaUsedPercent', { statistic: cloudwatch.Stats.MAXIMUM, ...options });
  }

  /** Of the fullest of the seats' volumes. */
  metricVolumeUsedPercent(options?: cloudwatch.MetricOptions): cloudwatch.Metric {
    return this.metric('VolumeUsedPercent', { statistic: cloudwatch.Stats.MAXIMUM, ...options });
  }

  /** Of the authority, member or client whose certificate expires first. */
  metricCertificateDaysLeft(options?: cloudwatch.MetricOptions): cloudwatch.Metric {
    return this.metric('CertificateDaysLeft', { statistic: cloudwatch.Stats.MINIMUM, ...options });
  }

  #output(): void {
    const { clusterName: name } = this;
    const { region } = Stack.of(this);
    const payload = JSON.stringify({ action: 'reseed', from: 'latest' });
    const outputs = {
      Endpoint: this.endpoint,
      Backups: this.bucket.s3UrlForObject(`${name}/`),
      StatusCommand: `AWS_REGION=${region} etcd-warden status --cluster ${name}`,
      ReseedCommand: `AWS_REGION=${region} etcd-warden reseed --cluster ${name} --from latest`,
      ReseedWithoutCli:
        `aws lambda invoke --region ${region} --function-name ${namesOf(name).admin} --cli-read-timeout 0 ` +
        `--cli-binary-format raw-in-base64-out --payload '${payload}' /dev/stdout`,
      AlarmTopic: this.alarmTopic.topicArn,
      ControllerLogs: this.controllerLogs.logGroupName,
      InstanceLogs: this.instanceLogs.logGroupName,
    };
    // A reseed can lose writes, so a command that is pasted by mistake must not start one.
    const descriptions: Partial<Record<string, string>> = {
      ReseedCommand: `Shows what a reseed would do. To reseed, add: --confirm ${name}`,
      ReseedWithoutCli: `Shows what a reseed would do. To reseed, add to the payload: "confirm":"${name}"`,
    };
    for (const [id, value] of Object.entries(outputs))
      new CfnOutput(this, id, { value, description: descriptions[id] });
  }
}
