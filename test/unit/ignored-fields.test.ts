import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { ignoredPointers, matchesField, withLiveValue } from '../../lib/inventory/ignored-fields.ts';
import { pausedBy } from '../../lib/inventory/paused.ts';
import { parsePointers } from '../../lib/manifests/policy-values.ts';
import type { Any } from '../support/cluster.ts';
import { object } from '../support/objects.ts';

const thing = (list: unknown) => object('example.com/v1', 'Thing', 'a', { list });

/** The list that an apply would send. */
function sent(pointers: string, wanted: unknown, found: unknown, mergeKey?: object): unknown {
  const [manifest, live] = [thing(wanted), thing(found)];
  const fieldsV1 = { 'f:list': mergeKey ? { [`k:${JSON.stringify(mergeKey)}`]: {} } : {} };
  const metadata: Any = { managedFields: [{ fieldsV1 }] };
  const resolved = ignoredPointers(pointers.split(','), manifest, metadata);
  return resolved.reduce((body, pointer) => withLiveValue(body, live, pointer), manifest).list;
}

const named = (...pairs: string[]) => pairs.map((pair) => ({ name: pair.split(':')[0], v: pair.split(':')[1] }));

test.each<[string, string, unknown, unknown, unknown, object?]>([
  ['an item that moved', '/list/1/v', named('n:1', 't:a'), named('t:b', 'd:c'), named('n:1', 't:b')],
  ['a new item', '/list/0/v', named('n:1', 't:a'), named('t:b'), named('n:1', 't:a')],
  ['a new item as a whole', '/list/1', named('t:a', 'n:1'), named('t:b'), named('t:a', 'n:1')],
  ['every item', '/list/*/v', named('a:1', 'b:2', 'c:3'), named('c:9', 'a:8'), named('a:8', 'b:2', 'c:9')],
  ['all of a list', '/list/*', named('a:1'), named('b:2'), named('b:2')],
  ['every key', '/list/*/v', { a: { v: 1, w: 1 } }, { a: { v: 2, w: 2 } }, { a: { v: 2, w: 1 } }],
  ['an item whose key is ignored', '/list/0/name,/list/0/v', named('a:1'), named('b:2'), named('b:2')],
  ['a field that was removed', '/list/0/v', named('a:1'), named('a'), named('a')],
  ['an argument that moved', '/list/1', ['-v', '--n=1'], ['--n=2', '--x=3'], ['-v', '--n=2']],
  ['an item with no key', '/list/1', ['a', 'b'], ['x', 'y'], ['a', 'y']],
  [
    "the schema's merge key",
    '/list/0/v',
    [{ zone: 'b', name: 'x', v: 1 }],
    [
      { zone: 'a', name: 'x', v: 2 },
      { zone: 'b', name: 'y', v: 3 },
    ],
    [{ zone: 'b', name: 'x', v: 3 }],
    { zone: 'a' },
  ],
  [
    'a merge key with a default',
    '/list/*/v',
    [
      { port: 53, v: 1 },
      { port: 53, protocol: 'UDP', v: 2 },
    ],
    [
      { port: 53, protocol: 'UDP', v: 8 },
      { port: 53, protocol: 'TCP', v: 9 },
    ],
    [
      { port: 53, v: 9 },
      { port: 53, protocol: 'UDP', v: 8 },
    ],
    { port: 53, protocol: 'TCP' },
  ],
])('an ignored field follows %s', (_, pointers, wanted, found, expected, mergeKey) => {
  expect(sent(pointers, wanted, found, mergeKey)).toEqual(expected);
});

test('each item keeps its own live value, whatever its name and the order of the lists', () => {
  const names = fc.uniqueArray(fc.string({ unit: fc.constantFrom(...'a/~*=&% 0é') }), { minLength: 1 });
  const orders = names.chain((all) => fc.tuple(fc.shuffledSubarray(all), fc.shuffledSubarray(all)));
  const items = (list: string[], value: (name: string) => string) => list.map((name) => ({ name, v: value(name) }));
  const property = fc.property(orders, ([wanted, found]) => {
    expect(
      sent(
        '/list/*/v',
        items(wanted, () => 'ours'),
        items(found, (name) => `live ${name}`),
      ),
    ).toEqual(items(wanted, (name) => (found.includes(name) ? `live ${name}` : 'ours')));
  });
  fc.assert(property, { seed: 1 });
});

test.each([
  ['/list/*/v', true],
  ['/list/0', true],
  ['/list/1', false],
  ['/list/*/w', false],
  ['/list/length', false],
  ['/list/name=a', false],
])('whether %s matches', (pointer, expected) => {
  expect(matchesField(thing(named('a:1')), pointer)).toBe(expected);
});

test.each(['/*', '/*/name', '/metadata/*'])("%s would cover the object's identity, and is refused", (pointer) => {
  expect(parsePointers(pointer)).toBeUndefined();
});

const FLUX = 'kustomize.toolkit.fluxcd.io';
const PAUSED = { annotations: { 'kubeferry.dev/paused': 'true' } };
const appliedByUs = [
  {
    manager: 'kubeferry',
    operation: 'Apply',
    fieldsV1: { 'f:metadata': { 'f:annotations': { 'f:kubeferry.dev/paused': {} } } },
  },
];

test.each<[Any, Any, boolean]>([
  [PAUSED, undefined, true],
  [PAUSED, { annotations: { 'kubeferry.dev/paused': 'false' } }, true],
  [PAUSED, PAUSED, false],
  [{ ...PAUSED, managedFields: appliedByUs }, undefined, false],
  [{ annotations: { 'kubeferry.dev/paused': 'false' } }, undefined, false],
  [{ annotations: { [`${FLUX}/reconcile`]: 'Disabled' } }, undefined, true],
  [{ annotations: { [`${FLUX}/reconcile`]: 'enabled' } }, undefined, false],
  [{ labels: { [`${FLUX}/reconcile`]: 'disabled' } }, undefined, true],
  [{ annotations: { [`${FLUX}/ssa`]: 'Ignore' } }, undefined, true],
  [{ annotations: { 'resources.gardener.cloud/ignore': '1' } }, undefined, true],
  [{ annotations: { 'resources.gardener.cloud/mode': 'Ignore' } }, undefined, true],
])('whether %j, with the manifest %j, is paused', (live, manifest, expected) => {
  expect(pausedBy(live, manifest) !== undefined).toBe(expected);
});
