import type { Goal } from '../../../cli/args/parsers.ts';
import { currentCondition, isConditionTrue } from '../../api/conditions.ts';
import { keyOfBundle } from '../../api/resources.ts';
import type { Bundle, BundleSpec } from '../../api/types.ts';
import { pluralize } from '../../base/words.ts';
import { commandFor } from '../bundles.ts';
import { UsageError } from '../errors.ts';

export interface Judgement {
  readonly is: 'met' | 'failed' | 'awaited';
  readonly message: string;
}

export function stageNamesOf(spec: BundleSpec): string[] {
  return spec.rollout?.stages?.map(({ name }) => name) ?? [];
}

export function requireStage(spec: BundleSpec, stage: string): void {
  const names = stageNamesOf(spec);
  if (names.includes(stage)) return;
  throw new UsageError(`the Bundle has no stage ${stage}; it has ${names.join(', ') || 'no stages'}`);
}

/** A stage with no clusters is never listed as passed, and a first delivery goes through no stages. */
function hasPassed(bundle: Bundle, stage: string): boolean {
  const { waitsFor, passed = [], stage: present } = bundle.status?.rollout ?? {};
  if (!waitsFor) return isConditionTrue(bundle, 'Ready');
  const names = stageNamesOf(bundle.spec);
  return passed.includes(stage) || (present !== undefined && names.indexOf(present) > names.indexOf(stage));
}

function success(bundle: Bundle, goal: Goal): string | undefined {
  const { revision, clusters } = bundle.status ?? {};
  if (goal.until === 'stage')
    return hasPassed(bundle, goal.stage) ? `revision ${revision} has passed stage ${goal.stage}` : undefined;
  if (!isConditionTrue(bundle, goal.until === 'ready' ? 'Ready' : 'Applied')) return undefined;
  return `revision ${revision} is ${goal.until} on ${pluralize(clusters?.selected ?? 0, 'cluster')}`;
}

/** An unhealthy object is no failure to apply, unless it halts the rollout. */
function failure(bundle: Bundle, goal: Goal): string | undefined {
  const applied = currentCondition(bundle, 'Applied');
  const stalled = currentCondition(bundle, 'Stalled');
  const rollout = bundle.status?.rollout;
  if (rollout?.waitsFor === 'Halted') return `the rollout is ${rollout.message}`;
  if (applied?.status === 'False') return applied.message;
  const counts = goal.until !== 'applied' || stalled?.reason !== 'Degraded';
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

/** For a Bundle whose status is about its present generation. */
export function judge(bundle: Bundle, goal: Goal): Judgement {
  const met = success(bundle, goal);
  if (met) return { is: 'met', message: met };
  const failed = failure(bundle, goal);
  if (failed) return { is: 'failed', message: failed };
  const { rollout, revision } = bundle.status ?? {};
  const isHeld = rollout?.waitsFor === 'Approval' || rollout?.waitsFor === 'Soak';
  const cause = isHeld
    ? rollout.message
    : currentCondition(bundle, goal.until === 'applied' ? 'Applied' : 'Ready')?.message;
  const aim = goal.until === 'stage' ? `pass stage ${goal.stage}` : `be ${goal.until}`;
  const command = nextCommand(bundle);
  return { is: 'awaited', message: `revision ${revision} to ${aim}: ${cause}${command ? `; run ${command}` : ''}` };
}
