import { structuredPatch } from 'diff';
import { LABEL, OWNER_ANNOTATION, SECRET_FIELDS_ANNOTATION } from '../../api/names.ts';
import { isRecord } from '../../base/json.ts';
import { ourFields, unionFields } from '../../kube/managed-fields.ts';
import { type FieldSet, type KubeObject, LAST_APPLIED } from '../../kube/objects.ts';
import type { Masked, MaskedObject } from '../../redact/redact.ts';
import { toYaml } from '../../yaml/print.ts';

const CONTEXT_LINES = 3;
/** The search for the shortest diff is quadratic in its length. */
const LONGEST_EDIT = 4000;
const NOISE = [LABEL.cluster, OWNER_ANNOTATION, SECRET_FIELDS_ANNOTATION, LAST_APPLIED];

function withoutOwnKeys(map: Record<string, string> = {}): Record<string, string> | undefined {
  const kept = Object.entries(map).filter(([key]) => !NOISE.includes(key));
  return kept.length > 0 ? Object.fromEntries(kept) : undefined;
}

/** Removes the fields that the API server and kubeferry write for themselves, which differ between clusters. */
export function withoutNoise({ status, ...object }: KubeObject): KubeObject {
  const { uid, resourceVersion, generation, creationTimestamp, managedFields, ...metadata } = object.metadata;
  return {
    ...object,
    metadata: {
      ...metadata,
      labels: withoutOwnKeys(metadata.labels),
      annotations: withoutOwnKeys(metadata.annotations),
    },
  };
}

/** The part of a value that a managedFields set covers. */
function pickFields(value: unknown, set: FieldSet): unknown {
  if (Object.keys(set).length === 0) return value;
  if (Array.isArray(value)) {
    const ofItems = Object.values(set).reduce(unionFields, {});
    return value.map((item) => pickFields(item, ofItems));
  }
  if (!isRecord(value)) return value;
  const owned = Object.entries(value).filter(([key]) => set[`f:${key}`]);
  return Object.fromEntries(owned.map(([key, child]) => [key, pickFields(child, set[`f:${key}`] ?? {})]));
}

/** Reduces a live object to the fields that kubeferry manages, so that it can be compared with a manifest. */
export function asApplied(live: KubeObject): KubeObject {
  const { apiVersion, kind, metadata } = live;
  const owned = pickFields(live, ourFields(metadata)) as Partial<KubeObject>;
  return {
    ...owned,
    apiVersion,
    kind,
    metadata: { ...owned.metadata, name: metadata.name, namespace: metadata.namespace },
  };
}

function signedLines(text: string, sign: string): string[] {
  return text
    .split('\n')
    .slice(0, -1)
    .map((line) => sign + line);
}

function wholeHunk(before: string, after: string): string[] {
  const [removed, added] = [signedLines(before, '-'), signedLines(after, '+')];
  return [`@@ -${Math.min(1, removed.length)},${removed.length} +1,${added.length} @@`, ...removed, ...added];
}

function diffLines(before: KubeObject | undefined, after: KubeObject | undefined): string[] {
  const [old = '', next = ''] = [before, after].map((object) => object && toYaml(object));
  const patch =
    before && structuredPatch('', '', old, next, '', '', { context: CONTEXT_LINES, maxEditLength: LONGEST_EDIT });
  if (!patch) return wholeHunk(old, next);
  return patch.hunks.flatMap(({ oldStart, oldLines, newStart, newLines, lines }) => [
    `@@ -${oldStart},${oldLines} +${newStart},${newLines} @@`,
    ...lines,
  ]);
}

/** The hunks of a unified diff between two objects as YAML. They hold nothing but the objects, so they are masked too. */
export function hunksOf(before: MaskedObject | undefined, after: MaskedObject | undefined): Masked[] {
  return diffLines(before, after) as Masked[];
}
