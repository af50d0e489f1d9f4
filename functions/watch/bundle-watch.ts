import type { BundleKey } from '../../lib/api/names.ts';
import { bundleId } from '../../lib/api/names.ts';
import { BUNDLES } from '../../lib/api/resources.ts';
import type { Bundle, SourceRead } from '../../lib/api/types.ts';
import { toJson } from '../../lib/base/json.ts';
import { Informer, namespacedName } from '../../lib/kube/informer.ts';
import { FEW_DELIVERIES } from '../../lib/placement/cached-reads.ts';
import { dependentsOf } from '../../lib/placement/dependents.ts';
import { isLeaving } from '../../lib/placement/select.ts';
import { isOverdue } from '../../lib/queue/retry-chain.ts';
import { readVersion } from '../../lib/sources/reads.ts';
import { isAbandoned, observedDigest, unreachableCause } from '../../lib/status/observed.ts';
import type { FleetCounts } from '../../lib/telemetry/events.ts';
import type { WatchContext } from './context.ts';
import { pause } from './context.ts';
import type { HubListener, HubView } from './hub-view.ts';
import { PullWatch } from './pull-watch.ts';
import { RollUpRequests } from './roll-up-requests.ts';
import { RollUpWindows, rollUpWindow } from './roll-up-window.ts';
import {
  type BundleSummary,
  type ClusterSummary,
  type DeliverySummary,
  isCandidateFor,
  summarizeBundle,
} from './summaries.ts';
import type { WatchSpec } from './watch-set.ts';

const FOLLOW_UP_MS = 2000;

function watchSpecFor({ apiVersion, plural, namespace }: SourceRead): WatchSpec {
  return { apiVersion, plural, namespace };
}

/** Tells place when a Bundle needs a pass. Only shard 0 has one. */
export class BundleWatch implements HubListener {
  readonly synced: Promise<void>;
  readonly #context: WatchContext;
  readonly #hub: HubView;
  readonly #bundles: Informer<Bundle, BundleSummary>;
  readonly #windows: RollUpWindows;
  readonly #rollUps: RollUpRequests;
  readonly #pulls: PullWatch;
  /** By Bundle, a token of the last change that has a follow-up pending. */
  readonly #lastChanges = new Map<string, symbol>();

