// Keeps sources that drop too much from becoming a revision, and says in the Bundle's status what waits for approval.
import { currentCondition } from '../../lib/api/conditions.ts';
import { LIMITS } from '../../lib/api/names.ts';
import { keyOfBundle } from '../../lib/api/resources.ts';
import type { Bundle, BundleStatus, Delivery, Finding } from '../../lib/api/types.ts';
import { listSome } from '../../lib/base/words.ts';
import { approvalOfManifests, approvalRemedy } from '../../lib/drops/approvals.ts';
import { manifestKey, mayBeDropped } from '../../lib/drops/compare.ts';
import { baseRevision, judgeDrop, type LargeDrop, newlyBlank } from '../../lib/drops/judge.ts';
import { nameOf, shownRef } from '../../lib/kube/objects.ts';
import type { History } from '../../lib/revisions/history.ts';
import { namesDigest } from '../../lib/revisions/snapshot.ts';
import type { SourceSnapshot } from '../../lib/sources/source-reader.ts';
import { awaitingPruneApproval, capForStatus } from '../../lib/status/conditions.ts';
import { isObserved } from '../../lib/status/delivery.ts';
import type { PlaceContext } from './context.ts';
import type { ClustersAndDeliveries } from './hub-state.ts';
import type { RollUp } from './roll-up.ts';

export interface HeldSources extends LargeDrop {
  /** The keys of all the manifests that an approval must name, those that do not count as lost included. */
  readonly keys: readonly string[];
  /** The secret values that went into the renderings, which `keys` may hold. */
  readonly secrets?: readonly string[];
}

/** Undefined if the sources may become a revision. If the last revision cannot be read, each cluster judges by itself. */
export async function holdSources(
  { services, sources, revisions }: PlaceContext,
  bundle: Bundle,
  history: History,
  { snapshot: to, blankKeys }: SourceSnapshot,
  hubState: Promise<ClustersAndDeliveries>,
): Promise<HeldSources | undefined> {
  const base = baseRevision(bundle, history);
  // What a chart or folder drops is known only from its renderings: see `holdRenderings`.
  if (base?.salt || to.settings.trees) return undefined;
  if (!base || base.digest === to.digest || base.names === namesDigest(to)) return undefined;
  const from = await revisions.loadIfIntact(keyOfBundle(bundle), base, to.parts);
  if (!from) return undefined;
  const { comparison, large } = await judgeDrop({
    hub: services.clusters.hub,
    sources,
    bundle,
    from,
    to,
    latest: history.revisions.at(-1)?.number ?? base.number,
    newlyBlank: newlyBlank(blankKeys, bundle.status?.blankKeys),
    readTargets: () => hubState.then(({ fleet, deliveries }) => ({ fleet, deliveries: [...deliveries.values()] })),
  });
  return large && { ...large, keys: mayBeDropped(from, to, comparison).map(({ manifest }) => manifestKey(manifest)) };
}

export interface WaitingDrops {
  readonly bundle: Bundle;
  readonly held?: HeldSources;
  readonly deliveries: ReadonlyMap<string, Delivery>;
  readonly history: History;
}

function heldFindings({ lost }: HeldSources): Finding[] {
  const message = 'the sources no longer have it';
  return lost
    .slice(0, LIMITS.listedInStatus)
    .map((one) => ({ cluster: '*', ...shownRef(one), reason: 'PruneNeedsApproval', message }));
}

/** Adds to a roll-up the drops that wait: that of the sources, and those of single clusters, deselected ones too. */
export function withWaitingDrops(
  { conditions, details }: RollUp,
  { bundle, held, deliveries, history }: WaitingDrops,
): RollUp & Pick<BundleStatus, 'pruneRequest'> {
  const asking = [...deliveries.values()].filter((delivery) => isObserved(delivery) && delivery.status?.pruneRequest);
  const [first] = asking;
  if (bundle.metadata.deletionTimestamp || !(held ?? first)) return { conditions, details };
  const revision = history.revisions.at(-1)?.number ?? 1;
  const drops = asking.flatMap(({ status }) => status?.pruneRequest?.drops ?? []).sort();
  const share = asking.length > 1 ? ` (${asking.length} clusters)` : '';
  const message = held
    ? `the sources ${held.why} (${listSome(held.lost.map(nameOf), 3)}), so none of their changes is delivered; ${approvalRemedy(keyOfBundle(bundle))}`
    : `${first?.spec.cluster}: ${currentCondition(first, 'Stalled')?.message}${share}`;
  // The roll-up has already taken in the conditions of the clusters that are still selected.
  const isSummedUp = !held && conditions.Stalled.status === 'True';
  return {
    conditions: isSummedUp ? conditions : awaitingPruneApproval(conditions, message),
    details: {
      ...details,
      leftovers: capForStatus([...(held ? heldFindings(held) : []), ...(details.leftovers ?? [])]),
    },
    pruneRequest: {
      ...(held ? approvalOfManifests(revision, held.keys, held.secrets) : { revision }),
      drops: drops.length > 0 ? drops : undefined,
    },
  };
}
