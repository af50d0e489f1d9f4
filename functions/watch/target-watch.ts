import { setTimeout as sleep } from 'node:timers/promises';
import { type DeliveryKey, deliveryId } from '../../lib/api/names.ts';
import { isOutdated } from '../../lib/inventory/drift.ts';
import { type Entry, type Inventory, RULES_VERSION } from '../../lib/inventory/inventory.ts';
import { parseOwner } from '../../lib/inventory/marks.ts';
import { matchingNamespaces } from '../../lib/inventory/namespaces.ts';
import { dependsOnAutoscaler, haveNoticesChanged } from '../../lib/inventory/notices.ts';
import { isAhead, isSameRevision } from '../../lib/inventory/provenance.ts';
import { whyUnmet } from '../../lib/inventory/readiness.ts';
import { FieldControllers } from '../../lib/inventory/shared-fields.ts';
import type { StoredInventory } from '../../lib/inventory/store.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { hasCode, UnreachableError } from '../../lib/kube/errors.ts';
import { namespacedName } from '../../lib/kube/informer.ts';
import type { HasMetadata, Metadata } from '../../lib/kube/objects.ts';
import { ABSENT, type Observed, observe, wholeObject } from '../../lib/kube/observe.ts';
import { CRDS, NAMESPACES } from '../../lib/kube/paths.ts';
import { tenantAccess } from '../../lib/placement/tenants.ts';
import type { WatchContext } from './context.ts';
import type { HubView } from './hub-view.ts';
import type { InventoryView } from './inventory-view.ts';
import { PodWatch } from './pod-watch.ts';
import { reportRepairs } from './repairs.ts';
import type { DeliverySummary } from './summaries.ts';
import { type WatchedObject, type WatchGroup, watchGroupsFor } from './watch-groups.ts';
import { specId, WatchSet, type WatchSpec } from './watch-set.ts';

const WINDOW_MS = 60;
/** A pass in Report mode tries every object against the server, so changes are gathered for longer. */
const REPORT_WINDOW_MS = 2000;
/** Lets the watches catch up with a pass that has just ended, so that its own writes are not read back. */
const CATCH_UP_MS = 25;

interface CachedMetadata extends Pick<Metadata, 'name' | 'labels' | 'deletionTimestamp' | 'resourceVersion'> {
  readonly owner?: DeliveryKey;
}

/** The watches that one version of one Delivery's inventory needs, and what has been checked against it. */
interface WatchedInventory {
  readonly inventory: Inventory;
  readonly version?: string;
  readonly groups: readonly WatchGroup[];
  /** The versions at which objects were read and found not to have drifted. */
  readonly verified: Map<WatchedObject, string | undefined>;
  /** Those whose verdict rests on an autoscaler. Autoscalers are not watched, so each sweep checks these again. */
  readonly autoscaled: Set<WatchedObject>;
}

interface WatchedCluster {
  readonly name: string;
  readonly client: KubeClient;
  readonly inventories: InventoryView;
  readonly reports: InventoryView;
}

function cacheMetadata({ metadata }: HasMetadata, { plural }: WatchSpec): CachedMetadata {
  const { name, resourceVersion, deletionTimestamp, labels } = metadata;
  return {
    name,
    resourceVersion,
    deletionTimestamp,
    owner: parseOwner(metadata),
    labels: plural === NAMESPACES.plural ? labels : undefined,
  };
}

async function hasDrifted(
  watchedObject: WatchedObject,
  live: Observed,
  { healthChecks }: Inventory,
  controllers: FieldControllers,
): Promise<boolean> {
  if ('entry' in watchedObject) {
    const [{ entry }, object] = [watchedObject, wholeObject(live)];
    if (await isOutdated(entry, live, healthChecks, controllers)) return true;
    return object !== undefined && haveNoticesChanged(entry, object, controllers);
  }
  if (live.state === 'unreadable') return false;
  const why = whyUnmet(watchedObject.awaited, live.state === 'present' ? live.object : undefined, healthChecks);
  return watchedObject.awaited.met !== !why || watchedObject.awaited.isUncertain !== why?.isUncertain;
}

/**
 * Compares one cluster with its inventories. It watches metadata alone. An object whose resourceVersion is not the one
 * in its entry is read, and only a change that matters to a Delivery becomes a message.
 */
export class TargetWatch {
  readonly #context: WatchContext;
  readonly #hub: HubView;
  readonly #cluster: WatchedCluster;
  readonly #watches: WatchSet<CachedMetadata>;
  readonly #pods: PodWatch;
  readonly #inventories = new Map<string, WatchedInventory>();
  /** Resources that we may not watch across the cluster, and so watch by namespace. */
  readonly #namespacedOnly = new Set<string>();
  /** Deliveries whose status is to be compared with their inventory. Only a sweep asks, since the two differ during any pass. */
  readonly #statusChecks = new Set<string>();
  #sweep = '';

