import type { HookTask } from '../../inventory/hook-run.ts';
import { HOOK_STAGES, PRE_HOOKS_WAVE } from '../../manifests/hooks.ts';
import type { RenderedHook } from '../../render/hooks.ts';
import { phaseOf } from './order.ts';

export interface PlannedTask {
  task: HookTask;
  /** With the name that its object has in this task. */
  readonly hook: RenderedHook;
}

/** Helm's order of kinds, which decides between hooks of one weight and name. Other kinds follow by name. */
const HELM_KINDS = `PriorityClass Namespace NetworkPolicy ResourceQuota LimitRange PodSecurityPolicy PodDisruptionBudget
  ServiceAccount Secret ConfigMap StorageClass PersistentVolume PersistentVolumeClaim CustomResourceDefinition ClusterRole
  ClusterRoleBinding Role RoleBinding Service DaemonSet Pod ReplicationController ReplicaSet Deployment
  HorizontalPodAutoscaler StatefulSet Job CronJob IngressClass Ingress APIService MutatingWebhookConfiguration
  ValidatingWebhookConfiguration`.split(/\s+/);

function sortKey({ task, hook: { hook, ref } }: PlannedTask): (number | string)[] {
  const kind = HELM_KINDS.includes(ref.kind) ? HELM_KINDS.indexOf(ref.kind) : HELM_KINDS.length;
  const phase = hook.style === 'helm' ? 0 : phaseOf(ref);
  return [HOOK_STAGES.indexOf(task.stage), hook.weight, phase, ref.name, kind, ref.kind];
}

/** By stage and weight. Then Helm goes by name, and Argo CD by kind. */
export function orderTasks(tasks: readonly PlannedTask[]): PlannedTask[] {
  return tasks.toSorted((a, b) => {
    const [left, right] = [sortKey(a), sortKey(b)];
    const at = left.findIndex((part, index) => part !== right[index]);
    return at < 0 ? 0 : (left[at] ?? 0) < (right[at] ?? 0) ? -1 : 1;
  });
}

/** Helm runs one hook at a time. The others start together if they have one stage and wave. */
export function startTogether(a: PlannedTask, b: PlannedTask): boolean {
  const [left, right] = [a.hook.hook, b.hook.hook];
  return (
    left.style !== 'helm' && right.style !== 'helm' && a.task.stage === b.task.stage && left.weight === right.weight
  );
}

/** Where the task lies among the waves of the ordinary objects. */
export function waveOf({ task, hook }: PlannedTask): number {
  if (task.stage === 'pre') return PRE_HOOKS_WAVE;
  return task.stage === 'sync' ? hook.hook.weight : Number.POSITIVE_INFINITY;
}

/**
 * The tasks whose objects a delete policy now removes. Helm deletes those that succeeded when their stage ends, last
 * first, and after a failure, first first. Argo CD deletes them once all stages have succeeded.
 */
export function dueForDeletion(tasks: readonly PlannedTask[]): PlannedTask[] {
  const hasSucceeded = ({ task }: PlannedTask): boolean => task.state === 'succeeded';
  const isAllDone = tasks.every(hasSucceeded);
  return [...Map.groupBy(tasks, ({ task }) => task.stage).values()].flatMap((stage) => {
    const failures = stage.filter(({ task }) => task.state === 'failed');
    const isOver = failures.length > 0 || stage.every(hasSucceeded);
    const succeeded = stage
      .filter(hasSucceeded)
      .filter(
        ({ hook: { hook } }) => hook.deletes.includes('succeeded') && (hook.style === 'helm' ? isOver : isAllDone),
      );
    const failed = failures.filter(({ hook }) => hook.hook.deletes.includes('failed'));
    return [...failed, ...(failures.length > 0 ? succeeded : succeeded.reverse())];
  });
}
