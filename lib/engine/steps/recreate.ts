import { setTimeout as sleep } from 'node:timers/promises';
import { valueAt } from '../../base/pointers.ts';
import { LATE_WRITE_MS } from '../../inventory/inventory.ts';
import { hasCode, isKubeError } from '../../kube/errors.ts';
import { groupKind, type KubeObject, keyOf, refOf } from '../../kube/objects.ts';
import { present } from '../../kube/observe.ts';
import type { Location } from '../../kube/paths.ts';
import type { Rendered } from '../../render/render.ts';
import type { Pass } from '../pass/pass.ts';
import { predictApply } from '../pass/predictions.ts';
import { ApplyError, classifyError, failure } from '../plan/errors.ts';
import { waitForDeletion } from '../plan/not-applied.ts';
import { checkDeletable, deleteObject } from './deletion.ts';
import type { PreflightPassed } from './preflight.ts';
import { withoutDanglingOwners } from './resolve-body.ts';

const CREATE_TRIES = 4;
/** A printed remedy gets followed, so this one names no annotation that would let the data go. */
const KEEP_DATA =
  'it holds data, so it is kept: undo the change in the manifest, or add an object under a new name and move the data to it';

/**
 * Rules 3 and 4: deletes an object that no update can change, as `cause` says, and creates it again. Only `preflightRecreate`
 * can make the last argument, so no object is deleted unless the API server would accept its replacement.
 */
export async function recreate(
  pass: Pass,
  manifest: Rendered,
  cause: string,
  { at, body, live }: PreflightPassed,
): Promise<KubeObject> {
  const kept = await whyNotRecreated(pass, manifest, at, live);
  if (kept) throw failure('Immutable', `${cause}; ${kept}`);
  await pass.inventory.intendRecreate(manifest.key, pass.now() + LATE_WRITE_MS);
  const remains = await deleteObject(pass, at, live, propagationFor(live));
  // Recorded now, so that the delete is reported even if the create fails.
  const change = { action: 'recreated', ref: manifest.ref, uid: live.metadata.uid, note: cause } as const;
  pass.changes.set(manifest.key, change);
  if (remains.state === 'present') throw new ApplyError(waitForDeletion(remains.metadata));
  try {
    const created = predictApply(pass, body) ?? (await createAgain(pass, at, body));
    pass.changes.set(manifest.key, { ...change, uid: created.metadata.uid });
    return created;
  } catch (refusal) {
    const failed = classifyError(refusal);
    if (failed.state !== 'Failed' || !(await restore(pass, at, live))) throw refusal;
    throw new ApplyError({ ...failed, message: `${failed.message}; the old object was put back`, wasPutBack: true });
  }
}

/** Checks the policy, rule 7 and a dry-run delete. Gives the words for the first that forbids the recreate. */
async function whyNotRecreated(
  pass: Pass,
  manifest: Rendered,
  at: Location,
  live: KubeObject,
): Promise<string | undefined> {
  const { policy } = manifest;
  if (pass.inventory.entries.get(manifest.key)?.refused === manifest.digest)
    return 'it was put back when its replacement was refused after the delete: mend the cause, then run kubeferry sync';
  const isAskedFor = policy.recreate !== 'Never';
  const blocker = await checkDeletable(pass, live, isAskedFor && policy.allowDataLoss, propagationFor(live));
  if (blocker?.reason === 'HoldsData') return KEEP_DATA;
  if (!isAskedFor && !blocker)
    return 'to delete it and create it again, annotate it kubeferry.dev/recreate: IfImmutable';
  if (policy.recreate === 'IfFinished' && !hasFinished(live))
    return 'it is recreated once it has finished, or at once if annotated kubeferry.dev/recreate: IfImmutable';
  if (blocker) return `it is not recreated, as ${blocker.message}`;
  try {
    await pass.tenantClient.delete(at, live.metadata, { dryRun: true });
    return undefined;
  } catch (error) {
    const { state, message } = classifyError(error);
    if (state === 'Pending') throw error;
    return `it is not recreated, as the delete would be refused: ${message}`;
  }
}

/** A StatefulSet keeps its pods, which the new one adopts. */
function propagationFor(live: KubeObject): 'Orphan' | undefined {
  return groupKind(live) === 'StatefulSet.apps' ? 'Orphan' : undefined;
}

function hasFinished(job: KubeObject): boolean {
  const conditions = (valueAt(job, '/status/conditions') ?? []) as { type: string; status: string }[];
  return conditions.some(({ type, status }) => (type === 'Complete' || type === 'Failed') && status === 'True');
}

/** Retries for a moment, since what the old object held, such as node ports or quota, is not freed at once. */
async function createAgain(pass: Pass, at: Location, body: KubeObject): Promise<KubeObject> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await pass.tenantClient.apply(at, body, undefined);
    } catch (error) {
      if (attempt === CREATE_TRIES || !hasCode(error, 403, 422)) throw error;
      await sleep(100 * attempt);
    }
  }
}

/** Creates the old object again, for when the cluster changed after the preflight and refused the new one. */
async function restore(pass: Pass, at: Location, { status, ...old }: KubeObject): Promise<boolean> {
  const { name, namespace, labels, annotations, ownerReferences, managedFields } = old.metadata;
  const metadata = { name, namespace, labels, annotations, ownerReferences, managedFields };
  try {
    pass.live.set(
      keyOf(refOf(old)),
      present(await pass.tenantClient.create(at, await withoutDanglingOwners(pass, { ...old, metadata }))),
    );
    return true;
  } catch (error) {
    if (isKubeError(error)) return false;
    throw error;
  }
}
