// The inventory's entries for the objects of hooks. They let the watcher see a hook end, and a removal prune its object.
import { HOOK_RUN_ANNOTATION } from '../../api/names.ts';
import { unhealthyStatus } from '../../inventory/drift.ts';
import type { Entry, EntryIn } from '../../inventory/inventory.ts';
import { isMarkedFor } from '../../inventory/marks.ts';
import type { RESTMapping } from '../../kube/discovery.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { type Observed, wholeObject } from '../../kube/observe.ts';
import type { RenderedHook } from '../../render/hooks.ts';
import type { DesiredState, Pass } from '../pass/pass.ts';
import type { TargetRendering } from '../pass/render-for.ts';
import { phaseOf } from '../plan/order.ts';
import { newEntry } from './entries.ts';

/** The mark of the task that the object was made for. */
export function runMarkOf(live: Observed | undefined): string | undefined {
  return live?.state === 'present' ? live.metadata.annotations?.[HOOK_RUN_ANNOTATION] : undefined;
}

/** As `present` with `expires`, the object is neither compared with its manifest nor missed when it goes. */
export function hookEntry(hook: RenderedHook, mapping: RESTMapping): EntryIn<'present'> {
  const entry = newEntry('present', { manifest: hook, mapping, rank: phaseOf(hook.ref), prerequisites: [] });
  return { ...entry, hook: hook.hook.style, expires: true, digest: hook.digest, template: hook.templateDigest };
}

/**
 * Says which entries are those of hooks, before `markUnwanted` takes the rest. As in Helm and Argo CD, the object of a
 * dropped hook stays, since it may hold what an install made. It goes with the Bundle, or with its namespace.
 */
export function sortOutHookEntries(
  pass: Pass,
  desired: DesiredState,
  { manifests, namespaces }: TargetRendering,
  hooks: readonly RenderedHook[],
): void {
  const { inventory, live } = pass;
  const ordinary = new Set(manifests.map(({ key }) => key));
  const named = new Map(hooks.map((hook) => [hook.key, hook]));
  const before = desired.stored?.inventory;
  const isOver =
    desired.snapshot.manifests.length === 0 || (before && before.provenance.history !== desired.provenance.history);
  const losesNamespace = ({ namespace, copyFor }: Entry): boolean =>
    (inventory.entries.has(`Namespace//${namespace}`) && !ordinary.has(`Namespace//${namespace}`)) ||
    (copyFor !== undefined && !namespaces?.names.includes(copyFor));
  for (const [key, entry] of inventory.entries) {
    const hook = ordinary.has(key) ? undefined : named.get(key);
    if (hook?.mapping) {
      const { digest, template, health, unansweredUntil } = entry;
      inventory.recordHook(key, { ...hookEntry(hook, hook.mapping), digest, template, health, unansweredUntil });
    } else if (!before && !isOver && !ordinary.has(key) && runMarkOf(live.get(key))) {
      inventory.recordHook(key, { ...entry, state: 'present', hook: 'helm', expires: true });
    } else if (entry.hook && (isOver || ordinary.has(key) || entry.hook === 'kubeferry' || losesNamespace(entry))) {
      inventory.releaseHook(key);
    }
  }
}

function asSeen({ healthChecks }: Pass, entry: Entry, object: KubeObject | undefined): EntryIn<'present'> {
  return {
    ...entry,
    state: 'present',
    uid: object?.metadata.uid,
    version: object?.metadata.resourceVersion,
    health: object && unhealthyStatus(object, healthChecks, entry.hasStatus),
    unansweredUntil: object ? undefined : entry.unansweredUntil,
  };
}

/** Brings the entries of hooks up to what the pass last saw of their objects. */
export function refreshHookEntries(pass: Pass, hooks: readonly RenderedHook[]): void {
  const named = new Set(hooks.map(({ key }) => key));
  for (const [key, entry] of pass.inventory.entries) {
    const live = pass.live.get(key);
    if (!entry.hook || live?.state === 'unreadable') continue;
    const object = isMarkedFor(pass.key, live) ? wholeObject(live) : undefined;
    const mayLand = !object && (entry.unansweredUntil ?? 0) > pass.now();
    if (!object && !mayLand && (live?.state === 'present' || !named.has(key))) pass.inventory.forget(key);
    else pass.inventory.recordHook(key, asSeen(pass, entry, object));
  }
}
