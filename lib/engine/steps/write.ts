// The requests that create, update and delete the object of one manifest.
import { valueAt } from '../../base/pointers.ts';
import { type AddedField, addedFields, hasHandEdits } from '../../inventory/added-fields.ts';
import { ignoredPointers } from '../../inventory/ignored-fields.ts';
import type { Entry } from '../../inventory/inventory.ts';
import { digestAt, disputedPointers } from '../../inventory/shared-fields.ts';
import { ApiError } from '../../kube/errors.ts';
import { type FieldPath, nameOfPath } from '../../kube/field-paths.ts';
import { groupKind, type KubeObject } from '../../kube/objects.ts';
import { type Observed, type Present, present } from '../../kube/observe.ts';
import type { Location } from '../../kube/paths.ts';
import type { Rendered } from '../../render/render.ts';
import type { Pass } from '../pass/pass.ts';
import { predictApply, predictPatch } from '../pass/predictions.ts';
import { cleanupManagersPatch, type MetadataPatch, withMetadataPatch } from '../plan/adoption.ts';
import { applyBody } from '../plan/body.ts';
import { dropsStoredVersion, failure, isValidationError, removedVersionIn, serverCause } from '../plan/errors.ts';
import { sparedIn, unwantedAmong } from '../plan/hand-edits.ts';
import { dropsClusterIp, fixedAtCreation, rewrittenFields } from '../plan/history.ts';
import { claimFields, previewAfterClaim } from './claim.ts';
import { checkDeletable, deleteObject } from './deletion.ts';
import { type Compared, matchFreshCreate } from './fresh-create.ts';
import { mendClashes, mendRemovedVersion, type PlannedApply, previewApply, type RefusedApply } from './mend.ts';
import { keepsOldDefaults } from './old-defaults.ts';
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
  /** The entry from before this pass. */
  readonly entry?: Entry;
}

