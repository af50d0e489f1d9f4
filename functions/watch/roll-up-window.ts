import type { DebounceWindow } from './coalescer.ts';
import type { HubView } from './hub-view.ts';
import { type BundleSummary, type DeliverySummary, isCandidateFor } from './summaries.ts';

const QUIET_MS_PER_CLUSTER = 2;
const LONGEST_MS_PER_CLUSTER = 8;

/** A roll-up reads every Delivery of its Bundle, so changes are debounced for longer the more clusters it has. */
export function rollUpWindow(clusters: number): Exclude<DebounceWindow, number> {
  return { quietMs: QUIET_MS_PER_CLUSTER * clusters, longestMs: LONGEST_MS_PER_CLUSTER * clusters };
}

/** Decides how long a change to a Delivery's status waits for others, so that one pass of place rolls up many. */
export class RollUpWindows {
  readonly #hub: HubView;
  /** Counting a new Bundle's clusters scans the fleet, so it is done once and not for each of its Deliveries. */
  readonly #expectedCounts = new WeakMap<BundleSummary, number>();

  constructor(hub: HubView) {
    this.#hub = hub;
  }

  /** How many Deliveries the Bundle has, or will have once its first pass has written them all. */
  clusterCount(bundleId: string, bundle: BundleSummary | undefined): number {
    return bundle && !bundle.observed ? this.#expectedCount(bundle) : (this.#hub.byBundle.get(bundleId)?.size ?? 0);
  }

  /** Whether this change is the last report that the Bundle was waiting for, so that the roll-up need not wait. */
  isLastReport(bundleId: string, clusters: number, now?: DeliverySummary, before?: DeliverySummary): boolean {
    const deliveries = this.#hub.byBundle.get(bundleId);
    if (!deliveries || !now?.isObserved || before?.isObserved) return false;
    return deliveries.size >= clusters && deliveries.values().every(({ isObserved }) => isObserved);
  }

  #expectedCount(bundle: BundleSummary): number {
    const count =
      this.#expectedCounts.get(bundle) ??
      Math.min(
        bundle.targets?.count ?? Infinity,
        this.#hub.clusters().filter(({ cluster }) => isCandidateFor(bundle, cluster)).length,
      );
    this.#expectedCounts.set(bundle, count);
    return count;
  }
}
