import type { Override, TargetCluster } from '../api/types.ts';
import { valueAtPath } from '../base/pointers.ts';
import { groupOf, type KubeObject, type ObjectRef } from '../kube/objects.ts';
import { matchesSelector } from '../kube/selector.ts';
import { jsonPatch } from './json-patch.ts';
import { mergePatch } from './merge-patch.ts';
import { OverrideError } from './override-error.ts';

type OverrideResult = { readonly object: KubeObject } | { readonly omit: true } | { readonly error: string };

/** As in `targets`, a cluster counts if it is named or selected. With neither field, every cluster does. */
export function holdsFor({ clusterNames, clusterSelector }: Override, { metadata }: TargetCluster): boolean {
  if (clusterNames?.includes(metadata.name)) return true;
  return clusterSelector ? matchesSelector(clusterSelector, metadata.labels) : clusterNames === undefined;
}

export function overrideMatches({ target }: Override, ref: ObjectRef): boolean {
  return (
    (target.group === undefined || target.group === groupOf(ref.apiVersion)) &&
    (target.kind === undefined || target.kind === ref.kind) &&
    (target.namespace === undefined || target.namespace === (ref.namespace ?? '')) &&
    (target.name === undefined || target.name === ref.name)
  );
}

/** Checks that a patched manifest still has an identity, and that its labels and annotations are strings. */
function validatePatched(object: unknown): KubeObject {
  for (const field of ['apiVersion', 'kind', 'metadata.name']) {
    const value = valueAtPath(object, field.split('.'));
    if (typeof value !== 'string' || value === '') throw new OverrideError(`the result has no ${field}`);
  }
  const { namespace, labels, annotations } = (object as KubeObject).metadata;
  if (typeof (namespace ?? '') !== 'string') throw new OverrideError('metadata.namespace must be a string');
  for (const [field, map] of Object.entries({ labels, annotations })) {
    const isValid = typeof map === 'string' || Object.values(map ?? {}).every((value) => typeof value === 'string');
    if (!isValid) throw new OverrideError(`each value of metadata.${field} must be a string`);
  }
  return object as KubeObject;
}

export function applyOverride(object: KubeObject, override: Override): OverrideResult {
  if (override.omit) return { omit: true };
  try {
    const patched = override.patch ? mergePatch(object, override.patch) : jsonPatch(object, override.jsonPatch ?? []);
    return { object: validatePatched(patched) };
  } catch (error) {
    if (error instanceof OverrideError) return { error: error.message };
    throw error;
  }
}
