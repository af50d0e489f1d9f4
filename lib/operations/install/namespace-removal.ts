import pMap from 'p-map';
import { ADMIN_NAMESPACE } from '../../api/names.ts';
import { valueAt } from '../../base/pointers.ts';
import { listSome } from '../../base/words.ts';
import type { KubeClient } from '../../kube/client.ts';
import { Discovery } from '../../kube/discovery.ts';
import { ignoreCodes } from '../../kube/errors.ts';
import { type HasMetadata, type KubeObject, type Metadata, nameOf } from '../../kube/objects.ts';
import { type Location, NAMESPACES, pathOf } from '../../kube/paths.ts';

const AT_ONCE = 8;
const API_SERVICES = { apiVersion: 'apiregistration.k8s.io/v1', plural: 'apiservices' };
const NAMESPACE: Location = { ...NAMESPACES, name: ADMIN_NAMESPACE };
/** What Kubernetes puts in every namespace. */
const DEFAULT_OBJECTS = ['ServiceAccount/default', 'ConfigMap/kube-root-ca.crt'];

interface NamespacedObject {
  readonly kind: string;
  readonly at: Location;
  readonly metadata: Metadata;
}

/** Lists every object in the admin namespace. Throws if some kind cannot be listed. */
async function listContents(hub: KubeClient): Promise<NamespacedObject[]> {
  const [mapper, services] = await Promise.all([new Discovery(hub).mapperFor([]), hub.list(API_SERVICES)]);
  const down = services.find((service) => mapper.isStale(`${valueAt(service, '/spec/group') ?? ''}/any`));
  if (down) throw new Error(`the API ${down.metadata.name} is not answering`);
  const kinds = mapper.kinds().filter(({ namespaced, listable }) => namespaced && listable);
  const lists = await pMap(
    kinds,
    async ({ apiVersion, plural, kind }) => {
      const of = { apiVersion, plural, namespace: ADMIN_NAMESPACE };
      // Discovery lags a CRD that has just gone.
      const objects = await hub.list<HasMetadata>(of, { metadataOnly: true }).catch(ignoreCodes(404));
      return (objects ?? []).map(({ metadata }) => ({ kind, metadata, at: { ...of, name: metadata.name } }));
    },
    { concurrency: AT_ONCE },
  );
  return lists.flat();
}

function isDefaultObject({ kind, metadata }: NamespacedObject): boolean {
  return kind === 'Event' || DEFAULT_OBJECTS.includes(`${kind}/${metadata.name}`);
}

/**
 * Empties and finalizes the terminating namespace, as the namespace controller does. A hub may be a bare API server
 * with no controllers, where the namespace would otherwise stay Terminating.
 */
async function finalizeNamespace(hub: KubeClient, terminating: KubeObject): Promise<void> {
  const remove = ({ at }: NamespacedObject): Promise<KubeObject | undefined> => hub.delete(at, {});
  const remains = await pMap(await listContents(hub), remove, { concurrency: AT_ONCE });
  if (remains.some((object) => object?.metadata.finalizers?.length)) return;
  const metadata = { name: ADMIN_NAMESPACE, uid: terminating.metadata.uid };
  const body = { apiVersion: 'v1', kind: 'Namespace', metadata, spec: { finalizers: [] } };
  await hub.request('PUT', pathOf({ ...NAMESPACE, subresource: 'finalize' }), { body }).catch(ignoreCodes(404, 409));
}

/** Deletes the admin namespace, unless someone else has put objects in it or metadata on it. Returns why it stays. */
export async function removeNamespace(hub: KubeClient): Promise<string | undefined> {
  const namespace = await hub.get(NAMESPACE);
  if (!namespace) return undefined;
  const { labels = {}, annotations, ownerReferences, finalizers } = namespace.metadata;
  const isBare = Object.keys(labels).every((label) => label === 'kubernetes.io/metadata.name');
  if (!isBare || annotations || ownerReferences || finalizers) return 'someone else has labelled or annotated it';
  const contents = await listContents(hub).catch((error: Error) => error);
  if (contents instanceof Error) return `what it holds is not known: ${contents.message}`;
  const others = contents.filter((object) => !isDefaultObject(object));
  if (others.length > 0)
    return `it holds ${listSome(others.map(({ kind, metadata }) => nameOf({ kind, name: metadata.name })))}`;
  if (!namespace.metadata.deletionTimestamp) await hub.delete(NAMESPACE, namespace.metadata);
  await finalizeNamespace(hub, namespace);
  return undefined;
}
