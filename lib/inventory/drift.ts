import type { HealthCheck } from '../api/types.ts';
import { digestOf, toJson } from '../base/json.ts';
import { type Health, healthOf } from '../health/health.ts';
import { fingerprintOf } from '../kube/managed-fields.ts';
import { objectVersion } from '../kube/object-version.ts';
import type { KubeObject, Metadata } from '../kube/objects.ts';
import type { Observed } from '../kube/observe.ts';
import type { Entry } from './inventory.ts';
import { digestAt, type FieldControllers } from './shared-fields.ts';

type Checks = readonly HealthCheck[] | undefined;

/** As an entry holds it: undefined when healthy. */
export function unhealthyStatus(live: KubeObject, checks: Checks, hasStatus: boolean | undefined): Health | undefined {
  const health = healthOf(live, checks, hasStatus);
  return health.state === 'Healthy' ? undefined : health;
}

function hasOtherHealth(entry: Entry, live: KubeObject, checks: Checks): boolean {
  return toJson(unhealthyStatus(live, checks, entry.hasStatus)) !== toJson(entry.health);
}

/** For an object that does not have our manifest: changes with anything but its status. */
export function specVersion(metadata: Metadata): string {
  return digestOf([objectVersion({ metadata }).version, metadata.finalizers]).slice(0, 16);
}

/** The shared fields that no longer have the value that we want. */
export function changedSharedFields({ shared = {} }: Entry, live: KubeObject): string[] {
  return Object.keys(shared).filter(
    (pointer) => shared[pointer] !== null && shared[pointer] !== digestAt(live, pointer),
  );
}

/** Whether something of ours has changed on the object since it was applied, other than by a controller's right. */
export async function hasDrifted(entry: Entry, live: KubeObject, controllers: FieldControllers): Promise<boolean> {
  if (fingerprintOf(live, Object.keys(entry.shared ?? {})) !== entry.fingerprint) return true;
  const moved = changedSharedFields(entry, live);
  return (await controllers.holding(live, moved)).length < moved.length;
}

/** Whether a pass would find the object other than its entry says. `live` must have been read whole. */
export async function isOutdated(
  entry: Entry,
  live: Observed,
  checks: Checks,
  controllers: FieldControllers,
): Promise<boolean> {
  if (live.state === 'unreadable') return false;
  const whole = live.state === 'present' ? live.object : undefined;
  switch (entry.state) {
    case 'intent':
      return false;
    case 'absent':
      return whole !== undefined;
    case 'leaving':
    case 'left':
      return whole === undefined;
    case 'held':
      if (!whole) return entry.stamp !== undefined;
      return specVersion(whole.metadata) !== entry.stamp || hasOtherHealth(entry, whole, checks);
    default:
      if (!whole) return !entry.expires || (entry.health !== undefined && entry.health.state !== 'Failed');
      if (hasOtherHealth(entry, whole, checks)) return true;
      return entry.state === 'applied' && hasDrifted(entry, whole, controllers);
  }
}
