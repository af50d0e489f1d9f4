// Renders a revision's charts and folders for one cluster, unless a rendering from the same inputs is kept.

import type { BundleKey } from '../api/names.ts';
import type { Delivery, TargetCluster } from '../api/types.ts';
import { InFlight } from '../base/in-flight.ts';
import { once } from '../base/once.ts';
import type { Target } from '../engine/pass/target.ts';
import { isInstallNext } from '../engine/steps/hook-past.ts';
import { readCapabilities } from '../helm/capabilities.ts';
import type { HelmSettings, LookupAnswer } from '../helm/settings.ts';
import { collectManifests } from '../manifests/collect.ts';
import { SourceError } from '../manifests/manifest.ts';
import { secretValuesOf } from '../redact/redact.ts';
import { renderWithLookups } from '../renderer/lookups.ts';
import type { Renderer } from '../renderer/renderer.ts';
import { digestOfObjects, type RenderingStore, type StoredRendering } from '../revisions/renderings.ts';
import { type Snapshot, withRenderings } from '../revisions/snapshot.ts';
import type { TreeRendering } from '../revisions/tree-sources.ts';
import { chartObjects } from './chart-objects.ts';
import { withEarlierDraws } from './drawn-values.ts';
import { essenceOf, lookupReader, secretsIn } from './lookup.ts';
import { isPerCluster, type TreePlan } from './plan.ts';
import { replacementOf, salted } from './request.ts';

/** A render has failed, and the same request may yet succeed. */
export class TransientRenderError extends SourceError {}

export interface RenderJob {
  readonly key: BundleKey;
  readonly cluster: TargetCluster;
  readonly revision: { readonly number: number; readonly history: string; readonly salt?: string };
  readonly snapshot: Snapshot;
  readonly plans: readonly TreePlan[];
  /** `.Release.IsUpgrade`, if it is known. */
  readonly upgrade?: boolean;
  /** By plan, what the cluster was given for this revision. Its random values are kept. */
  readonly earlier?: readonly StoredRendering[];
  /** Called only for a chart that reads from the cluster. */
  readonly connect: () => Promise<Target>;
  readonly signal?: AbortSignal;
}

export interface RenderedTrees {
  readonly renderings: readonly StoredRendering[];
  readonly upgrade?: boolean;
  /** The random values of `earlier` could not be kept. */
  readonly isRedrawn?: true;
}

interface Kept extends Pick<RenderedTrees, 'isRedrawn'> {
  readonly rendering: StoredRendering;
}

/** What only the cluster can tell. */
type Facts = Pick<HelmSettings, 'capabilities' | 'upgrade' | 'revision'>;

interface Made {
  readonly rendering: TreeRendering;
  readonly answers: readonly LookupAnswer[];
}

const readsRelease = ({ traits }: TreePlan): boolean => Boolean(traits?.upgrade || traits?.revision);

/** True once the Bundle has been proven on the cluster. Until then, only the cluster can tell. */
export function isUpgradeFor(delivery: Delivery | undefined): true | undefined {
  const { hasInventory, provenRevision, readyRevision } = delivery?.status ?? {};
  return hasInventory && !delivery?.spec.report && (provenRevision ?? readyRevision) ? true : undefined;
}

export class TreeRenderer {
  readonly #renderer: Renderer;
  readonly #store: Pick<RenderingStore, 'find' | 'save'>;
  /** Clusters with the same inputs that are rendered for at the same time share one run. */
  readonly #running = new InFlight<string, StoredRendering>();

  constructor(renderer: Renderer, store: Pick<RenderingStore, 'find' | 'save'>) {
    this.#renderer = renderer;
    this.#store = store;
  }

