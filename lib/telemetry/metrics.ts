import type { Action } from './actions.ts';
import type { FleetCounts, TelemetryEvent } from './events.ts';

export const METRIC_NAMESPACE = 'Kubeferry';

const FLEET = {
  bundles: 'Bundles',
  ready: 'BundlesReady',
  failed: 'BundlesFailed',
  stalled: 'BundlesStalled',
  clusters: 'Clusters',
  unreachable: 'ClustersUnreachable',
} as const satisfies Record<keyof FleetCounts, string>;

/** Each metric is billed, so actions that an operator would read alike share one. */
const ACTIONS = {
  created: 'ObjectsWritten',
  updated: 'ObjectsWritten',
  adopted: 'ObjectsWritten',
  repaired: 'DriftRepairs',
  recreated: 'Recreates',
  pruned: 'Prunes',
  withdrawn: 'Prunes',
  ran: 'ObjectsWritten',
  handedOver: undefined,
} as const satisfies Record<Action, string | undefined>;

const PASSES = { True: 'PassesApplied', False: 'PassesFailed', Unknown: 'PassesWaiting' } as const;

export type MetricName =
  | (typeof FLEET)[keyof FleetCounts]
  | NonNullable<(typeof ACTIONS)[Action]>
  | (typeof PASSES)[keyof typeof PASSES]
  | 'PassesUnreachable'
  | 'PassDuration'
  | 'ChangeToApplied'
  | 'Heartbeat'
  | 'Errors';

export interface Measure {
  readonly name: MetricName;
  readonly value: number;
  readonly unit: 'Count' | 'Milliseconds';
  /** The one dimension besides `service`. */
  readonly shard?: number;
}

function count(name: MetricName, value = 1): Measure {
  return { name, value, unit: 'Count' };
}

function counts<Key extends string>(
  names: Readonly<Record<Key, MetricName | undefined>>,
  values: Readonly<Partial<Record<Key, number>>> | undefined,
): Measure[] {
  return (Object.keys(names) as Key[]).flatMap((key) => {
    const [name, value] = [names[key], values?.[key]];
    return name && value !== undefined ? [count(name, value)] : [];
  });
}

export function measuresOf(event: TelemetryEvent): Measure[] {
  switch (event.type) {
    case 'pass':
      return [
        count(event.reason === 'ClusterUnreachable' ? 'PassesUnreachable' : PASSES[event.status]),
        { name: 'PassDuration', value: event.durationMs, unit: 'Milliseconds' },
        ...counts(ACTIONS, event.actions),
      ];
    case 'bundle':
      return event.changeToAppliedMs === undefined
        ? []
        : [{ name: 'ChangeToApplied', value: event.changeToAppliedMs, unit: 'Milliseconds' }];
    case 'heartbeat':
      return [{ ...count('Heartbeat'), shard: event.shard }, ...counts(FLEET, event.fleet)];
    case 'error':
      return [count('Errors')];
    default:
      return [];
  }
}
