import {
  awaiting,
  conditionOf,
  countOf,
  type Fields,
  failed,
  fieldsOf,
  HEALTHY,
  type Health,
  itemsOf,
  progressing,
  type Subject,
  suspended,
  UNSEEN,
  withReason,
} from './status.ts';

function short(count: unknown, wanted: number, what: string): Health | undefined {
  return countOf(count) < wanted ? progressing(`${countOf(count)} of ${wanted} ${what}`) : undefined;
}

function surplus(count: unknown, wanted: number): Health | undefined {
  return countOf(count) > wanted ? progressing('old replicas are still running') : undefined;
}

/** A workload's controller always writes observedGeneration, so the zeros of a new status prove nothing. */
function unseen(status: Fields): Health | undefined {
  return countOf(status.observedGeneration) > 0 ? undefined : UNSEEN;
}

function blocked(status: Fields): Health | undefined {
  const failure = conditionOf(status, 'ReplicaFailure');
  return failure?.status === 'True' ? progressing(withReason('pods cannot be made', failure.reason)) : undefined;
}

export function deployment({ spec, status }: Subject): Health {
  if (spec.paused === true) return suspended('the rollout is paused');
  if (conditionOf(status, 'Progressing')?.reason === 'ProgressDeadlineExceeded') {
    return failed('the rollout exceeded its progress deadline');
  }
  const wanted = countOf(spec.replicas, 1);
  return (
    unseen(status) ??
    blocked(status) ??
    short(status.updatedReplicas, wanted, 'replicas are updated') ??
    surplus(status.replicas, countOf(status.updatedReplicas)) ??
    short(status.availableReplicas, wanted, 'replicas are available') ??
    HEALTHY
  );
}

export function replicaSet({ spec, status }: Subject): Health {
  const wanted = countOf(spec.replicas, 1);
  return (
    unseen(status) ?? blocked(status) ?? short(status.availableReplicas, wanted, 'replicas are available') ?? HEALTHY
  );
}

export function statefulSet({ spec, status }: Subject): Health {
  const wanted = countOf(spec.replicas, 1);
  const strategy = fieldsOf(spec.updateStrategy);
  const held = strategy.type === 'OnDelete' ? wanted : countOf(fieldsOf(strategy.rollingUpdate).partition);
  return (
    unseen(status) ??
    short(status.updatedReplicas, wanted - held, 'replicas are updated') ??
    short(status.readyReplicas, wanted, 'replicas are ready') ??
    short(status.availableReplicas, countOf(spec.minReadySeconds) > 0 ? wanted : 0, 'replicas are available') ??
    surplus(status.replicas, wanted) ??
    HEALTHY
  );
}

export function daemonSet({ spec, status }: Subject): Health {
  const wanted = countOf(status.desiredNumberScheduled);
  const rolls = fieldsOf(spec.updateStrategy).type !== 'OnDelete';
  return (
    unseen(status) ??
    short(status.updatedNumberScheduled, rolls ? wanted : 0, 'pods are updated') ??
    short(status.numberAvailable, wanted, 'pods are available') ??
    HEALTHY
  );
}

export function job({ spec, status }: Subject): Health {
  const failure = ['Failed', 'FailureTarget']
    .map((type) => conditionOf(status, type))
    .find((c) => c?.status === 'True');
  if (failure) return failed(withReason('the Job failed', failure.reason));
  if (conditionOf(status, 'Complete')?.status === 'True') return HEALTHY;
  return spec.suspend === true ? suspended('the Job is suspended') : progressing('the Job has not finished');
}

const CANNOT_START = /^(Err|Invalid)|Error$|^ImagePullBackOff$/;

function containerFault(container: Fields, runsForever: boolean): string | undefined {
  const state = fieldsOf(container.state);
  const { reason } = fieldsOf(state.waiting);
  const name = typeof container.name === 'string' ? `container ${container.name}` : 'a container';
  if (typeof reason === 'string' && CANNOT_START.test(reason)) return withReason(`${name} cannot start`, reason);
  const exit = fieldsOf(state.terminated ?? fieldsOf(container.lastState).terminated);
  const crashes = reason === 'CrashLoopBackOff' || countOf(exit.exitCode) !== 0;
  return runsForever && crashes && container.ready !== true ? `${name} keeps exiting` : undefined;
}

export function pod({ spec, status }: Subject): Health {
  if (status.phase === 'Succeeded') return HEALTHY;
  if (status.phase === 'Failed') return failed(withReason('the Pod failed', status.reason));
  const runsForever = (spec.restartPolicy ?? 'Always') === 'Always';
  for (const container of [...itemsOf(status.initContainerStatuses), ...itemsOf(status.containerStatuses)]) {
    const fault = containerFault(container, runsForever);
    if (fault) return failed(fault);
  }
  if (status.phase !== 'Running') {
    return progressing(withReason('the Pod is not running', conditionOf(status, 'PodScheduled')?.reason));
  }
  return runsForever ? awaiting(status, 'Ready') : progressing('the Pod has not finished');
}
