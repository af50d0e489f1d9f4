import { type BundleKey, bundleId, type DeliveryKey } from '../../lib/api/names.ts';
import { MOST_CHANGED } from '../../lib/queue/message.ts';
import type { DebounceWindow } from './coalescer.ts';
import type { WatchContext } from './context.ts';

/** Asks place for roll-ups, and names in each message the Deliveries that have changed since the last. */
export class RollUpRequests {
  readonly #context: WatchContext;
  /** By Bundle, the clusters that no message has named yet. */
  readonly #unsent = new Map<string, Set<string>>();

  constructor(context: WatchContext) {
    this.#context = context;
  }

  onChange({ namespace, bundle, cluster }: DeliveryKey, event: string, window: DebounceWindow): void {
    const id = bundleId({ namespace, bundle });
    this.#unsent.set(id, (this.#unsent.get(id) ?? new Set<string>()).add(cluster));
    this.#context.coalescer.run(`roll up ${id}`, window, () => this.#send({ namespace, bundle }, event));
  }

  #send(key: BundleKey, event: string): Promise<void> {
    const clusters = [...(this.#unsent.get(bundleId(key)) ?? [])].sort();
    this.#unsent.delete(bundleId(key));
    const changed = clusters.length <= MOST_CHANGED ? clusters : undefined;
    return this.#context.services.queues.send('place', { ...key, reason: 'status', changed }, event);
  }
}
