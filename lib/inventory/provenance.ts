import type { DeliverySpec } from '../api/types.ts';
import { digestOf } from '../base/json.ts';
import type { Provenance } from './inventory.ts';

export function provenanceOf(
  { history, revision, digest, latest, force, rotation }: DeliverySpec,
  loaded?: Pick<Provenance, 'digest'>,
): Provenance {
  return {
    history,
    revision,
    digest,
    latest,
    force,
    rotation: rotation && { at: rotation.at, digest: loaded?.digest },
  };
}

/** The target has had a revision or a rotation that this hub does not know of, as after a restore of the hub from an old backup. */
export function isAhead(target: Provenance, hub: Provenance): boolean {
  const contentOf = ({ digest, rotation }: Provenance): string => rotation?.digest ?? digest;
  if (contentOf(target) === contentOf(hub) || (hub.force ?? '') > (target.force ?? '')) return false;
  if (target.digest === hub.digest) {
    const isOtherRevision = target.history === hub.history && target.revision !== hub.revision;
    return !isOtherRevision && (target.rotation?.at ?? '') > (hub.rotation?.at ?? '');
  }
  return target.history !== hub.history || target.latest > hub.latest || target.revision === hub.revision;
}

/** Changes with the revision's content and with each `sync`. */
export function requestIdOf({ digest }: Provenance, sync: string | undefined): string {
  return digestOf([digest, sync]).slice(0, 12);
}

export function isSameRevision(a: Provenance, b: Provenance): boolean {
  return (
    a.history === b.history && a.revision === b.revision && a.digest === b.digest && a.rotation?.at === b.rotation?.at
  );
}
