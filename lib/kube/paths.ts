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

/** Whether `name` is safe to use as one segment of a URL path. */
export function isPathSegment(name: unknown): boolean {
  return typeof name === 'string' && !/^\.{0,2}$|[/%]/.test(name) && name.isWellFormed();
}

function encodeSegment(name: string): string {
  if (!isPathSegment(name)) throw new Error('a name is empty, is only dots, or holds / or %');
  return `/${encodeURIComponent(name)}`;
}

export function pathOf(
  location: Collection & { readonly name?: string; readonly subresource?: string },
  query: Query = {},
): string {
  const path = [
    location.apiVersion.includes('/') ? 'apis' : 'api',
    ...location.apiVersion.split('/'),
    ...(location.namespace ? ['namespaces', location.namespace] : []),
    location.plural,
    ...[location.name, location.subresource].filter((part) => part !== undefined),
  ];
  const parameters = Object.entries(query).filter((pair): pair is [string, string] => pair[1] !== undefined);
  return path.map(encodeSegment).join('') + (parameters.length > 0 ? `?${new URLSearchParams(parameters)}` : '');
}

/** A field selector for one name, which may hold characters that the selector syntax uses. */
export function nameSelector(name: string): string {
  return `metadata.name=${name.replace(/[\\,=]/g, '\\$&')}`;
}
