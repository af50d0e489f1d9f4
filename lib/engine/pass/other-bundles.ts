import pMap from 'p-map';
import { ADMIN_NAMESPACE, bundleId, type DeliveryKey, deliveryId, LABEL, SOURCE_PREFIX } from '../../api/names.ts';
import {
  BUNDLES,
  bundleAt,
  DELIVERIES,
  deliveryAt,
  hasCanonicalName,
  keyOfBundle,
  keyOfDelivery,
} from '../../api/resources.ts';
import type { Bundle, Delivery } from '../../api/types.ts';
import { once } from '../../base/once.ts';
import { type Entry, type Inventory, isWanted } from '../../inventory/inventory.ts';
import { isOwnedBy, type Owner, parseOwner } from '../../inventory/marks.ts';
import { type InventoryStore, inventoryName } from '../../inventory/store.ts';
import { isKubeError, isPermanentError } from '../../kube/errors.ts';
import { keyOf, type Metadata } from '../../kube/objects.ts';
import { isPathSegment } from '../../kube/paths.ts';
import { isCandidate, stateNamespaceOf } from '../../placement/select.ts';
import { readHistory } from '../../revisions/history.ts';
import type { Snapshot } from '../../revisions/snapshot.ts';
import { isCurrent } from '../../sources/reads.ts';
import { isObserved, isTracked } from '../../status/delivery.ts';
import type { Ownership } from '../plan/decide.ts';
import type { NextOwner } from '../plan/decide-prune.ts';
import { ApplyError } from '../plan/errors.ts';
import { pending } from '../plan/not-applied.ts';
import { isFormerName } from './former-names.ts';
import { renderFor } from './render-for.ts';
import { type Hub, inventoryStore, type Target } from './target.ts';

const BUNDLES_AT_ONCE = 8;

/** Says, by an object's key, whether one owner still wanted that object when its inventory was read. */
type OwnershipLookup = (key: string) => Ownership['is'];

interface OtherInventories {
  readonly readable: readonly Inventory[];
  /** The names of the Secrets whose inventories are damaged, or of a later format. */
  readonly unreadable: readonly string[];
}

/** A `.catch` handler that gives `fallback` for a fault of another Bundle's input, and rethrows what a retry may mend. */
function unlessTransient<T>(fallback: T): (error: unknown) => T {
  return (error) => {
    if (isKubeError(error) && !isPermanentError(error)) throw error;
    return fallback;
  };
}

/** What the other Bundles on the cluster have and want. Nothing is read until it is asked for. */
export class OtherBundles {
  readonly #hub: Hub;
  readonly #target: Target;
  readonly #store: InventoryStore;
  readonly #owners = new Map<string, Promise<OwnershipLookup>>();
  readonly #formerNames = new Map<string, Promise<boolean>>();

  constructor(hub: Hub, target: Target) {
    this.#hub = hub;
    this.#target = target;
    this.#store = inventoryStore(target);
  }

