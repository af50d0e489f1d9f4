import pMap from 'p-map';
import { LIMITS } from '../../lib/api/names.ts';
import { keyOfBundle } from '../../lib/api/resources.ts';
import type { Bundle, Delivery, DeliverySpec, TargetCluster } from '../../lib/api/types.ts';
import { hasCode, isPermanentError, messageOf } from '../../lib/kube/errors.ts';
import { type PlaceContext, WRITES_AT_ONCE } from './context.ts';
import { deleteDelivery, writeDelivery } from './deliveries.ts';
import { postponeForDependents, removalSpec } from './departure.ts';
import { isBeingTornDown } from './teardown.ts';

export interface Distribution {
  readonly bundle: Bundle;
  readonly fleet: readonly TargetCluster[];
  readonly selected: readonly TargetCluster[];
  readonly before: ReadonlyMap<string, Delivery>;
  /** For the selected clusters. Without a revision there are none, and their Deliveries stay as they are. */
  readonly specs: readonly DeliverySpec[];
  /** How many more Deliveries the hub may have. */
  readonly room: number;
  readonly stopAt: number;
  /** A conflict has lasted, and so counts as a refusal. */
  readonly isLastTry: boolean;
}

export interface Distributed {
  readonly deliveries: ReadonlyMap<string, Delivery>;
  /** Writes that the hub refused. */
  readonly refusals: readonly string[];
  /** Why some writes are left to the next pass. */
  readonly unfinished?: 'conflict' | 'outOfTime';
}

/** Writes the Deliveries that differ, and removes those of clusters that are no longer selected. */
export async function distribute({ hub, services }: PlaceContext, plan: Distribution): Promise<Distributed> {
  const { bundle, before, specs } = plan;
  const { namespace } = keyOfBundle(bundle);
  const clusters = new Map(plan.fleet.map((cluster) => [cluster.metadata.name, cluster]));
  const selected = new Set(plan.selected.map(({ metadata }) => metadata.name));
  const deselected = [...before].filter(([name]) => !selected.has(name));
  const removals = new Map(
    deselected.map(([name, delivery]) => [name, removalSpec(bundle, delivery, clusters.get(name))]),
  );
  const isTornDown = removals.values().some(Boolean) && (await isBeingTornDown(hub, namespace));
  // A prune that has begun is finished, whoever comes to depend on the Bundle meanwhile.
  const newPrunes = [...removals].flatMap(([name, order]) =>
    !isTornDown && order?.remove === 'Prune' && before.get(name)?.spec.remove !== 'Prune' ? order : [],
  );
  for (const [name, spec] of await postponeForDependents(hub, namespace, newPrunes, clusters))
    removals.set(name, { ...spec, report: before.get(name)?.spec.report });
  const fits = specs.filter(({ cluster }) => !before.has(cluster)).length <= Math.max(0, plan.room);

  const deliveries = new Map(before);
  const refusals = new Set(fits ? [] : [`the hub is at its limit of ${LIMITS.deliveries} Deliveries`]);
  let unfinished: Distributed['unfinished'];
  const write = (
    spec: DeliverySpec | undefined,
    existing: Delivery | undefined,
  ): Promise<Delivery | undefined> | undefined => {
    if (!spec) return existing && deleteDelivery(hub, existing);
    return existing || fits ? writeDelivery(hub, namespace, spec, existing) : undefined;
  };
  const onWriteError = (error: unknown): void => {
    if (hasCode(error, 409) && !plan.isLastTry) unfinished ??= 'conflict';
    else if (hasCode(error, 409) || isPermanentError(error))
      refusals.add(`the hub refused a Delivery: ${messageOf(error)}`);
    else throw error;
  };
  const applyChange = async ([cluster, spec]: readonly [string, DeliverySpec | undefined]): Promise<void> => {
    if (services.now() > plan.stopAt) {
      unfinished = 'outOfTime';
      return;
    }
    const written = await write(spec, before.get(cluster));
    if (written) deliveries.set(cluster, written);
    else deliveries.delete(cluster);
  };
  const changes = [
    ...specs.map((spec) => [spec.cluster, spec] as const),
    ...removals.entries().map(([name, removal]) => [name, isTornDown ? undefined : removal] as const),
  ];
  await pMap(changes, (change) => applyChange(change).catch(onWriteError), { concurrency: WRITES_AT_ONCE });
  return { deliveries, refusals: [...refusals].slice(0, 1), unfinished };
}
