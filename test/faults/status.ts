// Whether the hub's status has come to what the model demands. The two imports from the engine only tell whether a
// status is about the latest source and the latest labels.
import { clusterDigestOf } from '../../lib/placement/select.ts';
import { isCurrent } from '../../lib/sources/reads.ts';
import type { Any } from '../support/cluster.ts';
import { conditionOf, type Fleet } from '../support/fleet.ts';
import type { Owner } from './cluster-model.ts';
import type { Model } from './model.ts';
import type { Site } from './site.ts';

/** A failure on another cluster takes the place of PruneNeedsApproval in Stalled, and the request stands beside it. */
export const awaitsConsent = (bundle: Any): boolean =>
  conditionOf(bundle, 'Stalled')?.status === 'True' && bundle.status.pruneRequest !== undefined;

export async function hasReadItsSource({ hub }: Fleet, bundle: Any): Promise<boolean> {
  if (bundle.spec.sources[0].manifests) return true;
  const [read] = bundle.status?.reads ?? [];
  return read !== undefined && isCurrent(hub.client, read);
}

export function faultOfBundle(bundle: Any, model: Model, owner: Owner): string | undefined {
  if (!model.specs[owner]) return bundle && 'is still there';
  const { reason, message } = conditionOf(bundle) ?? {};
  if (reason !== model.reasonOf(owner)) return `says ${reason}: ${message}`;
  if (awaitsConsent(bundle)) return `waits for consent: ${conditionOf(bundle, 'Stalled').message}`;
  const ready = conditionOf(bundle, 'Ready');
  const isWrong = reason !== 'NoClusters' && (ready?.status === 'True') !== model.isReady(owner);
  return isWrong ? `says that Ready is ${ready?.status}: ${ready?.message}` : undefined;
}

export function faultOfDelivery(delivery: Any, bundle: Any, site: Site, owner: Owner, isFinal: boolean) {
  if (!site.model.isActive(owner)) return delivery && 'is still there';
  const { clusterDigest, revision, remove } = delivery?.spec ?? {};
  const isLatest = clusterDigest === clusterDigestOf(site.member) && revision === bundle.status.revision && !remove;
  if (!isLatest || conditionOf(delivery)?.reason !== conditionOf(bundle).reason) return 'is behind';
  const ready = conditionOf(delivery, 'Ready');
  if ((ready?.status === 'True') !== site.model.isProven(owner))
    return `says that Ready is ${ready?.status}: ${ready?.message}`;
  return isFinal && delivery.status.retry ? 'still retries' : undefined;
}
