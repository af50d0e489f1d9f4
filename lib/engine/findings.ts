import { truncateMessage } from '../api/conditions.ts';
import type { Finding } from '../api/types.ts';
import { keyOf, type ObjectRef, shownRef } from '../kube/objects.ts';
import { redact, secretValuesOf } from '../redact/redact.ts';
import type { Rendered } from '../render/render.ts';
import type { Findings } from '../status/delivery.ts';
import type { Action } from '../telemetry/events.ts';
import type { Convergence } from './converge.ts';

const LONGEST_FINDING = 600;

const WOULD: Readonly<Record<Action, readonly [reason: string, words: string]>> = {
  created: ['Create', 'created'],
  updated: ['Update', 'changed'],
  repaired: ['Update', 'changed'],
  adopted: ['Adopt', 'adopted'],
  recreated: ['Recreate', 'deleted and created again'],
  pruned: ['Prune', 'deleted'],
  withdrawn: ['Withdraw', 'withdrawn'],
  handedOver: ['HandOver', 'handed over'],
};

export interface Secrecy {
  /** The values that must not show in anything said about the object. */
  valuesFor(ref: ObjectRef): string[];
  /** Rule 10. */
  mask(ref: ObjectRef, text: string): string;
}

export function secrecyOf({ snapshot, rendering, pass }: Convergence): Secrecy {
  const { inputs = {}, secretInputs = [] } = snapshot.settings;
  const inputValues = secretInputs.flatMap((name) => Object.values(inputs[name] ?? {}));
  let byKey: Map<string, Rendered> | undefined;
  const manifestOf = (ref: ObjectRef): Rendered | undefined => {
    byKey ??= new Map(rendering.manifests.map((manifest) => [manifest.key, manifest]));
    return byKey.get(keyOf(ref));
  };
  const valuesFor = (ref: ObjectRef): string[] => {
    const live = pass.live.get(keyOf(ref));
    const objects = [manifestOf(ref)?.object, live?.state === 'present' ? live.object : undefined];
    return [
      ...inputValues,
      ...(manifestOf(ref)?.derived ?? []),
      // The name may hold a value that the input has since lost.
      ...(ref.secretParts ?? []).map((part) => String(ref[part])),
      ...objects.flatMap((object) => (object ? secretValuesOf(object) : [])),
    ];
  };
  return { valuesFor, mask: (ref, text) => redact(text, valuesFor(ref)) };
}

/** All that a pass has to say about single objects, in the order of the manifests and fit to be shown to anyone. */
export function findingsOf(convergence: Convergence): Findings {
  const { pass, rendering, holds, leftovers } = convergence;
  const secrecy = secrecyOf(convergence);
  const finding = (ref: ObjectRef, { reason, message }: { reason: string; message: string }): Finding => {
    let masked: string | undefined;
    return {
      cluster: pass.key.cluster,
      ...shownRef(ref),
      reason,
      // Masking scans every secret input, and of thousands of findings only the first few are shown.
      get message(): string {
        masked ??= truncateMessage(secrecy.mask(ref, truncateMessage(message, 8 * LONGEST_FINDING)), LONGEST_FINDING);
        return masked;
      },
    };
  };
  const held = rendering.manifests
    .flatMap(({ key }) => holds.get(key) ?? [])
    .map(({ manifest, hold }) => ({ ref: manifest.ref, hold }));
  // A prune that is refused or unfinished leaves the cluster other than the revision says.
  const unpruned = leftovers.flatMap(({ ref, hold }) =>
    hold && (hold.state === 'Failed' || ['Retrying', 'OutOfTime'].includes(hold.reason))
      ? { ref, hold: { ...hold, message: `it could not be pruned yet: ${hold.message}` } }
      : [],
  );
  const inState = (state: string): Finding[] =>
    [...held, ...unpruned].filter(({ hold }) => hold.state === state).map(({ ref, hold }) => finding(ref, hold));
  const unhealthy = rendering.manifests.flatMap(({ key, ref }) => {
    const health =
      holds.has(key) || (pass.dryRun && pass.changes.has(key)) ? undefined : pass.ledger.entries.get(key)?.health;
    if (!health || health.state === 'Healthy') return [];
    return finding(ref, { reason: health.state === 'Failed' ? 'Degraded' : health.state, message: health.message });
  });
  const changes = pass.dryRun ? [...pass.changes].sort(([a], [b]) => (a < b ? -1 : 1)) : [];
  return {
    objects: rendering.manifests.length,
    failures: inState('Failed'),
    pending: inState('Pending'),
    unhealthy,
    leftovers: leftovers.map((leftover) => finding(leftover.ref, leftover)),
    differences: changes.map(([, { ref, action, note }]) => {
      const [reason, words] = WOULD[action];
      return finding(ref, { reason, message: `it would be ${words}${note ? ` (${note})` : ''}` });
    }),
  };
}
