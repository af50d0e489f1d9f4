import type { KubeClient } from '../../lib/kube/client.ts';
import { Informer, type InformerOptions } from '../../lib/kube/informer.ts';
import type { HasMetadata } from '../../lib/kube/objects.ts';
import type { Collection } from '../../lib/kube/paths.ts';

type WatchFilter<T> = Pick<InformerOptions<T, T>, 'labelSelector' | 'fieldSelector' | 'onChange'>;

/** Informers on the hub that run until the command ends, and that wake one waiter when any of them changes. */
export class InformerSet {
  readonly #hub: KubeClient;
  readonly #errors = new Map<Collection, unknown>();
  #hasChanged = false;
  #wake: (() => void) | undefined;

  constructor(hub: KubeClient) {
    this.#hub = hub;
  }

  /** The error of a watch that is failing, whose cache may therefore be stale. */
  get error(): unknown {
    return this.#errors.values().next().value;
  }

  watch<T extends HasMetadata>(collection: Collection, filter: WatchFilter<T> = {}): Informer<T, T> {
    return new Informer<T, T>(this.#hub, collection, {
      ...filter,
      signal: new AbortController().signal,
      summarize: (object) => object,
      onChange: (...change) => {
        filter.onChange?.(...change);
        this.#notify();
      },
      onSync: () => {
        this.#errors.delete(collection);
        this.#notify();
      },
      onError: (error) => {
        this.#errors.set(collection, error);
        this.#notify();
      },
    });
  }

  /** Resolves once something has changed since the last call, or after `withinMs`. */
  async nextChange(withinMs: number): Promise<void> {
    if (!this.#hasChanged) {
      const { promise, resolve } = Promise.withResolvers<void>();
      const timer = setTimeout(resolve, Math.max(0, withinMs));
      this.#wake = resolve;
      await promise;
      clearTimeout(timer);
    }
    this.#hasChanged = false;
  }

  #notify(): void {
    this.#hasChanged = true;
    this.#wake?.();
  }
}
