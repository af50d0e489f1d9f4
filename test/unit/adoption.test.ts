import { expect, test } from 'vitest';
import {
  cleanupManagersPatch,
  findConflicts,
  mergeManagersPatch,
  replacesTool,
} from '../../lib/engine/plan/adoption.ts';

const dataFields = (keys: string) => ({ 'f:data': Object.fromEntries([...keys].map((key) => [`f:${key}`, {}])) });
/** A manager that owns the data keys named by the letters of `keys`. */
const by = (manager: string, keys: string, operation = 'Update') => ({
  manager,
  operation,
  fieldsV1: dataFields(keys),
});
const ours = (keys: string) => by('kubeferry', keys, 'Apply');
const object = (data, managedFields?, metadata = {}) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name: 'a', managedFields, ...metadata },
  data,
});
const ownership = (patch) =>
  patch?.metadata.managedFields.map(
    ({ manager, fieldsV1 }) => `${manager} ${Object.keys(fieldsV1['f:data']).join('').replaceAll('f:', '')}`,
  );
const released = { annotations: { 'meta.helm.sh/release-name': 'web' } };

test.each([
  ['the same values', [by('helm', 'ab')], { a: '1', b: '2' }, []],
  ['an added key', [by('helm', 'ab')], { a: '1', b: '2', c: '3' }, []],
  ['a changed value', [by('helm', 'a'), by('kubectl-edit', 'b')], { a: '1', b: '9' }, ['data.b (set by kubectl-edit)']],
  ['a changed value that nobody owns', [by('helm', 'a')], { a: '1', b: '9' }, []],
  ['a changed value with no managedFields', undefined, { a: '9', b: '2' }, ['data.a (set by an unknown manager)']],
])('the conflicts of %s', (_, managers, applied, expected) => {
  expect(findConflicts(object({ a: '1', b: '2' }, managers), object(applied))).toEqual(expected);
});

test.each([
  ['names all that Helm did', [by('helm', 'a'), by('operator', 'b')], released, true],
  ['names only a part', [by('helm', 'ab')], released, false],
  ['replaces what kubectl made', [by('kubectl-create', 'a')], {}, false],
  ["meets a controller's copy of Helm's marks", [by('operator', 'a')], released, false],
  ['meets an object with an owner', [by('helm', 'a')], { ...released, ownerReferences: [{}] }, false],
])('whether a manifest that %s replaces a tool', (_, managers, metadata, expected) => {
  expect(replacesTool(object({ a: '1', b: '2' }, managers, metadata), object({ a: '1' }))).toBe(expected);
});

test.each([
  [
    "absorbs tools' fields, not a controller's",
    [by('helm', 'a'), by('operator', 'b')],
    true,
    ['operator b', 'kubeferry a'],
  ],
  ["absorbs an earlier Bundle's too", [ours('a'), by('kubeferry-former', 'b', 'Apply')], true, ['kubeferry ab']],
  ['has nothing to absorb', [by('operator', 'a')], true, undefined],
  ["sets an earlier Bundle's fields aside", [ours('a'), by('helm', 'b')], false, ['helm b', 'kubeferry-former a']],
  ["leaves a tool's fields", [by('helm', 'a')], false, undefined],
])('an adoption %s', (_, managers, absorbs, expected) => {
  expect(ownership(mergeManagersPatch(object({}, managers), object({}), absorbs))).toEqual(expected);
});

test.each([
  ['an object that is wholly ours', [ours('a')], undefined],
  ['a field that a controller shares', [ours('a'), by('operator', 'a')], undefined],
  ['a field that a tool shares', [ours('a'), by('helm', 'ab')], ['kubeferry a', 'helm b']],
  ['a tool with no field of its own', [ours('a'), by('helm', 'a')], ['kubeferry a']],
])('the cleanup of %s', (_, managers, expected) => {
  expect(ownership(cleanupManagersPatch(object({}, managers), object({})))).toEqual(expected);
});

test("the cleanup removes a tool's tracking marks, unless the manifest names them", () => {
  const labels = { 'app.kubernetes.io/managed-by': 'Helm' };
  const live = object({}, [ours('a'), by('helm', 'b')], { ...released, labels });
  const { metadata } = cleanupManagersPatch(live, object({}, undefined, { labels }));
  expect([metadata.labels, metadata.annotations]).toEqual([{}, { 'meta.helm.sh/release-name': null }]);
});
