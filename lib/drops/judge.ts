// Judges the step from a Bundle's last revision to the next one, for `push`, `diff` and place.
import pMap from 'p-map';
import { isConditionTrue } from '../api/conditions.ts';
import { BUNDLES } from '../api/resources.ts';
import type { Bundle, Delivery, TargetCluster } from '../api/types.ts';
import { toJson } from '../base/json.ts';
import type { Connection } from '../clusters/clusters.ts';
import { ignoreCodes } from '../kube/errors.ts';
import { nameOf, type ObjectRef } from '../kube/objects.ts';
import { isTargeted } from '../placement/select.ts';
import { Kinds } from '../render/kinds.ts';
import type { History, Revision } from '../revisions/history.ts';
import { rolledBackTo } from '../revisions/rollbacks.ts';
import type { SourceReader } from '../sources/source-reader.ts';
import { approvedBetween, shortId } from './approvals.ts';
import {
  type Comparison,
  type Content,
  compareContent,
  type DropFacts,
  inOtherNamespace,
  type Located,
  locate,
  manifestKey,
  measureDrop,
} from './compare.ts';
import { whyLarge } from './rule.ts';

const BUNDLES_AT_ONCE = 4;

export interface DropQuery {
  readonly hub: Connection;
  readonly sources: SourceReader;
  /** The Bundle that `to` was read from. */
  readonly bundle: Bundle;
  readonly from: Content;
  readonly to: Content;
  /** The number of the Bundle's latest revision. */
  readonly latest: number;
  /** Approvals from this revision to `latest` count. By default only those of `latest` do. */
  readonly earliest?: number;
  readonly newlyBlank: readonly string[];
  /** Called only for a drop that looks large. A tenant, who cannot list clusters, gives no `fleet`. */
  readonly readTargets: () => Promise<{ deliveries: readonly Delivery[]; fleet?: readonly TargetCluster[] }>;
}

/** A drop that needs consent and has none. */
export interface LargeDrop {
  readonly why: string;
  readonly lost: readonly Located[];
}

export interface Judgement {
  readonly comparison: Comparison;
  readonly large?: LargeDrop;
}

/** The revision that the clusters are being given: that of status, or else the latest, but never a rolled-back one. */
export function baseRevision(
  { spec, status }: Bundle,
  { revisions }: Pick<History, 'revisions'>,
): Revision | undefined {
  const latest = revisions.at(-1);
  const named =
    latest?.number === status?.latestRevision && revisions.find(({ number }) => number === status?.revision);
  const base = named || latest;
  const replacement = base && rolledBackTo(spec, base.number);
  return replacement ? revisions.find(({ number }) => number === replacement) : base;
}

/** The blank files or keys that are not among those `recorded`, by their ids, as blank before. */
export function newlyBlank(blank: readonly string[], recorded: readonly string[] = []): string[] {
  // Two folders may each have a file of the same name, so one record accounts for one file.
  const known = Map.groupBy(recorded, (id) => id);
  return blank.filter((name) => !known.get(shortId(name))?.pop());
}

/** Reads the hub's discovery only if a manifest changes its namespace. A kind that the hub lacks counts as namespaced. */
async function compare({ hub, from, to }: DropQuery): Promise<Comparison> {
  const assumed = compareContent(from, to, () => true);
  if (inOtherNamespace(assumed).size === 0) return assumed;
  const kinds = new Kinds(await hub.discovery.mapperFor([]), [...from.manifests, ...to.manifests]);
  return compareContent(from, to, (type) => kinds.find(type)?.namespaced ?? true);
}

/** The keys of the objects that other Bundles of the namespace want on all of these clusters. */
async function wantedByOthers(
  { hub, sources, bundle }: DropQuery,
  clusters: readonly string[],
  fleet: readonly TargetCluster[] = [],
): Promise<Set<string>> {
  const { name, namespace } = bundle.metadata;
  const byName = new Map(fleet.map((cluster) => [cluster.metadata.name, cluster]));
  const reaches = ({ spec: { targets } }: Bundle, clusterName: string): boolean => {
    const cluster = byName.get(clusterName);
    if (cluster) return isTargeted(targets, cluster);
    return targets?.clusterNames?.includes(clusterName) || toJson(targets) === toJson(bundle.spec.targets);
  };
  // A Bundle that is applied everywhere is not waiting for an object of ours.
  const mayTakeOver = (other: Bundle): boolean =>
    other.metadata.name !== name &&
    !other.metadata.deletionTimestamp &&
    other.spec.mode !== 'Report' &&
    !isConditionTrue(other, 'Applied') &&
    clusters.every((cluster) => reaches(other, cluster));
  const bundles = (await hub.client.list<Bundle>({ ...BUNDLES, namespace }).catch(ignoreCodes(403))) ?? [];
  const keysOf = async (other: Bundle): Promise<string[]> => {
    const reading = await sources.read(other).catch(ignoreCodes(403));
    return reading && 'snapshot' in reading ? locate(reading.snapshot, () => true).map(({ key }) => key) : [];
  };
  return new Set((await pMap(bundles.filter(mayTakeOver), keysOf, { concurrency: BUNDLES_AT_ONCE })).flat());
}

/** Whether the Delivery has put objects on its cluster. In Report mode it has only if it was enforced before. */
function hasObjects({ spec }: Delivery): boolean {
  return !spec.remove && (!spec.report || spec.report.enforced !== undefined);
}

/** Gives a test of whether a manifest has failed on every cluster, in which case its object may never have been created. */
function failedEverywhere(deliveries: readonly Delivery[]): (one: Located) => boolean {
  const failures = deliveries.flatMap(({ status }) => status?.failures ?? []);
  const byName = Map.groupBy(failures, nameOf);
  const count = (one: Omit<ObjectRef, 'apiVersion'>): number => byName.get(nameOf(one))?.length ?? 0;
  return (one) => count(one) + (one.namespace ? count({ ...one, namespace: undefined }) : 0) >= deliveries.length;
}

export async function judgeDrop(query: DropQuery): Promise<Judgement> {
  const { bundle, from, to, latest } = query;
  const comparison = await compare(query);
  if (comparison.dropped.length === 0 || bundle.spec.mode === 'Report') return { comparison };
  const isNamed = approvedBetween(bundle.spec.pruneApprovals, query.earliest ?? latest, latest);
  const judge = (isSpared: DropFacts['isSpared']): LargeDrop | undefined => {
    const isApproved = ({ key, manifest }: Located): boolean => isNamed([manifestKey(manifest), key]);
    const { size, lost } = measureDrop(from, to, comparison, { newlyBlank: query.newlyBlank, isApproved, isSpared });
    const why = whyLarge(size, to.settings.policy?.maxPrune);
    return why === undefined ? undefined : { why, lost };
  };
  if (!judge(() => false)) return { comparison };

  const { deliveries, fleet } = await query.readTargets();
  const delivered = deliveries.filter(hasObjects);
  if (delivered.length === 0) return { comparison };
  const clusters = delivered.map(({ spec }) => spec.cluster);
  // A cluster cannot tell that a file has become blank, so that is left to it only if nothing was ever applied there.
  const wasApplied = delivered.some(({ status }) => (status?.appliedRevision ?? status?.readyRevision) !== undefined);
  const hasFailed = query.newlyBlank.length > 0 && wasApplied ? () => false : failedEverywhere(delivered);
  const moving = await wantedByOthers(query, clusters, fleet);
  return { comparison, large: judge((one) => moving.has(one.key) || hasFailed(one)) };
}
