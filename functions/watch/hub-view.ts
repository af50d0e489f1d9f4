import { bucketOf, bucketsOfShard, bundleId, type DeliveryKey, LABEL } from '../../lib/api/names.ts';
import { DELIVERIES, TARGET_CLUSTERS } from '../../lib/api/resources.ts';
import type { Delivery, TargetCluster } from '../../lib/api/types.ts';
import { Informer, namespacedName } from '../../lib/kube/informer.ts';
import { type ObjectVersion, objectVersion } from '../../lib/kube/object-version.ts';
import type { Watching } from './context.ts';
import { type ClusterSummary, type DeliverySummary, summarizeCluster, summarizeDelivery } from './summaries.ts';
import { WatchSet } from './watch-set.ts';

export interface HubListener {
  onCluster(now: ClusterSummary | undefined, before: ClusterSummary | undefined): void;
  onDelivery(now: DeliverySummary | undefined, before: DeliverySummary | undefined): void;
  /** Something that these users of `objects` want has changed, or without a name, has been listed. */
  onObject(users: ReadonlySet<string>, name?: string): void;
}

type Index = Map<string, Map<string, DeliverySummary>>;

function put(index: Index, outer: string, inner: string, delivery: DeliverySummary | undefined): void {
  const group = index.get(outer) ?? new Map<string, DeliverySummary>();
  if (delivery) group.set(inner, delivery);
  else group.delete(inner);
  if (group.size > 0) index.set(outer, group);
  else index.delete(outer);
}

/** The clusters and Deliveries on the hub. Shard 0 sees every Delivery, since it speaks for the Bundles; the others see their own. */
export class HubView {
  readonly synced: Promise<unknown>;
  /** What else is watched on the hub: sources for Bundles, by id, and kubeconfigs for clusters, by name. */
  readonly objects: WatchSet<ObjectVersion>;
  readonly listeners: HubListener[] = [];
  readonly #watching: Watching;
  readonly #clusters: Informer<TargetCluster, ClusterSummary>;
  readonly #byCluster: Index = new Map();
  readonly #byBundle: Index = new Map();

  constructor(watching: Watching) {
    this.#watching = watching;
    const { deps, signal, silenceMs, shard, shards } = watching;
    const common = { signal, silenceMs, onError: (error: unknown): void => watching.complain('the hub', error) };
    this.#clusters = new Informer(deps.clusters.hub.client, TARGET_CLUSTERS, {
      ...common,
      summarize: summarizeCluster,
      onChange: (now, before) => {
        for (const listener of this.listeners) listener.onCluster(now, before);
      },
    });
    const deliveries: Informer<Delivery, DeliverySummary | undefined> = new Informer(
      deps.clusters.hub.client,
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
          for (const listener of now || before ? this.listeners : []) listener.onDelivery(now, before);
        },
      },
    );
    const tell = (users: ReadonlySet<string>, name?: string): void => {
      for (const listener of this.listeners) listener.onObject(users, name);
    };
    this.objects = new WatchSet(deps.clusters.hub.client, watching, {
      summarize: objectVersion,
      onChange: (_, users, now, before) => tell(users, (now ?? before)?.name),
      onSync: tell,
      onError: ({ plural }, _, error) => watching.complain(`${plural} on the hub`, error),
    });
    this.synced = Promise.all([this.#clusters.synced, deliveries.synced]);
  }

  isMine(cluster: string): boolean {
    return bucketOf(cluster) % this.#watching.shards === this.#watching.shard;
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
    put(this.#byCluster, key.cluster, bundleId(key), delivery);
    put(this.#byBundle, bundleId(key), key.cluster, delivery);
  }
}
