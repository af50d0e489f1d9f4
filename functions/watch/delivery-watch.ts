import { isConditionTrue } from '../../lib/api/conditions.ts';
import { ADMIN_NAMESPACE } from '../../lib/api/names.ts';
import { toJson } from '../../lib/base/json.ts';
import { kubeconfigSecretOf } from '../../lib/clusters/clusters.ts';
import { SECRETS } from '../../lib/kube/paths.ts';
import { isOverdue } from '../../lib/queue/retry-chain.ts';
import { unreachableCause } from '../../lib/status/observed.ts';
import { ClusterMonitor } from './cluster-monitor.ts';
import { pause, type WatchContext } from './context.ts';
import type { HubListener, HubView } from './hub-view.ts';
import { InventoryView } from './inventory-view.ts';
import type { ClusterSummary, DeliverySummary } from './summaries.ts';

/** A run connects to its clusters one by one, since connecting to all at once would delay the handling of changes. */
const STAGGER = { pauseMs: 120, withinMs: 12_000 };

/** Tells apply when a Delivery of this shard needs a pass, and runs a ClusterMonitor for each of the shard's clusters. */
export class DeliveryWatch implements HubListener {
  readonly #context: WatchContext;
  readonly #hub: HubView;
  readonly #monitors = new Map<string, ClusterMonitor>();
  readonly #reports: InventoryView;
  #starting: Promise<void> | undefined;

  constructor(context: WatchContext, hub: HubView) {
    this.#context = context;
    this.#hub = hub;
    const { client } = context.services.clusters.hub;
    this.#reports = new InventoryView(client, context, {
      role: 'report',
      namespace: ADMIN_NAMESPACE,
      onChange: (cluster, bundle) => this.#monitors.get(cluster)?.target?.checkBundle(bundle),
      onError: (error) => context.logError('Secrets on the hub', error),
    });
  }

  onCluster(now: ClusterSummary | undefined, before: ClusterSummary | undefined): void {
    const name = (now ?? before)?.cluster.metadata.name;
    for (const monitor of this.#monitors.values()) monitor.onCluster(now?.cluster, before?.cluster);
    if (!name || !this.#hub.isInShard(name)) return;
    const accessKey = (summary?: ClusterSummary): string =>
      toJson([summary?.cluster.metadata.uid, summary?.cluster.spec, summary?.cluster.metadata.generation]);
    if (accessKey(now) !== accessKey(before)) this.#restartMonitor(name);
    else this.#monitors.get(name)?.publish();
    const [was, is] = [before, now].map((summary) => isConditionTrue(summary?.cluster, 'Reachable'));
    for (const delivery of this.#hub.deliveriesOn(name))
      this.#checkReachable(delivery, `${now?.cluster.metadata.resourceVersion}`, is && !was);
  }

  onDelivery(now: DeliverySummary | undefined, before: DeliverySummary | undefined): void {
    const changed = now ?? before;
    if (!changed || !this.#hub.isInShard(changed.key.cluster)) return;
    const { key } = changed;
    if (now && !now.isObserved && (now.spec !== before?.spec || before.isObserved)) {
      this.#context.send('apply', { ...key, reason: 'spec' }, now.version);
    }
    if (now) this.#checkReachable(now, '');
    if (now) this.#checkDependencies(now, '');
    for (const other of now?.state === before?.state ? [] : this.#hub.deliveriesOn(key.cluster))
      this.#checkDependencies(other, '');
    this.#monitors.get(key.cluster)?.target?.onDelivery(key);
  }

  onObject(clusters: ReadonlySet<string>, secret?: string): void {
    for (const name of clusters) {
      const cluster = this.#hub.cluster(name);
      if (cluster && (secret === undefined || secret === kubeconfigSecretOf(cluster)?.name))
        this.#monitors.get(name)?.connect();
    }
  }

  /** Enqueues each Delivery whose status is stale or overdue, and looks at each cluster's objects again. */
  sweep(event: string): void {
    const { services, send } = this.#context;
    for (const { cluster } of this.#hub.clusters()) {
      const { name } = cluster.metadata;
      if (!this.#hub.isInShard(name)) continue;
      this.#monitors.get(name)?.sweep(event);
      for (const delivery of this.#hub.deliveriesOn(name)) {
        if (!delivery.isObserved || isOverdue(delivery.retry, services.now()))
          send('apply', { ...delivery.key, reason: 'sweep' }, event);
        this.#checkReachable(delivery, event);
        this.#checkDependencies(delivery, event);
      }
    }
    this.#starting ??= this.#startMonitors();
  }

  /** Resolves once each cluster has answered or failed. */
  async probed(): Promise<void> {
    await this.#starting;
    await Promise.all(this.#monitors.values().map((monitor) => monitor.probed));
  }

  /** Starts the monitors of the clusters that existed when the run began. `onCluster` starts those of later ones. */
  async #startMonitors(): Promise<void> {
    const names = this.#hub
      .clusters()
      .map(({ cluster }) => cluster.metadata.name)
      .filter((name) => this.#hub.isInShard(name));
    const pauseMs = Math.min(STAGGER.pauseMs, STAGGER.withinMs / names.length);
    for (const name of names) {
      if (this.#monitors.has(name)) continue;
      this.#restartMonitor(name);
      if (!(await pause(pauseMs, this.#context.signal))) return;
    }
  }

  #restartMonitor(name: string): void {
    this.#monitors.get(name)?.close();
    this.#monitors.delete(name);
    const cluster = this.#hub.cluster(name);
    const secret = cluster && kubeconfigSecretOf(cluster);
    this.#hub.objects.setWatches(name, secret ? [{ ...SECRETS, namespace: secret.namespace }] : []);
    if (cluster) this.#monitors.set(name, new ClusterMonitor(this.#context, this.#hub, name, this.#reports));
  }

  /**
   * Enqueues a Delivery whose status disagrees with its cluster's Reachable condition. One that failed to reach the
   * cluster and has a retry pending is enqueued only when the cluster comes back, so that its backoff holds.
   */
  #checkReachable(delivery: DeliverySummary, event: string, hasReturned = false): void {
    const cluster = this.#hub.cluster(delivery.key.cluster);
    if (!cluster || !delivery.isObserved) return;
    const isDown = unreachableCause(cluster) !== undefined;
    const disagrees = isDown
      ? delivery.wasReachable === true
      : delivery.wasReachable === false && (hasReturned || !delivery.retry);
    if (disagrees) this.#context.send('apply', { ...delivery.key, reason: 'cluster' }, `${delivery.version} ${event}`);
  }

  /** Enqueues a Delivery if a Bundle that it depends on has changed state. Unknown is transient, so it is ignored. */
  #checkDependencies(delivery: DeliverySummary, event: string): void {
    for (const { bundle, state } of delivery.isObserved ? (delivery.dependencies ?? []) : []) {
      const other = this.#hub.delivery({ ...delivery.key, bundle });
      const now = other?.state ?? 'Unmet';
      if (now === state || now === 'Unknown') continue;
      this.#context.send(
        'apply',
        { ...delivery.key, reason: 'dependency' },
        `${delivery.version} ${other?.version} ${event}`,
      );
    }
  }
}
