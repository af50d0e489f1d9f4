import { closest, distance } from 'fastest-levenshtein';
import { z } from 'zod';
import { bundleSpec } from '../../api/bundle-spec.ts';
import { API_VERSION, AUTHOR_ANNOTATION, type BundleKey, CONTROL_ANNOTATIONS } from '../../api/names.ts';
import type { BundleSpec } from '../../api/types.ts';
import { isRecord } from '../../base/json.ts';
import { compile } from '../../cel/expression.ts';
import type { Metadata } from '../../kube/objects.ts';
import { LAST_APPLIED } from '../../kube/objects.ts';
import { parseYaml } from '../../manifests/read.ts';
import { plainWords } from './plain-words.ts';

const MAX_ISSUES = 10;
/** Annotations that an exported Bundle carries, but that describe the original Bundle's past. */
const NOT_COPIED = [
  CONTROL_ANNOTATIONS.force,
  CONTROL_ANNOTATIONS.sync,
  CONTROL_ANNOTATIONS.note,
  AUTHOR_ANNOTATION,
  LAST_APPLIED,
];

export interface BundleFile extends Pick<Metadata, 'labels' | 'annotations'> {
  readonly origin: string;
  readonly spec: BundleSpec;
}

const strings = z.record(z.string(), z.string()).optional();
const bundleDocument = z.strictObject({
  apiVersion: z.literal(API_VERSION).optional(),
  kind: z.literal('Bundle').optional(),
  metadata: z
    .object({ name: z.string().optional(), namespace: z.string().optional(), labels: strings, annotations: strings })
    .optional(),
  spec: bundleSpec,
  status: z.unknown().optional(),
});

/** The field names that a schema allows at a path. */
function fieldsAt(schema: unknown, path: readonly PropertyKey[]): string[] {
  const [step, ...rest] = path;
  if (schema instanceof z.ZodOptional) return fieldsAt(schema.unwrap(), path);
  if (schema instanceof z.ZodArray) return fieldsAt(schema.element, rest);
  if (!(schema instanceof z.ZodObject)) return [];
  return step === undefined ? Object.keys(schema.shape) : fieldsAt(schema.shape[String(step)], rest);
}

function describeIssue(issue: z.core.$ZodIssue): string[] {
  if (issue.code !== 'unrecognized_keys') return [`${z.core.toDotPath(issue.path)}: ${plainWords(issue)}`];
  const known = fieldsAt(bundleDocument, issue.path);
  return issue.keys.map((key) => {
    const nearest = closest(key, known);
    const hint =
      nearest && distance(key, nearest) <= 3 ? `did you mean ${nearest}?` : `the fields are ${known.join(', ')}`;
    return `${z.core.toDotPath([...issue.path, key])}: unknown field; ${hint}`;
  });
}

/**
 * Compiles the CEL expressions of a spec. The API server accepts any text there and a diff evaluates no health check,
 * so a mistake would otherwise show only after the push.
 */
function celErrors({ healthChecks = [], dependsOn = [] }: BundleSpec): string[] {
  const expressions = [
    ...healthChecks.flatMap(({ healthy, failed }, index) => [
      [`healthChecks[${index}].healthy`, healthy],
      [`healthChecks[${index}].failed`, failed],
    ]),
    ...dependsOn.map(({ ready }, index) => [`dependsOn[${index}].ready`, ready]),
  ];
  return expressions.flatMap(([path, source]) => {
    const compiled = source === undefined ? undefined : compile('object', source);
    return compiled && !compiled.ok ? [`spec.${path}: invalid CEL: ${compiled.message}`] : [];
  });
}

/** Parses and validates a file that holds a Bundle or a bare spec. With a `key`, it must be fit to push to that Bundle. */
export function parseBundleFile(text: Uint8Array | string, origin: string, key?: BundleKey): BundleFile {
  const [document, ...others] = parseYaml(text, origin);
  if (!isRecord(document) || others.length > 0) throw new Error(`${origin} must hold one Bundle, or one Bundle's spec`);
  if (typeof document.kind === 'string' && document.kind !== 'Bundle') {
    throw new Error(`${origin} holds a ${document.kind}, not a Bundle; manifests go to -f`);
  }
  const isWhole = ['apiVersion', 'kind', 'metadata', 'spec'].some((field) => field in document);
  const { data, error } = bundleDocument.safeParse(isWhole ? document : { spec: document }, { reportInput: true });
  const errors = data ? celErrors(data.spec) : error.issues.flatMap(describeIssue);
  if (!data || errors.length > 0)
    throw new Error([`${origin} is not a valid Bundle:`, ...errors.slice(0, MAX_ISSUES)].join('\n'));
  if (!key) return { origin, spec: data.spec };
  const { name = key.bundle, namespace = key.namespace, labels, annotations = {} } = data.metadata ?? {};
  if (name !== key.bundle) throw new Error(`${origin} is for the Bundle ${name}, not ${key.bundle}`);
  if (namespace !== key.namespace) throw new Error(`${origin} is for the namespace ${namespace}: add -n ${namespace}`);
  if (data.spec.revision)
    throw new Error(`${origin} sets spec.revision, which a push clears: remove it, and pin with kubeferry rollback`);
  const copied = Object.entries(annotations).filter(([annotation]) => !NOT_COPIED.includes(annotation));
  return { origin, spec: data.spec, labels, annotations: Object.fromEntries(copied) };
}
