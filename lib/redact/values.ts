import { isRecord, toJson } from '../base/json.ts';
import type { KubeObject } from '../kube/objects.ts';

const HIDDEN = '***';

function hide(value: unknown, other: unknown, side: string): unknown {
  if (Array.isArray(value))
    return value.map((item, index) => hide(item, Array.isArray(other) ? other[index] : undefined, side));
  if (isRecord(value)) {
    const fields = Object.entries(value).filter(([, item]) => item !== undefined);
    return Object.fromEntries(
      fields.map(([key, item]) => [key, hide(item, isRecord(other) ? other[key] : undefined, side)]),
    );
  }
  return other === undefined || toJson(value) === toJson(other) ? HIDDEN : `${HIDDEN} (${side})`;
}

function withOnlyFields(
  object: KubeObject | undefined,
  other: KubeObject | undefined,
  side: string,
): KubeObject | undefined {
  if (!object) return undefined;
  const { apiVersion, kind, metadata } = object;
  const hidden = hide(object, other, side) as KubeObject;
  return {
    ...hidden,
    apiVersion,
    kind,
    metadata: { ...hidden.metadata, name: metadata.name, namespace: metadata.namespace },
  };
}

/**
 * Two versions of an object with their fields and identity, and no other value. A chart can turn a secret into any
 * text, so searching for the secret is not enough. The fields that differ still do.
 */
export function withoutValues<Before extends KubeObject | undefined, After extends KubeObject | undefined>(
  before: Before,
  after: After,
): [Before, After] {
  return [withOnlyFields(before, after, 'before') as Before, withOnlyFields(after, before, 'after') as After];
}
