const idOf = (namespace, name, dimensions) => `${namespace} ${name} ${dimensions.map((it) => it.join('=')).toSorted()}`;
const idIn = ({ Namespace, MetricName, Dimensions }) =>
  idOf(
    Namespace,
    MetricName,
    Dimensions.map(({ Name, Value }) => [Name, Value]),
  );
const alarmsOf = ({ live }) =>
  [...live.values()].filter(({ type }) => type === 'AWS::CloudWatch::Alarm').map(({ properties }) => properties);

/** The last value of each metric in these log entries, as CloudWatch would extract it from the embedded format. */
export function emittedIn(entries) {
  const emitted = new Map();
  for (const entry of entries) {
    for (const { Namespace, Dimensions, Metrics } of entry._aws?.CloudWatchMetrics ?? []) {
      for (const [names, metric] of Dimensions.flatMap((names) => Metrics.map((metric) => [names, metric]))) {
        const id = idOf(
          Namespace,
          metric.Name,
          names.map((name) => [name, entry[name]]),
        );
        if (Number.isFinite(entry[metric.Name])) emitted.set(id, { ...metric, value: entry[metric.Name] });
      }
    }
  }
  return emitted;
}

/** What an alarm reads, each with its name in the alarm's expression. */
export function inputsOf(alarm) {
  if (!alarm.Metrics) return [{ id: idIn(alarm), name: 'value', statistic: alarm.Statistic }];
  return alarm.Metrics.filter(({ MetricStat }) => MetricStat).map(({ Id, MetricStat }) => ({
    id: idIn(MetricStat.Metric),
    name: Id,
    statistic: MetricStat.Stat,
  }));
}

/** Every metric that a deployed stack's alarms and widgets name. */
export function metricsReadBy(stack) {
  const { widgets } = stack.live.values().find(({ body }) => body).body;
  const graphed = widgets
    .flatMap(({ properties }) => properties.metrics ?? [])
    .map((row) => {
      const [namespace, name, ...rest] = row.filter((cell) => typeof cell === 'string');
      const dimensions = rest.flatMap((cell, index) => (index % 2 ? [] : [[cell, rest[index + 1]]]));
      return { id: idOf(namespace, name, dimensions) };
    });
  return [...alarmsOf(stack).flatMap(inputsOf), ...graphed];
}

/** The alarms for which a period with just these values would breach. A missing value breaches nothing. Their expressions are plain arithmetic. */
export function breaching(stack, emitted) {
  const breaches = (alarm) => {
    const inputs = inputsOf(alarm);
    const expression = alarm.Metrics?.find(({ Expression }) => Expression).Expression ?? 'value';
    const values = inputs.map(({ id, statistic }) => (statistic === 'SampleCount' ? 1 : emitted.get(id)?.value));
    const value = new Function(...inputs.map(({ name }) => name), `return ${expression}`)(...values);
    return { LessThanThreshold: value < alarm.Threshold, GreaterThanOrEqualToThreshold: value >= alarm.Threshold }[
      alarm.ComparisonOperator
    ];
  };
  return alarmsOf(stack)
    .filter(breaches)
    .map(({ AlarmName }) => AlarmName.split('-').at(-1))
    .toSorted();
}
