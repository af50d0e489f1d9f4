import { Alarm, type AlarmProps, ComparisonOperator, TreatMissingData } from 'aws-cdk-lib/aws-cloudwatch';
import { SnsAction } from 'aws-cdk-lib/aws-cloudwatch-actions';
import type { IFunction } from 'aws-cdk-lib/aws-lambda';
import { Construct } from 'constructs';
import { LATE_SECONDS } from '../../lib/aws/settings.ts';
import { QUEUE_NAMES } from '../../lib/queue/table.ts';
import type { MetricName } from '../../lib/telemetry/metrics.ts';
import { admitAlarms } from './alarm-topic.ts';
import { MINUTE, metricOf } from './metrics.ts';
import type { KubeferryProps } from './props.ts';
import type { StackQueues } from './queues.ts';

interface Row extends Pick<AlarmProps, 'metric' | 'evaluationPeriods' | 'comparisonOperator' | 'treatMissingData'> {
  readonly id: string;
  readonly threshold?: number;
  /** Its heading in docs/operating.md. */
  readonly runbook: string;
  readonly says: string;
}

function rowsFor(service: string, queues: StackQueues, shards: number, render?: IFunction): Row[] {
  const fleet = (name: MetricName, minutes: number, runbook: string, says: string): Row => ({
    id: name,
    runbook,
    says: `${says} for ${minutes} minutes`,
    metric: metricOf(service, name, 'Minimum'),
    evaluationPeriods: minutes,
    // Shard 0 does the counting. Its silence has an alarm of its own, and is no sign that a fault has cleared.
    treatMissingData: TreatMissingData.IGNORE,
  });
  const perMinute = { period: MINUTE, statistic: 'Maximum' };
  return [
    ...Array.from({ length: shards }, (_, shard) => ({
      id: `Heartbeat${shard}`,
      runbook: 'Watch heartbeat missing',
      says: `Watch shard ${shard} has been silent for 5 minutes, so changes and drift go unseen`,
      metric: metricOf(service, 'Heartbeat', 'Sum', shard),
      evaluationPeriods: 5,
      comparisonOperator: ComparisonOperator.LESS_THAN_THRESHOLD,
      treatMissingData: TreatMissingData.BREACHING,
    })),
    ...QUEUE_NAMES.map((name) => ({
      id: `${name}Late`,
      runbook: 'Oldest message too old',
      says: `A message has been in the ${name} queue for over ${LATE_SECONDS[name] / 60} minutes`,
      metric: queues[name].metricApproximateAgeOfOldestMessage(perMinute),
      threshold: LATE_SECONDS[name],
      evaluationPeriods: 3,
    })),
    ...(['deadFifo', 'deadRetry'] as const).map((name) => ({
      id: name,
      runbook: 'Dead letters',
      says: 'A message failed every try',
      metric: queues[name].metricApproximateNumberOfMessagesVisible(perMinute),
      evaluationPeriods: 1,
    })),
    ...(render ? [render] : []).map((one) => ({
      id: 'RenderErrors',
      runbook: 'Render crashing',
      says: 'The render function has crashed or timed out in each of 3 minutes',
      metric: one.metricErrors({ period: MINUTE }),
      evaluationPeriods: 3,
    })),
    fleet('ClustersUnreachable', 5, 'Cluster unreachable', 'A cluster has been unreachable'),
    fleet('BundlesFailed', 10, 'Bundle failed', 'A Bundle has had a failed manifest or source'),
    fleet('BundlesStalled', 10, 'Bundle stalled', 'A Bundle has been stalled'),
  ];
}

export function createAlarms(
  parent: Construct,
  props: KubeferryProps,
  service: string,
  queues: StackQueues,
  render?: IFunction,
): Alarm[] {
  const scope = new Construct(parent, 'Alarms');
  if (props.alarmTopic) admitAlarms(scope, props.alarmTopic);
  return rowsFor(service, queues, props.shards ?? 1, render).map(({ id, runbook, says, ...condition }) => {
    const alarm = new Alarm(scope, id, {
      alarmDescription: `${says}. See "${runbook}" in kubeferry's docs/operating.md.`,
      threshold: 1,
      treatMissingData: TreatMissingData.NOT_BREACHING,
      ...condition,
    });
    if (props.alarmTopic) {
      alarm.addAlarmAction(new SnsAction(props.alarmTopic));
      alarm.addOkAction(new SnsAction(props.alarmTopic));
    }
    return alarm;
  });
}
