import { describe, expect, test } from 'vitest';
import {
  allFieldsOf,
  fieldValues,
  fingerprintOf,
  ourFields,
  selectElement,
  subtractFields,
  unionFields,
} from '../../lib/kube/managed-fields.ts';

const applied = (fieldsV1) => ({ manager: 'kubeferry', operation: 'Apply', fieldsV1 });
const [A, B] = ['k:{"name":"a"}', 'k:{"name":"b"}'];

test.each([
  ['our apply', [applied({ 'f:a': {} })], { 'f:a': {} }],
  ['not an update under our name', [{ ...applied({ 'f:a': {} }), operation: 'Update' }], {}],
  ["not another manager's apply", [{ ...applied({ 'f:a': {} }), manager: 'helm' }], {}],
  ['none without managedFields', undefined, {}],
])('our fields are %s', (_name, managedFields, expected) => {
  expect(ourFields({ name: 'a', managedFields })).toEqual(expected);
});

test.each([
  ['a field', { a: 1, b: 2 }, { 'f:a': {} }, [], { '.a': '1' }],
  ['a field that is gone', {}, { 'f:a': {}, 'f:toString': {} }, [], {}],
  ['an item by index', [5, 6], { 'i:1': {} }, [], { '[1]': '6' }],
  ['an item by value', ['x', 'y'], { 'v:"y"': {} }, [], { '["y"]': '"y"' }],
  ['an item by key', [{ name: 'a', x: 1 }], { [A]: { '.': {}, 'f:x': {} } }, [], { '[{"name":"a"}].x': '1' }],
  [
    'an item whose key is partly defaulted',
    [{ port: 80 }],
    { 'k:{"port":80,"protocol":"TCP"}': { 'f:port': {} } },
    [],
    { '[{"port":80,"protocol":"TCP"}].port': '80' },
  ],
  ['an atomic map', { m: { x: 1 } }, { 'f:m': {} }, [], { '.m': '{"x":1}' }],
  ['a map that was applied empty', { m: {} }, { 'f:m': {} }, [], {}],
  ['a map that others filled', { m: { x: 1 } }, { 'f:m': {} }, [{ 'f:m': { 'f:x': {} } }], {}],
])('the values of a field set: %s', (_name, object, set, others, expected) => {
  expect(Object.fromEntries(fieldValues(object, set, others))).toEqual(expected);
});

describe('the fingerprint', () => {
  const [a, b, other] = ['a', 'b', 'other'].map((name) => ({ name }));
  const ours = { 'f:spec': { 'f:replicas': {}, 'f:env': { [A]: { 'f:name': {} }, [B]: { 'f:name': {} } } } };
  const live = (change) => ({
    metadata: { name: 'web', managedFields: [applied(ours)] },
    spec: { replicas: 1, env: [a, b], ...change },
  });

  test.each([
    ['an edit of our field', { replicas: 2 }, [], true],
    ['the removal of our field', { replicas: undefined }, [], true],
    ['the removal of our item', { env: [a] }, [], true],
    ['a new order of our items', { env: [b, a] }, [], true],
    ["someone else's field", { paused: true }, [], false],
    ["someone else's item between ours", { env: [a, other, b] }, [], false],
    ['an edit of an ignored field', { replicas: 2 }, ['/spec/replicas'], false],
  ])('after %s', (_name, change, ignored, changes) => {
    expect(fingerprintOf(live(change), ignored) !== fingerprintOf(live({}), ignored)).toBe(changes);
  });
});

test('all the fields of an object include its lists, but not their items', () => {
  expect(allFieldsOf({ a: { b: 1 }, list: [{ c: 1 }] })).toEqual({ 'f:a': { 'f:b': {} }, 'f:list': {} });
});

test('a union merges at every depth', () => {
  const merged = unionFields({ 'f:a': { 'f:x': {} } }, { 'f:a': { 'f:y': {} }, 'f:b': {} });
  expect(merged).toEqual({ 'f:a': { 'f:x': {}, 'f:y': {} }, 'f:b': {} });
});

describe('a difference', () => {
  const probe = (...fields) => ({ [A]: { 'f:probe': Object.fromEntries(fields.map((field) => [`f:${field}`, {}])) } });
  const map = { 'f:m': { 'f:x': {}, 'f:y': {} } };

  test.each([
    ['keeps the other fields', map, { 'f:m': { 'f:x': {} } }, false, { 'f:m': { 'f:y': {} } }],
    ['drops a parent that is left empty', { 'f:m': { '.': {}, 'f:x': {} } }, { 'f:m': { 'f:x': {} } }, false, {}],
    ['keeps the rest of a struct in an item', probe('path', 'timeout'), probe('path'), false, probe('timeout')],
    ['drops the defaults of a struct in an item', probe('path', 'timeout'), probe('path'), true, {}],
    ['sees no defaults outside an item', map, { 'f:m': { 'f:x': {} } }, true, { 'f:m': { 'f:y': {} } }],
    [
      'sees no defaults directly in an item',
      { [A]: { 'f:x': {}, 'f:y': {} } },
      { [A]: { 'f:x': {} } },
      true,
      { [A]: { 'f:y': {} } },
    ],
  ])('%s', (_name, set, removed, hasDefaults, expected) => {
    expect(subtractFields(set, removed, hasDefaults)).toEqual(expected);
  });
});

test('a port with no protocol is the TCP one, and never the UDP one of the same number', () => {
  const [tcp, udp] = [{ port: 53 }, { port: 53, protocol: 'UDP' }];
  const select = (ports: object[], protocol: string) => selectElement(ports, `k:{"port":53,"protocol":"${protocol}"}`);
  expect([select([tcp, udp], 'UDP'), select([udp, tcp], 'TCP'), select([tcp], 'UDP')]).toEqual([udp, tcp, undefined]);
});
