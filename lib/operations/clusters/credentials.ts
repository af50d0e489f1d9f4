import { ADMIN_NAMESPACE, LABEL } from '../../api/names.ts';
import { TARGET_CLUSTERS } from '../../api/resources.ts';
import type { TargetCluster } from '../../api/types.ts';
import { kubeconfigSecretOf } from '../../clusters/clusters.ts';
import type { KubeClient } from '../../kube/client.ts';
import { type Location, SECRETS } from '../../kube/paths.ts';
import { bindingTo, locate } from '../install/objects.ts';

/** The value of LABEL.holds on a kubeconfig that `join` stored. */
export const HOLDS_KUBECONFIG = 'kubeconfig';

/** Makes the functions cluster-admin on a hub that is also a target, where they write with their own identity. */
export const HUB_TARGET_BINDING = bindingTo(
  { kind: 'ClusterRole', metadata: { name: 'cluster-admin' } },
  'kubeferry:hub-target',
);

/** The Secret that holds a cluster's kubeconfig. */
export function kubeconfigAt(cluster: string): Location {
  return { ...SECRETS, namespace: ADMIN_NAMESPACE, name: `kubeferry.cluster.${cluster}` };
}

/**
 * Deletes the kubeconfig Secret or ClusterRoleBinding that `joinCluster` made for a TargetCluster's previous spec,
 * unless some TargetCluster still uses it. Returns a description of what was deleted.
 */
export async function removeUnusedCredentials(hub: KubeClient, previous: TargetCluster): Promise<string | undefined> {
  const fleet = await hub.list<TargetCluster>(TARGET_CLUSTERS);
  if (previous.spec.hub) {
    const at = locate(HUB_TARGET_BINDING);
    const binding = fleet.some(({ spec }) => spec.hub) ? undefined : await hub.get(at, { metadataOnly: true });
    if (binding) await hub.delete(at, binding.metadata);
    return binding && `removed the ClusterRoleBinding ${at.name}`;
  }
  const at = kubeconfigAt(previous.metadata.name);
  const isUsed = fleet
    .map(kubeconfigSecretOf)
    .some((used) => used?.name === at.name && used.namespace === at.namespace);
  const secret = isUsed ? undefined : await hub.get(at, { metadataOnly: true });
  if (secret?.metadata.labels?.[LABEL.holds] !== HOLDS_KUBECONFIG) return undefined;
  await hub.delete(at, secret.metadata);
  return `removed its kubeconfig, the Secret ${at.namespace}/${at.name}`;
}
