import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { decidePrune } from '../../lib/engine/plan/decide-prune.ts';
import { ABSENT } from '../../lib/kube/observe.ts';
import type { Any } from '../support/cluster.ts';
import { entry, live, OWNER, unreadable } from '../support/engine.ts';

const NOW = 1000;
const waiting = { state: 'Pending', reason: 'Postponed', message: '' };
const other = live({ mark: { bundle: 'other' } });

/** Answers each lookup from `given`, as the engine would from the cluster. */
function outcome(fields: Any, given: Any): string {
  const {
    mayStillExist = false,
    isBeingHandedToUs = false,
    isOursToAdmin = false,
    nextOwner,
    bundlePolicy,
    blocker,
    ...known
  } = given;
  const lookups: Any = { mayStillExist, isBeingHandedToUs, isOursToAdmin, nextOwner, bundlePolicy, blocker };
  const facts = { owner: OWNER, live: live(), isDeselected: false, now: NOW, stopAt: NOW + 1, ...known };
  for (;;) {
    const step = decidePrune(entry({ state: 'leaving', ...fields }), facts);
    if (step.do !== 'lookUp') return 'cause' in step ? `${step.do} ${step.cause.reason}` : step.do;
    facts[step.fact] = lookups[step.fact];
  }
}

/** Each of these alone prevents the delete. */
const OBSTACLES: [string, object, object, string][] = [
  ['it is gone', {}, { live: ABSENT }, 'forget'],
  ['it is gone, and a create may still land', { unansweredUntil: NOW + 1 }, { live: ABSENT }, 'wait Unanswered'],
  ['its kind is gone', {}, { live: undefined }, 'forget'],
  ['its kind is not served', {}, { live: undefined, mayStillExist: true }, 'wait KindNotServed'],
  ['its version is no longer served', {}, { live: unreadable(404, {}) }, 'wait Retrying'],
  ['it cannot be read', {}, { live: unreadable(500) }, 'wait Retrying'],
  ['it may not be read', {}, { live: unreadable(403) }, 'wait Forbidden'],
  ['its create was forbidden', { uid: undefined }, { live: unreadable(403) }, 'forget'],
  [
    'its create landed unrecorded, and it may not be read',
    { uid: undefined },
    { live: unreadable(403), isOursToAdmin: true },
    'wait Forbidden',
  ],
  ['it has lost our mark', {}, { live: live({ mark: null }) }, 'forget'],
  ["it has another Bundle's mark", {}, { live: other }, 'forget'],
  ['it is being handed to us', { uid: undefined }, { live: other, isBeingHandedToUs: true }, 'wait HandOver'],
  ['it was kept before', { state: 'left', kept: { reason: 'HoldsData' } }, {}, 'keep HoldsData'],
  ['its mark says that it was kept', {}, { live: live({ mark: { kept: true } }) }, 'keep Orphaned'],
  ['it is terminating', {}, { live: live({ deletionTimestamp: 'now' }) }, 'wait Terminating'],
  ['a manifest is not applied', {}, { postponed: waiting }, 'wait Postponed'],
  ['the old pods may use it', {}, { stillNeeded: waiting }, 'wait Postponed'],
  ['the pass is out of time', {}, { stopAt: NOW - 1 }, 'wait OutOfTime'],
  ['only its metadata has been read', {}, { live: { ...live(), object: undefined } }, 'readObject'],
  ['another Bundle wants it', {}, { nextOwner: { key: OWNER, hasEntry: true } }, 'handOver'],
  ['its last manifest said None', { prune: 'None' }, {}, 'keep PrunePolicy'],
  ['it says None', {}, { live: live({ annotations: { 'kubeferry.dev/prune': 'None' } }) }, 'keep PrunePolicy'],
  [
    'it has a misspelt policy',
    {},
    { live: live({ annotations: { 'kubeferry.dev/prune': 'none' } }) },
    'keep PrunePolicy',
  ],
  ['the Bundle now says None', {}, { bundlePolicy: { prune: 'None' } }, 'keep PrunePolicy'],
  ['it was adopted', {}, { live: live({ mark: { created: false } }) }, 'keep Adopted'],
  ['its namespace was deselected', {}, { isDeselected: true }, 'keep Deselected'],
  ['it holds data', {}, { blocker: { reason: 'HoldsData' } }, 'keep HoldsData'],
  ['its contents have yet to go', {}, { blocker: { reason: 'HoldsObjects', isTemporary: true } }, 'wait HoldsObjects'],
];

test.each<[string, object, object, string]>([
  ['nothing speaks against it', {}, {}, 'delete'],
  ['it was adopted, under All', { prune: 'All' }, { live: live({ mark: { created: false } }) }, 'delete'],
  [
    'its own policy overrides the Bundle',
    {},
    { bundlePolicy: { prune: 'None' }, live: live({ annotations: { 'kubeferry.dev/prune': 'All' } }) },
    'delete',
  ],
  [
    'it holds data, while the old pods run',
    {},
    { stillNeeded: waiting, blocker: { reason: 'HoldsData' } },
    'keep HoldsData',
  ],
  [
    'the Bundle says None, while a manifest is not applied',
    {},
    { postponed: waiting, bundlePolicy: { prune: 'None' } },
    'keep PrunePolicy',
  ],
  [
    'the Bundle says None, in a drop that is held',
    { hold: { id: 'x' } },
    { bundlePolicy: { prune: 'None' } },
    'keep PrunePolicy',
  ],
  ...OBSTACLES,
])('an unwanted object, where %s', (_, fields, facts, expected) => {
  expect(outcome(fields, facts)).toBe(expected);
});

test('no obstacles cancel each other', () => {
  fc.assert(
    fc.property(fc.shuffledSubarray(OBSTACLES, { minLength: 2, maxLength: 4 }), (rows) => {
      const merged = (column: 1 | 2) => Object.assign({}, ...rows.map((row) => row[column]));
      expect(outcome(merged(1), merged(2))).not.toBe('delete');
    }),
    { seed: 6, numRuns: 2000 },
  );
});
