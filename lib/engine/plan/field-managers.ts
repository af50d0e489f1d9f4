import { LABEL, OWNER_ANNOTATION } from '../../api/names.ts';
import { isRecord, toJson } from '../../base/json.ts';
import {
  allFieldsOf,
  difference,
  FIELD_MANAGER,
  isOurs,
  leavesOf,
  ourFields,
  union,
} from '../../kube/managed-fields.ts';
import { type FieldSet, groupKind, type KubeObject, type ManagedFields, type Metadata } from '../../kube/objects.ts';
import { isDeploymentTool, trackingMarks, wasDeployedByTool } from '../../manifests/other-tools.ts';
import { isBuiltIn } from './order.ts';

/** Takes over the fields of a Bundle that has gone, so that those which the new owner does not name stay. */
const FORMER_OWNER = `${FIELD_MANAGER}-former`;

export interface MetadataPatch {
  readonly metadata: Pick<Metadata, 'managedFields'> & Partial<Record<'labels' | 'annotations', Record<string, null>>>;
}

function isTool(entry: ManagedFields): boolean {
  if (entry.subresource || isOurs(entry)) return false;
  return entry.manager === FORMER_OWNER || entry.manager === FIELD_MANAGER || isDeploymentTool(entry.manager);
}

/** Rule 8: the values that someone else set on `live` and that differ in `applied`, each with its manager. */
export function conflictsOf(live: KubeObject, applied: KubeObject): string[] {
  const { labels, annotations } = trackingMarks(live);
  const marks = new Set([
    ...[LABEL.cluster, ...labels].map((label) => `.metadata.labels.${label}`),
    ...[OWNER_ANNOTATION, ...annotations].map((annotation) => `.metadata.annotations.${annotation}`),
  ]);
  const { status, metadata, ...content } = live;
  const everything = allFieldsOf({
    ...content,
    metadata: { labels: metadata.labels ?? {}, annotations: metadata.annotations ?? {} },
  });
  const entries = metadata.managedFields ?? [{ manager: 'an unknown manager', fieldsV1: everything }];
  return entries.flatMap(({ manager, fieldsV1 = {} }) => {
    const after = leavesOf(applied, fieldsV1);
    const changed = [...leavesOf(live, fieldsV1)].filter(([path, value]) => (after.get(path) ?? value) !== value);
    return changed
      .filter(([path]) => !marks.has(path) && !path.endsWith('(order)'))
      .map(([path]) => `${path.slice(1)} (set by ${manager})`);
  });
}

function isUnnamed(set: FieldSet | undefined, named: unknown, exempt: readonly string[] = []): boolean {
  const fields = Object.keys(set ?? {}).flatMap((element) => (element.startsWith('f:') ? element.slice(2) : []));
  return fields.some((field) => !exempt.includes(field) && !(isRecord(named) && Object.hasOwn(named, field)));
}

/** A client-side write also owns what the server defaulted: scalars at the top, and much of a built-in kind's spec. */
function leavesOut(body: KubeObject, live: KubeObject, { operation, fieldsV1 = {} }: ManagedFields): boolean {
  const hasDefaults = operation === 'Update';
  const content = Object.keys(live).filter((field) => field !== 'metadata' && field !== 'status');
  const labels = [...trackingMarks(live).labels, 'kubernetes.io/metadata.name'];
  return (
    isUnnamed(fieldsV1['f:metadata']?.['f:labels'], body.metadata.labels, labels) ||
    content.some((field) => {
      const set = fieldsV1[`f:${field}`];
      if (!set || (hasDefaults && typeof live[field] !== 'object')) return false;
      const isDefaulted = hasDefaults && field === 'spec' && isBuiltIn(groupKind(live));
      return body[field] === undefined || (!isDefaulted && isUnnamed(set, body[field]));
    })
  );
}

/** Whether a tool made the object, and the manifest names all that the tool did. A mere patch gives no right to prune. */
export function replacesTool(live: KubeObject, body: KubeObject): boolean {
  const entries = live.metadata.managedFields?.filter(isTool) ?? [];
  return wasDeployedByTool(live) && entries.length > 0 && !entries.some((entry) => leavesOut(body, live, entry));
}

/** Before the first apply. With `absorbs`, the other tools' fields become ours, so that it removes those we do not name. */
export function mergeManagersPatch({ metadata, apiVersion }: KubeObject, absorbs: boolean): MetadataPatch | undefined {
  const entries = metadata.managedFields ?? [];
  const merged = entries.filter((entry) => isOurs(entry) || (absorbs ? isTool(entry) : entry.manager === FORMER_OWNER));
  if (!merged.some((entry) => (absorbs ? isTool(entry) : isOurs(entry)))) return undefined;
  const fieldsV1 = merged.reduce((all: FieldSet, entry) => union(all, entry.fieldsV1 ?? {}), {});
  const manager = absorbs ? FIELD_MANAGER : FORMER_OWNER;
  const entry: ManagedFields = { manager, operation: 'Apply', apiVersion, fieldsType: 'FieldsV1', fieldsV1 };
  return { metadata: { managedFields: [...entries.filter((other) => !merged.includes(other)), entry] } };
}

/** Makes the fields that we name ours alone among deployment tools, and removes those tools' tracking marks. */
export function cleanupManagersPatch(object: KubeObject, body: KubeObject): MetadataPatch | undefined {
  const entries = object.metadata.managedFields ?? [];
  if (entries.length > 0 && entries.every((entry) => isOurs(entry) || entry.subresource)) return undefined;
  const ours = ourFields(object.metadata);
  const managedFields = entries.flatMap((entry) => {
    if (!isTool(entry)) return entry;
    const fieldsV1 = difference(entry.fieldsV1 ?? {}, ours, entry.operation === 'Update');
    return Object.keys(fieldsV1).length > 0 ? { ...entry, fieldsV1 } : [];
  });
  const marks = trackingMarks(object);
  const removals = (field: 'labels' | 'annotations'): Record<string, null> =>
    Object.fromEntries(
      marks[field].filter((key) => body.metadata[field]?.[key] === undefined).map((key) => [key, null]),
    );
  const [labels, annotations] = [removals('labels'), removals('annotations')];
  const isTidy = toJson([managedFields, labels, annotations]) === toJson([entries, {}, {}]);
  return isTidy ? undefined : { metadata: { managedFields, labels, annotations } };
}
