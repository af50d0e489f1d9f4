import { randomUUID } from 'node:crypto';
import type { BundleKey, DeliveryKey } from '../../lib/api/names.ts';
import { bundleAt, clusterAt, deliveryAt } from '../../lib/api/resources.ts';
import type { Bundle, Delivery, TargetCluster } from '../../lib/api/types.ts';
import { CorruptDataError } from '../../lib/blobs/blobs.ts';
import { maskError } from '../../lib/engine/masking.ts';
import { connectHub, type Hub } from '../../lib/engine/pass/target.ts';
import { hasCode, ignoreCodes, isHubError, isPermanentError, messageOf } from '../../lib/kube/errors.ts';
import { SourceError } from '../../lib/manifests/manifest.ts';
import { isCandidate } from '../../lib/placement/select.ts';
import { connectVerified } from '../../lib/prepare/connect.ts';
import { planTrees, type TreePlan } from '../../lib/prepare/plan.ts';
import {
  isUpgradeFor,
  type RenderedTrees,
  type RenderJob,
  TransientRenderError,
  TreeRenderer,
} from '../../lib/prepare/render-trees.ts';
import {
  deliveryProgress,
  hasOldLookups,
  isOfReplacedCluster,
  LOOKUPS_LAST_MS,
  requestOf,
  salted,
  summarize,
} from '../../lib/prepare/request.ts';
import { type Revision, readHistory } from '../../lib/revisions/history.ts';
import { type RenderResult, readResult, trimRenderings, writeResult } from '../../lib/revisions/render-results.ts';
import { digestOfObjects, type StoredRendering } from '../../lib/revisions/renderings.ts';
import { checkRendered, namesDigest, withRenderings } from '../../lib/revisions/snapshot.ts';
import type { Work } from '../../lib/runtime/batch.ts';
import type { Services } from '../../lib/runtime/services.ts';

/** Time to store the result of a render that is cut off. */
const RESERVE_MS = 3000;

type Outcome = Pick<RenderResult, 'rendering' | 'upgrade' | 'isRedrawn' | 'lookedUp' | 'error' | 'isTransient'>;

/** The ids of the revision's last renderings, if the Bundle has been applied on the cluster. */
function installedIds(delivery: Delivery | undefined, result: RenderResult | undefined): readonly string[] | undefined {
  const { hasInventory, appliedRevision } = delivery?.status ?? {};
  return hasInventory && appliedRevision !== undefined ? result?.rendering?.ids : undefined;
}

/** The ids of the renderings whose random values the cluster is to keep at revision `number`. */
function idsWithDraws(
  plans: readonly TreePlan[],
  number: number,
  delivery: Delivery | undefined,
  result: RenderResult | undefined,
): readonly string[] | undefined {
  if (!delivery || !plans.some(({ traits }) => traits?.varies)) return undefined;
  const { spec, status } = delivery;
  if (spec.revision === number && !spec.report) return spec.rendering?.ids;
  return status?.hasInventory ? result?.rendering?.ids : undefined;
}

/** The Delivery and the last result, unless they tell of a cluster that the name stood for before. */
function pastOf(
  cluster: TargetCluster,
  delivery: Delivery | undefined,
  result: RenderResult | undefined,
): { readonly own?: Delivery; readonly result?: RenderResult } {
  return {
    own: isOfReplacedCluster(delivery?.spec.rendering, cluster) ? undefined : delivery,
    result: isOfReplacedCluster(result?.rendering, cluster) ? undefined : result,
  };
}

export class Preparer {
  readonly #services: Services;
  readonly #hub: Hub;
  readonly #renderer: TreeRenderer;

  constructor(services: Services) {
    this.#services = services;
    this.#hub = connectHub(services.clusters);
    this.#renderer = new TreeRenderer(services.renderer, this.#hub.revisions.renderings);
  }

