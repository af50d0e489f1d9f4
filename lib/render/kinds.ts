import type { RESTMapper, RESTMapping } from '../kube/discovery.ts';
import { groupKind, groupOf, type KubeObject, keyOf, type ObjectRef, type TypeMeta } from '../kube/objects.ts';
import { isPathSegment, type Location } from '../kube/paths.ts';
import type { Manifest } from '../manifests/manifest.ts';

export const CRD_KIND = 'CustomResourceDefinition.apiextensions.k8s.io';

interface CrdSpec {
  readonly group?: string;
  readonly scope?: string;
  readonly names?: { readonly kind?: string; readonly plural?: string };
  readonly versions?: readonly {
    readonly name?: string;
    readonly served?: boolean;
    readonly subresources?: { status?: object };
  }[];
}

/** A manifest has not been validated yet, so any field of a CRD may hold any value. */
function isName(value: unknown): value is string {
  return typeof value === 'string' && isPathSegment(value);
}

function kindsDefinedBy(crd: KubeObject): RESTMapping[] {
  const { group, scope, names, versions } = (crd.spec ?? {}) as CrdSpec;
  if (!Array.isArray(versions) || !isName(group) || !isName(names?.kind) || !isName(names.plural)) return [];
  const shared = { kind: names.kind, plural: names.plural, namespaced: scope !== 'Cluster', listable: true };
  return versions
    .filter((version) => version?.served && isName(version.name))
    .map(({ name, subresources }) => ({
      ...shared,
      apiVersion: `${group}/${name}`,
      hasStatus: subresources?.status !== undefined,
    }));
}

export function crdNameOf({ apiVersion, plural }: Pick<Location, 'apiVersion' | 'plural'>): string {
  return `${plural}.${groupOf(apiVersion)}`;
}

export function crdKeyOf(served: RESTMapping): string {
  return keyOf({ apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition', name: crdNameOf(served) });
}

export function locationOf(
  ref: ObjectRef,
  { apiVersion, plural }: Pick<RESTMapping, 'apiVersion' | 'plural'>,
): Location {
  return { apiVersion, plural, namespace: ref.namespace, name: ref.name };
}

/** The kinds that a cluster serves now, and those that it will once the Bundle's own CRDs are there. */
export class Kinds {
  readonly mapper: RESTMapper;
  readonly #definedByCrds: ReadonlyMap<string, readonly RESTMapping[]>;

  constructor(mapper: RESTMapper, manifests: readonly Manifest[] = []) {
    this.mapper = mapper;
    const crds = manifests.filter(
      ({ object }) => object.kind === 'CustomResourceDefinition' && groupKind(object) === CRD_KIND,
    );
    this.#definedByCrds = Map.groupBy(
      crds.flatMap(({ object }) => kindsDefinedBy(object)),
      groupKind,
    );
  }

  /** The mapping in the requested version if the cluster or a CRD of the Bundle has it, or else in any version. */
  find(type: TypeMeta): RESTMapping | undefined {
    const served = this.mapper.findExact(type);
    if (served) return served;
    const defined = this.#definedByCrds.get(groupKind(type));
    return (
      defined?.find(({ apiVersion }) => apiVersion === type.apiVersion) ??
      this.mapper.findAnyVersion(type) ??
      defined?.[0]
    );
  }
}
