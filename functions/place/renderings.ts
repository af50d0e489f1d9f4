// Gives each Delivery the rendering that goes with its revision. A cluster whose rendering is not ready keeps what it has.
import type { ConditionState } from '../../lib/api/conditions.ts';
import { keyOfBundle } from '../../lib/api/resources.ts';
import type { Bundle, Delivery, DeliverySpec, TargetCluster } from '../../lib/api/types.ts';
import { toJson } from '../../lib/base/json.ts';
import { maxUnavailableCount } from '../../lib/placement/budget.ts';
import { groupByStage } from '../../lib/placement/gates.ts';
import { inRolloutOrder } from '../../lib/placement/order.ts';
import { isSuspended } from '../../lib/placement/suspensions.ts';
import { hasOldLookups } from '../../lib/prepare/request.ts';
import type { Revision } from '../../lib/revisions/history.ts';
import { hasCompleted } from '../../lib/revisions/rollbacks.ts';
import { type Refusal, refusalOfRenderings } from '../../lib/rotation/reach.ts';
import { unknown } from '../../lib/status/conditions.ts';
import { isObserved } from '../../lib/status/delivery.ts';
import { unreachableCause } from '../../lib/status/observed.ts';
import { isProven } from '../../lib/status/readiness.ts';
import { type Assignment, assign, commonSpec } from './assign.ts';
import type { PlaceContext } from './context.ts';
import type { HeldSources } from './large-drop.ts';
import { askFor, type Need, nextRenders, readNeeds } from './render-needs.ts';
import { enforcedSpecs, holdRenderings } from './rendered-drop.ts';
import type { AssignInput } from './rollout-input.ts';

export interface RenderedAssignment {
  readonly specs: readonly DeliverySpec[];
  /** The `Applied` of each cluster that lacks the rendering that it is to have. */
  readonly unrendered?: ReadonlyMap<string, ConditionState>;
  readonly held?: HeldSources;
  /** A render is under way, or is to be tried again. */
  readonly awaitsRenders?: boolean;
  /** The target's new secret values change more than a rotation may. */
  readonly needsRevision?: boolean;
}

const REDRAWN: Refusal = { cause: 'Revision', message: 'the chart would draw its random values again' };

const isAnswered = ({ rendering, error }: Need): boolean => rendering !== undefined || error !== undefined;
const isSameObjects = (a: DeliverySpec, b: DeliverySpec): boolean =>
  toJson(a.rendering?.ids) === toJson(b.rendering?.ids);

function isBeingApplied(delivery: Delivery | undefined): boolean {
  if (!delivery || delivery.spec.report) return false;
  return !isObserved(delivery) && delivery.status?.appliedRevision !== delivery.spec.revision;
}

function failed({ revision, error }: Need): ConditionState {
  return { status: 'False', reason: 'SourceError', message: `revision ${revision} does not render: ${error}` };
}

/** Whether the specs replace what a cluster has rendered, which must be decided from current Deliveries. */
export function changesRendering(specs: readonly DeliverySpec[], deliveries: AssignInput['deliveries']): boolean {
  return specs.some((spec) => !isSameObjects(spec, deliveries.get(spec.cluster)?.spec ?? spec));
}

/** Decides, cluster by cluster, between the assigned spec with its rendering and the spec that the Delivery has. */
class Admission {
  readonly unrendered = new Map<string, ConditionState>();
  /** Renderings whose lookups are too old to be given out. */
  readonly stale = new Set<Need>();
  needsRevision = false;
  readonly #context: PlaceContext;
  readonly #input: AssignInput;
  /** The clusters that count against `maxUnavailable`. */
  readonly #busy: Set<string>;

  constructor(context: PlaceContext, input: AssignInput, specs: readonly DeliverySpec[]) {
    this.#context = context;
    this.#input = input;
    const present = new Set(
      input.clusters.filter((cluster) => !this.isAway(cluster)).map(({ metadata }) => metadata.name),
    );
    const isBusy = ({ cluster, revision }: DeliverySpec): boolean => {
      const delivery = input.deliveries.get(cluster);
      if (!delivery || !present.has(cluster)) return false;
      return delivery.spec.revision !== revision || !isObserved(delivery) || !isProven(delivery);
    };
    this.#busy = new Set(specs.filter(isBusy).map(({ cluster }) => cluster));
  }

  isAway(cluster: TargetCluster): boolean {
    return isSuspended(this.#input.bundle, cluster) || unreachableCause(cluster) !== undefined;
  }

  /** Undefined if the cluster is to keep what it has. */
  async admit(spec: DeliverySpec, cluster: TargetCluster, need: Need): Promise<DeliverySpec | undefined> {
    const before = this.#input.deliveries.get(spec.cluster);
    const next = { ...spec, rendering: need.rendering };
    const wait = need.rendering ? await this.#whyNot(next, before, cluster, need) : this.#missing(need);
    if (wait) this.unrendered.set(spec.cluster, wait);
    return wait ? undefined : next;
  }

  #missing(need: Need): ConditionState {
    return need.error === undefined
      ? unknown('Progressing', `revision ${need.revision} is being rendered`)
      : failed(need);
  }

