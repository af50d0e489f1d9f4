import type { BundlePolicy, DeliverySpec, Finding, HealthCheck } from '../../api/types.ts';
import type { PruneConsent } from '../../drops/approvals.ts';
import type { Provenance } from '../../inventory/inventory.ts';
import { isRotationOf, requestIdOf } from '../../inventory/provenance.ts';
import { FieldControllers } from '../../inventory/shared-fields.ts';
import type { StoredInventory } from '../../inventory/store.ts';
import type { KubeObject, ObjectRef } from '../../kube/objects.ts';
import type { Kinds } from '../../render/kinds.ts';
import type { Snapshot } from '../../revisions/snapshot.ts';
import type { Action } from '../../telemetry/actions.ts';
import { CascadeFinder } from './cascade.ts';
import { LiveObjects } from './live-objects.ts';
import { OtherBundles } from './other-bundles.ts';
import { OwnAccess } from './own-access.ts';
import type { TargetRendering } from './render-for.ts';
import { dryRunTarget, type Hub, inventoryStore, type Target } from './target.ts';
import { WorkingInventory } from './working-inventory.ts';

export const WRITES_AT_ONCE = 32;

/** What a pass is to bring its cluster to, and what the cluster had before. */
export interface DesiredState extends Pick<DeliverySpec, 'sync' | 'pruneDeselected' | 'awaitsTurn'> {
  /** A snapshot with no manifests takes the Bundle off the cluster. */
  readonly snapshot: Snapshot;
  readonly provenance: Provenance;
  readonly stored: StoredInventory | undefined;
  /** The Delivery has had an inventory, so if none is stored, the inventory has been lost. */
  readonly hadInventory: boolean;
  /** The Delivery's spec has changed since the last pass, which ends any pause in repairs and recreates. */
  readonly isNew: boolean;
  /** The Bundle's policy as it is now, which may be newer than the revision's. */
  readonly currentPolicy: () => Promise<BundlePolicy | undefined>;
  /** What the Bundle, as it is now, allows to be pruned beyond its limit. */
  readonly pruneConsent: () => Promise<PruneConsent>;
  /** Whether the revision of that number has been rolled back. */
  readonly isRolledBack?: (revision: number) => Promise<boolean>;
  /** The last revision that passed every stage. */
  readonly lastCompleted?: () => Promise<Snapshot | undefined>;
  /** What the Delivery's status says was applied, for when the inventory is lost. */
  readonly lastApplied?: () => Promise<LastApplied | undefined>;
  /** Whether `sync --prune-first` was run for this revision. */
  readonly prunesFirst?: () => Promise<boolean>;
  /** The value that the last `sync --rerun-hooks` gave its annotation. */
  readonly rerunRequest?: () => Promise<string | undefined>;
  /** The revision of the last pass that ran the engine, as the Delivery's status has it. */
  readonly statusRevision?: number;
  /** The keys of the unhealthy objects that a promotion has excused. */
  readonly excused?: ReadonlySet<string>;
}

export interface LastApplied {
  /** Revisions that were applied, each with the objects that were not. */
  readonly revisions: readonly { readonly snapshot: Snapshot; readonly except: readonly Finding[] }[];
  readonly degraded: readonly Finding[];
}

export interface PassOptions {
  readonly dryRun: boolean;
  readonly now: () => number;
  /** No write starts after this time. */
  readonly stopAt: number;
}

/** What a pass did to one object, or in a dry run, would do. */
export interface Change {
  readonly action: Action;
  readonly ref: ObjectRef;
  readonly uid?: string;
  /** Not masked: it may quote the API server. */
  readonly note?: string;
  /** The write removed fields that a person had added, which `note` names. */
  readonly removedFields?: boolean;
  /** Only a dry run keeps the object as it is and as it would be. */
  readonly before?: KubeObject;
  readonly after?: KubeObject;
}

/** What the steps of one pass share. It does not outlive `converge`. */
export interface Pass extends Target, PassOptions {
  readonly hub: Hub;
  readonly kinds: Kinds;
  /** Changes with each revision and each `sync`. */
  readonly requestId: string;
  /** The last pass ended, with this very revision and other values for its secret inputs. */
  readonly isRotation: boolean;
  readonly healthChecks?: readonly HealthCheck[];
  readonly inventory: WorkingInventory;
  /** The last that was seen of each object, by key. An object whose kind is not served is not in it. */
  readonly live: LiveObjects;
  /** The keys of objects that a manifest depends on. `live` holds these whole, not only their metadata. */
  readonly dependedOn: ReadonlySet<string>;
  readonly changes: Map<string, Change>;
  readonly controllers: FieldControllers;
  readonly otherBundles: OtherBundles;
  readonly ownAccess: OwnAccess;
  readonly cascades: CascadeFinder;
}

/** In a dry run, every client of the pass is one that cannot write, and the inventory is never saved. */
export function startPass(
  connections: { readonly hub: Hub; readonly target: Target },
  desired: DesiredState,
  options: PassOptions,
  rendering: TargetRendering,
  dependedOn: ReadonlySet<string>,
): Pass {
  const target = options.dryRun ? dryRunTarget(connections.target) : connections.target;
  const hub = options.dryRun ? { ...connections.hub, client: connections.hub.client.dryRun() } : connections.hub;
  const store = options.dryRun ? undefined : inventoryStore(target);
  const inventory = new WorkingInventory(store, desired.stored, { key: target.key, provenance: desired.provenance });
  const otherBundles = new OtherBundles(hub, target);
  if (desired.isNew) inventory.resetBackoff();
  // An inventory with no `rules` is from a release that left hand-added fields alone, and an upgrade changes no field.
  const before = desired.stored?.inventory;
  if (before && before.rules === undefined) {
    inventory.spareAddedFields(requestIdOf(desired.provenance, desired.sync));
    inventory.markOldDefaults();
  }
  return {
    ...target,
    ...options,
    hub,
    inventory,
    dependedOn,
    requestId: requestIdOf(desired.provenance, desired.sync),
    isRotation: before?.outcome !== undefined && isRotationOf(before.provenance, desired.provenance),
    healthChecks: desired.snapshot.settings.healthChecks,
    kinds: rendering.kinds,
    live: new LiveObjects(),
    changes: new Map(),
    // A tenant need not be able to list autoscalers, and the pass must come to the same verdict as the watcher.
    controllers: new FieldControllers(target.adminClient, rendering.manifests),
    otherBundles,
    cascades: new CascadeFinder(target, rendering.kinds.mapper, async () => [
      ...inventory.entries.values(),
      ...(await otherBundles.entries()),
    ]),
    ownAccess: new OwnAccess(target),
  };
}
