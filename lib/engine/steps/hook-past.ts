// What a cluster has had of a Bundle, where its inventory's record of hooks is missing or behind.
import { bundleId, type DeliveryKey } from '../../api/names.ts';
import { valueAt } from '../../base/pointers.ts';
import { healthOf } from '../../health/health.ts';
import { type HookTask, isUnderWay } from '../../inventory/hook-run.ts';
import { type Inventory, isWanted } from '../../inventory/inventory.ts';
import { isMarkedFor, parseOwner } from '../../inventory/marks.ts';
import { ApiError, hasCode } from '../../kube/errors.ts';
import { groupKind, keyOf } from '../../kube/objects.ts';
import { type Observed, observe, wholeObject } from '../../kube/observe.ts';
import { isOfRelease } from '../../manifests/other-tools.ts';
import { type RenderedHook, withName } from '../../render/hooks.ts';
import { CRD_KIND, locationOf } from '../../render/kinds.ts';
import type { Rendered, Rendering } from '../../render/render.ts';
import type { Snapshot } from '../../revisions/snapshot.ts';
import type { DesiredState, Pass } from '../pass/pass.ts';
import { renderFor } from '../pass/render-for.ts';
import { inventoryStore, type Target } from '../pass/target.ts';
import { isStillInstalling, isUntouched, type Past, type Progress, runsToCompletion } from '../plan/hook-run.ts';
import { changesExisting, hasContentOf } from './await-turn.ts';
import { runMarkOf } from './hook-entries.ts';
import { hasRunningPod } from './hook-object.ts';

/**
 * Whether the live objects show that the application is installed: by another tool, or by this Bundle under any cluster
 * name. Namespaces, CRDs and objects that were kept on purpose outlive an installation, so they show nothing.
 */
function isInstalled(key: DeliveryKey, manifests: readonly Rendered[], live: ReadonlyMap<string, Observed>): boolean {
  const found = manifests
    .filter(({ ref, policy }) => !policy.absent && !['Namespace', CRD_KIND].includes(groupKind(ref)))
    .map((manifest) => live.get(manifest.key));
  const objects = found.flatMap((one) => wholeObject(one) ?? []).filter(({ metadata }) => !parseOwner(metadata)?.kept);
  const isDeployed = objects.some((object) => {
    const owner = parseOwner(object.metadata);
    return owner ? bundleId(owner) === bundleId(key) : isOfRelease(object);
  });
  if (isDeployed) return true;
  // An install must not be assumed from a read that failed.
  for (const one of found) if (one?.state === 'unreadable' && !hasCode(one.cause, 403, 404)) throw one.cause;
  return false;
}

/** The inventory, unless it is that of an earlier Bundle of the same name. */
export function ownInventory(inventory: Inventory | undefined, history: string): Inventory | undefined {
  return inventory?.provenance.history === history ? inventory : undefined;
}

/**
 * Whether the Bundle's next pass on this cluster is an install, and not an upgrade. `snapshot` is any rendering of the
 * Bundle: without an inventory, its objects tell whether there is a release to adopt.
 */
export async function isInstallNext(target: Target, history: string, snapshot: Snapshot): Promise<boolean> {
  const inventory = ownInventory((await inventoryStore(target).read(target.key))?.inventory, history);
  if (inventory) return isUntouched(inventory) || (inventory.hooks !== undefined && isStillInstalling(inventory.hooks));
  const { manifests, kinds } = await renderFor(target, snapshot);
  const requests = manifests.flatMap(({ key, ref, isNameless }) => {
    const mapping = isNameless ? undefined : kinds.mapper.findAnyVersion(ref);
    return mapping ? { key, at: locationOf(ref, mapping) } : [];
  });
  return !isInstalled(target.key, manifests, await observe(target.tenantClient, requests));
}

