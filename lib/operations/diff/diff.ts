import pMap from 'p-map';
import { commandFor } from '../../api/commands.ts';
import type { BundleKey } from '../../api/names.ts';
import { bundleAt } from '../../api/resources.ts';
import type { Bundle, BundleSpec } from '../../api/types.ts';
import { toJson } from '../../base/json.ts';
import { listSome } from '../../base/words.ts';
import type { EksAccess } from '../../clusters/clusters.ts';
import { Clusters } from '../../clusters/clusters.ts';
import { connectHub } from '../../engine/pass/target.ts';
import type { KubeClient } from '../../kube/client.ts';
import { ignoreCodes } from '../../kube/errors.ts';
import { emptyStageWarnings } from '../../placement/empty-stages.ts';
import type { Renderer } from '../../renderer/renderer.ts';
import { readDeliveries, readFleet, writeBundle } from '../bundles.ts';
import { DropChecker } from '../push/drop.ts';
import { checkPin } from '../push/pin.ts';
import type { PushInput, SpecUpdate } from '../push/proposal.ts';
import { propose, validateInput } from '../push/proposal.ts';
import { compareSelections, deselectRefusal, selectionWarnings } from '../push/selection-change.ts';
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

function heldDropWarnings(key: BundleKey, diffs: readonly ClusterDiff[]): string[] {
  const held = diffs.filter(({ needsPruneApproval }) => needsPruneApproval).map(({ cluster }) => cluster);
  const command = commandFor('approve', key, '--prune');
  return held.length > 0 ? [`the drop is large on ${listSome(held)}, where its prunes would wait for ${command}`] : [];
}

/** Works out what `push` would do on each cluster with the same arguments, by a dry run of the apply pass. */
export async function diffBundle(
  hub: KubeClient,
  eks: EksAccess,
  key: BundleKey,
  update: SpecUpdate,
  readInput: () => Promise<PushInput>,
  renderer: Renderer,
): Promise<BundleDiff> {
  const drops = new DropChecker(hub, key);
  const [[present, fleet, deliveries, revisions], input] = await Promise.all([
    Promise.all([hub.get<Bundle>(bundleAt(key)), readFleet(hub), readDeliveries(hub, key), drops.readRevisions()]),
    readInput(),
  ]);
  validateInput(input);
  if (!fleet)
    throw new Error(
      'a diff needs the right to list TargetClusters and to read their credentials; without it, push with mode: Report and read the differences in kubeferry status',
    );
  const unpinned = propose(key, update, input, present).bundle;
  const pin = await checkPin(hub, { present, proposed: unpinned, revisions, input, force: update.force, drops });
  const proposed = pin.bundle;
  const clusters = new Clusters(hub, eks);
  const [reading] = await Promise.all([
    drops.readProposed(proposed, input),
    // Let the API server validate the spec. A reviewer may lack the right (403), and a status write may race (409).
    input.file && writeBundle(hub, proposed, true).catch(ignoreCodes(403, 409)),
  ]);
  if ('error' in reading) throw new Error(reading.error);
  const { snapshot } = reading;
  const selectionChange = compareSelections(present, proposed, fleet, deliveries);
  const deselected = selectionChange.dropped;
  const { bundle, refusal } = await drops.check({ present, proposed, update, input, revisions, fleet, deselected });
  const compared = { present, bundle, snapshot, revisions, deliveries };
  const preview =
    snapshot.settings.trees &&
    new (await import('./render-preview.ts')).RenderPreview(connectHub(clusters), renderer, compared);
  const differ = new Differ(clusters, compared, preview);
  const departing = fleet.filter(({ metadata }) => deselected.includes(metadata.name));
  const diffs = await pMap(
    [...(selectionChange.selection?.clusters ?? []), ...departing],
    (cluster) => differ.diffCluster(cluster, departing.includes(cluster)),
    { concurrency: CLUSTERS_AT_ONCE },
  );
  const warnings = [
    ...selectionWarnings(key, selectionChange),
    ...emptyStageWarnings(bundle.spec, selectionChange.selection?.clusters ?? []),
    ...pin.warnings,
    ...noWriteWarnings(bundle),
    ...diffs.flatMap((one) => one.warnings ?? []),
    ...(refusal
      ? []
      : heldDropWarnings(
          key,
          diffs.filter(({ departs }) => !departs),
        )),
  ];
  return {
    clusters: diffs,
    changedFields: present ? changedFields(present.spec, proposed.spec) : [],
    warnings: [...new Set(warnings)],
    refusal:
      departing.length > 0 && !update.allowDeselect
        ? deselectRefusal(bundle, selectionChange)
        : (pin.refusal ?? refusal),
  };
}
