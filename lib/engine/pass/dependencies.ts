import { deliveryAt } from '../../api/resources.ts';
import type { BundleDependency, Delivery, Dependency } from '../../api/types.ts';
import type { AwaitedObject } from '../../inventory/inventory.ts';
import { type Unmet, whyUnmet } from '../../inventory/readiness.ts';
import { keyOf, nameOf, type ObjectRef } from '../../kube/objects.ts';
import { ABSENT, type ObjectRequest, wholeObject } from '../../kube/observe.ts';
import { type Kinds, locationOf } from '../../render/kinds.ts';
import type { Rendered } from '../../render/render.ts';
import type { RevisionSettings } from '../../revisions/snapshot.ts';
import { dependencyStateOf } from '../../status/delivery.ts';
import { serverCause } from '../plan/errors.ts';
import type { Pass } from './pass.ts';
import { predictsHealthy } from './predictions.ts';

interface ObjectDependency {
  readonly key: string;
  readonly ref: ObjectRef;
  /** The CEL expression that says when the object is ready, if its health does not. */
  readonly ready?: string;
}

/** Tells which of the `dependsOn` entries of a pass's manifests are met. */
export class DependencyChecker {
  readonly #settings: RevisionSettings;
  readonly #kinds: Kinds;
  readonly #objects = new Map<string, ObjectDependency>();
  readonly #bundles = new Map<string, BundleDependency & { readonly unmet?: Unmet }>();

  constructor(settings: RevisionSettings, kinds: Kinds, manifests: readonly Rendered[]) {
    this.#settings = settings;
    this.#kinds = kinds;
    for (const manifest of manifests) {
      for (const dependency of this.#declaredBy(manifest)) {
        const object = this.#resolve(dependency, manifest);
        if (object) this.#objects.set(`${object.key} ${object.ready}`, object);
        if (dependency.bundle) this.#bundles.set(dependency.bundle, { bundle: dependency.bundle, state: 'Unknown' });
      }
    }
  }

  get bundles(): BundleDependency[] {
    const states = [...this.#bundles.values()].map(({ bundle, state }) => ({ bundle, state }));
    return states.sort((a, b) => (a.bundle < b.bundle ? -1 : 1));
  }

  /** The keys of all objects that some manifest depends on. */
  get objectKeys(): Set<string> {
    return new Set(this.#objects.values().map(({ key }) => key));
  }

  /** Some dependency is of a kind that the cluster does not serve. */
  get awaitsKinds(): boolean {
    return this.#objects.values().some(({ ref }) => !this.#kinds.mapper.findAnyVersion(ref));
  }

  keysFor(manifest: Rendered): string[] {
    return this.#declaredBy(manifest).flatMap((dependency) => this.#resolve(dependency, manifest)?.key ?? []);
  }

  objectsToRead(): ObjectRequest[] {
    return [...this.#objects.values()].flatMap(({ key, ref }) => {
      const mapping = this.#kinds.mapper.findAnyVersion(ref);
      return mapping ? { key, at: locationOf(ref, mapping) } : [];
    });
  }

  /** Reads, from the hub, this cluster's Delivery of each Bundle that is depended on. */
  async readBundles(pass: Pass): Promise<void> {
    const read = async (bundle: string): Promise<void> => {
      const delivery = await pass.hub.client.get<Delivery>(deliveryAt({ ...pass.key, bundle }));
      const state = dependencyStateOf(delivery);
      const unmet = state === 'Met' ? undefined : await whyNotReady(pass, bundle, delivery);
      this.#bundles.set(bundle, { bundle, state, unmet });
    };
    await Promise.all([...this.#bundles.keys()].map(read));
  }

  unmetFor(pass: Pass, manifest: Rendered): Unmet[] {
    return this.#declaredBy(manifest).flatMap((dependency) => {
      const object = this.#resolve(dependency, manifest);
      return (object ? this.#check(pass, object) : this.#bundles.get(dependency.bundle ?? '')?.unmet) ?? [];
    });
  }

  /** The result for each object, to be stored in the inventory. The watcher asks for a pass when one of them changes. */
  awaitedObjects(pass: Pass): AwaitedObject[] {
    return [...this.#objects.values()].flatMap(({ key, ref, ready }) => {
      const mapping = this.#kinds.find(ref);
      const live = pass.live.get(key) ?? ABSENT;
      if (!mapping || live.state === 'unreadable') return [];
      const { apiVersion, plural, hasStatus } = mapping;
      const unmet = whyUnmet({ ready, hasStatus }, wholeObject(live), pass.healthChecks);
      return { ...ref, apiVersion, plural, ready, hasStatus, met: !unmet, isUncertain: unmet?.isUncertain };
    });
  }

  #declaredBy({ policy }: Rendered): readonly Dependency[] {
    return this.#settings.dependsOn ? [...this.#settings.dependsOn, ...policy.dependsOn] : policy.dependsOn;
  }

