import { randomUUID } from 'node:crypto';
import { type Heartbeat, heartbeatAt, heartbeatLease, type Lease, parseHeartbeat } from '../../lib/api/heartbeat.ts';
import { ignoreCodes } from '../../lib/kube/errors.ts';
import { Informer } from '../../lib/kube/informer.ts';
import { type Location, nameSelector } from '../../lib/kube/paths.ts';
import type { WatchContext } from './context.ts';

/** Holds a shard's Lease on the hub, which shows that the shard is watched, and by which run. It is the only write at rest. */
export class ShardLease {
  readonly #context: WatchContext;
  readonly #at: Location;
  readonly #holder = randomUUID();
  readonly #startedAt: number;

  constructor(context: WatchContext) {
    this.#context = context;
    this.#at = heartbeatAt(context.shard);
    this.#startedAt = context.services.now();
  }

  async renew(): Promise<void> {
    const { services, shard, shards } = this.#context;
    const { client } = services.clusters.hub;
    const existing = await client.get<Lease>(this.#at);
    const heartbeat = { shard, shards, holder: this.#holder, startedAt: this.#startedAt, renewedAt: services.now() };
    const lease = heartbeatLease(heartbeat, existing);
    await client[existing ? 'update' : 'create'](this.#at, lease, { metadataOnly: true }).catch(ignoreCodes(409));
  }

  /** Calls `stop` when a later run takes the Lease. That run is watching by then, so no change is missed. */
  onSuccessor(stop: () => void): void {
    const { services, signal, silenceMs, onListenerError } = this.#context;
    new Informer<Lease, Heartbeat | undefined>(services.clusters.hub.client, this.#at, {
      signal,
      silenceMs,
      onListenerError,
      fieldSelector: nameSelector(this.#at.name),
      summarize: parseHeartbeat,
      onChange: (now) => {
        if (now && now.holder !== this.#holder && now.startedAt > this.#startedAt) stop();
      },
    });
  }
}
