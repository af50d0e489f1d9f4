import {
  asCount,
  asList,
  asMap,
  failed,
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

function fewerThan(count: unknown, desired: number, what: string): Health | undefined {
  return asCount(count) < desired ? progressing(`${asCount(count)} of ${desired} ${what}`) : undefined;
}

function oldReplicas(count: unknown, desired: number): Health | undefined {
  return asCount(count) > desired ? progressing('old replicas are still running') : undefined;
}

/** A workload's controller always writes observedGeneration, so the zeros of a new status prove nothing. */
function notObserved(status: Unstructured): Health | undefined {
  return asCount(status.observedGeneration) > 0 ? undefined : NOT_OBSERVED;
}

function replicaFailure(status: Unstructured): Health | undefined {
  const failure = findCondition(status, 'ReplicaFailure');
  return failure?.status === 'True' ? progressing(withReason('pods cannot be made', failure.reason)) : undefined;
}

export function deployment({ spec, status }: ObjectParts): Health {
  if (spec.paused === true) return suspended('the rollout is paused');
  if (findCondition(status, 'Progressing')?.reason === 'ProgressDeadlineExceeded') {
    return failed('the rollout exceeded its progress deadline');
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

const CANNOT_START = /^(Err|Invalid)|Error$|^ImagePullBackOff$/;

function containerFailure(container: Unstructured, restartsAlways: boolean): string | undefined {
  const state = asMap(container.state);
  const { reason } = asMap(state.waiting);
  const name = typeof container.name === 'string' ? `container ${container.name}` : 'a container';
  if (typeof reason === 'string' && CANNOT_START.test(reason)) return withReason(`${name} cannot start`, reason);
  const exit = asMap(state.terminated ?? asMap(container.lastState).terminated);
  const crashes = reason === 'CrashLoopBackOff' || asCount(exit.exitCode) !== 0;
  return restartsAlways && crashes && container.ready !== true ? `${name} keeps exiting` : undefined;
}

export function pod({ spec, status }: ObjectParts): Health {
  if (status.phase === 'Succeeded') return HEALTHY;
  if (status.phase === 'Failed') return failed(withReason('the Pod failed', status.reason));
  const restartsAlways = (spec.restartPolicy ?? 'Always') === 'Always';
  for (const container of [...asList(status.initContainerStatuses), ...asList(status.containerStatuses)]) {
    const failure = containerFailure(container, restartsAlways);
    if (failure) return failed(failure);
  }
  if (status.phase !== 'Running') {
    return progressing(withReason('the Pod is not running', findCondition(status, 'PodScheduled')?.reason));
  }
  return restartsAlways ? requireCondition(status, 'Ready') : progressing('the Pod has not finished');
}
