// The patches that make Flux or Argo CD leave an app's objects alone, now and when its own object is deleted.
import { isRecord, type JsonObject, parseJson, toJson } from '../base/json.ts';
import type { KubeObject } from '../kube/objects.ts';

/** On the other tool's object. It holds the fields of its spec as they were, so that a second import reads the same. */
export const IMPORTED_ANNOTATION = 'kubeferry.dev/imported';
/** Helm finds its records by `owner=helm`. With this value they are kept, and `helm uninstall` finds nothing to delete. */
export const IMPORTED_OWNER = 'helm-imported';
const ARGO_FINALIZER = 'resources-finalizer.argocd.argoproj.io';

interface LetGo {
  readonly spec: JsonObject;
  readonly annotations?: Readonly<Record<string, string>>;
}

/** A parent Kustomization then neither resets the object nor deletes it. */
const LEFT_BY_PARENT = {
  'kustomize.toolkit.fluxcd.io/reconcile': 'disabled',
  'kustomize.toolkit.fluxcd.io/prune': 'disabled',
};

const BY_KIND: Readonly<Record<string, (spec: JsonObject) => LetGo>> = {
  Kustomization: () => ({ spec: { suspend: true, prune: false }, annotations: LEFT_BY_PARENT }),
  HelmRelease: () => ({ spec: { suspend: true }, annotations: LEFT_BY_PARENT }),
  Application: () => ({
    spec: { syncPolicy: { automated: null } },
    annotations: { 'argocd.argoproj.io/skip-reconcile': 'true' },
  }),
  // The set would otherwise undo the patch of each of its Applications.
  ApplicationSet: ({ ignoreApplicationDifferences }) => ({
    spec: {
      syncPolicy: { preserveResourcesOnDeletion: true },
      ignoreApplicationDifferences: [
        ...(Array.isArray(ignoreApplicationDifferences) ? ignoreApplicationDifferences : []),
        { jsonPointers: ['/spec/syncPolicy', '/metadata/annotations', '/metadata/finalizers'] },
      ],
    },
  }),
};

export function isLetGo({ metadata }: KubeObject): boolean {
  return metadata.annotations?.[IMPORTED_ANNOTATION] !== undefined || metadata.labels?.owner === IMPORTED_OWNER;
}

/** The object with the spec that it had before `letGoPatch`. */
export function asBeforeImport(object: KubeObject): KubeObject {
  const before = object.metadata.annotations?.[IMPORTED_ANNOTATION];
  if (!before || !isRecord(object.spec)) return object;
  const fields = Object.entries({ ...object.spec, ...parseJson<JsonObject>(before) });
  return { ...object, spec: Object.fromEntries(fields.filter(([, value]) => value !== null)) };
}

/** One merge patch, so that no cut leaves an object half let go. An object of any other kind is a record of Helm's. */
export function letGoPatch(object: KubeObject): { metadata: JsonObject; spec?: JsonObject } {
  const before = asBeforeImport(object).spec;
  const letGo = isRecord(before) && BY_KIND[object.kind]?.(before);
  if (!letGo) return { metadata: { labels: { owner: IMPORTED_OWNER } } };
  const replaced = Object.fromEntries(Object.keys(letGo.spec).map((key) => [key, before[key] ?? null]));
  const annotations = { ...letGo.annotations, [IMPORTED_ANNOTATION]: toJson(replaced) };
  const finalizers = object.metadata.finalizers?.filter((name) => !name.startsWith(ARGO_FINALIZER));
  return { metadata: { annotations, finalizers }, spec: letGo.spec };
}

/** The name of the Application that deploys this Application or ApplicationSet. */
export function argoParentOf({ metadata: { annotations, labels } }: KubeObject): string | undefined {
  const tracked = annotations?.['argocd.argoproj.io/tracking-id']?.split(':')[0];
  return tracked ?? labels?.['argocd.argoproj.io/instance'] ?? labels?.['app.kubernetes.io/instance'];
}