  constructor(context: WatchContext, hub: HubView, cluster: WatchedCluster) {
    this.#context = context;
    this.#hub = hub;
    this.#cluster = cluster;
    this.#pods = new PodWatch(context, (key) => this.#scheduleCheck(key));
    this.#watches = new WatchSet(cluster.client, context, {
      summarize: cacheMetadata,
      onChange: (spec, users, now, before) => this.#onChange(spec, users, now, before),
      onSync: (users) => this.#scheduleChecks(users),
      onError: (spec, users, error) => this.#onError(spec, users, error),
    });
  }

  onDelivery(key: DeliveryKey): void {
    this.#scheduleCheck(key, CATCH_UP_MS);
    if (this.#hub.delivery(key)) return;
    this.#pods.release(key);
    this.#inventories.delete(deliveryId(key));
    this.#statusChecks.delete(deliveryId(key));
    this.#watches.setWatches(deliveryId(key), []);
  }

  checkBundle(name: string): void {
    for (const { key } of this.#hub.deliveriesOn(this.#cluster.name)) if (key.bundle === name) this.#scheduleCheck(key);
  }

  /** Checks every Delivery. `event` differs between sweeps, so that SQS does not drop the repeat of a lost message. */
  sweep(event: string): void {
    this.#sweep = event || this.#sweep;
    this.#pods.retryRefused();
    for (const { verified, autoscaled } of this.#inventories.values()) {
      for (const watchedObject of autoscaled) verified.delete(watchedObject);
      autoscaled.clear();
    }
    for (const { key, id } of this.#hub.deliveriesOn(this.#cluster.name)) {
      this.#statusChecks.add(id);
      this.#scheduleCheck(key);
    }
    this.#watches.stopIdle(this.#context.services.now());
  }

  #onChange(
    spec: WatchSpec,
    users: ReadonlySet<string>,
    now: CachedMetadata | undefined,
    before: CachedMetadata | undefined,
  ): void {
    const owners = [now?.owner, before?.owner].flatMap((owner) => (owner ? deliveryId(owner) : []));
    this.#scheduleChecks(spec.cluster && owners.length > 0 ? new Set(owners) : users);
    for (const id of specId(spec) === specId(CRDS) ? users : []) {
      const { key, awaitsKinds } = this.#inventories.get(id)?.inventory ?? {};
      if (key && awaitsKinds)
        this.#context.send('apply', { ...key, reason: 'dependency' }, `${now?.name} ${now?.resourceVersion}`, 250);
    }
  }

  #onError(spec: WatchSpec, users: ReadonlySet<string>, error: unknown): void {
    if (hasCode(error, 403) && !spec.namespace && !this.#namespacedOnly.has(spec.plural)) {
      this.#namespacedOnly.add(spec.plural);
      this.#inventories.clear();
      this.#scheduleChecks(users);
    } else if (hasCode(error, 404)) {
      // The kind or its version has gone. A pass finds out which, and its inventory then names what to watch.
      for (const id of users) {
        const key = this.#inventories.get(id)?.inventory.key;
        if (key)
          this.#context.send('apply', { ...key, reason: 'drift' }, `${specId(spec)} ${this.#hub.delivery(key)?.spec}`);
      }
    } else if (!(error instanceof UnreachableError) && users.size > 0)
      this.#context.logError(`${spec.plural} on ${this.#cluster.name}`, error);
  }

  #scheduleChecks(ids: ReadonlySet<string>): void {
    for (const id of ids) {
      const [namespace = '', bundle = ''] = id.split('/');
      this.#scheduleCheck({ namespace, bundle, cluster: this.#cluster.name });
    }
  }

  /** Debounces a drift check of one Delivery. One with a pass pending is skipped, and checked when that pass has ended. */
  #scheduleCheck(key: DeliveryKey, delayMs = 0): void {
    const delivery = this.#hub.delivery(key);
    if (!delivery?.isTracked && !delivery?.isTargetAhead) return;
    this.#context.coalescer.run(`check ${delivery.id}`, delivery.isReport ? REPORT_WINDOW_MS : WINDOW_MS, async () => {
      if (delayMs > 0) await sleep(delayMs);
      const change = await this.#findChange(key).catch((error: unknown) => {
        if (!(error instanceof UnreachableError)) throw error;
      });
      if (change) this.#context.send('apply', { ...key, reason: 'drift' }, `${change} ${this.#sweep}`);
    });
  }

  /** A string that identifies the change, for SQS to deduplicate by. Undefined if the Delivery needs no pass. */
  async #findChange(key: DeliveryKey): Promise<string | undefined> {
    const delivery = this.#hub.delivery(key);
    const view = delivery?.isReport ? this.#cluster.reports : this.#cluster.inventories;
    if (!delivery || !view.hasListed || this.#context.signal.aborted) return undefined;
    if (delivery.isTargetAhead) return isNoLongerAhead(delivery, await view.get(key)) ? delivery.version : undefined;
    if (!delivery.isTracked) return undefined;
    const stored = await view.get(key);
    if (!stored?.inventory)
      return delivery.hasInventory || delivery.isReport
        ? `lost ${delivery.version} ${this.#inventories.get(delivery.id)?.version}`
        : undefined;
    if (stored.inventory.rules !== RULES_VERSION)
      return `rules ${stored.metadata.uid} ${stored.metadata.resourceVersion}`;
    reportRepairs(this.#context, delivery, stored.inventory, this.#hub.notifiers.repairsWantedSince(key));
    const watched = this.#watchInventory(delivery.id, stored.inventory, stored.metadata.resourceVersion);
    const change = isStatusStale(delivery, stored.inventory, this.#statusChecks.delete(delivery.id))
      ? delivery.version
      : (this.#changedNamespaces(watched) ?? (await this.#changedObject(watched)) ?? this.#changedPods(watched));
    return change && `${stored.metadata.uid} ${stored.metadata.resourceVersion} ${change}`;
  }

  #watchInventory(id: string, inventory: Inventory, version: string | undefined): WatchedInventory {
    const known = this.#inventories.get(id);
    if (known?.inventory === inventory) return known;
    const watched = {
      inventory,
      version,
      groups: watchGroupsFor(inventory, this.#namespacedOnly),
      verified: new Map(),
      autoscaled: new Set<WatchedObject>(),
    };
    this.#inventories.set(id, watched);
    this.#watches.setWatches(
      id,
      watched.groups.map(({ spec }) => spec),
    );
    return watched;
  }

  #changedNamespaces({ inventory: { namespaces } }: WatchedInventory): string | undefined {
    const listed = namespaces && this.#watches.informer(NAMESPACES)?.values();
    const digest = namespaces && listed && matchingNamespaces(namespaces.selector, listed).digest;
    return digest === namespaces?.digest ? undefined : digest;
  }

  #changedPods({ inventory }: WatchedInventory): string | undefined {
    const cluster = this.#hub.cluster(this.#cluster.name);
    const access = cluster && this.#hub.delivery(inventory.key) && tenantAccess(inventory.key.namespace, cluster);
    return access && this.#pods.changedCauses(inventory, this.#cluster.client, access.impersonate);
  }

  async #changedObject({ inventory, groups, verified, autoscaled }: WatchedInventory): Promise<string | undefined> {
    const toRead = groups.flatMap(({ spec, objects }) => {
      const informer = this.#watches.informer(spec);
      return (informer ? objects : []).flatMap((watchedObject) => {
        const version = informer?.get(namespacedName(watchedObject.at))?.resourceVersion;
        const isKnown = verified.has(watchedObject)
          ? verified.get(watchedObject) === version
          : 'entry' in watchedObject && isAsRecorded(watchedObject.entry, version);
        return isKnown ? [] : { watchedObject, version };
      });
    });
    if (toRead.length === 0) return undefined;
    const controllers = new FieldControllers(this.#cluster.client);
    const observed = await observe(
      this.#cluster.client,
      toRead.map(({ watchedObject }) => watchedObject),
    );
    const changed: string[] = [];
    for (const { watchedObject, version } of toRead) {
      const live = observed.get(watchedObject.key) ?? ABSENT;
      if (await hasDrifted(watchedObject, live, inventory, controllers))
        changed.push(`${watchedObject.key} ${version}`);
      else if (live.state !== 'unreadable') verified.set(watchedObject, version);
      const object = wholeObject(live);
      if (object && 'entry' in watchedObject && dependsOnAutoscaler(watchedObject.entry, object))
        autoscaled.add(watchedObject);
    }
    return changed.join() || undefined;
  }
}

