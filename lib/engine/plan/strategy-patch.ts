import { valueAt } from '../../base/pointers.ts';
import type { ApiError } from '../../kube/errors.ts';
import { groupKind, type KubeObject } from '../../kube/objects.ts';

/** The field under `spec` that holds each kind's update strategy. */
const STRATEGY_FIELDS: Readonly<Record<string, string>> = {
  'Deployment.apps': 'strategy',
  'StatefulSet.apps': 'updateStrategy',
};

/**
 * The merge patch that lets a refused change of update strategy through with no delete. The API server defaulted
 * `rollingUpdate` for the old strategy and forbids it for the new one, and an apply cannot remove a defaulted field.
 */
export function strategyPatch(body: KubeObject, error: ApiError): Record<string, unknown> | undefined {
  const strategy = STRATEGY_FIELDS[groupKind(body)];
  if (!strategy || !error.details.causes?.every(({ field }) => field === `spec.${strategy}.rollingUpdate`))
    return undefined;
  const type = valueAt(body, `/spec/${strategy}/type`);
  return type ? { spec: { [strategy]: { type, rollingUpdate: null } } } : undefined;
}
