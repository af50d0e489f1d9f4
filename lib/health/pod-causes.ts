// Says why a workload's pods are not ready. A cause stays the same while a pod goes round its restart or pull loop.
import type { KubeObject } from '../kube/objects.ts';
import { type LabelSelector, matchesSelector } from '../kube/selector.ts';
import { asCount, asList, asMap, asTime, findCondition, isWord, type Unstructured, withReason } from './status.ts';

/** What is quoted from the messages of the scheduler, the kubelet and admission. The rest may hold counts or secrets. */
const QUOTED = new RegExp(
  [
    /(configmap|secret|persistentvolumeclaim|serviceaccount|RuntimeClass) "[\w.-]{1,253}" not found/,
    /couldn't find key [\w.-]{1,253} in (ConfigMap|Secret) [\w./-]{1,320}/,
    /references non-existent (config|secret) key: [\w.-]{1,253}/,
    /(exceeded|failed) quota: [\w.-]{1,253}/,
    /violates PodSecurity "[\w:.]{1,40}"/,
    /admission webhook "[\w.-]{1,253}" denied the request/,
    /no PriorityClass with name [\w.-]{1,253} was found/,
    /(minimum|maximum) [\w-]{1,40} usage per (Container|Pod)/,
    /Insufficient [\w./-]{0,80}\w|Too many pods|untolerated taint|no nodes available/,
    /didn't (match|have|satisfy) [A-Za-z' /-]{1,60}|volume node affinity conflict/,
    /unbound immediate PersistentVolumeClaims|Multi-Attach error|executable file not found|runAsNonRoot/,
  ]
    .map(({ source }) => source)
    .join('|'),
  'g',
);
const MOST_QUOTES = 3;

/** Appends the well-known phrases that `text` holds. */
export function withDetails(message: string, text: unknown): string {
  const quotes = [...new Set(typeof text === 'string' ? text.match(QUOTED) : [])].sort().slice(0, MOST_QUOTES);
  return quotes.length > 0 ? `${message} (${quotes.join(', ')})` : message;
}

function nameOf({ name }: Unstructured): string {
  return typeof name === 'string' ? `container ${name}` : 'a container';
}

export function whyCannotStart(container: Unstructured): string | undefined {
  const { reason, message } = asMap(asMap(container.state).waiting);
  // The kubelet alternates between these two.
  if (reason === 'ErrImagePull' || reason === 'ImagePullBackOff')
    return `${nameOf(container)} cannot pull its image: ErrImagePull/ImagePullBackOff`;
  if (!isWord(reason) || !/^(Err|Invalid)|Error$/.test(reason)) return undefined;
  return withDetails(`${nameOf(container)} cannot start: ${reason}`, message);
}

export function whyExiting(container: Unstructured, restarts: boolean): string | undefined {
  const state = asMap(container.state);
  const { exitCode, reason, message } = asMap(state.terminated ?? asMap(container.lastState).terminated);
  const isBackingOff = asMap(state.waiting).reason === 'CrashLoopBackOff';
  // A server that exits with 0 is restarted too, unlike an init container, which is ready once it has.
  const isLooping = isBackingOff || (restarts && exitCode === 0 && asCount(container.restartCount) > 1);
  if (container.ready === true || (!isLooping && asCount(exitCode) === 0)) return undefined;
  const what = `${nameOf(container)} ${restarts ? 'keeps exiting (CrashLoopBackOff)' : 'has exited'}`;
  if (typeof exitCode !== 'number') return what;
  return withDetails(withReason(`${what}, last with exit code ${exitCode}`, reason), message);
}

export function whyUnscheduled(status: Unstructured): string | undefined {
  const scheduled = findCondition(status, 'PodScheduled');
  if (scheduled?.status !== 'False') return undefined;
  return withDetails(withReason('a pod cannot be scheduled', scheduled.reason), scheduled.message);
}

export function containersOf(status: Unstructured): Unstructured[] {
  return [...asList(status.initContainerStatuses), ...asList(status.containerStatuses)];
}

