import { truncateMessage } from '../api/conditions.ts';
import { LIMITS } from '../api/names.ts';
import { type Cause, hasTrait } from '../api/reasons.ts';
import { once } from '../base/once.ts';
import { keyOf, type ObjectRef, shownRef } from '../kube/objects.ts';
import type { Masked } from '../redact/redact.ts';
import type { Findings, MaskedFinding } from '../status/delivery.ts';
import { ACTIONS } from '../telemetry/actions.ts';
import { type ChangeSet, sortedChanges } from './change-set.ts';
import { type Masker, maskerFor } from './masking.ts';
import { describeAdded } from './plan/hand-edits.ts';

const LONGEST_FINDING = 600;

/** All that a pass has to say about single objects, in the order of the manifests, and masked. */
export function toFindings(changeSet: ChangeSet, masker: Masker = maskerFor(changeSet)): Findings {
  const { key, dryRun, rendering, unapplied, unhealthy, remedies, leftovers } = changeSet;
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
  // Until a kind is served its scope is not known, so only a namespace that the manifest names is shown.
  const unscoped = new Set(
    rendering.manifests.flatMap(({ key, mapping, object }) => (mapping || object.metadata.namespace ? [] : key)),
  );
  const withRemedy = (ref: ObjectRef, { reason, message }: Cause): MaskedFinding => {
    const remedy = remedies.get(keyOf(ref));
    return finding(unscoped.has(keyOf(ref)) ? { ...ref, namespace: undefined } : ref, {
      reason,
      message: remedy ? `${truncateMessage(message, LONGEST_FINDING / 2)}; ${remedy}` : message,
    });
  };
  // Stalled quotes the first failure, so those with a way out come first.
  const manifests = rendering.manifests.toSorted((a, b) => Number(remedies.has(b.key)) - Number(remedies.has(a.key)));
  const due = leftovers.flatMap(({ ref, notPruned }) =>
    notPruned && !hasTrait(notPruned.reason, 'needsNoDelete')
      ? { ...notPruned, ref, message: `it could not be pruned yet: ${notPruned.message}` }
      : [],
  );
  // A prune that is refused or cut short counts against Applied too, and not only against Ready.
  const unfinished = due.filter(({ state, reason }) => state === 'Failed' || hasTrait(reason, 'transient'));
  const open = [...manifests.flatMap((manifest) => unapplied.get(manifest.key) ?? []), ...unfinished];
  return {
    objects: manifests.length,
    warnings: rendering.warnings.slice(0, LIMITS.listedInStatus).map(masker.maskAny),
    failures: open.filter(({ state }) => state === 'Failed').map((cause) => withRemedy(cause.ref, cause)),
    pending: open.filter(({ state }) => state === 'Pending').map((cause) => withRemedy(cause.ref, cause)),
    unhealthy: manifests.flatMap((manifest) => {
      const health = unhealthy.get(manifest.key);
      if (!health || health.state === 'Healthy') return [];
      const reason = health.state === 'Failed' ? 'Degraded' : health.state;
      return withRemedy(manifest.ref, {
        reason: remedies.has(manifest.key) ? 'Obstructed' : reason,
        message: health.message,
      });
    }),
    leftovers: leftovers.map((leftover) => finding(leftover.ref, leftover)),
    // The object that the others wait for comes first.
    duePrunes: due
      .toSorted((a, b) => Number(a.reason === 'Postponed') - Number(b.reason === 'Postponed'))
      .map((cause) => finding(cause.ref, cause)),
    additions: changeSet.inventory.entries.flatMap((entry) => {
      const added = describeAdded(entry);
      return added ? finding(entry, added) : [];
    }),
    differences: (dryRun ? sortedChanges(changeSet) : []).map(([, { ref, action, note }]) => {
      const { reason, wouldBe } = ACTIONS[action];
      return finding(ref, { reason, message: `it would be ${wouldBe}${note ? ` (${note})` : ''}` });
    }),
  };
}
