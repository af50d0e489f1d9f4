import { isMarkedFor } from '../../inventory/marks.ts';
import { pausedBy } from '../../inventory/paused.ts';
import { groupKind, type ObjectRef } from '../../kube/objects.ts';
import type { RenderedHook } from '../../render/hooks.ts';
import { locationOf } from '../../render/kinds.ts';
import type { Pass } from '../pass/pass.ts';
import { classifyError } from '../plan/errors.ts';
import type { NotApplied } from '../plan/not-applied.ts';
import type { Unapplied } from './apply-all.ts';
import { hookEntry, runMarkOf } from './hook-entries.ts';
import { writeHook } from './hook-object.ts';

/** Whether the hook is a Secret or ConfigMap that was made from this very manifest, with other secret values. */
function hasOldValues({ inventory }: Pass, { key, ref, digest, templateDigest, policy, error }: RenderedHook): boolean {
  const entry = inventory.entries.get(key);
  if (!templateDigest || error || policy.update === 'CreateOnly') return false;
  return (
    ['Secret', 'ConfigMap'].includes(groupKind(ref)) && entry?.template === templateDigest && entry.digest !== digest
  );
}

/** Gives rotated secret inputs to the Secrets and ConfigMaps that hooks made, which runs nothing. */
export async function rotateHooks(pass: Pass, hooks: readonly RenderedHook[]): Promise<Unapplied> {
  const unapplied = new Map<string, NotApplied & { readonly ref: ObjectRef }>();
  for (const hook of hooks.filter((one) => !pass.dryRun && hasOldValues(pass, one))) {
    const { key, ref, mapping } = hook;
    const live = pass.live.get(key);
    if (!mapping || live?.state !== 'present' || !isMarkedFor(pass.key, live) || pausedBy(live.metadata)) continue;
    try {
      await writeHook(pass, { hook, at: locationOf(ref, mapping) }, runMarkOf(live), live);
      pass.inventory.recordHook(key, hookEntry(hook, mapping));
      pass.changes.set(key, { action: 'updated', ref });
    } catch (error) {
      unapplied.set(key, { ...classifyError(error), ref });
    }
  }
  return unapplied;
}
