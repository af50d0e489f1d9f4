import pMap from 'p-map';
import { ADMIN_NAMESPACE, bundleId, type DeliveryKey, deliveryId, LABEL, SOURCE_PREFIX } from '../../api/names.ts';
import { BUNDLES, DELIVERIES, deliveryAt, hasCanonicalName, keyOfBundle, keyOfDelivery } from '../../api/resources.ts';
import type { Bundle, Delivery } from '../../api/types.ts';
import { once } from '../../base/once.ts';
import { CorruptDataError } from '../../blobs/blobs.ts';
import { type Entry, type Inventory, isWanted } from '../../inventory/inventory.ts';
import { isOwnedBy, type Owner, parseOwner } from '../../inventory/marks.ts';
import { InventoryStore } from '../../inventory/store.ts';
import { keyOf, type Metadata } from '../../kube/objects.ts';
import { SourceError } from '../../manifests/manifest.ts';
import { isCandidate, stateNamespaceOf } from '../../placement/select.ts';
import { readHistory } from '../../revisions/history.ts';
import type { Snapshot } from '../../revisions/snapshot.ts';
import { isCurrent } from '../../sources/reads.ts';
import { isObserved, isTracked } from '../../status/delivery.ts';
import type { Ownership } from '../plan/decide.ts';
import { renderFor } from './render-for.ts';
import type { Hub, Target } from './target.ts';

const AT_ONCE = 8;

/** What an owner's inventory said of an object when it was read. */
type OwnershipLookup = (key: string) => Ownership['is'];

export interface NextOwner {
  readonly key: DeliveryKey;
  /** Its inventory has an entry for the object already. */
  readonly isWaiting: boolean;
}

/** What the other Bundles on the cluster have and want. Nothing is read until it is asked for. */
export class OtherBundles {
  readonly #hub: Hub;
  readonly #target: Target;
  readonly #store: InventoryStore;
  readonly #owners = new Map<string, Promise<OwnershipLookup>>();

  constructor(hub: Hub, target: Target) {
    this.#hub = hub;
    this.#target = target;
    this.#store = new InventoryStore(target.connection.client, stateNamespaceOf(target.cluster));
  }

