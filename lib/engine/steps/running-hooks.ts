import { podSpecOf } from '../../kube/workloads.ts';
import { isHookWave } from '../../manifests/other-tools.ts';
import type { Rendered } from '../../render/render.ts';
import type { Pass } from '../pass/pass.ts';
import { FOR_GOOD } from '../plan/hand-edits.ts';

/**
 * A hook may patch the Bundle's objects with kubectl, and would not run again if that were undone. So while one runs,
 * and in the pass that sees it finish, all added fields are spared. Returns true if so: every object must be read whole.
 */
export function spareFieldsOfHooks({ inventory }: Pass, manifests: readonly Rendered[]): boolean {
  const isRunning = manifests.some(({ key, policy, object }) => {
    const entry = isHookWave(policy.wave) && podSpecOf(object) ? inventory.entries.get(key) : undefined;
    return entry?.state === 'intent' || entry?.health?.state === 'Progressing';
  });
  if (isRunning) inventory.spareAddedFields(FOR_GOOD);
  return isRunning;
}
