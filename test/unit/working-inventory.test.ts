import { expect, test } from 'vitest';
import { WorkingInventory } from '../../lib/engine/pass/working-inventory.ts';
import { keyOf } from '../../lib/kube/objects.ts';
import type { Any } from '../support/cluster.ts';
import { entry, OWNER } from '../support/engine.ts';

const header: Any = { key: OWNER, provenance: { revision: 2 } };
const KEY = keyOf(entry());
const open = (fields: Any, deleting?: string[]) =>
  new WorkingInventory(undefined, { inventory: { ...header, entries: [entry(fields)], deleting } } as Any, header);

test.each<[string, (inventory: WorkingInventory) => void, object]>([
  ['markForPrune', (inventory) => inventory.markForPrune(KEY), { state: 'leaving', digest: 'd' }],
  [
    'keep',
    (inventory) => inventory.keep(KEY, { reason: 'Adopted', message: '' }),
    { state: 'left', digest: undefined, kept: { reason: 'Adopted' } },
  ],
  ['reclaim', (inventory) => inventory.reclaim(KEY), { state: 'held', uid: 'u' }],
  ['resetBackoff', (inventory) => inventory.resetBackoff(), { state: 'applied', refused: undefined }],
])('%s changes the entry', (_, transition, expected) => {
  const inventory = open({ digest: 'd', refused: 'd' });
  transition(inventory);
  expect(inventory.finish(header).entries).toMatchObject([expected]);
});

test('only the deletions that got no answer outlast the pass', async () => {
  const inventory = open({}, ['earlier', 'fenced']);
  inventory.deletionSettled('fenced');
  await inventory.intendDeletion(['answered', 'lost', 'earlier']);
  inventory.deletionUnanswered('lost');
  expect(inventory.deleting).toEqual(['earlier', 'answered', 'lost']);
  expect(inventory.finish(header).deleting).toEqual(['earlier', 'lost']);
});
