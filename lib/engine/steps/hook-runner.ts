import { commandFor } from '../../api/commands.ts';
import { valueAt } from '../../base/pointers.ts';
import { type Health, healthOf } from '../../health/health.ts';
import { type HookRun, type HookTask, isUnderWay } from '../../inventory/hook-run.ts';
import { type EntryIn, LATE_WRITE_MS } from '../../inventory/inventory.ts';
import { isMarkedFor } from '../../inventory/marks.ts';
import { isBuiltInGroup } from '../../kube/built-in.ts';
import { hasCode, isNotServed } from '../../kube/errors.ts';
import { groupOf, nameOf, type ObjectRef } from '../../kube/objects.ts';
import { ABSENT, type Observed, type Present, wholeObject } from '../../kube/observe.ts';
import { podSpecOf } from '../../kube/workloads.ts';
import { type RenderedHook, withName } from '../../render/hooks.ts';
import { locationOf } from '../../render/kinds.ts';
import type { Rendered, Rendering } from '../../render/render.ts';
import type { DependencyChecker } from '../pass/dependencies.ts';
import type { Pass } from '../pass/pass.ts';
import { decide } from '../plan/decide.ts';
import { classifyError, isUnanswered } from '../plan/errors.ts';
import { dueForDeletion, orderTasks, type PlannedTask, startTogether, waveOf } from '../plan/hook-order.ts';
import { runsToCompletion } from '../plan/hook-run.ts';
import { type NotApplied, OUT_OF_TIME, pending } from '../plan/not-applied.ts';
import { applyAll, type NotReady, type WaveGate } from './apply-all.ts';
import { hasTtl } from './entries.ts';
import { hookEntry, runMarkOf } from './hook-entries.ts';
import {
  clearWay,
  deleteHook,
  type HookObject,
  hasRunningPod,
  hookBody,
  startTtl,
  waitForLastRun,
  writeHook,
} from './hook-object.ts';
import { refreshLive } from './read-live.ts';

/** Whether a create that lands after the hook's object has gone would run something. A custom resource may be a workflow. */
function couldRunTwice(hook: RenderedHook): boolean {
  const isDeleted = hasTtl(hook.object) || hook.hook.deletes.some((policy) => policy !== 'beforeCreation');
  return isDeleted && (runsToCompletion(hook) || !isBuiltInGroup(groupOf(hook.ref.apiVersion)));
}

/** Takes a run's tasks as far as they can go in one pass. Each step is stored before the request that depends on it. */
export class HookRunner implements WaveGate {
  /** The hooks that have not started, or whose objects could not be deleted, by key. */
  readonly unapplied = new Map<string, NotApplied & { readonly ref: ObjectRef }>();
  /** The hooks that are running or have failed, by key. */
  readonly unhealthy = new Map<string, Health>();
  /** Every hook, with the name that its object has in this run. */
  readonly hooks: readonly RenderedHook[];
  readonly #pass: Pass;
  #run: HookRun;
  readonly #dependencies: DependencyChecker;
  readonly #ordinary: ReadonlyMap<string, Rendered>;
  readonly #tasks: readonly PlannedTask[];
  #next = 0;
  #firstOpen: PlannedTask | undefined;

  constructor(pass: Pass, run: HookRun, { manifests, hooks }: Rendering, dependencies: DependencyChecker) {
    this.#pass = pass;
    this.#run = run;
    this.#dependencies = dependencies;
    this.#ordinary = new Map(manifests.map((manifest) => [manifest.key, manifest]));
    const byId = new Map(hooks.map((hook) => [hook.id, hook]));
    this.#tasks = orderTasks(
      run.tasks.flatMap((task) => {
        const hook = byId.get(task.hook);
        // A dry run's marks are never stored, and Report mode must say the same at each pass.
        return hook ? { task, hook: pass.dryRun && !task.state ? hook : withName(hook, task.mark) } : [];
      }),
    );
    const due = new Set(run.tasks.map(({ hook }) => hook));
    this.hooks = [...hooks.filter(({ id }) => !due.has(id)), ...this.#tasks.map(({ hook }) => hook)];
    this.#record();
  }

