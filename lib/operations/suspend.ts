import { commandFor } from '../api/commands.ts';
import type { BundleKey } from '../api/names.ts';
import type { BundleSpec } from '../api/types.ts';
import { listSome } from '../base/words.ts';
import type { KubeClient } from '../kube/client.ts';
import type { BundleEdit, BundlePatch } from './bundles.ts';
import { editBundle, readBundle, readDeliveries, readFleet } from './bundles.ts';

/** Suspends `clusters`, or without them the whole Bundle. Undefined if nothing would change. */
export function suspendPatch(spec: BundleSpec, clusters: readonly string[] | undefined): BundlePatch | undefined {
  if (!clusters) return spec.suspend ? undefined : { spec: { suspend: true } };
  const { suspendedClusters: before = [] } = spec;
  if (clusters.every((cluster) => before.includes(cluster))) return undefined;
  return { spec: { suspendedClusters: [...new Set([...before, ...clusters])].sort() } };
}

function stillSuspended({ suspendedClusters = [] }: BundleSpec, resumed: readonly string[] = []): string[] {
  return suspendedClusters.filter((cluster) => !resumed.includes(cluster));
}

/** Lifts the suspension of `clusters`, or without them that of the whole Bundle. Undefined if there is none. */
export function resumePatch(spec: BundleSpec, clusters: readonly string[] | undefined): BundlePatch | undefined {
  if (!clusters) return spec.suspend ? { spec: { suspend: null } } : undefined;
  const rest = stillSuspended(spec, clusters);
  return rest.length === stillSuspended(spec).length
    ? undefined
    : { spec: { suspendedClusters: rest.length > 0 ? rest : null } };
}

/** Refuses unknown names, because a mistyped one would leave the intended cluster unsuspended. */
async function requireKnownClusters(hub: KubeClient, key: BundleKey, clusters: readonly string[]): Promise<void> {
  const [, fleet = [], deliveries] = await Promise.all([
    readBundle(hub, key),
    readFleet(hub),
    readDeliveries(hub, key),
  ]);
  const known = new Set([...fleet.map(({ metadata }) => metadata.name), ...deliveries.map(({ spec }) => spec.cluster)]);
  const unknown = clusters.filter((cluster) => !known.has(cluster));
  if (unknown.length > 0) throw new Error(`no cluster named ${listSome(unknown)} is known`);
}

/** Stops a Bundle's writes to `clusters`, or without them to every cluster. */
export async function suspend(hub: KubeClient, key: BundleKey, clusters?: readonly string[]): Promise<BundleEdit> {
  if (clusters) await requireKnownClusters(hub, key, clusters);
  return editBundle(hub, key, ({ spec }) => suspendPatch(spec, clusters));
}

export interface ResumeResult extends BundleEdit {
  /** The suspensions that are still in force. */
  readonly warnings: readonly string[];
}

/** Undoes the `suspend` that was given the same `clusters`. */
export async function resume(hub: KubeClient, key: BundleKey, clusters?: readonly string[]): Promise<ResumeResult> {
  const edit = await editBundle(hub, key, ({ spec }) => resumePatch(spec, clusters));
  const rest = stillSuspended(edit.before.spec, clusters);
  const warnings: string[] = [];
  if (clusters && edit.before.spec.suspend)
    warnings.push(`the whole Bundle stays suspended until ${commandFor('resume', key)}`);
  if (rest.length > 0)
    warnings.push(`it stays suspended on ${listSome(rest)} until ${commandFor('resume', key, `--cluster ${rest[0]}`)}`);
  return { ...edit, warnings };
}
