import { ApiError } from '../../kube/errors.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { type Present, present } from '../../kube/observe.ts';
import type { Location } from '../../kube/paths.ts';
import type { Pass } from '../pass/pass.ts';
import { findConflicts, mergeManagersPatch, replacesTool } from '../plan/adoption.ts';
import { applyBody } from '../plan/body.ts';
import { failure, isValidationError, removedVersionIn, serverCause } from '../plan/errors.ts';
import { previewApply } from './mend.ts';
import { preflightRecreate } from './preflight.ts';
import { readObserved } from './read-live.ts';
import { resolveBody } from './resolve-body.ts';
import { applyOver, findControlledFields, patchObject, type WriteRequest, type Written } from './write.ts';

const TAKE_OVER = 'to overwrite, push with --take-over or annotate it kubeferry.dev/take-over: Always';
const CONFLICTS_SHOWN = 3;

/** Rule 8: takes over an object that exists and is no other Bundle's. */
export async function adopt(pass: Pass, request: WriteRequest, live: Present): Promise<Written> {
  const { manifest, at } = request;
  const object = await readObserved(pass, at, live);
  const leftToControllers = await findControlledFields(pass, manifest, present(object));
  const bodyFor = (created: boolean): Promise<KubeObject> =>
    resolveBody(pass, at, applyBody(manifest, { ...pass.key, created }, object, leftToControllers));
  const asAdopted = await bodyFor(false);
  const created = await countsAsCreated(pass, at, asAdopted, object);
  const body = created ? await bodyFor(true) : asAdopted;
  const isForced = manifest.policy.takeOver === 'Always';
  const result = await dryRunApply(pass, at, body, object);
  if (!isForced) refuseConflicts(object, result);
  const prepared = await patchObject(pass, at, present(object), mergeManagersPatch(object, body, isForced));
  return { object: await applyOver(pass, request, body, prepared), created, leftToControllers };
}

/**
 * Whether the object may later be pruned as if kubeferry had created it. The manifest must replace the one of the tool
 * that made the object, and be enough to create the object again.
 */
async function countsAsCreated(pass: Pass, at: Location, body: KubeObject, live: KubeObject): Promise<boolean> {
  if (!replacesTool(live, body)) return false;
  return body.spec === undefined || (await preflightRecreate(pass, at, body, live)).is !== 'invalid';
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
      if (error instanceof ApiError && removedVersionIn(error)) return previewApply(pass, { at, body, live, error });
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
