import type { BundleKey } from '../../lib/api/names.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { approve, approvePrune } from '../../lib/operations/approve.ts';
import type { BundleChange } from '../../lib/operations/bundles.ts';
import { UsageError } from '../../lib/operations/errors.ts';
import type { BundleOptions } from '../args/bundle-options.ts';
import { keyFor } from '../args/bundle-options.ts';
import { openHub } from '../input/hub.ts';
import { findingLines } from '../output/findings.ts';
import { print, say } from '../output/terminal.ts';
import { awaitedStageOf, type WaitOptions, withWait } from '../wait/wait.ts';

const LISTED = 100;

export interface ApproveOptions extends BundleOptions, WaitOptions {
  readonly stage?: string;
  readonly revision?: number;
  readonly prune?: boolean;
}

async function approveDrop(hub: KubeClient, key: BundleKey, options: ApproveOptions): Promise<BundleChange> {
  const result = await approvePrune(hub, key, { awaitedStage: awaitedStageOf(options) });
  print(findingLines('Dropped', 'yellow', result.listed, LISTED));
  say(`${options.name}: the prune is ${result.written ? '' : 'already '}approved`);
  return result;
}

export async function run(options: ApproveOptions): Promise<number> {
  const { name, stage, revision, prune } = options;
  if (stage === undefined && !prune) throw new UsageError('say what to approve, with --stage or --prune');
  const hub = openHub(options);
  const key = keyFor(options);
  return withWait(hub, key, options, async () => {
    if (stage === undefined) return approveDrop(hub, key, options);
    const result = await approve(hub, key, { stage, revision, awaitedStage: awaitedStageOf(options) });
    say(`${name}: stage ${stage} is ${result.written ? '' : 'already '}approved for revision ${result.revision}`);
    return result;
  });
}
