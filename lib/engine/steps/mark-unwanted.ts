import type { Cause } from '../../api/reasons.ts';
import type { Entry } from '../../inventory/inventory.ts';
import { isMarkedKept } from '../../inventory/marks.ts';
import type { DesiredState, Pass } from '../pass/pass.ts';
import type { TargetRendering } from '../pass/render-for.ts';
import { KEPT_BEFORE } from '../plan/decide-prune.ts';

/** Why the entries that no manifest names are all kept, if they are. */
function whyAllKept({ stored, provenance, hadInventory }: DesiredState, isRebuilt: boolean): Cause | undefined {
  const history = stored?.inventory?.provenance.history;
  // A Bundle of the same name that was deleted earlier left its objects on purpose.
  if (history ? history !== provenance.history : !hadInventory)
    return { reason: 'Orphaned', message: 'an earlier Bundle of this name left it' };
  const message = 'the inventory was lost, so there is no telling whether it was meant to stay';
  return isRebuilt ? { reason: 'InventoryRebuilt', message } : undefined;
}

/** Finds the entries that no manifest names, and marks each for a prune, keeps it or forgets it. */
export function markUnwanted(
  { inventory, live }: Pass,
  desired: DesiredState,
  rendering: TargetRendering,
  isRebuilt: boolean,
): void {
  const { manifests, skipped, namespaces } = rendering;
  const allKept = whyAllKept(desired, isRebuilt);
  // A selector that replaces a fixed namespace deselects that namespace, so a typo in the selector must not prune.
  const hasNewSelector = namespaces !== undefined && desired.stored?.inventory?.namespaces === undefined;
  // A manifest whose name failed to render may mean any of the entries.
  const hasNameless = manifests.some(({ isNameless }) => isNameless);
  const wanted = new Set(manifests.map(({ key }) => key));

  const markLeaving = (key: string, entry: Entry): void => {
    if (hasNewSelector && entry.copyFor === undefined) inventory.markAsCopy(key);
    if (!hasNameless) inventory.markForPrune(key);
  };
  for (const [key, entry] of inventory.entries) {
    if (wanted.has(key) || entry.hook || entry.state === 'left') continue;
    if (entry.state === 'absent' || skipped.has(key)) inventory.forget(key);
    else if (allKept) inventory.keep(key, isMarkedKept(live.get(key)) ? KEPT_BEFORE : allKept);
    else markLeaving(key, entry);
  }
}
