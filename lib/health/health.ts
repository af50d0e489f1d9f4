import type { HealthCheck } from '../api/types.ts';
import { type Failure, testObject } from '../cel/expression.ts';
import { isBuiltInGroup } from '../kube/built-in.ts';
import { groupKind, groupOf, type KubeObject, type TypeMeta } from '../kube/objects.ts';
import { BUILT_IN } from './built-in.ts';
import { customHealth, specialRule } from './custom.ts';
import { failed, fieldsOf, HEALTHY, type Health, isStale, progressing, type Subject, UNSEEN } from './status.ts';

export type { Health };

function checkFor({ apiVersion, kind }: TypeMeta, checks: readonly HealthCheck[]): HealthCheck | undefined {
  return checks.find((check) => check.kind === kind && (check.group ?? '') === groupOf(apiVersion));
}

function undecided(name: string, { cause, message }: Failure): Health {
  const state = cause === 'invalid' ? 'Failed' : 'Progressing';
  return { state, message: `health check "${name}": ${message}`, isUndecided: true };
}

function byCheck(object: KubeObject, { metadata, status }: Subject, check: HealthCheck): Health {
  // A check that reads an old status would pass a rollout that has not begun. One that names the field decides itself.
  const text = `${check.healthy} ${check.failed ?? ''}`;
  if (text.includes('status') && !text.includes('observedGeneration') && isStale(status, metadata)) return UNSEEN;
  if (check.failed !== undefined) {
    const failure = testObject(check.failed, object);
    if (failure.ok && failure.value) return failed('health check "failed" is true');
    if (!failure.ok && failure.cause !== 'missing') return undecided('failed', failure);
  }
  const health = testObject(check.healthy, object);
  if (!health.ok) return undecided('healthy', health);
  return health.value ? HEALTHY : progressing('health check "healthy" is false');
}

/** `expectsStatus`: the kind has a status subresource. */
export function healthOf(object: KubeObject, checks: readonly HealthCheck[] = [], expectsStatus = false): Health {
  const subject = { metadata: fieldsOf(object.metadata), spec: fieldsOf(object.spec), status: fieldsOf(object.status) };
  if (subject.metadata.deletionTimestamp) return progressing('it is being deleted');
  const check = checkFor(object, checks);
  if (check) return byCheck(object, subject, check);
  const kind = groupKind(object);
  if (isBuiltInGroup(groupOf(object.apiVersion)) && !BUILT_IN.has(kind)) return HEALTHY;
  if (isStale(subject.status, subject.metadata)) return UNSEEN;
  const rule = BUILT_IN.get(kind) ?? specialRule(kind);
  return rule ? rule(subject) : customHealth(kind, subject, expectsStatus);
}
