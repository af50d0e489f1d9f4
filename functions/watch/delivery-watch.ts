import { isConditionTrue } from '../../lib/api/conditions.ts';
import { ADMIN_NAMESPACE } from '../../lib/api/names.ts';
import { toJson } from '../../lib/base/json.ts';
import { kubeconfigSecretOf } from '../../lib/clusters/clusters.ts';
import { SECRETS } from '../../lib/kube/paths.ts';
import { isOverdue } from '../../lib/queue/retry-chain.ts';
import { unreachableCause } from '../../lib/status/observed.ts';
import { ClusterLink } from './cluster-link.ts';
import { pause, type Watching } from './context.ts';
import type { HubListener, HubView } from './hub-view.ts';
import { InventoryView } from './inventory-view.ts';
import type { ClusterSummary, DeliverySummary } from './summaries.ts';

/** A run that connects to all its clusters at once has no time for the changes that come meanwhile. */
const LINKING = { pauseMs: 120, withinMs: 12_000 };

/** Tells apply when a Delivery of this shard needs a pass, and keeps a link to each of the shard's clusters. */
export class DeliveryWatch implements HubListener {
  readonly #watching: Watching;
  readonly #hub: HubView;
  readonly #links = new Map<string, ClusterLink>();
  readonly #reports: InventoryView;
  #linking: Promise<void> | undefined;

  constructor(watching: Watching, hub: HubView) {
    this.#watching = watching;
    this.#hub = hub;
    const { client } = watching.deps.clusters.hub;
    this.#reports = new InventoryView(client, watching, {
      holds: 'report',
      namespace: ADMIN_NAMESPACE,
      onChange: (cluster, bundle) => this.#links.get(cluster)?.target?.pokeBundle(bundle),
      onError: (error) => watching.complain('Secrets on the hub', error),
    });
  }

  onCluster(now: ClusterSummary | undefined, before: ClusterSummary | undefined): void {
    const name = (now ?? before)?.cluster.metadata.name;
    if (!name || !this.#hub.isMine(name)) return;
    const way = (summary?: ClusterSummary): string =>
      toJson([summary?.cluster.metadata.uid, summary?.cluster.spec, summary?.cluster.metadata.generation]);
    if (way(now) !== way(before)) this.#link(name);
    else this.#links.get(name)?.publish();
    const [was, is] = [before, now].map((summary) => isConditionTrue(summary?.cluster, 'Reachable'));
    for (const delivery of this.#hub.deliveriesOn(name))
      this.#checkReach(delivery, `${now?.cluster.metadata.resourceVersion}`, is && !was);
  }

  onDelivery(now: DeliverySummary | undefined, before: DeliverySummary | undefined): void {
    const changed = now ?? before;
    if (!changed || !this.#hub.isMine(changed.key.cluster)) return;
    const { key } = changed;
    if (now && !now.isObserved && (now.spec !== before?.spec || before.isObserved)) {
      this.#watching.send('apply', { ...key, reason: 'spec' }, now.version);
    }
    if (now) this.#checkReach(now, '');
    if (now) this.#checkDependencies(now, '');
    for (const other of now?.state === before?.state ? [] : this.#hub.deliveriesOn(key.cluster))
      this.#checkDependencies(other, '');
    this.#links.get(key.cluster)?.target?.onDelivery(key);
  }

  onObject(clusters: ReadonlySet<string>, secret?: string): void {
    for (const name of clusters) {
      const cluster = this.#hub.cluster(name);
      if (cluster && (secret === undefined || secret === kubeconfigSecretOf(cluster)?.name))
        this.#links.get(name)?.connect();
    }
  }

  /** Enqueues each Delivery whose status is stale or overdue, and looks at each cluster's objects again. */
  sweep(event: string): void {
    const { deps, send } = this.#watching;
    for (const { cluster } of this.#hub.clusters()) {
      const { name } = cluster.metadata;
      if (!this.#hub.isMine(name)) continue;
      this.#links.get(name)?.sweep(event);
      for (const delivery of this.#hub.deliveriesOn(name)) {
        if (!delivery.isObserved || isOverdue(delivery.retry, deps.now()))
          send('apply', { ...delivery.key, reason: 'sweep' }, event);
        this.#checkReach(delivery, event);
        this.#checkDependencies(delivery, event);
      }
    }
    this.#linking ??= this.#linkInTurn();
  }

  /** Resolves once each cluster has answered or failed. */
  async linked(): Promise<void> {
    await this.#linking;
    await Promise.all(this.#links.values().map((link) => link.settled));
  }

  /** The clusters that were there when the run began. Later ones are linked as they come. */
  async #linkInTurn(): Promise<void> {
    const names = this.#hub
      .clusters()
      .map(({ cluster }) => cluster.metadata.name)
      .filter((name) => this.#hub.isMine(name));
    const pauseMs = Math.min(LINKING.pauseMs, LINKING.withinMs / names.length);
    for (const name of names) {
      if (this.#links.has(name)) continue;
      this.#link(name);
      if (!(await pause(pauseMs, this.#watching.signal))) return;
    }
  }

  #link(name: string): void {
    this.#links.get(name)?.close();
    this.#links.delete(name);
    const cluster = this.#hub.cluster(name);
    const secret = cluster && kubeconfigSecretOf(cluster);
    this.#hub.objects.want(name, secret ? [{ ...SECRETS, namespace: secret.namespace }] : []);
    if (cluster) this.#links.set(name, new ClusterLink(this.#watching, this.#hub, name, this.#reports));
  }

  /** A Delivery's status follows its cluster's. One that has a retry of its own is woken only when the cluster returns. */
  #checkReach(delivery: DeliverySummary, event: string, hasReturned = false): void {
    const cluster = this.#hub.cluster(delivery.key.cluster);
    if (!cluster || !delivery.isObserved) return;
    const isDown = unreachableCause(cluster) !== undefined;
    const isWrong = isDown ? delivery.reached === true : delivery.reached === false && (hasReturned || !delivery.retry);
    if (isWrong) this.#watching.send('apply', { ...delivery.key, reason: 'cluster' }, `${delivery.version} ${event}`);
  }

  /** A dependency that is merely in flux wakes nobody: its next verdict will. */
  #checkDependencies(delivery: DeliverySummary, event: string): void {
    for (const { bundle, state } of delivery.isObserved ? (delivery.dependencies ?? []) : []) {
      const other = this.#hub.delivery({ ...delivery.key, bundle });
      const now = other?.state ?? 'Unmet';
      if (now === state || now === 'Unknown') continue;
      this.#watching.send(
        'apply',
        { ...delivery.key, reason: 'dependency' },
        `${delivery.version} ${other?.version} ${event}`,
      );
    }
  }
}
