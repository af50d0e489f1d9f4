import { isRecord } from '../../base/json.ts';
import { valueAt, withValueAt } from '../../base/pointers.ts';
import { marksFor, type Owner } from '../../inventory/marks.ts';
import { caBundlePointers, isPlaceholder } from '../../inventory/shared-fields.ts';
import { groupKind, type KubeObject } from '../../kube/objects.ts';
import type { Rendered } from '../../render/render.ts';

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

/** What is sent for a manifest. The fields at `left` go back as `live` has them, so that the apply leaves them alone. */
export function bodyOf(
  { object, ref }: Rendered,
  mark: Owner,
  live?: KubeObject,
  left: readonly string[] = [],
): KubeObject {
  let body = ADJUSTMENTS[groupKind(object)]?.(object) ?? object;
  for (const pointer of caBundlePointers(body)) {
    if (isPlaceholder(valueAt(body, pointer))) body = withValueAt(body, pointer, undefined);
  }
  for (const pointer of live ? left : []) body = withValueAt(body, pointer, valueAt(live, pointer));
  const { labels, annotations } = marksFor({ ...mark, secretParts: ref.secretParts });
  const metadata = {
    ...body.metadata,
    namespace: ref.namespace,
    labels: { ...body.metadata.labels, ...labels },
    annotations: { ...body.metadata.annotations, ...annotations },
  };
  return { ...body, metadata };
}
