import { PAUSED_ANNOTATION } from '../../api/names.ts';
import { valueAt } from '../../base/pointers.ts';
import { hasUnrecordedScale } from '../../inventory/added-fields.ts';
import { matchesField } from '../../inventory/ignored-fields.ts';
import type { Entry, Notices } from '../../inventory/inventory.ts';
import { hasStoppedAutoscaler, isScaledByHand } from '../../inventory/notices.ts';
import { pausedBy } from '../../inventory/paused.ts';
import { namesCaBundle, REPLICAS } from '../../inventory/shared-fields.ts';
import { isKubeError } from '../../kube/errors.ts';
import { type KubeObject, nameOf } from '../../kube/objects.ts';
import { wholeObject } from '../../kube/observe.ts';
import type { Rendered } from '../../render/render.ts';
import type { Pass } from '../pass/pass.ts';
import { findOldDefaults } from './old-defaults.ts';

/** Whether `recordNotices` needs more than the metadata of an object that has just been written. */
export function needsObjectForNotices({ policy }: Rendered, written: KubeObject): boolean {
  return policy.ignoreFields.length > 0 || valueAt(written, REPLICAS) === 0 || hasUnrecordedScale(written);
}

/** If only the object's metadata was read, the object is as it was, and so is the answer. */
function findUnmatched({ object, policy }: Rendered, entry: Entry, live: KubeObject | undefined): string[] {
  const matches = (pointer: string): boolean =>
    live
      ? matchesField(object, pointer) || matchesField(live, pointer) || namesCaBundle(object, pointer)
      : !entry.notices?.unmatched?.includes(pointer);
  return policy.ignoreFields.filter((pointer) => !matches(pointer));
}

async function checkScale(pass: Pass, entry: Entry, live: KubeObject | undefined): Promise<true | undefined> {
  if (entry.state !== 'applied') return undefined;
  const now =
    live &&
    (await isScaledByHand(entry, live, pass.controllers).catch((error: unknown) => {
      if (!isKubeError(error)) throw error;
    }));
  return (now ?? entry.notices?.isScaledByHand) || undefined;
}

async function noticesFor(pass: Pass, key: string, entry: Entry, manifest?: Rendered): Promise<Notices | undefined> {
  if (!['applied', 'held', 'leaving'].includes(entry.state)) return undefined;
  const live = pass.live.get(key);
  const object = pass.changes.get(key)?.after ?? wholeObject(live);
  const paused = live?.state === 'present' ? pausedBy(live.metadata, manifest?.object.metadata) : undefined;
  const unmatched = manifest ? findUnmatched(manifest, entry, object) : [];
  const keepLastAnswer = (error: unknown): boolean | undefined => {
    if (!isKubeError(error)) throw error;
    return entry.notices?.hasStoppedAutoscaler;
  };
  const hasStopped =
    entry.state === 'applied' &&
    object !== undefined &&
    (await hasStoppedAutoscaler(entry, object, pass.controllers).catch(keepLastAnswer));
  const isScaled = await checkScale(pass, entry, object);
  const oldDefaults = manifest && (await findOldDefaults(pass, manifest, entry, object));
  if (!paused && unmatched.length === 0 && !hasStopped && !isScaled && !oldDefaults) return undefined;
  return {
    oldDefaults,
    paused,
    unmatched: unmatched.length > 0 ? unmatched : undefined,
    hasStoppedAutoscaler: hasStopped || undefined,
    isScaledByHand: isScaled,
  };
}

function describeNotices(
  { paused, unmatched = [], hasStoppedAutoscaler, oldDefaults }: Notices = {},
  manifest?: Rendered,
): string[] {
  return [
    ...(paused ? [`is paused by ${paused}, so nothing is written to it`] : []),
    ...(manifest?.object.metadata.annotations?.[PAUSED_ANNOTATION] === 'true'
      ? [`has ${PAUSED_ANNOTATION} in its manifest, where it pauses nothing: annotate the live object`]
      : []),
    ...unmatched.map((pointer) => `has the pointer ${pointer} in ignore-fields, which matches nothing`),
    ...(oldDefaults
      ? [`keeps ${oldDefaults.fields.join(', ')} from an earlier manifest, until the next revision or kubeferry sync`]
      : []),
    ...(hasStoppedAutoscaler
      ? ['is scaled to 0, which has switched its autoscaler off: scale it up to switch the autoscaler on again']
      : []),
  ];
}

/** Records each entry's notices, so that the watcher can tell when one changes, and gives the warnings for them. */
export async function recordNotices(pass: Pass, manifests: readonly Rendered[]): Promise<string[]> {
  const wanted = new Map(manifests.map((manifest) => [manifest.key, manifest]));
  const warnings: string[] = [];
  for (const [key, entry] of pass.inventory.entries) {
    const manifest = wanted.get(key);
    const notices = await noticesFor(pass, key, entry, manifest);
    if (notices || entry.notices) pass.inventory.recordNotices(key, notices);
    warnings.push(...describeNotices(notices, manifest).map((text) => `${nameOf(entry)} ${text}`));
  }
  return warnings.sort();
}
