import type { Lease } from '../../api/heartbeat.ts';
import { HEARTBEATS, parseHeartbeat } from '../../api/heartbeat.ts';
import { formatDuration, listSome } from '../../base/words.ts';
import type { KubeClient } from '../../kube/client.ts';
import { ignoreCodes, isKubeError } from '../../kube/errors.ts';

const REMEDY = 'start kubeferry run, or check the stack with kubeferry doctor';

/** Lists the watcher's Leases. Returns undefined for a tenant, who may not read them. */
export function readHeartbeats(hub: KubeClient): Promise<Lease[] | undefined> {
  return hub.list<Lease>(HEARTBEATS).catch(ignoreCodes(403));
}

export interface ShardHealth {
  readonly count: number;
  /** Set if some shard, or with `isTotal` every shard, has stopped renewing its Lease. */
  readonly silence?: { readonly cause: string; readonly isTotal: boolean };
}

/** Which watch shards are running. The shard count comes from the freshest Lease, since a retired shard's stays. */
export function shardHealth(leases: readonly Lease[], now: number): ShardHealth {
  const heartbeats = leases.flatMap((lease) => parseHeartbeat(lease) ?? []);
  const [freshest] = heartbeats.toSorted((a, b) => b.renewedAt - a.renewedAt);
  const count = freshest?.shards ?? 1;
  const isRunning = (shard: number): boolean => heartbeats.some((one) => one.shard === shard && now <= one.expiresAt);
  const silent = Array.from({ length: count }, (_, shard) => shard)
    .filter((shard) => !isRunning(shard))
    .map(String);
  if (silent.length === 0) return { count };
  const isTotal = silent.length === count;
  const since = freshest ? `been silent for ${formatDuration(now - freshest.renewedAt)}` : 'never sent a heartbeat';
  const cause = isTotal
    ? `nothing is running: the watcher has ${since}`
    : `the watcher is silent on shard ${listSome(silent)} of ${count}, so some clusters are not watched`;
  return { count, silence: { cause, isTotal } };
}

/** A warning with its remedy, if a watch shard has stopped. */
export function watcherWarning(leases: readonly Lease[] | undefined, now: number): string | undefined {
  const silence = leases && shardHealth(leases, now).silence;
  return silence && `${silence.cause}; ${silence.isTotal ? REMEDY : 'run kubeferry doctor'}`;
}

/** Reads the Leases for `watcherWarning`. An API error gives no warning, since this check is only advice. */
export async function readWatcherWarning(hub: KubeClient): Promise<string | undefined> {
  try {
    return watcherWarning(await readHeartbeats(hub), Date.now());
  } catch (error) {
    if (isKubeError(error)) return undefined;
    throw error;
  }
}