/** What is kept of a pod. */
export interface PodSummary {
  readonly name: string;
  readonly uid?: string;
  readonly labels?: Readonly<Record<string, string>>;
  readonly owner?: { readonly kind: string; readonly name: string };
  readonly createdAt: number;
  readonly isDeleted: boolean;
  /** No container has started, so an Event about a volume or the sandbox still holds. */
  readonly isStarting: boolean;
  readonly cause?: string;
}

export function summarizePod(pod: KubeObject): PodSummary {
  const { name, uid, labels, deletionTimestamp, creationTimestamp } = pod.metadata;
  const status = asMap(pod.status);
  const containers = containersOf(status);
  const restarts = asMap(pod.spec).restartPolicy !== 'Never';
  const owner = asList(asMap(pod.metadata).ownerReferences).find(({ controller }) => controller === true);
  const causes = containers.map((container) => whyCannotStart(container) ?? whyExiting(container, restarts));
  // An evicted pod lingers beside its replacement.
  const isReplaced = status.phase === 'Failed' && asMap(pod.spec).restartPolicy === 'Always';
  const failure = status.phase === 'Failed' ? withReason('a pod failed', status.reason) : undefined;
  return {
    name,
    uid,
    labels,
    owner: owner && { kind: String(owner.kind), name: String(owner.name) },
    createdAt: asTime(creationTimestamp),
    isDeleted: Boolean(deletionTimestamp) || isReplaced,
    isStarting: status.phase === 'Pending' && containers.every(({ state }) => asMap(state).waiting),
    cause: causes.find(Boolean) ?? whyUnscheduled(status) ?? failure,
  };
}

/** By the Event's reason. These faults show in no status. */
const EVENT_CAUSES: ReadonlyMap<unknown, string> = new Map([
  ['FailedCreate', 'pods cannot be made'],
  ['FailedMount', 'a volume cannot be mounted'],
  ['FailedAttachVolume', 'a volume cannot be attached'],
  ['FailedCreatePodSandBox', "a pod's sandbox cannot be made"],
]);

/** What is kept of an Event that gives a cause. */
export interface EventSummary {
  readonly about: unknown;
  readonly at: number;
  readonly cause: string;
}

export function summarizeEvent(event: KubeObject): EventSummary | undefined {
  const { reason, message, involvedObject, lastTimestamp, series } = asMap(event);
  const cause = EVENT_CAUSES.get(reason);
  if (!cause) return undefined;
  const at = asTime(asMap(series).lastObservedTime ?? lastTimestamp ?? event.metadata.creationTimestamp);
  return { about: asMap(involvedObject).uid, at, cause: withDetails(withReason(cause, reason), message) };
}

export interface Workload {
  readonly kind: string;
  readonly name: string;
  readonly uid?: string;
  readonly selector: LabelSelector;
}

/** Selectors may overlap, so a pod that another workload controls does not count. */
function belongsTo({ owner, labels }: PodSummary, { kind, name, selector }: Workload): boolean {
  if (!matchesSelector(selector, labels)) return false;
  if (!owner || (owner.kind === kind && owner.name === name)) return true;
  return owner.kind === 'ReplicaSet' && owner.name.replace(/-[^-]+$/, '') === name;
}

/**
 * The cause of the workload's newest pod that has one. Pods of an earlier ReplicaSet do not count, since their fault
 * may be what the rollout mends.
 */
export function podCauseOf(
  workload: Workload,
  pods: readonly PodSummary[],
  events: readonly (EventSummary | undefined)[],
): string | undefined {
  const own = pods
    .filter((pod) => !pod.isDeleted && belongsTo(pod, workload))
    .sort((a, b) => b.createdAt - a.createdAt || (a.name < b.name ? -1 : 1));
  const [newest] = own;
  // The longest says most. The latest would alternate, since the kubelet reports one fault in several Events.
  const reported = (uid: string | undefined, since: number): string | undefined =>
    events
      .flatMap((event) => (event && uid && event.about === uid && event.at >= since ? event.cause : []))
      .sort((a, b) => b.length - a.length || (a < b ? -1 : 1))[0];
  const causes = own
    .filter(({ owner }) => owner?.name === newest?.owner?.name)
    .map((pod) => pod.cause ?? (pod.isStarting ? reported(pod.uid, 0) : undefined));
  return causes.find(Boolean) ?? reported(workload.uid, newest?.createdAt ?? 0);
}