  /** Fills in the namespace of a dependency that names none: the manifest's own, or else the Bundle's target namespace. */
  #resolve({ object, ready }: Dependency, manifest: Rendered): ObjectDependency | undefined {
    if (!object) return undefined;
    const isBundleWide = this.#settings.dependsOn?.some((dependency) => dependency.object === object);
    const implied = isBundleWide ? manifest.copyFor : manifest.ref.namespace;
    const namespace = object.namespace ?? implied ?? this.#settings.namespace ?? 'default';
    const ref = { ...object, namespace: this.#kinds.find(object)?.namespaced === false ? undefined : namespace };
    return { key: keyOf(ref), ref, ready };
  }

  #check(pass: Pass, { key, ref, ready }: ObjectDependency): Unmet | undefined {
    const waits = `it waits for ${nameOf(ref)}`;
    const live = pass.live.get(key) ?? ABSENT;
    const mapping = this.#kinds.find(ref);
    const entry = pass.inventory.entries.get(key);
    if (predictsHealthy(pass, key)) return undefined;
    if (live.state === 'unreadable')
      return { message: `${waits}: ${serverCause(live.cause)}`, isUncertain: true, retry: true };
    if (!mapping) {
      const isUncertain = this.#kinds.mapper.isStale(ref.apiVersion);
      return { message: `${waits}: the cluster does not serve its kind`, isUncertain, retry: true };
    }
    const isFinishedJob =
      live.state === 'absent' && (entry?.state === 'applied' || entry?.hook) && entry.expires && !entry.health;
    if (isFinishedJob) return undefined;
    const unmet = whyUnmet({ ready, hasStatus: mapping.hasStatus }, wholeObject(live), pass.healthChecks);
    return unmet && { ...unmet, message: `${waits}: ${unmet.message}` };
  }
}

/** Follows unmet dependencies from `first`. Gives the Bundles on the way if they lead back to the pass's own Bundle. */
async function findCycle(pass: Pass, first: Delivery): Promise<string[] | undefined> {
  const visited = new Set([first.spec.bundle]);
  const paths = [{ delivery: first, path: [first.spec.bundle] }];
  for (const { delivery, path } of paths) {
    if (delivery.spec.bundle === pass.key.bundle) return path;
    for (const bundle of new Set(delivery.spec.needs).difference(visited)) {
      visited.add(bundle);
      const next = await pass.hub.client.get<Delivery>(deliveryAt({ ...pass.key, bundle }));
      if (next && dependencyStateOf(next) !== 'Met') paths.push({ delivery: next, path: [...path, bundle] });
    }
  }
  return undefined;
}

async function whyNotReady(pass: Pass, bundle: string, delivery: Delivery | undefined): Promise<Unmet> {
  if (!delivery) {
    // The Delivery may just have been deleted or not yet restored, with its objects still in place.
    const isUncertain = await pass.otherBundles.hasInventory({ ...pass.key, bundle });
    return { message: `it waits for Bundle ${bundle}, which is not delivered to this cluster`, isUncertain };
  }
  const cycle = await findCycle(pass, delivery);
  if (cycle) {
    const message = `Bundles depend on each other: ${[pass.key.bundle, ...cycle].join(' → ')}`;
    return { message, isCycle: true, isUncertain: true };
  }
  return { message: `it waits for Bundle ${bundle} to be Ready`, isUncertain: dependencyStateOf(delivery) !== 'Unmet' };
}
