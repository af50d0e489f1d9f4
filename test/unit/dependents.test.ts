import * as fc from 'fast-check';
import { expect, test } from 'vitest';
import { type DependencySpec, dependentsOf } from '../../lib/placement/dependents.ts';

const on = (bundle: string, needs: string[], more = {}): DependencySpec => ({ bundle, needs, ...more });
const WAITING = { dependents: { staying: [], leaving: ['x'] } };
const by = (staying: string[], leaving: string[] = []) => ({ staying, leaving });

test.each([
  ['nothing', [on('db', ['net']), on('net', [])], undefined],
  ['itself', [on('db', ['db'])], undefined],
  ['a Bundle', [on('web', ['db'])], by(['web'])],
  ['a Bundle that is being pruned', [on('web', ['db'], { remove: 'Prune' })], by([], ['web'])],
  ['a Bundle that is being orphaned', [on('web', ['db'], { remove: 'Orphan' })], undefined],
  ['a Bundle that has only reported', [on('web', ['db'], { report: {} })], undefined],
  ['a Bundle that reports after it was enforced', [on('web', ['db'], { report: { enforced: 1 } })], by(['web'])],
  ['a chain', [on('api', ['db'], WAITING), on('web', ['api'])], by(['web'], ['api'])],
  ['a cycle that stays', [on('db', ['web']), on('web', ['db'])], by(['web'])],
  ['a cycle that goes', [on('db', ['web']), on('web', ['db'], WAITING)], undefined],
  [
    'a cycle that another needs',
    [on('db', ['api']), on('api', ['db'], WAITING), on('ui', ['api'])],
    by(['ui'], ['api']),
  ],
])('db, with %s depending on it', (_, deliveries, expected) => {
  expect(dependentsOf('db', deliveries)).toEqual(expected);
});

test('a leaving cluster is emptied, whatever its Bundles depend on', () => {
  const names = ['a', 'b', 'c', 'd', 'e'];
  const graphs = fc.tuple(...names.map((name) => fc.subarray(names).map((needs) => on(name, needs))));
  const isEmptied = (graph: DependencySpec[]): boolean => {
    const rest = graph.filter(({ bundle }) => dependentsOf(bundle, graph, true));
    return rest.length === 0 || (rest.length < graph.length && isEmptied(rest));
  };
  return fc.assert(fc.property(graphs, isEmptied), { seed: 1, numRuns: 500 });
});
