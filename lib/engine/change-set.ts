import type { DeliveryKey } from '../api/names.ts';
import type { BundleDependency } from '../api/types.ts';
import type { Health } from '../health/health.ts';
import { type Entry, type HeldDrop, type Inventory, RULES_VERSION } from '../inventory/inventory.ts';
import type { StoredInventory } from '../inventory/store.ts';
import type { KubeObject } from '../kube/objects.ts';
import type { Observed } from '../kube/observe.ts';
import type { Snapshot } from '../revisions/snapshot.ts';
import type { DependencyChecker } from './pass/dependencies.ts';
import type { Change, DesiredState, Pass } from './pass/pass.ts';
import { predictsHealthy } from './pass/predictions.ts';
import type { TargetRendering } from './pass/render-for.ts';
import type { Unapplied } from './steps/apply-all.ts';
import type { Applied } from './steps/hooks.ts';
import type { Proof } from './steps/proof.ts';
import type { Leftover } from './steps/prune.ts';

/** What a pass did, or in a dry run would do. Its texts are not masked: show them through `toFindings` or `maskerFor`. */
export interface ChangeSet {
  readonly key: DeliveryKey;
  readonly dryRun: boolean;
  readonly snapshot: Snapshot;
  /** Its `manifests` include the hooks, one for each object. */
  readonly rendering: TargetRendering;
  /** By key. A dry run gives the objects as it found them, and a real pass as it left them. */
  readonly live: ReadonlyMap<string, Observed>;
  /** By key, every version that was read of an object which holds secrets. */
  readonly withSecrets: ReadonlyMap<string, readonly KubeObject[]>;
  /** The entries of the inventory that the pass started from. */
  readonly entriesBefore: readonly Entry[];
  readonly changes: ReadonlyMap<string, Change>;
  readonly unapplied: Unapplied;
  /** The objects that are applied and not healthy, by key. */
  readonly unhealthy: ReadonlyMap<string, Health>;
  /** For a manifest that a dropped object keeps from being applied or healthy: the way out, by key. */
  readonly remedies: ReadonlyMap<string, string>;
  readonly proof: Proof;
  readonly leftovers: readonly Leftover[];
  /** A large drop that waits for approval, or in a dry run, that would. */
  readonly heldDrop: HeldDrop | undefined;
  readonly dependencies: readonly BundleDependency[];
  /** The inventory to store, and the stored one that it replaces. */
  readonly inventory: Inventory;
  readonly stored: StoredInventory | undefined;
}

interface StepResults
  extends Pick<ChangeSet, 'rendering' | 'unapplied' | 'remedies' | 'proof' | 'leftovers' | 'heldDrop'> {
  readonly desired: DesiredState;
  readonly dependencies: DependencyChecker;
  readonly found: ChangeSet['live'];
  readonly hookHealth: Applied['hookHealth'];
}

export function toChangeSet(pass: Pass, results: StepResults): ChangeSet {
  const { desired, rendering, dependencies, found, unapplied, remedies, proof, leftovers, hookHealth } = results;
  const { key, dryRun, changes, healthChecks } = pass;
  const { namespaces } = rendering;
  const awaited = dependencies.awaitedObjects(pass);
  const awaitsKinds = dependencies.awaitsKinds || unapplied.values().some(({ reason }) => reason === 'KindNotServed');
  const unhealthy = rendering.manifests.flatMap((manifest): [string, Health][] => {
    const { key } = manifest;
    if (hookHealth?.has(key)) {
      const health = hookHealth.get(key);
      return health ? [[key, health]] : [];
    }
    const health = pass.inventory.entries.get(key)?.health;
    return health && !unapplied.has(key) && !predictsHealthy(pass, key) ? [[key, health]] : [];
  });
  return {
    key,
    dryRun,
    snapshot: desired.snapshot,
    rendering,
    live: found,
    withSecrets: pass.live.withSecrets,
    entriesBefore: desired.stored?.inventory?.entries ?? [],
    changes,
    unapplied,
    unhealthy: new Map(unhealthy),
    remedies,
    proof,
    leftovers,
    heldDrop: results.heldDrop,
    dependencies: dependencies.bundles,
    inventory: pass.inventory.finish({
      key,
      provenance: desired.provenance,
      rules: RULES_VERSION,
      healthChecks,
      awaited: awaited.length > 0 ? awaited : undefined,
      namespaces: namespaces && { selector: namespaces.selector, digest: namespaces.digest },
      awaitsKinds: awaitsKinds || undefined,
    }),
    stored: pass.inventory.stored,
  };
}

/** The changes in the order of their keys, so that the same changes always read the same. */
export function sortedChanges({ changes }: ChangeSet): [string, Change][] {
  return [...changes].sort(([a], [b]) => (a < b ? -1 : 1));
}
