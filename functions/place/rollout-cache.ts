import pMap from 'p-map';
import { bundleId, LIMITS } from '../../lib/api/names.ts';
import { deliveryAt, hasCanonicalName, keyOfBundle } from '../../lib/api/resources.ts';
import type { Bundle, BundleStatus, Delivery } from '../../lib/api/types.ts';
import { newCache } from '../../lib/base/cache.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { FEW_DELIVERIES } from '../../lib/placement/cached-reads.ts';
import type { Message } from '../../lib/queue/message.ts';
import { isObserved } from '../../lib/status/delivery.ts';
import type { ClustersAndDeliveries } from './hub-state.ts';
import { ifTornDown } from './teardown.ts';

interface Entry extends Pick<ClustersAndDeliveries, 'fleet' | 'deliveries'> {
  /** The `status.observed` that was made from these objects. */
  readonly observed: string | undefined;
}

/**
 * Keeps the clusters and Deliveries of a large Bundle from one step of its rollout to the next. A rollout with
 * `maxUnavailable: 1` has a step for each cluster, so listing them at each step would cost the square of their number.
 *
 * An entry is used only if the Bundle's status was made from it, and so no other pass has run since, and if every
 * message names the Deliveries that changed. Those are read again. Any other pass lists everything.
 */
export class RolloutCache {
  readonly #hub: KubeClient;
  readonly #entries = newCache<Entry>(5 * LIMITS.clusters, ({ fleet }) => fleet.length);

  constructor(hub: KubeClient) {
    this.#hub = hub;
  }

  /** `state` must not come from a list that may have lagged. */
  remember(
    bundle: Bundle,
    { rollout, rotation, observed }: BundleStatus,
    { fleet, deliveries }: ClustersAndDeliveries,
  ): void {
    if ((rollout?.waitsFor ?? rotation?.waitsFor) && fleet.length > FEW_DELIVERIES)
      this.#entries.set(bundleId(keyOfBundle(bundle)), { fleet, deliveries, observed });
  }

  /** The hub's state for this pass, or undefined if the pass must list it. An entry serves one pass. */
  take(bundle: Bundle, messages: readonly Message[]): Promise<ClustersAndDeliveries> | undefined {
    const id = bundleId(keyOfBundle(bundle));
    const entry = this.#entries.get(id);
    this.#entries.delete(id);
    const isCurrent = entry && isObserved(bundle) && entry.observed === bundle.status?.observed;
    if (!isCurrent || !messages.every(({ changed }) => changed)) return undefined;
    return this.#refresh(bundle, entry, new Set(messages.flatMap(({ changed = [] }) => changed)));
  }

  async #refresh(
    bundle: Bundle,
    { fleet, deliveries: known }: Entry,
    changed: ReadonlySet<string>,
  ): Promise<ClustersAndDeliveries> {
    const key = keyOfBundle(bundle);
    const deliveries = new Map(known);
    const read = async (cluster: string): Promise<void> => {
      const delivery = await this.#hub.get<Delivery>(deliveryAt({ ...key, cluster })).catch(ifTornDown(this.#hub, key));
      if (delivery && hasCanonicalName(delivery)) deliveries.set(cluster, delivery);
      else deliveries.delete(cluster);
    };
    await pMap(changed, read, { concurrency: FEW_DELIVERIES });
    return { fleet, deliveries };
  }
}
