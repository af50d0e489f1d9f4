// A dropped object is normally pruned last. These functions find one that keeps the new revision from getting that far.
import { groupKind, type KubeObject, type ObjectRef } from '../../kube/objects.ts';
import { podSpecOf } from '../../kube/workloads.ts';

type MessageTest = (dropped: KubeObject, message: string) => boolean;

const hasWebhookNamed: MessageTest = ({ webhooks }, message) =>
  Array.isArray(webhooks) && webhooks.some(({ name }) => message.includes(`webhook "${name}"`));
const isPolicyNamed: MessageTest = ({ metadata }, message) => message.includes(`olicy '${metadata.name}'`);
const isBindingNamed: MessageTest = ({ metadata }, message) => message.includes(`with binding '${metadata.name}'`);

/** How the API server's refusal names each kind of admission object. */
const ADMISSION_KINDS: Readonly<Record<string, MessageTest>> = {
  'MutatingWebhookConfiguration.admissionregistration.k8s.io': hasWebhookNamed,
  'ValidatingWebhookConfiguration.admissionregistration.k8s.io': hasWebhookNamed,
  'ValidatingAdmissionPolicy.admissionregistration.k8s.io': isPolicyNamed,
  'MutatingAdmissionPolicy.admissionregistration.k8s.io': isPolicyNamed,
  'ValidatingAdmissionPolicyBinding.admissionregistration.k8s.io': isBindingNamed,
  'MutatingAdmissionPolicyBinding.admissionregistration.k8s.io': isBindingNamed,
};

export function isAdmissionObject(object: KubeObject): boolean {
  return groupKind(object) in ADMISSION_KINDS;
}

/** Whether `message`, the API server's answer to a write, says that this webhook or admission policy refused it. */
export function hasRefused(dropped: KubeObject, message: string): boolean {
  return ADMISSION_KINDS[groupKind(dropped)]?.(dropped, message) ?? false;
}

/** A manifest whose object could not be written, or is not healthy, with the cause. */
export interface Successor {
  readonly ref: ObjectRef;
  readonly object: KubeObject;
  readonly message: string;
}

function allocationsOf({ spec }: KubeObject): unknown[] {
  const {
    ports = [],
    clusterIP,
    healthCheckNodePort,
  } = (spec ?? {}) as Record<string, unknown> & { ports?: { nodePort?: number }[] };
  return [clusterIP, healthCheckNodePort, ...ports.map(({ nodePort }) => nodePort)].filter(
    (one) => one && one !== 'None',
  );
}

function isSameKind(dropped: KubeObject, { ref }: Successor): boolean {
  return groupKind(dropped) === groupKind(ref);
}

function areWorkloads(dropped: KubeObject, { object }: Successor): boolean {
  return podSpecOf(dropped) !== undefined && podSpecOf(object) !== undefined;
}

/** What a successor's message says that it lacks, and whether the dropped object has that. */
const SHORTAGES: readonly (readonly [RegExp, (dropped: KubeObject, successor: Successor) => boolean])[] = [
  [
    /already allocated/,
    (dropped, successor) =>
      isSameKind(dropped, successor) &&
      allocationsOf(dropped).some((one) => allocationsOf(successor.object).includes(one)),
  ],
  [
    /exceeded quota/,
    (dropped, successor) =>
      dropped.metadata.namespace === successor.ref.namespace &&
      (isSameKind(dropped, successor) || areWorkloads(dropped, successor)),
  ],
  [/have free ports|Multi-Attach error|anti-affinity/, areWorkloads],
  // Such as a second default PriorityClass, or an Ingress whose host and path an admission webhook finds taken.
  [
    /already/,
    (dropped, successor) =>
      isSameKind(dropped, successor) && successor.message.split(/[^\w.-]+/).includes(dropped.metadata.name),
  ],
];

/** The first of the dropped objects that holds something which the successor needs, such as a node port or quota. */
export function findHolder<T extends { readonly object: KubeObject }>(
  dropped: readonly T[],
  successor: Successor,
): T | undefined {
  const tests = SHORTAGES.filter(([pattern]) => pattern.test(successor.message));
  return tests.length > 0
    ? dropped.find(({ object }) => tests.some(([, holds]) => holds(object, successor)))
    : undefined;
}
