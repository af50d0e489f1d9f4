// Renders the charts and folders of a proposed Bundle as prepare would, and stores nothing.
import { keyOfBundle } from '../../api/resources.ts';
import type { Hub, Target } from '../../engine/pass/target.ts';
import { dryRunTarget } from '../../engine/pass/target.ts';
import { SourceError } from '../../manifests/manifest.ts';
import { planTrees } from '../../prepare/plan.ts';
import { isUpgradeFor, TreeRenderer } from '../../prepare/render-trees.ts';
import { isOfReplacedCluster, requestOf, summarize } from '../../prepare/request.ts';
import type { Renderer } from '../../renderer/renderer.ts';
import { RenderingStore, type StoredRendering } from '../../revisions/renderings.ts';
import { checkRendered, type Snapshot, withRenderings } from '../../revisions/snapshot.ts';
import type { DiffInput } from './differ.ts';

export class RenderPreview {
  readonly #hub: Hub;
  readonly #input: DiffInput;
  readonly #renderer: TreeRenderer;

  constructor(hub: Hub, renderer: Renderer, input: DiffInput) {
    this.#hub = hub;
    this.#input = input;
    const kept = new RenderingStore(hub.client.dryRun());
    const made = new Map<string, StoredRendering>();
    const find: RenderingStore['find'] = async (key, id) => made.get(id) ?? kept.find(key, id);
    this.#renderer = new TreeRenderer(renderer, {
      find,
      save: async (key, id, _, rendering) => (await find(key, id)) ?? made.getOrInsert(id, { ...rendering, id }),
    });
  }

  /** The snapshot with its renderings for the cluster. Throws SourceError. */
  async renderFor(target: Target): Promise<Snapshot> {
    const { present, bundle, snapshot, revisions, deliveries } = this.#input;
    const [key, cluster] = [keyOfBundle(bundle), target.cluster];
    const plans = await planTrees(snapshot.settings, target.cluster, async (digest) => {
      const files = snapshot.files?.get(digest);
      if (!files) throw new SourceError('its files were not read');
      return files;
    });
    const latest = revisions.at(-1);
    const delivery = deliveries.find(
      ({ spec }) => spec.cluster === target.key.cluster && !isOfReplacedCluster(spec.rendering, cluster),
    );
    const { rendering } = delivery?.spec ?? {};
    const isSameRevision = latest?.digest === snapshot.digest;
    const load = (): Promise<StoredRendering[]> =>
      Promise.all((rendering?.ids ?? []).map((id) => this.#hub.revisions.renderings.load(key, id)));
    if (isSameRevision && rendering?.request === requestOf(bundle, latest, summarize(plans), cluster))
      return withRenderings(snapshot, await load());
    const earlier = isSameRevision && delivery?.spec.revision === latest.number ? await load() : undefined;
    const revision = {
      number: (latest?.number ?? 0) + (isSameRevision ? 0 : 1),
      history: latest?.history ?? present?.metadata.uid ?? 'new',
      salt: revisions.findLast(({ salt }) => salt)?.salt,
    };
    const job = { key, cluster, revision, snapshot, plans, earlier, upgrade: isUpgradeFor(delivery) };
    const { renderings } = await this.#renderer.render({ ...job, connect: async () => dryRunTarget(target) });
    return checkRendered(withRenderings(snapshot, renderings));
  }
}
