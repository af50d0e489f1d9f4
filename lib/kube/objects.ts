/** A tree of fields in the FieldsV1 format of managedFields. */
export interface FieldSet {
  readonly [element: string]: FieldSet;
}

export interface ManagedFields {
  manager: string;
  operation: 'Apply' | 'Update';
  apiVersion?: string;
  subresource?: string;
  time?: string;
  fieldsType?: string;
  fieldsV1?: FieldSet;
}

export interface Metadata {
  name: string;
  namespace?: string;
  uid?: string;
  resourceVersion?: string;
  generation?: number;
  creationTimestamp?: string;
  deletionTimestamp?: string;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  finalizers?: string[];
  ownerReferences?: unknown[];
  managedFields?: ManagedFields[];
}

/** What a metadata-only read returns. */
export interface HasMetadata {
  metadata: Metadata;
}

/** Any Kubernetes object, as JSON. Integers past 2^53 are bigint. */
export interface KubeObject extends HasMetadata {
  apiVersion: string;
  kind: string;
  [field: string]: unknown;
}

/** Names one object. `namespace` is absent for a cluster-scoped one. */
export interface ObjectRef {
  readonly apiVersion: string;
  readonly kind: string;
  readonly namespace?: string;
  readonly name: string;
  /** Rule 10: the parts that a template made from a secret input. */
  readonly secretParts?: readonly ('namespace' | 'name')[];
}

export interface Condition<Reason extends string = string> {
  type: string;
  status: 'True' | 'False' | 'Unknown';
  reason: Reason;
  message: string;
  observedGeneration?: number;
  lastTransitionTime: string;
}

export type TypeMeta = Pick<ObjectRef, 'apiVersion' | 'kind'>;

export function groupOf(apiVersion: string): string {
  return apiVersion.slice(0, Math.max(0, apiVersion.indexOf('/')));
}

/** `Deployment.apps`, or `ConfigMap` for the core group: the key of every table by kind. */
export function groupKind({ apiVersion, kind }: TypeMeta): string {
  const group = groupOf(apiVersion);
  return group ? `${kind}.${group}` : kind;
}

export function refOf({ apiVersion, kind, metadata }: KubeObject): ObjectRef {
  return { apiVersion, kind, namespace: metadata.namespace, name: metadata.name };
}

/** An object's identity, which leaves out the API version. */
export function keyOf(ref: ObjectRef): string {
  return `${groupKind(ref)}/${ref.namespace ?? ''}/${ref.name}`;
}

export const REDACTED = '[redacted]';

/** The kind, namespace and name, with any part that came from a secret input redacted. */
export function shownRef(ref: Omit<ObjectRef, 'apiVersion'>): Pick<ObjectRef, 'kind' | 'namespace' | 'name'> {
  const { kind, namespace, name, secretParts = [] } = ref;
  return { kind, namespace, name: String(name), ...Object.fromEntries(secretParts.map((part) => [part, REDACTED])) };
}

/** An object's name for people: `Deployment web/api`. */
export function nameOf(ref: Omit<ObjectRef, 'apiVersion'>): string {
  const { kind, namespace, name } = shownRef(ref);
  return `${kind} ${namespace ? `${namespace}/` : ''}${name}`;
}

export const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';
