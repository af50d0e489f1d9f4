import { commandFor } from '../../api/commands.ts';
import { currentCondition, isConditionTrue } from '../../api/conditions.ts';
import { keyOfBundle } from '../../api/resources.ts';
import type { Bundle, BundleSpec } from '../../api/types.ts';
import { pluralize } from '../../base/words.ts';
import { UsageError } from '../errors.ts';

/** What a caller can wait for after changing a Bundle. */
export type WaitCondition =
  { readonly until: 'applied' | 'ready' } | { readonly until: 'stage'; readonly stage: string };

export interface WaitProgress {
  readonly is: 'met' | 'failed' | 'awaited';
  readonly message: string;
}

export function stageNamesOf(spec: BundleSpec): string[] {
  return spec.rollout?.stages?.map(({ name }) => name) ?? [];
}

/** Throws UsageError if `stage` is given and the rollout has no stage of that name. */
export function requireStage(spec: BundleSpec, stage: string | undefined): void {
  const names = stageNamesOf(spec);
  if (stage === undefined || names.includes(stage)) return;
  throw new UsageError(`the Bundle has no stage ${stage}; it has ${names.join(', ') || 'no stages'}`);
}

/**
 * Whether the rollout is past a stage. `rollout.passed` alone cannot tell: it omits a stage with no clusters, and a
 * first delivery goes through no stages.
 */
function hasPassed(bundle: Bundle, stage: string): boolean {
  const { waitsFor, passed = [], stage: present } = bundle.status?.rollout ?? {};
  if (!waitsFor) return isConditionTrue(bundle, 'Ready');
  const names = stageNamesOf(bundle.spec);
  return passed.includes(stage) || (present !== undefined && names.indexOf(present) > names.indexOf(stage));
}

function successMessage(bundle: Bundle, condition: WaitCondition): string | undefined {
  const { revision, clusters } = bundle.status ?? {};
  if (condition.until === 'stage')
    return hasPassed(bundle, condition.stage) ? `revision ${revision} has passed stage ${condition.stage}` : undefined;
  if (!isConditionTrue(bundle, condition.until === 'ready' ? 'Ready' : 'Applied')) return undefined;
  return `revision ${revision} is ${condition.until} on ${pluralize(clusters?.selected ?? 0, 'cluster')}`;
}

/** Why the condition will not be met. An unhealthy object fails a wait for `applied` only if it halts the rollout. */
function failureMessage(bundle: Bundle, condition: WaitCondition): string | undefined {
  const applied = currentCondition(bundle, 'Applied');
  const stalled = currentCondition(bundle, 'Stalled');
  const rollout = bundle.status?.rollout;
  if (rollout?.waitsFor === 'Halted') return `the rollout is ${rollout.message}`;
  if (applied?.status === 'False') return applied.message;
  const counts = condition.until !== 'applied' || stalled?.reason !== 'Degraded';
  return stalled?.status === 'True' && counts ? stalled.message : undefined;
}

/** The command that lets a rollout go on, if it needs one. */
export function nextCommand(bundle: Bundle): string | undefined {
  const key = keyOfBundle(bundle);
  const { rollout, revision } = bundle.status ?? {};
  if (bundle.spec.suspend) return commandFor('resume', key);
  if (rollout?.waitsFor === 'Approval')
    return commandFor('approve', key, `--stage ${rollout.stage} --revision ${revision}`);
  return rollout?.waitsFor === 'Halted' ? commandFor('rollback', key) : undefined;
}

/** Whether a Bundle meets the condition, has failed, or is in progress. Its status must be about its generation. */
export function evaluateWait(bundle: Bundle, condition: WaitCondition): WaitProgress {
  const met = successMessage(bundle, condition);
  if (met) return { is: 'met', message: met };
  const failed = failureMessage(bundle, condition);
  if (failed) return { is: 'failed', message: failed };
  const { rollout, revision } = bundle.status ?? {};
  const isPaused = rollout?.waitsFor === 'Approval' || rollout?.waitsFor === 'Soak';
  const cause = isPaused
    ? rollout.message
    : currentCondition(bundle, condition.until === 'applied' ? 'Applied' : 'Ready')?.message;
  const aim = condition.until === 'stage' ? `pass stage ${condition.stage}` : `be ${condition.until}`;
  const command = nextCommand(bundle);
  return { is: 'awaited', message: `revision ${revision} to ${aim}: ${cause}${command ? `; run ${command}` : ''}` };
}
