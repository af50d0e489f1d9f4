import pMap from 'p-map';
import { LABEL } from '../../api/names.ts';
import type { BundlePolicy } from '../../api/types.ts';
import type { EntryIn } from '../../inventory/inventory.ts';
import { isMarkedFor, isOwnedBy, parseOwner, wasWrittenByUs } from '../../inventory/marks.ts';
import type { RESTMapping } from '../../kube/discovery.ts';
import { ignoreCodes } from '../../kube/errors.ts';
import { type HasMetadata, type KubeObject, refOf } from '../../kube/objects.ts';
import { type Policy, PolicyError, policyOf } from '../../manifests/policy.ts';
import type { Rendered } from '../../render/render.ts';
import type { DesiredState, Pass } from '../pass/pass.ts';
import { phaseOf } from '../plan/order.ts';
import { readLive } from './read-live.ts';

const LISTS_AT_ONCE = 16;

function prunePolicy(object: KubeObject, defaults: BundlePolicy | undefined): Policy['prune'] {
  try {
    return policyOf(object, defaults).prune;
  } catch (error) {
    if (error instanceof PolicyError) return 'None';
    throw error;
  }
}

/** Finds the Delivery's objects of one kind by their marks. A kind that cannot be listed gives none. */
async function findMarked(
  { key, adminClient }: Pass,
  mapping: RESTMapping,
  defaults: BundlePolicy | undefined,
): Promise<EntryIn<'held'>[]> {
  const options = { labelSelector: `${LABEL.cluster}=${key.cluster}`, metadataOnly: true };
  const found = await adminClient.list<HasMetadata>(mapping, options).catch(ignoreCodes(403, 404, 405, 503));
  return (found ?? []).flatMap(({ metadata }): EntryIn<'held'> | [] => {
    const owner = parseOwner(metadata);
    if (!isOwnedBy(key, owner) || !wasWrittenByUs(metadata)) return [];
    const object = { apiVersion: mapping.apiVersion, kind: mapping.kind, metadata };
    return {
      ...refOf(object),
      plural: mapping.plural,
      state: 'held',
      rank: phaseOf(mapping),
      prune: prunePolicy(object, defaults),
      uid: metadata.uid,
      created: owner.created,
      secretParts: owner.secretParts,
    };
  });
}

/** If the Delivery should have an inventory and has none that can be read, rebuilds it from the marks on live objects. */
export async function rebuildIfLost(pass: Pass, desired: DesiredState, manifests: readonly Rendered[]): Promise<void> {
  if (desired.stored?.inventory) return;
  const hasOurObjects = pass.live.values().some((live) => isMarkedFor(pass.key, live));
  if (!desired.hadInventory && !desired.stored && !hasOurObjects) return;
  pass.discovery.invalidate();
  const [mapper, defaults] = await Promise.all([pass.discovery.mapperFor([]), desired.currentPolicy()]);
  const kinds = mapper.kinds().filter(({ listable }) => listable);
  const found = await pMap(kinds, (mapping) => findMarked(pass, mapping, defaults), { concurrency: LISTS_AT_ONCE });
  pass.inventory.recover(found.flat());
  await readLive(pass, manifests, { allWhole: true });
}
