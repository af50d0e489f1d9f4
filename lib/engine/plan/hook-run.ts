// Decides which hooks a pass is to run. The result is stored before the pass writes anything.
import { digestOf } from '../../base/json.ts';
import type { HookRun, HookTask } from '../../inventory/hook-run.ts';
import type { Provenance } from '../../inventory/inventory.ts';
import { groupKind } from '../../kube/objects.ts';
import { HOOK_STAGES, type HookEvent, type HookStage } from '../../manifests/hooks.ts';
import type { RenderedHook } from '../../render/hooks.ts';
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

export interface RunFacts {
  readonly provenance: Pick<Provenance, 'revision' | 'digest'>;
  readonly manifests: readonly Rendered[];
  readonly hooks: readonly RenderedHook[];
  /** Whether `namespaceSelector` has just come to match this namespace. */
  readonly isNewNamespace: (namespace: string) => boolean;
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
  const done = new Set(tasks.filter((task) => !isOpen(task)).map(({ hook, stage }) => `${hook} ${stage}`));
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

/** The run of a new revision on a cluster that has had another. */
function afterRevision(facts: RunFacts, last: HookRun, isChanged: boolean): Plan {
  const later = facts.provenance.revision < last.revision ? 'rollback' : 'upgrade';
  const event = isStillInstalling(last) ? 'install' : later;
  const open = new Set(last.tasks.filter(isOpen).map(({ hook }) => hook));
  const hasChanged = ({ id, digest }: RenderedHook): boolean => last.hooks[id] !== digest;
  const candidates = facts.hooks.filter((one) => {
    if (one.hook.run === 'Once') return !last.once?.includes(one.id);
    return one.hook.run !== 'OnChange' || hasChanged(one) || open.has(one.id);
  });
  const owed = event === 'install' ? [] : HOOK_STAGES.flatMap((stage) => owedByInstall(facts, last, stage));
  const tasks = [...tasksAt(facts, event, candidates), ...owed];
  const due = new Set(tasks.map(({ hook }) => hook));
  const hasFailed = last.tasks.some(({ state }) => state === 'failed');
  const hasNewHook = facts.hooks.some((one) => due.has(one.id) && hasChanged(one));
  if (!isChanged && !hasFailed && !hasNewHook) return open.size > 0 ? last : { event, tasks: [] };
  const unique = new Map(tasks.map((task) => [task.mark, task]));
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
export function nextRun(facts: RunFacts, last: HookRun, isSameRevision: boolean): HookRun {
  const succeeded = new Set(last.tasks.filter((task) => !isOpen(task)).map(({ hook }) => hook));
  const once = [...new Set([...(last.once ?? []), ...onceAmong(facts, (id) => succeeded.has(id))])];
  const isRerun = facts.rerun !== undefined && facts.rerun !== last.rerun;
  // `once` catches up only with a new run, so that the pass after a hook's last writes nothing.
  if (isSameRevision && !isRerun) return toRun(facts, withNewNamespaces(facts, last), last.once);
  if (isSameRevision) return toRun(facts, rerun(facts, last), once);
  const isChanged = isRerun || contentOf(facts.manifests) !== last.content;
  return toRun(facts, afterRevision(facts, { ...last, once }, isChanged), once);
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
