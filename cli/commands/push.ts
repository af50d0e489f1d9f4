import { listSome, pluralize } from '../../lib/base/words.ts';
import { UsageError } from '../../lib/operations/errors.ts';
import type { PushResult } from '../../lib/operations/push/push.ts';
import { push } from '../../lib/operations/push/push.ts';
import { keyFor } from '../args/bundle-options.ts';
import type { PushInputOptions } from '../args/push-options.ts';
import { checkPushUsage, specUpdateOf } from '../args/push-options.ts';
import { openHub } from '../input/hub.ts';
import { readPushInput } from '../input/push-input.ts';
import type { Format } from '../output/data.ts';
import { say, warn } from '../output/terminal.ts';
import { awaitedStageOf, type WaitOptions, withWait } from '../wait/wait.ts';

export interface PushOptions extends PushInputOptions, WaitOptions {
  readonly note?: string;
  readonly dryRun?: boolean;
  readonly output?: Format;
}

function printResult(name: string, result: PushResult): void {
  const { before, written, hasUploaded, objects, counts } = result;
  const { selection, dropped } = result.selectionChange;
  const parts = [result.chart && `the chart ${result.chart}`, objects !== undefined && pluralize(objects, 'object')];
  const what = parts.filter(Boolean).join(' and ') || 'the spec';
  const where = selection ? ` for ${pluralize(selection.clusters.length, 'cluster')}` : '';
  say(written || hasUploaded ? `${name}: pushed ${what}${where}` : `${name}: unchanged`);
  if (counts && (written || hasUploaded))
    say(`${name}: adds ${counts.added}, changes ${counts.changed} and drops ${pluralize(counts.dropped, 'object')}`);
  if (before?.spec.revision && !result.spec.revision)
    say(`${name}: no longer pinned to revision ${before.spec.revision}`);
  if (dropped.length > 0) say(`${name}: leaves ${listSome(dropped, 8)}`);
  if (result.keptManifests) say(`${name}: keeps the manifests that were pushed before`);
}

/** Prints the diff, and exits as the push would: differences are not a failure. */
async function dryRun(options: PushOptions): Promise<number> {
  // A diff needs the whole apply engine, which a real push must not spend time loading.
  const [{ diffBundle, hasFailures }, { printDiff }, { lazyEks }, { localRenderer }] = await Promise.all([
    import('../../lib/operations/diff/diff.ts'),
    import('../output/diff-view.ts'),
    import('../input/eks.ts'),
    import('../../infra/local/renderer.ts'),
  ]);
  const diff = await diffBundle(
    openHub(options),
    lazyEks,
    keyFor(options),
    specUpdateOf(options),
    () => readPushInput(options),
    localRenderer(),
  );
  await printDiff(diff, options.output);
  if (diff.refusal) throw new Error(diff.refusal);
  if (!options.output) say(`${options.name}: a dry run; nothing was written`);
  return diff.clusters.some(hasFailures) ? 1 : 0;
}

export async function run(options: PushOptions): Promise<number> {
  checkPushUsage(options);
  if (options.dryRun) return dryRun(options);
  if (options.output) throw new UsageError('-o goes with --dry-run; after a push, use kubeferry status -o');
  const hub = openHub(options);
  const key = keyFor(options);
  const request = { ...specUpdateOf(options), note: options.note, awaitedStage: awaitedStageOf(options) };
  let cleanup: Promise<void> | undefined;
  try {
    return await withWait(hub, key, options, async () => {
      const result = await push(hub, key, request, () => readPushInput(options));
      printResult(options.name, result);
      cleanup = result.cleanup.then((warnings) => warnings.forEach(warn));
      return result;
    });
  } finally {
    await cleanup;
  }
}
