import { currentCondition } from '../api/conditions.ts';
import type { Cause } from '../api/reasons.ts';
import type { Delivery } from '../api/types.ts';
import { listSome } from '../base/words.ts';

/** The message of a Delivery whose objects have gone. */
export const REMOVED = 'it has been removed';

/** `web depends on it`, `api, web depend on it`. */
export function dependOnIt(bundles: readonly string[]): string {
  return `${listSome(bundles)} ${bundles.length === 1 ? 'depends' : 'depend'} on it`;
}

/** Whether the Delivery's removal has been ordered, or will be once its dependents have gone. */
export function isDeparting({ spec }: Delivery): boolean {
  return spec.remove !== undefined || spec.dependents !== undefined;
}

/** How far a Delivery's removal has got. */
export function removalProgress(delivery: Delivery): string {
  const { remove, dependents } = delivery.spec;
  if (dependents?.staying.length) {
    const { staying, leaving } = dependents;
    const remedy = `take ${listSome(staying)} off the cluster, or drop that dependsOn`;
    return `it stays while ${dependOnIt([...staying, ...leaving])}: ${remedy}`;
  }
  if (dependents) return `${dependOnIt(dependents.leaving)}, and must go first`;
  if (!remove) return 'its removal has not been ordered yet';
  return currentCondition(delivery, 'Applied')?.message ?? 'its removal has been ordered';
}

/** Set if a removal waits for a dependent that nobody has asked to remove. */
export function stallByDependents(deliveries: readonly Delivery[]): Cause | undefined {
  const held = deliveries.find(({ spec }) => spec.dependents?.staying.length);
  return held && { reason: 'HasDependents', message: `${held.spec.cluster}: ${removalProgress(held)}` };
}
