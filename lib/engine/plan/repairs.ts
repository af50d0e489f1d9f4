import { digestOf } from '../../base/json.ts';
import type { Repairs } from '../../inventory/inventory.ts';
import { FIELD_MANAGER } from '../../kube/managed-fields.ts';
import type { KubeObject } from '../../kube/objects.ts';
import type { Observed } from '../../kube/observe.ts';
import { failed, type NotApplied } from './not-applied.ts';

/**
 * Repairs of an object pause at a score of 60. A repair within 30 s of the last one scores 6 if the object had been
 * changed to the same value again, and 1 otherwise: ten reverts to one value, or sixty changes of any sort.
 */
const BACKOFF = { score: 60, sameValue: 6, withinMs: 30_000, pauseMs: 5 * 60_000 } as const;

/** A digest of all in an object that an apply can change. */
export function contentDigest({ metadata, status, ...content }: KubeObject): string {
  return digestOf([
    content,
    metadata.labels,
    metadata.annotations,
    metadata.finalizers,
    metadata.ownerReferences,
  ]).slice(0, 12);
}

/** Counts one more repair. `from` is a digest of what the object had been changed to, or empty if it had been deleted. */
export function countRepair(before: Repairs | undefined, from: string, now: number): Repairs {
  const isRecent = before !== undefined && now - before.at < BACKOFF.withinMs;
  const score = isRecent ? before.score + (from && from === before.from ? BACKOFF.sameValue : 1) : BACKOFF.sameValue;
  return { score, at: now, from };
}

/** Rule 8: while another field manager keeps undoing our writes, this names it, and the object is not repaired. */
export function repairBackoff(repairs: Repairs | undefined, live: Observed, now: number): NotApplied | undefined {
  if (!repairs || repairs.score < BACKOFF.score || now - repairs.at > BACKOFF.pauseMs) return undefined;
  const lastWriter = (live.state === 'present' ? (live.metadata.managedFields ?? []) : [])
    .filter(({ manager, subresource }) => manager !== FIELD_MANAGER && subresource !== 'status')
    .sort((a, b) => (a.time ?? '').localeCompare(b.time ?? ''))
    .at(-1);
  const who = lastWriter ? `the field manager ${lastWriter.manager}` : 'something';
  const remedy = 'stop it, or leave it the field with the annotation kubeferry.dev/ignore-fields';
  return failed('Conflict', `${who} keeps undoing our writes, so repairs pause for five minutes: ${remedy}`);
}
