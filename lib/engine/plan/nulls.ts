// A null can be a value in a custom resource: in a HelmRelease's values, it removes a chart's default.
import { isRecord } from '../../base/json.ts';
import { valueAt, valueAtPath } from '../../base/pointers.ts';
import type { KubeObject } from '../../kube/objects.ts';

export interface Schema {
  readonly nullable?: boolean;
  readonly properties?: Readonly<Record<string, Schema>>;
  readonly additionalProperties?: Schema | boolean;
  readonly items?: Schema;
  readonly 'x-kubernetes-preserve-unknown-fields'?: boolean;
  readonly 'x-kubernetes-embedded-resource'?: boolean;
}

const ANY_VALUE: Schema = { nullable: true, 'x-kubernetes-preserve-unknown-fields': true };

export function hasNullField(value: unknown): boolean {
  if (Array.isArray(value)) return value.some(hasNullField);
  return isRecord(value) && Object.values(value).some((field) => field === null || hasNullField(field));
}

/** The schema of a CRD's objects in one version. With no CRD it is empty, and so allows no null. */
export function schemaOf(crd: KubeObject | undefined, apiVersion: string): Schema {
  const versions = valueAt(crd, '/spec/versions');
  const version = Array.isArray(versions) && versions.find((one) => apiVersion.endsWith(`/${one?.name}`));
  const schema = valueAt(version, '/schema/openAPIV3Schema');
  return isRecord(schema) ? { ...schema, 'x-kubernetes-embedded-resource': true } : {};
}

/** The schema of a field or item that `parent` does not describe. */
function undescribed(parent: Schema): Schema {
  return parent['x-kubernetes-preserve-unknown-fields'] || parent.additionalProperties === true ? ANY_VALUE : {};
}

function fieldSchema(parent: Schema, field: string): Schema {
  if (field === 'metadata' && parent['x-kubernetes-embedded-resource']) return {};
  const schema = valueAtPath(parent.properties, [field]) ?? parent.additionalProperties;
  return isRecord(schema) ? schema : undescribed(parent);
}

/** Drops the null fields that `schema` does not allow. A create drops those too, where an apply would be refused. */
export function withStorableNulls<T>(value: T, schema: Schema): T {
  if (Array.isArray(value))
    return value.map((item) => withStorableNulls(item, schema.items ?? undescribed(schema))) as T;
  if (!isRecord(value)) return value;
  const fields = Object.entries(value).flatMap(([field, child]) => {
    const inner = fieldSchema(schema, field);
    return child === null && !inner.nullable ? [] : [[field, withStorableNulls(child, inner)]];
  });
  return Object.fromEntries(fields) as T;
}
