import { isUnderWay } from '../../inventory/hook-run.ts';
import { podSpecOf } from '../../kube/workloads.ts';
import type { RenderedHook } from '../../render/hooks.ts';
import type { DesiredState, Pass } from '../pass/pass.ts';
import { FOR_GOOD } from '../plan/hand-edits.ts';

/**
 * A hook may patch the Bundle's objects with kubectl, and would not run again if that were undone. So while one runs,
 * and in the pass that sees it finish, all added fields are spared. Returns true if so: every object must be read whole.
 */
export function spareFieldsOfHooks(
  { inventory }: Pass,
  { stored }: DesiredState,
  hooks: readonly RenderedHook[],
): boolean {
  const underWay = new Set(stored?.inventory?.hooks?.tasks.filter(isUnderWay).map(({ hook }) => hook));
  const isRunning = hooks.some(({ id, object }) => underWay.has(id) && podSpecOf(object));
  if (isRunning) inventory.spareAddedFields(FOR_GOOD);
  return isRunning;
}
