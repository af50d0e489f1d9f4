import { ADMIN_NAMESPACE } from '../api/names.ts';
import type { TargetCluster } from '../api/types.ts';

/** Rule 11: who a namespace's Bundles act as on a cluster. Undefined when they may not deliver there. */
export function tenantAccess(namespace: string, cluster: TargetCluster): { readonly impersonate?: string } | undefined {
  return namespace === ADMIN_NAMESPACE ? {} : cluster.spec.tenants?.find((tenant) => tenant.namespace === namespace);
}

export function isOpenTo(namespace: string, cluster: TargetCluster): boolean {
  return !cluster.metadata.deletionTimestamp && tenantAccess(namespace, cluster) !== undefined;
}
