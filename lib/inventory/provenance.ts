import type { DeliverySpec } from '../api/types.ts';
import { digestOf } from '../base/json.ts';
import type { Provenance } from './inventory.ts';

/** `loaded` is the revision with the values that the Delivery names. */
export function provenanceOf(spec: DeliverySpec, loaded?: Pick<Provenance, 'digest'>): Provenance {
  const { history, revision, digest, latest, force, rotation } = spec;
  const content = loaded?.digest === digest ? undefined : loaded?.digest;
  return { history, revision, digest, latest, force, rotatedAt: rotation?.at, content };
}

/** The target has had a revision or a rotation that this hub does not know of, as after a restore from an old backup. */
export function isAhead(target: Provenance, hub: Provenance): boolean {
  const isSameContent = (target.content ?? target.digest) === (hub.content ?? hub.digest);
  if (isSameContent || (hub.force ?? '') > (target.force ?? '')) return false;
  if (target.digest === hub.digest && (hub.rotatedAt ?? '') > (target.rotatedAt ?? '')) return false;
  return target.history !== hub.history || target.latest > hub.latest || target.revision === hub.revision;
}

export function isSameRevision(a: Provenance, b: Provenance): boolean {
  return a.history === b.history && a.revision === b.revision && a.digest === b.digest && a.rotatedAt === b.rotatedAt;
}

/** Whether `now` is the revision of `before`, with other values for its secret inputs. */
export function isRotationOf(before: Provenance, now: Provenance): boolean {
  return before.rotatedAt !== now.rotatedAt && isSameRevision({ ...before, rotatedAt: now.rotatedAt }, now);
}

/** Changes with the revision's content and with each `sync`. */
export function requestIdOf({ digest }: Provenance, sync: string | undefined): string {
  return digestOf([digest, sync]).slice(0, 12);
}
