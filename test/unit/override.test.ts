import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { toJson } from '../../lib/base/json.ts';
import { applyOverride, overrideMatches } from '../../lib/render/override.ts';

const thing = (spec) => ({ apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name: 'web' }, spec });

function apply(spec, change) {
  const [object, override] = [thing(spec), { target: {}, ...change }];
  const untouched = toJson([object, override]);
  const result = applyOverride(object, override);
  expect(toJson([object, override])).toBe(untouched);
  return result;
}

test.each([
  [{}, true],
  [{ group: 'apps', kind: 'Deployment', namespace: 'a', name: 'web' }, true],
  [{ group: '' }, false],
  [{ kind: 'Service' }, false],
  [{ namespace: '' }, false],
  [{ kind: 'Deployment', name: 'we' }, false],
])('the target %j matches: %s', (target, matches) => {
  const ref = { apiVersion: 'apps/v1', kind: 'Deployment', namespace: 'a', name: 'web' };
  expect(overrideMatches({ target, omit: true }, ref)).toBe(matches);
});

test('omit leaves the manifest out', () => {
  expect(apply({}, { omit: true })).toEqual({ omit: true });
});

describe('patch', () => {
  const [a, b] = [
    { name: 'a', x: 1 },
    { name: 'b', x: 2 },
  ];
  const mount = (mountPath, more = {}) => ({ name: 'v', mountPath, ...more });
  const udp = { port: 53, protocol: 'UDP' };

  test.each([
    [
      'merges maps and removes nulls',
      { a: 1, b: 2, n: 2n ** 60n },
      { a: null, c: { d: null } },
      { b: 2, c: {}, n: 2n ** 60n },
    ],
    [
      'merges by name, in order',
      { env: [a, b] },
      { env: [{ name: 'c' }, { name: 'a', y: 1 }] },
      { env: [{ ...a, y: 1 }, b, { name: 'c' }] },
    ],
    ['deletes an item', { env: [a, b] }, { env: [{ name: 'a', $patch: 'delete' }] }, { env: [b] }],
    ['deletes from no list', {}, { env: [{ name: 'a', $patch: 'delete' }] }, { env: [] }],
    ['replaces a named list on request', { env: [a] }, { env: [{ $patch: 'replace' }, b] }, { env: [b] }],
    ['replaces a map on request', { m: a }, { m: { $patch: 'replace', y: 1 } }, { m: { y: 1 } }],
    [
      'replaces other lists',
      { args: ['a'], t: [{ key: 1 }] },
      { args: ['b'], t: [{ key: 2 }] },
      { args: ['b'], t: [{ key: 2 }] },
    ],
    ['empties a list', { env: [a] }, { env: [] }, { env: [] }],
    ['replaces subjects', { subjects: [a] }, { subjects: [b] }, { subjects: [b] }],
    ['keeps repeated names that it does not touch', { env: [a, a] }, { env: [b] }, { env: [a, a, b] }],
    [
      'merges mounts by path',
      { volumeMounts: [mount('/a'), mount('/b')] },
      { volumeMounts: [mount('/b', { x: 1 })] },
      { volumeMounts: [mount('/a'), mount('/b', { x: 1 })] },
    ],
    [
      'merges ports by number and protocol',
      { ports: [udp, { port: 53 }] },
      { ports: [{ port: 53, protocol: 'TCP', x: 1 }] },
      { ports: [udp, { port: 53, protocol: 'TCP', x: 1 }] },
    ],
    [
      'renumbers a named port',
      { ports: [{ name: 'a', port: 1 }] },
      { ports: [{ name: 'a', port: 2 }] },
      { ports: [{ name: 'a', port: 2 }] },
    ],
    [
      'names an unnamed port',
      { ports: [{ containerPort: 1 }] },
      { ports: [{ name: 'a', containerPort: 1 }] },
      { ports: [{ name: 'a', containerPort: 1 }] },
    ],
  ])('%s', (_name, spec, patch, expected) => {
    expect(apply(spec, { patch: { spec: patch } })).toEqual({ object: thing(expected) });
  });

  test.each([
    [{ spec: { env: [{ name: 'a', x: 2 }] } }, 'spec.env[0] matches more than one item; use jsonPatch'],
    [{ spec: { containers: [{ image: 'b' }] } }, 'each item of spec.containers needs a name'],
    [{ spec: { env: [{ $patch: 'delete' }] } }, 'spec.env[0] names no item to delete'],
    [{ spec: { $patch: 'other' } }, '$patch at spec must be delete or replace'],
    [{ $patch: 'delete' }, 'to leave a manifest out, use omit'],
    [{ metadata: null }, 'the result has no metadata.name'],
    [{ metadata: { labels: { a: 1 } } }, 'each value of metadata.labels must be a string'],
  ])('refuses %j', (patch, error) => {
    expect(apply({ env: [a, a], containers: [a] }, { patch })).toEqual({ error });
  });

  test('treats __proto__ as a key', () => {
    const { object } = apply({}, { patch: JSON.parse('{"spec":{"__proto__":{"polluted":1}}}') });
    expect(toJson(object.spec)).toBe('{"__proto__":{"polluted":1}}');
    expect({}.polluted).toBeUndefined();
  });

  test('changes nothing more when applied twice', () => {
    const property = fc.property(fc.jsonValue(), fc.jsonValue(), (base, value) => {
      const patch = { spec: { value } };
      const once = apply({ value: base }, { patch });
      expect(toJson(apply(once.object.spec, { patch }))).toBe(toJson(once));
    });
    return fc.assert(property, { seed: 1 });
  });
});

