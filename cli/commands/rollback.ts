import { currentCondition } from '../../lib/api/conditions.ts';
import type { Bundle } from '../../lib/api/types.ts';
import {
  type BundleOptions,
  commandFor,
  editBundle,
  keyFor,
  onceSeen,
  readBundle,
} from '../../lib/operations/bundles.ts';
import { requireStage } from '../../lib/operations/status/wait-condition.ts';
import { type History, lastCompleted, type Revision, readHistory } from '../../lib/revisions/history.ts';
import { openHub } from '../input/hub.ts';
import { say, warn } from '../output/terminal.ts';
import { type WaitOptions, withWait } from '../wait/wait.ts';

export interface RollbackOptions extends BundleOptions, WaitOptions {
  readonly to?: number;
}

/** A change whose sources cannot be read made no revision, so undoing it means keeping the one that the clusters have. */
function previousOf(bundle: Bundle, { revisions }: History): Revision {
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

function numbered({ revisions }: History, number: number): Revision {
  const found = revisions.find((revision) => revision.number === number);
  if (!found)
    throw new Error(
      `revision ${number} is not in the history, which has ${revisions.map((one) => one.number).join(', ') || 'none'}`,
    );
  return found;
}

export async function run(options: RollbackOptions): Promise<number> {
  const { name, to } = options;
  const hub = openHub(options);
  const key = keyFor(options);
  const read = await readBundle(hub, key);
  if (read.metadata.deletionTimestamp) throw new Error(`${name} is being deleted`);
  if (options.wait?.until === 'stage') requireStage(read.spec, options.wait.stage);
  const bundle = to || read.spec.revision ? read : await onceSeen(hub, read);
  if (!bundle) throw new Error(`kubeferry has not seen the latest change to ${name}, so name the revision with --to`);
  const history = await readHistory(hub, key);
  const target = to ? numbered(history, to) : previousOf(bundle, history);
  const revision = target.number;
  return withWait(hub, key, options, async () => {
    const edit = await editBundle(hub, key, ({ metadata, spec }) => {
      if (!to && metadata.generation !== bundle.metadata.generation)
        throw new Error(`${name} changed meanwhile; see ${commandFor('history', key)}`);
      return spec.revision === revision ? undefined : { spec: { revision } };
    });
    say(`${name}: ${edit.written ? 'rolling back to' : 'already at'} revision ${revision}, pinned until the next push`);
    const completed = lastCompleted(history)?.number;
    if (!target.completedAt && completed) {
      warn(
        `revision ${revision} never finished its rollout; for the last that did, run ${commandFor('rollback', key, `--to ${completed}`)}`,
      );
    }
    if (bundle.spec.suspend) warn(`${name} is suspended, so nothing changes until ${commandFor('resume', key)}`);
    return { ...edit, spec: { ...edit.before.spec, revision } };
  });
}
