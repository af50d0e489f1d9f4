import type { HealthCheck } from '../../api/types.ts';
import type { FieldControllers } from '../../inventory/shared-fields.ts';
import type { KubeObject, ObjectRef } from '../../kube/objects.ts';
import type { Observed } from '../../kube/observe.ts';
import type { Kinds } from '../../render/kinds.ts';
import type { Rendered } from '../../render/render.ts';
import type { Action } from '../../telemetry/events.ts';
import type { OtherBundles } from './other-bundles.ts';
import type { OwnAccess } from './own-access.ts';
import type { Hub, Target } from './target.ts';
import type { WorkingInventory } from './working-inventory.ts';

export const WRITES_AT_ONCE = 32;

/** What a pass did to one object, or in a dry run, would do. */
export interface Change {
  readonly action: Action;
  readonly ref: ObjectRef;
  readonly uid?: string;
  readonly note?: string;
  /** Only a dry run keeps the object as it is and as it would be. */
  readonly before?: KubeObject;
  readonly after?: KubeObject;
}

export interface PassOptions {
  readonly dryRun: boolean;
  readonly now: () => number;
  /** No write starts after this time. */
  readonly stopAt: number;
}

/** What the steps of one pass share. */
export interface Pass extends Target, PassOptions {
  readonly hub: Hub;
  readonly kinds: Kinds;
  readonly healthChecks?: readonly HealthCheck[];
  readonly ledger: WorkingInventory;
  /** By key, kept current as the pass writes. */
  readonly live: Map<string, Observed>;
  /** The keys of objects that something depends on, which stay in `live` whole. */
  readonly keepsWhole: ReadonlySet<string>;
  /** The manifests whose update is planned or under way, and may become a delete and a create. */
  readonly replaceable: Set<Rendered>;
  readonly changes: Map<string, Change>;
  /** The keys of objects whose delete or hand-over got no answer in this pass. */
  readonly unanswered: Set<string>;
  readonly controllers: FieldControllers;
  readonly neighbours: OtherBundles;
  readonly ownAccess: OwnAccess;
}
