import { ADMIN_NAMESPACE } from '../../lib/api/names.ts';
import type { Delivery } from '../../lib/api/types.ts';
import { listSome, pluralize } from '../../lib/base/words.ts';
import type { RemovalResult, RemovalSummary } from '../../lib/operations/removal/log.ts';
import type { PlannedRemoval } from '../../lib/operations/removal/plan.ts';
import { findingLines } from './findings.ts';
import { type Line, wrap } from './terminal.ts';

const LISTED_LEFTOVERS = 50;

/** Names a Delivery by whichever of its cluster and its Bundle the command was not given. */
type Label = (delivery: Delivery) => string;

export const byCluster: Label = ({ spec }) => spec.cluster;
export const byBundle: Label = ({ metadata, spec }) =>
  metadata.namespace === ADMIN_NAMESPACE ? spec.bundle : `${metadata.namespace}/${spec.bundle}`;

function describeCounts({ prunes, objects, predicted }: PlannedRemoval): string {
  if (!prunes) return `deletes nothing, and leaves ${pluralize(objects, 'object')}`;
  if (!predicted) return `prunes its ${pluralize(objects, 'object')}, but for those that hold data or are to be kept`;
  const { deleted, handedOver, kept } = predicted;
  const handed = handedOver > 0 ? `, hands ${handedOver} over to other Bundles` : '';
  return `deletes ${pluralize(deleted, 'object')}${handed}, and leaves ${kept.length}`;
}

/** One line for each distinct plan, and then the objects that a prune would leave. */
export function planLines(removals: readonly PlannedRemoval[], label: Label): Line[] {
  const groups = Map.groupBy(removals, (removal) => [describeCounts(removal), ...removal.notes].join('; '));
  const lines = [...groups].flatMap(([text, same]) => {
    const names = listSome(same.map(({ delivery }) => label(delivery)).sort(), 20);
    return wrap(`${names}${same.length > 1 ? ' (each)' : ''}: ${text}`, 2, 2);
  });
  const kept = removals.flatMap(({ predicted }) => predicted?.kept ?? []);
  return [...lines, ...findingLines('Would stay', 'yellow', kept, LISTED_LEFTOVERS)];
}

export function leftoverLines({ leftovers }: RemovalSummary): Line[] {
  return findingLines('Left in place', 'yellow', leftovers, LISTED_LEFTOVERS);
}

/** `, but for 2 objects left in place`, or nothing. */
export function exceptLeftovers({ leftovers, hasMoreLeftovers }: RemovalSummary): string {
  const count = `${hasMoreLeftovers ? 'at least ' : ''}${pluralize(leftovers.length, 'object')}`;
  return leftovers.length > 0 ? `, but for ${count} left in place` : '';
}

/** A clause for each result that has a wording and some Delivery, each after a semicolon. */
export function resultClauses(
  { results }: RemovalSummary,
  label: Label,
  wordings: Partial<Record<RemovalResult, (names: string) => string>>,
): string {
  const clauses = Object.entries(wordings).flatMap(([result, word]) => {
    const names = results.get(result as RemovalResult)?.map(label);
    return names ? `; ${word(listSome(names.sort()))}` : [];
  });
  return clauses.join('');
}
