import { addedFields } from '../../inventory/added-fields.ts';
import { isOwnedBy, parseOwner } from '../../inventory/marks.ts';
import { ApiError } from '../../kube/errors.ts';
import { type Present, present } from '../../kube/observe.ts';
import type { Pass } from '../pass/pass.ts';
import { applyBody } from '../plan/body.ts';
import { unwantedAmong } from '../plan/hand-edits.ts';
import { contentDigest } from '../plan/repairs.ts';
import { readObserved } from './read-live.ts';
import { resolveBody } from './resolve-body.ts';
import { findControlledFields, ignoredIn, type WriteRequest } from './write.ts';

/** Whether a paused object is as its manifest would make it, as when a fix by hand is pushed afterwards. */
export async function matchesManifest(
  pass: Pass,
  { manifest, at, entry }: WriteRequest,
  live: Present,
): Promise<boolean> {
  const owner = parseOwner(live.metadata);
  if (manifest.policy.absent || entry?.unreached || !isOwnedBy(pass.key, owner)) return false;
  const object = await readObserved(pass, at, live);
  const leftToControllers = await findControlledFields(pass, manifest, present(object));
  const body = await resolveBody(pass, at, applyBody(manifest, owner, object, leftToControllers));
  // An apply alone would leave these, so its dry run does not show them.
  const added = addedFields(object, ignoredIn(manifest, object), body);
  if (unwantedAmong(added, object, { manifest, entry, requestId: pass.requestId }).length > 0) return false;
  try {
    const applied = await pass.tenantClient.apply(at, body, object.metadata, { dryRun: true });
    return contentDigest(applied) === contentDigest(object);
  } catch (error) {
    if (error instanceof ApiError && error.code !== 409) return false;
    throw error;
  }
}
