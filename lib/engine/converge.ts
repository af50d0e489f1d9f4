import type { BundleDependency, BundlePolicy, DeliverySpec } from '../api/types.ts';
import { toJson } from '../base/json.ts';
import type { Entry, Provenance } from '../inventory/inventory.ts';
import { isMarkedFor } from '../inventory/marks.ts';
import { FieldControllers } from '../inventory/shared-fields.ts';
import { InventoryStore, type StoredInventory } from '../inventory/store.ts';
import { keyOf } from '../kube/objects.ts';
import type { Observed } from '../kube/observe.ts';
import { stateNamespaceOf } from '../placement/select.ts';
import type { Snapshot } from '../revisions/snapshot.ts';
import { DependencyChecker } from './pass/dependencies.ts';
import { OtherBundles } from './pass/other-bundles.ts';
import { OwnAccess } from './pass/own-access.ts';
import type { Pass, PassOptions } from './pass/pass.ts';
import { renderFor, type TargetRendering } from './pass/render-for.ts';
import type { Hub, Target } from './pass/target.ts';
import { WorkingInventory } from './pass/working-inventory.ts';
import { orderManifests } from './plan/order.ts';
import { applyAll, type Holds } from './steps/apply-all.ts';
import { fenceOffLateWrites } from './steps/fence.ts';
import { earlyEdits, headStartFor, narrowed } from './steps/head-start.ts';
import { type Leftover, prune } from './steps/prune.ts';
import { readLive } from './steps/read-live.ts';
import { findMarked } from './steps/rebuild.ts';

export interface Goal extends Pick<DeliverySpec, 'pruneDeselected'> {
  /** One with no manifests takes the Bundle off the cluster. */
  readonly snapshot: Snapshot;
  readonly provenance: Provenance;
  readonly stored: StoredInventory | undefined;
  /** The Delivery has had an inventory, so if there is none now it has been lost. */
  readonly hadInventory: boolean;
  /** The Delivery has changed, which is a reason to try again where we had backed away. */
  readonly isNew: boolean;
  readonly currentPolicy: () => Promise<BundlePolicy | undefined>;
}

export interface Convergence {
  readonly pass: Pass;
  readonly snapshot: Snapshot;
  readonly rendering: TargetRendering;
  /** In a dry run, the objects as they were found. */
  readonly observed: ReadonlyMap<string, Observed>;
  readonly holds: Holds;
  readonly leftovers: readonly Leftover[];
  readonly dependencies: readonly BundleDependency[];
}

export function inventoriesOf({ connection, cluster }: Target): InventoryStore {
  return new InventoryStore(connection.client, stateNamespaceOf(cluster));
}

/** Rule 6: a lost inventory is rebuilt from the marks. True if it was. */
async function rebuildIfLost(pass: Pass, goal: Goal): Promise<boolean> {
  if (goal.stored?.inventory) return false;
  const seesOurs = pass.live.values().some((live) => isMarkedFor(pass.key, live));
  if (!goal.hadInventory && !goal.stored && !seesOurs) return false;
  pass.connection.discovery.invalidate();
  const found = await findMarked(pass, await pass.connection.discovery.mapperFor([]), await goal.currentPolicy());
  for (const entry of found) pass.ledger.entries.set(keyOf(entry), entry);
  return true;
}

/**
 * Marks the entries that no manifest names. Those that an earlier life of the Bundle left on the cluster were orphaned
 * on purpose, and are never pruned.
 */
function markUnwanted({ ledger }: Pass, goal: Goal, { manifests, skipped, namespaces }: TargetRendering): void {
  const history = goal.stored?.inventory?.provenance.history;
  const isEarlierLife = history ? history !== goal.provenance.history : !goal.hadInventory;
  const kept = { reason: 'Orphaned', message: 'an earlier Bundle of this name left it' };
  const wanted = new Set(manifests.map(({ key }) => key));
  // A selector that takes the place of a fixed namespace deselects that namespace, and a typo in it must not prune.
  const hasNewSelector = namespaces !== undefined && goal.stored?.inventory?.namespaces === undefined;
  const copyFor = (entry: Entry): string | undefined => entry.copyFor ?? (hasNewSelector ? entry.namespace : undefined);
  const isUnsure = manifests.some(({ isNameless }) => isNameless);
  for (const [key, entry] of ledger.entries) {
    if (wanted.has(key) || entry.state === 'left') continue;
    if (entry.state === 'absent' || skipped.has(key)) ledger.entries.delete(key);
    else if (isEarlierLife) ledger.entries.set(key, { ...entry, state: 'left', kept });
    else ledger.entries.set(key, { ...entry, state: isUnsure ? entry.state : 'leaving', copyFor: copyFor(entry) });
  }
}

