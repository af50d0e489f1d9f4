import { ADMIN_NAMESPACE, LABEL } from '../../api/names.ts';
import { TARGET_CLUSTERS } from '../../api/resources.ts';
import type { TargetCluster } from '../../api/types.ts';
import { kubeconfigSecretOf } from '../../clusters/clusters.ts';
import type { KubeClient } from '../../kube/client.ts';
import { type Location, SECRETS } from '../../kube/paths.ts';
import { bindingTo, locate } from '../install/install.ts';

/** The value of LABEL.holds on a kubeconfig that `join` stored. */
export const HOLDS_KUBECONFIG = 'kubeconfig';

/** A hub that is a target is written to with the functions' own identity. */
export const HUB_TARGET_BINDING = bindingTo(
  { kind: 'ClusterRole', metadata: { name: 'cluster-admin' } },
  'kubeferry:hub-target',
);

export function kubeconfigAt(cluster: string): Location {
  return { ...SECRETS, namespace: ADMIN_NAMESPACE, name: `kubeferry.cluster.${cluster}` };
}

/** Removes what `join` made for a cluster as it was, unless a cluster still uses it. Says what went. */
export async function dropCredentials(hub: KubeClient, was: TargetCluster): Promise<string | undefined> {
  const fleet = await hub.list<TargetCluster>(TARGET_CLUSTERS);
  if (was.spec.hub) {
    const at = locate(HUB_TARGET_BINDING);
    const binding = fleet.some(({ spec }) => spec.hub) ? undefined : await hub.get(at, { metadataOnly: true });
    if (binding) await hub.delete(at, binding.metadata);
    return binding && `removed the ClusterRoleBinding ${at.name}`;
  }
  const at = kubeconfigAt(was.metadata.name);
  const isUsed = fleet
    .map(kubeconfigSecretOf)
    .some((used) => used?.name === at.name && used.namespace === at.namespace);
  const secret = isUsed ? undefined : await hub.get(at, { metadataOnly: true });
  if (secret?.metadata.labels?.[LABEL.holds] !== HOLDS_KUBECONFIG) return undefined;
  await hub.delete(at, secret.metadata);
  return `removed its kubeconfig, the Secret ${at.namespace}/${at.name}`;
}
