import { newCache } from '../base/cache.ts';
import { digest } from '../base/json.ts';
import { SourceError } from '../manifests/manifest.ts';
import { readManifests } from '../manifests/read.ts';
import type { Tree } from '../trees/tree.ts';
import type { Capabilities, ServedResource } from './capabilities.ts';
import { CHART_FOLDER } from './chart-files.ts';

const CRD_FILE = new RegExp(`${CHART_FOLDER}crds/.*\\.(ya?ml|json)$`, 'i');

interface CrdSpec {
  readonly group?: string;
  readonly scope?: string;
  readonly names?: { readonly plural?: string; readonly kind?: string };
  readonly versions?: readonly ({ name?: string; served?: boolean; subresources?: { scale?: unknown } } | null)[];
}

export type DefinedResource = ServedResource & { readonly apiVersion: string };

const cache = newCache<DefinedResource[]>(10_000, (resources) => resources.length + 1);

function resourcesOf({ group, scope, names, versions }: CrdSpec): DefinedResource[] {
  return (Array.isArray(versions) ? versions : [])
    .filter((version) => version?.served)
    .map((version) => ({
      apiVersion: `${group}/${version.name}`,
      plural: String(names?.plural),
      kind: String(names?.kind),
      namespaced: scope === 'Namespaced',
      subresourceKinds: version.subresources?.scale ? ['Scale'] : undefined,
    }));
}

/** The resources that the CRDs in a file define. A file that cannot be read defines none, and fails once it is rendered. */
export function definedIn(text: string): DefinedResource[] {
  const key = digest(text.trim());
  try {
    const resources =
      cache.get(key) ??
      readManifests(text, 'crds')
        .filter(({ manifest }) => manifest.object.kind === 'CustomResourceDefinition')
        .flatMap(({ manifest }) => resourcesOf(manifest.object.spec ?? {}));
    cache.set(key, resources);
    return resources;
  } catch (error) {
    if (error instanceof SourceError) return [];
    throw error;
  }
}

export function definedByChart(loaded: Tree): DefinedResource[] {
  return [...loaded].filter(([file]) => CRD_FILE.test(file)).flatMap(([, bytes]) => definedIn(bytes.toString()));
}

export function serves(
  { resources }: Capabilities,
  { apiVersion, plural }: { apiVersion: string; plural: string },
): boolean {
  return resources[apiVersion]?.some((resource) => resource.plural === plural) ?? false;
}

/** `helm install` creates `crds/` before it renders, so templates see those kinds at the first install too. */
export function withDefined(capabilities: Capabilities, defined: readonly DefinedResource[]): Capabilities {
  const extended = { ...capabilities, resources: { ...capabilities.resources } };
  for (const { apiVersion, ...resource } of defined) {
    if (serves(extended, { apiVersion, ...resource })) continue;
    const served = [...(extended.resources[apiVersion] ?? []), resource];
    extended.resources[apiVersion] = served.sort((a, b) => (a.plural < b.plural ? -1 : 1));
  }
  return extended;
}
