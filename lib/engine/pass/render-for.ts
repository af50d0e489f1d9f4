import type { Inventory } from '../../inventory/inventory.ts';
import { matchingNamespaces } from '../../inventory/namespaces.ts';
import type { KubeClient } from '../../kube/client.ts';
import { ignoreCodes } from '../../kube/errors.ts';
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

/** Call with the tenant's client. Otherwise status would name namespaces that the tenant may not see. */
async function listNamespaces(client: KubeClient): Promise<HasMetadata[]> {
  const listed = await client.list<HasMetadata>(NAMESPACES, { metadataOnly: true }).catch(ignoreCodes(403));
  if (!listed) throw new SourceError('namespaceSelector needs the right to list namespaces on the cluster');
  return listed;
}

/** Reads the cluster's kinds and namespaces, and renders for it. The result's RESTMapper is current for `alsoKinds` too. */
export async function renderFor(
  { cluster, discovery, tenantClient }: Target,
  snapshot: Snapshot,
  alsoKinds: readonly Pick<ObjectRef, 'apiVersion' | 'kind'>[] = [],
): Promise<TargetRendering> {
  const selector = snapshot.settings.namespaceSelector;
  const awaited = dependenciesOf(snapshot).flatMap(({ object }) => object ?? []);
  const [mapper, listed] = await Promise.all([
    discovery.mapperFor([...snapshot.manifests.map(({ object }) => object), ...awaited, ...alsoKinds]),
    selector ? listNamespaces(tenantClient) : [],
  ]);
  const namespaces = selector && {
    selector,
    ...matchingNamespaces(
      selector,
      listed.map(({ metadata }) => metadata),
    ),
  };
  return { ...render(snapshot, { cluster, mapper, namespaces: namespaces?.names }), namespaces };
}
