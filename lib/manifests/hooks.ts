/** Reads the annotations by which Helm, Argo CD and kubeferry make a manifest a hook. */
import type { Metadata } from '../kube/objects.ts';

export type HookEvent = 'install' | 'upgrade' | 'rollback';

/** `pre` comes before the ordinary objects, `sync` in their waves, `post` once they are applied, `healthy` once they are healthy. */
export const HOOK_STAGES = ['pre', 'sync', 'post', 'healthy'] as const;
export type HookStage = (typeof HOOK_STAGES)[number];

export type RunPolicy = 'Once' | 'EachRevision' | 'OnChange';
type DeletePolicy = 'beforeCreation' | 'succeeded' | 'failed';

export interface Hook {
  /** Whose rules it follows for order, waiting and deletion. */
  readonly style: 'helm' | 'argo' | 'kubeferry';
  readonly stages: Readonly<Record<HookEvent, readonly HookStage[]>>;
  readonly weight: number;
  readonly deletes: readonly DeletePolicy[];
  readonly run?: RunPolicy;
}

/** The wave of what hooks need in place: CRDs and namespaces. Ordinary waves fit 32 bits. */
export const BEFORE_HOOKS_WAVE = -(2 ** 33);
/** Where the stage `pre` lies among the waves. */
export const PRE_HOOKS_WAVE = -(2 ** 32);

const ARGO_STAGES: Readonly<Record<string, HookStage>> = { PreSync: 'pre', Sync: 'sync', PostSync: 'healthy' };
const DELETE_POLICIES: readonly (readonly [DeletePolicy, helm: string, argo: string])[] = [
  ['beforeCreation', 'before-hook-creation', 'BeforeHookCreation'],
  ['succeeded', 'hook-succeeded', 'HookSucceeded'],
  ['failed', 'hook-failed', 'HookFailed'],
];
const DELETE_OR_TEST = /^((pre|post)-delete|(Pre|Post)Delete|test(-success|-failure)?)$/;

type Annotations = Readonly<Record<string, string>>;

export function parseWave(text: string | undefined): number | undefined {
  const wave = /^[-+]?\d{1,10}$/.test(String(text).trim()) ? Number(text) : Number.NaN;
  return wave === (wave | 0) ? wave | 0 : undefined;
}

function wordsOf(text: string | undefined): string[] {
  return String(text ?? '').match(/[\w-]+/g) ?? [];
}

/** The names in the hook annotation. Argo CD's wins over Helm's, as it does in Argo CD. */
export function hookNames(annotations: Annotations = {}): string[] {
  const argo = annotations['argocd.argoproj.io/hook'];
  return argo === undefined ? wordsOf(annotations['helm.sh/hook']).map((name) => name.toLowerCase()) : wordsOf(argo);
}

/** Such a manifest is never applied, and is no part of a revision. */
export function isDeleteOrTestHook({ annotations }: Metadata): boolean {
  const names = hookNames(annotations);
  return names.length > 0 && names.every((name) => DELETE_OR_TEST.test(name));
}

function deletePolicies(annotations: Annotations): DeletePolicy[] {
  const helm = wordsOf(annotations['helm.sh/hook-delete-policy']).map((word) => word.toLowerCase());
  const argo = wordsOf(annotations['argocd.argoproj.io/hook-delete-policy']);
  const named = DELETE_POLICIES.filter((row) => helm.includes(row[1]) || argo.includes(row[2]));
  return named.length > 0 ? named.map(([policy]) => policy) : ['beforeCreation'];
}

function atEveryEvent(stages: readonly HookStage[]): Hook['stages'] {
  return { install: stages, upgrade: stages, rollback: stages };
}

function helmStages(names: readonly string[]): Hook['stages'] {
  const at = (event: HookEvent): HookStage[] => HOOK_STAGES.filter((stage) => names.includes(`${stage}-${event}`));
  return { install: at('install'), upgrade: at('upgrade'), rollback: at('rollback') };
}

/**
 * Undefined for a manifest that is no hook that ever runs. `own` is what kubeferry's annotations say: `run` replaces
 * another tool's events and keeps its first stage, and `wave` replaces its weight.
 */
export function hookOf(
  { annotations }: Metadata,
  own: { readonly run?: RunPolicy; readonly wave?: number },
): Hook | undefined {
  if (!annotations) return undefined;
  const names = hookNames(annotations);
  if (names.includes('Skip') || (names.length === 0 && !own.run)) return undefined;
  const argo = HOOK_STAGES.filter((stage) => names.some((name) => ARGO_STAGES[name] === stage));
  const theirs = argo.length > 0 ? atEveryEvent(argo) : helmStages(names);
  const first = HOOK_STAGES.find((stage) => Object.values(theirs).flat().includes(stage));
  if (!first && names.length > 0) return undefined;
  const weights = [annotations['argocd.argoproj.io/sync-wave'], annotations['helm.sh/hook-weight']].map(parseWave);
  const style = argo.length > 0 ? 'argo' : 'helm';
  return {
    style: own.run ? 'kubeferry' : style,
    stages: own.run ? atEveryEvent([first ?? 'sync']) : theirs,
    weight: own.wave ?? (style === 'helm' ? (weights[1] ?? weights[0]) : (weights[0] ?? weights[1])) ?? 0,
    deletes: deletePolicies(annotations),
    run: own.run,
  };
}

/** A hook that has only a `generateName` is stored with that as its name, and gets a new name for each run. */
export function hasGeneratedName({ name, generateName }: Metadata & { readonly generateName?: unknown }): boolean {
  return name === generateName;
}
