export interface Resource {
  readonly apiVersion: string;
  readonly plural: string;
}

/** Without a namespace: a cluster-scoped kind, or every namespace. */
export interface Collection extends Resource {
  readonly namespace?: string;
}

export interface Location extends Collection {
  readonly name: string;
}

export type Query = Readonly<Record<string, string | undefined>>;

export const SECRETS: Resource = { apiVersion: 'v1', plural: 'secrets' };
export const CONFIG_MAPS: Resource = { apiVersion: 'v1', plural: 'configmaps' };
export const NAMESPACES: Resource = { apiVersion: 'v1', plural: 'namespaces' };
export const EVENTS: Resource = { apiVersion: 'v1', plural: 'events' };
export const LEASES: Resource = { apiVersion: 'coordination.k8s.io/v1', plural: 'leases' };
export const CRDS: Resource = { apiVersion: 'apiextensions.k8s.io/v1', plural: 'customresourcedefinitions' };

/** Whether a name can stand for itself in a URL path. */
export function isPathSegment(name: unknown): boolean {
  return typeof name === 'string' && !/^\.{0,2}$|[/%]/.test(name) && name.isWellFormed();
}

function segment(name: string): string {
  if (!isPathSegment(name)) throw new Error('a name is empty, is only dots, or holds / or %');
  return `/${encodeURIComponent(name)}`;
}

export function pathOf(
  at: Collection & { readonly name?: string; readonly subresource?: string },
  query: Query = {},
): string {
  const path = [
    at.apiVersion.includes('/') ? 'apis' : 'api',
    ...at.apiVersion.split('/'),
    ...(at.namespace ? ['namespaces', at.namespace] : []),
    at.plural,
    ...[at.name, at.subresource].filter((part) => part !== undefined),
  ];
  const given = Object.entries(query).filter((pair): pair is [string, string] => pair[1] !== undefined);
  return path.map(segment).join('') + (given.length > 0 ? `?${new URLSearchParams(given)}` : '');
}

/** A field selector for one name, which may hold characters that the selector syntax uses. */
export function byName(name: string): string {
  return `metadata.name=${name.replace(/[\\,=]/g, '\\$&')}`;
}
