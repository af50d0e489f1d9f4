import type { HealthCheck } from '../api/types.ts';
import { type CelFailure, evaluatePredicate } from '../cel/expression.ts';
import { isBuiltInGroup } from '../kube/built-in.ts';
import { groupKind, groupOf, type KubeObject, type TypeMeta } from '../kube/objects.ts';
import { BUILT_IN_RULES, WEBHOOK_CONFIGURATION, webhookConfiguration } from './built-in.ts';
import { customHealth } from './custom.ts';
import { isCurrentAnyway } from './operators.ts';
import { asMap, failed, HEALTHY, type Health, isStale, NOT_OBSERVED, type ObjectParts, progressing } from './status.ts';
import { podSelectorOf } from './workloads.ts';

export type { Health };

function checkFor({ apiVersion, kind }: TypeMeta, checks: readonly HealthCheck[]): HealthCheck | undefined {
  return checks.find((check) => check.kind === kind && (check.group ?? '') === groupOf(apiVersion));
}

function checkError(name: string, { cause, message }: CelFailure): Health {
  const state = cause === 'invalid' ? 'Failed' : 'Progressing';
  return { state, message: `health check "${name}": ${message}`, isUndecided: true };
}

function byCheck(object: KubeObject, { metadata, status }: ObjectParts, check: HealthCheck): Health {
  // A stale status would pass a rollout that has not begun, so wait, unless the check tests observedGeneration itself.
  const text = `${check.healthy} ${check.failed ?? ''}`;
  if (text.includes('status') && !text.includes('observedGeneration') && isStale(status, metadata)) return NOT_OBSERVED;
  if (check.failed !== undefined) {
    const failure = evaluatePredicate(check.failed, object);
    if (failure.ok && failure.value) return failed('health check "failed" is true');
    if (!failure.ok && failure.cause !== 'missing') return checkError('failed', failure);
  }
  const health = evaluatePredicate(check.healthy, object);
  if (!health.ok) return checkError('healthy', health);
  return health.value ? HEALTHY : progressing('health check "healthy" is false');
}

function judge(object: KubeObject, parts: ObjectParts, checks: readonly HealthCheck[], expectsStatus: boolean): Health {
  if (parts.metadata.deletionTimestamp) return progressing('it is being deleted');
  const check = checkFor(object, checks);
  if (check) return byCheck(object, parts, check);
  const kind = groupKind(object);
  if (WEBHOOK_CONFIGURATION.test(kind)) return webhookConfiguration(object);
  if (isBuiltInGroup(groupOf(object.apiVersion)) && !BUILT_IN_RULES.has(kind)) return HEALTHY;
  if (isStale(parts.status, parts.metadata) && !isCurrentAnyway(kind, parts)) return NOT_OBSERVED;
  const rule = BUILT_IN_RULES.get(kind);
  return rule ? rule(parts) : customHealth(kind, parts, expectsStatus);
}

/**
 * Assesses one object: by the Bundle's health check for its kind, else by a built-in rule, else by the general
 * rules. `expectsStatus` is true if the kind has a status subresource.
 */
export function healthOf(object: KubeObject, checks: readonly HealthCheck[] = [], expectsStatus = false): Health {
  const parts = {
    kind: object.kind,
    metadata: asMap(object.metadata),
    spec: asMap(object.spec),
    status: asMap(object.status),
  };
  const health = judge(object, parts, checks, expectsStatus);
  // Until its controller has seen this generation, a workload's pods are those of an earlier one.
  if (health.state === 'Healthy' || health === NOT_OBSERVED) return health;
  const selector = podSelectorOf(groupKind(object), parts.spec);
  return selector ? { ...health, selector } : health;
}
