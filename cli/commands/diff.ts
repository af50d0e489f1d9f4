import pMap from 'p-map';
import { bundleAt } from '../../lib/api/resources.ts';
import type { Bundle, BundleSpec } from '../../lib/api/types.ts';
import { toJson } from '../../lib/base/json.ts';
import { listSome } from '../../lib/base/words.ts';
import { Clusters } from '../../lib/clusters/clusters.ts';
import { ignoring } from '../../lib/kube/errors.ts';
import { keyFor, readDeliveries, readFleet, writeBundle } from '../../lib/operations/bundles.ts';
import { type ClusterDiff, Differ } from '../../lib/operations/diff/differ.ts';
import {
  checkUsage,
  locatedOf,
  type ProposalOptions,
  type PushInput,
  propose,
  readPushInput,
} from '../../lib/operations/push/proposal.ts';
import { coverageOf, coverageWarnings, deselectRefusal } from '../../lib/operations/push/selection-change.ts';
import { isPushed } from '../../lib/operations/push/uploads.ts';
import { readHistory } from '../../lib/revisions/history.ts';
import type { Snapshot } from '../../lib/revisions/snapshot.ts';
import { SourceReader } from '../../lib/sources/source-reader.ts';
import { lazyEks } from '../input/eks.ts';
import { openHub } from '../input/hub.ts';
import { type Format, printData } from '../output/data.ts';
import { differs, diffLines, isFaulty } from '../output/diff-view.ts';
import { print, say, warn } from '../output/terminal.ts';

const CLUSTERS_AT_ONCE = 16;

export interface DiffOptions extends ProposalOptions {
  readonly output?: Format;
}

interface Preview {
  readonly forecasts: readonly ClusterDiff[];
  /** Why `push` would refuse these arguments. */
  readonly refusal?: string;
}

async function snapshotFor(clusters: Clusters, bundle: Bundle, { manifests }: PushInput): Promise<Snapshot> {
  const sources = bundle.spec.sources?.filter((source) => !manifests || !isPushed(bundle.metadata.name, source));
  const reading = await new SourceReader(clusters.hub).read(
    { ...bundle, spec: { ...bundle.spec, sources } },
    { extra: locatedOf(manifests) },
  );
  if ('error' in reading) throw new Error(reading.error);
  return reading.snapshot;
}

function changedFields(before: BundleSpec, after: BundleSpec): string[] {
  const fields = Object.keys({ ...before, ...after }) as (keyof BundleSpec)[];
  return fields.filter((field) => field !== 'sources' && toJson(before[field]) !== toJson(after[field])).sort();
}

/** The diff is against a cluster whether or not anything would be written to it now. */
function restraintsOf({ spec }: Bundle): string[] {
  return [
    spec.mode === 'Report' ? 'the Bundle is in Report mode, so a push would write none of this' : [],
    spec.suspend ? 'the Bundle is suspended, so a push would write none of this until it is resumed' : [],
    spec.suspendedClusters?.length
      ? `nothing is written to ${listSome(spec.suspendedClusters)} until it is resumed`
      : [],
  ].flat();
}

async function preview(options: DiffOptions): Promise<Preview> {
  const hub = openHub(options);
  const key = keyFor(options);
  const [[present, fleet, deliveries, { revisions }], material] = await Promise.all([
    Promise.all([hub.get<Bundle>(bundleAt(key)), readFleet(hub), readDeliveries(hub, key), readHistory(hub, key)]),
    readPushInput(options),
  ]);
  if (!fleet)
    throw new Error(
      'a diff needs the right to list TargetClusters and to read their credentials; without it, push with mode: Report and read the differences in kubeferry status',
    );
  const { bundle } = propose(options, material, present);
  const clusters = new Clusters(hub, lazyEks);
  const [snapshot] = await Promise.all([
    snapshotFor(clusters, bundle, material),
    // Whoever reviews a change may have no right to make it, and a status write may come in between.
    material.file && writeBundle(hub, bundle, true).catch(ignoring(403, 409)),
  ]);
  const coverage = coverageOf(present, bundle, fleet, deliveries);
  const forecaster = new Differ(clusters, { present, bundle, snapshot, revisions, deliveries });
  const departure = bundle.spec.mode === 'Report' ? 'Orphan' : (bundle.spec.targets?.onDeselect ?? 'Orphan');
  const departing = fleet.filter(({ metadata }) => coverage.dropped.includes(metadata.name));
  const forecasts = await pMap(
    [...(coverage.selection?.clusters ?? []), ...departing],
    (cluster) => forecaster.diffCluster(cluster, departing.includes(cluster) ? departure : undefined),
    { concurrency: CLUSTERS_AT_ONCE },
  );

  if (options.output) await printData({ items: forecasts }, options.output);
  else print(diffLines(forecasts));
  const fields = present ? changedFields(present.spec, bundle.spec) : [];
  if (fields.length > 0 && !options.output) say(`The Bundle's spec changes in ${fields.join(', ')}.`);
  const warnings = [
    ...coverageWarnings(key, coverage),
    ...restraintsOf(bundle),
    ...forecasts.flatMap((one) => one.warnings ?? []),
  ];
  for (const text of new Set(warnings)) warn(text);
  return {
    forecasts,
    refusal: departing.length > 0 && !options.allowDeselect ? deselectRefusal(bundle, coverage) : undefined,
  };
}

/** `push --dry-run` exits as the push would: differences are no failure. */
export async function dryRun(options: DiffOptions): Promise<number> {
  const { forecasts, refusal } = await preview(options);
  if (refusal) throw new Error(refusal);
  if (!options.output) say(`${options.name}: a dry run; nothing was written`);
  return forecasts.some(isFaulty) ? 1 : 0;
}

export async function run(options: DiffOptions): Promise<number> {
  checkUsage(options);
  const { forecasts, refusal } = await preview(options);
  if (refusal) warn(refusal);
  if (forecasts.some(isFaulty)) return 2;
  return forecasts.some(differs) ? 1 : 0;
}
