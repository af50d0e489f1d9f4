import { describe, expect, test } from 'vitest';
import { decide } from '../../lib/engine/plan/decide.ts';
import { countRepair } from '../../lib/engine/plan/repairs.ts';
import { ABSENT } from '../../lib/kube/observe.ts';
import { entry, live, OWNER, rendered, unreadable } from '../support/engine.ts';

const NOW = 1_000_000;
const ours = { live: live(), ownership: { is: 'ours', created: true }, entry: entry({ digest: 'old' }) };
const applied = { ...ours, entry: entry({ digest: 'new' }) };
const foreign = { live: live({ mark: null }) };
const taken = { live: live(), ownership: { is: 'taken', by: { ...OWNER, bundle: 'other' } } };
const unmet = { unmet: [{ message: 'it waits' }] };
const broken = { error: { reason: 'TemplateError', message: 'bad' } };
const withdraws = { policy: { onBlocked: 'Withdraw' } };
const contested = (at: number) => ({
  ...applied,
  hasDrifted: true,
  entry: entry({ digest: 'new', repairs: { score: 60, at, from: '' } }),
});

test.each<[string, object, object, string]>([
  ['an absent object', {}, {}, 'create'],
  ['a changed manifest', {}, ours, 'update'],
  ['an unchanged manifest', {}, applied, 'nothing'],
  ['drift', {}, { ...applied, hasDrifted: true }, 'update'],
  ["someone's object", {}, foreign, 'adopt'],
  ["someone's object, with take-over Never", { policy: { takeOver: 'Never' } }, foreign, 'skip Failed Conflict'],
  ["another Bundle's object", {}, taken, 'skip Failed OwnedByOther'],
  [
    'an object that another Bundle has dropped',
    {},
    { live: live(), ownership: { is: 'released', created: true } },
    'update',
  ],
  ['a terminating object', {}, { ...ours, live: live({ deletionTimestamp: 'now' }) }, 'skip Pending Terminating'],
  ['a kind that is not served', { mapping: undefined }, {}, 'skip Failed KindNotServed'],
  ['a version that is not served', { mapping: { apiVersion: 'v2' } }, ours, 'skip Failed KindNotServed'],
  // Rule 1.
  ['a create-only object that exists', { policy: { update: 'CreateOnly' } }, foreign, 'nothing'],
  ['a create-only object that is absent', { policy: { update: 'CreateOnly' } }, {}, 'create'],
  ['a copy that would land on its source', { original: { uid: 'u' } }, foreign, 'nothing'],
  // Rule 2.
  ['an unreadable object, before all else', broken, { ...unmet, live: unreadable(500) }, 'retry'],
  ['an unmet dependency, before a template error', broken, { ...ours, ...unmet }, 'skip Pending DependencyUnmet'],
  ['a template error', broken, ours, 'skip Failed TemplateError'],
  ['an unmet dependency under Withdraw', withdraws, { ...ours, ...unmet }, 'withdraw Pending DependencyUnmet'],
  ['a template error under Withdraw', { ...withdraws, ...broken }, ours, 'withdraw Failed TemplateError'],
  ['a bad annotation under Withdraw', { ...withdraws, error: { reason: 'Invalid' } }, ours, 'skip Failed Invalid'],
  [
    'an uncertain dependency under Withdraw',
    withdraws,
    { ...ours, unmet: [{ isUncertain: true }] },
    'skip Pending DependencyUnknown',
  ],
  [
    'a cycle under Withdraw',
    withdraws,
    { ...ours, unmet: [{ isUncertain: true, isCycle: true }] },
    'skip Pending DependencyCycle',
  ],
  [
    'an adopted object under Withdraw',
    withdraws,
    { ...ours, ...unmet, ownership: { is: 'ours', created: false } },
    'skip Pending DependencyUnmet',
  ],
  ["someone's object under Withdraw", withdraws, { ...foreign, ...unmet }, 'skip Pending DependencyUnmet'],
  // Waves.
  ['a change in a later wave', {}, { ...ours, earlierWave: 'x' }, 'skip Pending EarlierWave'],
  ['drift in a later wave', {}, { ...applied, hasDrifted: true, earlierWave: 'x' }, 'update'],
  // Objects that must not exist.
  ['a banned object that is absent', { policy: { absent: true } }, {}, 'nothing'],
  ['a banned object that exists', { policy: { absent: true } }, foreign, 'delete'],
  ['a banned object of another Bundle', { policy: { absent: true } }, taken, 'skip Failed OwnedByOther'],
  // Rules 8 and 9.
  ['drift that keeps coming back', {}, contested(NOW - 1000), 'skip Failed Conflict'],
  ['the same after the pause', {}, contested(NOW - 301_000), 'update'],
  ['a Job that its TTL has deleted', {}, { entry: entry({ digest: 'new', expires: true }) }, 'nothing'],
  ['the same with a changed manifest', {}, { entry: entry({ digest: 'old', expires: true }) }, 'create'],
])('decides on %s', (_, manifest, facts, expected) => {
  const defaults = { live: ABSENT, ownership: { is: 'foreign' }, unmet: [], hasDrifted: false, now: NOW };
  const step = decide(rendered(undefined, manifest), { ...defaults, ...facts });
  const cause = step.do === 'skip' || step.do === 'withdraw' ? [step.cause.state, step.cause.reason] : [];
  expect([step.do, ...cause].join(' ')).toBe(expected);
});

describe('the score of repairs', () => {
  test.each([
    ['the same value again', 'a', 1000, 12],
    ['another value', 'b', 1000, 7],
    ['the same value after a quiet spell', 'a', 31_000, 6],
  ])('after %s', (_, from, laterMs, score) => {
    expect(countRepair(countRepair(undefined, 'a', NOW), from, NOW + laterMs).score).toBe(score);
  });
});
