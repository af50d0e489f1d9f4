import pMap from 'p-map';
import type { BundleKey } from '../../api/names.ts';
import { bundleAt } from '../../api/resources.ts';
import type { Bundle, BundleSpec } from '../../api/types.ts';
import { toJson } from '../../base/json.ts';
import { listSome } from '../../base/words.ts';
import type { EksAccess } from '../../clusters/clusters.ts';
import { Clusters } from '../../clusters/clusters.ts';
import type { KubeClient } from '../../kube/client.ts';
import { ignoreCodes } from '../../kube/errors.ts';
import { readHistory } from '../../revisions/history.ts';
import type { Snapshot } from '../../revisions/snapshot.ts';
import { SourceReader } from '../../sources/source-reader.ts';
import { readDeliveries, readFleet, writeBundle } from '../bundles.ts';
import type { PushInput, SpecUpdate } from '../push/proposal.ts';
import { propose, validateInput, withOrigins } from '../push/proposal.ts';
import { compareSelections, deselectRefusal, selectionWarnings } from '../push/selection-change.ts';
import { isPushed } from '../push/uploads.ts';
import type { ClusterDiff } from './differ.ts';
import { Differ } from './differ.ts';

const CLUSTERS_AT_ONCE = 16;

export interface BundleDiff {
  readonly clusters: readonly ClusterDiff[];
  /** The fields of the Bundle's spec that would change, other than `sources`. */
  readonly changedFields: readonly string[];
  readonly warnings: readonly string[];
  /** Why `push` would refuse the same arguments. */
  readonly refusal?: string;
}

/** True if the cluster could not be compared, or if some object would fail to apply. */
export function hasFailures({ error, failures = [] }: ClusterDiff): boolean {
  return error !== undefined || failures.length > 0;
}

export function hasDifferences({ departs, changes, pending = [], leftovers = [] }: ClusterDiff): boolean {
  return departs !== undefined || changes.length + pending.length + leftovers.length > 0;
}

/** Reads the sources of the proposed Bundle, with the new manifests in place of the Secrets not yet uploaded. */
async function readProposedSnapshot(clusters: Clusters, bundle: Bundle, { manifests }: PushInput): Promise<Snapshot> {
  const sources = bundle.spec.sources?.filter((source) => !manifests || !isPushed(bundle.metadata.name, source));
  const reading = await new SourceReader(clusters.hub).read(
    { ...bundle, spec: { ...bundle.spec, sources } },
    { extra: withOrigins(manifests) },
  );
  if ('error' in reading) throw new Error(reading.error);
  return reading.snapshot;
}

function changedFields(before: BundleSpec, after: BundleSpec): string[] {
  const fields = Object.keys({ ...before, ...after }) as (keyof BundleSpec)[];
  return fields.filter((field) => field !== 'sources' && toJson(before[field]) !== toJson(after[field])).sort();
}

/** A diff compares with every cluster, so warn where Report mode or a suspension would keep a push from writing. */
function noWriteWarnings({ spec }: Bundle): string[] {
  return [
    spec.mode === 'Report' ? 'the Bundle is in Report mode, so a push would write none of this' : [],
    spec.suspend ? 'the Bundle is suspended, so a push would write none of this until it is resumed' : [],
    spec.suspendedClusters?.length
      ? `nothing is written to ${listSome(spec.suspendedClusters)} until it is resumed`
      : [],
  ].flat();
}

/** Works out what `push` would do on each cluster with the same arguments, by a dry run of the apply pass. */
export async function diffBundle(
  hub: KubeClient,
  eks: EksAccess,
  key: BundleKey,
  update: SpecUpdate,
  readInput: () => Promise<PushInput>,
): Promise<BundleDiff> {
  const [[present, fleet, deliveries, { revisions }], input] = await Promise.all([
    Promise.all([hub.get<Bundle>(bundleAt(key)), readFleet(hub), readDeliveries(hub, key), readHistory(hub, key)]),
    readInput(),
  ]);
  validateInput(input);
  if (!fleet)
    throw new Error(
      'a diff needs the right to list TargetClusters and to read their credentials; without it, push with mode: Report and read the differences in kubeferry status',
    );
  const { bundle } = propose(key, update, input, present);
  const clusters = new Clusters(hub, eks);
  const [snapshot] = await Promise.all([
    readProposedSnapshot(clusters, bundle, input),
    // Let the API server validate the spec. A reviewer may lack the right (403), and a status write may race (409).
    input.file && writeBundle(hub, bundle, true).catch(ignoreCodes(403, 409)),
  ]);
  const selectionChange = compareSelections(present, bundle, fleet, deliveries);
  const differ = new Differ(clusters, { present, bundle, snapshot, revisions, deliveries });
  const departing = fleet.filter(({ metadata }) => selectionChange.dropped.includes(metadata.name));
  const diffs = await pMap(
    [...(selectionChange.selection?.clusters ?? []), ...departing],
    (cluster) => differ.diffCluster(cluster, departing.includes(cluster)),
    { concurrency: CLUSTERS_AT_ONCE },
  );
  const warnings = [
    ...selectionWarnings(key, selectionChange),
    ...noWriteWarnings(bundle),
    ...diffs.flatMap((one) => one.warnings ?? []),
  ];
  return {
    clusters: diffs,
    changedFields: present ? changedFields(present.spec, bundle.spec) : [],
    warnings: [...new Set(warnings)],
    refusal: departing.length > 0 && !update.allowDeselect ? deselectRefusal(bundle, selectionChange) : undefined,
  };
}
