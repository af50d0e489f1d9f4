import { structuredPatch } from 'diff';
import { LABEL, OWNER_ANNOTATION } from '../../api/names.ts';
import { isRecord } from '../../base/json.ts';
import { ourFields, union } from '../../kube/managed-fields.ts';
import type { FieldSet, KubeObject } from '../../kube/objects.ts';
import { toYaml } from '../../yaml/print.ts';

const CONTEXT_LINES = 3;
/** The search for the shortest diff is quadratic in its length. */
const LONGEST_EDIT = 4000;
const NOISE = [LABEL.cluster, OWNER_ANNOTATION, 'kubectl.kubernetes.io/last-applied-configuration'];

function withoutMarks(map: Record<string, string> = {}): Record<string, string> | undefined {
  const kept = Object.entries(map).filter(([key]) => !NOISE.includes(key));
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}

/** Without what the server and kubeferry write for themselves, which also differs from cluster to cluster. */
export function withoutNoise({ status, ...object }: KubeObject): KubeObject {
  const { uid, resourceVersion, generation, creationTimestamp, managedFields, ...metadata } = object.metadata;
  return {
    ...object,
    metadata: { ...metadata, labels: withoutMarks(metadata.labels), annotations: withoutMarks(metadata.annotations) },
  };
}

function within(value: unknown, set: FieldSet): unknown {
  if (Object.keys(set).length === 0) return value;
  if (Array.isArray(value)) {
    const ofItems = Object.values(set).reduce(union, {});
    return value.map((item) => within(item, ofItems));
  }
  if (!isRecord(value)) return value;
  const owned = Object.entries(value).filter(([key]) => set[`f:${key}`]);
  return Object.fromEntries(owned.map(([key, child]) => [key, within(child, set[`f:${key}`] ?? {})]));
}

/** A live object without the server's defaults, to be compared with a manifest. */
export function asApplied(live: KubeObject): KubeObject {
  const { apiVersion, kind, metadata } = live;
  const owned = within(live, ourFields(metadata)) as Partial<KubeObject>;
  return {
    ...owned,
    apiVersion,
    kind,
    metadata: { ...owned.metadata, name: metadata.name, namespace: metadata.namespace },
  };
}

function linesOf(text: string, sign: string): string[] {
  return text
    .split('\n')
    .slice(0, -1)
    .map((line) => sign + line);
}

function wholeHunk(before: string, after: string): string[] {
  const [removed, added] = [linesOf(before, '-'), linesOf(after, '+')];
  return [`@@ -${Math.min(1, removed.length)},${removed.length} +1,${added.length} @@`, ...removed, ...added];
}

/** The hunks of a unified diff between two objects as YAML. */
export function hunksOf(before: KubeObject | undefined, after: KubeObject | undefined): string[] {
  const [old = '', next = ''] = [before, after].map((object) => object && toYaml(object));
  const patch =
    before && structuredPatch('', '', old, next, '', '', { context: CONTEXT_LINES, maxEditLength: LONGEST_EDIT });
  if (!patch) return wholeHunk(old, next);
  return patch.hunks.flatMap(({ oldStart, oldLines, newStart, newLines, lines }) => [
    `@@ -${oldStart},${oldLines} +${newStart},${newLines} @@`,
    ...lines,
  ]);
}
