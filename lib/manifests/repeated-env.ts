import { isRecord } from '../base/json.ts';
import { groupKind, type KubeObject } from '../kube/objects.ts';

const TEMPLATE = ['spec', 'template', 'spec'];
const POD_SPEC = new Map([
  ['Pod', ['spec']],
  ['PodTemplate', ['template', 'spec']],
  ['ReplicationController', TEMPLATE],
  ['Deployment.apps', TEMPLATE],
  ['ReplicaSet.apps', TEMPLATE],
  ['StatefulSet.apps', TEMPLATE],
  ['DaemonSet.apps', TEMPLATE],
  ['Job.batch', TEMPLATE],
  ['CronJob.batch', ['spec', 'jobTemplate', ...TEMPLATE]],
]);

function withoutHidden(env: readonly Record<string, unknown>[]): unknown[] {
  // Going backwards: the names that a later entry sets again before any entry reads them as $(NAME).
  const hidden = new Set<unknown>();
  const kept: unknown[] = [];
  for (const entry of env.toReversed()) {
    if (hidden.has(entry.name)) continue;
    kept.push(entry);
    if (typeof entry.name === 'string') hidden.add(entry.name);
    if (typeof entry.value !== 'string' || !entry.value.includes('$(')) continue;
    for (const [, name] of entry.value.matchAll(/\$\(([^()]*)\)/g)) hidden.delete(name);
  }
  return kept.reverse();
}

/**
 * Charts often set a variable twice, and the last one wins. Server-side apply refuses that, so the entries that have no
 * effect are dropped, in place. One that another variable reads stays, and the server then names the duplicate.
 */
export function dropHiddenVariables(object: KubeObject): void {
  const path = POD_SPEC.get(groupKind(object));
  const pod = path?.reduce<unknown>((value, field) => (isRecord(value) ? value[field] : undefined), object);
  if (!isRecord(pod)) return;
  for (const container of [pod.containers, pod.initContainers].flat()) {
    if (isRecord(container) && Array.isArray(container.env) && container.env.every(isRecord)) {
      container.env = withoutHidden(container.env);
    }
  }
}
