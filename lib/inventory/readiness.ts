import type { HealthCheck } from '../api/types.ts';
import { evaluatePredicate } from '../cel/expression.ts';
import { healthOf } from '../health/health.ts';
import type { KubeObject } from '../kube/objects.ts';
import type { AwaitedObject } from './inventory.ts';

/** Undefined when the dependency is met. An expression that fails may be a typo, so its result is uncertain. */
export function whyUnmet(
  awaited: Pick<AwaitedObject, 'ready' | 'hasStatus'>,
  live: KubeObject | undefined,
  checks: readonly HealthCheck[] | undefined,
): Unmet | undefined {
  if (!live) return { message: 'it does not exist' };
  if (!awaited.ready) {
    const health = healthOf(live, checks, awaited.hasStatus);
    return health.state === 'Healthy' ? undefined : { message: health.message, isUncertain: health.isUndecided };
  }
  const result = evaluatePredicate(awaited.ready, live);
  if (result.ok) return result.value ? undefined : { message: `${awaited.ready} is false` };
  return { message: `${awaited.ready} cannot be judged yet: ${result.message}`, isUncertain: true };
}

/** Why a dependency is not met. */
export interface Unmet {
  readonly message: string;
  /** The dependency is changing or cannot be read, so nothing is withdrawn for it. */
  readonly isUncertain?: boolean;
  readonly retry?: boolean;
  readonly isCycle?: boolean;
}
