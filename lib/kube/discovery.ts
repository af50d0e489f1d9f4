import type { KubeClient } from './client.ts';
import { ApiError, UnreachableError } from './errors.ts';
import { groupKind, groupOf, type TypeMeta } from './objects.ts';
import type { Resource } from './paths.ts';

export const AGGREGATED_DISCOVERY = 'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList';
const CACHE_TTL_MS = 10 * 60_000;

export interface RESTMapping extends Resource {
  readonly kind: string;
  readonly namespaced: boolean;
  readonly hasStatus: boolean;
  readonly listable: boolean;
}

export interface APIGroupDiscoveryList {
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
        readonly subresources?: readonly {
          readonly subresource: string;
          readonly responseKind?: { readonly kind: string };
        }[];
      }[];
    }[];
  }[];
}

/** Maps a kind to its REST resource, from one snapshot of discovery. */
export class RESTMapper {
  /** By `groupKind`, with the preferred version first. */
  readonly #versions: Map<string, RESTMapping[]>;
  readonly #byKind: Map<string, RESTMapping[]>;
  readonly #staleGroups = new Set<string>();

  constructor(lists: readonly APIGroupDiscoveryList[]) {
    const mappings: RESTMapping[] = [];
    for (const { metadata, versions = [] } of lists.flatMap((list) => list.items ?? [])) {
      for (const { version, freshness, resources = [] } of versions) {
        if (freshness === 'Stale') this.#staleGroups.add(metadata.name ?? '');
        mappings.push(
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
    this.#versions = Map.groupBy(mappings, groupKind);
    this.#byKind = Map.groupBy(mappings, ({ kind }) => kind);
  }

  findExact(type: TypeMeta): RESTMapping | undefined {
    return this.#byKind.get(type.kind)?.find(({ apiVersion }) => apiVersion === type.apiVersion);
  }

  /** The mapping in the requested version, or else in the preferred one. Every version serves the same objects. */
  findAnyVersion(type: TypeMeta): RESTMapping | undefined {
    return this.findExact(type) ?? this.#versions.get(groupKind(type))?.[0];
  }

  /** Whether the group's aggregated API server is down, in which case its kinds are unknown. */
  isStale(apiVersion: string): boolean {
    return this.#staleGroups.has(groupOf(apiVersion));
  }

  kinds(): RESTMapping[] {
    return [...this.#versions.values()].flatMap((versions) => versions.slice(0, 1));
  }
}

/**
 * A cached RESTMapper for one cluster. It uses aggregated discovery, which takes two requests, and succeeds even if an
 * aggregated API server is down.
 */
export class Discovery {
  readonly #client: KubeClient;
  #cached: { readonly mapper: Promise<RESTMapper>; readonly fetchedAt: number } | undefined;

  constructor(client: KubeClient) {
    this.#client = client;
  }

  /** Returns the cached mapper if it is recent and has all of `types`. Otherwise runs discovery again. */
  async mapperFor(types: readonly TypeMeta[]): Promise<RESTMapper> {
    const cached =
      this.#cached && Date.now() - this.#cached.fetchedAt < CACHE_TTL_MS ? await this.#cached.mapper : undefined;
    return cached && types.every((type) => cached.findExact(type)) ? cached : this.#fetch();
  }

  invalidate(): void {
    this.#cached = undefined;
  }

  #fetch(): Promise<RESTMapper> {
    const read = async (path: string): Promise<APIGroupDiscoveryList> => {
      const list = await this.#client.request<APIGroupDiscoveryList>('GET', path, {
        accept: `${AGGREGATED_DISCOVERY},application/json`,
      });
      // A server without aggregated discovery answers with another kind, which would look like an empty cluster.
      if (list.kind === 'APIGroupDiscoveryList') return list;
      throw new UnreachableError(
        'Connection',
        'it has no aggregated discovery: kubeferry needs Kubernetes 1.30 or later',
      );
    };
    const mapper = Promise.all([read('/api'), read('/apis')]).then((lists) => new RESTMapper(lists));
    this.#cached = { mapper, fetchedAt: Date.now() };
    mapper.catch(() => this.invalidate());
    return mapper;
  }
}

/**
 * The error for a kind whose aggregated API server is down. It is a 503, so that callers retry and do not conclude that
 * the kind is not served.
 */
export function staleGroupError(apiVersion: string): ApiError {
  return new ApiError(
    503,
    JSON.stringify({ kind: 'Status', message: `the aggregated API ${apiVersion} is not answering` }),
  );
}