export interface Written {
  readonly object: KubeObject;
  /** As the owner mark says: kubeferry created the object, or took it from the tool that did. */
  readonly created: boolean;
  /** JSON pointers of the fields that were sent back with the values that their controller had set. */
  readonly leftToControllers: readonly string[];
  /** The names of other writers' fields that the write removed. */
  readonly removed?: readonly string[];
  /** The fields in which the object still differs from a fresh create of its manifest. */
  readonly unreached?: readonly FieldPath[];
  /** What the write changes in the entry, beside what follows from `object`. */
  readonly records?: Pick<Entry, 'spared' | 'isWhole' | 'rewritten' | 'hasOldDefaults'>;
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

/** Sends the patch, if there is one, and gives the object as it is afterwards. */
async function patchMetadata(
  pass: Pass,
  at: Location,
  live: KubeObject,
  patch: MetadataPatch | undefined,
): Promise<KubeObject> {
  if (!patch) return live;
  return predictPatch(pass, live, patch) ?? pass.tenantClient.mergePatch(at, { ...patch }, live.metadata);
}

async function cleanUp(pass: Pass, at: Location, body: KubeObject, applied: KubeObject): Promise<KubeObject> {
  return patchMetadata(pass, at, applied, cleanupManagersPatch(applied, body));
}

/** Applies `body` to an object that exists, after `patch`. */
export async function applyOver(
  pass: Pass,
  request: WriteRequest,
  body: KubeObject,
  found: Present,
  patch?: MetadataPatch,
): Promise<KubeObject> {
  const { at } = request;
  const patched =
    patch && (await patchMetadata(pass, at, found.object ?? { ...body, metadata: found.metadata }, patch));
  const live = patched ? present(patched) : found;
  try {
    const applied =
      patched && pass.dryRun
        ? await previewAfterClaim(pass, { at, body, live: patched })
        : await pass.tenantClient.apply(at, body, live.metadata);
    return await cleanUp(pass, at, body, applied);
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
  const patched = await patchMetadata(pass, at, live, await mendRemovedVersion(pass, live, version));
  if (patched.metadata.resourceVersion === live.metadata.resourceVersion) throw error;
  return applyOver(pass, request, body, present(patched));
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
  if (!mend) return replace(pass, manifest, refused, serverCause(error));
  const { metadata } = await patchMetadata(pass, at, live, mend.patch);
  return cleanUp(
    pass,
    at,
    body,
    predictApply(pass, mend.result) ?? (await pass.tenantClient.apply(at, body, metadata)),
  );
}

/** Recreates an object that no update can change, as `cause` says, or else fails with the reason why it is kept. */
async function replace(
  pass: Pass,
  manifest: Rendered,
  { at, body, live }: PlannedApply,
  cause: string,
): Promise<KubeObject> {
  const preflight = await preflightRecreate(pass, at, body, live);
  if (preflight.is === 'invalid') throw failure('Invalid', preflight.cause);
  if (preflight.is !== 'passed')
    throw failure('Immutable', `${cause}; it is kept, as a replacement would be refused: ${preflight.cause}`);
  return recreate(pass, manifest, cause, preflight);
}

export async function create(pass: Pass, { manifest, at }: WriteRequest): Promise<Written> {
  const body = await resolveBody(pass, at, applyBody(manifest, { ...pass.key, created: true }));
  const object = await pass.tenantClient.apply(at, body, undefined);
  const rewritten = rewrittenFields(object, body);
  return {
    object,
    created: true,
    leftToControllers: [],
    records: { rewritten, spared: undefined, hasOldDefaults: undefined },
  };
}

/** Applies `body` after `patch`, so that the object is what a fresh create would give. */
export async function applyAsFresh(
  pass: Pass,
  request: WriteRequest,
  body: KubeObject,
  live: Present,
  patch: MetadataPatch | undefined,
): Promise<Compared> {
  const { manifest, at } = request;
  const prepared = withMetadataPatch(live.object ?? { ...body, metadata: live.metadata }, patch);
  const [fixed] = live.object ? fixedAtCreation(prepared, body) : [];
  const applied =
    fixed && live.object
      ? await replace(
          pass,
          manifest,
          { at, body, live: live.object },
          `${nameOfPath(fixed)}: it keeps the value that it was created with`,
        )
      : await applyOver(pass, request, body, live, patch);
  if (applied.metadata.uid !== live.metadata.uid) return { object: applied, unreached: [] };
  return matchFreshCreate(pass, { manifest, at, body, before: prepared.metadata, applied });
}

export async function update(pass: Pass, request: WriteRequest, found: Present, created: boolean): Promise<Written> {
  const { manifest, at, entry } = request;
  const needsWhole = hasHandEdits(found.metadata) || dropsClusterIp(found.metadata, manifest.object);
  const live = needsWhole ? present(await readObserved(pass, at, found)) : found;
  const leftToControllers = await findControlledFields(pass, manifest, live);
  const body = await resolveBody(
    pass,
    at,
    applyBody(manifest, { ...pass.key, created }, live.object, leftToControllers),
  );
  const before = live.object ?? { ...body, metadata: live.metadata };
  const facts = { manifest, entry, requestId: pass.requestId };
  const unwantedIn = (object: KubeObject): AddedField[] =>
    unwantedAmong(addedFields(object, ignoredIn(manifest, object), body), object, facts);
  // A deployment tool that has come to share a field would keep the field alive if this apply drops it.
  const cleanup = cleanupManagersPatch(before, body);
  const { patch, removed } = await claimFields(pass, { at, body, live: before }, cleanup, unwantedIn(before));
  const { object, unreached } = await applyAsFresh(pass, request, body, live, patch);
  const stuck = unwantedIn(object).filter(({ name }) => !removed.includes(name));
  return {
    object,
    created,
    leftToControllers,
    removed,
    unreached: [...unreached, ...stuck.map(({ path }) => path)],
    records: {
      spared: sparedIn(facts, live.metadata),
      hasOldDefaults: keepsOldDefaults(pass, manifest, entry) || undefined,
    },
  };
}

/** The pointers of the manifest's `ignore-fields`, as they apply to `live`. */
export function ignoredIn({ policy, object }: Rendered, live: KubeObject): string[] {
  return ignoredPointers(policy.ignoreFields, object, live.metadata);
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
  const prepared = patch
    ? (predictPatch(pass, object) ?? (await pass.tenantClient.mergePatch(at, patch, object.metadata)))
    : object;
  // An older CRD drops the field without an error.
  if (prepared !== object && valueAt(prepared, '/spec/pruneObjectBehavior') !== 'None')
    throw failure('Invalid', 'it is not deleted, as spec.pruneObjectBehavior could not be set to None');
  const remains = await deleteObject(pass, at, prepared, propagation);
  pass.changes.set(manifest.key, { action, ref: manifest.ref, before: pass.dryRun ? object : undefined });
  return remains;
}
