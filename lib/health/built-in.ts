import {
  awaiting,
  conditionOf,
  countOf,
  describe,
  type Fields,
  failed,
  fieldsOf,
  HEALTHY,
  type Health,
  type HealthRule,
  itemsOf,
  progressing,
  type Subject,
  UNSEEN,
  withReason,
} from './status.ts';
import { daemonSet, deployment, job, pod, replicaSet, statefulSet } from './workloads.ts';

function loadBalancer({ status }: Subject): Health {
  return itemsOf(fieldsOf(status.loadBalancer).ingress).length > 0 ? HEALTHY : progressing('no address yet');
}

function phases(healthy: readonly unknown[], broken?: string): HealthRule {
  return ({ status: { phase } }) => {
    if (healthy.includes(phase)) return HEALTHY;
    const message = withReason(`not ${healthy.join(' or ')}`, phase);
    return broken !== undefined && phase === broken ? failed(message) : progressing(message);
  };
}

function customResourceDefinition({ status }: Subject): Health {
  const names = conditionOf(status, 'NamesAccepted');
  return names?.status === 'False' ? failed(describe(names)) : awaiting(status, 'Established');
}

function disruptionBudget({ status }: Subject): Health {
  const allowed = conditionOf(status, 'DisruptionAllowed');
  if (allowed?.reason === 'SyncFailed') return failed(describe(allowed));
  return countOf(status.observedGeneration) > 0 ? HEALTHY : UNSEEN;
}

/** autoscaling/v1 keeps its conditions in an annotation. */
function autoscalerStatus({ metadata, status }: Subject): Fields {
  const text = fieldsOf(metadata.annotations)['autoscaling.alpha.kubernetes.io/conditions'];
  if (status.conditions !== undefined || typeof text !== 'string') return status;
  try {
    return { conditions: JSON.parse(text) };
  } catch {
    return status;
  }
}

/** Missing metrics are not here: they are normal while pods start, and the workload still runs. */
const CANNOT_SCALE: readonly unknown[] = [
  'FailedGetScale',
  'FailedUpdateScale',
  'InvalidSelector',
  'AmbiguousSelector',
];

function autoscaler(subject: Subject): Health {
  const status = autoscalerStatus(subject);
  const fault = itemsOf(status.conditions).find(({ reason }) => CANNOT_SCALE.includes(reason));
  return fault ? failed(withReason('it cannot scale', fault.reason)) : awaiting(status, 'AbleToScale');
}

/** By `groupKind`. A kind of Kubernetes' own that is not here is healthy once it exists. */
export const BUILT_IN: ReadonlyMap<string, HealthRule> = new Map<string, HealthRule>([
  ['Deployment.apps', deployment],
  ['StatefulSet.apps', statefulSet],
  ['DaemonSet.apps', daemonSet],
  ['ReplicaSet.apps', replicaSet],
  ['ReplicationController', replicaSet],
  ['Job.batch', job],
  ['Pod', pod],
  ['Service', (subject) => (subject.spec.type === 'LoadBalancer' ? loadBalancer(subject) : HEALTHY)],
  ['Ingress.networking.k8s.io', loadBalancer],
  ['PersistentVolumeClaim', phases(['Bound'], 'Lost')],
  ['PersistentVolume', phases(['Available', 'Bound', 'Released'], 'Failed')],
  ['Namespace', phases(['Active'])],
  ['Node', ({ status }) => awaiting(status, 'Ready')],
  ['CustomResourceDefinition.apiextensions.k8s.io', customResourceDefinition],
  ['APIService.apiregistration.k8s.io', ({ status }) => awaiting(status, 'Available')],
  ['PodDisruptionBudget.policy', disruptionBudget],
  ['HorizontalPodAutoscaler.autoscaling', autoscaler],
]);
