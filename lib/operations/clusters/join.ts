import { API_VERSION, LABEL, LEAVING_ANNOTATION, LIMITS } from '../../api/names.ts';
import { clusterAt, TARGET_CLUSTERS } from '../../api/resources.ts';
import type { TargetCluster, TargetClusterSpec } from '../../api/types.ts';
import { toJson } from '../../base/json.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { HasMetadata } from '../../kube/objects.ts';
import { newSecret } from '../../kube/secrets.ts';
import { retryOnConflict } from '../bundles.ts';
import { UsageError } from '../errors.ts';
import { locate } from '../install/objects.ts';
import { type Admission, type AdmitRequest, admit } from './admit.ts';
import { HOLDS_KUBECONFIG, HUB_TARGET_BINDING, kubeconfigAt, removeUnusedCredentials } from './credentials.ts';

/** A key and its new value. An undefined value removes the key. */
export type KeyUpdate = readonly [key: string, value: string | undefined];

/** How the functions reach a cluster. Exactly one field is set. */
export type ClusterRoute = Pick<TargetClusterSpec, 'eks' | 'hub' | 'kubeconfigSecretRef'>;

/** A field that is left out keeps its value. */
export interface JoinRequest extends AdmitRequest {
  readonly name: string;
  /** Required for a new cluster. */
  readonly route?: ClusterRoute;
  readonly labels?: readonly KeyUpdate[];
  readonly annotations?: readonly KeyUpdate[];
  /** Namespaces on the hub, each with the user that its Bundles impersonate on the cluster. */
  readonly tenants?: readonly KeyUpdate[];
  readonly stateNamespace?: string;
}

export interface Registration extends Admission {
  readonly isNew: boolean;
}

export interface JoinResult extends Registration {
  /** Describes the credentials that were removed because the cluster no longer uses them. */
  readonly removed?: string;
}

function applyUpdates(
  before: Iterable<readonly [string, string]>,
  updates: readonly KeyUpdate[] = [],
): [string, string][] {
  const all = new Map<string, string | undefined>([...before, ...updates]);
  return [...all].filter((pair): pair is [string, string] => pair[1] !== undefined);
}

/** Joining a cluster again calls off a `leave --prune` that has not finished, which would otherwise go on pruning it. */
function withoutLeaving(cluster: TargetCluster | undefined): Record<string, string> | undefined {
  const { [LEAVING_ANNOTATION]: _, ...others } = cluster?.metadata.annotations ?? {};
  return Object.keys(others).length > 0 ? others : undefined;
}

/** The TargetCluster that results from a request. Does no I/O. */
export function desiredCluster(request: JoinRequest, before: TargetCluster | undefined): TargetCluster {
  const { route } = request;
  if (!route && !before) throw new UsageError(`say how to reach ${request.name}: --from-kubeconfig, --eks or --hub`);
  const { eks, hub, kubeconfigSecretRef, stateNamespace, tenants: listed = [] } = before?.spec ?? {};
  const labels = applyUpdates(Object.entries(before?.metadata.labels ?? {}), request.labels);
  const kept = route || request.replace ? withoutLeaving(before) : before?.metadata.annotations;
  const annotations = applyUpdates(Object.entries(kept ?? {}), request.annotations);
  const tenants = applyUpdates(
    listed.map(({ namespace, impersonate }) => [namespace, impersonate]),
    request.tenants,
  );
  return {
    apiVersion: API_VERSION,
    kind: 'TargetCluster',
    metadata: {
      ...before?.metadata,
      name: request.name,
      labels: labels.length > 0 ? Object.fromEntries(labels) : undefined,
      annotations: annotations.length > 0 ? Object.fromEntries(annotations) : undefined,
    },
    spec: {
      ...(route ?? { eks, hub, kubeconfigSecretRef }),
      stateNamespace: request.stateNamespace ?? stateNamespace,
      suspend: before?.spec.suspend,
      suspensions: before?.spec.suspensions,
      tenants: tenants.length > 0 ? tenants.map(([namespace, impersonate]) => ({ namespace, impersonate })) : undefined,
    },
  };
}

async function requireBelowClusterLimit(hub: KubeClient): Promise<void> {
  const fleet = await hub.list<HasMetadata>(TARGET_CLUSTERS, { metadataOnly: true });
  if (fleet.length >= LIMITS.clusters)
    throw new Error(`the hub is at its limit of ${LIMITS.clusters.toLocaleString('en-US')} clusters`);
}

async function storeKubeconfig(hub: KubeClient, cluster: string, text: string): Promise<void> {
  const at = kubeconfigAt(cluster);
  const metadata = { name: at.name, labels: { [LABEL.holds]: HOLDS_KUBECONFIG } };
  await hub.apply(at, newSecret(metadata, 'Opaque', { value: Buffer.from(text) }), {}, { metadataOnly: true });
}

/**
 * Creates or updates a TargetCluster and its credentials, and then removes the credentials that it replaced.
 * `onRegistered` is called between the two, so that a caller can report the first even if the second fails.
 */
export async function joinCluster(
  hub: KubeClient,
  request: JoinRequest,
  onRegistered?: (registration: Registration) => void,
): Promise<JoinResult> {
  const { name, route, kubeconfig, stateNamespace, replace, clone } = request;
  const changesAccess = route || stateNamespace || replace || clone;
  const at = clusterAt(name);
  const [before, admission] = await retryOnConflict(async () => {
    const found = await hub.get<TargetCluster>(at);
    const wanted = desiredCluster(request, found);
    if (!found) await requireBelowClusterLimit(hub);
    const admitted = changesAccess ? await admit(hub, request, found, wanted) : { cluster: wanted };
    if (kubeconfig) await storeKubeconfig(hub, name, kubeconfig);
    if (route?.hub) await hub.apply(locate(HUB_TARGET_BINDING), HUB_TARGET_BINDING, {}, { metadataOnly: true });
    await (found ? hub.update(at, admitted.cluster) : hub.apply(at, admitted.cluster, undefined));
    return [found, admitted] as const;
  });
  const registration = { ...admission, isNew: !before };
  onRegistered?.(registration);
  if (!before || toJson(before.spec) === toJson(admission.cluster.spec)) return registration;
  return { ...registration, removed: await removeUnusedCredentials(hub, before) };
}
