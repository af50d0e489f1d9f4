// Decides which of the fields that people have added with kubectl are drift.
import type { Cause } from '../../api/reasons.ts';
import { listSome } from '../../base/words.ts';
import { type AddedField, isWhollyOurs } from '../../inventory/added-fields.ts';
import type { Entry, Spared } from '../../inventory/inventory.ts';
import type { KubeObject, Metadata } from '../../kube/objects.ts';
import type { Rendered } from '../../render/render.ts';
import { holdsData } from './data-kinds.ts';

const FIELDS_LISTED = 10;

/** As `Spared.until`: no request ends the sparing. */
export const FOR_GOOD = 'never';

export interface HandEditFacts {
  readonly manifest: Rendered;
  /** The entry from before this pass. */
  readonly entry: Entry | undefined;
  /** Changes with each revision and each `sync`. */
  readonly requestId: string;
}

/** Whether the pass is to remove fields that the entry has spared so far. */
export function endsSparing({ manifest, entry, requestId }: HandEditFacts): boolean {
  if (!entry?.spared) return false;
  const { until } = entry.spared;
  return until === undefined ? manifest.policy.takeOver === 'Always' : until !== requestId && until !== FOR_GOOD;
}

/** Nothing says when the fields of an object were added if it was restored or handed over, or its inventory was lost. */
export function sparedIn(facts: HandEditFacts, { uid }: Metadata): Spared | undefined {
  const { entry, requestId } = facts;
  if (entry?.fingerprint === undefined || entry.uid !== uid) return { until: requestId };
  return endsSparing(facts) ? undefined : entry.spared;
}

/** `spared`, cut down to the fields that the object has now. A field that is added again is not spared again. */
export function narrowSpared(spared: Spared | undefined, added: readonly AddedField[]): Spared | undefined {
  const fields = added.map(({ name }) => name).filter((name) => spared && (spared.fields?.includes(name) ?? true));
  return fields.length > 0 ? { ...spared, fields } : undefined;
}

/** Nothing is removed from an object that holds data. */
export function removableAmong(added: readonly AddedField[], live: KubeObject): AddedField[] {
  return holdsData(live) ? [] : added.filter(({ stays }) => !stays);
}

/** Rule 8: those of the `added` fields that are drift. */
export function unwantedAmong(added: readonly AddedField[], live: KubeObject, facts: HandEditFacts): AddedField[] {
  if (added.length === 0 || !isWhollyOurs(facts.entry, live.metadata)) return [];
  const spared = sparedIn(facts, live.metadata);
  return removableAmong(added, live).filter((field) => !narrowSpared(spared, [field]));
}

/** What status and diff say of the added fields that an object keeps. */
export function describeAdded({ state, added: recorded = [], notices, spared }: Entry): Cause | undefined {
  const added = notices?.isScaledByHand ? [...recorded, 'spec.replicas'] : recorded;
  if (state !== 'applied' || added.length === 0) return undefined;
  const end = spared?.until === undefined ? 'a push with --take-over' : 'the next revision or kubeferry sync';
  const going =
    spared?.fields && spared.until !== FOR_GOOD ? `; ${end} removes ${listSome(spared.fields, FIELDS_LISTED)}` : '';
  return { reason: 'AddedByHand', message: `it keeps ${listSome(added, FIELDS_LISTED)}, added with kubectl${going}` };
}
