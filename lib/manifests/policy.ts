import { closest } from 'fastest-levenshtein';
import {
  CONTROL_ANNOTATIONS,
  DATA_LOSS_ANNOTATION,
  GROUP,
  HOOK_RUN_ANNOTATION,
  OWNER_ANNOTATION,
  PAUSED_ANNOTATION,
  PRUNE_ANNOTATION,
  SECRET_FIELDS_ANNOTATION,
  UPDATE_ANNOTATION,
} from '../api/names.ts';
import type { BundlePolicy, Dependency } from '../api/types.ts';
import { groupKind, groupOf, type HasMetadata, type KubeObject, type Metadata } from '../kube/objects.ts';
import { type Hook, hookNames, hookOf, parseWave, type RunPolicy } from './hooks.ts';
import { otherToolsPolicy } from './other-tools.ts';
import { parseDependencies, parsePointers } from './policy-values.ts';

export interface Policy {
  readonly update: 'Apply' | 'CreateOnly';
  /** `IfFinished` is the default for Jobs, and cannot be asked for. */
  readonly recreate: 'Never' | 'IfImmutable' | 'IfFinished';
  readonly prune: 'IfCreated' | 'All' | 'None';
  readonly takeOver: 'IfNoConflict' | 'Always' | 'Never';
  readonly onBlocked: 'Keep' | 'Withdraw';
  /** Undefined when nothing sets it. */
  readonly wave: number | undefined;
  readonly dependsOn: Dependency[];
  /** JSON pointers. */
  readonly ignoreFields: string[];
  readonly absent: boolean;
  readonly allowDataLoss: boolean;
  readonly run?: RunPolicy;
  /** Set if the manifest is a hook that runs, by `run` or by another tool's annotation. */
  readonly hook?: Hook;
  /** The hook, or other tool's switch, under which this manifest is never applied. */
  readonly skippedHook?: string;
}

/** An annotation of ours is unknown or has a bad value. The message does not quote the value. */
export class PolicyError extends Error {
  override readonly name = 'PolicyError';
}

const PREFIX = `${GROUP}/`;

interface PolicyAnnotation {
  readonly field: keyof Policy;
  /** Undefined for a bad value. */
  readonly parse: (text: string) => Policy[keyof Policy];
  readonly expected: (text: string) => string;
}

function closestMatch(text: string, choices: readonly string[]): string {
  const lower = choices.map((choice) => choice.toLowerCase());
  return choices[lower.indexOf(closest(text.slice(0, 100).toLowerCase(), lower))] ?? '';
}

function enumAnnotation<Field extends (keyof BundlePolicy & keyof Policy) | 'run'>(
  field: Field,
  ...choices: NonNullable<Policy[Field]>[]
): PolicyAnnotation {
  return {
    field,
    parse: (text) => choices.find((choice) => choice === text),
    expected: (text) => `one of ${choices.join(', ')}; did you mean ${closestMatch(text, choices)}?`,
  };
}

function booleanAnnotation(field: 'absent' | 'allowDataLoss'): PolicyAnnotation {
  return {
    field,
    parse: (text) => (text === 'true' || text === 'false' ? text === 'true' : undefined),
    expected: () => '"true" or "false"',
  };
}

function parsedAnnotation(field: keyof Policy, parse: PolicyAnnotation['parse'], expected: string): PolicyAnnotation {
  return { field, parse, expected: () => expected };
}

const POLICY_ANNOTATIONS = new Map<string, PolicyAnnotation>([
  [UPDATE_ANNOTATION, enumAnnotation('update', 'Apply', 'CreateOnly')],
  [`${PREFIX}recreate`, enumAnnotation('recreate', 'Never', 'IfImmutable')],
  [PRUNE_ANNOTATION, enumAnnotation('prune', 'None', 'IfCreated', 'All')],
  [`${PREFIX}take-over`, enumAnnotation('takeOver', 'IfNoConflict', 'Never', 'Always')],
  [`${PREFIX}on-blocked`, enumAnnotation('onBlocked', 'Keep', 'Withdraw')],
  [`${PREFIX}run`, enumAnnotation('run', 'Once', 'EachRevision', 'OnChange')],
  [`${PREFIX}wave`, parsedAnnotation('wave', parseWave, 'an integer that fits 32 bits')],
  [
    `${PREFIX}depends-on`,
    parsedAnnotation(
      'dependsOn',
      parseDependencies,
      'a JSON list of up to 64 entries, each {"bundle": NAME} or {"object": {"apiVersion", "kind", "namespace", "name"}} with an optional "ready"',
    ),
  ],
  [
    `${PREFIX}ignore-fields`,
    parsedAnnotation(
      'ignoreFields',
      parsePointers,
      'JSON pointers such as /spec/replicas, in a JSON list or separated by commas, to fields that do not identify the object',
    ),
  ],
  [`${PREFIX}absent`, booleanAnnotation('absent')],
  [DATA_LOSS_ANNOTATION, booleanAnnotation('allowDataLoss')],
]);
/** These mean something only on a live object, so a manifest that was exported from one may have them. */
const LIVE_OBJECT_KEYS = [HOOK_RUN_ANNOTATION, OWNER_ANNOTATION, PAUSED_ANNOTATION, SECRET_FIELDS_ANNOTATION];
const CONTROL_KEYS: readonly string[] = Object.values(CONTROL_ANNOTATIONS);

