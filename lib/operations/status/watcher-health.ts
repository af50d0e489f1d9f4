import { ADMIN_NAMESPACE, HEARTBEAT_PREFIX, HEARTBEAT_SECONDS } from '../../api/names.ts';
import { formatDuration, listSome } from '../../base/words.ts';
import type { KubeClient } from '../../kube/client.ts';
import { ignoring } from '../../kube/errors.ts';
import type { HasMetadata } from '../../kube/objects.ts';
import { type Collection, LEASES } from '../../kube/paths.ts';

const SHARDS_ANNOTATION = 'kubeferry.dev/shards';
const MOST_SHARDS = 240;
const REMEDY = 'start kubeferry run, or check the stack with kubeferry doctor';

export const HEARTBEATS: Collection = { ...LEASES, namespace: ADMIN_NAMESPACE };

export interface Lease extends HasMetadata {
  readonly spec?: { readonly renewTime?: string; readonly leaseDurationSeconds?: number };
}

/** Undefined for a tenant, who may not read them. */
export function readHeartbeats(hub: KubeClient): Promise<Lease[] | undefined> {
  return hub.list<Lease>(HEARTBEATS).catch(ignoring(403));
}

function renewedAt(lease: Lease | undefined): number {
  return Date.parse(lease?.spec?.renewTime ?? '') || 0;
}

export interface Shards {
  readonly count: number;
  /** Which of them have stopped, if any has. */
  readonly silence?: { readonly cause: string; readonly isTotal: boolean };
}

/** The freshest Lease has the shard count, since a retired shard's Lease stays. */
export function shardsOf(leases: readonly Lease[], now: number): Shards {
  const ours = leases.filter(({ metadata }) => metadata.name.startsWith(HEARTBEAT_PREFIX));
  const [freshest] = ours.toSorted((a, b) => renewedAt(b) - renewedAt(a));
  const count = Math.min(MOST_SHARDS, Number(freshest?.metadata.annotations?.[SHARDS_ANNOTATION]) || 1);
  const silent = Array.from({ length: count }, (_, shard) => String(shard)).filter((shard) => {
    const lease = ours.find(({ metadata }) => metadata.name === HEARTBEAT_PREFIX + shard);
    return now - renewedAt(lease) > (lease?.spec?.leaseDurationSeconds ?? 3 * HEARTBEAT_SECONDS) * 1000;
  });
  if (silent.length === 0) return { count };
  const isTotal = silent.length === count;
  const since = freshest ? `been silent for ${formatDuration(now - renewedAt(freshest))}` : 'never sent a heartbeat';
  const cause = isTotal
    ? `nothing is running: the watcher has ${since}`
    : `the watcher is silent on shard ${listSome(silent)} of ${count}, so some clusters are not watched`;
  return { count, silence: { cause, isTotal } };
}

/** Says so, with what to do, if a watch shard has stopped. */
export function silenceOf(leases: readonly Lease[] | undefined, now: number): string | undefined {
  const silence = leases && shardsOf(leases, now).silence;
  return silence && `${silence.cause}; ${silence.isTotal ? REMEDY : 'run kubeferry doctor'}`;
}
