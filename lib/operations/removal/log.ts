import { LIMITS } from '../../api/names.ts';
import type { Delivery, Finding } from '../../api/types.ts';
import { isObserved } from '../../status/delivery.ts';

export type RemovalResult =
  /** The prune was seen to finish. Only its leftovers stay. */
  | 'pruned'
  /** No prune was carried out. */
  | 'orphaned'
  /** A prune had begun when the objects were orphaned. */
  | 'partlyPruned'
  /** Report mode had never written to the cluster. */
  | 'untouched'
  /** The Delivery was last seen with its prune not done, as when the cluster left or the watch missed the end. */
  | 'unconfirmed';

export interface RemovalSummary {
  readonly results: ReadonlyMap<RemovalResult, readonly Delivery[]>;
  /** The objects that pruning left in place. */
  readonly leftovers: readonly Finding[];
  /** Some cluster may have more leftovers than its status lists. */
  readonly hasMoreLeftovers: boolean;
}

/** Only a pass that ran the engine writes `status.outcome`. One that orphans, or cannot start, does not. */
function hasPruned(delivery: Delivery): boolean {
  return delivery.spec.remove === 'Prune' && isObserved(delivery) && delivery.status?.outcome !== undefined;
}

/** Follows Deliveries until they are deleted, to tell afterwards what became of their objects. */
export class RemovalLog {
  readonly #seen = new Map<string, { readonly last: Delivery; readonly hasBegun: boolean }>();

  record(delivery: Delivery): void {
    const id = `${delivery.metadata.namespace}/${delivery.metadata.name}`;
    this.#seen.set(id, { last: delivery, hasBegun: this.#seen.get(id)?.hasBegun || hasPruned(delivery) });
  }

  /** `isOrphaned` says whether a Delivery's Bundle is known to leave its objects. */
  summarize(isOrphaned: (delivery: Delivery) => boolean): RemovalSummary {
    const resultOf = (last: Delivery, hasBegun: boolean): RemovalResult => {
      const { report, remove } = last.spec;
      if (hasPruned(last) && last.status?.removed) return 'pruned';
      if (report && report.enforced === undefined) return 'untouched';
      if (!report && remove !== 'Orphan' && !isOrphaned(last)) return 'unconfirmed';
      return hasBegun ? 'partlyPruned' : 'orphaned';
    };
    const groups = Map.groupBy(this.#seen.values(), ({ last, hasBegun }) => resultOf(last, hasBegun));
    const results = new Map(groups.entries().map(([result, seen]) => [result, seen.map(({ last }) => last)]));
    const lists = results.get('pruned')?.map(({ status }) => status?.leftovers ?? []) ?? [];
    return {
      results,
      leftovers: lists.flat(),
      hasMoreLeftovers: lists.some(({ length }) => length >= LIMITS.listedInStatus),
    };
  }
}
