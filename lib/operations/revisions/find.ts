import type { Revision } from '../../revisions/history.ts';

export function findRevision(revisions: readonly Revision[], number: number): Revision {
  const found = revisions.find((revision) => revision.number === number);
  if (found) return found;
  const known = revisions.map((one) => one.number).join(', ') || 'none';
  throw new Error(`revision ${number} is not in the history, which has ${known}`);
}