/** A task may have ended since the pass that stored it. An object that cannot be read may be running. */
export function progressOf(pass: Pass, hooks: readonly RenderedHook[], task: HookTask): Progress | undefined {
  const hook = isUnderWay(task) ? hooks.find(({ id }) => id === task.hook) : undefined;
  if (!hook || !runsToCompletion(hook)) return undefined;
  const live = pass.live.get(withName(hook, task.mark).key);
  if (live?.state === 'unreadable') return 'running';
  const object = !task.mark || runMarkOf(live) === task.mark ? wholeObject(live) : undefined;
  if (!object) return 'failed';
  const { state } = healthOf(object, pass.healthChecks);
  if (state === 'Healthy' || state === 'Failed') return state === 'Healthy' ? 'succeeded' : 'failed';
  // A Job counts a pod's success a moment before it is Complete.
  const counts = ['/status/succeeded', '/status/uncountedTerminatedPods/succeeded'];
  return hasRunningPod(object) || counts.some((pointer) => valueAt(object, pointer)) ? 'running' : 'waiting';
}

function hadThisRevision(pass: Pass, hooks: readonly RenderedHook[]): Past {
  const unfinished = hooks.filter((hook) => {
    const live = pass.live.get(hook.key);
    const object = runsToCompletion(hook) && isMarkedFor(pass.key, live) ? wholeObject(live) : undefined;
    return object && healthOf(object, pass.healthChecks).state !== 'Healthy';
  });
  return { had: 'thisRevision', unfinished: new Set(unfinished.map(({ id }) => id)) };
}

function hadOtherRevision({ entries, provenance }: Inventory, { manifests, hooks }: Rendering): Past {
  const had = new Map(entries.filter(isWanted).map((entry) => [keyOf(entry), entry]));
  const named = new Set([...manifests, ...hooks].map(({ key }) => key));
  const differs = ({ key, digest, policy }: Rendered): boolean => {
    if (policy.absent) return had.has(key);
    return policy.update === 'CreateOnly' ? !had.has(key) : had.get(key)?.digest !== digest;
  };
  const ran = hooks.flatMap(({ id, key }) => {
    const { digest, health } = had.get(key) ?? {};
    return digest && !health ? [[id, digest]] : [];
  });
  return {
    had: 'other',
    revision: provenance.revision,
    isChanged: manifests.some(differs) || had.keys().some((key) => !named.has(key)),
    ran: Object.fromEntries(ran),
  };
}

/** The API server rewrites values such as `1000m`, so a manifest that seems to differ from its object gets a dry run. */
async function wouldChange(pass: Pass, manifest: Rendered): Promise<boolean> {
  const { key, ref, object, mapping, policy } = manifest;
  const live = wholeObject(pass.live.get(key));
  if (!live || policy.absent) return policy.absent === (live !== undefined);
  if (!changesExisting(pass, manifest) || !mapping) return false;
  const body = { ...object, metadata: { ...object.metadata, namespace: ref.namespace } };
  try {
    const at = locationOf(ref, mapping);
    return !hasContentOf(live, await pass.tenantClient.apply(at, body, { uid: live.metadata.uid }, { dryRun: true }));
  } catch (error) {
    if (error instanceof ApiError && error.code < 429) return true;
    throw error;
  }
}

async function changesAny(pass: Pass, manifests: readonly Rendered[]): Promise<boolean> {
  for (const manifest of manifests) if (await wouldChange(pass, manifest)) return true;
  return false;
}

/** Call once the live objects are read, and a lost inventory is rebuilt. */
export async function readPast(
  pass: Pass,
  desired: DesiredState,
  rendering: Rendering,
  isSameRevision: boolean,
): Promise<Past> {
  const { manifests, hooks } = rendering;
  const inventory = ownInventory(desired.stored?.inventory, desired.provenance.history);
  if (inventory) return isSameRevision ? hadThisRevision(pass, hooks) : hadOtherRevision(inventory, rendering);
  const wasLost = desired.hadInventory && (manifests.length === 0 || pass.inventory.entries.size > 0);
  if (!wasLost && !isInstalled(pass.key, manifests, pass.live)) return { had: 'nothing' };
  const { statusRevision = desired.provenance.revision } = desired;
  if (desired.hadInventory && statusRevision === desired.provenance.revision) return hadThisRevision(pass, hooks);
  return {
    had: 'other',
    revision: desired.statusRevision,
    isChanged: await changesAny(pass, manifests),
    ran: Object.fromEntries(hooks.map(({ id, digest }) => [id, digest])),
  };
}