  async #whyNot(
    next: DeliverySpec,
    before: Delivery | undefined,
    cluster: TargetCluster,
    need: Need,
  ): Promise<ConditionState | undefined> {
    const { bundle, clusters } = this.#input;
    const keepsRevision = before?.spec.revision === next.revision && !before.spec.report && !next.report;
    // A rotation has a budget of its own.
    const isRotation = keepsRevision && before.spec.rotation?.at !== next.rotation?.at;
    if (keepsRevision && !isRotation && !isSameObjects(before.spec, next)) {
      // A cluster that is not proven takes it at once, so that a fix is never blocked.
      const others = this.#busy.size - Number(this.#busy.has(next.cluster));
      const isFull = others >= maxUnavailableCount(clusters.length, bundle.spec.rollout?.maxUnavailable);
      if (this.isAway(cluster) || (isFull && isProven(before)))
        return unknown('Progressing', 'its new rendering waits for other clusters to be available');
      this.#busy.add(next.cluster);
    }
    const wait = this.#whyNoLookups(before, cluster, need);
    return wait ?? (isRotation ? this.#whyNoRotation(before.spec, next, cluster, need) : undefined);
  }

  #whyNoLookups(before: Delivery | undefined, cluster: TargetCluster, need: Need): ConditionState | undefined {
    if (!need.result?.lookedUp) return undefined;
    // A pass that is under way may be writing the Secret that the chart looks up.
    if (isBeingApplied(before) && !this.isAway(cluster))
      return unknown('Progressing', `revision ${need.revision} waits for the one before it to be applied`);
    if (!hasOldLookups(need.result, before, this.#input.now)) return undefined;
    this.stale.add(need);
    return this.#missing(need);
  }

  async #whyNoRotation(
    before: DeliverySpec,
    next: DeliverySpec,
    cluster: TargetCluster,
    { result }: Need,
  ): Promise<ConditionState | undefined> {
    const { bundle, target } = this.#input;
    const [from, to] = await Promise.all(
      [before, next].map(({ revision: number, digest, rotation, rendering }) =>
        this.#context.revisions.loadIfIntact(keyOfBundle(bundle), {
          number,
          digest,
          rotatedAt: rotation?.at,
          renderings: rendering?.ids,
        }),
      ),
    );
    const refusal = (from && to && refusalOfRenderings(from, to, [cluster])) ?? (result?.isRedrawn && REDRAWN);
    if (!refusal) return undefined;
    if (refusal.cause === 'Render')
      return failed({ cluster: next.cluster, revision: next.revision, error: refusal.message });
    this.needsRevision ||= next.revision === target.number && bundle.spec.revision === undefined;
    return unknown('Pending', `the new values of the secret inputs need a new revision: ${refusal.message}`);
  }
}

/** Whether the target has yet to be given to any cluster, so that a large drop can still hold all of it. */
function isUnreleased(input: AssignInput): boolean {
  const { bundle, target, history } = input;
  const specs = enforcedSpecs(input);
  const isRendered = (number: number): boolean => history.revisions.some((one) => one.number === number && one.salt);
  return (
    bundle.spec.mode !== 'Report' &&
    bundle.spec.revision === undefined &&
    !hasCompleted(target, bundle.status?.rollout?.completedRevision) &&
    specs.every(({ revision }) => revision < target.number) &&
    specs.some(({ revision }) => isRendered(target.number) || isRendered(revision))
  );
}

/** For a cluster that cannot be given `assigned` yet: what it has, which is still repaired, suspended and synced. */
function keptSpec(
  bundle: Bundle,
  cluster: TargetCluster,
  assigned: DeliverySpec,
  before: DeliverySpec | undefined,
): DeliverySpec | undefined {
  if (!before || before.remove) return before;
  // A rendering that was made in Report mode may hold what `lookup` read days ago, so it is never enforced.
  const endsReport = before.report && !assigned.report;
  if (before.revision === assigned.revision && before.digest === assigned.digest && !endsReport)
    return { ...assigned, rotation: before.rotation, rendering: before.rendering };
  return { ...before, ...commonSpec(bundle, cluster), report: assigned.report ?? before.report, dependents: undefined };
}

function inStageOrder({ bundle, clusters }: AssignInput): TargetCluster[] {
  const members = inRolloutOrder(clusters).map((cluster) => ({ ...cluster.metadata, state: 'silent' as const }));
  const byName = new Map(clusters.map((cluster) => [cluster.metadata.name, cluster]));
  const groups = groupByStage({ members, rollout: bundle.spec.rollout });
  return groups.flatMap((group) => group.members.flatMap(({ name }) => byName.get(name) ?? []));
}

