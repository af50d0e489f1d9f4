import { expect, test } from 'vitest';
import { isOutdated, specVersion } from '../../lib/inventory/drift.ts';
import { fingerprintOf } from '../../lib/kube/managed-fields.ts';
import { ABSENT, present } from '../../lib/kube/observe.ts';
import type { Any } from '../support/cluster.ts';
import { entry, unreadable } from '../support/engine.ts';
import { object } from '../support/objects.ts';

const managedFields = [{ manager: 'kubeferry', operation: 'Apply', fieldsV1: { 'f:data': { 'f:ours': {} } } }];
const stored = (data: Any, resourceVersion = '2') =>
  object('v1', 'ConfigMap', 'c', { data, metadata: { managedFields, resourceVersion } }, 'ns');
const APPLIED = stored({ ours: '1' }, '1');
const applied = { fingerprint: fingerprintOf(APPLIED, []) };
const held = { state: 'held', stamp: specVersion(APPLIED.metadata) };
const noControllers: Any = { controlledAmong: async () => [] };

test.each<[string, object, Any, boolean]>([
  ['an applied object that is as it was', applied, present(APPLIED), false],
  ['one whose value was edited', applied, present(stored({ ours: '2' })), true],
  ['one whose value was removed', applied, present(stored({})), true],
  ['one that got a key from someone else', applied, present(stored({ ours: '1', theirs: '1' })), false],
  ['one that was deleted', applied, ABSENT, true],
  ['one that cannot be read', applied, unreadable(500), false],
  [
    'one that has become healthy',
    { ...applied, health: { state: 'Progressing', message: '' } },
    present(APPLIED),
    true,
  ],
  ['a finished Job that its TTL deleted', { expires: true }, ABSENT, false],
  ['a running Job that has gone', { expires: true, health: { state: 'Progressing' } }, ABSENT, true],
  ['a create-only object that was edited', { state: 'present' }, present(stored({ ours: '2' })), false],
  ['a banned object that has appeared', { state: 'absent' }, present(APPLIED), true],
  ['a leftover that is still there', { state: 'left' }, present(APPLIED), false],
  ['a leftover that has gone', { state: 'left' }, ABSENT, true],
  ['the unchanged object of a failed manifest', held, present(APPLIED), false],
  ['the changed object of a failed manifest', held, present(stored({})), true],
  ['an object that a pass is creating', { state: 'intent' }, ABSENT, false],
])('tells whether a pass is needed for %s', async (_, fields, live, expected) => {
  expect(await isOutdated(entry(fields), live, undefined, noControllers)).toBe(expected);
});
