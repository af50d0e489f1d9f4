import {
  asCount,
  asList,
  asMap,
  describeCondition,
  failed,
  findCondition,
  HEALTHY,
  type Health,
  type HealthRule,
  NOT_OBSERVED,
  type ObjectParts,
  progressing,
  requireCondition,
  type Unstructured,
  withReason,
} from './status.ts';
import { daemonSet, deployment, job, pod, replicaSet, statefulSet } from './workloads.ts';

function loadBalancer({ status }: ObjectParts): Health {
  return asList(asMap(status.loadBalancer).ingress).length > 0 ? HEALTHY : progressing('no address yet');
}

function byPhase(healthy: readonly unknown[], failedPhase?: string): HealthRule {
  return ({ status: { phase } }) => {
    if (healthy.includes(phase)) return HEALTHY;
    const message = withReason(`not ${healthy.join(' or ')}`, phase);
    return failedPhase !== undefined && phase === failedPhase ? failed(message) : progressing(message);
  };
}

function customResourceDefinition({ status }: ObjectParts): Health {
  const names = findCondition(status, 'NamesAccepted');
  return names?.status === 'False' ? failed(describeCondition(names)) : requireCondition(status, 'Established');
}

function disruptionBudget({ status }: ObjectParts): Health {
  const allowed = findCondition(status, 'DisruptionAllowed');
  if (allowed?.reason === 'SyncFailed') return failed(describeCondition(allowed));
  return asCount(status.observedGeneration) > 0 ? HEALTHY : NOT_OBSERVED;
}

/** autoscaling/v1 keeps its conditions in an annotation. */
function autoscalerStatus({ metadata, status }: ObjectParts): Unstructured {
  const text = asMap(metadata.annotations)['autoscaling.alpha.kubernetes.io/conditions'];
  if (status.conditions !== undefined || typeof text !== 'string') return status;
  try {
    return { conditions: JSON.parse(text) };
  } catch {
    return status;
  }
}

/**
 * The reasons that fail an autoscaler. Missing metrics do not: they are normal while pods start, and the workload still
 * runs.
 */
const CANNOT_SCALE: readonly unknown[] = [
  'FailedGetScale',
  'FailedUpdateScale',
  'InvalidSelector',
  'AmbiguousSelector',
];

function autoscaler(parts: ObjectParts): Health {
  const status = autoscalerStatus(parts);
  const failure = asList(status.conditions).find(({ reason }) => CANNOT_SCALE.includes(reason));
  return failure ? failed(withReason('it cannot scale', failure.reason)) : requireCondition(status, 'AbleToScale');
}

export const WEBHOOK_CONFIGURATION = /^(Validating|Mutating)WebhookConfiguration\.admissionregistration\.k8s\.io$/;

/** No public authority signs for a Service's name, so without a caBundle every call of the webhook fails. */
export function webhookConfiguration({ webhooks }: Unstructured): Health {
  const lacking = asList(webhooks).find(
    ({ clientConfig }) => asMap(clientConfig).service && !asMap(clientConfig).caBundle,
  );
  return lacking ? progressing(`the webhook ${String(lacking.name)} calls a Service and has no caBundle`) : HEALTHY;
}

/** By `groupKind`. A kind of Kubernetes' own that is not here is healthy once it exists. */
export const BUILT_IN_RULES: ReadonlyMap<string, HealthRule> = new Map<string, HealthRule>([
  ['Deployment.apps', deployment],
  ['StatefulSet.apps', statefulSet],
  ['DaemonSet.apps', daemonSet],
  ['ReplicaSet.apps', replicaSet],
  ['ReplicationController', replicaSet],
  ['Job.batch', job],
  ['Pod', pod],
  ['Service', (parts) => (parts.spec.type === 'LoadBalancer' ? loadBalancer(parts) : HEALTHY)],
  ['Ingress.networking.k8s.io', loadBalancer],
  ['PersistentVolumeClaim', byPhase(['Bound'], 'Lost')],
  ['PersistentVolume', byPhase(['Available', 'Bound', 'Released'], 'Failed')],
  ['Namespace', byPhase(['Active'])],
  ['Node', ({ status }) => requireCondition(status, 'Ready')],
  ['CustomResourceDefinition.apiextensions.k8s.io', customResourceDefinition],
  ['APIService.apiregistration.k8s.io', ({ status }) => requireCondition(status, 'Available')],
  ['PodDisruptionBudget.policy', disruptionBudget],
  ['HorizontalPodAutoscaler.autoscaling', autoscaler],
]);
