import { currentCondition } from '../api/conditions.ts';
import type { Bundle, Delivery, RolloutStatus, RotationStatus } from '../api/types.ts';

type RotatedRevision = NonNullable<RotationStatus['revisions']>[number];

/** Whether the Delivery has yet to be given the last values of its revision's secret inputs. */
export function awaitsRotation({ spec }: Delivery, rotation: RotationStatus | undefined): boolean {
  const at = rotation?.revisions?.find(({ revision }) => revision === spec.revision)?.at;
  return at !== undefined && at > (spec.rotation?.at ?? '');
}

/** Whether the Delivery has yet to report what its rotation awaits. */
export function isRotationUnsettled({ spec, status }: Delivery): boolean {
  return spec.rotation?.awaits !== undefined && status?.settledRotation !== spec.rotation.at;
}

/** The time of the last rotation of any revision in use. */
export function lastRotatedAt(rotation: RotationStatus | undefined): string | undefined {
  return rotation?.revisions
    ?.flatMap(({ at }) => at ?? [])
    .sort()
    .at(-1);
}

/**
 * Why new values do not render, if that is an error of the Bundle. For a revision that the rollout is replacing it is
 * one only once the rollout waits for a person, since a release may well rename a key along with its templates.
 */
export function rotationError(
  rotation: RotationStatus | undefined,
  target: number | undefined,
  rollout: RolloutStatus | undefined,
): string | undefined {
  const isReplacing = rollout?.waitsFor === 'Clusters' || rollout?.waitsFor === 'Soak';
  const isError = ({ revision, refused }: RotatedRevision): boolean =>
    refused === 'Render' && (revision === target || !isReplacing);
  return rotation?.revisions?.findLast(isError)?.message;
}

/** Why the revision that is being delivered cannot have the present values, if only a new revision can. */
export function needsRevision(rotation: RotationStatus | undefined, target: number | undefined): string | undefined {
  return rotation?.revisions?.find(({ revision, refused }) => revision === target && refused === 'Revision')?.message;
}

/** Whether the Bundle's SourceError is about its sources, and not about new values for a revision that it has. */
export function hasBrokenSources(bundle: Bundle): boolean {
  const applied = currentCondition(bundle, 'Applied');
  const isAboutValues = ({ message }: RotatedRevision): boolean =>
    message?.slice(0, 100) === applied?.message.slice(0, 100);
  return applied?.reason === 'SourceError' && !bundle.status?.rotation?.revisions?.some(isAboutValues);
}
