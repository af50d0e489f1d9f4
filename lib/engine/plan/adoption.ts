import { LABEL, OWNER_ANNOTATION, SECRET_FIELDS_ANNOTATION } from '../../api/names.ts';
import { isRecord, toJson } from '../../base/json.ts';
import { isBuiltInGroup } from '../../kube/built-in.ts';
import {
  allFieldsOf,
  FIELD_MANAGER,
  fieldValues,
  isOurApply,
  ourFields,
  subtractFields,
  unionFields,
} from '../../kube/managed-fields.ts';
import {
  type FieldSet,
  groupKind,
  groupOf,
  type KubeObject,
  type ManagedFields,
  type Metadata,
} from '../../kube/objects.ts';
import { isDeploymentTool, isKubectl } from '../../manifests/field-managers.ts';
import { isKnownTool, trackingKeys, wasDeployedByTool } from '../../manifests/other-tools.ts';

/** The field manager that gets the fields of an earlier Bundle, so that those which the new owner does not name stay. */
export const FORMER_OWNER = `${FIELD_MANAGER}-former`;

export interface MetadataPatch {
  readonly metadata: Pick<Metadata, 'managedFields'> & Partial<Record<'labels' | 'annotations', Record<string, null>>>;
}

/** The object as `patch` leaves it. */
export function withMetadataPatch(object: KubeObject, patch: MetadataPatch | undefined): KubeObject {
  if (!patch) return object;
  const { metadata } = object;
  const kept = (field: 'labels' | 'annotations'): Metadata['labels'] =>
    metadata[field] &&
    Object.fromEntries(Object.entries(metadata[field]).filter(([key]) => patch.metadata[field]?.[key] !== null));
  const { managedFields } = patch.metadata;
  return {
    ...object,
    metadata: { ...metadata, managedFields, labels: kept('labels'), annotations: kept('annotations') },
  };
}

function isToolManager(entry: ManagedFields, live: KubeObject, body: KubeObject): boolean {
  if (entry.subresource || isOurApply(entry)) return false;
  return entry.manager === FORMER_OWNER || entry.manager === FIELD_MANAGER || isDeploymentTool(entry, live, body);
}

/** The values that someone else set on `live` and that differ in `applied`, each with its manager. */
export function findConflicts(live: KubeObject, applied: KubeObject): string[] {
  const { labels, annotations } = trackingKeys(live);
  const marks = new Set([
    ...[LABEL.cluster, ...labels].map((label) => `.metadata.labels.${label}`),
    ...[OWNER_ANNOTATION, SECRET_FIELDS_ANNOTATION, ...annotations].map(
      (annotation) => `.metadata.annotations.${annotation}`,
    ),
  ]);
  const { status, metadata, ...content } = live;
  const everything = allFieldsOf({
    ...content,
    metadata: { labels: metadata.labels ?? {}, annotations: metadata.annotations ?? {} },
  });
  const entries = metadata.managedFields ?? [{ manager: 'an unknown manager', fieldsV1: everything }];
  return entries.flatMap(({ manager, fieldsV1 = {} }) => {
    const after = fieldValues(applied, fieldsV1);
    const changed = [...fieldValues(live, fieldsV1)].filter(([path, value]) => (after.get(path) ?? value) !== value);
    return changed
      .filter(([path]) => !marks.has(path) && !path.endsWith('(order)'))
      .map(([path]) => `${path.slice(1)} (set by ${manager})`);
  });
}

function hasUnnamedField(set: FieldSet | undefined, named: unknown, exempt: readonly string[] = []): boolean {
  const fields = Object.keys(set ?? {}).flatMap((element) => (element.startsWith('f:') ? element.slice(2) : []));
  return fields.some((field) => !exempt.includes(field) && !(isRecord(named) && Object.hasOwn(named, field)));
}

/**
 * Whether the manager set a field that `body` does not name. A client-side write also owns what the server defaulted, so
 * for such a manager, top-level scalars and the spec of a built-in kind do not count.
 */
