import { commandFor } from '../api/commands.ts';
import { currentCondition } from '../api/conditions.ts';
import type { BundleKey } from '../api/names.ts';
import type { Bundle } from '../api/types.ts';
import type { KubeClient } from '../kube/client.ts';
import type { History, Revision } from '../revisions/history.ts';
import { lastCompleted, readHistory } from '../revisions/history.ts';
import type { BundleChange, ChangeRequest } from './bundles.ts';
import { editBundle, readBundle, waitUntilObserved } from './bundles.ts';
import { requireStage } from './status/wait-condition.ts';

export interface RollbackRequest extends ChangeRequest {
  /** By default, the result of `previousRevision`. */
  readonly to?: number;
}

export interface RollbackResult extends BundleChange {
  readonly revision: number;
}

/**
 * The revision to roll back to by default: the latest earlier one with different content. If the last change failed
 * with SourceError, it made no revision, so undoing it means pinning the revision that the clusters already have.
 */
export function previousRevision(bundle: Bundle, { revisions }: History): Revision {
  const number = bundle.spec.revision ?? bundle.status?.revision;
  const present = revisions.find((revision) => revision.number === number);
  if (
    present &&
    !bundle.spec.revision &&
    currentCondition(bundle, 'Applied')?.reason === 'SourceError' &&
    !bundle.status?.clusters?.failed
  ) {
    return present;
  }
  const previous = revisions.findLast(
    (revision) => revision.number < (number ?? 0) && revision.digest !== present?.digest,
  );
  if (!previous) throw new Error(`${bundle.metadata.name} has no earlier revision to go back to`);
  return previous;
}

function findRevision({ revisions }: History, number: number): Revision {
  const found = revisions.find((revision) => revision.number === number);
  if (!found)
    throw new Error(
      `revision ${number} is not in the history, which has ${revisions.map((one) => one.number).join(', ') || 'none'}`,
    );
  return found;
}

/** Pins a Bundle to a revision of its history, until the next push. */
export async function rollback(
  hub: KubeClient,
  key: BundleKey,
  { to, awaitedStage }: RollbackRequest,
): Promise<RollbackResult> {
  const name = key.bundle;
  const read = await readBundle(hub, key);
  if (read.metadata.deletionTimestamp) throw new Error(`${name} is being deleted`);
  requireStage(read.spec, awaitedStage);
  const bundle = to || read.spec.revision ? read : await waitUntilObserved(hub, read);
  if (!bundle) throw new Error(`kubeferry has not seen the latest change to ${name}, so name the revision with --to`);
  const history = await readHistory(hub, key);
  const { number: revision, completedAt } = to ? findRevision(history, to) : previousRevision(bundle, history);
  const edit = await editBundle(hub, key, ({ metadata, spec }) => {
    if (!to && metadata.generation !== bundle.metadata.generation)
      throw new Error(`${name} changed meanwhile; see ${commandFor('history', key)}`);
    return spec.revision === revision ? undefined : { spec: { revision } };
  });
  const warnings: string[] = [];
  const completed = lastCompleted(history)?.number;
  if (!completedAt && completed) {
    warnings.push(
      `revision ${revision} never finished its rollout; for the last that did, run ${commandFor('rollback', key, `--to ${completed}`)}`,
    );
  }
  if (bundle.spec.suspend) warnings.push(`${name} is suspended, so nothing changes until ${commandFor('resume', key)}`);
  return { ...edit, spec: { ...edit.before.spec, revision }, revision, warnings };
}
