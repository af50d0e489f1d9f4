import { API_VERSION, HOOK_RUN_ANNOTATION, LABEL, OWNER_ANNOTATION, SECRET_FIELDS_ANNOTATION } from '../api/names.ts';
import { isRecord, type JsonObject } from '../base/json.ts';
import { isBuiltInGroup } from '../kube/built-in.ts';
import { groupOf, type KubeObject, LAST_APPLIED, type Metadata } from '../kube/objects.ts';
import { isPathSegment } from '../kube/paths.ts';
import { ParseError } from '../yaml/budget.ts';
import { setField } from '../yaml/parse.ts';
import { narrowInteger } from '../yaml/scalars.ts';
import { checkAnnotations, isMarkedAsHook } from './policy.ts';
import { dropShadowedEnv } from './shadowed-env.ts';
import { splitTemplate } from './template-text.ts';

const SERVER_SET_FIELDS = [
  'uid',
  'resourceVersion',
  'generation',
  'creationTimestamp',
  'deletionTimestamp',
  'deletionGracePeriodSeconds',
  'selfLink',
  'managedFields',
];
const EXPORT_ARTIFACTS = {
  labels: [LABEL.cluster],
  annotations: [
    LAST_APPLIED,
    'deployment.kubernetes.io/revision',
    OWNER_ANNOTATION,
    SECRET_FIELDS_ANNOTATION,
    HOOK_RUN_ANNOTATION,
  ],
};
/** In a Bundle that is itself delivered, a null in a patch removes a field, and one in a manifest may be a value. */
const BUNDLE_FIELDS_WITH_NULLS = ['patch', 'jsonPatch', 'manifests'];
const GROUP_VERSION = /^([a-z0-9]([-a-z0-9.]*[a-z0-9])?\/)?[a-z0-9][-a-z0-9]*$/i;
const KIND = /^[a-z][-a-z0-9]*$/i;
const HELM_ACTION = /\{\{-?\s*(\.[A-Z]|\$|include |template |printf |default )/;

function isTemplate(text: string): boolean {
  return splitTemplate(text).some((piece) => !('text' in piece));
}

/**
 * `kubectl apply` drops null fields when it creates an object, where server-side apply would refuse some and store
 * others. Nulls stay below the fields named in `keepsNulls`, or everywhere if it is `true`.
 */
function copyValue(value: unknown, keepsNulls?: readonly string[] | true): unknown {
  if (typeof value === 'bigint') return narrowInteger(value);
  if (typeof value === 'number' && !Number.isFinite(value))
    throw new ParseError('a number is infinite or not a number');
  if (Array.isArray(value)) return value.map((item) => copyValue(item, keepsNulls));
  return isRecord(value) ? copyFields(value, keepsNulls) : value;
}

function copyFields(fields: JsonObject, keepsNulls?: readonly string[] | true): JsonObject {
  const record: JsonObject = {};
  for (const key in fields) {
    const field = fields[key];
    if (field === undefined || (field === null && keepsNulls !== true)) continue;
    setField(record, key, copyValue(field, keepsNulls === true || keepsNulls?.includes(key) || keepsNulls));
  }
  return record;
}

/** Only its CRD can tell which nulls of a custom resource are values, so all are kept until the object is written. */
function fieldsWithNulls({ apiVersion }: JsonObject): readonly string[] | true | undefined {
  if (apiVersion === API_VERSION) return BUNDLE_FIELDS_WITH_NULLS;
  return typeof apiVersion === 'string' && !isBuiltInGroup(groupOf(apiVersion)) ? true : undefined;
}

/** kubectl reads a null annotation as an empty string, so put back the annotations that `copyFields` dropped. */
function restoreEmptyAnnotations(parsed: unknown, copied: unknown): void {
  if (!isRecord(parsed) || !isRecord(parsed.annotations) || !isRecord(copied) || !isRecord(copied.annotations)) return;
  for (const key in parsed.annotations) if (parsed.annotations[key] === null) setField(copied.annotations, key, '');
}

function checkTypeMeta(object: JsonObject, field: string, pattern: RegExp): void {
  const value = object[field];
  if (value === undefined || value === null || value === '') throw new ParseError(`the object has no ${field}`);
  if (typeof value === 'string' && pattern.test(value)) return;
  const shown = typeof value === 'object' ? 'a list or a mapping' : JSON.stringify(String(value).slice(0, 80));
  throw new ParseError(`${field} is not well formed: it is ${shown}`);
}

function checkName(metadata: JsonObject, field: 'name' | 'namespace'): void {
  const name = metadata[field];
  if (typeof name !== 'string') throw new ParseError(`metadata.${field} must be a string; put it in quotes`);
  if (isTemplate(name)) return;
  if (HELM_ACTION.test(name)) {
    throw new ParseError(
      `metadata.${field} looks like an unrendered Helm template; render it first with \`helm template\``,
    );
  }
  if (!isPathSegment(name)) {
    throw new ParseError(`metadata.${field} cannot be part of a URL: it may not be . or .., or hold / or %`);
  }
}

function cleanStringMap(metadata: JsonObject, field: 'labels' | 'annotations'): void {
  const strings = metadata[field];
  if (strings === undefined) return;
  if (typeof strings === 'string' && field === 'labels' && isTemplate(strings)) return;
  if (!isRecord(strings)) throw new ParseError(`metadata.${field} must be a mapping`);
  for (const key of EXPORT_ARTIFACTS[field]) if (key in strings) delete strings[key];
  const keys = Object.keys(strings);
  const nonStringKey = keys.find((key) => typeof strings[key] !== 'string');
  if (nonStringKey !== undefined) {
    throw new ParseError(
      `metadata.${field}[${JSON.stringify(nonStringKey.slice(0, 100))}] must be a string; put it in quotes`,
    );
  }
  if (keys.length === 0) delete metadata[field];
}

function cleanMetadata(metadata: unknown): void {
  // See `hasGeneratedName`.
  if (isRecord(metadata) && !metadata.name && metadata.generateName && isMarkedAsHook(metadata as unknown as Metadata))
    metadata.name = metadata.generateName;
  if (!isRecord(metadata) || metadata.name === undefined || metadata.name === '') {
    const isGenerated = isRecord(metadata) && metadata.generateName !== undefined;
    const hint = isGenerated
      ? '; generateName alone would make a new object on every pass, so only a hook may use it'
      : '';
    throw new ParseError(`the object has no metadata.name${hint}`);
  }
  checkName(metadata, 'name');
  if (metadata.namespace === '') delete metadata.namespace;
  if (metadata.namespace !== undefined) checkName(metadata, 'namespace');
  for (const field of SERVER_SET_FIELDS) if (field in metadata) delete metadata[field];
  cleanStringMap(metadata, 'labels');
  cleanStringMap(metadata, 'annotations');
  if (Array.isArray(metadata.finalizers) && metadata.finalizers.length === 0) delete metadata.finalizers;
}

/**
 * Returns a validated copy of a parsed object, without the fields that a server or an earlier delivery added. Throws
 * ParseError or PolicyError.
 */
export function cleanManifest({ status: _, ...parsed }: JsonObject): KubeObject {
  const fields = copyFields(parsed, fieldsWithNulls(parsed));
  if (isRecord(fields.metadata)) fields.metadata = copyFields(fields.metadata);
  restoreEmptyAnnotations(parsed.metadata, fields.metadata);
  if (fields.kind === 'Kustomization' && String(fields.apiVersion).startsWith('kustomize.config.k8s.io/')) {
    throw new ParseError('this is a kustomization, not a manifest; build it with -k');
  }
  checkTypeMeta(fields, 'kind', KIND);
  checkTypeMeta(fields, 'apiVersion', GROUP_VERSION);
  cleanMetadata(fields.metadata);
  const object = fields as KubeObject;
  checkAnnotations(object, isTemplate);
  dropShadowedEnv(object);
  return object;
}
