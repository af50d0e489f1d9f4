import { type DeliveryKey, deliveryId } from '../../lib/api/names.ts';
import { digestOf, toJson } from '../../lib/base/json.ts';
import { summarizeEvent, summarizePod } from '../../lib/health/pod-causes.ts';
import type { Inventory } from '../../lib/inventory/inventory.ts';
import { type ListRequest, podCausesIn, unhealthyWorkloads } from '../../lib/inventory/unhealthy-workloads.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { hasCode } from '../../lib/kube/errors.ts';
import { Informer } from '../../lib/kube/informer.ts';
import type { KubeObject } from '../../lib/kube/objects.ts';
import { pause, type WatchContext } from './context.ts';

/** Every rollout is unhealthy for a moment, and one that ends within this time costs no request. */
const START_AFTER_MS = 2000;

/** A list that is kept current for the Deliveries in `users`. */
interface SharedList<V> {
  readonly users: Map<string, DeliveryKey>;
  readonly stop: AbortController;
  informer?: Pick<Informer<KubeObject, V>, 'hasListed' | 'values'>;
  /** The tenant may not list or may not watch. The informer has stopped, and the next sweep tries again. */
  isRefused?: boolean;
}

/**
 * Watches the pods and warning Events of a cluster's unhealthy workloads, since a pod's fault often leaves its
 * workload's status as it is. It reads as the tenant, as a pass does, so that both find the same causes.
 */
export class PodWatch {
  readonly #context: WatchContext;
  readonly #onChange: (key: DeliveryKey) => void;
  readonly #lists = new Map<string, SharedList<unknown>>();

  constructor(context: WatchContext, onChange: (key: DeliveryKey) => void) {
    this.#context = context;
    this.#onChange = onChange;
  }

  /** Watches what the inventory needs. Gives a digest of the causes if they are known and differ from the stored ones. */
  changedCauses(inventory: Inventory, client: KubeClient, user: string | undefined): string | undefined {
    const { key, podCauses = {} } = inventory;
    const needed = new Set<string>();
    const values = <V>(request: ListRequest, summarize: (object: KubeObject) => V): V[] | undefined => {
      const id = toJson([user, request]);
      needed.add(id);
      const list =
        (this.#lists.get(id) as SharedList<V> | undefined) ??
        this.#start(id, user ? client.as(user) : client, request, summarize);
      list.users.set(deliveryId(key), key);
      return list.isRefused || list.informer?.hasListed ? list.informer?.values() : undefined;
    };
    const found = unhealthyWorkloads(inventory).map((group) => {
      const [pods, events] = [values(group.pods, summarizePod), values(group.events, summarizeEvent)];
      return pods && events && podCausesIn(group, pods, events);
    });
    this.release(key, needed);
    if (found.includes(undefined)) return undefined;
    const causes = Object.fromEntries(found.flatMap((group) => group ?? []));
    return toJson(causes) === toJson(podCauses) ? undefined : `pods ${digestOf(causes)}`;
  }

  /** Ends the Delivery's use of every list but those in `kept`. */
  release(key: DeliveryKey, kept?: ReadonlySet<string>): void {
    for (const [id, { users, stop }] of this.#lists) {
      if (!kept?.has(id)) users.delete(deliveryId(key));
      if (users.size > 0) continue;
      stop.abort();
      this.#lists.delete(id);
    }
  }

  retryRefused(): void {
    for (const [id, { isRefused }] of this.#lists) if (isRefused) this.#lists.delete(id);
  }

  #start<V>(
    id: string,
    client: KubeClient,
    { of, ...selectors }: ListRequest,
    summarize: (object: KubeObject) => V,
  ): SharedList<V> {
    const list: SharedList<V> = { users: new Map(), stop: new AbortController() };
    const signal = AbortSignal.any([this.#context.signal, list.stop.signal]);
    const notify = (): void => list.users.forEach((key) => void this.#onChange(key));
    void pause(START_AFTER_MS, signal).then((isStillNeeded) => {
      if (!isStillNeeded) return;
      list.informer = new Informer(client, of, {
        ...selectors,
        signal,
        summarize,
        silenceMs: this.#context.silenceMs,
        onSync: notify,
        onChange: (now, before) => toJson([now]) !== toJson([before]) && notify(),
        onError: (error) => {
          if (!hasCode(error, 403)) return;
          list.isRefused = true;
          list.stop.abort();
          notify();
        },
      });
    });
    this.#lists.set(id, list);
    return list;
  }
}
