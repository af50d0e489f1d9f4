import { buffer } from 'node:stream/consumers';
import { closest, distance } from 'fastest-levenshtein';
import { z } from 'zod';
import { readBytes } from '../../../cli/input/files.ts';
import { bundleSpec } from '../../api/bundle-spec.ts';
import { API_VERSION, type BundleKey, CONTROL_ANNOTATIONS } from '../../api/names.ts';
import type { BundleSpec } from '../../api/types.ts';
import { isRecord } from '../../base/json.ts';
import { compile } from '../../cel/expression.ts';
import type { Metadata } from '../../kube/objects.ts';
import { parseYaml } from '../../manifests/read.ts';

const MOST_ISSUES = 10;
/** An exported Bundle has these, and they are about that Bundle's past. */
const NOT_COPIED = [
  CONTROL_ANNOTATIONS.force,
  CONTROL_ANNOTATIONS.sync,
  CONTROL_ANNOTATIONS.note,
  'kubectl.kubernetes.io/last-applied-configuration',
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

function fieldsAt(schema: unknown, path: readonly PropertyKey[]): string[] {
  const [step, ...rest] = path;
  if (schema instanceof z.ZodOptional) return fieldsAt(schema.unwrap(), path);
  if (schema instanceof z.ZodArray) return fieldsAt(schema.element, rest);
  if (!(schema instanceof z.ZodObject)) return [];
  return step === undefined ? Object.keys(schema.shape) : fieldsAt(schema.shape[String(step)], rest);
}

function explain(issue: z.core.$ZodIssue): string[] {
  if (issue.code !== 'unrecognized_keys') return [`${z.core.toDotPath(issue.path)}: ${issue.message}`];
  const known = fieldsAt(bundleDocument, issue.path);
  return issue.keys.map((key) => {
    const nearest = closest(key, known);
    const hint =
      nearest && distance(key, nearest) <= 3 ? `did you mean ${nearest}?` : `the fields are ${known.join(', ')}`;
    return `${z.core.toDotPath([...issue.path, key])}: unknown field; ${hint}`;
  });
}

/** The hub takes any text as CEL, and a diff judges no health, so a slip would show only after the push. */
function celFaults({ healthChecks = [], dependsOn = [] }: BundleSpec): string[] {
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

/** A Bundle document or a bare spec. */
export function parseBundleFile(text: Uint8Array | string, origin: string, key: BundleKey): BundleFile {
  const [document, ...others] = parseYaml(text, origin);
  if (!isRecord(document) || others.length > 0) throw new Error(`${origin} must hold one Bundle, or one Bundle's spec`);
  if (typeof document.kind === 'string' && document.kind !== 'Bundle') {
    throw new Error(`${origin} holds a ${document.kind}, not a Bundle; manifests go to -f`);
  }
  const isWhole = ['apiVersion', 'kind', 'metadata', 'spec'].some((field) => field in document);
  const { data, error } = bundleDocument.safeParse(isWhole ? document : { spec: document });
  const faults = data ? celFaults(data.spec) : error.issues.flatMap(explain);
  if (!data || faults.length > 0)
    throw new Error([`${origin} is not a valid Bundle:`, ...faults.slice(0, MOST_ISSUES)].join('\n'));
  const { name = key.bundle, namespace = key.namespace, labels, annotations = {} } = data.metadata ?? {};
  if (name !== key.bundle) throw new Error(`${origin} is for the Bundle ${name}, not ${key.bundle}`);
  if (namespace !== key.namespace) throw new Error(`${origin} is for the namespace ${namespace}: add -n ${namespace}`);
  if (data.spec.revision)
    throw new Error(`${origin} sets spec.revision, which a push clears: remove it, and pin with kubeferry rollback`);
  const copied = Object.entries(annotations).filter(([annotation]) => !NOT_COPIED.includes(annotation));
  return { origin, spec: data.spec, labels, annotations: Object.fromEntries(copied) };
}

export async function readBundleFile(path: string, key: BundleKey): Promise<BundleFile> {
  if (path === '-') return parseBundleFile(await buffer(process.stdin), 'stdin', key);
  return parseBundleFile(readBytes(path), path, key);
}