describe('jsonPatch', () => {
  const spec = { list: [{ a: 1 }, { b: 2 }, { c: 3 }], password: 'hunter2', n: 2n ** 60n };

  test('applies each operation in turn', () => {
    const jsonPatch = [
      { op: 'test', path: '/spec/list/0', value: { a: 1 } },
      { op: 'move', from: '/spec/list/0', path: '/spec/list/1/moved' },
      { op: 'add', path: '/spec/list/-', value: null },
      { op: 'copy', from: '/spec/n', path: '/spec/a~1b' },
      { op: 'replace', path: '/spec/n', value: false },
      { op: 'remove', path: '/spec/password' },
    ];
    const list = [{ b: 2 }, { c: 3, moved: { a: 1 } }, null];
    expect(apply(spec, { jsonPatch })).toEqual({ object: thing({ list, 'a/b': 2n ** 60n, n: false }) });
  });

  test.each([
    [{ op: 'test', path: '/spec/password', value: 'guess' }, 'the value differs'],
    [{ op: 'replace', path: '/spec/list/x', value: 1 }, 'path does not exist'],
    [{ op: 'remove', path: '/spec/list/length' }, 'path does not exist'],
    [{ op: 'add', path: '/spec/list/01', value: 1 }, 'the list has no such position'],
    [{ op: 'add', path: '/spec/list/9', value: 1 }, 'the list has no such position'],
    [{ op: 'add', path: '/spec/password/x', value: 1 }, 'the parent of the path does not exist'],
    [{ op: 'add', path: '/toString/polluted', value: 1 }, 'the parent of the path does not exist'],
    [{ op: 'add', path: '/__proto__/polluted', value: 1 }, 'path names a reserved key; use patch'],
    [{ op: 'add', path: 'spec', value: 1 }, 'path must start with /'],
    [{ op: 'add', path: '/spec/x' }, 'value is missing'],
    [{ op: 'copy', path: '/spec/x' }, 'from must start with /'],
    [{ op: 'move', from: '/spec', path: '/spec/x' }, 'a value cannot move into itself'],
  ])('refuses %j, and quotes no value', (operation, cause) => {
    const error = `jsonPatch[0] (${operation.op} ${operation.path}): ${cause}`;
    expect(apply(spec, { jsonPatch: [operation] })).toEqual({ error });
  });

  test.each([
    ['add inserts into a list', [{ op: 'add', path: '/spec/l/1', value: 9 }], { l: [1, 9, 2], m: {} }],
    ['add appends at the length', [{ op: 'add', path: '/spec/l/2', value: 9 }], { l: [1, 2, 9], m: {} }],
    ['add replaces a field', [{ op: 'add', path: '/spec/m', value: 9 }], { l: [1, 2], m: 9 }],
    ['replace keeps the length of a list', [{ op: 'replace', path: '/spec/l/0', value: 9 }], { l: [9, 2], m: {} }],
    ['remove closes the gap', [{ op: 'remove', path: '/spec/l/0' }], { l: [2], m: {} }],
    ['~01 is the key ~1', [{ op: 'add', path: '/spec/m/~01', value: 9 }], { l: [1, 2], m: { '~1': 9 } }],
    [
      'a copy is independent of its source',
      [
        { op: 'copy', from: '/spec/l', path: '/spec/m' },
        { op: 'remove', path: '/spec/m/0' },
      ],
      { l: [1, 2], m: [2] },
    ],
    [
      'an added value is independent of the override',
      [
        { op: 'add', path: '/spec/m', value: {} },
        { op: 'add', path: '/spec/m/x', value: 9 },
      ],
      { l: [1, 2], m: { x: 9 } },
    ],
  ])('%s', (_name, jsonPatch, expected) => {
    expect(apply({ l: [1, 2], m: {} }, { jsonPatch })).toEqual({ object: thing(expected) });
  });

  test('cannot grow a manifest without bound', () => {
    const jsonPatch = Array.from({ length: 60 }, (_, n) => ({ op: 'copy', from: '/spec', path: `/spec/${n}` }));
    expect(apply(spec, { jsonPatch }).error).toContain('more than 3 MiB');
  });
});
