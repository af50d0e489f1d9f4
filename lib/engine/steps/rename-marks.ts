import pMap from 'p-map';
import { marksFor, parseOwner } from '../../inventory/marks.ts';
import { ApiError } from '../../kube/errors.ts';
import type { ObjectRef } from '../../kube/objects.ts';
import { present } from '../../kube/observe.ts';
import { locationOf } from '../../render/kinds.ts';
import type { Rendered } from '../../render/render.ts';
import { type Pass, WRITES_AT_ONCE } from '../pass/pass.ts';
import { isConflict } from '../plan/errors.ts';
import { refreshLive } from './read-live.ts';

const CONFLICT_TRIES = 3;

async function renameMark(pass: Pass, key: string, ref: ObjectRef, attempt = 1): Promise<void> {
  const live = pass.live.get(key);
  const mapping = pass.kinds.mapper.findAnyVersion(ref);
  if (live?.state !== 'present' || !mapping) return;
  const owner = parseOwner(live.metadata);
  if (!owner || !(await pass.otherBundles.isOursUnderFormerName(owner))) return;
  const at = locationOf(ref, mapping);
  const metadata = marksFor({ ...owner, cluster: pass.key.cluster });
  try {
    pass.live.set(key, present(await pass.tenantClient.mergePatch(at, { metadata }, live.metadata)));
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    if (attempt < CONFLICT_TRIES && (isConflict(error) || error.code === 404)) {
      await refreshLive(pass, key, at);
      return renameMark(pass, key, ref, attempt + 1);
    }
    // With its old mark, a dropped object would pass for someone else's, and be forgotten.
    pass.live.set(key, { state: 'unreadable', cause: error });
  }
}

/**
 * Gives the cluster's present name to the marks that the Bundle left under a former one, and keeps the rest of each
 * mark. If there is an inventory, an object that it does not list waits for its intent, and is marked by its apply.
 */
export async function renameMarks(pass: Pass, manifests: readonly Rendered[]): Promise<void> {
  const { entries, stored } = pass.inventory;
  const refs: [string, ObjectRef][] = stored ? [...entries] : manifests.map(({ key, ref }) => [key, ref]);
  const hasOtherName = ([key]: [string, ObjectRef]): boolean => {
    const live = pass.live.get(key);
    const owner = live?.state === 'present' ? parseOwner(live.metadata) : undefined;
    return owner !== undefined && owner.cluster !== pass.key.cluster;
  };
  await pMap(refs.filter(hasOtherName), ([key, ref]) => renameMark(pass, key, ref), { concurrency: WRITES_AT_ONCE });
}
