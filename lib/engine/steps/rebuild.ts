import pMap from 'p-map';
import { LABEL } from '../../api/names.ts';
import type { BundlePolicy } from '../../api/types.ts';
import type { EntryIn } from '../../inventory/inventory.ts';
import { isMarkedFor, isOwnedBy, parseOwner, wasWrittenByUs } from '../../inventory/marks.ts';
import { isBuiltInGroup } from '../../kube/built-in.ts';
import type { RESTMapping } from '../../kube/discovery.ts';
import { hasCode, isKubeError } from '../../kube/errors.ts';
import { groupOf, type HasMetadata, type KubeObject, nameOf, refOf } from '../../kube/objects.ts';
import { type Policy, PolicyError, policyOf } from '../../manifests/policy.ts';
import type { Rendered } from '../../render/render.ts';
import type { DesiredState, Pass } from '../pass/pass.ts';
import { renderFor } from '../pass/render-for.ts';
import { phaseOf } from '../plan/order.ts';
import { hasTtl, newEntry } from './entries.ts';
import { readLive } from './read-live.ts';

const LISTS_AT_ONCE = 16;
const CUSTOM_LIST_DEADLINE_MS = 3000;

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
  const isCustom = !isBuiltInGroup(groupOf(mapping.apiVersion));
  const deadlineMs = isCustom ? CUSTOM_LIST_DEADLINE_MS : undefined;
  const options = { labelSelector: `${LABEL.cluster}=${key.cluster}`, metadataOnly: true, deadlineMs };
  const found = await adminClient.list<HasMetadata>(mapping, options).catch((error: unknown) => {
    // The list of a custom kind fails or hangs while its conversion webhook is down, which is no fault of the cluster.
    if (!hasCode(error, 403, 404, 405, 503) && !(isCustom && isKubeError(error))) throw error;
    return undefined;
  });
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
      // Nothing says that it never was, and an object that is excused would let a prune go ahead.
      wasHealthy: true,
      secretParts: owner.secretParts,
    };
  });
}

/** Entries for the Jobs that ran and that their TTL has deleted. Without an entry, such a Job would run again. */
async function findFinishedJobs(
  pass: Pass,
  desired: DesiredState,
  manifests: readonly Rendered[],
): Promise<EntryIn<'held'>[]> {
  const gone = manifests.filter(({ key, object }) => hasTtl(object) && pass.live.get(key)?.state === 'absent');
  const lastApplied = gone.length > 0 ? await desired.lastApplied?.() : undefined;
  if (!lastApplied) return [];
  const applied = new Set<string>();
  for (const { snapshot, except } of lastApplied.revisions) {
    const notApplied = new Set(except.map(nameOf));
    for (const { key, ref, digest } of (await renderFor(pass, snapshot)).manifests)
      if (!notApplied.has(nameOf(ref))) applied.add(`${key} ${digest}`);
  }
  return gone.flatMap((manifest): EntryIn<'held'> | [] => {
    const { key, ref, digest, mapping } = manifest;
    if (!mapping || !applied.has(`${key} ${digest}`)) return [];
    const failure = lastApplied.degraded.find((finding) => nameOf(finding) === nameOf(ref));
    const entry = newEntry('held', { manifest, mapping, rank: phaseOf(ref), prerequisites: [] });
    return {
      ...entry,
      digest,
      created: true,
      expires: true,
      health: failure && { state: 'Failed', message: failure.message },
    };
  });
}

/**
 * If the Delivery should have an inventory and has none, rebuilds it from the marks on live objects, and returns true.
 * A rebuilt inventory prunes nothing (see `markUnwanted`), so a kind that cannot be listed is passed over.
 */
export async function rebuildIfLost(
  pass: Pass,
  desired: DesiredState,
  manifests: readonly Rendered[],
): Promise<boolean> {
  if (desired.stored?.inventory) return false;
  const hasOurObjects = pass.live.values().some((live) => isMarkedFor(pass.key, live));
  if (!desired.hadInventory && !desired.stored && !hasOurObjects) return false;
  pass.discovery.invalidate();
  const [mapper, defaults] = await Promise.all([pass.discovery.mapperFor([]), desired.currentPolicy()]);
  const kinds = mapper.kinds().filter(({ listable }) => listable);
  const found = (
    await pMap(kinds, (mapping) => findMarked(pass, mapping, defaults), { concurrency: LISTS_AT_ONCE })
  ).flat();
  // A cluster that has none of the Bundle's objects has been emptied or replaced, and needs its Jobs run too.
  const isEmptied = found.length === 0 && !manifests.every(({ object }) => hasTtl(object));
  pass.inventory.recover([...found, ...(isEmptied ? [] : await findFinishedJobs(pass, desired, manifests))]);
  await readLive(pass, manifests, { allWhole: true });
  return true;
}
