import { crds } from '../../api/crds.ts';
import {
  ADMIN_NAMESPACE,
  FUNCTIONS_GROUP,
  GROUP,
  HUB_OBJECTS_LABEL,
  PULL_GROUP,
  WEBHOOK_GROUP,
  WEBHOOK_SECRET,
} from '../../api/names.ts';
import { NOTIFIERS, NOTIFY_GROUP } from '../../api/notifier.ts';
import { BUNDLES, DELIVERIES, TARGET_CLUSTERS, TENANTS } from '../../api/resources.ts';
import type { KubeObject } from '../../kube/objects.ts';
import type { Location } from '../../kube/paths.ts';
import { admissionPolicies } from './admission.ts';

const RBAC = 'rbac.authorization.k8s.io';
const READ = ['get', 'list', 'watch'];
const WITH_STATUS = [BUNDLES, DELIVERIES, TARGET_CLUSTERS, NOTIFIERS];
export const RESOURCES = [...WITH_STATUS, TENANTS];

interface PolicyRule {
  readonly apiGroups: readonly string[];
  readonly resources: readonly string[];
  readonly verbs: readonly string[];
  readonly resourceNames?: readonly string[];
}

const FUNCTION_RULES: readonly PolicyRule[] = [
  { apiGroups: [GROUP], resources: ['bundles'], verbs: [...READ, 'patch'] },
  { apiGroups: [GROUP], resources: ['deliveries'], verbs: [...READ, 'create', 'update', 'patch', 'delete'] },
  { apiGroups: [GROUP], resources: ['targetclusters'], verbs: [...READ, 'patch'] },
  { apiGroups: [GROUP], resources: ['tenants', 'notifiers'], verbs: READ },
  { apiGroups: [GROUP], resources: WITH_STATUS.map(({ plural }) => `${plural}/status`), verbs: ['update'] },
  { apiGroups: [''], resources: ['secrets'], verbs: [...READ, 'create', 'update', 'patch', 'delete'] },
  { apiGroups: [''], resources: ['configmaps'], verbs: READ },
  { apiGroups: [''], resources: ['namespaces'], verbs: ['get'] },
  { apiGroups: [''], resources: ['events'], verbs: ['create'] },
  {
    apiGroups: ['apiextensions.k8s.io'],
    resources: ['customresourcedefinitions'],
    resourceNames: RESOURCES.map(({ plural }) => `${plural}.${GROUP}`),
    verbs: ['get'],
  },
];

/** By group. These functions write no Bundle and no Delivery. */
const GROUP_RULES: Readonly<Record<string, readonly PolicyRule[]>> = {
  [PULL_GROUP]: [
    { apiGroups: [GROUP], resources: ['bundles', 'tenants'], verbs: ['get', 'list'] },
    { apiGroups: [''], resources: ['secrets'], verbs: ['get', 'list', 'create', 'patch', 'delete'] },
  ],
  [NOTIFY_GROUP]: [
    { apiGroups: [GROUP], resources: ['bundles'], verbs: ['list'] },
    { apiGroups: [GROUP], resources: ['notifiers', 'tenants'], verbs: ['get'] },
    { apiGroups: [GROUP], resources: ['notifiers/status'], verbs: ['update'] },
    { apiGroups: [''], resources: ['secrets'], verbs: ['get'] },
  ],
  [WEBHOOK_GROUP]: [
    { apiGroups: [GROUP], resources: ['bundles'], verbs: ['list'] },
    { apiGroups: [''], resources: ['secrets'], resourceNames: [WEBHOOK_SECRET], verbs: ['get'] },
  ],
};

/** For a RoleBinding in a tenant's namespace. It gives no right to write a Delivery. */
const TENANT_RULES: readonly PolicyRule[] = [
  { apiGroups: [GROUP], resources: ['notifiers'], verbs: [...READ, 'create', 'update', 'patch', 'delete'] },
  { apiGroups: [GROUP], resources: ['bundles'], verbs: [...READ, 'create', 'update', 'patch', 'delete'] },
  { apiGroups: [GROUP], resources: ['deliveries'], verbs: READ },
  { apiGroups: [''], resources: ['secrets', 'configmaps'], verbs: [...READ, 'create', 'update', 'patch', 'delete'] },
  { apiGroups: [''], resources: ['events'], verbs: READ },
];

/** An approver reads a revision from its Secrets, and writes the approval into the Bundle. */
const APPROVER_RULES: readonly PolicyRule[] = [
  { apiGroups: [GROUP], resources: ['bundles'], verbs: [...READ, 'patch', 'approve'] },
  { apiGroups: [GROUP], resources: ['deliveries'], verbs: READ },
  { apiGroups: [''], resources: ['secrets'], verbs: ['get', 'list'] },
];

function role(name: string, content: object, namespace?: string): KubeObject {
  return {
    apiVersion: `${RBAC}/v1`,
    kind: namespace ? 'Role' : 'ClusterRole',
    metadata: { name, namespace },
    ...content,
  };
}

/** Binds a Role or ClusterRole to the functions' group. */
export function bindingTo(
  { kind, metadata }: Pick<KubeObject, 'kind' | 'metadata'>,
  name = metadata.name,
  group = FUNCTIONS_GROUP,
): KubeObject {
  return {
    apiVersion: `${RBAC}/v1`,
    kind: `${kind}Binding`,
    metadata: { name, namespace: metadata.namespace },
    roleRef: { apiGroup: RBAC, kind, name: metadata.name },
    subjects: [{ apiGroup: RBAC, kind: 'Group', name: group }],
  };
}

/** All that `install` puts on the hub, in order. */
export function installedObjects(): KubeObject[] {
  const leases = [{ apiGroups: ['coordination.k8s.io'], resources: ['leases'], verbs: [...READ, 'create', 'update'] }];
  const roles = [
    role('kubeferry:functions', { rules: FUNCTION_RULES }),
    role('kubeferry:hub-objects', {
      aggregationRule: { clusterRoleSelectors: [{ matchLabels: { [HUB_OBJECTS_LABEL]: 'true' } }] },
    }),
    role('kubeferry:heartbeat', { rules: leases }, ADMIN_NAMESPACE),
  ];
  return [
    ...crds(),
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: ADMIN_NAMESPACE } },
    role('kubeferry:tenant', { rules: TENANT_RULES }),
    role('kubeferry:approver', { rules: APPROVER_RULES }),
    role('kubeferry:restorer', { rules: [{ apiGroups: [GROUP], resources: ['bundles'], verbs: ['restore'] }] }),
    ...roles,
    ...roles.map((one) => bindingTo(one)),
    ...admissionPolicies(),
    ...Object.entries(GROUP_RULES).flatMap(([group, rules]) => {
      const own = role(group, { rules });
      return [own, bindingTo(own, group, group)];
    }),
  ];
}

/** The API location of an installed object. It works only for kinds with a regular plural. */
export function locate({ apiVersion, kind, metadata }: KubeObject): Location {
  return {
    apiVersion,
    plural: `${kind.toLowerCase().replace(/y$/, 'ie')}s`,
    namespace: metadata.namespace,
    name: metadata.name,
  };
}
