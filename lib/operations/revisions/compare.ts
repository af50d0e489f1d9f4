import pMap from 'p-map';
import type { BundleKey } from '../../api/names.ts';
import type { Bundle } from '../../api/types.ts';
import { toJson } from '../../base/json.ts';
import { listSome } from '../../base/words.ts';
import { Clusters, type EksAccess } from '../../clusters/clusters.ts';
import { connectHub } from '../../engine/pass/target.ts';
import type { KubeClient } from '../../kube/client.ts';
import { ignoreCodes } from '../../kube/errors.ts';
import { shownRef } from '../../kube/objects.ts';
import { selectClusters } from '../../placement/select.ts';
import { type History, readHistory } from '../../revisions/history.ts';
import { completedBefore } from '../../revisions/rollbacks.ts';
import { newSnapshot, type Snapshot } from '../../revisions/snapshot.ts';
import { readBundle, readDeliveries, readFleet } from '../bundles.ts';
import type { ClusterDiff, ObjectChange } from '../diff/differ.ts';
import { hunksOf } from '../diff/patch.ts';
import {
  type Content,
  type ContentObject,
  contentAsWritten,
  contentOn,
  loadRevision,
  maskedSides,
  settingsObject,
} from './content.ts';
import { findRevision } from './find.ts';

const AT_ONCE = { concurrency: 16 };

/** Stands in `ClusterDiff.cluster` for manifests that were compared with no override applied and no template filled in. */
export const AS_WRITTEN = 'as written';

export interface CompareRequest {
  /** By default the last completed revision before `to`, or nothing if there is none. */
  readonly from?: number;
  /** By default the revision that is being delivered. */
  readonly to?: number;
  /** By default all that the Bundle selects. */
  readonly clusters?: readonly string[];
}

export interface RevisionDiff {
  readonly from?: number;
  readonly to: number;
  /** The change to inputs, overrides, policy and the like. */
  readonly settings?: ObjectChange;
  readonly clusters: readonly ClusterDiff[];
  readonly warnings: readonly string[];
}

function changeOf(before: ContentObject | undefined, after: ContentObject | undefined): ObjectChange | undefined {
  const subject = after ?? before;
  if (!subject || (before && after && toJson(before.object) === toJson(after.object))) return undefined;
  const named = shownRef(subject.ref);
  if (!after) return { action: 'prune', ...named };
  return { action: before ? 'update' : 'create', ...named, diff: hunksOf(...maskedSides(before, after)) };
}

function compare(cluster: string, before: Content, after: Content): ClusterDiff {
  const keys = [...new Set([...before.objects.keys(), ...after.objects.keys()])].sort();
  const changes = keys.flatMap((key) => changeOf(before.objects.get(key), after.objects.get(key)) ?? []);
  return { cluster, changes, warnings: after.warnings };
}

/** A masked value may be all that differs, so the settings themselves decide whether there is a change. */
function settingsChange(key: BundleKey, before: Snapshot, after: Snapshot): ObjectChange | undefined {
  const [old, next] = [before, after].map(({ settings: { originals, ...settings } }) => toJson(settings));
  if (old === next) return undefined;
  const change = changeOf(settingsObject(key, before), settingsObject(key, after));
  return change ?? { action: 'update', kind: 'Settings', name: key.bundle };
}

/** Unlike `rollback`, it does not skip a revision with the same content: a revert changes nothing where that one runs. */
export function endsOf(
  { metadata, spec, status }: Bundle,
  history: History,
  request: CompareRequest,
): { from?: number; to: number } {
  const to = request.to ?? spec.revision ?? status?.revision;
  if (to === undefined) throw new Error(`${metadata.name} has no revisions yet`);
  const last = completedBefore(spec, history, to, status?.rollout?.completedRevision).at(-1);
  return { to, from: request.from ?? last?.number };
}

/**
 * What changes from one revision to another, on each cluster. It reads no live object. Where a cluster cannot be
 * reached from here, as for a tenant, the manifests are compared as they were written.
 */
export async function compareRevisions(
  hub: KubeClient,
  eks: EksAccess,
  key: BundleKey,
  request: CompareRequest,
): Promise<RevisionDiff> {
  const [bundle, history, fleet, deliveries] = await Promise.all([
    readBundle(hub, key),
    readHistory(hub, key),
    readFleet(hub),
    readDeliveries(hub, key),
  ]);
  const { from, to } = endsOf(bundle, history, request);
  const clusters = new Clusters(hub, eks);
  const load = (number: number, cluster?: string): Promise<Snapshot> =>
    loadRevision(connectHub(clusters), key, findRevision(history.revisions, number), cluster);
  const [before, after] = [from === undefined ? newSnapshot({}, []) : await load(from), await load(to)];
  const current = new Set(deliveries.map(({ spec }) => spec.cluster));
  const selected = selectClusters(
    { ...bundle.spec, namespace: key.namespace, name: key.bundle },
    fleet ?? [],
    current,
  ).clusters;
  const unknown = request.clusters?.filter(
    (name) => !current.has(name) && !selected.some(({ metadata }) => metadata.name === name),
  );
  if (unknown?.length) throw new Error(`${key.bundle} does not go to ${listSome(unknown)}`);

  const skipped = new Map<string, string>();
  const wanted = selected.filter(({ metadata }) => request.clusters?.includes(metadata.name) ?? true);
  const rendered = await pMap(
    wanted,
    async (cluster): Promise<ClusterDiff[]> => {
      const read = async (shared: Snapshot, number: number | undefined): Promise<Content | string> => {
        const snapshot = shared.settings.trees && number ? await load(number, cluster.metadata.name) : shared;
        return (
          (await contentOn(clusters, key, cluster, snapshot).catch(ignoreCodes(403))) ??
          'you may not read its credentials'
        );
      };
      const next = await read(after, to);
      const old = typeof next === 'string' ? next : await read(before, from);
      if (typeof old !== 'string' && typeof next !== 'string') return [compare(cluster.metadata.name, old, next)];
      skipped.set(cluster.metadata.name, String(old));
      return [];
    },
    AT_ONCE,
  );
  const diffs = rendered.flat();
  if (skipped.size > 0 || diffs.length === 0)
    diffs.push(compare(AS_WRITTEN, contentAsWritten(before), contentAsWritten(after)));
  const causes = [...Map.groupBy(skipped, ([, cause]) => cause)].map(
    ([cause, group]) =>
      `for ${listSome(group.map(([name]) => name).sort())}, manifests are compared as written: ${cause}`,
  );
  const warnings = [...causes, ...new Set(diffs.flatMap((one) => one.warnings ?? []))];
  return { from, to, settings: settingsChange(key, before, after), clusters: diffs, warnings };
}
