import { deliveryAt } from '../../api/resources.ts';
import type { BundleDependency, Delivery, Dependency } from '../../api/types.ts';
import type { AwaitedObject } from '../../inventory/inventory.ts';
import type { Unmet } from '../../inventory/readiness.ts';
import { whyUnmet } from '../../inventory/readiness.ts';
import { keyOf, nameOf, type ObjectRef } from '../../kube/objects.ts';
import { ABSENT, type ObjectRequest } from '../../kube/observe.ts';
import { type Kinds, locationOf } from '../../render/kinds.ts';
import type { Rendered } from '../../render/render.ts';
import type { Settings } from '../../revisions/snapshot.ts';
import { dependencyStateOf } from '../../status/delivery.ts';
import { serverCause } from '../plan/errors.ts';
import type { Pass } from './pass.ts';

interface OnObject {
  readonly key: string;
  readonly ref: ObjectRef;
  readonly ready?: string;
}

/** Judges what the manifests of one pass depend on. */
export class DependencyChecker {
  readonly #settings: Settings;
  readonly #kinds: Kinds;
  readonly #objects = new Map<string, OnObject>();
  readonly #bundles = new Map<string, BundleDependency & { readonly unmet?: Unmet }>();
  readonly #bundleNames = new Set<string>();

  constructor(settings: Settings, kinds: Kinds, manifests: readonly Rendered[]) {
    this.#settings = settings;
    this.#kinds = kinds;
    for (const manifest of manifests) {
      for (const dependency of this.#of(manifest)) {
        const object = this.#resolve(dependency, manifest);
        if (object) this.#objects.set(`${object.key} ${object.ready}`, object);
        if (dependency.bundle) this.#bundleNames.add(dependency.bundle);
      }
    }
  }

  get bundles(): BundleDependency[] {
    return [...this.#bundleNames]
      .sort()
      .map((bundle) => ({ bundle, state: this.#bundles.get(bundle)?.state ?? 'Unknown' }));
  }

  get hasAny(): boolean {
    return this.#objects.size + this.#bundleNames.size > 0;
  }

  get awaitsKinds(): boolean {
    return this.#objects.values().some(({ ref }) => !this.#kinds.mapper.inAnyVersion(ref));
  }

  keysOf(manifest: Rendered): string[] {
    return this.#of(manifest).flatMap((dependency) => this.#resolve(dependency, manifest)?.key ?? []);
  }

  sought(): ObjectRequest[] {
    return [...this.#objects.values()].flatMap(({ key, ref }) => {
      const served = this.#kinds.mapper.inAnyVersion(ref);
      return served ? { key, at: locationOf(ref, served) } : [];
    });
  }

  async readBundles(pass: Pass): Promise<void> {
    const read = async (bundle: string): Promise<void> => {
      const delivery = await pass.hub.client.get<Delivery>(deliveryAt({ ...pass.key, bundle }));
      const state = dependencyStateOf(delivery);
      this.#bundles.set(bundle, {
        bundle,
        state,
        unmet: state === 'Met' ? undefined : await whyNotReady(pass, bundle, delivery),
      });
    };
    await Promise.all(this.#bundleNames.values().map(read));
  }

  unmetOf(pass: Pass, manifest: Rendered): Unmet[] {
    return this.#of(manifest).flatMap((dependency) => {
      const object = this.#resolve(dependency, manifest);
      return (object ? this.#judge(pass, object) : this.#bundles.get(dependency.bundle ?? '')?.unmet) ?? [];
    });
  }

  /** For the watcher, which wakes the Delivery when one of these verdicts changes. */
  awaited(pass: Pass): AwaitedObject[] {
    return [...this.#objects.values()].flatMap(({ key, ref, ready }) => {
      const served = this.#kinds.find(ref);
      const live = pass.live.get(key) ?? ABSENT;
      if (!served || live.state === 'unreadable') return [];
      const { apiVersion, plural, hasStatus } = served;
      const why = whyUnmet({ ready, hasStatus }, live.state === 'present' ? live.object : undefined, pass.healthChecks);
      return { ...ref, apiVersion, plural, ready, hasStatus, met: !why, isUncertain: why?.isUncertain };
    });
  }

  #of({ policy }: Rendered): readonly Dependency[] {
    return this.#settings.dependsOn ? [...this.#settings.dependsOn, ...policy.dependsOn] : policy.dependsOn;
  }

  /** A dependency that names no namespace is looked for beside the manifest. */
  #resolve({ object, ready }: Dependency, manifest: Rendered): OnObject | undefined {
    if (!object) return undefined;
    const beside = this.#settings.dependsOn?.some((own) => own.object === object)
      ? manifest.copyFor
      : manifest.ref.namespace;
    const namespace = object.namespace ?? beside ?? this.#settings.namespace ?? 'default';
    const ref = { ...object, namespace: this.#kinds.find(object)?.namespaced === false ? undefined : namespace };
    return { key: keyOf(ref), ref, ready };
  }

  #judge(pass: Pass, { key, ref, ready }: OnObject): Unmet | undefined {
    const waits = `it waits for ${nameOf(ref)}`;
    const live = pass.live.get(key) ?? ABSENT;
    const served = this.#kinds.find(ref);
    const own = pass.ledger.entries.get(key);
    if (pass.dryRun && pass.changes.get(key)?.after) return undefined;
    if (live.state === 'unreadable')
      return { message: `${waits}: ${serverCause(live.cause)}`, isUncertain: true, retry: true };
    if (!served)
      return {
        message: `${waits}: the cluster does not serve its kind`,
        isUncertain: this.#kinds.mapper.isStale(ref.apiVersion),
        retry: true,
      };
    if (live.state === 'absent' && own?.state === 'applied' && own.expires && !own.health) return undefined;
    const why = whyUnmet(
      { ready, hasStatus: served.hasStatus },
      live.state === 'present' ? live.object : undefined,
      pass.healthChecks,
    );
    return why && { ...why, message: `${waits}: ${why.message}` };
  }
}

/** The Bundles from `first` back to our own, if each waits for the next. */
async function cycleThrough(pass: Pass, first: Delivery): Promise<string[] | undefined> {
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
    // Its Delivery may just have been deleted or not yet restored, with its objects still in place.
    const isUncertain = await pass.neighbours.hasInventory({ ...pass.key, bundle });
    return { message: `it waits for Bundle ${bundle}, which is not delivered to this cluster`, isUncertain };
  }
  const cycle = await cycleThrough(pass, delivery);
  if (cycle)
    return {
      message: `Bundles depend on each other: ${[pass.key.bundle, ...cycle].join(' → ')}`,
      isCycle: true,
      isUncertain: true,
    };
  return { message: `it waits for Bundle ${bundle} to be Ready`, isUncertain: dependencyStateOf(delivery) !== 'Unmet' };
}
