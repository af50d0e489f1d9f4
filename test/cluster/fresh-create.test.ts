import { expect, test } from 'vitest';
import { newTotals, playHistory } from '../oracle/fresh-create.ts';
import { applicationSubjects, builtInSubjects } from '../oracle/subjects.ts';
import { hasCases } from '../support/cases.ts';
import { useFleet } from '../support/use-fleet.ts';

const fleet = useFleet();

async function play(seed: number, steps: number, manifests: unknown[]): Promise<void> {
  const totals = newTotals();
  expect((await playHistory(fleet, { seed, steps, manifests }, totals)).join('\n')).toBe('');
  expect(totals['edited by kubectl']).toBeGreaterThan(0);
  expect(totals.compared).toBeGreaterThan(0.8 * steps * totals.objects);
}

test('whatever their history, the built-in kinds equal a fresh create, and diff predicts each push', () =>
  play(1, 8, [builtInSubjects(), builtInSubjects()].flat()));

test.skipIf(!hasCases)('so do the objects of real applications', () =>
  play(2, 4, ['podinfo', 'metrics-server', 'ingress-nginx/v2'].flatMap(applicationSubjects)),
);
