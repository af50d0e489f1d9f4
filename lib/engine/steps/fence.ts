import pMap from 'p-map';
import { FENCE_ANNOTATION } from '../../api/names.ts';
import { isUnwanted } from '../../inventory/inventory.ts';
import { ApiError } from '../../kube/errors.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { locationOf } from '../../render/kinds.ts';
import type { Rendered } from '../../render/render.ts';
import { type Pass, WRITES_AT_ONCE } from '../pass/pass.ts';
import { classifyError } from '../plan/errors.ts';
import { refreshLive } from './read-live.ts';

function fencePatch(value: string | null): { metadata: object } {
  return { metadata: { annotations: { [FENCE_ANNOTATION]: value } } };
}

/** Moves the object's resourceVersion, by adding an annotation and removing it again. */
async function fenceObject(pass: Pass, key: string): Promise<void> {
  const entry = pass.inventory.entries.get(key);
  const mapping = entry && pass.kinds.mapper.findAnyVersion(entry);
  const live = pass.live.get(key);
  if (live?.state === 'unreadable') return;
  const isSameObject = live?.state === 'present' && live.metadata.uid === (entry?.uid ?? live.metadata.uid);
  if (mapping && isSameObject && !live.metadata.deletionTimestamp) {
    const at = locationOf(entry, mapping);
    try {
      const touched = await pass.tenantClient.mergePatch<KubeObject>(at, fencePatch(String(pass.now())), live.metadata);
      await pass.tenantClient.mergePatch(at, fencePatch(null), touched.metadata);
    } catch (error) {
      // After a 409 the resourceVersion has moved anyway, and a lasting refusal would meet every later attempt too.
      if (!(error instanceof ApiError) || (error.code !== 409 && classifyError(error).state === 'Pending')) throw error;
    }
    await refreshLive(pass, key, at);
  }
  pass.inventory.deletionSettled(key);
}

/** Our inventory listed this object as unwanted, so another Bundle may be adopting it now, and a manifest wants it back. */
function isWantedAgain({ inventory, live }: Pass, { key, policy }: Rendered): boolean {
  const entry = inventory.entries.get(key);
  if (!entry || !isUnwanted(entry)) return false;
  return !policy.absent && policy.update !== 'CreateOnly' && live.get(key)?.state === 'present';
}

/**
 * A delete that got no answer, or another Bundle's adoption, may still land after the object is wanted again. Each such
 * request carries the resourceVersion that its sender observed, so moving the resourceVersion makes the request fail.
 */
export async function fenceOffLateWrites(pass: Pass, manifests: readonly Rendered[]): Promise<void> {
  if (pass.dryRun) return;
  const { inventory } = pass;
  const reclaimed = manifests.filter((manifest) => isWantedAgain(pass, manifest)).map(({ key }) => key);
  for (const key of reclaimed) inventory.reclaim(key);
  // Listed as deletions, they are fenced by the next pass if this one dies first.
  if (reclaimed.length > 0) await Promise.all([inventory.intendDeletion(reclaimed), inventory.save()]);
  await pMap(inventory.deleting, (key) => fenceObject(pass, key), { concurrency: WRITES_AT_ONCE });
}