  /** Whether a hook that waits for the ordinary objects' health has yet to start. */
  get awaitsHealth(): boolean {
    return this.#tasks.some(({ task }) => task.stage === 'healthy' && !task.state);
  }

  async before(wave: number, notReady: NotReady | undefined): Promise<string | undefined> {
    await this.#advance(
      (planned) => waveOf(planned) < wave,
      (planned) => (notReady && notReady.wave < waveOf(planned) ? notReady.object : undefined),
    );
    return this.#awaited();
  }

  /** Runs the tasks of a stage that follows the ordinary objects, unless they must wait for `awaited`. */
  async runStage(stage: HookTask['stage'], awaited: string | undefined): Promise<void> {
    await this.#advance(
      ({ task }) => task.stage === stage,
      () => awaited,
    );
  }

  #awaited(): string | undefined {
    const open = this.#firstOpen;
    const state = open?.task.state === 'failed' ? 'has failed' : 'has not finished';
    return open && `the hook ${nameOf(open.hook.ref)}, which ${state}`;
  }

  async #advance(
    isDue: (task: PlannedTask) => boolean,
    awaits: (task: PlannedTask) => string | undefined,
  ): Promise<void> {
    for (let planned = this.#tasks[this.#next]; planned && isDue(planned); planned = this.#tasks[++this.#next]) {
      const { hook } = planned;
      const isBehind = this.#firstOpen && !startTogether(this.#firstOpen, planned);
      const cause = await this.#step(planned, isBehind ? this.#awaited() : awaits(planned));
      if (cause && !this.unapplied.has(hook.key) && !this.unhealthy.has(hook.key))
        this.unapplied.set(hook.key, { ...cause, ref: hook.ref });
      if (planned.task.state !== 'succeeded') this.#firstOpen ??= planned;
      if (this.#tasks[this.#next + 1]?.task.stage !== planned.task.stage) await this.#applyDeletePolicies();
    }
  }

  #record(): void {
    this.#pass.inventory.recordHookRun({ ...this.#run, tasks: this.#tasks.map(({ task }) => task) });
  }

  #set(planned: PlannedTask, state: HookTask['state'], message?: string): undefined {
    planned.task = { ...planned.task, state, message };
    if (state === 'succeeded' && planned.hook.hook.run === 'Once')
      this.#run = { ...this.#run, once: [...new Set(this.#run.once).add(planned.hook.id)] };
    this.#record();
  }

  #live({ key }: RenderedHook): Observed {
    return this.#pass.live.get(key) ?? ABSENT;
  }

  /** Gives the reason why the hook has not started, if it has not. */
  async #step(planned: PlannedTask, awaited: string | undefined): Promise<NotApplied | undefined> {
    const { hook, task } = planned;
    const live = this.#live(hook);
    if (isUnderWay(task) && live.state === 'unreadable') return classifyError(live.cause);
    if (task.state === 'starting' && runMarkOf(live) === task.mark) this.#set(planned, 'running');
    if (!planned.task.state || planned.task.state === 'starting') {
      const cause = awaited ? pending('EarlierWave', `the hook waits for ${awaited}`) : await this.#start(planned);
      if (cause) return cause;
    }
    if (planned.task.state === 'running') this.#observe(planned);
    if (planned.task.state === 'failed') {
      const remedy = `it runs again at the next revision, or by ${commandFor('sync', this.#pass.key, '--rerun-hooks')}`;
      this.unhealthy.set(hook.key, { state: 'Failed', message: `${planned.task.message}; ${remedy}` });
    }
    return undefined;
  }

  #observe(planned: PlannedTask): undefined {
    const { hook, task } = planned;
    const live = this.#live(hook);
    const object = !task.mark || runMarkOf(live) === task.mark ? wholeObject(live) : undefined;
    if (!runsToCompletion(hook) && hook.hook.style === 'helm') return this.#set(planned, 'succeeded');
    // Rule 9: a Job with a TTL that is gone has finished.
    if (!object && hasTtl(hook.object)) return this.#set(planned, 'succeeded');
    if (!object) return this.#set(planned, 'failed', 'the hook was deleted before it was seen to finish');
    const outcome = { ...object, metadata: { ...object.metadata, deletionTimestamp: undefined } };
    const health = healthOf(outcome, this.#pass.healthChecks, hook.mapping?.hasStatus);
    if (health.state === 'Healthy') return this.#set(planned, 'succeeded');
    // A Pod that cannot pull its image, or a Deployment past its deadline, may yet recover.
    const isFinal = runsToCompletion(hook) && (object.kind === 'Job' || valueAt(object, '/status/phase') === 'Failed');
    if (health.state === 'Failed' && isFinal) return this.#set(planned, 'failed', health.message);
    this.unhealthy.set(hook.key, health);
  }

  async #start(planned: PlannedTask): Promise<NotApplied | undefined> {
    const [pass, { hook }] = [this.#pass, planned];
    const unmet = this.#dependencies.unmetFor(pass, hook);
    const step = decide(hook, {
      live: ABSENT,
      ownership: { is: 'foreign' },
      unmet,
      hasDrifted: false,
      now: pass.now(),
    });
    if (step.do === 'skip') return step.cause;
    if (step.do !== 'create' || !hook.mapping) return this.#set(planned, 'succeeded');
    if (pass.dryRun) return this.#predict(planned);
    if (pass.now() > pass.stopAt) return OUT_OF_TIME;
    const target = { hook, at: locationOf(hook.ref, hook.mapping) };
    const cause = await this.#prepare(planned, target).catch(classifyError);
    if (cause || planned.task.state === 'succeeded' || planned.task.state === 'running') return cause;
    return this.#create(planned, target, hookEntry(hook, hook.mapping));
  }

  async #create(planned: PlannedTask, target: HookObject, entry: EntryIn<'present'>): Promise<NotApplied | undefined> {
    const [pass, { hook }] = [this.#pass, planned];
    const earlier = pass.inventory.entries.get(hook.key)?.unansweredUntil;
    const unansweredUntil = pass.now() + LATE_WRITE_MS;
    if ((earlier ?? 0) > pass.now() && couldRunTwice(hook))
      this.#run = { ...this.#run, lateCreates: { ...this.#run.lateCreates, [hook.key]: unansweredUntil } };
    pass.inventory.recordHook(hook.key, { ...entry, unansweredUntil });
    this.#set(planned, 'starting');
    await pass.inventory.save();
    const live = this.#live(hook);
    try {
      await writeHook(pass, target, planned.task.mark, live.state === 'present' ? live : undefined);
    } catch (error) {
      if (isNotServed(error)) pass.discovery.invalidate();
      const refusal = classifyError(error);
      if (!isUnanswered(error)) pass.inventory.recordHook(hook.key, { ...entry, unansweredUntil: earlier });
      if (refusal.state === 'Failed') this.#set(planned, undefined);
      return refusal;
    }
    pass.inventory.recordHook(hook.key, entry);
    pass.changes.set(hook.key, { action: 'ran', ref: hook.ref });
    this.#set(planned, 'running');
    return undefined;
  }

  #predict(planned: PlannedTask): undefined {
    const { hook, task } = planned;
    const when = { pre: 'before', sync: 'among', post: 'after', healthy: 'after' }[task.stage];
    const note = `a hook, ${when} the other objects of this ${this.#run.event}`;
    const after = hookBody(this.#pass, hook, undefined);
    if (!this.#ordinary.has(hook.key)) this.#pass.changes.set(hook.key, { action: 'ran', ref: hook.ref, note, after });
    this.#set(planned, 'succeeded');
  }

  /** Deals with an object that has the hook's name. If that object is to stand in for the hook's, the task has succeeded. */
  async #prepare(planned: PlannedTask, target: HookObject): Promise<NotApplied | undefined> {
    const [pass, { hook, task }] = [this.#pass, planned];
    const live = await refreshLive(pass, hook.key, target.at);
    if (live.state === 'unreadable' && !isNotServed(live.cause)) return classifyError(live.cause);
    if (live.state !== 'present') return this.#awaitEarlierName(hook);
    if (runMarkOf(live) === task.mark) return this.#set(planned, 'running');
    const ordinary = runMarkOf(live) && !this.#isCreateOnly(hook) ? undefined : this.#ordinary.get(hook.key);
    if (ordinary && task.stage === 'pre' && !podSpecOf(ordinary.object)) {
      // The later hooks expect the new content under this name.
      const [cause] = (await applyAll(pass, [ordinary], this.#dependencies)).values();
      if (cause && cause.reason !== 'Paused') return cause;
    }
    if (ordinary || hook.policy.update === 'CreateOnly') return this.#set(planned, 'succeeded');
    return clearWay(pass, target, live, this.#run.isRerun ?? false);
  }

  /** An ordinary manifest that is create-only takes the hook's object as it is, and so leaves the hook's mark on it. */
  #isCreateOnly({ key }: RenderedHook): boolean {
    return this.#ordinary.get(key)?.policy.update === 'CreateOnly';
  }

  /** Waits while an earlier run's object, whose name was generated from the same prefix, has a running pod. */
  #awaitEarlierName({ ref, object }: RenderedHook): NotApplied | undefined {
    const prefix = valueAt(object, '/metadata/generateName');
    if (!prefix || this.#run.isRerun) return undefined;
    const isRunning = this.#pass.inventory.entries.entries().some(([key, { hook, kind, namespace }]) => {
      if (!hook || kind !== ref.kind || namespace !== ref.namespace) return false;
      const other = wholeObject(this.#pass.live.get(key));
      const isEarlierRun = hasRunningPod(other) && !this.hooks.some((current) => current.key === key);
      return isEarlierRun && valueAt(other, '/metadata/generateName') === prefix;
    });
    return isRunning ? waitForLastRun(this.#pass) : undefined;
  }

  async #applyDeletePolicies(): Promise<void> {
    for (const planned of dueForDeletion(this.#tasks)) {
      // Helm's delete comes before the ordinary manifest's turn.
      const isTaken = planned.hook.hook.style !== 'helm' && this.#isCreateOnly(planned.hook);
      if (!isTaken) await this.#cleanUp(planned, deleteHook);
    }
    for (const planned of this.#tasks) {
      const object = wholeObject(this.#live(planned.hook));
      const hasEnded = planned.task.state === 'succeeded' || planned.task.state === 'failed';
      if (hasEnded && object && hasTtl(planned.hook.object) && !hasTtl(object)) await this.#cleanUp(planned, startTtl);
    }
  }

  async #cleanUp(
    { hook, task }: PlannedTask,
    remove: (pass: Pass, target: HookObject, live: Present) => Promise<unknown>,
  ): Promise<void> {
    const [pass, live] = [this.#pass, this.#live(hook)];
    if (pass.dryRun || live.state !== 'present' || live.metadata.deletionTimestamp || !hook.mapping) return;
    if (runMarkOf(live) !== task.mark || !isMarkedFor(pass.key, live) || this.unapplied.has(hook.key)) return;
    if (this.#run.lateCreates?.[hook.key]) return;
    if (pass.now() > pass.stopAt) return void this.unapplied.set(hook.key, { ...OUT_OF_TIME, ref: hook.ref });
    // The object is the only other record of how the hook ended.
    await pass.inventory.save();
    try {
      await remove(pass, { hook, at: locationOf(hook.ref, hook.mapping) }, live);
    } catch (error) {
      if (hasCode(error, 404)) return void pass.live.set(hook.key, ABSENT);
      const cause = classifyError(error);
      this.unapplied.set(hook.key, { ...cause, message: `it could not be deleted: ${cause.message}`, ref: hook.ref });
    }
  }
}
