import { Metrics } from '@aws-lambda-powertools/metrics';
import { dimensionsOf, type MetricName, unitOf } from '../stack/metrics.ts';
import { METRICS_NAMESPACE } from '../stack/wiring.ts';

export type Emit = (values: Partial<Record<MetricName, number>>) => void;

/** In CloudWatch's embedded format, on standard output, so that it takes no call and no endpoint. */
export function createEmitter(cluster: string): Emit {
  const { service: serviceName, ...defaultDimensions } = dimensionsOf(cluster);
  const metrics = new Metrics({ namespace: METRICS_NAMESPACE, serviceName, defaultDimensions });
  return (values) => {
    for (const [name, value] of Object.entries(values)) metrics.addMetric(name, unitOf(name as MetricName), value);
    metrics.publishStoredMetrics();
  };
}
