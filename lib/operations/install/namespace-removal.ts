import pMap from 'p-map';
import { ADMIN_NAMESPACE } from '../../api/names.ts';
import { valueAt } from '../../base/pointers.ts';
import { listSome } from '../../base/words.ts';
import type { KubeClient } from '../../kube/client.ts';
import { Discovery } from '../../kube/discovery.ts';
import { ignoring } from '../../kube/errors.ts';
import { type HasMetadata, type KubeObject, type Metadata, nameOf } from '../../kube/objects.ts';
import { type Location, NAMESPACES, pathOf } from '../../kube/paths.ts';

const AT_ONCE = 8;
const API_SERVICES = { apiVersion: 'apiregistration.k8s.io/v1', plural: 'apiservices' };
const NAMESPACE: Location = { ...NAMESPACES, name: ADMIN_NAMESPACE };
/** What Kubernetes puts in every namespace. */
const FURNITURE = ['ServiceAccount/default', 'ConfigMap/kube-root-ca.crt'];

interface Held {
  readonly kind: string;
  readonly at: Location;
  readonly metadata: Metadata;
}

/** Throws if some kind cannot be listed. */
async function contentsOf(hub: KubeClient): Promise<Held[]> {
  const [catalog, services] = await Promise.all([new Discovery(hub).mapperFor([]), hub.list(API_SERVICES)]);
  const down = services.find((service) => catalog.isStale(`${valueAt(service, '/spec/group') ?? ''}/any`));
  if (down) throw new Error(`the API ${down.metadata.name} is not answering`);
  const kinds = catalog.kinds().filter(({ namespaced, listable }) => namespaced && listable);
  const lists = await pMap(
    kinds,
    async ({ apiVersion, plural, kind }) => {
      const of = { apiVersion, plural, namespace: ADMIN_NAMESPACE };
      // Discovery lags a CRD that has just gone.
      const objects = await hub.list<HasMetadata>(of, { metadataOnly: true }).catch(ignoring(404));
      return (objects ?? []).map(({ metadata }) => ({ kind, metadata, at: { ...of, name: metadata.name } }));
    },
    { concurrency: AT_ONCE },
  );
  return lists.flat();
}

function isFurniture({ kind, metadata }: Held): boolean {
  return kind === 'Event' || FURNITURE.includes(`${kind}/${metadata.name}`);
}

/** Does the namespace controller's part, since a hub may be a bare API server, where the namespace would never go. */
async function finish(hub: KubeClient, terminating: KubeObject): Promise<void> {
  const remove = ({ at }: Held): Promise<KubeObject | undefined> => hub.delete(at, {});
  const remains = await pMap(await contentsOf(hub), remove, { concurrency: AT_ONCE });
  if (remains.some((object) => object?.metadata.finalizers?.length)) return;
  const metadata = { name: ADMIN_NAMESPACE, uid: terminating.metadata.uid };
  const body = { apiVersion: 'v1', kind: 'Namespace', metadata, spec: { finalizers: [] } };
  await hub.request('PUT', pathOf({ ...NAMESPACE, subresource: 'finalize' }), { body }).catch(ignoring(404, 409));
}

/** Deletes the admin namespace if nothing in it or on it is anyone else's. Otherwise says why it stays. */
export async function removeNamespace(hub: KubeClient): Promise<string | undefined> {
  const namespace = await hub.get(NAMESPACE);
  if (!namespace) return undefined;
  const { labels = {}, annotations, ownerReferences, finalizers } = namespace.metadata;
  const isBare = Object.keys(labels).every((label) => label === 'kubernetes.io/metadata.name');
  if (!isBare || annotations || ownerReferences || finalizers) return 'someone else has labelled or annotated it';
  const contents = await contentsOf(hub).catch((error: Error) => error);
  if (contents instanceof Error) return `what it holds is not known: ${contents.message}`;
  const others = contents.filter((held) => !isFurniture(held));
  if (others.length > 0)
    return `it holds ${listSome(others.map(({ kind, metadata }) => nameOf({ kind, name: metadata.name })))}`;
  if (!namespace.metadata.deletionTimestamp) await hub.delete(NAMESPACE, namespace.metadata);
  await finish(hub, namespace);
  return undefined;
}
