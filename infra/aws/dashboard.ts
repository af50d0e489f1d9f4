import { Duration } from 'aws-cdk-lib';
import {
  type Alarm,
  AlarmStatusWidget,
  Dashboard,
  GraphWidget,
  type IMetric,
  LogQueryWidget,
  SingleValueWidget,
} from 'aws-cdk-lib/aws-cloudwatch';
import type { Construct } from 'constructs';
import type { MetricName } from '../../lib/telemetry/metrics.ts';
import type { Functions, Site } from './functions.ts';
import { MINUTE, metricOf } from './metrics.ts';
import { QUERIES } from './queries.ts';

/** From the top: is the fleet converged; if not, where and why; what was done; how the pipeline itself is doing. */
export function createDashboard(scope: Construct, site: Site, functions: Functions, alarms: Alarm[]): Dashboard {
  const { service, queues, logGroup } = site;
  const ours = (statistic: string, ...names: MetricName[]): IMetric[] =>
    names.map((name) => metricOf(service, name, statistic));
  const spread = (name: MetricName): IMetric[] =>
    ['p50', 'p99', 'Maximum'].map((statistic) => metricOf(service, name, statistic).with({ label: statistic }));
  const graph = (title: string, left: IMetric[]): GraphWidget =>
    new GraphWidget({ title, left, width: 8, leftYAxis: { min: 0 } });
  const table = (title: keyof typeof QUERIES, width: number): LogQueryWidget =>
    new LogQueryWidget({ title, width, logGroupNames: [logGroup.logGroupName], queryLines: [...QUERIES[title]] });
  const labelled = (label: string): { label: string; period: Duration } => ({ label, period: MINUTE });
  const fleet = ours(
    'Maximum',
    'Bundles',
    'BundlesReady',
    'BundlesFailed',
    'BundlesStalled',
    'Clusters',
    'ClustersUnreachable',
  );

  return new Dashboard(scope, 'Dashboard', {
    defaultInterval: Duration.hours(12),
    widgets: [
      [
        new SingleValueWidget({
          title: 'Converged when every Bundle is ready',
          metrics: fleet,
          width: 24,
          height: 4,
          sparkline: true,
        }),
      ],
      [new AlarmStatusWidget({ title: 'Alarms', alarms, width: 24 })],
      [table('Bundles that are not applied, or stalled', 14), table('Unreachable clusters', 10)],
      [table('Deliveries that are not applied', 14), table('Errors', 10)],
      [
        graph('From change to applied (ms)', spread('ChangeToApplied')),
        graph('Passes', ours('Sum', 'PassesApplied', 'PassesFailed', 'PassesWaiting', 'PassesUnreachable', 'Errors')),
        graph('Objects', ours('Sum', 'ObjectsWritten', 'DriftRepairs', 'Recreates', 'Prunes')),
      ],
      [table('Deleted and recreated objects', 14), table('Objects that keep drifting', 10)],
      [
        graph('Length of a pass (ms)', spread('PassDuration')),
        graph(
          'Oldest message (s)',
          Object.entries(queues).map(([name, queue]) => queue.metricApproximateAgeOfOldestMessage(labelled(name))),
        ),
        graph(
          'Heartbeats',
          functions.watchers.map((_, shard) =>
            metricOf(service, 'Heartbeat', 'Sum', shard).with(labelled(`shard ${shard}`)),
          ),
        ),
      ],
      [
        graph(
          'Crashes and timeouts',
          functions.all.map((one) => one.metricErrors(labelled(one.node.id))),
        ),
        graph(
          'Throttles',
          functions.all.map((one) => one.metricThrottles(labelled(one.node.id))),
        ),
        graph(
          'Invocations',
          functions.all.map((one) => one.metricInvocations(labelled(one.node.id))),
        ),
      ],
    ],
  });
}
