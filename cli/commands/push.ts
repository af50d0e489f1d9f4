import { currentCondition } from '../../lib/api/conditions.ts';
import { type BundleKey, CONTROL_ANNOTATIONS } from '../../lib/api/names.ts';
import { bundleAt, keyOfBundle } from '../../lib/api/resources.ts';
import type { Bundle, TargetCluster } from '../../lib/api/types.ts';
import { toJson } from '../../lib/base/json.ts';
import { listSome, pluralize } from '../../lib/base/words.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { messageOf } from '../../lib/kube/errors.ts';
import {
  commandFor,
  keyFor,
  readDeliveries,
  readFleet,
  retryingConflicts,
  timeAfter,
  writeBundle,
} from '../../lib/operations/bundles.ts';
import { UsageError } from '../../lib/operations/errors.ts';
import {
  checkUsage,
  type ProposalOptions,
  type PushInput,
  propose,
  readPushInput,
} from '../../lib/operations/push/proposal.ts';
import {
  type Coverage,
  changesClusters,
  coverageOf,
  coverageWarnings,
  deselectRefusal,
} from '../../lib/operations/push/selection-change.ts';
import {
  discard,
  isPushed,
  readUploadedSecrets,
  type UploadedSecrets,
  upload,
} from '../../lib/operations/push/uploads.ts';
import { requireStage } from '../../lib/operations/status/wait-condition.ts';
import { openHub } from '../input/hub.ts';
import type { Format } from '../output/data.ts';
import { say, warn } from '../output/terminal.ts';
import { type Awaited, type WaitOptions, withWait } from '../wait/wait.ts';

export interface PushOptions extends ProposalOptions, WaitOptions {
  readonly note?: string;
  readonly dryRun?: boolean;
  readonly output?: Format;
}

type HubState = readonly [present: Bundle | undefined, stock: UploadedSecrets, fleet: TargetCluster[] | undefined];

interface Pushed extends Awaited {
  readonly stock: UploadedSecrets;
  readonly coverage: Coverage;
}

function readHub(hub: KubeClient, key: BundleKey): Promise<HubState> {
  return Promise.all([hub.get<Bundle>(bundleAt(key)), readUploadedSecrets(hub, key), readFleet(hub)]);
}

function needsWrite(present: Bundle | undefined, next: Bundle): boolean {
  const content = ({ spec, metadata }: Bundle): string => toJson([spec, metadata.labels, metadata.annotations]);
  return (
    !present || content(present) !== content(next) || currentCondition(present, 'Stalled')?.reason === 'TargetAhead'
  );
}

function stamped(bundle: Bundle, note: string | undefined): Bundle {
  const { [CONTROL_ANNOTATIONS.note]: _, ...others } = bundle.metadata.annotations ?? {};
  const annotations = {
    ...others,
    [CONTROL_ANNOTATIONS.force]: timeAfter(others[CONTROL_ANNOTATIONS.force]),
    ...(note && { [CONTROL_ANNOTATIONS.note]: note }),
  };
  return { ...bundle, metadata: { ...bundle.metadata, annotations } };
}

async function attempt(
  hub: KubeClient,
  options: PushOptions,
  material: PushInput,
  [before, stock, fleet]: HubState,
): Promise<Pushed> {
  const { bundle, parts } = propose(options, material, before);
  const key = keyOfBundle(bundle);
  if (options.wait?.until === 'stage') requireStage(bundle.spec, options.wait.stage);
  const coverage = coverageOf(
    before,
    bundle,
    fleet,
    changesClusters(before, bundle) ? await readDeliveries(hub, key) : [],
  );
  if (coverage.dropped.length > 0 && !options.allowDeselect) throw new Error(deselectRefusal(bundle, coverage));
  const next = needsWrite(before, bundle) ? stamped(bundle, options.note) : undefined;
  // The hub has rules of its own for a spec, and one that it refuses must leave no uploads behind.
  if (next && material.file && parts.length > 0) await writeBundle(hub, next, true);
  const uploaded = await upload(hub, key, parts, stock, before?.spec);
  const written = next && (await writeBundle(hub, next));
  return { before, written, spec: bundle.spec, hasUploaded: uploaded > 0, stock, coverage };
}

function report(
  options: PushOptions,
  { manifests }: PushInput,
  { before, written, spec, coverage, hasUploaded }: Pushed,
): void {
  const { name } = options;
  const clusters = coverage.selection?.clusters.length;
  const what = manifests ? pluralize(manifests.length, 'object') : 'the spec';
  const where = clusters === undefined ? '' : ` for ${pluralize(clusters, 'cluster')}`;
  say(written || hasUploaded ? `${name}: pushed ${what}${where}` : `${name}: unchanged`);
  if (before?.spec.revision) say(`${name}: no longer pinned to revision ${before.spec.revision}`);
  if (coverage.dropped.length > 0) say(`${name}: leaves ${listSome(coverage.dropped, 8)}`);
  if (!manifests && spec.sources?.some((source) => isPushed(name, source)))
    say(`${name}: keeps the manifests that were pushed before`);
  for (const text of coverageWarnings(keyFor(options), coverage)) warn(text);
  if (spec.suspend)
    warn(`${name} is suspended, so nothing is delivered until ${commandFor('resume', keyFor(options))}`);
}

export async function run(options: PushOptions): Promise<number> {
  checkUsage(options);
  if (options.dryRun) return (await import('./diff.ts')).dryRun(options);
  if (options.output) throw new UsageError('-o goes with --dry-run; after a push, use kubeferry status -o');
  const hub = openHub(options);
  const key = keyFor(options);
  const reading = readHub(hub, key);
  // A fault in the manifests is told first, whatever the hub answers.
  reading.catch(() => undefined);
  let tidying: Promise<void> | undefined;
  try {
    return await withWait(hub, key, options, async () => {
      const material = await readPushInput(options);
      const pushed = await retryingConflicts(async (isRetry) =>
        attempt(hub, options, material, await (isRetry ? readHub(hub, key) : reading)),
      );
      report(options, material, pushed);
      if (pushed.written) {
        tidying = discard(hub, pushed.stock, pushed.before?.spec, pushed.spec).catch((error: unknown) =>
          warn(`the uploads that this push replaced are still on the hub: ${messageOf(error)}`),
        );
      }
      return pushed;
    });
  } finally {
    await tidying;
  }
}
