import { valueAt } from '../../base/pointers.ts';
import { digestAt, disputedPointers } from '../../inventory/shared-fields.ts';
import { ApiError } from '../../kube/errors.ts';
import { groupKind, type KubeObject } from '../../kube/objects.ts';
import { type Present, present } from '../../kube/observe.ts';
import type { Location } from '../../kube/paths.ts';
import type { Rendered } from '../../render/render.ts';
import type { Pass } from '../pass/pass.ts';
import { bodyOf } from '../plan/body.ts';
import { failure, isValidationError, serverCause } from '../plan/errors.ts';
import {
  cleanupManagersPatch,
  conflictsOf,
  type MetadataPatch,
  mergeManagersPatch,
  replacesTool,
} from '../plan/field-managers.ts';
import { checkDeletable, deleteObject, readObserved } from './deletion.ts';
import { preflightRecreate } from './preflight.ts';
import { recreate, strategyPatch } from './recreate.ts';

const TAKE_OVER = 'to overwrite, push with --take-over or annotate it kubeferry.dev/take-over: Always';

/** Rule 2: these go only after this patch has stopped their controller from deleting what they made. */
const BEFORE_WITHDRAWAL: Readonly<Record<string, Record<string, unknown>>> = {
  'ConfigurationPolicy.policy.open-cluster-management.io': { spec: { pruneObjectBehavior: 'None' } },
};

export interface Write {
  readonly manifest: Rendered;
  readonly at: Location;
}

export interface Written {
  readonly object: KubeObject;
  readonly created: boolean;
  /** The contested fields that went back as their controller had them. */
  readonly left: readonly string[];
}

async function leftToControllers(pass: Pass, manifest: Rendered, live: Present): Promise<string[]> {
  const { object: whole } = live;
  if (!whole) return [];
  const disputed = disputedPointers(manifest.object, live).filter(
    (pointer) => digestAt(whole, pointer) !== digestAt(manifest.object, pointer),
  );
  return pass.controllers.holding(whole, disputed);
}

async function patched(
  pass: Pass,
  at: Location,
  live: Present,
  patch: MetadataPatch | Record<string, unknown> | undefined,
): Promise<Present> {
  return patch && !pass.dryRun ? present(await pass.tenantClient.mergePatch(at, { ...patch }, live.metadata)) : live;
}

async function applyOver(pass: Pass, at: Location, body: KubeObject, live: Present): Promise<KubeObject> {
  const applied = await pass.tenantClient.apply(at, body, live.metadata, { dryRun: pass.dryRun });
  return (await patched(pass, at, present(applied), cleanupManagersPatch(applied, body))).object ?? applied;
}

/** An apply, which on a refusal is mended or, where the policy allows, becomes a delete and a create. */
async function overwrite(pass: Pass, write: Write, body: KubeObject, live: Present): Promise<KubeObject> {
  try {
    return await applyOver(pass, write.at, body, live);
  } catch (error) {
    if (!isValidationError(error)) throw error;
    const refused = { ...write, body, error, live: await readObserved(pass, write.at, live) };
    const doubt = await preflightRecreate(pass, write.at, body, refused.live);
    if (doubt?.is === 'invalid') throw failure('Invalid', doubt.cause);
    const mend = strategyPatch(refused);
    if (mend) return pass.dryRun ? body : applyOver(pass, write.at, body, await patched(pass, write.at, live, mend));
    if (doubt)
      throw failure(
        'Immutable',
        `${serverCause(error)}; it is kept, as a replacement would be refused: ${doubt.cause}`,
      );
    return recreate(pass, refused);
  }
}

export async function create(pass: Pass, { manifest, at }: Write): Promise<Written> {
  const body = bodyOf(manifest, { ...pass.key, created: true });
  return {
    object: await pass.tenantClient.apply(at, body, undefined, { dryRun: pass.dryRun }),
    created: true,
    left: [],
  };
}

