// After an update, makes the object what a create of the same manifest would give, or finds the fields where it cannot be.

import { toJson } from '../../base/json.ts';
import { ApiError } from '../../kube/errors.ts';
import { type FieldPath, fieldAt, nameOfPath, withFieldAt, withoutPath } from '../../kube/field-paths.ts';
import { FIELD_MANAGER, isOurApply } from '../../kube/managed-fields.ts';
import type { KubeObject, Metadata } from '../../kube/objects.ts';
import type { Location } from '../../kube/paths.ts';
import type { Rendered } from '../../render/render.ts';
import type { Pass } from '../pass/pass.ts';
import { predictStored } from '../pass/predictions.ts';
import { classifyError } from '../plan/errors.ts';
import { emptiedFields, fixedAtCreation, isStoredAs, overriddenFields, retainedFields } from '../plan/history.ts';
import { mergePatchBetween } from '../plan/merge.ts';
import { keepsOldDefaults, suspectDefaults } from './old-defaults.ts';
import { previewCreate } from './preflight.ts';

export interface Updated {
  readonly manifest: Rendered;
  readonly at: Location;
  readonly body: KubeObject;
  /** The metadata that the apply met. */
  readonly before: Metadata;
  readonly applied: KubeObject;
}

export interface Compared {
  readonly object: KubeObject;
  /** The fields in which `object` still differs from a fresh create. */
  readonly unreached: readonly FieldPath[];
}

/** Writes `wanted` over `applied`, and leaves the fields that change without a manager, as a create leaves defaults. */
async function overwrite(pass: Pass, { manifest, at, applied }: Updated, wanted: KubeObject): Promise<KubeObject> {
  const { metadata } = applied;
  const stored = { ...(predictStored(pass, manifest.key) ?? applied) };
  stored.metadata = { ...stored.metadata, managedFields: metadata.managedFields };
  try {
    const written = await pass.tenantClient.mergePatch(at, mergePatchBetween(stored, wanted), metadata);
    if (pass.dryRun) return { ...written, metadata };
    const entries = written.metadata.managedFields ?? [];
    const managedFields = entries.filter((entry) => entry.manager !== FIELD_MANAGER || isOurApply(entry));
    if (managedFields.length === entries.length) return written;
    return await pass.tenantClient.mergePatch(at, { metadata: { managedFields } }, written.metadata);
  } catch (error) {
    if (error instanceof ApiError && classifyError(error).state === 'Failed') return applied;
    throw error;
  }
}

/** Rule 5. Costs no request unless the answer to the apply has a value that the manifest does not account for. */
export async function matchFreshCreate(pass: Pass, updated: Updated): Promise<Compared> {
  const { manifest, at, body, before, applied } = updated;
  const entry = pass.inventory.entries.get(manifest.key);
  const { unreached: earlier = [], rewritten = [] } = entry ?? {};
  const stale = keepsOldDefaults(pass, manifest, entry) ? [] : suspectDefaults(manifest, applied, body);
  const retained = [...retainedFields(applied, body, before, earlier), ...emptiedFields(applied, body, before)];
  const overridden = overriddenFields(applied, body).filter((path) => !rewritten.includes(nameOfPath(path)));
  const hasSuspects = stale.length + retained.length + overridden.length > 0;
  const fresh = hasSuspects ? await previewCreate(pass.tenantClient, at, body, applied) : undefined;
  const fixed = fixedAtCreation(applied, body);
  if (!fresh) return { object: applied, unreached: fixed };

  const differing = (object: KubeObject, paths: readonly FieldPath[]): FieldPath[] =>
    paths.filter((path) => toJson(fieldAt(object, path)) !== toJson(fieldAt(fresh, path)));
  const [toDrop, toSet] = [differing(applied, stale), differing(applied, retained)];
  const wanted = toSet.reduce(
    (object, path) => withFieldAt(object, path, fieldAt(fresh, path)),
    toDrop.reduce(withoutPath, applied),
  );
  const object = wanted === applied ? applied : await overwrite(pass, updated, wanted);
  // Where a webhook changes a create too, it may write another value each time, and a difference proves nothing.
  const lost = overridden.filter((path) => isStoredAs(fieldAt(fresh, path), fieldAt(body, path)));
  const unreached = [...fixed, ...differing(object, [...toSet, ...lost])];
  return { object, unreached: [...new Map(unreached.map((path) => [nameOfPath(path), path])).values()] };
}
