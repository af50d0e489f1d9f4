import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import { HEARTBEATS } from '../../api/heartbeat.ts';
import { CONTROL_ANNOTATIONS, FINALIZER, HEARTBEAT_PREFIX, LABEL } from '../../api/names.ts';
import { BUNDLES, bundleAt, DELIVERIES, keyOfBundle, TARGET_CLUSTERS } from '../../api/resources.ts';
import type { Bundle, Delivery } from '../../api/types.ts';
import type { KubeClient, ListOptions } from '../../kube/client.ts';
import { ignoreCodes } from '../../kube/errors.ts';
import type { HasMetadata } from '../../kube/objects.ts';
import type { Collection } from '../../kube/paths.ts';
import { SECRETS } from '../../kube/paths.ts';
import { hasFinalizer } from '../../status/observed.ts';
import { HOLDS_KUBECONFIG, HUB_TARGET_BINDING } from '../clusters/credentials.ts';
import { deliveredObjects } from '../removal/plan.ts';
import { removeNamespace } from './namespace-removal.ts';
import { installedObjects, locate } from './objects.ts';

const AT_ONCE = { concurrency: 16 };
const CRDS_GO_WITHIN_MS = 10 * 60_000;
/** Selects the Secrets to delete. A hub that is also a target holds inventories, which stay with their objects. */
const OUR_SECRETS = `${LABEL.holds} in (source,revision,revision-part,rotation,report,report-part,pull,pull-part,${HOLDS_KUBECONFIG})`;

async function listAll(hub: KubeClient, of: Collection, options?: ListOptions): Promise<HasMetadata[]> {
  return (await hub.list<HasMetadata>(of, { ...options, metadataOnly: true }).catch(ignoreCodes(404))) ?? [];
}

async function deleteAll(hub: KubeClient, of: Collection, objects: readonly HasMetadata[]): Promise<void> {
  const remove = ({ metadata: { namespace, name, uid } }: HasMetadata): Promise<unknown> =>
    hub.delete({ ...of, namespace, name }, { uid }).catch(ignoreCodes(404, 409));
  await pMap(objects, remove, AT_ONCE);
}

/** Annotates each Bundle as orphaned, so that even a removal that has already begun prunes nothing. */
async function markOrphaned(hub: KubeClient, bundles: readonly HasMetadata[]): Promise<void> {
  const patch = { metadata: { annotations: { [CONTROL_ANNOTATIONS.orphan]: 'true' } } };
  const annotate = (bundle: HasMetadata): Promise<unknown> =>
    hub.mergePatch(bundleAt(keyOfBundle(bundle)), patch, {}, { metadataOnly: true }).catch(ignoreCodes(404));
  await pMap(bundles, annotate, AT_ONCE);
}

async function removeFinalizer(hub: KubeClient, bundle: HasMetadata): Promise<void> {
  const patch = { metadata: { finalizers: bundle.metadata.finalizers?.filter((other) => other !== FINALIZER) } };
  await hub
    .mergePatch(bundleAt(keyOfBundle(bundle)), patch, bundle.metadata, { metadataOnly: true })
    .catch(ignoreCodes(404, 409));
}

/**
 * Deletes the CRDs, and with them their objects. A Bundle's finalizer is removed only once the Bundle is being deleted,
 * because until then a running function would add the finalizer again.
 */
async function removeCrds(hub: KubeClient): Promise<void> {
  const crds = installedObjects()
    .filter(({ kind }) => kind === 'CustomResourceDefinition')
    .map(locate);
  await Promise.all(crds.map((at) => hub.delete(at, {})));
  const deadline = Date.now() + CRDS_GO_WITHIN_MS;
  while ((await Promise.all(crds.map((at) => hub.get(at, { metadataOnly: true })))).some(Boolean)) {
    const going = (await listAll(hub, BUNDLES)).filter(({ metadata }) => metadata.deletionTimestamp);
    await pMap(going.filter(hasFinalizer), (bundle) => removeFinalizer(hub, bundle), AT_ONCE);
    if (Date.now() > deadline)
      throw new Error(
        "the CRDs are still there; another tool's finalizer may hold one of their objects: see kubectl get kubeferry -A",
      );
    await sleep(100);
  }
}

/** True if any installed object exists, so that an interrupted uninstall can be finished. */
async function isInstalled(hub: KubeClient): Promise<boolean> {
  const found = await Promise.all(installedObjects().map((object) => hub.get(locate(object), { metadataOnly: true })));
  return found.some(Boolean);
}

export interface UninstallPlan {
  readonly bundles: readonly Bundle[];
  readonly clusters: readonly string[];
  /** How many delivered objects would stay. */
  readonly objects: number;
  readonly revisions: number;
}

/** Says what `uninstall` would remove from the hub. Undefined if kubeferry is not installed. */
export async function planUninstall(hub: KubeClient): Promise<UninstallPlan | undefined> {
  if (!(await isInstalled(hub))) return undefined;
  const countObjects = async (): Promise<number> => {
    let count = 0;
    for await (const { items } of hub.pages<Delivery>(DELIVERIES))
      for (const delivery of items) count += deliveredObjects(delivery);
    return count;
  };
  const [bundles = [], fleet, objects = 0, revisions] = await Promise.all([
    hub.list<Bundle>(BUNDLES).catch(ignoreCodes(404)),
    listAll(hub, TARGET_CLUSTERS),
    countObjects().catch(ignoreCodes(404)),
    listAll(hub, SECRETS, { labelSelector: `${LABEL.holds}=revision` }),
  ]);
  return { bundles, clusters: fleet.map(({ metadata }) => metadata.name), objects, revisions: revisions.length };
}

export type UninstallStep =
  { readonly done: 'orphan'; readonly bundles: number; readonly clusters: number } | { readonly done: 'remove' };

export interface UninstallResult {
  /** Why the admin namespace was not deleted. */
  readonly namespaceKeptBecause?: string;
}

/** Removes kubeferry from the hub, and leaves every delivered object on its cluster. It can take minutes. */
export async function uninstall(hub: KubeClient, onStep?: (step: UninstallStep) => void): Promise<UninstallResult> {
  const [bundles, fleet] = await Promise.all([listAll(hub, BUNDLES), listAll(hub, TARGET_CLUSTERS)]);
  await markOrphaned(hub, bundles);
  // With no cluster registered, no function can reach a target, whatever happens to the Bundles.
  await deleteAll(hub, TARGET_CLUSTERS, fleet);
  onStep?.({ done: 'orphan', bundles: bundles.length, clusters: fleet.length });
  await removeCrds(hub);
  const access = [...installedObjects().filter(({ kind }) => /Role|AdmissionPolicy/.test(kind)), HUB_TARGET_BINDING];
  await Promise.all(access.map((object) => hub.delete(locate(object), {})));
  await deleteAll(hub, SECRETS, await listAll(hub, SECRETS, { labelSelector: OUR_SECRETS }));
  const leases = await listAll(hub, HEARTBEATS);
  await deleteAll(
    hub,
    HEARTBEATS,
    leases.filter(({ metadata }) => metadata.name.startsWith(HEARTBEAT_PREFIX)),
  );
  onStep?.({ done: 'remove' });
  return { namespaceKeptBecause: await removeNamespace(hub) };
}
