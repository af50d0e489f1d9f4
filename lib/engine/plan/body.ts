import { SECRET_FIELDS_ANNOTATION } from '../../api/names.ts';
import { isRecord } from '../../base/json.ts';
import { valueAt, withValueAt } from '../../base/pointers.ts';
import { ignoredPointers, withLiveValue } from '../../inventory/ignored-fields.ts';
import { marksFor, type Owner } from '../../inventory/marks.ts';
import { caBundlePointers, isPlaceholder } from '../../inventory/shared-fields.ts';
import { groupKind, type KubeObject } from '../../kube/objects.ts';
import type { Rendered } from '../../render/render.ts';
import { secretFieldsRecord } from './held-secrets.ts';

/** A key dropped from `stringData` would stay in the Secret, so it is sent as `data`. */
function foldStringData(secret: KubeObject): KubeObject {
  const { stringData, ...rest } = secret;
  if (!isRecord(stringData) || Object.values(stringData).some((value) => typeof value !== 'string')) return secret;
  const encoded = Object.entries(stringData).map(([key, text]) => [key, Buffer.from(String(text)).toString('base64')]);
  return { ...rest, data: { ...(isRecord(rest.data) && rest.data), ...Object.fromEntries(encoded) } };
}

/** The rules of an aggregated role are its controller's. */
function dropAggregatedRules(role: KubeObject): KubeObject {
  return role.aggregationRule ? { ...role, rules: undefined } : role;
}

const ADJUSTMENTS: Readonly<Record<string, (object: KubeObject) => KubeObject>> = {
  Secret: foldStringData,
  'ClusterRole.rbac.authorization.k8s.io': dropAggregatedRules,
};

/**
 * The body of the server-side apply for a manifest. Ignored fields and those in `leftToControllers` are sent with the
 * values that `live` has, so that the apply neither changes nor removes them.
 */
export function applyBody(
  manifest: Rendered,
  owner: Owner,
  live?: KubeObject,
  leftToControllers: readonly string[] = [],
): KubeObject {
  const { object, ref, policy } = manifest;
  let body = ADJUSTMENTS[groupKind(object)]?.(object) ?? object;
  for (const pointer of caBundlePointers(body)) {
    if (isPlaceholder(valueAt(body, pointer))) body = withValueAt(body, pointer, undefined);
  }
  if (live) {
    for (const pointer of [...ignoredPointers(policy.ignoreFields, object, live.metadata), ...leftToControllers])
      body = withLiveValue(body, live, pointer);
  }
  const { labels, annotations } = marksFor({ ...owner, secretParts: ref.secretParts });
  const secretFields = secretFieldsRecord(manifest, body, live);
  const { [SECRET_FIELDS_ANNOTATION]: _copied, ...wanted } = body.metadata.annotations ?? {};
  const metadata = {
    ...body.metadata,
    namespace: ref.namespace,
    labels: { ...body.metadata.labels, ...labels },
    annotations: { ...wanted, ...annotations, ...(secretFields && { [SECRET_FIELDS_ANNOTATION]: secretFields }) },
  };
  return { ...body, metadata };
}