const RECREATE_BY_KIND = new Map<string, Policy['recreate']>([
  ['RoleBinding.rbac.authorization.k8s.io', 'IfImmutable'],
  ['ClusterRoleBinding.rbac.authorization.k8s.io', 'IfImmutable'],
  ['Job.batch', 'IfFinished'],
]);
const WITHDRAWN_GROUP = 'policy.open-cluster-management.io';

/** The parser for an annotation, or undefined if it sets no policy. Throws PolicyError for an unknown key of ours. */
function policyAnnotationFor(key: string, apiVersion: string): PolicyAnnotation | undefined {
  if (!key.startsWith(PREFIX) || LIVE_OBJECT_KEYS.includes(key)) return undefined;
  const annotation = POLICY_ANNOTATIONS.get(key);
  const isControl = CONTROL_KEYS.includes(key);
  if (annotation || (isControl && groupOf(apiVersion) === GROUP)) return annotation;
  const hint = isControl
    ? 'it belongs on a Bundle'
    : `did you mean ${closestMatch(key, [...POLICY_ANNOTATIONS.keys()])}?`;
  throw new PolicyError(`unknown annotation ${JSON.stringify(key.slice(0, 100))}; ${hint}`);
}

function annotatedPolicy(object: KubeObject, isTemplate?: (text: string) => boolean): Partial<Policy> {
  const policy: Partial<Record<keyof Policy, unknown>> = {};
  for (const [key, text] of Object.entries(object.metadata.annotations ?? {})) {
    const annotation = policyAnnotationFor(key, object.apiVersion);
    if (!annotation || isTemplate?.(text)) continue;
    // A template that is one whole expression takes its type, so the value may be a number or boolean.
    const value = annotation.parse(String(text));
    if (value === undefined) throw new PolicyError(`annotation ${key} must be ${annotation.expected(String(text))}`);
    policy[annotation.field] = value;
  }
  return policy as Partial<Policy>;
}

/** Validates the policy annotations as `policyOf` does, but skips values that are still templates. */
export function checkAnnotations(object: KubeObject, isTemplate: (text: string) => boolean): void {
  annotatedPolicy(object, isTemplate);
}

/** Whether the manifest has the annotation of a hook, whatever its value. */
export function isMarkedAsHook({ annotations }: Metadata): boolean {
  return hookNames(annotations).length > 0 || annotations?.[`${PREFIX}run`] !== undefined;
}

/** Our annotation wins, then another tool's, then the Bundle's policy, then the default for the kind. */
export function policyOf(object: KubeObject, defaults: BundlePolicy = {}): Policy {
  const own = annotatedPolicy(object);
  const otherTools = otherToolsPolicy(object.metadata);
  const update = own.update ?? otherTools.update ?? defaults.update ?? 'Apply';
  return {
    update,
    recreate:
      own.recreate ?? otherTools.recreate ?? defaults.recreate ?? RECREATE_BY_KIND.get(groupKind(object)) ?? 'Never',
    prune: own.prune ?? otherTools.prune ?? defaults.prune ?? (update === 'CreateOnly' ? 'None' : 'IfCreated'),
    takeOver: own.takeOver ?? defaults.takeOver ?? 'IfNoConflict',
    onBlocked:
      own.onBlocked ?? defaults.onBlocked ?? (groupOf(object.apiVersion) === WITHDRAWN_GROUP ? 'Withdraw' : 'Keep'),
    wave: own.wave ?? otherTools.wave,
    dependsOn: own.dependsOn ?? [],
    ignoreFields: own.ignoreFields ?? [],
    absent: own.absent ?? false,
    allowDataLoss: own.allowDataLoss ?? false,
    hook: hookOf(object.metadata, own),
    skippedHook: otherTools.skippedHook,
  };
}

/** Whether the object itself asks to be kept. A misspelt value of ours counts as asking, since a delete is final. */
export function forbidsPrune({ metadata }: HasMetadata): boolean {
  const own = metadata.annotations?.[PRUNE_ANNOTATION];
  return own === undefined ? otherToolsPolicy(metadata).prune === 'None' : own !== 'All' && own !== 'IfCreated';
}