function startPass(
  hub: Hub,
  target: Target,
  goal: Goal,
  options: PassOptions,
  rendering: TargetRendering,
  dependencies: DependencyChecker,
): Pass {
  const { healthChecks } = goal.snapshot.settings;
  const heading = {
    ...goal.stored?.inventory,
    entries: undefined,
    outcome: undefined,
    key: target.key,
    provenance: goal.provenance,
  };
  const ledger = new WorkingInventory(options.dryRun ? undefined : inventoriesOf(target), goal.stored, heading);
  for (const [key, entry] of goal.isNew ? ledger.entries : []) {
    if (entry.repairs || entry.refused) ledger.entries.set(key, { ...entry, repairs: undefined, refused: undefined });
  }
  return {
    ...target,
    ...options,
    hub,
    ledger,
    healthChecks,
    kinds: rendering.kinds,
    live: new Map(),
    keepsWhole: new Set(rendering.manifests.flatMap((manifest) => dependencies.keysOf(manifest))),
    replaceable: new Set(),
    changes: new Map(),
    unanswered: new Set(),
    controllers: new FieldControllers(target.tenantClient, rendering.manifests),
    neighbours: new OtherBundles(hub, target),
    ownAccess: new OwnAccess(target),
  };
}

/** Brings one cluster to one revision: render, observe, plan, execute, prune. The caller saves or discards the ledger. */
export async function converge(hub: Hub, target: Target, goal: Goal, options: PassOptions): Promise<Convergence> {
  const { snapshot } = goal;
  const before = goal.stored?.inventory;
  const rendering = await renderFor(target, snapshot, before?.entries);
  const { manifests, namespaces } = rendering;
  const dependencies = new DependencyChecker(snapshot.settings, rendering.kinds, manifests);
  const pass = startPass(hub, target, goal, options, rendering, dependencies);

  const hasNewChecks = toJson(before?.healthChecks) !== toJson(pass.healthChecks);
  const rounds = orderManifests(manifests, (manifest) => dependencies.keysOf(manifest));
  const edits = earlyEdits(pass, rounds, dependencies);
  await readLive(pass, edits, {}, hasNewChecks);
  const early = new Set(edits.every(({ key }) => isMarkedFor(pass.key, pass.live.get(key))) ? edits : []);
  const { entries } = pass.ledger;
  const holds: Holds = new Map();
  const execution = (isEarly: boolean): Promise<void> =>
    applyAll(
      pass,
      narrowed(rounds, (manifest) => early.has(manifest) === isEarly),
      dependencies,
      holds,
    );
  const editing = execution(true);
  const surveyAll = async (): Promise<void> => {
    if (early.size > 0) await headStartFor(editing);
    await readLive(pass, manifests, { entries, sought: dependencies.sought() }, hasNewChecks);
  };
  await Promise.all([editing, surveyAll(), dependencies.readBundles(pass)]);
  if (await rebuildIfLost(pass, goal)) await readLive(pass, manifests, { entries }, true);
  await fenceOffLateWrites(pass, manifests);
  for (const key of pass.ledger.unansweredDeletions) pass.unanswered.add(key);
  markUnwanted(pass, goal, rendering);
  if (pass.live.values().some((live) => live.state === 'unreadable' && live.cause.code === 404))
    target.connection.discovery.invalidate();

  const observed = options.dryRun ? new Map(pass.live) : pass.live;
  await execution(false);
  const selected = new Set(namespaces?.names);
  const isRemoval = snapshot.manifests.length === 0;
  const leftovers = await prune(pass, {
    postponed: holds.size > 0 ? 'it is pruned once every manifest is applied' : undefined,
    currentPolicy: goal.currentPolicy,
    isDeselected: ({ copyFor }) =>
      copyFor !== undefined && !selected.has(copyFor) && !goal.pruneDeselected && !isRemoval,
  });

  for (const key of pass.ledger.unansweredDeletions) if (!pass.unanswered.has(key)) pass.ledger.deletionSettled(key);
  const awaited = dependencies.awaited(pass);
  const awaitsKinds = dependencies.awaitsKinds || holds.values().some(({ hold }) => hold.reason === 'KindNotServed');
  pass.ledger.heading = {
    key: target.key,
    provenance: goal.provenance,
    healthChecks: pass.healthChecks,
    awaited: awaited.length > 0 ? awaited : undefined,
    namespaces: namespaces && { selector: namespaces.selector, digest: namespaces.digest },
    awaitsKinds: awaitsKinds || undefined,
  };
  return { pass, snapshot, rendering, observed, holds, leftovers, dependencies: dependencies.bundles };
}