function omitsFieldOf(body: KubeObject, live: KubeObject, { operation, fieldsV1 = {} }: ManagedFields): boolean {
  const hasDefaults = operation === 'Update';
  const content = Object.keys(live).filter((field) => field !== 'metadata' && field !== 'status');
  const labels = [...trackingKeys(live).labels, 'kubernetes.io/metadata.name'];
  return (
    hasUnnamedField(fieldsV1['f:metadata']?.['f:labels'], body.metadata.labels, labels) ||
    content.some((field) => {
      const set = fieldsV1[`f:${field}`];
      if (!set || (hasDefaults && typeof live[field] !== 'object')) return false;
      const isDefaulted = hasDefaults && field === 'spec' && isBuiltInGroup(groupOf(live.apiVersion));
      return body[field] === undefined || (!isDefaulted && hasUnnamedField(set, body[field]));
    })
  );
}

/** Whether a tool made the object, and the manifest names all that the tool did. A mere patch gives no right to prune. */
export function replacesTool(live: KubeObject, body: KubeObject): boolean {
  const entries = live.metadata.managedFields?.filter((entry) => isToolManager(entry, live, body)) ?? [];
  return wasDeployedByTool(live) && entries.length > 0 && !entries.some((entry) => omitsFieldOf(body, live, entry));
}

/** An application that fills in its own Secret can own enough of it to pass for a tool, and its keys cannot be made again. */
function mayHaveGeneratedKeys(entry: ManagedFields, live: KubeObject): boolean {
  const isUnknown = !isKnownTool(entry.manager) && !entry.manager.startsWith(FIELD_MANAGER);
  return groupKind(live) === 'Secret' && entry.operation === 'Update' && isUnknown;
}

/**
 * The managedFields patch to send before an adoption's apply. With `absorbs`, the other tools' fields become ours, so the
 * apply removes those that it does not name. Without it, an earlier Bundle's fields are set aside, so that they stay.
 */
export function mergeManagersPatch(live: KubeObject, body: KubeObject, absorbs: boolean): MetadataPatch | undefined {
  const { metadata, apiVersion } = live;
  const entries = metadata.managedFields ?? [];
  const merged = entries.filter(
    (entry) =>
      isOurApply(entry) ||
      (absorbs
        ? isToolManager(entry, live, body) && !mayHaveGeneratedKeys(entry, live)
        : entry.manager === FORMER_OWNER),
  );
  if (!merged.some((entry) => isOurApply(entry) !== absorbs)) return undefined;
  const fieldsV1 = merged.reduce((all: FieldSet, entry) => unionFields(all, entry.fieldsV1 ?? {}), {});
  const manager = absorbs ? FIELD_MANAGER : FORMER_OWNER;
  const entry: ManagedFields = { manager, operation: 'Apply', apiVersion, fieldsType: 'FieldsV1', fieldsV1 };
  return { metadata: { managedFields: [...entries.filter((other) => !merged.includes(other)), entry] } };
}

/** Makes the fields that we name ours alone among deployment tools and kubectl, and removes those tools' tracking marks. */
export function cleanupManagersPatch(object: KubeObject, body: KubeObject): MetadataPatch | undefined {
  const entries = object.metadata.managedFields ?? [];
  if (entries.length > 0 && entries.every((entry) => isOurApply(entry) || entry.subresource)) return undefined;
  const ours = ourFields(object.metadata);
  const managedFields = entries.flatMap((entry) => {
    const isTool = isToolManager(entry, object, body);
    if (!isTool && (entry.subresource || !isKubectl(entry))) return entry;
    const fieldsV1 = subtractFields(entry.fieldsV1 ?? {}, ours, isTool && entry.operation === 'Update');
    return Object.keys(fieldsV1).length > 0 ? { ...entry, fieldsV1 } : [];
  });
  const marks = trackingKeys(object);
  const removals = (field: 'labels' | 'annotations'): Record<string, null> =>
    Object.fromEntries(
      marks[field].filter((key) => body.metadata[field]?.[key] === undefined).map((key) => [key, null]),
    );
  const [labels, annotations] = [removals('labels'), removals('annotations')];
  const isClean = toJson([managedFields, labels, annotations]) === toJson([entries, {}, {}]);
  return isClean ? undefined : { metadata: { managedFields, labels, annotations } };
}
