import { localRenderer } from '../../infra/local/renderer.ts';
import { listSome } from '../../lib/base/words.ts';
import { diffBundle, hasDifferences, hasFailures } from '../../lib/operations/diff/diff.ts';
import { UsageError } from '../../lib/operations/errors.ts';
import { compareRevisions } from '../../lib/operations/revisions/compare.ts';
import { keyFor } from '../args/bundle-options.ts';
import type { PushInputOptions } from '../args/push-options.ts';
import { checkPushUsage, specUpdateOf } from '../args/push-options.ts';
import { lazyEks } from '../input/eks.ts';
import { openHub } from '../input/hub.ts';
import { readPushInput } from '../input/push-input.ts';
import type { Format } from '../output/data.ts';
import { printDiff, printRevisionDiff } from '../output/diff-view.ts';
import { warn } from '../output/terminal.ts';

export interface DiffOptions extends PushInputOptions {
  readonly from?: number;
  readonly to?: number;
  readonly only?: string[];
  readonly summary?: boolean;
  readonly output?: Format;
}

async function diffRevisions(options: DiffOptions): Promise<number> {
  const { from, to, only, cluster, filename, kustomize, bundle, output, summary } = options;
  const { clusterNames, ...update } = specUpdateOf(options);
  if ([filename, kustomize, bundle, ...Object.values(update)].some((value) => value !== undefined))
    throw new UsageError("--from and --to compare stored revisions, and take none of push's arguments");
  const diff = await compareRevisions(openHub(options), lazyEks, keyFor(options), {
    from,
    to,
    clusters: only ?? cluster,
  });
  await printRevisionDiff(diff, output, summary);
  return diff.settings || diff.clusters.some(hasDifferences) ? 1 : 0;
}

/** Exits with 0 for no differences, 1 for some, and 2 for an error, as `kubectl diff` does. */
export async function run(options: DiffOptions): Promise<number> {
  const { from, to, only, summary } = options;
  if (from ?? to) return diffRevisions(options);
  checkPushUsage(options);
  const diff = await diffBundle(
    openHub(options),
    lazyEks,
    keyFor(options),
    specUpdateOf(options),
    () => readPushInput(options),
    localRenderer(),
  );
  const unknown = only?.filter((name) => !diff.clusters.some(({ cluster }) => cluster === name));
  if (unknown?.length) throw new Error(`this push does not concern ${listSome(unknown)}`);
  const clusters = diff.clusters.filter(({ cluster }) => only?.includes(cluster) ?? true);
  await printDiff({ ...diff, clusters }, options.output, { summary });
  if (diff.refusal) warn(diff.refusal);
  if (clusters.some(hasFailures)) return 2;
  return clusters.some(hasDifferences) ? 1 : 0;
}
