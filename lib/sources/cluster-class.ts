import { isRecord } from '../base/json.ts';
import type { KubeObject, ObjectRef } from '../kube/objects.ts';

const REFERENCE_FIELDS = new Set(['ref', 'templateRef', 'remediationTemplate']);
/** Free-form parts of a ClusterClass, in which a field called `ref` means something else. */
const FREE_FORM_FIELDS = new Set(['variables', 'patches', 'metadata']);

type MutableRef = { -readonly [Field in keyof ObjectRef]: ObjectRef[Field] } & Record<string, unknown>;

function referencesIn(value: unknown, field = ''): MutableRef[] {
  if (Array.isArray(value)) return value.flatMap((item) => referencesIn(item));
  if (!isRecord(value) || FREE_FORM_FIELDS.has(field)) return [];
  const isReference =
    REFERENCE_FIELDS.has(field) && ['apiVersion', 'kind', 'name'].every((key) => typeof value[key] === 'string');
  return isReference
    ? [value as MutableRef]
    : Object.entries(value).flatMap(([key, child]) => referencesIn(child, key));
}

/** The templates that a Cluster API ClusterClass refers to. A reference with no namespace means the class's own. */
export function templateReferences({ metadata, spec }: KubeObject): ObjectRef[] {
  return referencesIn(spec).map(({ apiVersion, kind, namespace = metadata.namespace, name }) => ({
    apiVersion,
    kind,
    namespace,
    name,
  }));
}

/** A copy of a ClusterClass whose references hold on a target: no uid or resourceVersion of the hub, and the right namespace. */
export function withPortableReferences(clusterClass: KubeObject, changesNamespace: boolean): KubeObject {
  const copy = structuredClone(clusterClass);
  for (const reference of referencesIn(copy.spec)) {
    delete reference.uid;
    delete reference.resourceVersion;
    if (reference.namespace && changesNamespace) reference.namespace = '{{ferry targetNamespace}}';
  }
  return copy;
}
