import { addedFields } from '../../inventory/added-fields.ts';
import { ApiError } from '../../kube/errors.ts';
import { groupKind, type KubeObject } from '../../kube/objects.ts';
import { type Present, present } from '../../kube/observe.ts';
import type { Location } from '../../kube/paths.ts';
import type { Pass } from '../pass/pass.ts';
import { findConflicts, mergeManagersPatch, replacesTool, withMetadataPatch } from '../plan/adoption.ts';
import { applyBody } from '../plan/body.ts';
import { failure, isValidationError, removedVersionIn, serverCause } from '../plan/errors.ts';
import { removableAmong } from '../plan/hand-edits.ts';
import { removedFields } from '../plan/history.ts';
import { claimFields } from './claim.ts';
import { previewApply } from './mend.ts';
import { preflightRecreate } from './preflight.ts';
import { readObserved } from './read-live.ts';
import { resolveBody } from './resolve-body.ts';
import { applyAsFresh, applyOver, findControlledFields, ignoredIn, type WriteRequest, type Written } from './write.ts';

const TAKE_OVER = 'to overwrite, push with --take-over or annotate it kubeferry.dev/take-over: Always';
const CONFLICTS_SHOWN = 3;

/** Rule 8: takes over an object that exists and is no other Bundle's. */
export async function adopt(pass: Pass, request: WriteRequest, live: Present): Promise<Written> {
  const { manifest, at } = request;
  const object = await readObserved(pass, at, live);
  const isForced = manifest.policy.takeOver === 'Always';
  // A take-over makes the old tool's `replicas` ours, and an apply without them would scale an autoscaled workload to one.
  const absorbed = withMetadataPatch(object, isForced ? mergeManagersPatch(object, manifest.object, true) : undefined);
  const leftToControllers = await findControlledFields(pass, manifest, present(absorbed));
  const bodyFor = (created: boolean): Promise<KubeObject> =>
    resolveBody(pass, at, applyBody(manifest, { ...pass.key, created }, object, leftToControllers));
  const asAdopted = await bodyFor(false);
  const created = await countsAsCreated(pass, at, asAdopted, object);
  const body = created ? await bodyFor(true) : asAdopted;
  const result = await dryRunApply(pass, at, body, object);
  if (!isForced) refuseConflicts(object, result);
  // To absorb the other fields for a manifest that only patches the object would strip the object.
  if (!isForced || !(created || (await isEnoughToCreate(pass, at, body, object)))) {
    const applied = await applyOver(pass, request, body, present(object), mergeManagersPatch(object, body, false));
    return { object: applied, created, leftToControllers, records: { spared: {}, isWhole: undefined } };
  }
  const absorbing = mergeManagersPatch(object, body, true);
  const added = addedFields(withMetadataPatch(object, absorbing), ignoredIn(manifest, object), body);
  const { patch } = await claimFields(pass, { at, body, live: object }, absorbing, removableAmong(added, object));
  const compared = await applyAsFresh(pass, request, body, present(object), patch);
  const removed = removedFields(withMetadataPatch(object, patch), body, compared.object);
  return { ...compared, created, leftToControllers, removed, records: { spared: undefined, isWhole: true } };
}

async function isEnoughToCreate(pass: Pass, at: Location, body: KubeObject, live: KubeObject): Promise<boolean> {
  // An empty spec is enough for some kinds, but a manifest with none at all means to leave the live one alone.
  if (body.spec === undefined) return live.spec === undefined || groupKind(live) === 'Namespace';
  return (await preflightRecreate(pass, at, body, live)).is !== 'invalid';
}

/**
 * Whether the object may later be pruned as if kubeferry had created it. The manifest must replace the one of the tool
 * that made the object, and be enough to create the object again.
 */
async function countsAsCreated(pass: Pass, at: Location, body: KubeObject, live: KubeObject): Promise<boolean> {
  return replacesTool(live, body) && isEnoughToCreate(pass, at, body, live);
}

/** The object as the apply would leave it, or the validation error if the live values keep a valid manifest out. */
async function dryRunApply(
  pass: Pass,
  at: Location,
  body: KubeObject,
  live: KubeObject,
): Promise<KubeObject | ApiError> {
  try {
    return await pass.tenantClient.apply(at, body, live.metadata, { dryRun: true }).catch((error: unknown) => {
      if (error instanceof ApiError && removedVersionIn(error)) return previewApply(pass, { at, body, live });
      throw error;
    });
  } catch (error) {
    if (!isValidationError(error)) throw error;
    const preflight = await preflightRecreate(pass, at, body, live);
    if (preflight.is === 'invalid') throw failure('Invalid', preflight.cause);
    return error;
  }
}

function refuseConflicts(live: KubeObject, result: KubeObject | ApiError): void {
  if (result instanceof ApiError)
    throw failure(
      'Conflict',
      `it exists already, with values that keep the manifest's out (${serverCause(result)}); ${TAKE_OVER}`,
    );
  const conflicts = [...new Set(findConflicts(live, result))];
  if (conflicts.length === 0) return;
  const shown = conflicts.slice(0, CONFLICTS_SHOWN).join(', ');
  const more = conflicts.length > CONFLICTS_SHOWN ? ` and ${conflicts.length - CONFLICTS_SHOWN} more` : '';
  throw failure('Conflict', `it exists already, with other values at ${shown}${more}; ${TAKE_OVER}`);
}
