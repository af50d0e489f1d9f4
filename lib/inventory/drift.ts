import type { HealthCheck } from '../api/types.ts';
import { digestOf, toJson } from '../base/json.ts';
import { type Health, healthOf } from '../health/health.ts';
import { fingerprintOf } from '../kube/managed-fields.ts';
import { objectVersion } from '../kube/object-version.ts';
import type { KubeObject, Metadata } from '../kube/objects.ts';
import { type Observed, wholeObject } from '../kube/observe.ts';
import { addedTo, namesOf } from './added-fields.ts';
import { hasBlankChanged } from './blank-fields.ts';
import type { Entry } from './inventory.ts';
import { digestAt, type FieldControllers } from './shared-fields.ts';

type Checks = readonly HealthCheck[] | undefined;

/** The object's health as an entry stores it: undefined when healthy. */
export function unhealthyStatus(live: KubeObject, checks: Checks, hasStatus: boolean | undefined): Health | undefined {
  const health = healthOf(live, checks, hasStatus);
  return health.state === 'Healthy' ? undefined : health;
}

function hasHealthChanged(entry: Entry, live: KubeObject, checks: Checks): boolean {
  return toJson(unhealthyStatus(live, checks, entry.hasStatus)) !== toJson(entry.health);
}

/** A digest that changes with anything but the object's status, for an object that no fingerprint describes. */
export function specVersion(metadata: Metadata): string {
  return digestOf([objectVersion({ metadata }).version, metadata.finalizers]).slice(0, 16);
}

/** The shared fields that no longer have the value that we want. */
export function changedSharedFields({ shared = {} }: Entry, live: KubeObject): string[] {
  return Object.keys(shared).filter(
    (pointer) => shared[pointer] !== null && shared[pointer] !== digestAt(live, pointer),
  );
}

/** Whether a value that we own has changed since it was applied. A field that a controller sets does not count. */
export async function hasDrifted(entry: Entry, live: KubeObject, controllers: FieldControllers): Promise<boolean> {
  if (fingerprintOf(live, Object.keys(entry.shared ?? {})) !== entry.fingerprint) return true;
  if (entry.unreached || hasBlankChanged(entry, live)) return true;
  const changed = changedSharedFields(entry, live);
  return (await controllers.controlledAmong(live, changed)).length < changed.length;
}

/** Rule 9: the watcher asks for a pass only if this is true, that is, if the object is not as its entry says.
 * `live` must hold the whole object. */
export async function isOutdated(
  entry: Entry,
  live: Observed,
  checks: Checks,
  controllers: FieldControllers,
): Promise<boolean> {
  if (live.state === 'unreadable') return false;
  const object = wholeObject(live);
  switch (entry.state) {
    case 'intent':
      return false;
    case 'absent':
      return object !== undefined;
    case 'leaving':
    case 'left':
      return object === undefined;
    case 'held':
      if (!object) return entry.stamp !== undefined;
      return specVersion(object.metadata) !== entry.stamp || hasHealthChanged(entry, object, checks);
    default:
      if (!object) return !entry.expires || (entry.health !== undefined && entry.health.state !== 'Failed');
      if (hasHealthChanged(entry, object, checks)) return true;
      if (entry.state !== 'applied') return false;
      return toJson(namesOf(addedTo(entry, object))) !== toJson(entry.added) || hasDrifted(entry, object, controllers);
  }
}
