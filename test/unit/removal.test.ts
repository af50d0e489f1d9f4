import { expect, test } from 'vitest';
import { removalFor } from '../../lib/placement/removal.ts';
import type { Any } from '../support/cluster.ts';

const deleted = { deletionTimestamp: 'now' };
const pruning = { targets: { onDeselect: 'Prune' } };

test.each<[string, Any, Any, Any, string]>([
  ['a deleted Bundle', deleted, {}, {}, 'Prune'],
  ['one deleted with --orphan', { ...deleted, annotations: { 'kubeferry.dev/orphan': 'true' } }, pruning, {}, 'Orphan'],
  ['a deleted Bundle in Report mode', deleted, { mode: 'Report' }, { remove: 'Prune' }, 'Orphan'],
  ['a deselected cluster', {}, {}, {}, 'Orphan'],
  ['the same under onDeselect: Prune', {}, pruning, {}, 'Prune'],
  ['the same while its Delivery is still in Report mode', {}, pruning, { report: {} }, 'Orphan'],
])('the objects of %s', (_, metadata, spec, delivery, expected) => {
  expect(removalFor({ metadata, spec } as Any, delivery, { metadata: {} } as Any)).toBe(expected);
});
