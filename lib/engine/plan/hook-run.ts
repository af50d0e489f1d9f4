// Decides which hooks a pass is to run. The result is stored before the pass writes anything.
import { digestOf } from '../../base/json.ts';
import type { HookRun, HookTask } from '../../inventory/hook-run.ts';
import type { Entry, Inventory, Provenance } from '../../inventory/inventory.ts';
import { groupKind } from '../../kube/objects.ts';
import { HOOK_STAGES, type HookEvent, type HookStage } from '../../manifests/hooks.ts';
import type { RenderedHook } from '../../render/hooks.ts';
import { CRD_KIND } from '../../render/kinds.ts';
import type { Rendered } from '../../render/render.ts';

/** What a cluster with no record of hooks has had. */
export type Past =
  /** Nothing of the Bundle. */
  | { readonly had: 'nothing' }
  /** This very revision, whose hooks count as run. `unfinished` has those that are seen not to be done. */
  | { readonly had: 'thisRevision'; readonly unfinished: ReadonlySet<string> }
  /** Another revision, or another tool's release. `ran` has the hooks that count as run, by `id`, with their digests. */
  | {
      readonly had: 'other';
      readonly revision?: number;
      readonly isChanged: boolean;
      readonly ran: Readonly<Record<string, string>>;
    };

/** What the Job or Pod of a task that is under way shows now. One that is gone has `failed`. */
export type Progress = 'waiting' | 'running' | 'succeeded' | 'failed';

export interface RunFacts {
  readonly provenance: Pick<Provenance, 'revision' | 'digest'>;
  readonly manifests: readonly Rendered[];
  readonly hooks: readonly RenderedHook[];
  /** Whether `namespaceSelector` has just come to match this namespace. */
  readonly isNewNamespace: (namespace: string) => boolean;
  /** Undefined unless the task is under way, and its hook is a Job or Pod of this revision. */
  readonly progressOf: (task: HookTask) => Progress | undefined;
  /** See `isUntouched`. */
  readonly isUntouched: boolean;
  /** Some webhook had no caBundle at the last pass. */
  readonly lacksCaBundle: boolean;
  readonly sync?: string;
  readonly rerun?: string;
  /** Differs between passes, so that no two runs have the same marks. */
  readonly nonce: number;
}

type Plan = Pick<HookRun, 'event' | 'tasks' | 'isRerun' | 'wasInstalled'>;

/** A Job or Pod runs and ends. Any other hook is done once it is there, or for Argo CD, healthy. */
export function runsToCompletion({ ref }: Pick<Rendered, 'ref'>): boolean {
  return ['Job.batch', 'Pod'].includes(groupKind(ref));
}

/** An install lasts until its pre-install hooks are through, since no ordinary object is applied before that. */
export function isStillInstalling({ event, tasks, wasInstalled }: HookRun): boolean {
  return event === 'install' && !wasInstalled && tasks.some((task) => task.stage === 'pre' && isOpen(task));
}

/** Whether an install has made nothing yet, as when it waits for a dependency. An upgrade's hooks would find nothing. */
export function isUntouched({ hooks, entries }: Inventory): boolean {
  const ordinary = entries.filter((entry) => !entry.hook && !['Namespace', CRD_KIND].includes(groupKind(entry)));
  const wasNeverMade = ({ state, uid, digest, stamp, unansweredUntil }: Entry): boolean =>
    state === 'held' && !(uid ?? digest ?? stamp ?? unansweredUntil);
  const hasRunNone = hooks?.event === 'install' && hooks.tasks.every(({ state }) => !state);
  return hasRunNone && ordinary.length > 0 && ordinary.every(wasNeverMade);
}

function isOpen({ state }: HookTask): boolean {
  return state !== 'succeeded';
}

function contentOf(manifests: readonly Rendered[]): string {
  const lines = manifests.map(({ key, digest, policy }) => (policy.update === 'CreateOnly' ? key : `${key} ${digest}`));
  return digestOf(lines.sort()).slice(0, 16);
}

function newTask({ nonce, provenance }: RunFacts, hook: string, stage: HookStage): HookTask {
  return { hook, stage, mark: digestOf([nonce, provenance.revision, hook, stage]).slice(0, 12) };
}

function isInNewNamespace({ isNewNamespace }: RunFacts, { copyFor }: RenderedHook): boolean {
  return copyFor !== undefined && isNewNamespace(copyFor);
}

