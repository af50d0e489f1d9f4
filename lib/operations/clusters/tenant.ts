import pMap from 'p-map';
import { ADMIN_NAMESPACE, API_VERSION } from '../../api/names.ts';
import { tenantSpec } from '../../api/origin-spec.ts';
import { TARGET_CLUSTERS, TENANTS } from '../../api/resources.ts';
import type { TargetCluster, Tenant } from '../../api/types.ts';
import { Clusters, type EksAccess } from '../../clusters/clusters.ts';
import { readIdentity, verifyIdentity } from '../../clusters/verify.ts';
import type { KubeClient } from '../../kube/client.ts';
import { isKubeError, UnreachableError } from '../../kube/errors.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { type LabelSelector, matchesSelector } from '../../kube/selector.ts';
import { stateNamespaceOf } from '../../placement/select.ts';
import { tenantAccess } from '../../placement/tenants.ts';
import { retryOnConflict } from '../bundles.ts';
import { UsageError } from '../errors.ts';
import { locate } from '../install/objects.ts';
import { joinCluster } from './join.ts';

const RBAC = 'rbac.authorization.k8s.io';
const ACCOUNT = 'kubeferry-deployer';

export interface TenantRequest {
  readonly namespace: string;
  readonly selector: LabelSelector;
  /** Who may write its Bundles. With no group and no user, a new tenant gets the group that is named as the namespace. */
  readonly groups?: readonly string[];
  readonly users?: readonly string[];
  /** The groups that may approve them. */
  readonly approvers?: readonly string[];
  readonly allowedUrls?: readonly string[];
}

export interface TenantCluster {
  readonly cluster: string;
  /** The user that the tenant's Bundles act as there. */
  readonly impersonate?: string;
  readonly error?: string;
}

interface Subject {
  readonly kind: 'Group' | 'User' | 'ServiceAccount';
  readonly name: string;
  readonly namespace?: string;
}

export interface TenantResult {
  readonly namespace: string;
  readonly members: readonly Subject[];
  readonly approvers: readonly Subject[];
  readonly allowedUrls: readonly string[];
  readonly clusters: readonly TenantCluster[];
}

/** Leaves an object that exists as it is. */
async function ensure(client: KubeClient, object: KubeObject): Promise<void> {
  const at = locate(object);
  await retryOnConflict(async () => (await client.get(at, { metadataOnly: true })) ?? client.create(at, object));
}

const namespaceObject = (name: string): KubeObject => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } });

/** Adds subjects to a RoleBinding, and gives all that it has. `fallback` is for a binding that would have none. */
function bind(
  client: KubeClient,
  metadata: { readonly namespace: string; readonly name: string },
  role: string,
  added: readonly Subject[],
  fallback: readonly Subject[] = [],
): Promise<readonly Subject[]> {
  const fresh = {
    apiVersion: `${RBAC}/v1`,
    kind: 'RoleBinding',
    metadata,
    roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: role },
  };
  return retryOnConflict(async () => {
    const found = await client.get<KubeObject & { subjects?: Subject[] }>(locate(fresh));
    const before = found?.subjects ?? [];
    const isNew = (one: Subject): boolean => !before.some(({ kind, name }) => kind === one.kind && name === one.name);
    const subjects = [...before, ...(found || added.length > 0 ? added.filter(isNew) : fallback)];
    if (subjects.length > before.length)
      await (found
        ? client.update(locate(fresh), { ...found, subjects })
        : client.create(locate(fresh), { ...fresh, subjects }));
    return subjects;
  });
}

function allowUrls(hub: KubeClient, name: string, added: readonly string[]): Promise<string[]> {
  const at = { ...TENANTS, name };
  return retryOnConflict(async () => {
    const found = await hub.get<Tenant>(at);
    const allowedUrls = [...new Set([...(found?.spec.allowedUrls ?? []), ...added])];
    const spec = allowedUrls.length > 0 ? { allowedUrls } : {};
    await (found
      ? hub.mergePatch(at, { spec }, found.metadata)
      : hub.apply(at, { apiVersion: API_VERSION, kind: 'Tenant', metadata: { name }, spec }, undefined));
    return allowedUrls;
  });
}

