// How the rendering of one revision for one cluster ended. prepare writes it, and place reads it.
import pMap from 'p-map';
import { type BundleKey, type DeliveryKey, LABEL } from '../api/names.ts';
import type { DeliveryRendering } from '../api/types.ts';
import { digest } from '../base/json.ts';
import { deleteSecrets } from '../blobs/blobs.ts';
import type { KubeClient } from '../kube/client.ts';
import type { HasMetadata, Metadata } from '../kube/objects.ts';
import { type Location, SECRETS } from '../kube/paths.ts';
import { newSecret } from '../kube/secrets.ts';
import { RENDERING, secretsOfRenderings } from './renderings.ts';

const ANNOTATION = 'kubeferry.dev/render-result';
const REVISION_LABEL = 'kubeferry.dev/revision';
export const RENDER_RESULT = 'render-result';
/** Up to this many are read one by one, which is quicker than a consistent list. */
const FEW = 16;

export interface RenderResult extends Pick<DeliveryRendering, 'request'> {
  readonly v: 1;
  readonly cluster: string;
  readonly at: string;
  /** The last rendering that succeeded, which after a failure is that of an earlier request. */
  readonly rendering?: DeliveryRendering;
  /** The rendering depends on what `lookup` read at the time `at`. */
  readonly lookedUp?: boolean;
  /** The `deliveryProgress` from before the render began. */
  readonly progress?: string;
  /** `.Release.IsUpgrade`, if a chart reads it. The next rendering of the revision for the cluster starts from it. */
  readonly upgrade?: boolean;
  /** The chart's random values are not those that the cluster had, so the rendering cannot be a rotation. */
  readonly isRedrawn?: true;
  /** Why the request failed. It shows no secret value. */
  readonly error?: string;
  /** The same request may yet succeed. */
  readonly isTransient?: boolean;
}

export interface StoredResult extends RenderResult {
  readonly metadata: Metadata;
}

function resultAt({ namespace, bundle, cluster }: DeliveryKey, revision: number): Location {
  return { ...SECRETS, namespace, name: `kubeferry.rendering.${bundle}.${revision}-${digest(cluster).slice(0, 16)}` };
}

function parseResult({ metadata }: HasMetadata): StoredResult | undefined {
  try {
    const result: RenderResult = JSON.parse(metadata.annotations?.[ANNOTATION] ?? '');
    return result.v === 1 ? { ...result, metadata } : undefined;
  } catch {
    return undefined;
  }
}

export async function readResult(
  hub: KubeClient,
  key: DeliveryKey,
  revision: number,
): Promise<StoredResult | undefined> {
  const secret = await hub.get(resultAt(key, revision), { metadataOnly: true });
  // One that does not parse answers no request, and is overwritten.
  return (
    secret && (parseResult(secret) ?? { v: 1, cluster: key.cluster, at: '', request: '', metadata: secret.metadata })
  );
}

function list(hub: KubeClient, { namespace, bundle }: BundleKey, selector: string): Promise<HasMetadata[]> {
  const labelSelector = `${LABEL.bundle}=${bundle},${selector}`;
  return hub.list<HasMetadata>({ ...SECRETS, namespace }, { labelSelector, metadataOnly: true });
}

/** By cluster. It has at least those of `clusters` that exist. */
export async function readResults(
  hub: KubeClient,
  key: BundleKey,
  revision: number,
  clusters: readonly string[],
): Promise<Map<string, StoredResult>> {
  const results =
    clusters.length > FEW
      ? (await list(hub, key, `${LABEL.holds}=${RENDER_RESULT},${REVISION_LABEL}=${revision}`)).map(parseResult)
      : await pMap(clusters, (cluster) => readResult(hub, { ...key, cluster }, revision));
  return new Map(results.flatMap((result) => (result ? [[result.cluster, result]] : [])));
}

/** Throws a 409 if `before` is out of date. */
export async function writeResult(
  hub: KubeClient,
  key: BundleKey,
  revision: number,
  result: RenderResult,
  before: StoredResult | undefined,
): Promise<void> {
  const at = resultAt({ ...key, cluster: result.cluster }, revision);
  const { uid, resourceVersion } = before?.metadata ?? {};
  const labels = { [LABEL.bundle]: key.bundle, [LABEL.holds]: RENDER_RESULT, [REVISION_LABEL]: String(revision) };
  const metadata = {
    name: at.name,
    uid,
    resourceVersion,
    labels,
    annotations: { [ANNOTATION]: JSON.stringify(result) },
  };
  const secret = newSecret(metadata, 'kubeferry.dev/render-result', {});
  await (before ? hub.update(at, secret, { metadataOnly: true }) : hub.create(at, secret, { metadataOnly: true }));
}

/**
 * Deletes the results of the revisions that are not `kept`, and the renderings that neither a remaining result nor a
 * Delivery names. Call it only while no render is under way, since prepare stores a rendering before its result.
 */
export async function trimRenderings(
  hub: KubeClient,
  key: BundleKey,
  kept: (revision: number) => boolean,
  delivered: Iterable<string>,
): Promise<void> {
  const secrets = await list(hub, key, `${LABEL.holds} in (${RENDERING},${RENDER_RESULT})`);
  const results = secrets.filter(
    ({ metadata: { labels = {} } }) => labels[LABEL.holds] === RENDER_RESULT && kept(Number(labels[REVISION_LABEL])),
  );
  const ids = results.flatMap((secret) => parseResult(secret)?.rendering?.ids ?? []);
  const needed = secretsOfRenderings(key, [...ids, ...delivered], secrets);
  for (const { metadata } of results) needed.add(metadata.name);
  await deleteSecrets(
    hub,
    secrets.flatMap(({ metadata }) => (needed.has(metadata.name) ? [] : metadata)),
  );
}
