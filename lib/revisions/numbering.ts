import type { Bundle } from '../api/types.ts';

/**
 * The number of the revision after `latest`. A Bundle that has lost its history must not reuse a number that was
 * approved, promoted or rolled back. With its history, an approval may well name the revision that is about to be made.
 */
export function nextNumber({ spec, status }: Pick<Bundle, 'spec' | 'status'>, latest: number | undefined): number {
  const { approvals = [], promotions = [], rollbacks = [] } = spec;
  // A new Bundle may come with the approval of its first revision.
  const stale = latest === undefined ? approvals.filter(({ revision }) => revision > 1) : [];
  const named = [...stale, ...promotions].map(({ revision }) => revision);
  return Math.max(latest ?? 0, status?.latestRevision ?? 0, ...named, ...rollbacks.map(({ from }) => from)) + 1;
}
