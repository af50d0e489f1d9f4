import { nameOf } from '../../kube/objects.ts';
import { podSpecOf } from '../../kube/workloads.ts';
import type { Rendered } from '../../render/render.ts';
import type { DesiredState, Pass } from '../pass/pass.ts';
import { renderFor } from '../pass/render-for.ts';
import type { Unapplied } from './apply-all.ts';

/** Whether the revision has shown on this cluster that it works. Prunes and rollout gates wait for that. */
export type Proof =
  | { readonly is: 'proven' }
  | { readonly is: 'unapplied' }
  /** `waitsFor` names an unhealthy object that is not excused. */
  | { readonly is: 'unhealthy'; readonly waitsFor: string };

/** The keys that the last completed revision has on this cluster. */
async function completedKeys(pass: Pass, desired: DesiredState, manifests: readonly Rendered[]): Promise<Set<string>> {
  const snapshot = await desired.lastCompleted?.();
  if (!snapshot) return new Set();
  const completed =
    snapshot.digest === desired.snapshot.digest ? manifests : (await renderFor(pass, snapshot)).manifests;
  return new Set(completed.map(({ key }) => key));
}

/**
 * A revision is proven when every manifest is applied and every object is healthy or excused. An object is excused if a
 * promotion says so, or if it is no workload, has never been healthy here, and the last completed revision has it too.
 * A paused object that differs from its manifest says nothing of the revision, so it does not count.
 */
export async function prove(
  pass: Pass,
  desired: DesiredState,
  manifests: readonly Rendered[],
  unapplied: Unapplied,
): Promise<Proof> {
  if (unapplied.values().some(({ reason }) => reason !== 'Paused')) return { is: 'unapplied' };
  const { entries } = pass.inventory;
  const unhealthy = manifests.filter(
    ({ key }) => entries.get(key)?.health && !unapplied.has(key) && !desired.excused?.has(key),
  );
  if (unhealthy.length === 0) return { is: 'proven' };
  let awaited = unhealthy.find(({ key, object }) => entries.get(key)?.wasHealthy || podSpecOf(object));
  if (!awaited) {
    const completed = await completedKeys(pass, desired, manifests);
    awaited = unhealthy.find(({ key }) => !completed.has(key));
  }
  return awaited ? { is: 'unhealthy', waitsFor: nameOf(awaited.ref) } : { is: 'proven' };
}
