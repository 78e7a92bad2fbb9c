import { ArnFormat, Duration, Stack } from 'aws-cdk-lib';
import * as cloudwatch from 'aws-cdk-lib/aws-cloudwatch';
import { SnsAction } from 'aws-cdk-lib/aws-cloudwatch-actions';
import * as iam from 'aws-cdk-lib/aws-iam';
import type * as logs from 'aws-cdk-lib/aws-logs';
import * as sns from 'aws-cdk-lib/aws-sns';
import { Construct, type IDependable } from 'constructs';
import { commandFor } from '../lib/cluster/model/controls.ts';
import { ALARMS, type AlarmName, type AlarmRule } from './alarms.ts';
import { createDashboard, type MetricOf } from './dashboard.ts';
import { survivesZoneLoss, type ValidatedProps } from './validate-props.ts';

export interface MonitoringParts {
  readonly validated: ValidatedProps;
  readonly metric: MetricOf;
  readonly controllerLogs: logs.ILogGroup;
  readonly instanceLogs: logs.ILogGroup;
  readonly ready: IDependable;
}

/** The alarms, their topic and the dashboard. */
export class Monitoring extends Construct {
  readonly topic: sns.ITopic;
  readonly alarms: Partial<Record<AlarmName, cloudwatch.Alarm>> = {};
  readonly dashboard: cloudwatch.Dashboard | undefined;

  constructor(scope: Construct, id: string, parts: MonitoringParts) {
    super(scope, id);
    const { validated, ready } = parts;
    const { alarmTopic, omitAlarms = [], dashboard = true } = validated.props.monitoring ?? {};
    this.topic = alarmTopic ?? this.#createTopic();
    // Where no placement can avoid a majority in one zone, that alarm would never end. Synth warns instead.
    const omitted = [...omitAlarms, ...(survivesZoneLoss(validated) ? [] : ['ZoneMajority'])];
    if (!validated.copy) omitted.push('CopyStale');
    if (validated.drill.enabled === false) omitted.push('DrillFailing');
    for (const name of Object.keys(ALARMS) as AlarmName[]) {
      if (omitted.includes(name)) continue;
      this.alarms[name] = this.#createAlarm(name, ALARMS[name], parts);
      // Neither the first deploy nor a teardown is an incident.
      this.alarms[name].node.addDependency(ready);
    }
    this.dashboard = dashboard
      ? createDashboard(this, { ...parts, cluster: validated.cluster, alarms: Object.values(this.alarms) })
      : undefined;
  }

  #createAlarm(
    name: AlarmName,
    rule: AlarmRule,
    { validated: { cluster, backup }, metric }: MonitoringParts,
  ): cloudwatch.Alarm {
    const { limit, statistic } = rule;
    const period = Duration.minutes(rule.minutes);
    const value = metric(rule.metric, { statistic, period });
    const slack = rule.plusLossWindow ? backup.lossWindowSeconds : 0;
    const [threshold, quiet] = 'below' in limit ? [limit.below, limit.below] : [limit.atLeast + slack, 0];
    const whileRunning = (): cloudwatch.IMetric =>
      new cloudwatch.MathExpression({
        expression: `gauge * (1 - zero) + ${quiet} * zero`,
        usingMetrics: { gauge: value, zero: metric('ScaledToZero', { statistic: cloudwatch.Stats.MAXIMUM, period }) },
        label: rule.metric,
        period,
      });
    const alarm = new cloudwatch.Alarm(this, name, {
      alarmName: `etcd-warden-${cluster}-${name}`,
      alarmDescription:
        `${rule.says} Start with: ${commandFor(cluster, 'status')}. ` +
        `Runbook, in the etcd-warden package: docs/runbooks.md#${name.toLowerCase()}`,
      metric: rule.onlyWhenRunning ? whileRunning() : value,
      threshold,
      comparisonOperator:
        'below' in limit
          ? cloudwatch.ComparisonOperator.LESS_THAN_THRESHOLD
          : cloudwatch.ComparisonOperator.GREATER_THAN_OR_EQUAL_TO_THRESHOLD,
      datapointsToAlarm: rule.periods,
      evaluationPeriods: rule.outOf ?? rule.periods,
      treatMissingData: cloudwatch.TreatMissingData[rule.silenceBreaches ? 'BREACHING' : 'IGNORE'],
    });
    alarm.addAlarmAction(new SnsAction(this.topic));
    return alarm;
  }

  #createTopic(): sns.Topic {
    const topic = new sns.Topic(this, 'Topic', { enforceSSL: true });
    const alarms = Stack.of(this).formatArn({
      service: 'cloudwatch',
      resource: 'alarm',
      resourceName: '*',
      arnFormat: ArnFormat.COLON_RESOURCE_NAME,
    });
    // Any policy takes the place of the default one, which is what lets the account's alarms publish.
    topic.addToResourcePolicy(
      new iam.PolicyStatement({
        principals: [new iam.ServicePrincipal('cloudwatch.amazonaws.com')],
        actions: ['sns:Publish'],
        resources: [topic.topicArn],
        conditions: { ArnLike: { 'aws:SourceArn': alarms } },
      }),
    );
    return topic;
  }
}
