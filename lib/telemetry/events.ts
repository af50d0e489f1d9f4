import type { BundleKey, DeliveryKey } from '../api/names.ts';
import type { Condition } from '../kube/objects.ts';
import type { Action } from './actions.ts';

/** The Applied condition. */
type Result = Pick<Condition, 'status' | 'reason' | 'message'>;

export interface FleetCounts {
  readonly bundles: number;
  readonly ready: number;
  readonly failed: number;
  readonly stalled: number;
  readonly clusters: number;
  readonly unreachable: number;
}

/** All that the functions tell the outside. No text in an event holds a secret value. */
export type TelemetryEvent =
  /** An apply pass ended. */
  | (DeliveryKey &
      Result & {
        readonly type: 'pass';
        readonly revision: number;
        readonly durationMs: number;
        readonly actions: Readonly<Partial<Record<Action, number>>>;
      })
  /** A pass did something to one object other than create or update it for a revision. */
  | (DeliveryKey & {
      readonly type: 'object';
      readonly revision: number;
      readonly action: Action;
      readonly object: string;
    })
  | (BundleKey & { readonly type: 'revision'; readonly revision: number; readonly objects?: number })
  /** A Bundle's Applied or Stalled condition changed. `changeToAppliedMs` comes once for each new revision. */
  | (BundleKey &
      Result & {
        readonly type: 'bundle';
        readonly revision?: number;
        readonly stalled?: string;
        readonly changeToAppliedMs?: number;
      })
  /** A cluster's Reachable condition changed. */
  | (Result & { readonly type: 'cluster'; readonly cluster: string })
  /** Once a minute from each watch shard that can reach the hub. Shard 0 counts the fleet. */
  | { readonly type: 'heartbeat'; readonly shard: number; readonly fleet?: FleetCounts }
  /** A shard has listed the hub and is watching. */
  | { readonly type: 'ready'; readonly shard: number }
  | (Partial<DeliveryKey> & { readonly type: 'error'; readonly message: string });

export type Telemetry = (event: TelemetryEvent) => void;