function tasksAt(facts: RunFacts, event: HookEvent, hooks: readonly RenderedHook[]): HookTask[] {
  return hooks.flatMap((one) =>
    one.hook.stages[isInNewNamespace(facts, one) ? 'install' : event].map((stage) => newTask(facts, one.id, stage)),
  );
}

function succeededJobs(facts: RunFacts, { tasks }: HookRun): (task: HookTask) => boolean {
  const jobs = new Set(facts.hooks.filter(runsToCompletion).map(({ id }) => id));
  const succeeded = tasks.filter((task) => !isOpen(task) || facts.progressOf(task) === 'succeeded');
  const done = new Set(succeeded.map(({ hook, stage }) => `${hook} ${stage}`));
  return ({ hook, stage }) => jobs.has(hook) && done.has(`${hook} ${stage}`);
}

/** What is left of a stage of install hooks that broke off, but for the Jobs that succeeded. No later event would run it. */
function owedByInstall(facts: RunFacts, last: HookRun, stage: HookStage): HookTask[] {
  const installOnly = facts.hooks.filter(
    ({ hook }) => hook.stages.install.includes(stage) && hook.stages.upgrade.length === 0,
  );
  const ids = new Set(installOnly.map(({ id }) => id));
  const tasks = last.tasks.filter((task) => task.stage === stage);
  const isInstall = last.event === 'install' && !last.wasInstalled;
  const isOwed = tasks.some((task) => isOpen(task) && (isInstall || ids.has(task.hook)));
  const hasSucceeded = succeededJobs(facts, last);
  const wasDue = (id: string): boolean => isInstall || tasks.some(({ hook }) => hook === id);
  const owed = isOwed ? [...ids].filter(wasDue).map((id) => newTask(facts, id, stage)) : [];
  return owed.filter((task) => !hasSucceeded(task));
}

/** For a task that is due only for want of a success: the earlier revision's, if that has succeeded or is on its way. */
function inherit(facts: RunFacts, last: HookRun, task: HookTask): HookTask {
  const earlier = last.tasks.find(({ hook, stage }) => hook === task.hook && stage === task.stage);
  const progress = earlier && facts.progressOf(earlier);
  return earlier && (progress === 'running' || progress === 'succeeded') ? { ...earlier, isInherited: true } : task;
}

function retryInherited(facts: RunFacts, last: HookRun): HookRun {
  const hasFailed = (task: HookTask): boolean => task.isInherited === true && facts.progressOf(task) === 'failed';
  return { ...last, tasks: last.tasks.map((task) => (hasFailed(task) ? newTask(facts, task.hook, task.stage) : task)) };
}

/** The run of a new revision on a cluster that has had another. */
function afterRevision(facts: RunFacts, last: HookRun, isChanged: boolean): Plan {
  const later = facts.provenance.revision < last.revision ? 'rollback' : 'upgrade';
  const event = isStillInstalling(last) || facts.isUntouched ? 'install' : later;
  const open = new Set(last.tasks.filter(isOpen).map(({ hook }) => hook));
  const hasChanged = ({ id, digest }: RenderedHook): boolean => last.hooks[id] !== digest;
  const candidates = facts.hooks.filter((one) => {
    if (one.hook.run === 'Once') return !last.once?.includes(one.id);
    return one.hook.run !== 'OnChange' || hasChanged(one) || open.has(one.id);
  });
  const owed = event === 'install' ? [] : HOOK_STAGES.flatMap((stage) => owedByInstall(facts, last, stage));
  const isOwed = (one: RenderedHook): boolean =>
    one.hook.run === 'Once' || (one.hook.run === 'OnChange' && !hasChanged(one));
  const fresh = candidates.filter((one) => !isOwed(one));
  const tasks = [
    ...tasksAt(facts, event, fresh),
    ...[...tasksAt(facts, event, candidates.filter(isOwed)), ...owed].map((task) => inherit(facts, last, task)),
  ];
  const due = new Set(tasks.map(({ hook }) => hook));
  const hasFailed = last.tasks.some(({ state }) => state === 'failed');
  const hasNewHook = facts.hooks.some((one) => due.has(one.id) && hasChanged(one));
  // Tasks that have succeeded stay too, since their objects may yet be due for deletion.
  if (!isChanged && !hasFailed && !hasNewHook) return open.size > 0 ? last : { event, tasks: last.tasks };
  const unique = new Map(tasks.map((task) => [`${task.hook} ${task.stage}`, task]));
  return { event, tasks: [...unique.values()] };
}

