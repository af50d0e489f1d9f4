import { truncateMessage } from '../api/conditions.ts';
import { type Cause, hasTrait } from '../api/reasons.ts';
import { once } from '../base/once.ts';
import { type ObjectRef, shownRef } from '../kube/objects.ts';
import type { Masked } from '../redact/redact.ts';
import type { Findings, MaskedFinding } from '../status/delivery.ts';
import { ACTIONS } from '../telemetry/actions.ts';
import { type ChangeSet, sortedChanges } from './change-set.ts';
import { maskerFor } from './masking.ts';

const LONGEST_FINDING = 600;

/** All that a pass has to say about single objects, in the order of the manifests, and masked. */
export function toFindings(changeSet: ChangeSet): Findings {
  const { key, dryRun, rendering, unapplied, unhealthy, leftovers } = changeSet;
  const masker = maskerFor(changeSet);
  const finding = (ref: ObjectRef, { reason, message }: Cause): MaskedFinding => {
    // Masking scans every secret input, and of thousands of findings only the first few are ever read.
    const masked = once(() =>
      truncateMessage(masker.mask(ref, truncateMessage(message, 8 * LONGEST_FINDING)), LONGEST_FINDING),
    );
    return {
      cluster: key.cluster,
      ...shownRef(ref),
      reason,
      get message(): Masked {
        return masked();
      },
    };
  };
  // A prune that is refused or unfinished leaves the cluster other than the revision says.
  const unpruned = leftovers.flatMap(({ ref, notPruned }) =>
    notPruned && (notPruned.state === 'Failed' || hasTrait(notPruned.reason, 'transient'))
      ? { ...notPruned, ref, message: `it could not be pruned yet: ${notPruned.message}` }
      : [],
  );
  const open = [...rendering.manifests.flatMap((manifest) => unapplied.get(manifest.key) ?? []), ...unpruned];
  return {
    objects: rendering.manifests.length,
    failures: open.filter(({ state }) => state === 'Failed').map((cause) => finding(cause.ref, cause)),
    pending: open.filter(({ state }) => state === 'Pending').map((cause) => finding(cause.ref, cause)),
    unhealthy: rendering.manifests.flatMap((manifest) => {
      const health = unhealthy.get(manifest.key);
      if (!health || health.state === 'Healthy') return [];
      return finding(manifest.ref, {
        reason: health.state === 'Failed' ? 'Degraded' : health.state,
        message: health.message,
      });
    }),
    leftovers: leftovers.map((leftover) => finding(leftover.ref, leftover)),
    differences: (dryRun ? sortedChanges(changeSet) : []).map(([, { ref, action, note }]) => {
      const { reason, wouldBe } = ACTIONS[action];
      return finding(ref, { reason, message: `it would be ${wouldBe}${note ? ` (${note})` : ''}` });
    }),
  };
}
