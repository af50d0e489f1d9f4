import { setTimeout as sleep } from 'node:timers/promises';
import { type DeliveryKey, deliveryId } from '../../lib/api/names.ts';
import { isOutdated } from '../../lib/inventory/drift.ts';
import type { Entry, Inventory } from '../../lib/inventory/inventory.ts';
import { parseOwner } from '../../lib/inventory/marks.ts';
import { matchingNamespaces } from '../../lib/inventory/namespaces.ts';
import { whyUnmet } from '../../lib/inventory/readiness.ts';
import { FieldControllers } from '../../lib/inventory/shared-fields.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { hasCode, Unreachable } from '../../lib/kube/errors.ts';
import { namespacedName } from '../../lib/kube/informer.ts';
import type { HasMetadata, Metadata } from '../../lib/kube/objects.ts';
import { ABSENT, type Observed, observe } from '../../lib/kube/observe.ts';
import { CRDS, NAMESPACES } from '../../lib/kube/paths.ts';
import type { Watching } from './context.ts';
import type { HubView } from './hub-view.ts';
import type { InventoryView } from './inventory-view.ts';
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

/** What has been worked out from one version of one Delivery's inventory. */
interface WatchedInventory {
  readonly inventory: Inventory;
  readonly version?: string;
  readonly lookouts: readonly WatchGroup[];
  /** The versions at which objects were read and found in order. */
  readonly cleared: Map<WatchedObject, string | undefined>;
}

interface Place {
  readonly name: string;
  readonly client: KubeClient;
  readonly inventories: InventoryView;
  readonly reports: InventoryView;
}

function sight({ metadata }: HasMetadata, { plural }: WatchSpec): CachedMetadata {
  const { name, resourceVersion, deletionTimestamp, labels } = metadata;
  return {
    name,
    resourceVersion,
    deletionTimestamp,
    owner: parseOwner(metadata),
    labels: plural === NAMESPACES.plural ? labels : undefined,
  };
}

function differs(
  interest: WatchedObject,
  live: Observed,
  { healthChecks }: Inventory,
  controllers: FieldControllers,
): Promise<boolean> | boolean {
  if ('entry' in interest) return isOutdated(interest.entry, live, healthChecks, controllers);
  if (live.state === 'unreadable') return false;
  const why = whyUnmet(interest.awaited, live.state === 'present' ? live.object : undefined, healthChecks);
  return interest.awaited.met !== !why || interest.awaited.isUncertain !== why?.isUncertain;
}

/**
 * Compares one cluster with its inventories. It watches metadata alone. An object whose resourceVersion is not the one
 * in its entry is read, and only a change that matters to a Delivery becomes a message.
 */
export class TargetWatch {
  readonly #watching: Watching;
  readonly #hub: HubView;
  readonly #place: Place;
  readonly #watches: WatchSet<CachedMetadata>;
  readonly #vigils = new Map<string, WatchedInventory>();
  readonly #confined = new Set<string>();
  /** Deliveries whose status is to be compared with their inventory. Between sweeps the two differ during each pass. */
  readonly #audits = new Set<string>();
  #sweep = '';

