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

function withoutShadowed(env: readonly Record<string, unknown>[]): unknown[] {
  // Going backwards: the names that a later entry sets again before any entry reads them as $(NAME).
  const shadowed = new Set<unknown>();
  const kept: unknown[] = [];
  for (const entry of env.toReversed()) {
    if (shadowed.has(entry.name)) continue;
    kept.push(entry);
    if (typeof entry.name === 'string') shadowed.add(entry.name);
    if (typeof entry.value !== 'string' || !entry.value.includes('$(')) continue;
    for (const [, name] of entry.value.matchAll(/\$\(([^()]*)\)/g)) shadowed.delete(name);
  }
  return kept.reverse();
}

/**
 * Drops, in place, each `env` entry that a later entry of the same name overrides. Charts often set a variable twice,
 * and server-side apply refuses that. An entry that another reads as `$(NAME)` stays, and the server then reports the
 * duplicate.
 */
export function dropShadowedEnv(object: KubeObject): void {
  const path = POD_SPEC.get(groupKind(object));
  const pod = path?.reduce<unknown>((value, field) => (isRecord(value) ? value[field] : undefined), object);
  if (!isRecord(pod)) return;
  for (const container of [pod.containers, pod.initContainers].flat()) {
    if (isRecord(container) && Array.isArray(container.env) && container.env.every(isRecord)) {
      container.env = withoutShadowed(container.env);
    }
  }
}
