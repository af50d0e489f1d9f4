import { digestOf } from '../base/json.ts';
import { keyOf } from '../kube/objects.ts';
import { BEFORE_HOOKS_WAVE, type Hook, hasGeneratedName } from '../manifests/hooks.ts';
import { crdKeyOf } from './kinds.ts';
import type { Rendered } from './render.ts';

/** The API server cuts a `generateName` to this length, and adds five characters. */
const LONGEST_PREFIX = 58;

export interface RenderedHook extends Rendered {
  readonly hook: Hook;
  /** The same in every revision. Hooks for different events may share a name, and so a key. */
  readonly id: string;
}

/** Gives each hook its `id`. Of hooks that have one object and the same events, the last one counts. */
export function identifyHooks(manifests: readonly Rendered[]): RenderedHook[] {
  const byId = new Map<string, RenderedHook>();
  const generated = new Map<string, number>();
  for (const manifest of manifests) {
    const { key, object, policy } = manifest;
    if (!policy.hook) continue;
    if (hasGeneratedName(object.metadata)) generated.set(key, (generated.get(key) ?? 0) + 1);
    const id = digestOf([key, policy.hook.run ? 'run' : policy.hook.stages, generated.get(key)]).slice(0, 12);
    byId.set(id, { ...manifest, hook: policy.hook, id });
  }
  return [...byId.values()];
}

/** The hook with the name that its object has in the task of that mark. */
export function withName(hook: RenderedHook, mark: string): RenderedHook {
  const { object } = hook;
  if (!hasGeneratedName(object.metadata)) return hook;
  const name = `${object.metadata.name.slice(0, LONGEST_PREFIX)}${mark.slice(0, 5)}`;
  const ref = { ...hook.ref, name };
  return { ...hook, ref, key: keyOf(ref), object: { ...object, metadata: { ...object.metadata, name } } };
}

/** Moves the Namespaces and CRDs that an early hook needs to a wave before the hooks. */
export function withContainersFirst(
  manifests: readonly Rendered[],
  hooks: readonly RenderedHook[],
): readonly Rendered[] {
  if (hooks.length === 0) return manifests;
  const early = hooks.filter(({ hook }) =>
    Object.values(hook.stages)
      .flat()
      .some((stage) => stage === 'pre' || stage === 'sync'),
  );
  const needed = new Set(
    early.flatMap(({ ref, mapping }) => [`Namespace//${ref.namespace}`, mapping && crdKeyOf(mapping)]),
  );
  return manifests.map((manifest) =>
    needed.has(manifest.key) ? { ...manifest, policy: { ...manifest.policy, wave: BEFORE_HOOKS_WAVE } } : manifest,
  );
}
