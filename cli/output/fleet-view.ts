import { commandFor } from '../../lib/api/commands.ts';
import { ADMIN_NAMESPACE } from '../../lib/api/names.ts';
import type { BundleOnCluster, ClusterOverview } from '../../lib/operations/fleet/clusters.ts';
import type { ImageOnCluster } from '../../lib/operations/fleet/images.ts';
import { describeSuspension } from '../../lib/placement/suspensions.ts';
import { findingLines } from './findings.ts';
import { badge, capped, namesWithin, paragraphs } from './status-view.ts';
import { type Line, paint, type Span, table, terminalWidth, truncate, wrap } from './terminal.ts';

const MAX_PROBLEMS = 20;

const IMAGE_NOTES: Readonly<Record<ImageOnCluster['state'], string>> = {
  Healthy: '',
  Unhealthy: ' (not healthy)',
  Replacing: ' (being replaced)',
  Leftover: ' (no longer wanted)',
  LastSeen: ' (when last seen)',
};

function bundleName(namespace: string, name: string): string {
  return namespace === ADMIN_NAMESPACE ? name : `${namespace}/${name}`;
}

function readyShare({ bundles }: ClusterOverview): string {
  return `${bundles.filter(({ state }) => state === 'Ready').length}/${bundles.length}`;
}

function labelsOf({ labels = {} }: ClusterOverview): string {
  return Object.entries(labels)
    .map((pair) => pair.join('='))
    .join(',');
}

export function clusterListLines(clusters: readonly ClusterOverview[]): Line[] {
  const rows = clusters.map((one): Span[] => [one.name, badge(one.state), readyShare(one), labelsOf(one)]);
  const problems = capped(
    clusters.filter(({ state }) => state !== 'Ready'),
    MAX_PROBLEMS,
    ({ name, message }) => wrap([paint('bold', `${name}:`), ` ${message}`], 0, 2),
  );
  const lines = table(['CLUSTER', 'STATE', 'READY', 'LABELS'], rows).map((line) => truncate(line, terminalWidth()));
  return [...lines, ...paragraphs([problems])];
}

/** `3 > 4`: revision 3 is applied, and 4 is to be. */
function revisionCell({ revision, wantedRevision = revision }: BundleOnCluster): string {
  return revision === wantedRevision ? String(revision ?? '-') : `${revision ?? '-'} > ${wantedRevision}`;
}

function problemLines(one: BundleOnCluster): Line[] {
  const name = bundleName(one.namespace, one.name);
  const findings = [
    ...findingLines(`Failed in ${name}`, 'red', one.failures, 10),
    ...findingLines(`Waiting in ${name}`, 'yellow', one.pending, 10),
    ...findingLines(`Unhealthy in ${name}`, 'yellow', one.unhealthy, 10),
  ];
  const hasOtherCause = findings.length === 0 || !['Failed', 'Pending', 'Unhealthy', 'Degraded'].includes(one.state);
  return [...(hasOtherCause ? wrap([paint('bold', `${name}:`), ` ${one.message}`], 0, 2) : []), ...findings];
}

function nextFor({ name, suspension, state, bundles: [worst] }: ClusterOverview): string | undefined {
  if (state === 'Unreachable') return 'kubeferry doctor';
  if (suspension) return `kubeferry resume --all --cluster ${name}`;
  if (!worst || worst.state === 'Ready') return undefined;
  const key = { namespace: worst.namespace, bundle: worst.name };
  return worst.unhealthy ? commandFor('tree', key, `--cluster ${name}`) : commandFor('status', key);
}

/** One cluster: each Bundle on it, and why those that are not ready are not. */
export function clusterDetailLines(cluster: ClusterOverview): Line[] {
  const { name, state, message, suspension, bundles } = cluster;
  const rows = bundles.map((one): Span[] => [bundleName(one.namespace, one.name), revisionCell(one), badge(one.state)]);
  // A cause that holds for the whole cluster is given once.
  const isShared = state === 'Unreachable' || suspension !== undefined;
  const problems = bundles.filter(
    (one) => one.state !== 'Ready' && !(isShared && ['Unreachable', 'Suspended'].includes(one.state)),
  );
  const notes = [
    isShared || problems.length === 0 ? message : [],
    suspension && state !== 'Suspended' ? `it is ${describeSuspension(suspension)}` : [],
  ].flat();
  const next = nextFor(cluster);
  return [
    ...wrap([paint('bold', `${name}: `), badge(state), `, ${readyShare(cluster)} Bundles ready`], 0, 2),
    ...notes.flatMap((note) => wrap(note, 2)),
    ...paragraphs([
      rows.length > 0 ? table(['BUNDLE', 'REV', 'STATE'], rows) : [],
      capped(problems, MAX_PROBLEMS, problemLines),
      next ? [['Next: ', paint('bold', next)]] : [],
    ]),
  ];
}

/** An image is often too long for a column, so each has a line of its own, with its Bundles and clusters below. */
export function imageLines(items: readonly ImageOnCluster[]): Line[] {
  return [...Map.groupBy(items, ({ image }) => image)].flatMap(([image, uses]) => {
    const groups = Map.groupBy(
      uses,
      ({ namespace, bundle, state }) => bundleName(namespace, bundle) + IMAGE_NOTES[state],
    );
    const lines = [...groups].flatMap(([lead, group]) => {
      const names = namesWithin(
        group.map(({ cluster }) => cluster),
        2 * terminalWidth() - lead.length - 20,
      );
      return wrap([paint(group[0]?.state === 'Healthy' ? undefined : 'yellow', `${lead}:`), ` ${names}`], 2, 2);
    });
    return [paint('bold', image), ...lines];
  });
}
