// Finds out which rendering each cluster needs, which of them prepare has made, and asks for the others.
import { keyOfBundle } from '../../lib/api/resources.ts';
import type { Bundle, Delivery, DeliveryRendering, TargetCluster } from '../../lib/api/types.ts';
import { newCache } from '../../lib/base/cache.ts';
import { CorruptDataError } from '../../lib/blobs/blobs.ts';
import { SourceError } from '../../lib/manifests/manifest.ts';
import { clusterDigestOf } from '../../lib/placement/select.ts';
import { type PlanSummary, requestOf, summarize } from '../../lib/prepare/request.ts';
import type { Queues } from '../../lib/queue/queues.ts';
import type { Revision } from '../../lib/revisions/history.ts';
import { type RenderResult, readResults } from '../../lib/revisions/render-results.ts';
import type { RevisionStore } from '../../lib/revisions/store.ts';
import { unreachableCause } from '../../lib/status/observed.ts';
import type { PlaceContext } from './context.ts';

/** How many renders of one Bundle are asked for before any has succeeded, so that one which hangs cannot fill the queue. */
const FIRST_RENDERS = 16;
/** Up to this many clusters with the same inputs go together, which is quicker. Within one process they share a run. */
const FEW_ALIKE = 10;
/** A message that was lost is sent again after this long. Until then, the queue drops the duplicates. */
const RESEND_MS = 30_000;

interface Planned extends PlanSummary {
  readonly readsCluster: boolean;
  readonly isShared: boolean;
}

/** What one cluster needs for one revision. With neither `rendering` nor `error`, prepare has yet to answer. */
export interface Need {
  readonly cluster: string;
  readonly revision: number;
  readonly rendering?: DeliveryRendering;
  readonly error?: string;
  /** Set if `rendering` or `error` is prepare's answer, and not what the Delivery has. */
  readonly result?: RenderResult;
  /** Undefined if prepare cannot help: the templates fail, or the cluster must be read and is unreachable. */
  readonly request?: string;
  /** The same for clusters that are likely to share a rendering. */
  readonly group?: string;
}

/** Remembers plans, since every roll-up needs that of every cluster. */
export class Planner {
  readonly #store: RevisionStore;
  readonly #plans = newCache<Planned | { readonly error: string }>(50_000, () => 1);

  constructor(store: RevisionStore) {
    this.#store = store;
  }

  async plan(
    bundle: Bundle,
    revision: Revision,
    cluster: TargetCluster,
  ): Promise<Planned | { readonly error: string }> {
    const key = keyOfBundle(bundle);
    const id = [revision.metadata.uid, revision.rotatedAt, cluster.metadata.name, clusterDigestOf(cluster)].join();
    const known = this.#plans.get(id);
    if (known) return known;
    const { planTrees, readsCluster, isPerCluster } = await import('../../lib/prepare/plan.ts');
    try {
      const { settings } = await this.#store.load(key, revision);
      const plans = await planTrees(settings, cluster, (digest) => this.#store.loadFiles(key, revision, digest));
      const planned = {
        ...summarize(plans),
        readsCluster: plans.some(readsCluster),
        isShared: !plans.some(isPerCluster),
      };
      this.#plans.set(id, planned);
      return planned;
    } catch (error) {
      if (error instanceof CorruptDataError) return { error: `it cannot be read: ${error.message}` };
      if (!(error instanceof SourceError)) throw error;
      this.#plans.set(id, { error: error.message });
      return { error: error.message };
    }
  }
}

function withResult(need: Need, asked: string, result: RenderResult | undefined): Need {
  if (result?.request !== asked) return need;
  return result.error === undefined
    ? { ...need, result, rendering: result.rendering }
    : { ...need, result, error: result.error };
}

/** By cluster. A cluster whose Delivery has what it needs costs no request. */
export async function readNeeds(
  { hub, planner }: PlaceContext,
  bundle: Bundle,
  revision: Revision,
  clusters: readonly TargetCluster[],
  deliveries: ReadonlyMap<string, Delivery>,
): Promise<Map<string, Need>> {
  const needs = new Map<string, Need>();
  const open: (Need & { readonly asked: string })[] = [];
  for (const cluster of clusters) {
    const { name } = cluster.metadata;
    const need = { cluster: name, revision: revision.number };
    const planned = await planner.plan(bundle, revision, cluster);
    if ('error' in planned) {
      needs.set(name, { ...need, error: planned.error });
      continue;
    }
    const asked = requestOf(bundle, revision, planned, cluster);
    const group = planned.isShared ? planned.inputs.join() : undefined;
    const spec = deliveries.get(name)?.spec;
    const request = planned.readsCluster && unreachableCause(cluster) !== undefined ? undefined : asked;
    if (spec?.revision === revision.number && spec.rendering?.request === asked)
      needs.set(name, { ...need, group, rendering: spec.rendering });
    else open.push({ ...need, group, request, asked });
  }
  const names = open.map(({ cluster }) => cluster);
  const results = await readResults(hub, keyOfBundle(bundle), revision.number, names);
  for (const { asked, ...need } of open) needs.set(need.cluster, withResult(need, asked, results.get(need.cluster)));
  return needs;
}

/**
 * The renders to ask for now, in order. Their number doubles as they succeed. Of many clusters with the same inputs one
 * goes first, so that the others find its rendering.
 */
export function nextRenders(wanted: readonly Need[], all: readonly Need[]): Need[] {
  const answered = new Set(all.filter(({ rendering, error }) => rendering ?? error).map(({ group }) => group));
  const groups = Map.groupBy(wanted, ({ group }) => group);
  const mayGo = (need: Need): boolean => {
    const members = groups.get(need.group) ?? [];
    return need.group === undefined || answered.has(need.group) || members.length <= FEW_ALIKE || members[0] === need;
  };
  const succeeded = all.filter(({ rendering }) => rendering).length;
  return wanted.filter(mayGo).slice(0, Math.max(FIRST_RENDERS, 2 * succeeded));
}

export async function askFor(queues: Queues, bundle: Bundle, needs: readonly Need[], now: number): Promise<void> {
  const send = ({ cluster, revision, request, result }: Need): Promise<void> => {
    const attempt = result?.isTransient ? bundle.status?.retry?.token : result?.at;
    const event = [bundle.metadata.uid, revision, request, attempt, Math.floor(now / RESEND_MS)].join();
    return queues.send('prepare', { ...keyOfBundle(bundle), cluster, revision, reason: 'rendering' }, event);
  };
  await Promise.all(needs.map(send));
}