/** A run that broke off goes on from the stage where it did, without the Jobs that succeeded. Any other starts over. */
function rerun(facts: RunFacts, last: HookRun): Plan {
  const { event } = last;
  const openStages = new Set(last.tasks.filter(isOpen).map(({ stage }) => stage));
  const hasSucceeded = succeededJobs(facts, last);
  // The command reaches every cluster, so it must not seed the databases of those that are well.
  const mayRepeat = ({ hook }: RenderedHook): boolean =>
    hook.run !== 'Once' && (hook.stages.upgrade.length > 0 || facts.lacksCaBundle);
  const tasks =
    openStages.size > 0
      ? last.tasks.map((task) =>
          openStages.has(task.stage) && !hasSucceeded(task) ? newTask(facts, task.hook, task.stage) : task,
        )
      : tasksAt(facts, event === 'install' ? event : 'upgrade', facts.hooks.filter(mayRepeat));
  return { event, tasks, isRerun: true, wasInstalled: !isStillInstalling(last) };
}

function withNewNamespaces(facts: RunFacts, last: HookRun): Plan {
  const added = facts.hooks.filter((one) => isInNewNamespace(facts, one) && !last.hooks[one.id]);
  const tasks = [...last.tasks, ...tasksAt(facts, 'install', added)];
  return added.length > 0 ? { ...last, tasks, wasInstalled: !isStillInstalling(last) } : last;
}

function toRun(facts: RunFacts, { event, tasks, isRerun, wasInstalled }: Plan, once?: readonly string[]): HookRun {
  const hooks = Object.fromEntries(facts.hooks.map(({ id, digest }) => [id, digest]));
  const { revision, digest } = facts.provenance;
  return {
    ...{ revision, digest, event, hooks, isRerun, wasInstalled, sync: facts.sync, rerun: facts.rerun },
    once: once?.length ? once : undefined,
    tasks: tasks.filter(({ hook }) => hook in hooks),
    content: contentOf(facts.manifests),
  };
}

function onceAmong({ hooks }: RunFacts, hasRun: (id: string) => boolean): string[] {
  return hooks.filter(({ id, hook }) => hook.run === 'Once' && hasRun(id)).map(({ id }) => id);
}

/** The run for a cluster whose inventory has one. `isSameRevision` is false for the first pass of another revision. */
export function nextRun(facts: RunFacts, stored: HookRun, isSameRevision: boolean): HookRun {
  const last = retryInherited(facts, stored);
  const { once } = last;
  const isRerun = facts.rerun !== undefined && facts.rerun !== last.rerun;
  if (isSameRevision && !isRerun) return toRun(facts, withNewNamespaces(facts, last), once);
  if (isSameRevision) return toRun(facts, rerun(facts, last), once);
  const isChanged = isRerun || contentOf(facts.manifests) !== last.content;
  return toRun(facts, afterRevision(facts, last, isChanged), once);
}

/** The run for a cluster whose inventory has none: it is new, lost, of 0.1.0, or of revisions without hooks. */
export function firstRun(facts: RunFacts, past: Past): HookRun {
  if (past.had === 'nothing') return toRun(facts, { event: 'install', tasks: tasksAt(facts, 'install', facts.hooks) });
  if (past.had === 'other') {
    const once = onceAmong(facts, (id) => id in past.ran);
    const before = { ...toRun(facts, { event: 'upgrade', tasks: [] }, once), revision: past.revision ?? 0 };
    return toRun(facts, afterRevision(facts, { ...before, hooks: past.ran }, past.isChanged), once);
  }
  const tasks = facts.hooks.flatMap(({ id, hook }): HookTask | [] => {
    const [stage] = [...hook.stages.upgrade, ...hook.stages.install, ...hook.stages.rollback];
    // The object was made for a run that is not recorded, so its mark is not known.
    return stage && past.unfinished.has(id) ? { hook: id, stage, mark: '', state: 'running' } : [];
  });
  const once = onceAmong(facts, (id) => !past.unfinished.has(id));
  return toRun(facts, { event: 'upgrade', tasks }, once);
}
