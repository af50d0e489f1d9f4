import { closest } from 'fastest-levenshtein';
import { CONTROL_ANNOTATIONS, GROUP, OWNER_ANNOTATION } from '../api/names.ts';
import type { BundlePolicy, Dependency } from '../api/types.ts';
import { groupKind, groupOf, type HasMetadata, type KubeObject } from '../kube/objects.ts';
import { foreignPolicy, parseWave } from './other-tools.ts';
import { parseDependencies, parsePointers } from './policy-values.ts';

export interface Policy {
  readonly update: 'Apply' | 'CreateOnly';
  /** `IfFinished` is the default for Jobs, and cannot be asked for. */
  readonly recreate: 'Never' | 'IfImmutable' | 'IfFinished';
  readonly prune: 'IfCreated' | 'All' | 'None';
  readonly takeOver: 'IfNoConflict' | 'Always' | 'Never';
  readonly onBlocked: 'Keep' | 'Withdraw';
  /** Undefined when nothing sets it. Hooks lie outside the 32 bits of ordinary waves. */
  readonly wave: number | undefined;
  readonly dependsOn: Dependency[];
  /** JSON pointers. */
  readonly ignoreFields: string[];
  readonly absent: boolean;
  readonly allowDataLoss: boolean;
  /** The hook, or other tool's switch, under which this manifest is never applied. */
  readonly skippedHook?: string;
}

/** An annotation of ours is unknown or has a bad value. The message does not quote the value. */
export class PolicyError extends Error {
  override readonly name = 'PolicyError';
}

const PREFIX = `${GROUP}/`;
const PRUNE = `${PREFIX}prune`;

interface Setting {
  readonly field: keyof Policy;
  /** Undefined for a bad value. */
  readonly parse: (text: string) => Policy[keyof Policy];
  readonly expected: (text: string) => string;
}

function nearest(text: string, words: readonly string[]): string {
  const lower = words.map((word) => word.toLowerCase());
  return words[lower.indexOf(closest(text.slice(0, 100).toLowerCase(), lower))] ?? '';
}

function choice<Field extends keyof BundlePolicy>(field: Field, ...words: Policy[Field][]): Setting {
  return {
    field,
    parse: (text) => words.find((word) => word === text),
    expected: (text) => `one of ${words.join(', ')}; did you mean ${nearest(text, words)}?`,
  };
}

function flag(field: 'absent' | 'allowDataLoss'): Setting {
  return {
    field,
    parse: (text) => (text === 'true' || text === 'false' ? text === 'true' : undefined),
    expected: () => '"true" or "false"',
  };
}

function structured(field: keyof Policy, parse: Setting['parse'], expected: string): Setting {
  return { field, parse, expected: () => expected };
}

const SETTINGS = new Map<string, Setting>([
  [`${PREFIX}update`, choice('update', 'Apply', 'CreateOnly')],
  [`${PREFIX}recreate`, choice('recreate', 'Never', 'IfImmutable')],
  [PRUNE, choice('prune', 'None', 'IfCreated', 'All')],
  [`${PREFIX}take-over`, choice('takeOver', 'IfNoConflict', 'Never', 'Always')],
  [`${PREFIX}on-blocked`, choice('onBlocked', 'Keep', 'Withdraw')],
  [`${PREFIX}wave`, structured('wave', parseWave, 'an integer that fits 32 bits')],
  [
    `${PREFIX}depends-on`,
    structured(
      'dependsOn',
      parseDependencies,
      'a JSON list of up to 64 entries, each {"bundle": NAME} or {"object": {"apiVersion", "kind", "namespace", "name"}} with an optional "ready"',
    ),
  ],
  [
    `${PREFIX}ignore-fields`,
    structured(
      'ignoreFields',
      parsePointers,
      'JSON pointers such as /spec/replicas, in a JSON list or separated by commas, to fields that do not identify the object',
    ),
  ],
  [`${PREFIX}absent`, flag('absent')],
  [`${PREFIX}allow-data-loss`, flag('allowDataLoss')],
]);
const STEERING: readonly string[] = Object.values(CONTROL_ANNOTATIONS);

const RECREATE_BY_KIND = new Map<string, Policy['recreate']>([
  ['RoleBinding.rbac.authorization.k8s.io', 'IfImmutable'],
  ['ClusterRoleBinding.rbac.authorization.k8s.io', 'IfImmutable'],
  ['Job.batch', 'IfFinished'],
]);
const WITHDRAWN_GROUP = 'policy.open-cluster-management.io';

/** Undefined for an annotation that is not a matter of policy. */
function settingOf(key: string, apiVersion: string): Setting | undefined {
  if (!key.startsWith(PREFIX) || key === OWNER_ANNOTATION) return undefined;
  const setting = SETTINGS.get(key);
  const steers = STEERING.includes(key);
  if (setting || (steers && groupOf(apiVersion) === GROUP)) return setting;
  const hint = steers ? 'it belongs on a Bundle' : `did you mean ${nearest(key, [...SETTINGS.keys()])}?`;
  throw new PolicyError(`unknown annotation ${JSON.stringify(key.slice(0, 100))}; ${hint}`);
}

function annotatedPolicy(object: KubeObject, isUnknownYet?: (text: string) => boolean): Partial<Policy> {
  const policy: Partial<Record<keyof Policy, unknown>> = {};
  for (const [key, text] of Object.entries(object.metadata.annotations ?? {})) {
    const setting = settingOf(key, object.apiVersion);
    if (!setting || isUnknownYet?.(text)) continue;
    // A template that is one whole expression takes its type, so the value may be a number or boolean.
    const value = setting.parse(String(text));
    if (value === undefined) throw new PolicyError(`annotation ${key} must be ${setting.expected(String(text))}`);
    policy[setting.field] = value;
  }
  return policy as Partial<Policy>;
}

/** Throws PolicyError as `policyOf` would, but passes over values that are filled in later. */
export function checkAnnotations(object: KubeObject, isTemplate: (text: string) => boolean): void {
  annotatedPolicy(object, isTemplate);
}

/** Our annotation wins, then another tool's, then the Bundle's policy, then the default for the kind. */
export function policyOf(object: KubeObject, defaults: BundlePolicy = {}): Policy {
  const own = annotatedPolicy(object);
  const foreign = foreignPolicy(object.metadata);
  const update = own.update ?? foreign.update ?? defaults.update ?? 'Apply';
  return {
    update,
    recreate:
      own.recreate ?? foreign.recreate ?? defaults.recreate ?? RECREATE_BY_KIND.get(groupKind(object)) ?? 'Never',
    prune: own.prune ?? foreign.prune ?? defaults.prune ?? (update === 'CreateOnly' ? 'None' : 'IfCreated'),
    takeOver: own.takeOver ?? defaults.takeOver ?? 'IfNoConflict',
    onBlocked:
      own.onBlocked ?? defaults.onBlocked ?? (groupOf(object.apiVersion) === WITHDRAWN_GROUP ? 'Withdraw' : 'Keep'),
    wave: own.wave ?? foreign.wave,
    dependsOn: own.dependsOn ?? [],
    ignoreFields: own.ignoreFields ?? [],
    absent: own.absent ?? false,
    allowDataLoss: own.allowDataLoss ?? false,
    skippedHook: foreign.skippedHook,
  };
}

/** Whether the object itself asks to be kept. A misspelt value of ours counts as asking, since a delete is final. */
export function forbidsPrune({ metadata }: HasMetadata): boolean {
  const own = metadata.annotations?.[PRUNE];
  return own === undefined ? foreignPolicy(metadata).prune === 'None' : own !== 'All' && own !== 'IfCreated';
}
