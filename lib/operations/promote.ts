import { commandFor } from '../api/commands.ts';
import { lastCondition } from '../api/conditions.ts';
import type { BundleKey } from '../api/names.ts';
import type { Bundle, BundleStatus, Delivery, ExcusedObject, Promotion } from '../api/types.ts';
import type { KubeClient } from '../kube/client.ts';
import { nameOf } from '../kube/objects.ts';
import { wasProven } from '../status/readiness.ts';
import { isRotationUnsettled, lastRotatedAt } from '../status/rotation.ts';
import type { BundleChange, ChangeRequest } from './bundles.ts';
import { editBundle, readBundle, readDeliveries, waitUntilObserved } from './bundles.ts';
import { requireStage, stageNamesOf } from './status/wait-condition.ts';
import { whoAmI } from './user.ts';

const PROMOTIONS_KEPT = 40;
const MOST_EXCUSED = 500;
const FIRST_REPORT_MS = 60_000;

export interface PromoteRequest extends ChangeRequest {
  /** The stage to pass whole. By default only the gate that holds the rollout now is passed. */
  readonly stage?: string;
  readonly all?: boolean;
  /** Pass no gate, but stop waiting for the clusters that hold a rotation of secret inputs. */
  readonly rotation?: boolean;
  /** Refuse unless this is the revision that is being delivered. */
  readonly revision?: number;
}

export interface PromoteResult extends BundleChange {
  /** Undefined if there was nothing to pass or to excuse. */
  readonly promotion?: Promotion;
}

function gatesToPass({ spec, status }: Bundle, { stage, all }: PromoteRequest): Pick<Promotion, 'enters' | 'passes'> {
  const { waitsFor, stage: present, passed = [] } = status?.rollout ?? {};
  if (!stage && !all && waitsFor === 'Approval') return { enters: present };
  const named = stage ?? present;
  const passes = stageNamesOf(spec).filter((name) => (all || name === named) && !passed.includes(name));
  return passes.length > 0 ? { passes } : {};
}

/** Whether the Delivery waits for its turn, or is too new to have said whether it does. */
function isQueued(delivery: Delivery, now: number): boolean {
  const { metadata, spec, status } = delivery;
  if (!spec.awaitsTurn) return false;
  if (status?.revision === spec.revision) return lastCondition(delivery, 'Applied')?.reason === 'AwaitsTurn';
  return now - Date.parse(metadata.creationTimestamp ?? '') < FIRST_REPORT_MS;
}

/**
 * The clusters that were given the revision and have not proven it, and the objects that are unhealthy there. After a
 * restore, the rollout also waits for clusters that it has not heard from, whatever revision they were given.
 */
function unproven(
  { revision, rollout }: Pick<BundleStatus, 'revision' | 'rollout'>,
  deliveries: readonly Delivery[],
  now: number,
): Pick<Promotion, 'clusters' | 'excused'> {
  const holding = deliveries.filter((delivery) => {
    const { spec, status } = delivery;
    if (spec.report || spec.remove || isQueued(delivery, now) || wasProven(delivery)) return false;
    return spec.revision === revision || (!status?.hasInventory && rollout?.clusters?.includes(spec.cluster));
  });
  const objects = holding
    .flatMap(({ status }) => (status?.revision === revision && status?.unhealthy) || [])
    .map(({ kind, namespace, name }): ExcusedObject => ({ kind, namespace, name }));
  const excused = [...new Map(objects.map((object) => [nameOf(object), object])).values()].slice(0, MOST_EXCUSED);
  return {
    clusters: holding.length > 0 ? holding.map(({ spec }) => spec.cluster).sort() : undefined,
    excused: excused.length > 0 ? excused : undefined,
  };
}

/** The clusters that count against the budget of a rotation. */
function unsettled({ status }: Bundle, deliveries: readonly Delivery[]): Pick<Promotion, 'rotation'> {
  const holding = deliveries.filter(isRotationUnsettled);
  const [at, clusters] = [lastRotatedAt(status?.rotation), holding.map(({ spec }) => spec.cluster).sort()];
  return at && status?.rotation?.waitsFor && clusters.length > 0 ? { rotation: { at, clusters } } : {};
}

/** The record of a promotion of the Bundle as it is now. Undefined if that would pass and excuse nothing. */
export function promotionOf(
  bundle: Bundle,
  deliveries: readonly Delivery[],
  request: PromoteRequest,
  now: number,
): Promotion | undefined {
  const { name } = bundle.metadata;
  const { revision, rollout } = bundle.status ?? {};
  if (!revision) throw new Error(`${name} has no revision to promote`);
  if ((request.revision ?? revision) !== revision)
    throw new Error(`${name} is at revision ${revision}, not ${request.revision}`);
  const isUnderWay = rollout?.waitsFor !== undefined && rollout.completedRevision !== revision;
  const effects = request.rotation
    ? unsettled(bundle, deliveries)
    : { ...(isUnderWay && gatesToPass(bundle, request)), ...unproven({ revision, rollout }, deliveries, now) };
  return Object.values(effects).some(Boolean) ? { revision, at: new Date(now).toISOString(), ...effects } : undefined;
}

/** Passes a gate of the revision that is being delivered, and excuses what is unhealthy on that revision now. */
export async function promote(hub: KubeClient, key: BundleKey, request: PromoteRequest): Promise<PromoteResult> {
  const name = key.bundle;
  const read = await readBundle(hub, key);
  if (read.metadata.deletionTimestamp) throw new Error(`${name} is being deleted`);
  requireStage(read.spec, request.stage);
  requireStage(read.spec, request.awaitedStage);
  const bundle = await waitUntilObserved(hub, read);
  if (!bundle)
    throw new Error(`kubeferry has not seen the latest change to ${name} yet, so there is nothing to promote`);
  const promotion = promotionOf(bundle, await readDeliveries(hub, key), request, Date.now());
  if (!promotion) return { before: bundle, spec: bundle.spec, warnings: [] };
  const by = await whoAmI(hub);
  const edit = await editBundle(hub, key, ({ spec, status }) => {
    if (status?.revision !== promotion.revision)
      throw new Error(`${name} changed meanwhile; see ${commandFor('status', key)}`);
    return { spec: { promotions: [...(spec.promotions ?? []), { ...promotion, by }].slice(-PROMOTIONS_KEPT) } };
  });
  const { spec, status } = bundle;
  const [names, present] = [stageNamesOf(spec), status?.rollout?.stage];
  const warnings = [
    present && request.stage && names.indexOf(present) < names.indexOf(request.stage)
      ? `the earlier stage ${present} still holds revision ${promotion.revision}`
      : [],
    spec.suspend ? `${name} is suspended, so nothing changes until ${commandFor('resume', key)}` : [],
  ].flat();
  return { ...edit, spec, promotion, warnings };
}
