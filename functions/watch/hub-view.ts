import { bucketOf, bucketsOfShard, bundleId, type DeliveryKey, LABEL } from '../../lib/api/names.ts';
import { DELIVERIES, TARGET_CLUSTERS } from '../../lib/api/resources.ts';
import type { Delivery, TargetCluster } from '../../lib/api/types.ts';
import { Informer, namespacedName } from '../../lib/kube/informer.ts';
import { type ObjectVersion, objectVersion } from '../../lib/kube/object-version.ts';
import type { WatchContext } from './context.ts';
import { NotifierWatch } from './notifier-watch.ts';
import { type ClusterSummary, type DeliverySummary, summarizeCluster, summarizeDelivery } from './summaries.ts';
import { WatchSet } from './watch-set.ts';

export interface HubListener {
  onCluster(now: ClusterSummary | undefined, before: ClusterSummary | undefined): void;
  onDelivery(now: DeliverySummary | undefined, before: DeliverySummary | undefined): void;
  /** An object in a watch of `HubView.objects` has changed. Without `name`, the watch has been listed anew. */
  onObject(users: ReadonlySet<string>, name?: string): void;
}

type DeliveryIndex = Map<string, Map<string, DeliverySummary>>;

function setInIndex(index: DeliveryIndex, outer: string, inner: string, delivery: DeliverySummary | undefined): void {
  const group = index.get(outer) ?? new Map<string, DeliverySummary>();
  if (delivery) group.set(inner, delivery);
  else group.delete(inner);
  if (group.size > 0) index.set(outer, group);
  else index.delete(outer);
}

/** The clusters and Deliveries on the hub. Shard 0 sees every Delivery, since it watches the Bundles; the others see their own. */
export class HubView {
  readonly synced: Promise<unknown>;
  /** The other watches on the hub: on sources, with a Bundle's id as user, and on kubeconfigs, with a cluster's name. */
  readonly objects: WatchSet<ObjectVersion>;
  readonly notifiers: NotifierWatch;
  readonly #listeners: HubListener[] = [];
  readonly #context: WatchContext;
  readonly #clusters: Informer<TargetCluster, ClusterSummary>;
  readonly #byCluster: DeliveryIndex = new Map();
  readonly #byBundle: DeliveryIndex = new Map();

  constructor(context: WatchContext) {
    this.#context = context;
    const { services, signal, silenceMs, onListenerError, shard, shards } = context;
    const common = {
      signal,
      silenceMs,
      onListenerError,
      onError: (error: unknown): void => context.logError('the hub', error),
    };
    this.#clusters = new Informer(services.clusters.hub.client, TARGET_CLUSTERS, {
      ...common,
      summarize: summarizeCluster,
      onChange: (now, before) => {
        for (const listener of this.#listeners) listener.onCluster(now, before);
      },
    });
    const deliveries: Informer<Delivery, DeliverySummary | undefined> = new Informer(
      services.clusters.hub.client,
      DELIVERIES,
      {
        ...common,
        labelSelector: shard > 0 ? `${LABEL.bucket} in (${bucketsOfShard(shard, shards).join()})` : undefined,
        summarize: summarizeDelivery,
        onSync: (isFirst) => {
          for (const delivery of isFirst ? deliveries.values() : []) if (delivery) this.#index(delivery.key, delivery);
        },
        onChange: (now, before) => {
          if (before) this.#index(before.key, undefined);
          if (now) this.#index(now.key, now);
          for (const listener of now || before ? this.#listeners : []) listener.onDelivery(now, before);
        },
      },
    );
    const notify = (users: ReadonlySet<string>, name?: string): void => {
      for (const listener of this.#listeners) listener.onObject(users, name);
    };
    this.objects = new WatchSet(services.clusters.hub.client, context, {
      summarize: objectVersion,
      onChange: (_, users, now, before) => notify(users, (now ?? before)?.name),
      onSync: notify,
      onError: ({ plural }, _, error) => context.logError(`${plural} on the hub`, error),
    });
    this.notifiers = new NotifierWatch(context);
    this.synced = Promise.all([this.#clusters.synced, deliveries.synced]);
  }

  /** Reports later changes to `listener`. What was listed before is not replayed: the first sweep covers that. */
  subscribe(listener: HubListener): void {
    this.#listeners.push(listener);
  }

  isInShard(cluster: string): boolean {
    return bucketOf(cluster) % this.#context.shards === this.#context.shard;
  }

  clusters(): ClusterSummary[] {
    return this.#clusters.values();
  }

  cluster(name: string): TargetCluster | undefined {
    return this.#clusters.get(namespacedName({ name }))?.cluster;
  }

  delivery(key: DeliveryKey): DeliverySummary | undefined {
    return this.#byCluster.get(key.cluster)?.get(bundleId(key));
  }

  deliveriesOn(cluster: string): DeliverySummary[] {
    return [...(this.#byCluster.get(cluster)?.values() ?? [])];
  }

  /** By Bundle id, and then by cluster. */
  get byBundle(): ReadonlyMap<string, ReadonlyMap<string, DeliverySummary>> {
    return this.#byBundle;
  }

  #index(key: DeliveryKey, delivery: DeliverySummary | undefined): void {
    setInIndex(this.#byCluster, key.cluster, bundleId(key), delivery);
    setInIndex(this.#byBundle, bundleId(key), key.cluster, delivery);
  }
}