async function withRenderings(
  context: PlaceContext,
  input: AssignInput,
  assigned: readonly DeliverySpec[],
  isRetry: boolean,
): Promise<RenderedAssignment & { readonly blocked?: ReadonlySet<string> }> {
  const { bundle, deliveries, history, target, now } = input;
  const rendered = history.revisions.filter(({ salt }) => salt);
  if (rendered.length === 0) return { specs: assigned };
  const clusters = inStageOrder(input);
  const specs = new Map(assigned.map((spec) => [spec.cluster, spec]));
  const isWhole = isUnreleased(input);
  // A rendering is made with the last values of the secret inputs, so a cluster that has earlier ones keeps its own.
  const isDue = (revision: Revision, { metadata: { name } }: TargetCluster): boolean => {
    const spec = specs.get(name);
    if (spec?.revision === revision.number) return spec.rotation?.at === revision.rotatedAt;
    return revision.number === target.number && deliveries.has(name);
  };
  const needs = new Map<number, Map<string, Need>>();
  for (const revision of rendered) {
    const due = clusters.filter((cluster) => isDue(revision, cluster));
    needs.set(revision.number, await readNeeds(context, bundle, revision, due, deliveries));
  }

  const admission = new Admission(context, input, assigned);
  const ofTarget = needs.get(target.number);
  const isAwaited = (cluster: TargetCluster): boolean => {
    const need = ofTarget?.get(cluster.metadata.name);
    return need !== undefined && !isAnswered(need) && !admission.isAway(cluster);
  };
  const isIncomplete = isWhole && clusters.some(isAwaited);
  const held = isWhole && !isIncomplete ? await holdRenderings(context, input, ofTarget) : undefined;
  const withheld = held
    ? unknown('PruneNeedsApproval', `revision ${target.number} waits for approval of what it drops`)
    : unknown('Progressing', `revision ${target.number} is being rendered`);

  const decide = async (cluster: TargetCluster): Promise<DeliverySpec | undefined> => {
    const { name } = cluster.metadata;
    const [spec, before] = [specs.get(name), deliveries.get(name)?.spec];
    if (!spec) return undefined;
    const need = needs.get(spec.revision)?.get(name);
    if (spec.revision === target.number && (isIncomplete || held)) admission.unrendered.set(name, withheld);
    else if (!needs.has(spec.revision)) return spec;
    else if (need) return (await admission.admit(spec, cluster, need)) ?? keptSpec(bundle, cluster, spec, before);
    return keptSpec(bundle, cluster, spec, before);
  };
  const decided: DeliverySpec[] = [];
  for (const cluster of clusters) decided.push(...[(await decide(cluster)) ?? []].flat());
  for (const need of ofTarget?.values() ?? [])
    if (need.error !== undefined) admission.unrendered.set(need.cluster, failed(need));

  const all = [...needs.values()].flatMap((byCluster) => [...byCluster.values()]);
  const open = all.filter((need) => need.request && (!isAnswered(need) || admission.stale.has(need)));
  const transient = all.filter(({ request, result }) => request && result?.isTransient);
  await askFor(context.services.queues, bundle, nextRenders([...open, ...(isRetry ? transient : [])], all), now);
  const { unrendered, needsRevision } = admission;
  const isBlocked = ({ cluster, revision }: DeliverySpec): boolean =>
    revision === target.number &&
    deliveries.get(cluster)?.spec.revision !== revision &&
    (held ?? ofTarget?.get(cluster)?.error) !== undefined;
  const blocked = new Set(assigned.filter(isBlocked).map(({ cluster }) => cluster));
  return {
    specs: decided,
    unrendered,
    held,
    needsRevision,
    blocked,
    awaitsRenders: open.length + transient.length > 0,
  };
}

/**
 * Like `assign`, with renderings. A Bundle with nothing to render costs no request here. `isRetry` lets a render that
 * failed for a passing cause run again.
 */
export async function assignRendered(
  context: PlaceContext,
  input: AssignInput,
  isRetry: boolean,
): Promise<Assignment & RenderedAssignment> {
  const assigned = assign(input);
  const { blocked, ...first } = await withRenderings(context, input, assigned.specs, isRetry);
  if (!blocked?.size) return { ...assigned, ...first };
  // While the target is broken or held, rotations and changed labels still reach the revisions that the clusters have.
  const staying = assign(input, blocked);
  const { specs, unrendered = [], awaitsRenders } = await withRenderings(context, input, staying.specs, isRetry);
  return {
    ...{ ...staying, ...first, specs },
    unrendered: new Map([...unrendered, ...(first.unrendered ?? [])]),
    awaitsRenders: first.awaitsRenders || awaitsRenders,
  };
}
