import { type BundleKey, bundleId, FEW_DELIVERIES } from '../../lib/api/names.ts';
import { BUNDLES } from '../../lib/api/resources.ts';
import type { Bundle, SourceRead, TargetCluster } from '../../lib/api/types.ts';
import { Informer, namespacedName } from '../../lib/kube/informer.ts';
import { isCandidate } from '../../lib/placement/select.ts';
import { isOverdue } from '../../lib/queue/retry-chain.ts';
import { versionOf } from '../../lib/sources/reads.ts';
import { isAbandoned, observedDigest, unreachableCause } from '../../lib/status/observed.ts';
import type { FleetCounts } from '../../lib/telemetry/events.ts';
import type { Window } from './coalescer.ts';
import { pause, type Watching } from './context.ts';
import type { HubListener, HubView } from './hub-view.ts';
import { type BundleSummary, type ClusterSummary, type DeliverySummary, summarizeBundle } from './summaries.ts';
import type { WatchSpec } from './watch-set.ts';

const FOLLOW_UP_MS = 2000;

/** A roll-up reads every Delivery of its Bundle, so a larger one gathers changes for longer. */
function windowOf(clusters: number): Exclude<Window, number> {
  return { quietMs: 2 * clusters, longestMs: 8 * clusters };
}

function specOf({ apiVersion, plural, namespace }: SourceRead): WatchSpec {
  return { apiVersion, plural, namespace };
}

function wants({ key, targets }: BundleSummary, cluster: TargetCluster | undefined): boolean {
  return cluster !== undefined && isCandidate(key.namespace, targets, cluster);
}

/** Tells place when a Bundle needs a pass. Only shard 0 has one. */
export class BundleWatch implements HubListener {
  readonly synced: Promise<void>;
  readonly #watching: Watching;
  readonly #hub: HubView;
  readonly #bundles: Informer<Bundle, BundleSummary>;
  readonly #firstReaches = new WeakMap<BundleSummary, number>();

