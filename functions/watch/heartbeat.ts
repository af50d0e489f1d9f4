import { randomUUID } from 'node:crypto';
import { type Heartbeat, heartbeatAt, heartbeatLease, type Lease, parseHeartbeat } from '../../lib/api/heartbeat.ts';
import { ignoring } from '../../lib/kube/errors.ts';
import { Informer } from '../../lib/kube/informer.ts';
import { byName, type Location } from '../../lib/kube/paths.ts';
import type { Watching } from './context.ts';

/** Holds a shard's Lease on the hub, which shows that the shard is watched, and by which run. It is the only write at rest. */
export class ShardLease {
  readonly #watching: Watching;
  readonly #at: Location;
  readonly #holder = randomUUID();
  readonly #startedAt: number;

  constructor(watching: Watching) {
    this.#watching = watching;
    this.#at = heartbeatAt(watching.shard);
    this.#startedAt = watching.deps.now();
  }

  async renew(): Promise<void> {
    const { deps, shard, shards } = this.#watching;
    const { client } = deps.clusters.hub;
    const existing = await client.get<Lease>(this.#at);
    const heartbeat = { shard, shards, holder: this.#holder, startedAt: this.#startedAt, renewedAt: deps.now() };
    const lease = heartbeatLease(heartbeat, existing);
    await client[existing ? 'update' : 'create'](this.#at, lease, { metadataOnly: true }).catch(ignoring(409));
  }

  /** Calls `stop` when a later run takes the Lease. That run is watching by then, so no change is missed. */
  onSuccessor(stop: () => void): void {
    const { deps, signal, silenceMs } = this.#watching;
    new Informer<Lease, Heartbeat | undefined>(deps.clusters.hub.client, this.#at, {
      signal,
      silenceMs,
      fieldSelector: byName(this.#at.name),
      summarize: parseHeartbeat,
      onChange: (now) => {
        if (now && now.holder !== this.#holder && now.startedAt > this.#startedAt) stop();
      },
    });
  }
}
