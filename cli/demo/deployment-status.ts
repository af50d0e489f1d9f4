import type { KubeClient } from '../../lib/kube/client.ts';
import { Informer } from '../../lib/kube/informer.ts';
import type { KubeObject } from '../../lib/kube/objects.ts';
import { pathOf, type Resource } from '../../lib/kube/paths.ts';

export const DEPLOYMENTS: Resource = { apiVersion: 'apps/v1', plural: 'deployments' };

interface Deployment extends KubeObject {
  readonly spec: { readonly replicas: number };
  readonly status?: { readonly observedGeneration?: number };
}

/** Marks each Deployment as available, as its controller would once the pods ran. A local cluster has no nodes. */
export function simulateDeploymentStatus(client: KubeClient, signal: AbortSignal): void {
  const report = (deployment: Deployment | undefined): void => {
    if (!deployment || deployment.status?.observedGeneration === deployment.metadata.generation) return;
    const { metadata, spec } = deployment;
    const { replicas } = spec;
    const counts = { replicas, updatedReplicas: replicas, readyReplicas: replicas, availableReplicas: replicas };
    const at = { ...DEPLOYMENTS, namespace: metadata.namespace, name: metadata.name, subresource: 'status' };
    const body = { status: { observedGeneration: metadata.generation, ...counts } };
    // This fails only while the cluster is down, and the list that follows its return reports again.
    client
      .request('PATCH', pathOf(at, { fieldManager: 'stand-in' }), { body, contentType: 'application/merge-patch+json' })
      .catch(() => undefined);
  };
  const informer: Informer<Deployment, Deployment> = new Informer(client, DEPLOYMENTS, {
    signal,
    summarize: (deployment) => deployment,
    onChange: report,
    onSync: () => informer.values().forEach(report),
  });
}