  constructor(watching: Watching, hub: HubView) {
    this.#watching = watching;
    this.#hub = hub;
    const { client } = watching.deps.clusters.hub;
    this.#bundles = new Informer(client, BUNDLES, {
      signal: watching.signal,
      silenceMs: watching.silenceMs,
      summarize: summarizeBundle,
      onChange: (now, before) => this.#onBundle(now, before),
      onError: (error) => watching.complain('the hub', error),
    });
    this.synced = this.#bundles.synced;
  }

  onCluster(now: ClusterSummary | undefined, before: ClusterSummary | undefined): void {
    const changed = (now ?? before)?.cluster;
    if (!changed || now?.stamp === before?.stamp) return;
    const { name, uid, resourceVersion } = changed.metadata;
    for (const bundle of this.#bundles.values()) {
      const deliveries = this.#hub.byBundle.get(bundle.id);
      if (!wants(bundle, now?.cluster) && !wants(bundle, before?.cluster) && !deliveries?.has(name)) continue;
      this.#watching.send(
        'place',
        { ...bundle.key, reason: 'cluster' },
        `${uid} ${resourceVersion} ${now ? '' : 'gone'}`,
        windowOf(deliveries?.size ?? 0),
      );
    }
  }

  onDelivery(now: DeliverySummary | undefined, before: DeliverySummary | undefined): void {
    const changed = now ?? before;
    // A new Delivery, or a new spec, is place's own doing.
    if (!changed || (now && (before ? now.status === before.status : !now.isObserved))) return;
    const { namespace, bundle } = changed.key;
    const id = bundleId(changed.key);
    const clusters = this.#reachOf(id);
    const endsWave = now?.isObserved && !before?.isObserved && this.#haveAllReported(id, clusters);
    this.#watching.send(
      'place',
      { namespace, bundle, reason: 'status' },
      `${changed.version} ${now ? '' : 'gone'}`,
      endsWave ? 0 : windowOf(clusters),
    );
    if (clusters > FEW_DELIVERIES || this.#bundles.get(id)?.targets?.count)
      this.#followUp({ namespace, bundle }, clusters);
  }

  onObject(ids: Iterable<string>, name?: string): void {
    for (const id of ids) {
      const bundle = this.#bundles.get(id);
      const isConcerned = bundle?.reads.some((read) => name === undefined || (read.name ?? name) === name);
      // A push deletes the sources that it has replaced. The pass for a new spec says what is read from then on.
      const changed = bundle?.isObserved && isConcerned && this.#changedSource(bundle);
      if (changed)
        this.#watching.send('place', { ...bundle.key, reason: 'source' }, `${bundle.version} ${changed}`, 10);
    }
  }

  /** Enqueues each Bundle whose status is not about what the hub holds now. `event` tells one sweep from the next. */
  sweep(event: string): void {
    const { deps, send } = this.#watching;
    const clusters = this.#hub.clusters();
    for (const bundle of this.#bundles.values()) {
      this.#hub.objects.want(bundle.id, bundle.reads.map(specOf));
      const isStale = bundle.lacksFinalizer || this.#isBehind(bundle, clusters) || this.#changedSource(bundle);
      if (!bundle.isReleased && (isStale || isOverdue(bundle.retry, deps.now())))
        send('place', { ...bundle.key, reason: 'sweep' }, event);
    }
    for (const [id, deliveries] of this.#hub.byBundle) {
      const abandoned = this.#bundles.get(id)
        ? undefined
        : deliveries.values().find(({ createdAt }) => isAbandoned(createdAt, deps.now()));
      if (abandoned)
        send('place', { namespace: abandoned.key.namespace, bundle: abandoned.key.bundle, reason: 'sweep' }, event);
    }
  }

  counts(): FleetCounts {
    const byState = Map.groupBy(this.#bundles.values(), ({ state }) => state);
    const clusters = this.#hub.clusters();
    const [ready = 0, failed = 0, stalled = 0] = (['ready', 'failed', 'stalled'] as const).map(
      (state) => byState.get(state)?.length,
    );
    const unreachable = clusters.filter(({ cluster }) => unreachableCause(cluster) !== undefined).length;
    return { bundles: this.#bundles.size, ready, failed, stalled, clusters: clusters.length, unreachable };
  }

  /** How many Deliveries a Bundle has, or will have once its first pass has written them all. */
  #reachOf(id: string): number {
    const bundle = this.#bundles.get(id);
    if (!bundle || bundle.observed) return this.#hub.byBundle.get(id)?.size ?? 0;
    const reach =
      this.#firstReaches.get(bundle) ??
      Math.min(
        bundle.targets?.count ?? Infinity,
        this.#hub.clusters().filter(({ cluster }) => wants(bundle, cluster)).length,
      );
    this.#firstReaches.set(bundle, reach);
    return reach;
  }

  #haveAllReported(id: string, reach: number): boolean {
    const deliveries = this.#hub.byBundle.get(id);
    return (
      deliveries !== undefined && deliveries.size >= reach && deliveries.values().every(({ isObserved }) => isObserved)
    );
  }

  #isBehind(bundle: BundleSummary, clusters: readonly ClusterSummary[]): boolean {
    const wanted = clusters.filter(({ cluster }) => wants(bundle, cluster));
    const deliveries = this.#hub.byBundle.get(bundle.id)?.values() ?? [];
    return observedDigest([bundle, ...wanted, ...deliveries].map(({ stamp }) => stamp)) !== bundle.observed;
  }

  /** Place may have read from an API server whose cache had yet to see what this one has. */
  #followUp(key: BundleKey, clusters: number): void {
    const window = windowOf(clusters);
    const { coalescer, signal, send, deps } = this.#watching;
    coalescer.run(`follow up ${bundleId(key)}`, 0, async () => {
      const bundle = (await pause(window.longestMs + FOLLOW_UP_MS, signal)) && this.#bundles.get(bundleId(key));
      if (bundle && !bundle.isReleased && this.#isBehind(bundle, this.#hub.clusters()))
        send('place', { ...key, reason: 'status' }, `follow-up ${deps.now()}`, window);
    });
  }

  #onBundle(now: BundleSummary | undefined, before: BundleSummary | undefined): void {
    if (!now) return void (before && this.#hub.objects.want(before.id, []));
    this.#hub.objects.want(now.id, now.reads.map(specOf));
    const hasLostFinalizer = now.lacksFinalizer && before?.lacksFinalizer === false;
    if (now.isReleased) return;
    if (now.stamp !== before?.stamp || hasLostFinalizer)
      this.#watching.send('place', { ...now.key, reason: 'spec' }, now.version);
    else this.onObject([now.id]);
  }

  /** The versions of the sources that differ from what place last read. */
  #changedSource({ reads }: BundleSummary): string {
    const versions = reads.flatMap((read) => {
      const mirror = this.#hub.objects.mirror(specOf(read));
      if (!mirror) return [];
      const version = versionOf(
        read,
        read.name ? [mirror.get(namespacedName({ ...read, name: read.name })) ?? []].flat() : mirror.values(),
      );
      return version === read.version ? [] : version;
    });
    return versions.join();
  }
}
