import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import { ADMIN_NAMESPACE, CONTROL_ANNOTATIONS, FINALIZER, HEARTBEAT_PREFIX, LABEL } from '../../lib/api/names.ts';
import { BUNDLES, bundleAt, keyOfBundle, TARGET_CLUSTERS } from '../../lib/api/resources.ts';
import { pluralize } from '../../lib/base/words.ts';
import type { KubeClient, ListOptions } from '../../lib/kube/client.ts';
import { ignoring } from '../../lib/kube/errors.ts';
import type { HasMetadata } from '../../lib/kube/objects.ts';
import { type Collection, SECRETS } from '../../lib/kube/paths.ts';
import { HOLDS_KUBECONFIG, HUB_TARGET_BINDING } from '../../lib/operations/clusters/credentials.ts';
import { installedObjects, locate } from '../../lib/operations/install/install.ts';
import { removeNamespace } from '../../lib/operations/install/namespace-removal.ts';
import { HEARTBEATS } from '../../lib/operations/status/watcher-health.ts';
import { hasFinalizer } from '../../lib/status/observed.ts';
import { type HubOptions, hubAccess, openHub } from '../input/hub.ts';
import { say } from '../output/terminal.ts';

const AT_ONCE = { concurrency: 16 };
const CRDS_GO_WITHIN_MS = 10 * 60_000;
/** Not the inventories, which are here if the hub is a target: they belong with the objects that stay. */
const OUR_SECRETS = `${LABEL.holds} in (source,revision,revision-part,report,report-part,${HOLDS_KUBECONFIG})`;

async function listAll(hub: KubeClient, of: Collection, options?: ListOptions): Promise<HasMetadata[]> {
  return (await hub.list<HasMetadata>(of, { ...options, metadataOnly: true }).catch(ignoring(404))) ?? [];
}

async function deleteAll(hub: KubeClient, of: Collection, objects: readonly HasMetadata[]): Promise<void> {
  const remove = ({ metadata: { namespace, name, uid } }: HasMetadata): Promise<unknown> =>
    hub.delete({ ...of, namespace, name }, { uid }).catch(ignoring(404, 409));
  await pMap(objects, remove, AT_ONCE);
}

/** A removal that was already ordered checks this annotation before it prunes. */
async function orphan(hub: KubeClient, bundles: readonly HasMetadata[]): Promise<void> {
  const patch = { metadata: { annotations: { [CONTROL_ANNOTATIONS.orphan]: 'true' } } };
  const annotate = (bundle: HasMetadata): Promise<unknown> =>
    hub.mergePatch(bundleAt(keyOfBundle(bundle)), patch, {}, { metadataOnly: true }).catch(ignoring(404));
  await pMap(bundles, annotate, AT_ONCE);
}

async function release(hub: KubeClient, bundle: HasMetadata): Promise<void> {
  const patch = { metadata: { finalizers: bundle.metadata.finalizers?.filter((other) => other !== FINALIZER) } };
  await hub
    .mergePatch(bundleAt(keyOfBundle(bundle)), patch, bundle.metadata, { metadataOnly: true })
    .catch(ignoring(404, 409));
}

/** Deleting a CRD deletes its objects. Only then is our finalizer taken off, as a running function would put it back. */
async function removeCrds(hub: KubeClient): Promise<void> {
  const crds = installedObjects()
    .filter(({ kind }) => kind === 'CustomResourceDefinition')
    .map(locate);
  await Promise.all(crds.map((at) => hub.delete(at, {})));
  const deadline = Date.now() + CRDS_GO_WITHIN_MS;
  while ((await Promise.all(crds.map((at) => hub.get(at, { metadataOnly: true })))).some(Boolean)) {
    const going = (await listAll(hub, BUNDLES)).filter(({ metadata }) => metadata.deletionTimestamp);
    await pMap(going.filter(hasFinalizer), (bundle) => release(hub, bundle), AT_ONCE);
    if (Date.now() > deadline)
      throw new Error(
        "the CRDs are still there; another tool's finalizer may hold one of their objects: see kubectl get kubeferry -A",
      );
    await sleep(100);
  }
}

/** Any part counts, so that an uninstall that was cut short can be finished. */
async function isInstalled(hub: KubeClient): Promise<boolean> {
  const found = await Promise.all(installedObjects().map((object) => hub.get(locate(object), { metadataOnly: true })));
  return found.some(Boolean);
}

export async function run(options: HubOptions): Promise<void> {
  const hub = openHub(options);
  const { server } = hubAccess(options).cluster;
  if (!(await isInstalled(hub))) return say(`kubeferry is not installed on ${server}, so nothing was removed`);
  const [bundles, fleet] = await Promise.all([listAll(hub, BUNDLES), listAll(hub, TARGET_CLUSTERS)]);
  await orphan(hub, bundles);
  // With no cluster registered, no function can reach a target, whatever happens to the Bundles.
  await deleteAll(hub, TARGET_CLUSTERS, fleet);
  say(
    `orphaned ${pluralize(bundles.length, 'Bundle')} on ${pluralize(fleet.length, 'cluster')}; every delivered object stays`,
  );
  await removeCrds(hub);
  const access = [...installedObjects().filter(({ kind }) => kind.includes('Role')), HUB_TARGET_BINDING];
  await Promise.all(access.map((object) => hub.delete(locate(object), {})));
  await deleteAll(hub, SECRETS, await listAll(hub, SECRETS, { labelSelector: OUR_SECRETS }));
  const leases = await listAll(hub, HEARTBEATS);
  await deleteAll(
    hub,
    HEARTBEATS,
    leases.filter(({ metadata }) => metadata.name.startsWith(HEARTBEAT_PREFIX)),
  );
  say(`removed the CRDs, the roles, the history and the stored kubeconfigs from ${server}`);
  const cause = await removeNamespace(hub);
  say(cause ? `kept the namespace ${ADMIN_NAMESPACE}, as ${cause}` : `removed the namespace ${ADMIN_NAMESPACE}`);
}