  /** One pass for one cluster. Its messages may name several revisions, of which the newest is the most urgent. */
  async run({ messages, deadline }: Work): Promise<void> {
    const { namespace, bundle, cluster = '' } = messages[0];
    const numbers = new Set(messages.flatMap(({ revision }) => (Number.isInteger(revision) && revision) || []));
    const signal = AbortSignal.timeout(Math.max(0, Math.floor(deadline - this.#services.now() - RESERVE_MS)));
    for (const number of [...numbers].sort((a, b) => b - a))
      if (await this.#prepare({ namespace, bundle, cluster }, number, signal))
        await this.#services.queues.send('place', { namespace, bundle, reason: 'rendering' }, randomUUID());
  }

  /** The cached history may lack the revision, or the last rotation of its secret inputs. */
  async #readRevision(key: DeliveryKey, number: number, cached = true): Promise<Revision | undefined> {
    const revision = (await readHistory(this.#hub.client, key, { cached })).revisions.find(
      (one) => one.number === number,
    );
    return cached && (!revision || revision.origins) ? this.#readRevision(key, number, false) : revision;
  }

  /** Returns whether place has something new to read. */
  async #prepare(key: DeliveryKey, number: number, signal: AbortSignal): Promise<boolean> {
    const { client, revisions } = this.#hub;
    const [bundle, cluster, delivery, revision, before] = await Promise.all([
      client.get<Bundle>(bundleAt(key)).catch(ignoreCodes(404)),
      client.get<TargetCluster>(clusterAt(key.cluster)).catch(ignoreCodes(404)),
      client.get<Delivery>(deliveryAt(key)).catch(ignoreCodes(404)),
      this.#readRevision(key, number),
      readResult(client, key, number),
    ]);
    if (!bundle || bundle.metadata.deletionTimestamp || !cluster || !revision) return false;
    if (!isCandidate(key.namespace, bundle.spec.targets, cluster)) return false;
    const planned = await (async () => {
      const snapshot = await revisions.load(key, revision);
      return {
        snapshot,
        plans: await planTrees(snapshot.settings, cluster, (digest) => revisions.loadFiles(key, revision, digest)),
      };
    })().catch((error: unknown) => {
      // place plans too, and reports these itself.
      if (error instanceof SourceError || error instanceof CorruptDataError) return undefined;
      throw error;
    });
    if (!planned) return false;
    const request = requestOf(bundle, revision, summarize(planned.plans), cluster);
    const startedAt = this.#services.now();
    const last = before?.request === request ? before : undefined;
    if (last && !last.isTransient && !hasOldLookups(last, delivery, startedAt, LOOKUPS_LAST_MS / 2)) return true;

    const { own, result } = pastOf(cluster, delivery, before);
    const hadInventory = own?.status?.hasInventory ?? false;
    const outcome = await this.#render(request, installedIds(own, result), {
      ...{ ...planned, revision, signal, cluster },
      key: { namespace: key.namespace, bundle: key.bundle },
      earlier: await this.#loadIfIntact(key, idsWithDraws(planned.plans, number, own, result)),
      // A result outlives its Delivery, and a cluster that is selected again may have been emptied.
      upgrade: hadInventory ? (result?.upgrade ?? isUpgradeFor(own)) : undefined,
      connect: () => connectVerified(this.#services.clusters, key, cluster, hadInventory),
    });
    if (outcome.error !== undefined && outcome.error === last?.error) return false;
    const { rendering, upgrade } = result ?? {};
    const at = new Date(this.#services.now()).toISOString();
    await writeResult(
      client,
      key,
      number,
      { v: 1, cluster: key.cluster, request, at, progress: deliveryProgress(delivery), rendering, upgrade, ...outcome },
      before,
    );
    // A render takes long enough for the Bundle to have been deleted, and then nothing else would delete what it stored.
    if (!(await client.get(bundleAt(key), { metadataOnly: true }))) await trimRenderings(client, key, () => false, []);
    return true;
  }

  #loadIfIntact(key: BundleKey, ids: readonly string[] = []): Promise<StoredRendering[]> {
    return Promise.all(ids.map((id) => this.#hub.revisions.renderings.load(key, id))).catch((error: unknown) => {
      if (error instanceof CorruptDataError) return [];
      throw error;
    });
  }

  /**
   * An install that would now give other objects than the renderings `installed` is rendered as an upgrade, since a chart
   * may keep its passwords only if `.Release.IsUpgrade`.
   */
  async #renderKeepingPasswords(job: RenderJob, installed: readonly string[] | undefined): Promise<RenderedTrees> {
    const made = await this.#renderer.render(job);
    const mayRedraw = job.plans.some(({ traits }) => traits?.varies && traits.lookup && traits.upgrade);
    if (made.upgrade !== false || !installed || !mayRedraw) return made;
    const earlier = await this.#loadIfIntact(job.key, installed);
    const isSame = earlier.map(digestOfObjects).join() === made.renderings.map(digestOfObjects).join();
    return isSame ? made : this.#renderer.render({ ...job, upgrade: true });
  }

  async #render(request: string, installed: readonly string[] | undefined, job: RenderJob): Promise<Outcome> {
    try {
      const { renderings, upgrade, isRedrawn } = await this.#renderKeepingPasswords(job, installed);
      const rendered = checkRendered(withRenderings(job.snapshot, renderings));
      const names = salted(job.revision.salt, namesDigest(rendered));
      const lookedUp = summarize(job.plans).looksUp || undefined;
      return { rendering: { request, ids: renderings.map(({ id }) => id), names }, upgrade, isRedrawn, lookedUp };
    } catch (error) {
      if (isHubError(error) && (!isPermanentError(error) || hasCode(error, 409))) throw error;
      const cause = isHubError(error)
        ? `the hub refused to store the rendering: ${messageOf(error)}`
        : messageOf(error);
      const isTransient = error instanceof TransientRenderError || !(error instanceof SourceError);
      const message = job.signal?.aborted ? 'the render did not end within the time of one pass' : cause;
      return { error: maskError(message, job.snapshot), isTransient: isTransient || undefined };
    }
  }
}
