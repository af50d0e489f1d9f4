// Which pods and Events the apply function lists, and the watcher watches, to say why workloads are unhealthy.
import { type EventSummary, type PodSummary, podCauseOf, type Workload } from '../health/pod-causes.ts';
import type { ListOptions } from '../kube/client.ts';
import { keyOf } from '../kube/objects.ts';
import { type Collection, EVENTS } from '../kube/paths.ts';
import type { Inventory } from './inventory.ts';

/** Workloads in further namespaces get a cause once these are healthy. */
const MOST_NAMESPACES = 5;
/** Keeps a selector well within the length of a URL. */
const MOST_LABEL_VALUES = 40;

export interface ListRequest extends Pick<ListOptions, 'labelSelector' | 'fieldSelector'> {
  readonly of: Collection;
}

/** The unhealthy workloads of one namespace, by key, and the two lists that explain them all. */
export interface WorkloadGroup {
  readonly workloads: ReadonlyMap<string, Workload>;
  readonly pods: ListRequest;
  readonly events: ListRequest;
}

/** A selector for all of the workloads' pods, if there is a label that each of them selects by. */
function commonSelector(workloads: readonly Workload[]): string | undefined {
  const labels = workloads.map(({ selector }) => selector.matchLabels ?? {});
  const terms = Object.keys(labels[0] ?? {}).flatMap((key) => {
    const values = new Set(labels.map((each) => each[key]));
    const isUsable =
      values.size <= MOST_LABEL_VALUES && [key, ...values].every((text) => /^[\w./-]+$/.test(text ?? ''));
    return isUsable ? `${key} in (${[...values].sort().join()})` : [];
  });
  return terms.sort().join() || undefined;
}

export function unhealthyWorkloads({ entries }: Inventory): WorkloadGroup[] {
  const found = entries.flatMap((entry) => {
    const { state, health, namespace, kind, name, uid } = entry;
    const selector = health?.state === 'Healthy' ? undefined : health?.selector;
    if (!selector || !namespace || (state !== 'applied' && state !== 'present')) return [];
    return { namespace, key: keyOf(entry), workload: { kind, name, uid, selector } };
  });
  return [...Map.groupBy(found, ({ namespace }) => namespace)].slice(0, MOST_NAMESPACES).map(([namespace, group]) => ({
    workloads: new Map(group.map(({ key, workload }) => [key, workload])),
    pods: {
      of: { apiVersion: 'v1', plural: 'pods', namespace },
      labelSelector: commonSelector(group.map(({ workload }) => workload)),
    },
    events: { of: { ...EVENTS, namespace }, fieldSelector: 'type=Warning' },
  }));
}

/** The key and the cause of each of the group's workloads that has a cause. */
export function podCausesIn(
  { workloads }: WorkloadGroup,
  pods: readonly PodSummary[],
  events: readonly (EventSummary | undefined)[],
): [string, string][] {
  return [...workloads].flatMap(([key, workload]): [string, string][] => {
    const cause = podCauseOf(workload, pods, events);
    return cause ? [[key, cause]] : [];
  });
}
