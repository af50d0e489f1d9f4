// The requests that create, update and delete the object of one manifest.
import { valueAt } from '../../base/pointers.ts';
import { digestAt, disputedPointers } from '../../inventory/shared-fields.ts';
import { ApiError } from '../../kube/errors.ts';
import { groupKind, type KubeObject } from '../../kube/objects.ts';
import { type Observed, type Present, present } from '../../kube/observe.ts';
import type { Location } from '../../kube/paths.ts';
import type { Rendered } from '../../render/render.ts';
import type { Pass } from '../pass/pass.ts';
import { predictApply, predictPatch } from '../pass/predictions.ts';
import { cleanupManagersPatch, type MetadataPatch } from '../plan/adoption.ts';
import { applyBody } from '../plan/body.ts';
import { dropsStoredVersion, failure, isValidationError, removedVersionIn, serverCause } from '../plan/errors.ts';
import { checkDeletable, deleteObject } from './deletion.ts';
import { mendClashes, mendRemovedVersion, previewApply, type RefusedApply } from './mend.ts';
import { preflightRecreate } from './preflight.ts';
import { readObserved } from './read-live.ts';
import { recreate } from './recreate.ts';
import { resolveBody } from './resolve-body.ts';

/** Rule 2: these kinds are withdrawn only after this patch has stopped their controller from deleting what they made. */
const BEFORE_WITHDRAWAL: Readonly<Record<string, Record<string, unknown>>> = {
  'ConfigurationPolicy.policy.open-cluster-management.io': { spec: { pruneObjectBehavior: 'None' } },
};

const MIGRATE_STORAGE =
  'run a storage migration first: keep the old version in spec.versions with storage: false, write every object of the kind again, and then take that version out of status.storedVersions';

export interface WriteRequest {
  readonly manifest: Rendered;
  readonly at: Location;
}

export interface Written {
  readonly object: KubeObject;
  /** As the owner mark says: kubeferry created the object, or took it from the tool that did. */
  readonly created: boolean;
  /** JSON pointers of the fields that were sent back with the values that their controller had set. */
  readonly leftToControllers: readonly string[];
}

/** Rule 9: of the fields in which the manifest and the object differ, those that an autoscaler or an injector sets. */
export async function findControlledFields(pass: Pass, manifest: Rendered, live: Present): Promise<string[]> {
  const { object } = live;
  if (!object) return [];
  const differing = disputedPointers(manifest.object, live).filter(
    (pointer) => digestAt(object, pointer) !== digestAt(manifest.object, pointer),
  );
  return pass.controllers.controlledAmong(object, differing);
}

/** Sends a merge patch, if there is one, and gives the object as it is afterwards. */
export async function patchObject(
  pass: Pass,
  at: Location,
  live: Present,
  patch: MetadataPatch | Record<string, unknown> | undefined,
): Promise<Present> {
  if (!patch) return live;
  return predictPatch(pass, live) ?? present(await pass.tenantClient.mergePatch(at, { ...patch }, live.metadata));
}

async function applyAndCleanUp(pass: Pass, at: Location, body: KubeObject, live: Present): Promise<KubeObject> {
  const applied = await pass.tenantClient.apply(at, body, live.metadata);
  return (await patchObject(pass, at, present(applied), cleanupManagersPatch(applied, body))).object ?? applied;
}

/** Applies `body` to an object that exists. */
export async function applyOver(
  pass: Pass,
  request: WriteRequest,
  body: KubeObject,
  live: Present,
): Promise<KubeObject> {
  const { at } = request;
  try {
    return await applyAndCleanUp(pass, at, body, live);
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    const version = removedVersionIn(error);
    if (!version && !isValidationError(error)) throw error;
    const refused = { at, body, error, live: await readObserved(pass, at, live) };
    return version
      ? afterRemovedVersion(pass, request, refused, version)
      : afterValidationError(pass, request, refused);
  }
}

