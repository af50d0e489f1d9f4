import { Duration } from 'aws-cdk-lib';
import { Metric } from 'aws-cdk-lib/aws-cloudwatch';
import { METRIC_NAMESPACE, type MetricName } from '../../lib/telemetry/metrics.ts';

export const MINUTE = Duration.minutes(1);

/** One of the metrics that the handlers emit. */
export function metricOf(service: string, metricName: MetricName, statistic: string, shard?: number): Metric {
  const dimensionsMap = { service, ...(shard !== undefined && { shard: String(shard) }) };
  return new Metric({ namespace: METRIC_NAMESPACE, metricName, dimensionsMap, statistic, period: MINUTE });
}
