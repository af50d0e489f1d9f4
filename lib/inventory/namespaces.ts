import { digestOf } from '../base/json.ts';
import type { Metadata } from '../kube/objects.ts';
import { matchesSelector } from '../kube/selector.ts';
import type { Inventory } from './inventory.ts';

export function matchingNamespaces(
  selector: NonNullable<Inventory['namespaces']>['selector'],
  namespaces: readonly Pick<Metadata, 'name' | 'labels' | 'deletionTimestamp'>[],
): { readonly names: string[]; readonly digest: string } {
  const matching = namespaces.filter(
    ({ labels, deletionTimestamp }) => !deletionTimestamp && matchesSelector(selector, labels),
  );
  const names = matching.map(({ name }) => name).sort();
  return { names, digest: digestOf(names) };
}
