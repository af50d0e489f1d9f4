import { isRecord } from '../base/json.ts';
import type { LabelSelector } from '../kube/selector.ts';
import { containersOf, whyCannotStart, whyExiting, whyUnscheduled, withDetails } from './pod-causes.ts';
import {
  asCount,
  asMap,
  failed,
  fewerThan,
  findCondition,
  HEALTHY,
  type Health,
  NOT_OBSERVED,
  type ObjectParts,
  progressing,
  requireCondition,
  suspended,
  type Unstructured,
  withReason,
} from './status.ts';

function oldReplicas(count: unknown, desired: number): Health | undefined {
  return asCount(count) > desired ? progressing('old replicas are still running') : undefined;
}

/** A workload's controller always writes observedGeneration, so the zeros of a new status prove nothing. */
function notObserved(status: Unstructured): Health | undefined {
  return asCount(status.observedGeneration) > 0 ? undefined : NOT_OBSERVED;
}

function replicaFailure(status: Unstructured): Health | undefined {
  const failure = findCondition(status, 'ReplicaFailure');
  if (failure?.status !== 'True') return undefined;
  return progressing(withDetails(withReason('pods cannot be made', failure.reason), failure.message));
}

export function deployment(parts: ObjectParts): Health {
  const health = deploymentRollout(parts);
  if (parts.spec.paused !== true || health.state === 'Healthy') return health;
  // While a pause holds a change back, no pod has the new template, so `updatedReplicas` falls short.
  return suspended(`the rollout is paused: ${health.message}`);
}

function deploymentRollout({ spec, status }: ObjectParts): Health {
  if (findCondition(status, 'Progressing')?.reason === 'ProgressDeadlineExceeded') {
    const cause = replicaFailure(status);
    return failed(
      `the rollout exceeded its progress deadline${cause?.state === 'Progressing' ? `; ${cause.message}` : ''}`,
    );
  }
  const desired = asCount(spec.replicas, 1);
  return (
    notObserved(status) ??
    replicaFailure(status) ??
    fewerThan(status.updatedReplicas, desired, 'replicas are updated') ??
    oldReplicas(status.replicas, asCount(status.updatedReplicas)) ??
    fewerThan(status.availableReplicas, desired, 'replicas are available') ??
    HEALTHY
  );
}

export function replicaSet({ spec, status }: ObjectParts): Health {
  const desired = asCount(spec.replicas, 1);
  return (
    notObserved(status) ??
    replicaFailure(status) ??
    fewerThan(status.availableReplicas, desired, 'replicas are available') ??
    HEALTHY
  );
}

export function statefulSet({ spec, status }: ObjectParts): Health {
  const desired = asCount(spec.replicas, 1);
  const strategy = asMap(spec.updateStrategy);
  const partition = strategy.type === 'OnDelete' ? desired : asCount(asMap(strategy.rollingUpdate).partition);
  return (
    notObserved(status) ??
    fewerThan(status.updatedReplicas, desired - partition, 'replicas are updated') ??
    fewerThan(status.readyReplicas, desired, 'replicas are ready') ??
    fewerThan(status.availableReplicas, asCount(spec.minReadySeconds) > 0 ? desired : 0, 'replicas are available') ??
    oldReplicas(status.replicas, desired) ??
    HEALTHY
  );
}

export function daemonSet({ spec, status }: ObjectParts): Health {
  const desired = asCount(status.desiredNumberScheduled);
  const isRolling = asMap(spec.updateStrategy).type !== 'OnDelete';
  return (
    notObserved(status) ??
    fewerThan(status.updatedNumberScheduled, isRolling ? desired : 0, 'pods are updated') ??
    fewerThan(status.numberAvailable, desired, 'pods are available') ??
    HEALTHY
  );
}

export function job({ spec, status }: ObjectParts): Health {
  const failure = ['Failed', 'FailureTarget']
    .map((type) => findCondition(status, type))
    .find((condition) => condition?.status === 'True');
  if (failure) return failed(withReason('the Job failed', failure.reason));
  if (findCondition(status, 'Complete')?.status === 'True') return HEALTHY;
  return spec.suspend === true ? suspended('the Job is suspended') : progressing('the Job has not finished');
}

export function pod({ spec, status }: ObjectParts): Health {
  if (status.phase === 'Succeeded') return HEALTHY;
  if (status.phase === 'Failed') return failed(withReason('the Pod failed', status.reason));
  const restartsAlways = (spec.restartPolicy ?? 'Always') === 'Always';
  for (const container of containersOf(status)) {
    const failure = whyCannotStart(container) ?? (restartsAlways ? whyExiting(container, true) : undefined);
    if (failure) return failed(failure);
  }
  if (status.phase !== 'Running') return progressing(whyUnscheduled(status) ?? 'the Pod is not running');
  return restartsAlways ? requireCondition(status, 'Ready') : progressing('the Pod has not finished');
}

/** The kinds, by `groupKind`, whose `spec.selector` selects their own pods. */
const WORKLOADS =
  /^((Deployment|StatefulSet|DaemonSet|ReplicaSet)\.apps|Job\.batch|ReplicationController|Rollout\.argoproj\.io)$/;

/** The selector of a workload's pods. A ReplicationController's is a plain map of labels. */
export function podSelectorOf(groupKind: string, { selector }: Unstructured): LabelSelector | undefined {
  if (!WORKLOADS.test(groupKind) || !isRecord(selector)) return undefined;
  return (groupKind === 'ReplicationController' ? { matchLabels: selector } : selector) as LabelSelector;
}