/** The cluster lists the tenant last, so that no Bundle is delivered as a user who has no rights yet. */
async function addToCluster(
  clusters: Clusters,
  hub: KubeClient,
  namespace: string,
  cluster: TargetCluster,
): Promise<TenantCluster> {
  const { name } = cluster.metadata;
  const impersonate = `system:serviceaccount:${namespace}:${ACCOUNT}`;
  const listed = tenantAccess(namespace, cluster)?.impersonate;
  if (listed && listed !== impersonate) return { cluster: name, impersonate: listed };
  try {
    const connection = await clusters.connect(cluster);
    if (connection instanceof UnreachableError) throw connection;
    const { client } = connection;
    const found = await readIdentity(client, cluster);
    const { verdict } = await verifyIdentity(clusters, { client, cluster, found }, { dryRun: true });
    if (verdict.status === 'False') return { cluster: name, error: verdict.message };
    const metadata = { namespace, name: ACCOUNT };
    await ensure(client, namespaceObject(namespace));
    await ensure(client, { apiVersion: 'v1', kind: 'ServiceAccount', metadata });
    await bind(client, metadata, 'admin', [{ kind: 'ServiceAccount', ...metadata }]);
    if (!listed) await joinCluster(hub, { name, tenants: [[namespace, impersonate]] });
    return { cluster: name, impersonate };
  } catch (error) {
    if (isKubeError(error)) return { cluster: name, error: error.message };
    throw error;
  }
}

/** Gives a team a namespace on the hub, and one of the same name on each matching cluster. It only ever adds. */
export async function addTenant(hub: KubeClient, eks: EksAccess, request: TenantRequest): Promise<TenantResult> {
  const { namespace, selector, groups = [], users = [], approvers = [], allowedUrls = [] } = request;
  const invalid = allowedUrls.findIndex((url) => !tenantSpec.safeParse({ allowedUrls: [url] }).success);
  if (invalid >= 0)
    throw new UsageError(
      'a URL prefix is https://, http://, ssh:// or oci:// with a host and maybe a path, and has no wildcard or password',
    );
  const fleet = await hub.list<TargetCluster>(TARGET_CLUSTERS);
  if (
    namespace === ADMIN_NAMESPACE ||
    namespace.startsWith('kube-') ||
    fleet.some((one) => stateNamespaceOf(one) === namespace)
  )
    throw new UsageError(`the namespace ${namespace} belongs to Kubernetes or to kubeferry, and cannot be a tenant's`);
  const matching = fleet.filter(({ metadata }) => matchesSelector(selector, metadata.labels));
  if (matching.length === 0) throw new Error('no cluster matches the selector; kubeferry clusters lists their labels');

  const subjects = (kind: Subject['kind'], names: readonly string[]): Subject[] =>
    [...new Set(names)].map((name) => ({ kind, name }));
  const bindOnHub = (role: string, added: Subject[], fallback?: Subject[]): Promise<readonly Subject[]> =>
    bind(hub, { namespace, name: role }, role, added, fallback);
  await ensure(hub, namespaceObject(namespace));
  const clusters = new Clusters(hub, eks);
  return {
    namespace,
    members: await bindOnHub(
      'kubeferry:tenant',
      [...subjects('Group', groups), ...subjects('User', users)],
      subjects('Group', [namespace]),
    ),
    approvers: await bindOnHub('kubeferry:approver', subjects('Group', approvers)),
    allowedUrls: await allowUrls(hub, namespace, allowedUrls),
    clusters: await pMap(matching, (cluster) => addToCluster(clusters, hub, namespace, cluster), { concurrency: 16 }),
  };
}
