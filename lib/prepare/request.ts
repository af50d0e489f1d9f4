// When a cluster needs another rendering. place and prepare share it, so that they agree.
import { CONTROL_ANNOTATIONS, REPLACED_ANNOTATION } from '../api/names.ts';
import type { Bundle, Delivery, DeliveryRendering, TargetCluster } from '../api/types.ts';
import { digestOf } from '../base/json.ts';
import type { Revision } from '../revisions/history.ts';
import type { RenderResult } from '../revisions/render-results.ts';
import { isObserved } from '../status/delivery.ts';
import type { TreePlan } from './plan.ts';

/** A cluster is not given what `lookup` read longer ago than this, such as before an approval. */
export const LOOKUPS_LAST_MS = 60_000;

/** A digest against which nobody who cannot read the Bundle's Secrets can guess a password. */
export function salted(salt: string | undefined, value: unknown): string {
  return digestOf([salt, value]).slice(0, 20);
}

export interface PlanSummary {
  /** The `inputs` of each plan. */
  readonly inputs: readonly string[];
  readonly looksUp: boolean;
}

export function summarize(plans: readonly TreePlan[]): PlanSummary {
  return { inputs: plans.map(({ inputs }) => inputs), looksUp: plans.some(({ traits }) => traits?.lookup) };
}

/** Tells apart the clusters that one name has stood for. Undefined for the first. */
export function replacementOf({ metadata }: TargetCluster): string | undefined {
  const at = metadata.annotations?.[REPLACED_ANNOTATION];
  return at && digestOf(at).slice(0, 8);
}

/** Whether it was made for a cluster that `join --replace` has replaced, and so may hold that cluster's secrets. */
export function isOfReplacedCluster(rendering: DeliveryRendering | undefined, cluster: TargetCluster): boolean {
  return rendering !== undefined && rendering.request.split('-')[1] !== replacementOf(cluster);
}

/** Changes with the inputs, at `sync` and at `join --replace`. For a chart that uses `lookup`, also at a rollback to the revision and with the mode. */
export function requestOf(
  { metadata, spec }: Bundle,
  revision: Revision,
  { inputs, looksUp }: PlanSummary,
  cluster: TargetCluster,
): string {
  const rolledBackAt = spec.rollbacks?.findLast(({ to }) => to === revision.number)?.at;
  const occasions = looksUp ? [rolledBackAt, spec.mode === 'Report'] : [];
  const asked = salted(revision.salt, [
    revision.digest,
    inputs,
    metadata.annotations?.[CONTROL_ANNOTATIONS.sync],
    occasions,
  ]);
  return [asked, replacementOf(cluster)].filter(Boolean).join('-');
}

/** Changes as the Delivery's revision is written to the cluster, and so with what `lookup` can find there. */
export function deliveryProgress(delivery: Delivery | undefined): string | undefined {
  if (!delivery || delivery.spec.report) return undefined;
  const { spec, status } = delivery;
  if (status?.appliedRevision === spec.revision) return `${spec.revision}`;
  return [spec.revision, isObserved(delivery), status?.pending?.length, status?.failures?.length].join();
}

/** Whether the lookups were made too long ago, or before the Delivery's last writes. */
export function hasOldLookups(
  { lookedUp, at, progress }: RenderResult,
  delivery: Delivery | undefined,
  now: number,
  lastMs = LOOKUPS_LAST_MS,
): boolean {
  return lookedUp === true && (now - Date.parse(at) > lastMs || progress !== deliveryProgress(delivery));
}