async function afterRemovedVersion(
  pass: Pass,
  request: WriteRequest,
  refused: RefusedApply,
  version: string,
): Promise<KubeObject> {
  const { at, body, live, error } = refused;
  if (pass.dryRun) {
    return previewApply(pass, refused).catch((refusal: unknown) => {
      if (!isValidationError(refusal)) throw refusal;
      return afterValidationError(pass, request, { ...refused, error: refusal });
    });
  }
  const patched = await patchObject(pass, at, present(live), await mendRemovedVersion(pass, live, version));
  if (patched.metadata.resourceVersion === live.metadata.resourceVersion) throw error;
  return applyOver(pass, request, body, patched);
}

/** A field that we do not name is in the way, or the manifest is invalid, or else the change needs a recreate. */
async function afterValidationError(
  pass: Pass,
  { manifest }: WriteRequest,
  refused: RefusedApply,
): Promise<KubeObject> {
  const { at, body, live, error } = refused;
  if (dropsStoredVersion(error)) throw failure('Invalid', `${serverCause(error)}; ${MIGRATE_STORAGE}`);
  const mend = await mendClashes(pass, refused);
  if (mend)
    return (
      predictApply(pass, mend.result) ??
      applyAndCleanUp(pass, at, body, await patchObject(pass, at, present(live), mend.patch))
    );
  const preflight = await preflightRecreate(pass, at, body, live);
  if (preflight.is === 'invalid') throw failure('Invalid', preflight.cause);
  if (preflight.is !== 'passed')
    throw failure(
      'Immutable',
      `${serverCause(error)}; it is kept, as a replacement would be refused: ${preflight.cause}`,
    );
  return recreate(pass, manifest, error, preflight);
}

export async function create(pass: Pass, { manifest, at }: WriteRequest): Promise<Written> {
  const body = await resolveBody(pass, at, applyBody(manifest, { ...pass.key, created: true }));
  return { object: await pass.tenantClient.apply(at, body, undefined), created: true, leftToControllers: [] };
}

export async function update(pass: Pass, request: WriteRequest, live: Present, created: boolean): Promise<Written> {
  const { manifest, at } = request;
  const leftToControllers = await findControlledFields(pass, manifest, live);
  const body = await resolveBody(
    pass,
    at,
    applyBody(manifest, { ...pass.key, created }, live.object, leftToControllers),
  );
  // A deployment tool that has come to share a field would keep the field alive if this apply drops it.
  const cleaned = await patchObject(pass, at, live, cleanupManagersPatch({ ...body, metadata: live.metadata }, body));
  return { object: await applyOver(pass, request, body, cleaned), created, leftToControllers };
}

/** Deletes the object of a manifest that is marked `absent`, or withdraws that of a blocked one. Gives what remains. */
export async function remove(
  pass: Pass,
  { manifest, at }: WriteRequest,
  live: Present,
  action: 'pruned' | 'withdrawn',
): Promise<Observed> {
  const object = await readObserved(pass, at, live);
  const propagation = action === 'withdrawn' ? 'Orphan' : undefined;
  const blocker = await checkDeletable(pass, object, manifest.policy.allowDataLoss, propagation);
  if (blocker) throw failure(blocker.reason, `it is not deleted, as ${blocker.message}`);
  const patch = action === 'withdrawn' ? BEFORE_WITHDRAWAL[groupKind(object)] : undefined;
  const prepared = (await patchObject(pass, at, present(object), patch)).object ?? object;
  // An older CRD drops the field without an error.
  if (prepared !== object && valueAt(prepared, '/spec/pruneObjectBehavior') !== 'None')
    throw failure('Invalid', 'it is not deleted, as spec.pruneObjectBehavior could not be set to None');
  const remains = await deleteObject(pass, at, prepared, propagation);
  pass.changes.set(manifest.key, { action, ref: manifest.ref, before: pass.dryRun ? object : undefined });
  return remains;
}
