import { LABEL } from '../../lib/api/names.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { Informer } from '../../lib/kube/informer.ts';
import type { HasMetadata } from '../../lib/kube/objects.ts';
import { type Collection, nameSelector } from '../../lib/kube/paths.ts';
import type { InformerContext } from './context.ts';

/** A watch outlives its last user by this long, since a Bundle that has just dropped a kind often takes it up again. */
const LINGER_MS = 60_000;

export interface WatchSpec extends Collection {
  readonly name?: string;
  /** Only objects that are labelled as delivered to this cluster. */
  readonly cluster?: string;
}

export interface WatchSetHandlers<V> {
  readonly summarize: (object: HasMetadata, spec: WatchSpec) => V;
  readonly onChange: (spec: WatchSpec, users: ReadonlySet<string>, now: V | undefined, before: V | undefined) => void;
  readonly onSync: (users: ReadonlySet<string>) => void;
  readonly onError: (spec: WatchSpec, users: ReadonlySet<string>, error: unknown) => void;
}

interface SharedWatch<V> {
  readonly informer: Informer<HasMetadata, V>;
  readonly users: Set<string>;
  readonly stop: AbortController;
  idleSince?: number;
}

export function specId({ apiVersion, plural, namespace = '', name = '', cluster = '' }: WatchSpec): string {
  return `${apiVersion}/${plural}/${namespace}/${name}/${cluster}`;
}

/** Shared metadata informers on one API server. Each runs for as long as it has a user: a Bundle, a Delivery or a cluster. */
export class WatchSet<V> {
  readonly #client: KubeClient;
  readonly #context: InformerContext;
  readonly #handlers: WatchSetHandlers<V>;
  readonly #watches = new Map<string, SharedWatch<V>>();
  readonly #wanted = new Map<string, ReadonlySet<string>>();

  constructor(client: KubeClient, context: InformerContext, handlers: WatchSetHandlers<V>) {
    this.#client = client;
    this.#context = context;
    this.#handlers = handlers;
  }

  /** Sets the watches that `user` needs, in place of those that it needed before, and starts any that are new. */
  setWatches(user: string, specs: readonly WatchSpec[]): void {
    const byId = new Map(specs.map((spec) => [specId(spec), spec]));
    for (const id of this.#wanted.get(user)?.difference(byId) ?? []) this.#watches.get(id)?.users.delete(user);
    for (const [id, spec] of byId) (this.#watches.get(id) ?? this.#start(id, spec)).users.add(user);
    if (byId.size > 0) this.#wanted.set(user, new Set(byId.keys()));
    else this.#wanted.delete(user);
  }

  /** Undefined until the informer's first list has come. */
  informer(spec: WatchSpec): Informer<HasMetadata, V> | undefined {
    const informer = this.#watches.get(specId(spec))?.informer;
    return informer?.hasListed ? informer : undefined;
  }

  stopIdle(now: number): void {
    for (const [id, watch] of this.#watches) {
      watch.idleSince = watch.users.size > 0 ? undefined : (watch.idleSince ?? now);
      if (now - (watch.idleSince ?? now) < LINGER_MS) continue;
      watch.stop.abort();
      this.#watches.delete(id);
    }
  }

  #start(id: string, spec: WatchSpec): SharedWatch<V> {
    const { summarize, onChange, onSync, onError } = this.#handlers;
    const users = new Set<string>();
    const stop = new AbortController();
    const informer = new Informer<HasMetadata, V>(this.#client, spec, {
      signal: AbortSignal.any([this.#context.signal, stop.signal]),
      silenceMs: this.#context.silenceMs,
      onListenerError: this.#context.onListenerError,
      metadataOnly: true,
      labelSelector: spec.cluster && `${LABEL.cluster}=${spec.cluster}`,
      // Older etcd would read every object of the kind to find ours. The watch makes up for any lag.
      cached: spec.cluster !== undefined,
      fieldSelector: spec.name && nameSelector(spec.name),
      summarize: (object) => summarize(object, spec),
      onChange: (now, before) => onChange(spec, users, now, before),
      onSync: () => onSync(users),
      onError: (error) => onError(spec, users, error),
    });
    const watch = { informer, users, stop };
    this.#watches.set(id, watch);
    return watch;
  }
}