  constructor(watching: Watching, hub: HubView, place: Place) {
    this.#watching = watching;
    this.#hub = hub;
    this.#place = place;
    this.#watches = new WatchSet(place.client, watching, {
      summarize: sight,
      onChange: (spec, users, now, before) => this.#onChange(spec, users, now, before),
      onSync: (users) => this.#pokeAll(users),
      onError: (spec, users, error) => this.#onError(spec, users, error),
    });
  }

  onDelivery(key: DeliveryKey): void {
    this.#poke(key, CATCH_UP_MS);
    if (this.#hub.delivery(key)) return;
    this.#vigils.delete(deliveryId(key));
    this.#audits.delete(deliveryId(key));
    this.#watches.want(deliveryId(key), []);
  }

  pokeBundle(name: string): void {
    for (const { key } of this.#hub.deliveriesOn(this.#place.name)) if (key.bundle === name) this.#poke(key);
  }

  /** `event` tells one sweep from the next, so that a message that was lost is not taken for a duplicate. */
  sweep(event: string): void {
    this.#sweep = event || this.#sweep;
    for (const { key, id } of this.#hub.deliveriesOn(this.#place.name)) {
      this.#audits.add(id);
      this.#poke(key);
    }
    this.#watches.dropIdle(this.#watching.deps.now());
  }

  #onChange(
    spec: WatchSpec,
    users: ReadonlySet<string>,
    now: CachedMetadata | undefined,
    before: CachedMetadata | undefined,
  ): void {
    const owners = [now?.owner, before?.owner].flatMap((owner) => (owner ? deliveryId(owner) : []));
    this.#pokeAll(spec.cluster && owners.length > 0 ? new Set(owners) : users);
    for (const id of specId(spec) === specId(CRDS) ? users : []) {
      const { key, awaitsKinds } = this.#vigils.get(id)?.inventory ?? {};
      if (key && awaitsKinds)
        this.#watching.send('apply', { ...key, reason: 'dependency' }, `${now?.name} ${now?.resourceVersion}`, 250);
    }
  }

  #onError(spec: WatchSpec, users: ReadonlySet<string>, error: unknown): void {
    if (hasCode(error, 403) && !spec.namespace && !this.#confined.has(spec.plural)) {
      this.#confined.add(spec.plural);
      this.#vigils.clear();
      this.#pokeAll(users);
    } else if (hasCode(error, 404)) {
      // The kind or its version has gone. A pass finds out which, and its inventory then names what to watch.
      for (const id of users) {
        const key = this.#vigils.get(id)?.inventory.key;
        if (key)
          this.#watching.send('apply', { ...key, reason: 'drift' }, `${specId(spec)} ${this.#hub.delivery(key)?.spec}`);
      }
    } else if (!(error instanceof Unreachable) && users.size > 0)
      this.#watching.complain(`${spec.plural} on ${this.#place.name}`, error);
  }

  #pokeAll(ids: ReadonlySet<string>): void {
    for (const id of ids) {
      const [namespace = '', bundle = ''] = id.split('/');
      this.#poke({ namespace, bundle, cluster: this.#place.name });
    }
  }

  /** A Delivery that has a pass coming is looked at when that pass has ended. */
  #poke(key: DeliveryKey, delayMs = 0): void {
    const delivery = this.#hub.delivery(key);
    if (!delivery?.isTracked) return;
    this.#watching.coalescer.run(`check ${delivery.id}`, delivery.isReport ? REPORT_WINDOW_MS : WINDOW_MS, async () => {
      if (delayMs > 0) await sleep(delayMs);
      const change = await this.#findChange(key).catch((error: unknown) => {
        if (!(error instanceof Unreachable)) throw error;
      });
      if (change) this.#watching.send('apply', { ...key, reason: 'drift' }, `${change} ${this.#sweep}`);
    });
  }

  /** Names what has changed for the Delivery, if anything. */
  async #findChange(key: DeliveryKey): Promise<string | undefined> {
    const delivery = this.#hub.delivery(key);
    const view = delivery?.isReport ? this.#place.reports : this.#place.inventories;
    if (!delivery?.isTracked || !view.hasListed || this.#watching.signal.aborted) return undefined;
    const stored = await view.get(key);
    if (!stored?.inventory)
      return delivery.hasInventory || delivery.isReport
        ? `lost ${delivery.version} ${this.#vigils.get(delivery.id)?.version}`
        : undefined;
    const vigil = this.#vigilFor(delivery.id, stored.inventory, stored.metadata.resourceVersion);
    const isUntold = this.#audits.delete(delivery.id) && delivery.outcome !== stored.inventory.outcome;
    const change = isUntold ? delivery.version : (this.#changedNamespaces(vigil) ?? (await this.#changedObject(vigil)));
    return change && `${stored.metadata.uid} ${stored.metadata.resourceVersion} ${change}`;
  }

  #vigilFor(id: string, inventory: Inventory, version: string | undefined): WatchedInventory {
    const known = this.#vigils.get(id);
    if (known?.inventory === inventory) return known;
    const vigil = { inventory, version, lookouts: watchGroupsFor(inventory, this.#confined), cleared: new Map() };
    this.#vigils.set(id, vigil);
    this.#watches.want(
      id,
      vigil.lookouts.map(({ spec }) => spec),
    );
    return vigil;
  }

  #changedNamespaces({ inventory: { namespaces } }: WatchedInventory): string | undefined {
    const listed = namespaces && this.#watches.mirror(NAMESPACES)?.values();
    const digest = namespaces && listed && matchingNamespaces(namespaces.selector, listed).digest;
    return digest === namespaces?.digest ? undefined : digest;
  }

  async #changedObject({ inventory, lookouts, cleared }: WatchedInventory): Promise<string | undefined> {
    const suspects = lookouts.flatMap(({ spec, interests }) => {
      const mirror = this.#watches.mirror(spec);
      return (mirror ? interests : []).flatMap((interest) => {
        const version = mirror?.get(namespacedName(interest.at))?.resourceVersion;
        const isKnown = cleared.has(interest)
          ? cleared.get(interest) === version
          : 'entry' in interest && isAsRecorded(interest.entry, version);
        return isKnown ? [] : { interest, version };
      });
    });
    if (suspects.length === 0) return undefined;
    const controllers = new FieldControllers(this.#place.client);
    const observed = await observe(
      this.#place.client,
      suspects.map(({ interest }) => interest),
    );
    const changed: string[] = [];
    for (const { interest, version } of suspects) {
      const live = observed.get(interest.key) ?? ABSENT;
      if (await differs(interest, live, inventory, controllers)) changed.push(`${interest.key} ${version}`);
      else if (live.state !== 'unreadable') cleared.set(interest, version);
    }
    return changed.join() || undefined;
  }
}

function isAsRecorded({ state, version: recorded }: Entry, version: string | undefined): boolean {
  if (state === 'absent') return version === undefined;
  if (state === 'left' || state === 'leaving') return version !== undefined;
  // An intent belongs to a pass under way. If that pass dies, the sweep finds the inventory without an outcome.
  return state === 'intent' || (version !== undefined && version === recorded);
}
