// A clash is a field that the manifest does not name, and that makes the object invalid beside one that it does name:
// a probe's second handler, a defaulted `rollingUpdate`. This file searches for the fewest such fields.
import type { StatusCause } from '../../kube/errors.ts';
import { type FieldPath, isItem, setAt } from '../../kube/field-paths.ts';
import { FIELD_MANAGER, isOurApply, ourFields, unionFields } from '../../kube/managed-fields.ts';
import type { FieldSet, KubeObject, ManagedFields } from '../../kube/objects.ts';
import type { MetadataPatch } from './adoption.ts';

/** How many fields are tried one at a time, in each search that does so. */
const SINGLE_TRIES = 16;

/** Whether the API server accepts the update once these fields are removed. */
export type Accepts = (removed: readonly FieldPath[]) => Promise<boolean>;

function fieldNames(path: FieldPath): string[] {
  return path.filter((element) => !isItem(element)).map((element) => element.slice(2));
}

/** Such as `spec.ports.name`. It leaves out the keys of list items, which are values and may be secret. */
export function describePath(path: FieldPath): string {
  return fieldNames(path).join('.');
}

/** How many field names `path` and the cause share from the root. */
function nearness(path: FieldPath, { field = '' }: StatusCause): number {
  const named = field.replaceAll(/\[[^\]]*\]/g, '').split('.');
  const differsAt = fieldNames(path).findIndex((name, index) => name !== named[index]);
  return differsAt < 0 ? fieldNames(path).length : differsAt;
}

/** Growing sets of `paths`: first those nearest to each cause, and last all of them. */
function byNearness(paths: readonly FieldPath[], causes: readonly StatusCause[]): FieldPath[][] {
  const tiers = causes.map((cause) =>
    [...Map.groupBy(paths, (path) => nearness(path, cause))].toSorted(([a], [b]) => b - a).map(([, tier]) => tier),
  );
  const sets: FieldPath[][] = [];
  const seen = new Set<FieldPath>();
  for (let level = 0; tiers.some((tier) => level < tier.length); level++) {
    for (const path of tiers.flatMap((tier) => tier[level] ?? [])) seen.add(path);
    if (seen.size > (sets.at(-1)?.length ?? 0)) sets.push([...seen]);
  }
  return sets;
}

/** Puts fields back, in ever smaller runs, until the update is refused without any one of the rest. */
async function minimise(accepted: readonly FieldPath[], accepts: Accepts): Promise<readonly FieldPath[]> {
  for (let size = accepted.length >> 1; size > 0; size >>= 1) {
    for (let start = 0; start < accepted.length; start += size) {
      const fewer = accepted.toSpliced(start, size);
      if (await accepts(fewer)) return minimise(fewer, accepts);
    }
  }
  return accepted;
}

/**
 * The parts of the field at `path` that could go in its place. Inside a list item those are only the items of its own
 * lists, since a port without its name or a container without its image is not what its writer meant.
 */
function partsOf(set: FieldSet | undefined, path: FieldPath, isInItem: boolean): FieldPath[] {
  return Object.entries(set ?? {}).flatMap(([element, inner]) => {
    if (element === '.') return [];
    return isItem(element) || !isInItem ? [[...path, element]] : partsOf(inner, [...path, element], true);
  });
}

/** Replaces `path` with the innermost single part of it that is enough, such as one limit of a container's two. */
async function narrow(live: KubeObject, path: FieldPath, accepts: (part: FieldPath) => Promise<boolean>) {
  const others = (live.metadata.managedFields ?? []).filter((entry) => !isOurApply(entry));
  const owned = others.reduce((all: FieldSet, { fieldsV1 }) => unionFields(all, setAt(fieldsV1, path) ?? {}), {});
  for (const part of partsOf(owned, path, isItem(path.at(-1) ?? '')).slice(0, SINGLE_TRIES)) {
    if (await accepts(part)) return part;
  }
  return undefined;
}