  constructor(context: WatchContext, hub: HubView) {
    this.#context = context;
    this.#hub = hub;
    this.#windows = new RollUpWindows(hub);
    this.#rollUps = new RollUpRequests(context);
    this.#pulls = new PullWatch(context, hub);
    const { client } = context.services.clusters.hub;
    this.#bundles = new Informer(client, BUNDLES, {
      signal: context.signal,
      silenceMs: context.silenceMs,
      onListenerError: context.onListenerError,
      summarize: summarizeBundle,
      onSync: (isFirst) => isFirst && this.#pulls.start(this.#bundles.values().flatMap(({ pulls }) => pulls ?? [])),
      onChange: (now, before) => this.#onBundle(now, before),
      onError: (error) => context.logError('the hub', error),
    });
    this.synced = this.#bundles.synced;
    hub.notifiers.follow(() => this.#bundles.values().map(({ journal }) => journal));
  }

  onCluster(now: ClusterSummary | undefined, before: ClusterSummary | undefined): void {
    const changed = (now ?? before)?.cluster;
    if (!changed || now?.hash === before?.hash) return;
    const { name, uid, resourceVersion } = changed.metadata;
    for (const bundle of this.#bundles.values()) {
      const deliveries = this.#hub.byBundle.get(bundle.id);
      if (!isCandidateFor(bundle, now?.cluster) && !isCandidateFor(bundle, before?.cluster) && !deliveries?.has(name))
        continue;
      this.#context.send(
        'place',
        { ...bundle.key, reason: 'cluster' },
        `${uid} ${resourceVersion} ${now ? '' : 'gone'}`,
        rollUpWindow(deliveries?.size ?? 0),
      );
    }
  }

  onDelivery(now: DeliverySummary | undefined, before: DeliverySummary | undefined): void {
    const changed = now ?? before;
    if (changed && now?.spec !== before?.spec) this.#checkDependents(changed.key.cluster, `${changed.version} ${!now}`);
    // Only a new status or a deletion needs a roll-up. place itself creates Deliveries and changes their spec.
    if (!changed || (now && (before ? now.status === before.status : !now.isObserved))) return;
    const { namespace, bundle } = changed.key;
    const id = bundleId(changed.key);
    const summary = this.#bundles.get(id);
    const clusters = this.#windows.clusterCount(id, summary);
    const window = this.#windows.isLastReport(id, clusters, now, before) ? 0 : rollUpWindow(clusters);
    this.#rollUps.onChange(changed.key, `${changed.version} ${now ? '' : 'gone'}`, window);
    if (clusters > FEW_DELIVERIES || summary?.targets?.count) this.#followUp({ namespace, bundle }, clusters);
  }

  onObject(ids: Iterable<string>, name?: string): void {
    this.#pulls.onObject(ids, name);
    for (const id of ids) {
      const bundle = this.#bundles.get(id);
      const isConcerned = bundle?.reads.some((read) => name === undefined || (read.name ?? name) === name);
      // While a new spec is unobserved, `status.reads` names the old sources, which a push deletes. Its pass is due anyway.
      const changed = bundle?.isObserved && isConcerned && this.#changedSources(bundle);
      if (changed) this.#context.send('place', { ...bundle.key, reason: 'source' }, `${bundle.version} ${changed}`, 10);
    }
  }

  /** Enqueues each Bundle whose status is out of date. `event` differs between sweeps, so that SQS does not deduplicate them. */
  sweep(event: string): void {
    const { services, send } = this.#context;
    const clusters = this.#hub.clusters();
    this.#pulls.sweep(event);
    this.#hub.notifiers.sweep(event);
    for (const bundle of this.#bundles.values()) {
      this.#hub.objects.setWatches(bundle.id, bundle.reads.map(watchSpecFor));
      const isStale =
        bundle.lacksFinalizer ||
        bundle.hasUnrecordedPin ||
        this.#isStatusStale(bundle, clusters) ||
        this.#changedSources(bundle);
      if (!bundle.isFinalized && (isStale || isOverdue(bundle.retry, services.now())))
        send('place', { ...bundle.key, reason: 'sweep' }, event);
    }
    for (const { cluster } of clusters) this.#checkDependents(cluster.metadata.name, event);
    for (const [id, deliveries] of this.#hub.byBundle) {
      const abandoned = this.#bundles.get(id)
        ? undefined
        : deliveries.values().find(({ createdAt }) => isAbandoned(createdAt, services.now()));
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

  /** Enqueues each Bundle whose removal from the cluster waits for dependents that have changed or gone. */
  #checkDependents(cluster: string, event: string): void {
    const deliveries = this.#hub.deliveriesOn(cluster);
    for (const { key, version, dependencySpec } of deliveries) {
      if (!dependencySpec.dependents) continue;
      const { namespace, bundle } = key;
      const otherDeliveries = deliveries.flatMap((other) =>
        other.key.namespace === namespace ? other.dependencySpec : [],
      );
      const dependents = dependentsOf(bundle, otherDeliveries, isLeaving(this.#hub.cluster(cluster)));
      if (toJson([dependents]) !== toJson([dependencySpec.dependents]))
        this.#context.send('place', { namespace, bundle, reason: 'dependency' }, `${version} ${event}`);
    }
  }

  /** Whether the Bundle, its clusters or its Deliveries differ from those that its status was made from. */
  #isStatusStale(bundle: BundleSummary, clusters: readonly ClusterSummary[]): boolean {
    const wanted = clusters.filter(({ cluster }) => isCandidateFor(bundle, cluster));
    const deliveries = this.#hub.byBundle.get(bundle.id)?.values() ?? [];
    return observedDigest([bundle, ...wanted, ...deliveries].map(({ hash }) => hash)) !== bundle.observed;
  }

  /** Asks for another roll-up if status is still stale a little after the last change: place may have listed from a cache that lagged. */
  #followUp(key: BundleKey, clusters: number): void {
    const window = rollUpWindow(clusters);
    const { coalescer, signal, send, services } = this.#context;
    const [id, change] = [bundleId(key), Symbol()];
    this.#lastChanges.set(id, change);
    coalescer.run(`follow up ${id}`, 0, async () => {
      if (!(await pause(window.longestMs + FOLLOW_UP_MS, signal)) || this.#lastChanges.get(id) !== change) return;
      this.#lastChanges.delete(id);
      const bundle = this.#bundles.get(id);
      if (bundle && !bundle.isFinalized && this.#isStatusStale(bundle, this.#hub.clusters()))
        send('place', { ...key, reason: 'status' }, `follow-up ${services.now()}`, window);
    });
  }

  #onBundle(now: BundleSummary | undefined, before: BundleSummary | undefined): void {
    this.#pulls.onBundle(now?.pulls, before?.pulls);
    if (!now) return void (before && this.#hub.objects.setWatches(before.id, []));
    this.#hub.objects.setWatches(now.id, now.reads.map(watchSpecFor));
    if (now.journal.events?.at(-1)?.at !== before?.journal.events?.at(-1)?.at)
      this.#hub.notifiers.onJournal(now.journal);
    const hasLostFinalizer = now.lacksFinalizer && before?.lacksFinalizer === false;
    if (now.isFinalized) return;
    if (now.hash !== before?.hash || hasLostFinalizer)
      this.#context.send('place', { ...now.key, reason: 'spec' }, now.version);
    else this.onObject([now.id]);
  }

  /** The versions of the sources that differ from what place last read. */
  #changedSources({ reads }: BundleSummary): string {
    const versions = reads.flatMap((read) => {
      const informer = this.#hub.objects.informer(watchSpecFor(read));
      if (!informer) return [];
      const version = readVersion(
        read,
        read.name ? [informer.get(namespacedName({ ...read, name: read.name })) ?? []].flat() : informer.values(),
      );
      return version === read.version ? [] : version;
    });
    return versions.join();
  }
}
