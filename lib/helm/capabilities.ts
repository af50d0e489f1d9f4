import type { KubeClient } from '../kube/client.ts';
import { AGGREGATED_DISCOVERY, type APIGroupDiscoveryList } from '../kube/discovery.ts';

export interface ServedResource {
  readonly plural: string;
  readonly kind: string;
  readonly namespaced: boolean;
  /** The other kinds that its subresources answer with, such as Scale. Helm lists them too. */
  readonly subresourceKinds?: readonly string[];
}

/** What a chart can learn of a cluster through `.Capabilities`. Equal clusters give equal JSON, so it can be digested. */
export interface Capabilities {
  readonly version: { readonly gitVersion: string; readonly major: string; readonly minor: string };
  /** By apiVersion. */
  readonly resources: Readonly<Record<string, readonly ServedResource[]>>;
}

function servedResources(lists: readonly APIGroupDiscoveryList[]): Capabilities['resources'] {
  const served: Record<string, ServedResource[]> = {};
  for (const { metadata, versions = [] } of lists.flatMap((list) => list.items ?? [])) {
    for (const { version, resources = [] } of versions) {
      served[metadata.name ? `${metadata.name}/${version}` : version] = resources
        .map(({ resource, responseKind, scope, subresources = [] }) => {
          const kind = responseKind?.kind ?? '';
          const others = new Set(subresources.flatMap((subresource) => subresource.responseKind?.kind ?? []));
          others.delete(kind);
          const subresourceKinds = others.size > 0 ? [...others].sort() : undefined;
          return { plural: resource, kind, namespaced: scope === 'Namespaced', subresourceKinds };
        })
        .sort((a, b) => (a.plural < b.plural ? -1 : 1));
    }
  }
  return served;
}

/** Takes three requests, sent together. */
export async function readCapabilities(client: Pick<KubeClient, 'request'>): Promise<Capabilities> {
  const discover = (path: string): Promise<APIGroupDiscoveryList> =>
    client.request<APIGroupDiscoveryList>('GET', path, { accept: AGGREGATED_DISCOVERY });
  const [{ gitVersion, major, minor }, ...lists] = await Promise.all([
    client.request<Capabilities['version']>('GET', '/version'),
    discover('/api'),
    discover('/apis'),
  ]);
  return { version: { gitVersion, major, minor }, resources: servedResources(lists) };
}
