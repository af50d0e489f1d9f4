import { toJson } from '../base/json.ts';
import { summarizeEvent, summarizePod } from '../health/pod-causes.ts';
import type { Inventory } from '../inventory/inventory.ts';
import {
  type ListRequest,
  podCausesIn,
  unhealthyWorkloads,
  type WorkloadGroup,
} from '../inventory/unhealthy-workloads.ts';
import { hasCode, isKubeError } from '../kube/errors.ts';
import { type KubeObject, keyOf } from '../kube/objects.ts';
import type { ChangeSet } from './change-set.ts';
import type { DesiredState, Pass } from './pass/pass.ts';

/** A cause is not worth holding a status back for longer. */
const DEADLINE_MS = 3000;

/** A list that the tenant may not read counts as empty. */
async function listAsTenant<T>(
  pass: Pass,
  { of, ...selectors }: ListRequest,
  summarize: (object: KubeObject) => T,
): Promise<T[]> {
  const options = { ...selectors, pageSize: 500, signal: AbortSignal.timeout(DEADLINE_MS) };
  const summaries: T[] = [];
  try {
    for await (const { items } of pass.tenantClient.pages(of, options)) summaries.push(...items.map(summarize));
  } catch (error) {
    if (!hasCode(error, 403)) throw error;
  }
  return summaries;
}

/** Undefined if the lists failed. The watcher then asks for another pass at its next sweep. */
async function readCauses(pass: Pass, group: WorkloadGroup): Promise<[string, string][] | undefined> {
  try {
    const [pods, events] = await Promise.all([
      listAsTenant(pass, group.pods, summarizePod),
      listAsTenant(pass, group.events, summarizeEvent),
    ]);
    return podCausesIn(group, pods, events);
  } catch (error) {
    if (isKubeError(error) || error instanceof DOMException) return undefined;
    throw error;
  }
}

function healthJson({ entries }: Inventory): string {
  return toJson(entries.flatMap((entry) => (entry.health ? [[keyOf(entry), entry.health]] : [])));
}

/**
 * Adds its pods' cause to the message of each unhealthy workload. A pass that delivers something, or that only follows
 * a rollout's progress, lists no pods: it keeps the stored causes, and the watcher asks for a pass if they are wrong.
 */
export async function explainUnhealthy(pass: Pass, desired: DesiredState, changeSet: ChangeSet): Promise<ChangeSet> {
  const before = desired.stored?.inventory;
  const groups = pass.dryRun ? [] : unhealthyWorkloads(changeSet.inventory);
  if (!before || groups.length === 0) return changeSet;
  const isDelivering = desired.isNew || pass.changes.size > 0 || pass.now() >= pass.stopAt;
  const reads =
    !isDelivering && (before.podCauses !== undefined || healthJson(before) === healthJson(changeSet.inventory));
  const stored = Object.entries(before.podCauses ?? {}).filter(([key]) => !pass.changes.has(key));
  const found = await Promise.all(
    groups.map(
      async (group) =>
        (reads ? await readCauses(pass, group) : undefined) ?? stored.filter(([key]) => group.workloads.has(key)),
    ),
  );
  const causes = new Map(found.flat());
  if (causes.size === 0) return changeSet;
  const unhealthy = new Map(changeSet.unhealthy);
  for (const [key, health] of unhealthy) {
    if (causes.has(key) && health.state !== 'Healthy')
      unhealthy.set(key, { ...health, message: `${health.message}; ${causes.get(key)}` });
  }
  return { ...changeSet, unhealthy, inventory: { ...changeSet.inventory, podCauses: Object.fromEntries(causes) } };
}
