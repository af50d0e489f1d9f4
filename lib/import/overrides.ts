// Turns what Flux and Argo CD add to a kustomization into overrides.
import type { Override } from '../api/types.ts';
import { isRecord, type JsonObject, toJson } from '../base/json.ts';
import { groupOf, type KubeObject, refOf } from '../kube/objects.ts';
import { applyOverride, overrideMatches } from '../render/override.ts';
import { unlessEmpty } from './app.ts';
import type { Fields } from './fields.ts';

type Operation = NonNullable<Override['jsonPatch']>[number];

/** The names that a pattern of kustomize matches: `[undefined]` for all, and undefined if they cannot be listed. */
function namesIn(pattern: string | undefined): (string | undefined)[] | undefined {
  if (pattern === undefined || pattern === '.*') return [undefined];
  const names = pattern.replace(/^\((.*)\)$/, '$1').split('|');
  return names.every((name) => /^[\w.:-]+$/.test(name)) ? names : undefined;
}

function targetsOf(target: Fields): Override['target'][] | undefined {
  const [kinds, names, namespaces] = ['kind', 'name', 'namespace'].map((key) => namesIn(target.text(key)));
  const group = target.text('group');
  target.take('version');
  const selectors = [target.text('labelSelector'), target.text('annotationSelector')];
  if (!kinds || !names || !namespaces || selectors.some(Boolean)) return undefined;
  return kinds.flatMap((kind) =>
    names.flatMap((name) => namespaces.map((namespace) => ({ group, kind, name, namespace }))),
  );
}

/** One item of `patches`. Undefined if no override can select what it does. */
export function patchOverrides(item: Fields): Override[] | undefined {
  const documents = item.yaml('patch');
  const targets = item.at('target').exists ? targetsOf(item.at('target')) : [];
  return (
    targets &&
    documents.flatMap((document): Override[] => {
      if (Array.isArray(document)) return targets.map((target) => ({ target, jsonPatch: document }));
      if (!isRecord(document)) return item.refuse('it is neither a JSON patch nor a partial object');
      const { apiVersion, kind, metadata, ...rest } = document;
      const { name, namespace, ...others } = isRecord(metadata) ? metadata : {};
      const own = { group: apiVersion && groupOf(String(apiVersion)), kind, name, namespace } as Override['target'];
      const change =
        rest.$patch === 'delete' ? { omit: true as const } : { patch: { ...rest, metadata: unlessEmpty(others) } };
      return (targets.length > 0 ? targets : [own]).map((target) => ({ target, ...change }));
    })
  );
}

export function metadataOverrides(labels: JsonObject, annotations: JsonObject): Override[] {
  const metadata = unlessEmpty({ labels: unlessEmpty(labels), annotations: unlessEmpty(annotations) });
  return metadata ? [{ target: {}, patch: { metadata } }] : [];
}

export function pointerTo(key: string): string {
  return `/${key.replaceAll('~', '~0').replaceAll('/', '~1')}`;
}

/** An override that leaves the fields at `pointers` to others. */
export function ignoreOverride(target: Override['target'], pointers: readonly string[]): Override {
  return { target, patch: { metadata: { annotations: { 'kubeferry.dev/ignore-fields': pointers.join(',') } } } };
}

function operations(from: unknown, to: unknown, path: string): Operation[] {
  if (from === undefined) return to === undefined ? [] : [{ op: 'add', path, value: to }];
  if (to === undefined) return [{ op: 'remove', path }];
  if (toJson(from) === toJson(to)) return [];
  const areAlike = Array.isArray(from)
    ? Array.isArray(to) && from.length === to.length
    : isRecord(from) && isRecord(to);
  if (!areAlike) return [{ op: 'replace', path, value: to }];
  const [before, after] = [from, to] as [JsonObject, JsonObject];
  return Object.keys({ ...before, ...after }).flatMap((key) =>
    operations(before[key], after[key], path + pointerTo(key)),
  );
}

export interface Difference {
  readonly overrides: Override[];
  /** The objects that the source lacks. */
  readonly added: KubeObject[];
  /** It lists single objects as they are today, and so does not follow the repository. */
  readonly isFrozen: boolean;
}

/**
 * The overrides that turn `plain`, which a Bundle's source gives, into `wanted`, which the other tool builds. They are
 * those of `translated` that apply, and then patches for whatever still differs.
 */
export function difference(
  plain: readonly KubeObject[],
  wanted: readonly KubeObject[],
  translated: readonly Override[],
  namespace = 'default',
): Difference {
  const placed = (object: KubeObject): KubeObject => ({
    ...object,
    metadata: { ...object.metadata, namespace: object.metadata.namespace ?? namespace },
  });
  let objects = plain.map((object) => ({ ref: refOf(placed(object)), object: placed(object) }));
  const kept = translated.filter((override) => {
    const results = objects.map(({ ref, object }) =>
      overrideMatches(override, ref) ? applyOverride(object, override) : { object },
    );
    if (results.some((result) => 'error' in result) || !objects.some(({ ref }) => overrideMatches(override, ref)))
      return false;
    objects = objects.flatMap(({ ref }, index) => {
      const result = results[index];
      return result && 'object' in result ? { ref, object: result.object } : [];
    });
    return true;
  });
  const left = new Set(wanted);
  const fixes = objects.flatMap(({ ref, object }): Override[] => {
    const isNamesake = (other: KubeObject): boolean =>
      other.apiVersion === object.apiVersion &&
      other.kind === object.kind &&
      other.metadata.name === object.metadata.name;
    const namesakes = [...left].filter(isNamesake);
    const match =
      namesakes.find((other) => placed(other).metadata.namespace === object.metadata.namespace) ?? namesakes[0];
    const isAmbiguous = objects.filter((other) => isNamesake(other.object)).length > 1;
    const target = { kind: ref.kind, name: ref.name, namespace: isAmbiguous ? ref.namespace : undefined };
    if (!match) return [{ target, omit: true }];
    left.delete(match);
    const jsonPatch = operations(object, placed(match), '');
    return jsonPatch.length > 0 ? [{ target, jsonPatch }] : [];
  });
  return { overrides: [...kept, ...fixes], added: [...left], isFrozen: fixes.length + left.size > 0 };
}

export const FROZEN =
  'what it changes is written into the Bundle object by object, as it builds today: move it into the kustomization, and import again';
