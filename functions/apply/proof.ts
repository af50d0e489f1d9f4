// What a Delivery and the rollout tell each other besides the revision.
import type { Delivery, DeliveryStatus, ExcusedObject } from '../../lib/api/types.ts';
import { keyOf } from '../../lib/kube/objects.ts';
import type { Snapshot } from '../../lib/revisions/snapshot.ts';
import type { Conditions } from '../../lib/status/conditions.ts';
import { wasProven } from '../../lib/status/readiness.ts';

/** A promotion names objects as status does, with no API group, so the revision's manifests supply that. */
export function excusedKeys(
  excused: readonly ExcusedObject[] | undefined,
  snapshot: Snapshot | undefined,
): Set<string> | undefined {
  if (!excused || !snapshot) return undefined;
  const byKind = Map.groupBy(snapshot.manifests, ({ object }) => object.kind);
  const versionsOf = (kind: string): string[] => [...new Set(byKind.get(kind)?.map(({ object }) => object.apiVersion))];
  return new Set(excused.flatMap((ref) => versionsOf(ref.kind).map((apiVersion) => keyOf({ ...ref, apiVersion }))));
}

/** A suspension changes neither field, so that it can neither release a halted revision nor halt a proven one. */
export function proofStatus(
  delivery: Delivery,
  { Applied }: Conditions,
  proven: boolean | undefined,
  now: number,
): Pick<DeliveryStatus, 'provenRevision' | 'unprovenSince'> {
  const { spec, status } = delivery;
  const isProven = Applied.reason === 'Suspended' ? wasProven(delivery) : proven;
  if (isProven) return { provenRevision: spec.revision };
  // A status that 0.1.0 wrote has only `unreadySince`.
  const since = status?.provenRevision ? undefined : (status?.unprovenSince ?? status?.unreadySince);
  return { unprovenSince: since ?? new Date(now).toISOString() };
}

/** Once met, `rotation.awaits` stays met, so that a later illness of the cluster is not blamed on the rotation. */
export function settledRotation(
  { spec, status }: Delivery,
  { Applied }: Conditions,
  proven: boolean | undefined,
): string | undefined {
  const isMet = {
    Proven: proven,
    Applied: proven || Applied.status === 'True',
    Pass: Applied.reason !== 'Suspended' && Applied.reason !== 'ClusterUnreachable',
  };
  const { at, awaits } = spec.rotation ?? {};
  return awaits && (isMet[awaits] || status?.settledRotation === at) ? at : undefined;
}
