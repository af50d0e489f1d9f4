import { randomUUID } from 'node:crypto';
import { ADMIN_NAMESPACE, HEARTBEAT_PREFIX, HEARTBEAT_SECONDS } from '../../lib/api/names.ts';
import { ignoring } from '../../lib/kube/errors.ts';
import { Informer } from '../../lib/kube/informer.ts';
import type { KubeObject } from '../../lib/kube/objects.ts';
import { byName, LEASES, type Location } from '../../lib/kube/paths.ts';
import type { Watching } from './context.ts';

interface Lease extends KubeObject {
  readonly spec: {
    readonly holderIdentity?: string;
    readonly acquireTime?: string;
    readonly renewTime?: string;
    readonly leaseDurationSeconds?: number;
  };
}

function microTime(time: number): string {
  return new Date(time).toISOString().replace('Z', '000Z');
}

/** A shard's Lease on the hub: the one write at rest. It shows that the shard is watched, and by which run. */
export class Heartbeat {
  readonly #watching: Watching;
  readonly #at: Location;
  readonly #holder = randomUUID();
  readonly #startedAt: number;

  constructor(watching: Watching) {
    this.#watching = watching;
    this.#at = { ...LEASES, namespace: ADMIN_NAMESPACE, name: `${HEARTBEAT_PREFIX}${watching.shard}` };
    this.#startedAt = watching.deps.now();
  }

  async beat(): Promise<void> {
    const { deps, shards } = this.#watching;
    const { client } = deps.clusters.hub;
    const before = await client.get<Lease>(this.#at);
    const spec = {
      holderIdentity: this.#holder,
      acquireTime: microTime(this.#startedAt),
      renewTime: microTime(deps.now()),
      leaseDurationSeconds: 3 * HEARTBEAT_SECONDS,
    };
    const metadata = {
      name: this.#at.name,
      ...before?.metadata,
      annotations: { 'kubeferry.dev/shards': String(shards) },
    };
    const lease = { apiVersion: LEASES.apiVersion, kind: 'Lease', metadata, spec };
    await client[before ? 'update' : 'create'](this.#at, lease, { metadataOnly: true }).catch(ignoring(409));
  }

  /** A run takes the Lease once it is watching, which is when the one before it may stop. */
  onSuccessor(stop: () => void): void {
    const { deps, signal, silenceMs } = this.#watching;
    new Informer<Lease, Lease['spec']>(deps.clusters.hub.client, this.#at, {
      signal,
      silenceMs,
      fieldSelector: byName(this.#at.name),
      summarize: ({ spec }) => spec,
      onChange: (now) => {
        if (now && now.holderIdentity !== this.#holder && Date.parse(now.acquireTime ?? '') > this.#startedAt) stop();
      },
    });
  }
}
