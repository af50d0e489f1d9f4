// An apply removes only fields that are ours alone. To remove another, a patch of managedFields first makes it so.
import type { AddedField } from '../../inventory/added-fields.ts';
import { ApiError } from '../../kube/errors.ts';
import { type FieldPath, fieldAt, withoutPath } from '../../kube/field-paths.ts';
import { isOurApply } from '../../kube/managed-fields.ts';
import type { KubeObject } from '../../kube/objects.ts';
import type { Target } from '../pass/target.ts';
import { type MetadataPatch, withMetadataPatch } from '../plan/adoption.ts';
import { claimPatch } from '../plan/clashes.ts';
import { classifyError, isValidationError } from '../plan/errors.ts';
import { accountAliases, droppedFields } from '../plan/history.ts';
import { type PlannedApply, previewApply, tryUpdate } from './mend.ts';

export interface Claim {
  /** To be sent before the apply. */
  readonly patch: MetadataPatch | undefined;
  /** The names of the added fields that the apply will then remove. */
  readonly removed: readonly string[];
}

function withClaims(live: KubeObject, patch: MetadataPatch | undefined, paths: readonly FieldPath[]) {
  if (paths.length === 0) return patch;
  return { metadata: { ...patch?.metadata, ...claimPatch(withMetadataPatch(live, patch), paths).metadata } };
}

/**
 * Extends `patch` so that the apply removes the `unwanted` fields. Those whose removal a dry run refuses are left out, so
 * that a hand edit neither keeps the manifest out nor leads to a recreate.
 */
export async function claimFields(
  target: Target,
  { at, body, live }: PlannedApply,
  patch: MetadataPatch | undefined,
  unwanted: readonly AddedField[],
): Promise<Claim> {
  const claimOf = (fields: readonly AddedField[]): Claim => {
    const claimed = withClaims(
      live,
      patch,
      fields.map(({ path }) => path),
    );
    return {
      patch: withClaims(live, claimed, accountAliases(withMetadataPatch(live, claimed), body)),
      removed: fields.map(({ name }) => name),
    };
  };
  const canRemove = async (fields: readonly AddedField[]): Promise<boolean> => {
    try {
      await previewApply(target, { at, body, live: withMetadataPatch(live, claimOf(fields).patch) });
      return true;
    } catch (error) {
      if (error instanceof ApiError && classifyError(error).state === 'Failed') return false;
      throw error;
    }
  };
  if (unwanted.length === 0 || (await canRemove(unwanted))) return claimOf(unwanted);
  const removable: AddedField[] = [];
  for (const field of unwanted.length > 1 ? unwanted : []) {
    if (await canRemove([...removable, field])) removable.push(field);
  }
  return claimOf(removable);
}

/**
 * The object as the apply would leave it if the managedFields of `live` were stored, which in a dry run they are not.
 * The server tries the apply as it can, and then the removal of what the apply would also drop.
 */
export async function previewAfterClaim(target: Target, planned: PlannedApply): Promise<KubeObject> {
  const { at, body, live } = planned;
  const applied = await target.tenantClient.apply(at, body, live.metadata, { dryRun: true }).catch((error: unknown) => {
    if (!isValidationError(error)) throw error;
  });
  if (!applied) return previewApply(target, planned);
  const dropped = droppedFields(live.metadata, body).filter((path) => fieldAt(applied, path) !== undefined);
  const rest = dropped.reduce(withoutPath, applied);
  const result =
    dropped.length > 0
      ? await tryUpdate(target, planned, {
          ...rest,
          metadata: { ...rest.metadata, managedFields: live.metadata.managedFields },
        })
      : applied;
  const managedFields = [
    ...(applied.metadata.managedFields ?? []).filter(isOurApply),
    ...(live.metadata.managedFields ?? []).filter((entry) => !isOurApply(entry)),
  ];
  return { ...result, metadata: { ...result.metadata, managedFields } };
}