/**
 * Whether the Delivery's status describes another state than the inventory does, as after a restore of either side. The
 * two differ for a moment after any pass, so between sweeps only an inventory that is ahead counts.
 */
function isStatusStale(delivery: DeliverySummary, { provenance, outcome }: Inventory, isSweep: boolean): boolean {
  if (isSweep) return delivery.outcome !== outcome || !isSameRevision(provenance, delivery.provenance);
  return (
    !delivery.isReport && provenance.revision > delivery.provenance.latest && isAhead(provenance, delivery.provenance)
  );
}

/** A restore of the target, or the loss of its inventory, ends TargetAhead with no change on the hub. */
function isNoLongerAhead({ provenance }: DeliverySummary, stored: StoredInventory | undefined): boolean {
  return !stored || (stored.inventory !== undefined && !isAhead(stored.inventory.provenance, provenance));
}

/** Whether the watched resourceVersion agrees with the inventory's entry, so that the object need not be read. */
function isAsRecorded({ state, version: recorded, notices }: Entry, version: string | undefined): boolean {
  if (state === 'absent') return version === undefined;
  if (state === 'left' || state === 'leaving') return version !== undefined && !notices?.paused;
  // An intent belongs to a pass under way. If that pass dies, the sweep finds the inventory without an outcome.
  return state === 'intent' || (version !== undefined && version === recorded);
}