  /** Whose the live object is. It stays ours if someone strips its mark, but not if another Bundle's mark replaces ours. */
  async readOwnership(key: string, metadata: Metadata, entry: Entry | undefined): Promise<Ownership> {
    const owner = parseOwner(metadata);
    if (!owner) {
      const isOurs = entry?.uid !== undefined && entry.uid === metadata.uid;
      return isOurs ? { is: 'ours', created: entry.created ?? false } : { is: 'foreign' };
    }
    const { created, namespace } = owner;
    if (isOwnedBy(this.#target.key, owner)) return { is: 'ours', created };
    if (await this.isOursUnderFormerName(owner)) return { is: 'released', created };
    const is = (await this.#owners.getOrInsertComputed(deliveryId(owner), () => this.#readOwner(owner)))(key);
    if (is !== 'taken') return { is, created };
    const own = this.#target.key;
    const isOutranked = own.namespace === ADMIN_NAMESPACE && namespace !== ADMIN_NAMESPACE;
    return { is, by: owner, isSameBundle: bundleId(owner) === bundleId(own), isOutranked };
  }

  /** Whether this Bundle left the mark before the cluster was renamed, or on the cluster that the object was restored from. */
  async isOursUnderFormerName(owner: Owner): Promise<boolean> {
    return bundleId(owner) === bundleId(this.#target.key) && this.#hasFormerName(owner);
  }

  /** Call after reading an object again. The owner's inventory must be read after the object, or it may be stale. */
  invalidateOwners(): void {
    this.#owners.clear();
  }

  async hasInventory(key: DeliveryKey): Promise<boolean> {
    return (await this.#store.read(key)) !== undefined;
  }

  /**
   * The entries of all other inventories, also of Bundles that have left the cluster and orphaned their objects. Throws
   * an ApplyError if one cannot be read, since it may list anything.
   */
  async entries(): Promise<Entry[]> {
    const { readable, unreadable } = await this.#inventories();
    if (unreadable.length > 0) {
      const secret = `${stateNamespaceOf(this.#target.cluster)}/${unreadable[0]}`;
      const message = `it may hold another Bundle's objects, and the inventory in the Secret ${secret} cannot be read`;
      throw new ApplyError(pending('InventoryUnreadable', message, { retry: true }));
    }
    // Under another cluster name, an object that was wanted but never owned is no reason to keep anything.
    return readable.flatMap(({ key, entries }) =>
      key.cluster === this.#target.key.cluster ? entries : entries.filter(({ state, uid }) => state !== 'held' || uid),
    );
  }

  /** Whether another Bundle may have a delete or a hand-over of the object under way. */
  async areDeleting(key: string): Promise<boolean> {
    return (await this.#inventories()).readable.some(({ deleting }) => deleting?.includes(key));
  }

  /** The Delivery that wants the object by now, if any. */
  async findNextOwner(key: string): Promise<NextOwner | undefined> {
    return (await this.#nextOwners()).get(key);
  }

  async #hasFormerName(owner: Owner): Promise<boolean> {
    if (owner.cluster === this.#target.key.cluster) return false;
    return this.#formerNames.getOrInsertComputed(deliveryId(owner), () =>
      isFormerName(this.#hub.client, this.#target, owner),
    );
  }

  /**
   * An owner stores its intent before it marks an object, so an inventory that is read after the mark lists the object.
   * A mark under a former name of the cluster counts for the Bundle's Delivery under the present name.
   */
  async #readOwner(marked: Owner): Promise<OwnershipLookup> {
    if (!isPathSegment(marked.bundle)) return () => 'foreign';
    const owner = (await this.#hasFormerName(marked)) ? { ...marked, cluster: this.#target.key.cluster } : marked;
    const [delivery, stored] = await Promise.all([
      this.#hub.client.get(deliveryAt(owner), { metadataOnly: true }),
      this.#store.read(owner),
    ]);
    if (!delivery && !(await this.#willGetDelivery(owner))) return () => 'foreign';
    if (!stored?.inventory) return () => 'taken';
    const wanted = new Set(stored.inventory.entries.filter(isWanted).map(keyOf));
    return (key) => (wanted.has(key) ? 'taken' : 'released');
  }

  /** place creates a deleted Delivery again as long as its Bundle targets the cluster. */
  async #willGetDelivery(owner: Owner): Promise<boolean> {
    if (owner.cluster !== this.#target.key.cluster) return false;
    const bundle = await this.#hub.client.get<Bundle>(bundleAt(owner));
    return bundle !== undefined && this.#deliversHere(bundle) && !bundle.spec.targets?.count;
  }

  readonly #inventories = once(async (): Promise<OtherInventories> => {
    const ownName = inventoryName('inventory', this.#target.key);
    const others = (await this.#store.readAll()).filter(({ metadata }) => metadata.name !== ownName);
    return {
      readable: others.flatMap(({ inventory }) => inventory ?? []),
      unreadable: others.flatMap(({ inventory, metadata }) => (inventory ? [] : metadata.name)),
    };
  });

  #deliversHere({ metadata, spec }: Bundle): boolean {
    const isActive = !metadata.deletionTimestamp && spec.mode !== 'Report';
    return isActive && isCandidate(metadata.namespace ?? '', spec.targets, this.#target.cluster);
  }

  /**
   * Who wants each object, by key. Only Bundles of our own namespace and the admin's count: a tenant could otherwise keep
   * alive what someone else means to delete. The hub is read before the inventories, so a Bundle whose pass runs in
   * between shows in one or the other.
   */
  readonly #nextOwners = once(async (): Promise<Map<string, NextOwner>> => {
    const { key: own } = this.#target;
    const namespaces = [...new Set([own.namespace, ADMIN_NAMESPACE])];
    const labelSelector = `${LABEL.cluster}=${own.cluster}`;
    const [bundles, deliveries] = await Promise.all([
      Promise.all(namespaces.map((namespace) => this.#hub.client.list<Bundle>({ ...BUNDLES, namespace }))),
      Promise.all(
        namespaces.map((namespace) => this.#hub.client.list<Delivery>({ ...DELIVERIES, namespace }, { labelSelector })),
      ),
    ]);
    const byBundle = new Map(
      deliveries
        .flat()
        .filter(hasCanonicalName)
        .map((delivery) => [bundleId(keyOfDelivery(delivery)), delivery]),
    );
    const others = bundles
      .flat()
      .filter((bundle) => this.#deliversHere(bundle) && bundleId(keyOfBundle(bundle)) !== bundleId(own));
    const upcoming = await pMap(
      others,
      (bundle) => this.#upcomingObjects(bundle, byBundle.get(bundleId(keyOfBundle(bundle)))),
      { concurrency: BUNDLES_AT_ONCE },
    );
    const active = new Set(others.map((bundle) => bundleId(keyOfBundle(bundle))));
    const { readable, unreadable } = await this.#inventories();
    // Where an inventory cannot be read, its Bundle's manifests say which prunes must wait.
    const unrecorded = await pMap(
      others.filter((bundle) => unreadable.includes(inventoryName('inventory', this.#keyHere(bundle)))),
      (bundle) => this.#wantedObjects(bundle),
      { concurrency: BUNDLES_AT_ONCE },
    );
    const recorded = readable
      .filter(({ key }) => key.cluster === own.cluster && active.has(bundleId(key)))
      .flatMap(({ key, entries }) =>
        entries.filter(isWanted).map((entry): [string, NextOwner] => [keyOf(entry), { key, hasEntry: true }]),
      );
    return new Map([...upcoming.flat(), ...unrecorded.flat(), ...recorded]);
  });

  /** What a Bundle wants that its inventory may not list yet, because its last change has not reached this cluster. */
  async #upcomingObjects(bundle: Bundle, delivery: Delivery | undefined): Promise<[string, NextOwner][]> {
    const isNotChosen = !delivery && isObserved(bundle) && bundle.spec.targets?.count !== undefined;
    if (isNotChosen || (await this.#isUpToDate(bundle, delivery).catch(unlessTransient(false)))) return [];
    return this.#wantedObjects(bundle);
  }

  #keyHere(bundle: Bundle): DeliveryKey {
    return { ...keyOfBundle(bundle), cluster: this.#target.key.cluster };
  }

  /** A Bundle that cannot be read or rendered cannot take an object either, and its own pass reports why. */
  async #wantedObjects(bundle: Bundle): Promise<[string, NextOwner][]> {
    try {
      const snapshot = await this.#wantedSnapshot(bundle);
      const key = this.#keyHere(bundle);
      const { manifests = [], hooks = [] } = snapshot ? await renderFor(this.#target, snapshot) : {};
      return [...manifests, ...hooks]
        .filter(({ policy }) => !policy.absent)
        .map((manifest) => [manifest.key, { key, hasEntry: false }]);
    } catch (error) {
      return unlessTransient([])(error);
    }
  }

  /** Whether the Delivery has had a pass at the Bundle's revision, and no source has changed since that revision. */
  async #isUpToDate(bundle: Bundle, delivery: Delivery | undefined): Promise<boolean> {
    const { status } = bundle;
    if (!delivery || !isTracked(delivery) || !isObserved(bundle) || delivery.spec.revision !== status?.revision)
      return false;
    const mutable = status.reads?.filter(({ name }) => !name?.startsWith(SOURCE_PREFIX)) ?? [];
    return (await Promise.all(mutable.map((read) => isCurrent(this.#hub.client, read)))).every(Boolean);
  }

  /** The pinned revision, or what the sources say now, or if those cannot be read or must be rendered, the latest revision. */
  async #wantedSnapshot(bundle: Bundle): Promise<Snapshot | undefined> {
    const key = keyOfBundle(bundle);
    const reading = bundle.spec.revision ? undefined : await this.#hub.sources.read(bundle);
    if (reading && 'snapshot' in reading && !reading.snapshot.settings.trees) return reading.snapshot;
    const { revisions } = await readHistory(this.#hub.client, key);
    const revision = revisions.findLast(({ number }) => number === (bundle.spec.revision ?? number));
    return revision && this.#hub.revisions.loadFor(this.#keyHere(bundle), revision);
  }
}
