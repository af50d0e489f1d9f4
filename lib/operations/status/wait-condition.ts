import { currentCondition, isConditionTrue } from '../../api/conditions.ts';
import type { Bundle, BundleSpec } from '../../api/types.ts';
import { pluralize } from '../../base/words.ts';
import { nextCommand } from '../../status/next-command.ts';
import { hasBrokenSources } from '../../status/rotation.ts';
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

/** Whether the sources have changed and made no revision, so that `status.rollout` is about an earlier change. */
export function hasMadeNoRevision(bundle: Bundle): boolean {
  return hasBrokenSources(bundle) || bundle.status?.pruneRequest?.objects !== undefined;
}

/** How the rollout went past a stage. Undefined if it has not yet. */
function stageProgress(bundle: Bundle, name: string): WaitProgress | undefined {
  const { spec, status } = bundle;
  const { revision, rollout } = status ?? {};
  const { waitsFor, completedRevision, stage: present, passed = [], skipped = [] } = rollout ?? {};
  if (hasMadeNoRevision(bundle)) return undefined;
  if (skipped.includes(name)) {
    const isMeant =
      spec.rollout?.stages?.some((stage) => stage.name === name && stage.optional) ||
      spec.promotions?.some((one) => one.revision === revision && one.passes?.includes(name));
    return {
      is: isMeant ? 'met' : 'failed',
      message: `stage ${name} matches no cluster, so revision ${revision} was not tried there`,
    };
  }
  // A pinned revision completed long ago, which says nothing of the clusters now.
  const hasCompleted = !spec.revision && revision !== undefined && completedRevision === revision;
  const isSound = currentCondition(bundle, 'Stalled')?.status !== 'True';
  const names = stageNamesOf(spec);
  const isFurther = present !== undefined && names.indexOf(present) > names.indexOf(name);
  const hasPassed =
    passed.includes(name) ||
    isFurther ||
    (!waitsFor && ((hasCompleted && isSound) || isConditionTrue(bundle, 'Ready')));
  return hasPassed ? { is: 'met', message: `revision ${revision} has passed stage ${name}` } : undefined;
}

function fleetProgress(bundle: Bundle, until: 'applied' | 'ready'): WaitProgress | undefined {
  const { revision, clusters } = bundle.status ?? {};
  if (!isConditionTrue(bundle, until === 'ready' ? 'Ready' : 'Applied')) return undefined;
  return { is: 'met', message: `revision ${revision} is ${until} on ${pluralize(clusters?.selected ?? 0, 'cluster')}` };
}

/** Why the condition will not be met. An unhealthy object fails a wait for `applied` only if it halts the rollout. */
function failureMessage(bundle: Bundle, condition: WaitCondition): string | undefined {
  const applied = currentCondition(bundle, 'Applied');
  const stalled = currentCondition(bundle, 'Stalled');
  const rollout = bundle.status?.rollout;
  if (rollout?.waitsFor === 'Halted') return `the rollout is ${rollout.message}`;
  if (bundle.status?.rotation?.waitsFor === 'Halted') return bundle.status.rotation.message;
  if (applied?.status === 'False') return applied.message;
  const counts = condition.until !== 'applied' || stalled?.reason !== 'Degraded';
  return stalled?.status === 'True' && counts ? stalled.message : undefined;
}

/** Whether a Bundle meets the condition, has failed, or is in progress. Its status must be about its generation. */
export function evaluateWait(bundle: Bundle, condition: WaitCondition): WaitProgress {
  const applied = currentCondition(bundle, 'Applied');
  if (applied?.reason === 'Pulling') return { is: 'awaited', message: `the sources: ${applied.message}` };
  const ended =
    condition.until === 'stage' ? stageProgress(bundle, condition.stage) : fleetProgress(bundle, condition.until);
  if (ended) return ended;
  const failed = failureMessage(bundle, condition);
  if (failed) return { is: 'failed', message: failed };
  const { rollout, revision } = bundle.status ?? {};
  const isPaused = rollout?.waitsFor !== undefined && rollout.waitsFor !== 'Clusters';
  const cause = isPaused
    ? rollout.message
    : currentCondition(bundle, condition.until === 'applied' ? 'Applied' : 'Ready')?.message;
  const aim = condition.until === 'stage' ? `pass stage ${condition.stage}` : `be ${condition.until}`;
  const next = nextCommand(bundle);
  const command = next?.alternative ? undefined : next?.command;
  return { is: 'awaited', message: `revision ${revision} to ${aim}: ${cause}${command ? `; run ${command}` : ''}` };
}