  /** Throws SourceError, with no secret value in its message, or an error of the hub or the cluster. */
  async render(given: RenderJob): Promise<RenderedTrees> {
    const job = { ...given, connect: once(given.connect) };
    const { plans, snapshot, revision } = job;
    const capabilities = plans.some(({ traits }) => traits?.capabilities)
      ? await readCapabilities((await job.connect()).tenantClient)
      : undefined;
    const factsFor = ({ traits }: TreePlan, upgrade: boolean | undefined): Facts => ({
      capabilities: traits?.capabilities ? capabilities : undefined,
      upgrade: traits?.upgrade ? upgrade : undefined,
      revision: traits?.revision && upgrade ? Math.max(2, revision.number) : undefined,
    });
    const renderAll = async (upgrade: boolean | undefined): Promise<RenderedTrees> => {
      const all = await Promise.all(plans.map((plan) => this.#keptOrMade(job, plan, factsFor(plan, upgrade))));
      const isRedrawn = all.some((one) => one.isRedrawn) || undefined;
      return { renderings: all.map(({ rendering }) => rendering), upgrade, isRedrawn };
    };
    if (!plans.some(readsRelease)) return renderAll(undefined);
    const first = await renderAll(job.upgrade ?? false);
    if (job.upgrade !== undefined) return first;
    // Only the objects' names tell whether the cluster has a release to adopt.
    const isInstall = await isInstallNext(
      await job.connect(),
      revision.history,
      withRenderings(snapshot, first.renderings),
    );
    return isInstall ? first : renderAll(true);
  }

  async #keptOrMade(job: RenderJob, plan: TreePlan, facts: Facts): Promise<Kept> {
    const { key, revision } = job;
    const owner = isPerCluster(plan) && [job.cluster.metadata.name, replacementOf(job.cluster)];
    // An id starts with a digest of the plan, which tells whether an earlier rendering had the same values.
    const ofPlan = salted(revision.salt, plan.inputs).slice(0, 8);
    const idOf = (...more: unknown[]): string => ofPlan + salted(revision.salt, [key, plan.inputs, facts, owner, more]);
    const save = (id: string, rendering: TreeRendering): Promise<StoredRendering> =>
      this.#store.save(key, id, salted(revision.salt, ['base', plan.content]), rendering);
    const earlier = plan.traits?.varies ? job.earlier?.[job.plans.indexOf(plan)] : undefined;
    if (!plan.traits?.lookup && (!earlier || earlier.id.startsWith(idOf()))) {
      const findOrMake = async (): Promise<StoredRendering> =>
        (await this.#store.find(key, idOf())) ?? save(idOf(), (await this.#make(job, plan, facts)).rendering);
      return { rendering: await this.#running.share(idOf(), findOrMake) };
    }
    // What a chart looks up is known only once it has run. With the same answers, the earlier rendering stays.
    const { rendering, answers } = await this.#make(job, plan, facts);
    const id = plan.traits?.lookup ? idOf(essenceOf(answers)) : idOf();
    if (!earlier || earlier.id.startsWith(id)) return { rendering: await save(id, rendering) };

    const helm = plan.request.helm && { ...plan.request.helm, answers };
    const second = await this.#make(job, { ...plan, request: { ...plan.request, helm } }, facts);
    const given = [...(plan.request.secrets ?? []), ...secretsIn(answers).flat()];
    const kept = withEarlierDraws([rendering, second.rendering, earlier], !earlier.id.startsWith(ofPlan), given);
    const stored = await save(id, kept ?? rendering);
    if (!kept) return { rendering: stored, isRedrawn: true };
    // The same inputs may have been stored before with other draws.
    const objects = digestOfObjects(kept);
    return { rendering: digestOfObjects(stored) === objects ? stored : await save(idOf(id, objects), kept) };
  }

  async #make({ connect, signal }: RenderJob, plan: TreePlan, facts: Facts): Promise<Made> {
    const { helm, secrets = [], path } = plan.request;
    const request = { ...plan.request, helm: helm && { ...helm, ...facts } };
    const read = plan.traits?.lookup ? lookupReader(await connect(), plan) : async () => null;
    const { result, answers } = await renderWithLookups(this.#renderer, request, read, signal);
    if (result.state === 'failed') {
      const mayPass = result.cause === 'Unavailable' || plan.traits?.lookup;
      throw new (mayPass ? TransientRenderError : SourceError)(result.message);
    }
    if (!helm && result.manifests.length === 0)
      throw new SourceError(`the path ${JSON.stringify(path || '.')} holds no manifests`);
    const sourced = helm ? chartObjects(result.manifests, plan) : result.manifests;
    const lookedUp = secretsIn(answers);
    const manifests = sourced.length > 0 ? collectManifests(sourced) : [];
    // A chart that draws a password may also write it into an object that is no Secret.
    const drawn = plan.traits?.varies ? manifests.flatMap(({ object }) => secretValuesOf(object)) : [];
    const found = [...lookedUp.flat(), ...drawn].filter(({ length }) => length >= 8 && length <= 4096);
    const rendering = {
      manifests,
      blankFiles: result.blankFiles,
      secrets: [...new Set([...secrets, ...found])],
      readSecrets: plan.readSecrets || lookedUp.length > 0,
    };
    return { rendering, answers };
  }
}
