// Finds out, by dry runs alone, how an apply that was refused can be made to pass with no delete.
import { isBuiltInGroup } from '../../kube/built-in.ts';
import { ApiError } from '../../kube/errors.ts';
import { type FieldPath, withoutPath } from '../../kube/field-paths.ts';
import { groupOf, type KubeObject } from '../../kube/objects.ts';
import type { Location } from '../../kube/paths.ts';
import type { Target } from '../pass/target.ts';
import type { MetadataPatch } from '../plan/adoption.ts';
import { claimPatch, currentVersionPatch, describePath, findClashes, holdsScale } from '../plan/clashes.ts';
import { classifyError, failure, isValidationError, saysImmutable, serverCause } from '../plan/errors.ts';
import { mergeApply, mergePatchBetween } from '../plan/merge.ts';
import { tryCreate } from './preflight.ts';

export interface Mend {
  /** Changes only managedFields. The apply that follows then makes the whole change in one write. */
  readonly patch: MetadataPatch;
  /** The object as that apply will leave it. */
  readonly result: KubeObject;
}

export interface PlannedApply {
  readonly at: Location;
  readonly body: KubeObject;
  readonly live: KubeObject;
}

/** An apply that the API server has refused. */
export interface RefusedApply extends PlannedApply {
  readonly error: ApiError;
}

/** Tries `object` in place of the live one. A patch needs no right that the apply does not. */
export function tryUpdate(
  { tenantClient }: Target,
  { at, live }: PlannedApply,
  object: KubeObject,
): Promise<KubeObject> {
  return tenantClient.mergePatch(at, mergePatchBetween(live, object), live.metadata, { dryRun: true });
}

/** Whether the object would be accepted as a new one. If so nothing in it clashes, and the change itself was refused. */
async function isValidAlone(
  { tenantClient }: Target,
  at: Location,
  { status, ...object }: KubeObject,
): Promise<boolean> {
  const { name, namespace, labels, annotations } = object.metadata;
  return !(await tryCreate(tenantClient, at, { ...object, metadata: { name, namespace, labels, annotations } }));
}

/**
 * Rule 4: the mend for a validation error that another writer's field, or a defaulted one, causes beside ours.
 * Undefined if removing such fields does not help.
 */
export async function mendClashes(target: Target, refused: RefusedApply): Promise<Mend | undefined> {
  const { at, body, live, error } = refused;
  const { object, unnamed, replaced } = mergeApply(live, body);
  if (saysImmutable(error) || unnamed.length + replaced.length === 0) return undefined;
  let result: KubeObject | undefined;
  let otherRefusal: ApiError | undefined;
  const accepts = async (removed: readonly FieldPath[]): Promise<boolean> => {
    try {
      result = await tryUpdate(target, refused, removed.reduce(withoutPath, object));
      return true;
    } catch (refusal) {
      if (!(refusal instanceof ApiError) || classifyError(refusal).state === 'Pending') throw refusal;
      if (!isValidationError(refusal)) otherRefusal ??= refusal;
      return false;
    }
  };
  const search = async (): Promise<readonly FieldPath[] | undefined> => {
    if (await accepts([])) return [];
    if (await isValidAlone(target, at, object)) return undefined;
    const triesSingly = !isBuiltInGroup(groupOf(body.apiVersion));
    return findClashes({ live, unnamed, causes: error.details.causes ?? [], triesSingly }, accepts);
  };
  const clashes = await search();
  // Admission refuses an update that may be valid, and a recreate must not be the way around admission.
  if (!clashes && otherRefusal) throw otherRefusal;
  if (!clashes || !result) return undefined;
  const scale = clashes.find((path) => holdsScale(live, path));
  if (scale) {
    const remedy = `it does not fit the live ${describePath(scale)}: scale the object first, or set that field in the manifest`;
    throw failure('Conflict', `${serverCause(error)}; ${remedy}`);
  }
  return { patch: claimPatch(live, [...replaced, ...clashes]), result };
}

/** The object as an apply would leave it, for an object on which no apply can be tried. */
export function previewApply(target: Target, planned: PlannedApply): Promise<KubeObject> {
  return tryUpdate(target, planned, mergeApply(planned.live, planned.body).object);
}

/** The patch for an object whose managedFields name `version`, which its CRD no longer has. No apply can read those. */
export async function mendRemovedVersion(target: Target, live: KubeObject, version: string): Promise<MetadataPatch> {
  // The server names one version, but ignores a patch that leaves another such entry in place.
  target.discovery.invalidate();
  const mapper = await target.discovery.mapperFor([]);
  const isGone = (apiVersion: string): boolean =>
    apiVersion === version || !mapper.findExact({ apiVersion, kind: live.kind });
  return currentVersionPatch(live, isGone);
}
