// Rule 10 for live objects. A value that a secret input supplied can outlast the input, the revision and the Bundle, so
// an object records in an annotation which of its fields hold one. The annotation has no value and no digest of one.
import { LABEL, OWNER_ANNOTATION, SECRET_FIELDS_ANNOTATION } from '../../api/names.ts';
import { parseJson, scalarsOf } from '../../base/json.ts';
import { valueAt, withValueAt } from '../../base/pointers.ts';
import type { Entry } from '../../inventory/inventory.ts';
import { parseOwner, wasWrittenByUs } from '../../inventory/marks.ts';
import { fieldValues, isOurApply } from '../../kube/managed-fields.ts';
import type { KubeObject, ManagedFields, Metadata } from '../../kube/objects.ts';
import { parsePointers } from '../../manifests/policy-values.ts';
import type { Rendered } from '../../render/render.ts';
import { FORMER_OWNER } from './adoption.ts';

/** Where a value only may be secret, one that is this easy to guess is shown. */
const TRIVIAL = /^(true|false|\d{0,3})$/;

/** Undefined if the object has no record, or one that is damaged. */
export function recordedSecretFields({ annotations }: Metadata): string[] | undefined {
  const text = annotations?.[SECRET_FIELDS_ANNOTATION];
  return text?.startsWith('[') ? parsePointers(text) : undefined;
}

function isOtherWriter(entry: ManagedFields): boolean {
  return !isOurApply(entry) && !entry.subresource;
}

/** Whether an apply may leave a recorded field in place, so that the live values are needed to renew the record. */
export function mayKeepSecretFields(metadata: Metadata): boolean {
  return recordedSecretFields(metadata) !== undefined && (metadata.managedFields ?? []).some(isOtherWriter);
}

function valuesOwnedBy(live: KubeObject, isOwner: (entry: ManagedFields) => boolean): string[] {
  return (live.metadata.managedFields ?? [])
    .filter(isOwner)
    .flatMap(({ fieldsV1 = {} }) => [...fieldValues(live, fieldsV1)])
    .flatMap(([path, json]) => (path.endsWith('(order)') ? [] : scalarsOf(parseJson(json))));
}

/** The value of the annotation for `body`: the manifest's secret fields, and those of `live` that the apply leaves. */
export function secretFieldsRecord(
  { object, secretFields = [] }: Rendered,
  body: KubeObject,
  live: KubeObject | undefined,
): string | undefined {
  const stays = (pointer: string, found: KubeObject): boolean => {
    const kept = new Set([...scalarsOf(valueAt(body, pointer)), ...valuesOwnedBy(found, isOtherWriter)]);
    const plain = new Set(scalarsOf(valueAt(object, pointer)));
    return scalarsOf(valueAt(found, pointer)).some((value) => kept.has(value) && !plain.has(value));
  };
  const earlier = (live && recordedSecretFields(live.metadata)?.filter((pointer) => stays(pointer, live))) ?? [];
  const pointers = new Set([...secretFields, ...earlier]);
  return pointers.size > 0 ? JSON.stringify([...pointers].sort()) : undefined;
}

/** The values that kubeferry alone has written at the fields which an entry ignores. They may be of any age. */
function ignoredValues(live: KubeObject, { shared = {} }: Entry): string[] {
  const ignored = Object.keys(shared).filter((pointer) => shared[pointer] === null);
  if (ignored.length === 0) return [];
  const rest = ignored.reduce((object, pointer) => withValueAt(object, pointer, undefined), live);
  const explained = new Set([...valuesOwnedBy(rest, isOurApply), ...valuesOwnedBy(live, isOtherWriter)]);
  return valuesOwnedBy(live, isOurApply).filter((value) => !explained.has(value));
}

/** 0.1.0 kept no record, so any value of an object that kubeferry has written may be a secret. */
function deliveredValues(live: KubeObject): string[] {
  const { status, metadata, ...content } = live;
  if (!parseOwner(metadata) && !wasWrittenByUs(metadata)) return [];
  const { labels, annotations, managedFields } = metadata;
  return managedFields
    ? valuesOwnedBy(live, ({ subresource }) => !subresource)
    : scalarsOf([content, labels, annotations]);
}

export interface HeldSecrets {
  /** The values at the fields that a secret input fills in, or once did. */
  readonly certain: readonly string[];
  /** The values that kubeferry wrote, and that no known manifest accounts for. */
  readonly possible: readonly string[];
}

/** `knownEntry` is the object's entry, if the manifest that it was last given is known, and so are its secrets. */
export function heldSecrets(
  live: KubeObject,
  manifest: Rendered | undefined,
  knownEntry: Entry | undefined,
): HeldSecrets {
  const { labels = {}, annotations = {} } = live.metadata;
  const marks = [labels[LABEL.cluster], annotations[OWNER_ANNOTATION], annotations[SECRET_FIELDS_ANNOTATION]];
  const recorded = recordedSecretFields(live.metadata);
  const pointers = [...(recorded ?? []), ...(manifest?.secretFields ?? [])];
  const possible = [
    ...valuesOwnedBy(live, ({ manager }) => manager === FORMER_OWNER),
    ...(knownEntry ? ignoredValues(live, knownEntry) : []),
    ...(knownEntry || recorded ? [] : deliveredValues(live)),
  ];
  return {
    certain: pointers.flatMap((pointer) => scalarsOf(valueAt(live, pointer))),
    possible: possible.filter((value) => !TRIVIAL.test(value) && !marks.includes(value)),
  };
}
