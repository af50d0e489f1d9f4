import type { BundleKey } from '../api/names.ts';
import type { BundleSpec, Promotion, Suspension, TargetCluster } from '../api/types.ts';
import { formatTime, listSome, pluralize } from '../base/words.ts';
import type { KubeClient } from '../kube/client.ts';
import { recordInForce } from '../placement/suspensions.ts';
import type { Revision, Rotation } from '../revisions/history.ts';
import { describeVersion, readHistory } from '../revisions/history.ts';
import { rolledBackTo } from '../revisions/rollbacks.ts';
import { isObserved } from '../status/delivery.ts';
import { readBundle, readDeliveries, readFleet } from './bundles.ts';

export interface RevisionListItem extends Pick<Revision, 'digest' | 'createdAt' | 'completedAt' | 'note' | 'author'> {
  /** Undefined if it is rendered for each cluster, so that their number may differ. */
  readonly objects?: number;
  readonly revision: number;
  readonly current: boolean;
  /** A rollback has set `spec.revision` to this revision. */
  readonly provenance?: Revision['provenance'];
  readonly pinned: boolean;
  /** A rollback has undone it. */
  readonly rolledBack: boolean;
  readonly promotions?: readonly Promotion[];
  /** The clusters whose Delivery names this revision. */
  readonly clusters: readonly string[];
}

export interface HistoryEvent {
  readonly type:
    | 'Revision'
    | 'Rotation'
    | 'Approval'
    | 'PruneApproval'
    | 'Promotion'
    | 'Rollback'
    | Suspension['action'];
  readonly at?: string;
  /** The hub has checked this name. Undefined where nobody signed, as for an edit with kubectl. */
  readonly by?: string;
  readonly revision?: number;
  /** What was done, in words that follow the author's name. */
  readonly message: string;
}

export interface RevisionList {
  readonly items: readonly RevisionListItem[];
  /** Oldest first. Those with no time, as made with kubectl, come last. */
  readonly events: readonly HistoryEvent[];
  readonly warnings: readonly string[];
}

export function describePromotion({ revision, enters, passes, clusters, excused, rotation }: Promotion): string {
  if (rotation) return `let the rotation of secret inputs go on without waiting for ${listSome(rotation.clusters)}`;
  const effects = [
    enters ? `into stage ${enters}` : [],
    passes ? `past stage ${passes.join(', ')}` : [],
    clusters ? `without waiting for ${listSome(clusters)}` : [],
    excused ? `with ${pluralize(excused.length, 'unhealthy object')} excused` : [],
  ];
  return `promoted revision ${revision} ${effects.flat().join(', ')}`;
}

function madeEvent({ number, createdAt, author, note, provenance }: Revision): HistoryEvent {
  const from = provenance ? ` from ${listSome(provenance.map(describeVersion))}` : '';
  const message = `${author ? 'pushed' : 'made'} revision ${number}${from}${note ? `: ${note}` : ''}`;
  return { type: 'Revision', at: createdAt, by: author, revision: number, message };
}

function rotationEvent({ at, number }: Rotation): HistoryEvent {
  return { type: 'Rotation', at, revision: number, message: `rotated the secret inputs of revision ${number}` };
}

function suspensionEvent({ action, at, by, clusters, reason, until }: Suspension, scope?: string): HistoryEvent {
  const where = scope ?? `it on ${clusters ? listSome(clusters) : 'every cluster'}`;
  const details = `${until ? ` until ${formatTime(until)}` : ''}${reason ? `: ${reason}` : ''}`;
  const resumed = `resumed ${where}${reason ? `, as ${reason}` : ''}`;
  return { type: action, at, by, message: action === 'Suspend' ? `suspended ${where}${details}` : resumed };
}

function recordedEvents(spec: BundleSpec): HistoryEvent[] {
  const { approvals = [], pruneApprovals = [], promotions = [], rollbacks = [], suspensions = [] } = spec;
  const event = (
    type: HistoryEvent['type'],
    { at, by }: Pick<HistoryEvent, 'at' | 'by'>,
    revision: number,
    message: string,
  ): HistoryEvent => ({ type, at, by, revision, message });
  return [
    ...approvals.map((one) =>
      event('Approval', one, one.revision, `approved revision ${one.revision} for stage ${one.stage}`),
    ),
    // An approval with no time came with a push, which has an event of its own.
    ...pruneApprovals
      .filter(({ at }) => at)
      .map((one) => event('PruneApproval', one, one.revision, `approved a large drop after revision ${one.revision}`)),
    ...promotions.map((one) => event('Promotion', one, one.revision, describePromotion(one))),
    ...rollbacks.map((one) => event('Rollback', one, one.to, `rolled back from revision ${one.from} to ${one.to}`)),
    ...suspensions.map((one) => suspensionEvent(one)),
  ];
}

function clusterEvents({ metadata, spec }: TargetCluster, since = ''): HistoryEvent[] {
  return (spec.suspensions ?? [])
    .filter((one) => Date.parse(one.at) >= Date.parse(since) || one === recordInForce(spec))
    .map((one) => suspensionEvent(one, `every Bundle on ${metadata.name}`));
}

function timeOf({ at = '' }: HistoryEvent): number {
  return Date.parse(at) || Number.MAX_SAFE_INTEGER;
}

/** Lists the revisions that the hub keeps for a Bundle, oldest first, and who did what to the Bundle. */
export async function listRevisions(hub: KubeClient, key: BundleKey): Promise<RevisionList> {
  const [bundle, history, deliveries, fleet = []] = await Promise.all([
    readBundle(hub, key),
    readHistory(hub, key),
    readDeliveries(hub, key),
    readFleet(hub),
  ]);
  const warnings = isObserved(bundle) ? [] : [`kubeferry has not seen the latest change to ${key.bundle} yet`];
  const current = bundle.spec.revision ?? bundle.status?.revision;
  const promotions = Map.groupBy(bundle.spec.promotions ?? [], ({ revision }) => revision);
  const items = history.revisions.map(
    ({ number, digest, createdAt, completedAt, objects, note, author, provenance, salt }) => ({
      ...{ revision: number, digest, createdAt, completedAt, note, author, provenance },
      objects: salt ? undefined : objects,
      current: number === current,
      pinned: number === bundle.spec.revision,
      rolledBack: rolledBackTo(bundle.spec, number) !== undefined,
      promotions: promotions.get(number),
      clusters: deliveries.filter(({ spec }) => spec.revision === number).map(({ spec }) => spec.cluster),
    }),
  );
  const names = new Set(deliveries.map(({ spec }) => spec.cluster));
  const events = [
    ...history.revisions.flatMap((revision) => [madeEvent(revision), ...(revision.rotations ?? []).map(rotationEvent)]),
    ...recordedEvents(bundle.spec),
    ...fleet
      .filter(({ metadata }) => names.has(metadata.name))
      .flatMap((cluster) => clusterEvents(cluster, bundle.metadata.creationTimestamp)),
  ];
  return { items, events: events.sort((a, b) => timeOf(a) - timeOf(b)), warnings };
}
