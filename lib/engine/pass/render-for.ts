import type { Inventory } from '../../inventory/inventory.ts';
import { matchingNamespaces } from '../../inventory/namespaces.ts';
import type { KubeClient } from '../../kube/client.ts';
import { ignoring } from '../../kube/errors.ts';
import type { HasMetadata, ObjectRef } from '../../kube/objects.ts';
import { NAMESPACES } from '../../kube/paths.ts';
import { SourceError } from '../../manifests/manifest.ts';
import { type Rendering, render } from '../../render/render.ts';
import { dependenciesOf } from '../../revisions/dependencies.ts';
import type { Snapshot } from '../../revisions/snapshot.ts';
import type { Target } from './target.ts';

export interface TargetRendering extends Rendering {
  readonly namespaces?: NonNullable<Inventory['namespaces']> & { readonly names: readonly string[] };
}

/** As the tenant, whose status would otherwise name namespaces that it may not see. */
async function listNamespaces(client: KubeClient): Promise<HasMetadata[]> {
  const listed = await client.list<HasMetadata>(NAMESPACES, { metadataOnly: true }).catch(ignoring(403));
  if (!listed) throw new SourceError('namespaceSelector needs the right to list namespaces on the cluster');
  return listed;
}

/** Asks the cluster what rendering needs to know of it. `alsoKinds` are kinds that the catalog must be current for too. */
export async function renderFor(
  { cluster, connection, tenantClient: client }: Target,
  snapshot: Snapshot,
  alsoKinds: readonly Pick<ObjectRef, 'apiVersion' | 'kind'>[] = [],
): Promise<TargetRendering> {
  const selector = snapshot.settings.namespaceSelector;
  const awaited = dependenciesOf(snapshot).flatMap(({ object }) => object ?? []);
  const [catalog, listed] = await Promise.all([
    connection.discovery.mapperFor([...snapshot.manifests.map(({ object }) => object), ...awaited, ...alsoKinds]),
    selector ? listNamespaces(client) : [],
  ]);
  const namespaces = selector && {
    selector,
    ...matchingNamespaces(
      selector,
      listed.map(({ metadata }) => metadata),
    ),
  };
  return { ...render(snapshot, { cluster, mapper: catalog, namespaces: namespaces?.names }), namespaces };
}
