import type { Entry } from '../../inventory/inventory.ts';
import { groupKind, type KubeObject } from '../../kube/objects.ts';
import { podSpecOf } from '../../kube/workloads.ts';

const BINDING_KINDS = new Set([
  'RoleBinding.rbac.authorization.k8s.io',
  'ClusterRoleBinding.rbac.authorization.k8s.io',
]);

export interface RbacSubject {
  readonly kind: string;
  readonly name: string;
  readonly namespace?: string;
}

function isBinding(object: KubeObject): boolean {
  return BINDING_KINDS.has(groupKind(object));
}

export function serviceAccountUser(namespace: string | undefined, name: string | undefined): string {
  return `system:serviceaccount:${namespace}:${name}`;
}

/** The user or group that a subject of `binding` names. */
export function subjectName({ kind, name, namespace }: RbacSubject, binding: KubeObject): string {
  return kind === 'ServiceAccount' ? serviceAccountUser(namespace ?? binding.metadata.namespace, name) : name;
}

/** The user and group names of the service accounts that a Bundle has or that its workloads, old and new, run as. */
export function serviceAccountNames(
  entries: Iterable<Entry>,
  objects: Iterable<{ readonly namespace?: string; readonly object: KubeObject }>,
): Set<string> {
  const names = new Set<string>();
  const add = (namespace: string | undefined, name: string): void => {
    names.add(serviceAccountUser(namespace, name)).add(`system:serviceaccounts:${namespace}`);
  };
  for (const entry of entries) if (groupKind(entry) === 'ServiceAccount') add(entry.namespace, entry.name);
  for (const { namespace, object } of objects) {
    const spec = podSpecOf(object);
    if (spec) add(namespace, spec.serviceAccountName || spec.serviceAccount || 'default');
  }
  return names;
}

/** Whether the object is a binding that names none of `accounts`, so that no pod of the Bundle can need it. */
export function bindsOnlyOthers(object: KubeObject, accounts: () => ReadonlySet<string>): boolean {
  if (!isBinding(object)) return false;
  const subjects = (object.subjects ?? []) as readonly RbacSubject[];
  return !subjects.some((subject) => accounts().has(subjectName(subject, object)));
}