export async function update(pass: Pass, write: Write, live: Present, created: boolean): Promise<Written> {
  const { manifest, at } = write;
  const left = await leftToControllers(pass, manifest, live);
  const body = bodyOf(manifest, { ...pass.key, created }, live.object, [...manifest.policy.ignoreFields, ...left]);
  // A tool that has come to share a field would keep it alive if this apply drops it.
  const tidied = await patched(pass, at, live, cleanupManagersPatch({ ...body, metadata: live.metadata }, body));
  return { object: await overwrite(pass, write, body, tidied), created, left };
}

/** A dry run of an adoption. Gives the refusal if it is one that the object's present values bring about. */
async function rehearse(pass: Pass, at: Location, body: KubeObject, whole: KubeObject): Promise<KubeObject | ApiError> {
  try {
    return await pass.tenantClient.apply(at, body, whole.metadata, { dryRun: true });
  } catch (error) {
    if (!isValidationError(error)) throw error;
    const doubt = await preflightRecreate(pass, at, body, whole);
    if (doubt?.is === 'invalid') throw failure('Invalid', doubt.cause);
    return error;
  }
}

function refuseConflicts(whole: KubeObject, applied: KubeObject | ApiError): void {
  if (applied instanceof ApiError)
    throw failure(
      'Conflict',
      `it exists already, and cannot be changed in place (${serverCause(applied)}); ${TAKE_OVER}`,
    );
  const conflicts = [...new Set(conflictsOf(whole, applied))];
  const more = conflicts.length > 3 ? ` and ${conflicts.length - 3} more` : '';
  if (conflicts.length > 0) {
    throw failure(
      'Conflict',
      `it exists already, with other values at ${conflicts.slice(0, 3).join(', ')}${more}; ${TAKE_OVER}`,
    );
  }
}

/** Never delete what we could not make again: a spec must also be enough to create the object from. */
async function countsAsCreated(pass: Pass, at: Location, body: KubeObject, live: KubeObject): Promise<boolean> {
  return (
    replacesTool(live, body) &&
    (body.spec === undefined || (await preflightRecreate(pass, at, body, live))?.is !== 'invalid')
  );
}

/** Rule 8. */
export async function adopt(pass: Pass, write: Write, live: Present): Promise<Written> {
  const { manifest, at } = write;
  const whole = await readObserved(pass, at, live);
  const left = await leftToControllers(pass, manifest, present(whole));
  const bodyFor = (created: boolean): KubeObject =>
    bodyOf(manifest, { ...pass.key, created }, whole, [...manifest.policy.ignoreFields, ...left]);
  const created = await countsAsCreated(pass, at, bodyFor(false), whole);
  const body = bodyFor(created);
  const absorbs = manifest.policy.takeOver === 'Always';
  const rehearsed = await rehearse(pass, at, body, whole);
  if (!absorbs) refuseConflicts(whole, rehearsed);
  const prepared = await patched(pass, at, present(whole), mergeManagersPatch(whole, absorbs));
  return { object: await overwrite(pass, write, body, prepared), created, left };
}

/** For a manifest marked `absent`, and with `withdraws`, for a blocked one. Gives the object as it was. */
export async function remove(
  pass: Pass,
  { manifest, at }: Write,
  live: Present,
  withdraws: boolean,
): Promise<KubeObject> {
  const whole = await readObserved(pass, at, live);
  const objection = await checkDeletable(pass, whole, manifest.policy.allowDataLoss);
  if (objection) throw failure(objection.reason, `it is not deleted, as ${objection.message}`);
  const care = withdraws ? BEFORE_WITHDRAWAL[groupKind(whole)] : undefined;
  const prepared = (await patched(pass, at, present(whole), care)).object ?? whole;
  if (care && !pass.dryRun && valueAt(prepared, '/spec/pruneObjectBehavior') !== 'None') {
    throw failure('Invalid', 'it is not deleted, as spec.pruneObjectBehavior could not be set to None');
  }
  await deleteObject(pass, at, prepared, withdraws ? 'Orphan' : undefined);
  return whole;
}
