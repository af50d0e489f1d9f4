import type { Any } from '../support/cluster.ts';
import type { ProxiedRequest } from '../support/proxy.ts';
import type { Items, Owner } from './cluster-model.ts';
import type { Model } from './model.ts';
import type { Site } from './site.ts';

const OBJECT = /\/namespaces\/trial\d+x\/(?!events)[a-z]+\/([^/]+)$/;
const STATUS = /\/(?:bundles|deliveries)\/trial\d+x-([ab])(?:-(.+)-[0-9a-f]{12})?\/status$/;
const REVISION = /^kubeferry\.revision\.trial\d+x-([ab])\.(\d+)$/;
const CLUSTER_LABEL = /"kubeferry\.dev\/cluster":"([^"]+)"/;

type Weighed = 'deletes' | 'claims' | 'marks';

/** The name of the delivered object that a request to a target is about. */
export const objectIn = ({ path }: ProxiedRequest): string | undefined => OBJECT.exec(path)?.[1];

const isTaken = ({ status }: ProxiedRequest) => status === 200 || status === 201;

/** Weighs each write just before it reaches the API server. It counts against the engine only if the server takes it. */
export class Judge {
  /** What was pushed inline, by the note that its revision carries, and by `owner generation`. */
  readonly pushes = new Map<string, Items>();
  readonly #revisions: { key: string; note: string; request: ProxiedRequest }[] = [];
  readonly #weighed: { request: ProxiedRequest; kind: Weighed; objection?: string }[] = [];
  readonly #model: Model;
  readonly #sites: readonly Site[];
  readonly #isInline: boolean;

  constructor(model: Model, sites: readonly Site[], isInline: boolean) {
    this.#model = model;
    this.#sites = sites;
    this.#isInline = isInline;
  }

  get objections(): string[] {
    return this.#weighed.flatMap(({ request, objection }) => (isTaken(request) && objection) || []);
  }

  count(kind: Weighed): number {
    return this.#weighed.filter((one) => one.kind === kind && isTaken(one.request)).length;
  }

  /** Without a site, the request is to the hub. */
  async weigh(request: ProxiedRequest, site: Site | undefined): Promise<void> {
    if (!request.isWrite) return;
    if (site) return this.#weighOnTarget(request, site);
    if (request.method === 'POST') this.#noteRevision(request);
    const [, owner, cluster] = STATUS.exec(request.path) ?? [];
    if (owner) await this.#weighStatus(request, owner as Owner, cluster);
  }

  #weighOnTarget(request: ProxiedRequest, site: Site): void {
    const name = objectIn(request);
    if (request.method === 'DELETE' && name) {
      const why = site.model.objectionToDeleting(name);
      this.#weighed.push({ request, kind: 'deletes', objection: why && `loss: ${name} was deleted, though ${why}` });
    }
    const cluster = CLUSTER_LABEL.exec(request.body)?.[1];
    if (!cluster) return;
    const objection = `trespass: ${request.method} ${request.path} was for ${cluster}, which is not this cluster`;
    this.#weighed.push({ request, kind: 'marks', objection: site.names.has(cluster) ? undefined : objection });
  }

  #noteRevision(request: ProxiedRequest): void {
    const { name, annotations } = JSON.parse(request.body).metadata ?? {};
    const [, owner, number] = REVISION.exec(name ?? '') ?? [];
    if (!owner) return;
    this.#revisions.push({
      key: `${owner} ${number}`,
      note: JSON.parse(annotations['kubeferry.dev/revision']).note,
      request,
    });
  }

  /** The pushes that a status may be about. A source on the hub changes with no note and no new generation. */
  #pushesBehind({ revision, observedGeneration }: Any, owner: Owner, isBundle: boolean): Items[] {
    if (!this.#isInline) return this.#model.recentPushes(owner);
    const stored = this.#revisions.findLast((one) => one.key === `${owner} ${revision}` && one.request.status === 201);
    // A revision that follows a late one carries no note. The Bundle's own claim is still weighed.
    return [this.pushes.get(isBundle ? `${owner} ${observedGeneration}` : (stored?.note ?? '')) ?? []].flat();
  }

  /** A Bundle's status may have been worked out before a cluster was selected, unless there is no other. */
  #sitesBehind(cluster: string | undefined): Site[] {
    if (cluster) return this.#sites.filter(({ name }) => name === cluster);
    const used = this.#sites.filter(({ names }) => names.size > 0);
    return used.length === 1 ? used : used.filter(({ model }) => model.isSteady);
  }

  async #weighStatus(request: ProxiedRequest, owner: Owner, cluster: string | undefined): Promise<void> {
    const { status } = JSON.parse(request.body);
    if (!status.conditions.some((one: Any) => one.type === 'Applied' && one.status === 'True')) return;
    const pushes = this.#pushesBehind(status, owner, !cluster);
    if (pushes.length === 0) return;
    const sites = this.#sitesBehind(cluster);
    const wrong = await Promise.all(sites.map((site) => mismatch(site, pushes))).catch(() => undefined);
    if (!wrong?.length) return;
    const found = wrong.find(Boolean);
    const who = cluster ? `the Delivery of ${owner} to ${cluster}` : `the Bundle ${owner}`;
    const objection = found && `lie: ${who} says that revision ${status.revision} is applied, but ${found}`;
    this.#weighed.push({ request, kind: 'claims', objection });
  }
}

/** An object that all of the pushes have, and that is on the site with a value from none of them. */
async function mismatch(site: Site, pushes: readonly Items[]): Promise<string | undefined> {
  const isCalm = (name: string) => !site.model.pastOf(name).isDisturbed;
  const names = Object.keys(pushes[0]!).filter((name) => isCalm(name) && pushes.every((items) => items[name]));
  const live = await site.look(names);
  const wrong = names.find((name) => isCalm(name) && pushes.every((items) => live.get(name)?.value !== items[name]));
  return wrong && `${wrong} is ${live.get(wrong)?.value ?? 'missing'} and not ${pushes.at(-1)![wrong]} on ${site.name}`;
}
