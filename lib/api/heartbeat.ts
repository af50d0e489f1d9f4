// The format of a watch shard's heartbeat: one Lease per shard, which the watcher writes and the command line reads.

import type { HasMetadata, KubeObject } from '../kube/objects.ts';
import { type Collection, LEASES, type Location } from '../kube/paths.ts';
import { ADMIN_NAMESPACE, BUCKETS, HEARTBEAT_PREFIX, HEARTBEAT_SECONDS, SHARDS_ANNOTATION } from './names.ts';

const LEASE_SECONDS = 3 * HEARTBEAT_SECONDS;

export const HEARTBEATS: Collection = { ...LEASES, namespace: ADMIN_NAMESPACE };

export interface Lease extends HasMetadata {
  readonly spec?: {
    readonly holderIdentity?: string;
    readonly acquireTime?: string;
    readonly renewTime?: string;
    readonly leaseDurationSeconds?: number;
  };
}

/** What a shard's Lease says. Times are in epoch milliseconds, and 0 where the Lease has none. */
export interface Heartbeat {
  readonly shard: number;
  /** How many shards the writer was told there are. A shard has at least one bucket, so at most `BUCKETS`. */
  readonly shards: number;
  /** Identifies one run of the watcher. */
  readonly holder: string;
  readonly startedAt: number;
  readonly renewedAt: number;
  /** After this time the shard counts as silent. */
  readonly expiresAt: number;
}

export function heartbeatAt(shard: number): Location {
  return { ...HEARTBEATS, name: `${HEARTBEAT_PREFIX}${shard}` };
}

function microTime(time: number): string {
  return new Date(time).toISOString().replace('Z', '000Z');
}

/** The Lease to write. It keeps the metadata of `existing`, so that an update is conditional on its resourceVersion. */
export function heartbeatLease(heartbeat: Omit<Heartbeat, 'expiresAt'>, existing?: Lease): KubeObject {
  const { shard, shards, holder, startedAt, renewedAt } = heartbeat;
  return {
    apiVersion: LEASES.apiVersion,
    kind: 'Lease',
    metadata: {
      name: heartbeatAt(shard).name,
      ...existing?.metadata,
      annotations: { [SHARDS_ANNOTATION]: String(shards) },
    },
    spec: {
      holderIdentity: holder,
      acquireTime: microTime(startedAt),
      renewTime: microTime(renewedAt),
      leaseDurationSeconds: LEASE_SECONDS,
    },
  };
}

/** Undefined for a Lease that is not a shard's. */
export function parseHeartbeat({ metadata, spec = {} }: Lease): Heartbeat | undefined {
  const shard = Number.parseInt(metadata.name.slice(HEARTBEAT_PREFIX.length), 10);
  if (!(shard >= 0) || metadata.name !== heartbeatAt(shard).name) return undefined;
  const renewedAt = Date.parse(spec.renewTime ?? '') || 0;
  return {
    shard,
    shards: Math.min(BUCKETS, Number(metadata.annotations?.[SHARDS_ANNOTATION]) || 1),
    holder: spec.holderIdentity ?? '',
    startedAt: Date.parse(spec.acquireTime ?? '') || 0,
    renewedAt,
    expiresAt: renewedAt + (spec.leaseDurationSeconds ?? LEASE_SECONDS) * 1000,
  };
}