  /** An object stays ours if someone strips its mark, but not if another Bundle's takes its place. */
  async ownershipOf(key: string, metadata: Metadata, entry: Entry | undefined): Promise<Ownership> {
    const mark = parseOwner(metadata);
    if (!mark)
      return entry?.uid && entry.uid === metadata.uid
        ? { is: 'ours', created: entry.created ?? false }
        : { is: 'foreign' };
    const { created } = mark;
    if (isOwnedBy(this.#target.key, mark)) return { is: 'ours', created };
    const standing = await (this.#owners.get(deliveryId(mark)) ?? this.#readStanding(mark));
    const is = standing(key);
    return is === 'taken' ? { is, by: mark, isTwin: bundleId(mark) === bundleId(this.#target.key) } : { is, created };
  }

  /** To be called when an object has been observed anew, since its owner's word must be newer than that. */
  forgetOwners(): void {
    this.#owners.clear();
  }

  async hasInventory(key: DeliveryKey): Promise<boolean> {
    return (await this.#store.read(key)) !== undefined;
  }

  /** Those of Bundles that have left the cluster too: their objects are still there. */
  async entries(): Promise<Entry[]> {
    return (await this.#inventories()).flatMap(({ entries }) => entries);
  }

  async areDisposingOf(key: string): Promise<boolean> {
    return (await this.#inventories()).some(({ deleting }) => deleting?.includes(key));
  }

  /** Rule 6: the Delivery that wants the object by now, if any. */
  async heirOf(key: string): Promise<NextOwner | undefined> {
    return (await this.#heirs()).get(key);
  }

  /** An owner records its intent before it marks an object, so a read made after we saw the mark settles it. */
  #readStanding(owner: Owner): Promise<OwnershipLookup> {
    const standing = this.#standingOf(owner);
    this.#owners.set(deliveryId(owner), standing);
    return standing;
  }

  async #standingOf(owner: Owner): Promise<OwnershipLookup> {
    const [delivery, stored] = await Promise.all([
      this.#hub.client.get(deliveryAt(owner), { metadataOnly: true }),
      this.#store.read(owner),
    ]);
    if (!delivery && !(await this.#stillTargetsUs(owner))) return () => 'foreign';
    if (!stored?.inventory) return () => 'taken';
    const wanted = new Map(stored.inventory.entries.map((entry) => [keyOf(entry), isWanted(entry)]));
    return (key) => (wanted.get(key) ? 'taken' : 'yielded');
  }

  /** A Delivery that was deleted comes back, so its Bundle has not let go. */
  async #stillTargetsUs(owner: Owner): Promise<boolean> {
    const bundle = await this.#hub.client.get<Bundle>({ ...BUNDLES, namespace: owner.namespace, name: owner.bundle });
    return (
      owner.cluster === this.#target.key.cluster &&
      bundle !== undefined &&
      this.#isBoundHere(bundle) &&
      !bundle.spec.targets?.count
    );
  }

  readonly #inventories = once(async (): Promise<Inventory[]> => {
    const all = await this.#store.readAll();
    return all.filter(({ key }) => deliveryId(key) !== deliveryId(this.#target.key));
  });

  /** A tenant may not inherit from others: it could keep alive what they mean to take away. */
  #mayInherit({ namespace }: { readonly namespace?: string }): boolean {
    return namespace === this.#target.key.namespace || namespace === ADMIN_NAMESPACE;
  }

  #isBoundHere({ metadata, spec }: Bundle): boolean {
    const { cluster } = this.#target;
    const isActive = !metadata.deletionTimestamp && spec.mode !== 'Report';
    return isActive && isCandidate(metadata.namespace ?? '', spec.targets, cluster);
  }

  /** The hub is read before the inventories, so a Bundle that settles in between is seen in one or the other. */
  readonly #heirs = once(async (): Promise<Map<string, NextOwner>> => {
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
      .filter((bundle) => this.#isBoundHere(bundle) && bundleId(keyOfBundle(bundle)) !== bundleId(own));
    const announced = await pMap(
      others,
      (bundle) => this.#announcedBy(bundle, byBundle.get(bundleId(keyOfBundle(bundle)))),
      { concurrency: AT_ONCE },
    );
    const present = new Set(others.map((bundle) => bundleId(keyOfBundle(bundle))));
    const recorded = (await this.#inventories())
      .filter(({ key }) => this.#mayInherit(key) && (key.cluster !== own.cluster || present.has(bundleId(key))))
      .flatMap(({ key, entries }) =>
        entries.filter(isWanted).map((entry): [string, NextOwner] => [keyOf(entry), { key, isWaiting: true }]),
      );
    return new Map([...announced.flat(), ...recorded]);
  });

  /** What a Bundle wants that its inventory may not show yet, because its last change has not reached this cluster. */
  async #announcedBy(bundle: Bundle, delivery: Delivery | undefined): Promise<[string, NextOwner][]> {
    const { status } = bundle;
    const isPassedOver = !delivery && isObserved(bundle) && bundle.spec.targets?.count !== undefined;
    const hasArrived =
      delivery && isTracked(delivery) && isObserved(bundle) && delivery.spec.revision === status?.revision;
    const mutable = status?.reads?.filter(({ name }) => !name?.startsWith(SOURCE_PREFIX)) ?? [];
    if (
      isPassedOver ||
      (hasArrived && (await Promise.all(mutable.map((read) => isCurrent(this.#hub.client, read)))).every(Boolean))
    )
      return [];
    try {
      const snapshot = await this.#wantedBy(bundle);
      const key = { ...keyOfBundle(bundle), cluster: this.#target.key.cluster };
      const { manifests = [] } = snapshot ? await renderFor(this.#target, snapshot) : {};
      return manifests
        .filter(({ policy }) => !policy.absent)
        .map((manifest) => [manifest.key, { key, isWaiting: false }]);
    } catch (error) {
      if (error instanceof SourceError || error instanceof CorruptDataError) return [];
      throw error;
    }
  }

  async #wantedBy(bundle: Bundle): Promise<Snapshot | undefined> {
    const key = keyOfBundle(bundle);
    const reading = bundle.spec.revision ? undefined : await this.#hub.sources.read(bundle);
    if (reading && 'snapshot' in reading) return reading.snapshot;
    const { revisions } = await readHistory(this.#hub.client, key);
    const revision = revisions.findLast(({ number }) => number === (bundle.spec.revision ?? number));
    return revision && this.#hub.revisions.load(key, revision);
  }
}
