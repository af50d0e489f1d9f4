import { expect, it } from 'vitest';
import { bundleTransitions } from '../../functions/place/events.ts';
import { deriveConditions } from '../../lib/status/conditions.ts';

function state(revision: number, lastAppliedRevision: number, applied: string, waitsFor?: string) {
  const [status, reason] = applied.split(' ');
  const conditions = deriveConditions({ status, reason, message: reason });
  const listed = Object.entries(conditions).map(([type, condition]) => ({ type, ...condition }));
  const rollout = { waitsFor, message: waitsFor };
  return { conditions, status: { revision, lastAppliedRevision, rollout, conditions: listed } };
}

const STATES = {
  'applied 1': state(1, 1, 'True Applied'),
  'applied 2': state(2, 2, 'True Applied'),
  'progressing 2': state(2, 1, 'Unknown Progressing', 'Clusters'),
  'failed 2': state(2, 1, 'False ManifestsFailed'),
  'failed 3': state(3, 1, 'False ManifestsFailed'),
  'unapproved 2': state(2, 1, 'Unknown Pending', 'Approval'),
  'soaking 2': state(2, 1, 'Unknown Pending', 'Soak'),
};

it.each([
  ['nothing', 'applied 1', true, ['Normal Applied']],
  ['applied 1', 'applied 1', false, []],
  ['applied 1', 'progressing 2', true, []],
  ['progressing 2', 'applied 2', true, ['Normal Applied']],
  ['progressing 2', 'failed 2', true, ['Warning ManifestsFailed']],
  ['failed 2', 'failed 2', false, []],
  ['failed 2', 'failed 3', true, ['Warning ManifestsFailed']],
  ['progressing 2', 'unapproved 2', true, ['Normal Approval']],
  ['unapproved 2', 'unapproved 2', false, []],
  ['unapproved 2', 'soaking 2', false, ['Normal Soak']],
])('from %s to %s: changed is %s, with the Events %j', (before, after, changed, expected) => {
  const { hasChanged, events } = bundleTransitions({ bundle: { status: STATES[before]?.status }, ...STATES[after] });
  expect([hasChanged, events.map(({ type, reason }) => `${type} ${reason}`)]).toEqual([changed, expected]);
});
