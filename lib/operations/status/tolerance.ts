import { currentCondition, isConditionTrue } from '../../api/conditions.ts';
import { CONTROL_ANNOTATIONS } from '../../api/names.ts';
import type { Bundle, Delivery } from '../../api/types.ts';
import { listSome, pluralize } from '../../base/words.ts';
import { isDeparting } from '../../status/removal.ts';
import { awaitsRotation } from '../../status/rotation.ts';
import { hasMadeNoRevision, type WaitProgress } from './wait-condition.ts';

export const TOLERABLE = ['suspended', 'unreachable'] as const;
export type Tolerable = (typeof TOLERABLE)[number];

function absenceOf(delivery: Delivery): Tolerable | undefined {
  if (delivery.spec.suspend) return 'suspended';
  return currentCondition(delivery, 'Applied')?.reason === 'ClusterUnreachable' ? 'unreachable' : undefined;
}

/**
 * Met if every cluster but the tolerated ones has reached the goal, and at least one has. Undefined otherwise. The
 * Bundle's status must be about its generation.
 */
export function toleratedProgress(
  bundle: Bundle,
  deliveries: readonly Delivery[],
  until: 'applied' | 'ready',
  tolerated: readonly Tolerable[],
): WaitProgress | undefined {
  const { revision, clusters, rotation } = bundle.status ?? {};
  const present = deliveries.filter((one) => one.spec.bundleUid === bundle.metadata.uid && !isDeparting(one));
  const { away = [], others = [] } = Object.groupBy(present, (one) =>
    tolerated.some((absence) => absence === absenceOf(one)) ? 'away' : 'others',
  );
  const isThere = (delivery: Delivery): boolean =>
    delivery.spec.revision === revision &&
    delivery.spec.sync === bundle.metadata.annotations?.[CONTROL_ANNOTATIONS.sync] &&
    !awaitsRotation(delivery, rotation) &&
    isConditionTrue(delivery, until === 'ready' ? 'Ready' : 'Applied');
  const isComplete = present.length === clusters?.selected && others.length === clusters.applied;
  if (hasMadeNoRevision(bundle) || !isComplete || away.length === 0 || others.length === 0 || !others.every(isThere))
    return undefined;
  const without = listSome(away.map((one) => `${one.spec.cluster} (${absenceOf(one)})`).sort());
  return {
    is: 'met',
    message: `revision ${revision} is ${until} on ${pluralize(others.length, 'cluster')}, but not on ${without}`,
  };
}
