import { once } from '../../base/once.ts';
import type { KubeClient } from '../../kube/client.ts';
import { ignoreCodes } from '../../kube/errors.ts';
import { groupKind, type KubeObject } from '../../kube/objects.ts';
import type { Resource } from '../../kube/paths.ts';
import { stateNamespaceOf } from '../../placement/select.ts';
import { type RbacSubject, serviceAccountUser, subjectName } from '../plan/bindings.ts';
import type { Target } from './target.ts';

const REVIEWS = '/apis/authentication.k8s.io/v1/selfsubjectreviews';
const READ_VERBS = new Set(['get', 'list', 'watch']);
/** Groups that hold nearly everyone. A binding to one is our access only if it lets us write. */
const BROAD_GROUPS = new Set(['system:authenticated', 'system:serviceaccounts']);

interface UserInfo {
  readonly username: string;
  readonly groups?: readonly string[];
}

interface Binding extends KubeObject {
  readonly subjects?: readonly RbacSubject[];
  readonly roleRef: { readonly kind: string; readonly name: string };
}

interface Role extends KubeObject {
  readonly rules?: readonly { readonly verbs: readonly string[] }[] | null;
}

function rbac(kind: string): Resource {
  return { apiVersion: 'rbac.authorization.k8s.io/v1', plural: `${kind.toLowerCase()}s` };
}

async function whoAmI(client: KubeClient): Promise<UserInfo> {
  const body = { apiVersion: 'authentication.k8s.io/v1', kind: 'SelfSubjectReview' };
  return (await client.request<{ status: { userInfo: UserInfo } }>('POST', REVIEWS, { body })).status.userInfo;
}

/** Tells whether an object grants kubeferry its own access. If that were deleted, nothing could be created again. */
export class OwnAccess {
  readonly #target: Target;

  constructor(target: Target) {
    this.#target = target;
  }

  /** `object` must be the whole object, not only its metadata. */
  async dependsOn(object: KubeObject): Promise<boolean> {
    const { name, namespace, annotations } = object.metadata;
    switch (groupKind(object)) {
      case 'RoleBinding.rbac.authorization.k8s.io':
      case 'ClusterRoleBinding.rbac.authorization.k8s.io':
        return this.#grantsUs(object as Binding);
      case 'Role.rbac.authorization.k8s.io':
      case 'ClusterRole.rbac.authorization.k8s.io':
        return (await this.#ourBindings()).some(
          ({ roleRef, metadata }) =>
            roleRef.kind === object.kind && roleRef.name === name && (!namespace || namespace === metadata.namespace),
        );
      case 'ServiceAccount':
        return this.#isUs(serviceAccountUser(namespace, name));
      case 'Secret':
        return (
          object.type === 'kubernetes.io/service-account-token' &&
          this.#isUs(serviceAccountUser(namespace, annotations?.['kubernetes.io/service-account.name']))
        );
      case 'ConfigMap':
        return namespace === 'kube-system' && name === 'aws-auth';
      case 'Namespace':
        return (
          name === stateNamespaceOf(this.#target.cluster) ||
          (await this.#identities()).some(({ username }) => username.startsWith(serviceAccountUser(name, '')))
        );
      default:
        return false;
    }
  }

  readonly #identities = once(() => {
    const clients = new Set([this.#target.tenantClient, this.#target.adminClient]);
    return Promise.all(clients.values().map(whoAmI));
  });

  readonly #ourBindings = once(async () => {
    const list = (kind: string): Promise<Binding[] | undefined> =>
      this.#target.adminClient.list<Binding>(rbac(kind)).catch(ignoreCodes(403));
    const bindings = (await Promise.all([list('ClusterRoleBinding'), list('RoleBinding')])).flatMap(
      (some) => some ?? [],
    );
    const grants = await Promise.all(bindings.map((binding) => this.#grantsUs(binding)));
    return bindings.filter((_, index) => grants[index]);
  });

  async #isUs(user: string): Promise<boolean> {
    return (await this.#identities()).some(({ username }) => username === user);
  }

  async #grantsUs(binding: Binding): Promise<boolean> {
    const { subjects = [], roleRef, metadata } = binding;
    const identities = (await this.#identities()).filter(({ groups }) => !groups?.includes('system:masters'));
    const ours = subjects.filter((subject) =>
      identities.some(({ username, groups }) =>
        subject.kind === 'Group' ? groups?.includes(subject.name) : username === subjectName(subject, binding),
      ),
    );
    if (ours.length === 0 || ours.some(({ name }) => !BROAD_GROUPS.has(name))) return ours.length > 0;
    const at = {
      ...rbac(roleRef.kind),
      namespace: roleRef.kind === 'Role' ? metadata.namespace : undefined,
      name: roleRef.name,
    };
    const role = await this.#target.adminClient.get<Role>(at);
    return role?.rules?.some(({ verbs }) => verbs.some((verb) => !READ_VERBS.has(verb))) ?? false;
  }
}
