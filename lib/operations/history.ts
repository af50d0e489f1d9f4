import type { BundleKey } from '../api/names.ts';
import type { Promotion } from '../api/types.ts';
import { listSome, pluralize } from '../base/words.ts';
import type { KubeClient } from '../kube/client.ts';
import type { Revision } from '../revisions/history.ts';
import { readHistory } from '../revisions/history.ts';
import { rolledBackTo } from '../revisions/rollbacks.ts';
import { isObserved } from '../status/delivery.ts';
import { readBundle, readDeliveries } from './bundles.ts';

export interface RevisionListItem extends Pick<Revision, 'digest' | 'createdAt' | 'completedAt' | 'objects' | 'note'> {
  readonly revision: number;
  readonly current: boolean;
  /** A rollback has set `spec.revision` to this revision. */
  readonly pinned: boolean;
  /** A rollback has undone it. */
  readonly rolledBack: boolean;
  readonly promotions?: readonly Promotion[];
  /** The clusters whose Delivery names this revision. */
  readonly clusters: readonly string[];
}

export interface RevisionList {
  readonly items: readonly RevisionListItem[];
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

/** Lists the revisions that the hub keeps for a Bundle, oldest first. */
export async function listRevisions(hub: KubeClient, key: BundleKey): Promise<RevisionList> {
  const [bundle, history, deliveries] = await Promise.all([
    readBundle(hub, key),
    readHistory(hub, key),
    readDeliveries(hub, key),
  ]);
  const warnings = isObserved(bundle) ? [] : [`kubeferry has not seen the latest change to ${key.bundle} yet`];
  const current = bundle.spec.revision ?? bundle.status?.revision;
  const promotions = Map.groupBy(bundle.spec.promotions ?? [], ({ revision }) => revision);
  const items = history.revisions.map(({ number, digest, createdAt, completedAt, objects, note }) => ({
    ...{ revision: number, digest, createdAt, completedAt, objects, note },
    current: number === current,
    pinned: number === bundle.spec.revision,
    rolledBack: rolledBackTo(bundle.spec, number) !== undefined,
    promotions: promotions.get(number),
    clusters: deliveries.filter(({ spec }) => spec.revision === number).map(({ spec }) => spec.cluster),
  }));
  return { items, warnings };
}
