import { localRenderer } from '../../infra/local/renderer.ts';
import { pluralize } from '../../lib/base/words.ts';
import type { Clusters } from '../../lib/clusters/clusters.ts';
import { isKubeError, messageOf } from '../../lib/kube/errors.ts';
import type { ImportedBundle } from '../../lib/operations/import/bundles.ts';
import { Move } from '../../lib/operations/import/move.ts';
import { type ConfirmOptions, confirm } from '../input/confirm.ts';
import { lazyEks } from '../input/eks.ts';
import { printDiff } from '../output/diff-view.ts';
import { printError, say } from '../output/terminal.ts';
import { withWait } from '../wait/wait.ts';

export interface MoveOptions extends ConfirmOptions {
  readonly timeout: number;
}

/** Returns whether the app is with its Bundle now. */
async function moveOne(move: Move, clusters: Clusters, options: MoveOptions): Promise<boolean> {
  const name = move.key.bundle;
  if (await move.isDone()) {
    say(`${name}: moved before`);
    return true;
  }
  const diff = await move.preview();
  await printDiff({ ...diff, changedFields: [] }, undefined);
  move.requireOnlyMarks(diff);
  await confirm(options, [`${name}: only marks change`], `Move ${name}?`);
  const waiting = { wait: { until: 'applied' }, timeout: options.timeout } as const;
  return (await withWait(clusters.hub.client, move.key, waiting, () => move.handOver())) === 0;
}

/** An app of apps goes first, since it would undo the move of the others. */
function inOrder(bundles: readonly ImportedBundle[]): ImportedBundle[] {
  const isParent = ({ bundle }: ImportedBundle): number =>
    Number(bundle.spec.overrides?.[0]?.target.group === 'argoproj.io');
  return bundles.toSorted((a, b) => isParent(b) - isParent(a));
}

/** Moves one app at a time, and returns how many are left. A fault of a cluster or the hub ends the run. */
export async function moveAll(
  bundles: readonly ImportedBundle[],
  clusters: Clusters,
  options: MoveOptions,
): Promise<number> {
  const services = { clusters, eks: lazyEks, renderer: localRenderer(), timeoutMs: options.timeout };
  let moved = 0;
  for (const imported of inOrder(bundles)) {
    const move = new Move(imported, services);
    try {
      if (!(await moveOne(move, clusters, options))) break;
      moved++;
    } catch (error) {
      printError(`${move.key.bundle} was not moved: ${messageOf(error)}`);
      if (isKubeError(error)) break;
    }
  }
  say(
    `moved ${moved} of ${pluralize(bundles.length, 'app')}${moved < bundles.length ? '; run this again to go on' : ''}`,
  );
  return bundles.length - moved;
}
