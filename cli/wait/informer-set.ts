import type { KubeClient } from '../../lib/kube/client.ts';
import { Informer, type InformerOptions } from '../../lib/kube/informer.ts';
import type { HasMetadata } from '../../lib/kube/objects.ts';
import type { Collection } from '../../lib/kube/paths.ts';

type Selection<T> = Pick<InformerOptions<T, T>, 'labelSelector' | 'fieldSelector' | 'onChange'>;

/** Keeps collections of the hub current until the command ends, and wakes one waiter when any of them changes. */
export class Follower {
  readonly #hub: KubeClient;
  readonly #faults = new Map<Collection, unknown>();
  #hasNews = false;
  #wake: (() => void) | undefined;

  constructor(hub: KubeClient) {
    this.#hub = hub;
  }

  /** Why something that is followed may be out of date. */
  get fault(): unknown {
    return this.#faults.values().next().value;
  }

  follow<T extends HasMetadata>(of: Collection, selection: Selection<T> = {}): Informer<T, T> {
    return new Informer<T, T>(this.#hub, of, {
      ...selection,
      signal: new AbortController().signal,
      summarize: (object) => object,
      onChange: (...change) => {
        selection.onChange?.(...change);
        this.#notify();
      },
      onSync: () => {
        this.#faults.delete(of);
        this.#notify();
      },
      onError: (error) => {
        this.#faults.set(of, error);
        this.#notify();
      },
    });
  }

  /** Resolves once something has changed since the last call, or after `withinMs`. */
  async nextChange(withinMs: number): Promise<void> {
    if (!this.#hasNews) {
      const { promise, resolve } = Promise.withResolvers<void>();
      const timer = setTimeout(resolve, Math.max(0, withinMs));
      this.#wake = resolve;
      await promise;
      clearTimeout(timer);
    }
    this.#hasNews = false;
  }

  #notify(): void {
    this.#hasNews = true;
    this.#wake?.();
  }
}
