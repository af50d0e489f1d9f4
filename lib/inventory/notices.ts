// What status warns of about a live object, though it is no drift.
import type { KubeObject } from '../kube/objects.ts';
import { hasUnrecordedScale, isWhollyOurs } from './added-fields.ts';
import { matchesField } from './ignored-fields.ts';
import type { Entry } from './inventory.ts';
import { pausedBy } from './paused.ts';
import { digestAt, type FieldControllers, REPLICAS } from './shared-fields.ts';

/** Whether the object has no replicas although its manifest does not say so. */
export function isScaledToZero({ shared }: Entry, live: KubeObject): boolean {
  return digestAt(live, REPLICAS) === ZERO && shared?.[REPLICAS] !== ZERO;
}

const ZERO = digestAt({ spec: { replicas: 0 } }, REPLICAS);

export async function hasStoppedAutoscaler(
  entry: Entry,
  live: KubeObject,
  controllers: FieldControllers,
): Promise<boolean> {
  return isScaledToZero(entry, live) && controllers.stopsScalingAtZero(live);
}

export async function isScaledByHand(entry: Entry, live: KubeObject, controllers: FieldControllers): Promise<boolean> {
  if (!hasUnrecordedScale(live) || entry.shared?.[REPLICAS] === null || !isWhollyOurs(entry, live.metadata))
    return false;
  return (await controllers.controlledAmong(live, [REPLICAS])).length === 0;
}

/** Whether a pass would now warn of something else. A held entry needs no check, as its stamp changes with the object. */
export async function haveNoticesChanged(
  entry: Entry,
  live: KubeObject,
  controllers: FieldControllers,
): Promise<boolean> {
  const { paused, unmatched = [], hasStoppedAutoscaler: hadStopped = false } = entry.notices ?? {};
  if (entry.state === 'leaving') return paused !== undefined && paused !== pausedBy(live.metadata);
  if (entry.state !== 'applied') return false;
  if (paused !== pausedBy(live.metadata) || unmatched.some((pointer) => matchesField(live, pointer))) return true;
  if ((entry.notices?.isScaledByHand ?? false) !== (await isScaledByHand(entry, live, controllers))) return true;
  return hadStopped !== (await hasStoppedAutoscaler(entry, live, controllers));
}

/** Whether the verdict on the object can change with no change to the object, because an autoscaler comes or goes. */
export function dependsOnAutoscaler(entry: Entry, live: KubeObject): boolean {
  const wanted = entry.shared?.[REPLICAS];
  const isScaled = typeof wanted === 'string' && wanted !== digestAt(live, REPLICAS);
  return (
    entry.state === 'applied' && (isScaled || isScaledToZero(entry, live) || entry.notices?.isScaledByHand === true)
  );
}
