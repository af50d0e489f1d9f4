import type { KubeClient } from './client.ts';
import { ApiError, Unreachable } from './errors.ts';
import { groupKind, groupOf, type TypeMeta } from './objects.ts';
import type { Resource } from './paths.ts';

const AGGREGATED = 'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList';
const KEPT_MS = 10 * 60_000;

export interface RESTMapping extends Resource {
  readonly kind: string;
  readonly namespaced: boolean;
  readonly hasStatus: boolean;
  readonly listable: boolean;
}

interface GroupList {
  readonly kind?: string;
  readonly items?: readonly {
    readonly metadata: { readonly name?: string };
    readonly versions?: readonly {
      readonly version: string;
      readonly freshness?: string;
      readonly resources?: readonly {
        readonly resource: string;
        readonly responseKind?: { readonly kind: string };
        readonly scope: string;
        readonly verbs?: readonly string[];
        readonly subresources?: readonly { readonly subresource: string }[];
      }[];
    }[];
  }[];
}

/** The kinds that a cluster serves, as of one moment. */
export class RESTMapper {
  /** The preferred version comes first. */
  readonly #versions: Map<string, RESTMapping[]>;
  readonly #byKind: Map<string, RESTMapping[]>;
  readonly #staleGroups = new Set<string>();

  constructor(lists: readonly GroupList[]) {
    const served: RESTMapping[] = [];
    for (const { metadata, versions = [] } of lists.flatMap((list) => list.items ?? [])) {
      for (const { version, freshness, resources = [] } of versions) {
        if (freshness === 'Stale') this.#staleGroups.add(metadata.name ?? '');
        served.push(
          ...resources.map((resource) => ({
            apiVersion: metadata.name ? `${metadata.name}/${version}` : version,
            kind: resource.responseKind?.kind ?? '',
            plural: resource.resource,
            namespaced: resource.scope === 'Namespaced',
            hasStatus: resource.subresources?.some(({ subresource }) => subresource === 'status') ?? false,
            listable: resource.verbs?.includes('list') ?? false,
          })),
        );
      }
    }
    this.#versions = Map.groupBy(served, groupKind);
    this.#byKind = Map.groupBy(served, ({ kind }) => kind);
  }

  exactly(type: TypeMeta): RESTMapping | undefined {
    return this.#byKind.get(type.kind)?.find(({ apiVersion }) => apiVersion === type.apiVersion);
  }

  /** The version asked for, or else the preferred one: they are views of the same objects. */
  inAnyVersion(type: TypeMeta): RESTMapping | undefined {
    return this.exactly(type) ?? this.#versions.get(groupKind(type))?.[0];
  }

  /** The group's aggregated API server is down, so nothing is known about its kinds. */
  isStale(apiVersion: string): boolean {
    return this.#staleGroups.has(groupOf(apiVersion));
  }

  kinds(): RESTMapping[] {
    return [...this.#versions.values()].flatMap((versions) => versions.slice(0, 1));
  }
}

/** Aggregated discovery: two requests, neither of which a dead aggregated API can fail. */
export class Discovery {
  readonly #client: KubeClient;
  #known: { readonly catalog: Promise<RESTMapper>; readonly at: number } | undefined;

  constructor(client: KubeClient) {
    this.#client = client;
  }

  /** A catalog that is either fresh or has every one of `types`. */
  async mapperFor(types: readonly TypeMeta[]): Promise<RESTMapper> {
    const known = this.#known && Date.now() - this.#known.at < KEPT_MS ? await this.#known.catalog : undefined;
    return known && types.every((type) => known.exactly(type)) ? known : this.#read();
  }

  invalidate(): void {
    this.#known = undefined;
  }

  #read(): Promise<RESTMapper> {
    const read = async (path: string): Promise<GroupList> => {
      const list = await this.#client.request<GroupList>('GET', path, { accept: `${AGGREGATED},application/json` });
      // An older server's answer would read as a cluster that serves no kind at all.
      if (list.kind === 'APIGroupDiscoveryList') return list;
      throw new Unreachable('Connection', 'it has no aggregated discovery: kubeferry needs Kubernetes 1.30 or later');
    };
    const catalog = Promise.all([read('/api'), read('/apis')]).then((lists) => new RESTMapper(lists));
    this.#known = { catalog, at: Date.now() };
    catalog.catch(() => this.invalidate());
    return catalog;
  }
}

/** Nothing is known of a kind whose aggregated API server is down, so it is not taken for one that is not served. */
export function staleGroupError(apiVersion: string): ApiError {
  return new ApiError(
    503,
    JSON.stringify({ kind: 'Status', message: `the aggregated API ${apiVersion} is not answering` }),
  );
}