interface ClashSearch {
  readonly live: KubeObject;
  readonly unnamed: readonly FieldPath[];
  readonly causes: readonly StatusCause[];
  /** Also try fields alone. A custom resource's rule may blame all of `spec`, in which other fields may not be removed. */
  readonly triesSingly: boolean;
}

/** The fewest of the `unnamed` fields without which the update is accepted, or undefined if there are none. */
export async function findClashes(
  { live, unnamed, causes, triesSingly }: ClashSearch,
  accepts: Accepts,
): Promise<readonly FieldPath[] | undefined> {
  const sets = byNearness(unnamed, causes);
  const singles = triesSingly ? (sets.at(-1) ?? []).slice(0, SINGLE_TRIES).map((path) => [path]) : [];
  for (const set of [...sets, ...singles]) {
    if (!(await accepts(set))) continue;
    const clashes = [...(await minimise(set, accepts))];
    for (const index of clashes.keys()) {
      const acceptsPart = (part: FieldPath): Promise<boolean> => accepts(clashes.with(index, part));
      for (let path = clashes[index]; path; path = await narrow(live, path, acceptsPart)) clashes[index] = path;
    }
    return clashes;
  }
  return undefined;
}

/** Whether the field holds a scale, which an autoscaler or a person has chosen and a removal would reset. */
export function holdsScale(live: KubeObject, path: FieldPath): boolean {
  const scales = (live.metadata.managedFields ?? []).filter(({ subresource }) => subresource === 'scale');
  return describePath(path) === 'spec.replicas' || scales.some(({ fieldsV1 }) => setAt(fieldsV1, path));
}

function withoutSubtree(set: FieldSet, [element, ...rest]: FieldPath): FieldSet {
  if (element === undefined || !set[element]) return set;
  const { [element]: inner = {}, ...siblings } = set;
  const kept = rest.length > 0 ? withoutSubtree(inner, rest) : {};
  if (kept === inner) return set;
  return Object.keys(kept).length > 0 ? { ...siblings, [element]: kept } : siblings;
}

/** The managedFields patch that makes `paths` ours alone, so that the next apply, which does not name them, removes them. */
export function claimPatch({ metadata, apiVersion }: KubeObject, paths: readonly FieldPath[]): MetadataPatch {
  const entries = metadata.managedFields ?? [];
  const others = entries.flatMap((entry) => {
    const fieldsV1 = paths.reduce(withoutSubtree, entry.fieldsV1 ?? {});
    return isOurApply(entry) || Object.keys(fieldsV1).length === 0 ? [] : { ...entry, fieldsV1 };
  });
  const claimed = paths.map((path) =>
    path.reduceRight((inner: FieldSet, element) => ({ [element]: inner }), { '.': {} }),
  );
  const fieldsV1 = claimed.reduce(unionFields, ourFields(metadata));
  const ours: ManagedFields = { manager: FIELD_MANAGER, operation: 'Apply', apiVersion, fieldsType: 'FieldsV1' };
  return { metadata: { managedFields: [...others, { ...ours, ...entries.find(isOurApply), fieldsV1 }] } };
}

/** The managedFields patch that moves the entries of API versions that have gone to the object's own version. */
export function currentVersionPatch(
  { metadata, apiVersion }: KubeObject,
  isGone: (apiVersion: string) => boolean,
): MetadataPatch {
  const moved = (metadata.managedFields ?? []).map((entry) =>
    isGone(entry.apiVersion ?? '') ? { ...entry, apiVersion } : entry,
  );
  // A manager that wrote through both versions now has two entries, of which the server would keep only the last.
  const same = Map.groupBy(moved, (entry) =>
    [entry.manager, entry.operation, entry.apiVersion, entry.subresource].join(),
  );
  const managedFields = [...same.values()].map((entries) =>
    entries.reduce((a, b) => ({ ...b, fieldsV1: unionFields(a.fieldsV1 ?? {}, b.fieldsV1 ?? {}) })),
  );
  return { metadata: { managedFields } };
}
