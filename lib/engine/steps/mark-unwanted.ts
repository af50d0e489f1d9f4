import type { Entry } from '../../inventory/inventory.ts';
import type { DesiredState, Pass } from '../pass/pass.ts';
import type { TargetRendering } from '../pass/render-for.ts';

/** Finds the entries that no manifest names, and marks each for a prune, keeps it or forgets it. */
export function markUnwanted({ inventory }: Pass, desired: DesiredState, rendering: TargetRendering): void {
  const { manifests, skipped, namespaces } = rendering;
  const before = desired.stored?.inventory;
  // A Bundle of the same name that was deleted earlier left its objects on purpose.
  const isEarlierBundle = before ? before.provenance.history !== desired.provenance.history : !desired.hadInventory;
  // A selector that replaces a fixed namespace deselects that namespace, so a typo in the selector must not prune.
  const hasNewSelector = namespaces !== undefined && before?.namespaces === undefined;
  // A manifest whose name failed to render may mean any of the entries.
  const hasNameless = manifests.some(({ isNameless }) => isNameless);
  const wanted = new Set(manifests.map(({ key }) => key));

  const mark = (key: string, entry: Entry): void => {
    if (entry.state === 'absent' || skipped.has(key)) inventory.forget(key);
    else if (isEarlierBundle)
      inventory.keep(key, { reason: 'Orphaned', message: 'an earlier Bundle of this name left it' });
    else {
      if (hasNewSelector && entry.copyFor === undefined) inventory.markAsCopy(key);
      if (!hasNameless) inventory.markForPrune(key);
    }
  };
  for (const [key, entry] of inventory.entries) if (!wanted.has(key) && entry.state !== 'left') mark(key, entry);
}
