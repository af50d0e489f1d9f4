import type { BundleKey } from '../../api/names.ts';
import { Clusters, type EksAccess } from '../../clusters/clusters.ts';
import { connectHub } from '../../engine/pass/target.ts';
import type { KubeClient } from '../../kube/client.ts';
import { ignoreCodes } from '../../kube/errors.ts';
import type { MaskedObject } from '../../redact/redact.ts';
import { type Revision, readHistory } from '../../revisions/history.ts';
import { readBundle, readDeliveries } from '../bundles.ts';
import { readCluster } from '../clusters/leave.ts';
import { contentAsWritten, contentOn, loadRevision, maskedSides, settingsObject } from './content.ts';
import { findRevision } from './find.ts';

export interface ShowRequest {
  /** By default the one that `cluster` has been given, or else the one that is being delivered. */
  readonly revision?: number;
  /** Without it, the manifests are given as they were written. */
  readonly cluster?: string;
}

export interface ShownRevision extends Pick<Revision, 'createdAt' | 'author' | 'note'> {
  readonly revision: number;
  readonly cluster?: string;
  /** Its inputs, overrides, policy and the like. */
  readonly settings: unknown;
  readonly items: readonly MaskedObject[];
  readonly warnings: readonly string[];
}

/** What a revision holds, with no secret value. */
export async function showRevision(
  hub: KubeClient,
  eks: EksAccess,
  key: BundleKey,
  request: ShowRequest,
): Promise<ShownRevision> {
  const { cluster: name } = request;
  const [{ spec, status }, { revisions }, deliveries, cluster] = await Promise.all([
    readBundle(hub, key),
    readHistory(hub, key),
    name ? readDeliveries(hub, key) : [],
    name ? readCluster(hub, name).catch(ignoreCodes(403)) : undefined,
  ]);
  if (name && !cluster)
    throw new Error(
      '--cluster needs the right to read TargetClusters and their credentials; leave it out to see the manifests as written',
    );
  const given = deliveries.find((delivery) => delivery.spec.cluster === name)?.spec.revision;
  const number = request.revision ?? given ?? spec.revision ?? status?.revision;
  if (number === undefined) throw new Error(`${key.bundle} has no revisions yet`);
  const revision = findRevision(revisions, number);
  const clusters = new Clusters(hub, eks);
  const snapshot = await loadRevision(connectHub(clusters), key, revision, name);
  const content = cluster ? await contentOn(clusters, key, cluster, snapshot) : contentAsWritten(snapshot);
  if (typeof content === 'string') throw new Error(`revision ${number} cannot be rendered for ${name}: ${content}`);
  const { createdAt, author, note } = revision;
  return {
    ...{ revision: number, cluster: name, createdAt, author, note },
    settings: maskedSides(undefined, settingsObject(key, snapshot))[1]?.settings,
    items: [...content.objects.values()].flatMap((one) => maskedSides(undefined, one)[1] ?? []),
    warnings: [...(name && !given ? [`${key.bundle} has not been delivered to ${name}`] : []), ...content.warnings],
  };
}
