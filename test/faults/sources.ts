// How a trial's manifests reach the hub, whole or cut short.
import type { Any } from '../support/cluster.ts';
import { configMap, secret } from '../support/objects.ts';
import type { Items } from './cluster-model.ts';
import { sortOf } from './sorts.ts';

export type SourceKind = 'inline' | 'configMapRef' | 'secretRef';

/** A source on the hub keeps these in a key of their own, which a failed render may leave blank. */
export const isInSecondKey = (name: string): boolean => /^map-\d/.test(name);

/** What is wrong with the text of a source on the hub: its second key is blank, or its first ends within a document. */
export type Damage = 'blank' | 'torn';

const textOf = (manifests: Any[]) => manifests.map((one) => `---\n${JSON.stringify(one)}\n`).join('');

/** A Bundle's `sources` entry, and the object on the hub that it refers to, if any. */
export function sourceOf(kind: SourceKind, name: string, namespace: string, items: Items, damage?: Damage) {
  const manifests = Object.entries(items)
    .toSorted()
    .map(([item, value]) => sortOf(item).manifest(namespace, item, value));
  if (kind === 'inline') return { source: { manifests } };
  const keys = Object.groupBy(manifests, ({ metadata }) => (isInSecondKey(metadata.name) ? '2.yaml' : '1.yaml'));
  const data = Object.fromEntries(Object.entries(keys).map(([key, some]) => [key, textOf(some)]));
  if (damage === 'blank') data['2.yaml'] = '';
  if (damage === 'torn') data['1.yaml'] = data['1.yaml']!.slice(0, -10);
  const encoded = Object.fromEntries(Object.entries(data).map(([key, text]) => [key, btoa(text)]));
  // An apply removes a key that it no longer names from `data`, but not one that it gave as `stringData`.
  const object =
    kind === 'secretRef' ? { ...secret('kubeferry', name, {}), data: encoded } : configMap('kubeferry', name, data);
  return { source: { [kind]: { name } }, object };
}
