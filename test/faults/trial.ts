import { setTimeout as sleep } from 'node:timers/promises';
import { DELIVERIES } from '../../lib/api/resources.ts';
import { ignoreCodes } from '../../lib/kube/errors.ts';
import { pathOf, SECRETS } from '../../lib/kube/paths.ts';
import type { Any } from '../support/cluster.ts';
import { annotated, bundle, secret, targetCluster } from '../support/objects.ts';
import { type Items, OWNERS, type Owner, type Spec } from './cluster-model.ts';
import { approveDrop } from './commands.ts';
import { Judge } from './judge.ts';
import { Model } from './model.ts';
import type { Rig } from './rig.ts';
import { Site } from './site.ts';
import { type Damage, type SourceKind, sourceOf } from './sources.ts';
import { awaitsConsent, faultOfBundle, faultOfDelivery, hasReadItsSource } from './status.ts';
import { Traffic } from './traffic.ts';

const PATIENCE_MS = 75_000;
/** More than two sweeps. */
const QUIET_MS = 2500;
const LULL_MS = 120;

export interface Setup {
  /** How many of the rig's targets are joined at the start; by default one. */
  readonly clusters?: number;
  readonly source?: SourceKind;
  /** A large drop needs consent, as it does by default. Otherwise `maxPrune` lifts the limit. */
  readonly isGuarded?: boolean;
}

/** Up to two Bundles on TargetClusters of their own: the user's actions, and the waits that check the invariants. */
export class Trial {
  readonly rig: Rig;
  readonly id: string;
  readonly title: string;
  readonly setup: Required<Setup>;
  readonly model = new Model();
  /** One for each of the rig's targets, joined or not. */
  readonly sites: Site[];
  readonly judge: Judge;
  readonly traffic: Traffic;
  /** What ended the trial before its time. */
  failure?: string;
  /** All that happened, for whoever has to understand a failure. */
  readonly log: string[] = [];
  readonly #openedAt = Date.now();
  readonly #onHub = new Map<string, Any>();
  #turn = 0;
  #stirredAt = Date.now();

  constructor(rig: Rig, id: string, title: string, setup: Setup) {
    this.rig = rig;
    this.id = id;
    this.title = title;
    this.setup = { clusters: 1, source: 'inline', isGuarded: false, ...setup };
    this.sites = Object.values(rig.targets).map(
      (server, index) => new Site(server, this.model.addCluster(), id, (line) => this.note(line, this.sites[index])),
    );
    this.judge = new Judge(this.model, this.sites, this.setup.source === 'inline');
    this.traffic = new Traffic(rig, this.judge, (line, site) => this.note(line, site));
  }

  /** The first cluster, which is the only one in most trials. */
  get site(): Site {
    return this.sites[0]!;
  }

  get joined(): Site[] {
    return this.sites.filter(({ member }) => member);
  }

  get violations(): string[] {
    return [...new Set([...this.traffic.overwrites, ...this.judge.objections, this.failure ?? []].flat())];
  }

  /** Empty if all went well. */
  get report(): string {
    return this.violations.length > 0 ? [`${this.title}: ${this.violations.join('; ')}`, ...this.log].join('\n  ') : '';
  }

  async open(): Promise<void> {
    this.note(JSON.stringify(this.setup));
    for (const site of this.sites.slice(0, this.setup.clusters)) {
      await this.join(site, site === this.site ? this.id : this.newName());
      site.model.isSteady = true;
    }
  }

  /** Clears the hub without the handlers, which get no more of this trial's messages. */
  async close(): Promise<void> {
    const { hub } = this.rig;
    for (const one of this.#onHub.values()) {
      if (one.kind === 'Bundle') await hub.patch(one, { metadata: { finalizers: null } }).catch(ignoreCodes(404));
      await hub.delete(one);
    }
    const labelSelector = `kubeferry.dev/bundle in (${OWNERS.map((owner) => this.bundleOf(owner))})`;
    for (const kind of [DELIVERIES, SECRETS]) {
      await hub.client.request('DELETE', pathOf({ ...kind, namespace: 'kubeferry' }, { labelSelector }));
    }
    await Promise.all(this.sites.map((site) => site.close()));
  }

  note(line: string, site?: Site): void {
    this.#stirredAt = Date.now();
    const where = site && this.sites.length > 1 ? `[${this.sites.indexOf(site) + 1}] ` : '';
    this.log.push(`${String(Date.now() - this.#openedAt).padStart(6)} ${where}${line}`);
  }

  bundleOf(owner: Owner): string {
    return `${this.id}-${owner}`;
  }

  /** A name for a TargetCluster that none has had. */
  newName(): string {
    return `${this.id}-${++this.#turn}`;
  }

  /** Stores the kubeconfig that the TargetCluster of this name uses. */
  async point(name: string, { server }: Site): Promise<void> {
    await this.#put(secret('kubeferry', `${name}-kubeconfig`, { value: server.proxy.kubeconfig }));
  }

  /** Writes a TargetCluster as kubectl would, past the checks of `join`. The model is not told. */
  async register(name: string, site: Site, isSelected = true): Promise<Any> {
    await site.open();
    await this.point(name, site);
    const spec = { kubeconfigSecretRef: { name: `${name}-kubeconfig` }, stateNamespace: site.stateNamespace };
    return this.#put(targetCluster(name, spec, { chosen: isSelected ? this.id : 'other' }));
  }

  async join(site: Site, name: string, isSelected = true): Promise<void> {
    this.note(`join as ${name}`, site);
    site.names.add(name);
    site.model.isSelected = isSelected;
    this.model.advance();
    site.member = await this.register(name, site, isSelected);
  }

  /** Each Bundle also has an object of its own, as one with no manifests is an error. */
  async push(owner: Owner, given: Items, settings: Omit<Spec, 'items'> = {}): Promise<void> {
    const spec = { items: { ...given, [`map-${owner}`]: 'v0' }, ...settings };
    this.model.specs[owner] = spec;
    this.model.advance();
    await this.write(owner, spec);
  }

  /** Writes a Bundle and its source. The model is not told. */
  async write(owner: Owner, spec: Spec, damage?: Damage): Promise<void> {
    const note = `push ${++this.#turn}`;
    this.note(`${note}: ${owner} ${JSON.stringify(spec)}${damage ? `, ${damage}` : ''}`);
    const name = this.bundleOf(owner);
    const { source, object } = sourceOf(this.setup.source, name, this.id, spec.items, damage);
    const clusterSelector = { matchLabels: { chosen: spec.isElsewhere ? 'none' : this.id } };
    const policy = { ...(spec.keepsAll && { prune: 'None' }), ...(!this.setup.isGuarded && { maxPrune: '100%' }) };
    const written = bundle(name, {
      sources: [source],
      targets: { clusterSelector, onDeselect: 'Prune' },
      ...(Object.keys(policy).length > 0 && { policy }),
      // Every cluster gets every revision, so the model needs no order of clusters.
      rollout: { maxUnavailable: '100%' },
    });
    if (object) await this.#put(object);
    this.judge.pushes.set(note, spec.items);
    const { metadata } = await this.#put(object ? written : annotated(written, { note }));
    this.judge.pushes.set(`${owner} ${metadata.generation}`, spec.items);
  }

  async remove(owner: Owner): Promise<void> {
    this.note(`delete the Bundle ${owner}`);
    delete this.model.specs[owner];
    this.model.advance();
    await this.rig.hub.delete(bundle(this.bundleOf(owner)));
  }

  async relabel(site: Site, isSelected: boolean): Promise<void> {
    site.model.isSelected = isSelected;
    this.model.advance();
    await this.label(site, isSelected);
  }

  /** Changes a cluster's labels. The model is not told. */
  async label(site: Site, isSelected: boolean): Promise<void> {
    this.note(`relabel: ${isSelected ? 'selected' : 'deselected'}`, site);
    const labels = { chosen: isSelected ? this.id : 'other', turn: `${++this.#turn}` };
    site.member = await this.rig.hub.patch(site.member, { metadata: { labels } });
  }

  /** Waits for the armed faults to strike, for as long as the engine stays busy. */
  async sprung(): Promise<void> {
    while (this.traffic.ambush.isArmed && Date.now() - this.#stirredAt < QUIET_MS) await sleep(10);
  }

  /** Waits until `probe` finds nothing wrong. It looks after each burst of activity, and otherwise every two seconds. */
  async until(probe: () => Promise<string[]>): Promise<void> {
    const deadline = Date.now() + PATIENCE_MS;
    for (let lookedAt = 0; ;) {
      await sleep(LULL_MS / 2);
      const [objection] = this.judge.objections;
      if (objection) throw new Error(objection);
      const isDue = this.#stirredAt > lookedAt && Date.now() - this.#stirredAt > LULL_MS;
      if (!isDue && Date.now() - Math.max(lookedAt, deadline - PATIENCE_MS) < 2000) continue;
      lookedAt = Date.now();
      const wrong = await probe();
      if (wrong.length === 0) return;
      if (Date.now() > deadline) throw new Error(`stuck: ${wrong.join('; ')}`);
    }
  }

  /** Waits until status and targets are as the model says. The user consents to each large drop on the way. */
  async settle(isFinal = false): Promise<void> {
    await this.until(() => this.#checkpoint(isFinal));
    this.note('settled');
    for (const site of this.joined) await site.controllers.provision();
  }

  /** Settles with no request held back, so that the model knows exactly what each cluster has. */
  async rest(): Promise<void> {
    await this.settle();
    while (this.traffic.isHolding) {
      await this.traffic.release();
      await this.settle();
    }
  }

  /** Faults stop. Late requests land after the newest pass, and then all must come to rest in the right state. */
  async finish(): Promise<void> {
    this.traffic.ambush.disarm();
    this.traffic.messageFault = undefined;
    if (this.traffic.isHolding) await this.settle();
    await this.traffic.release();
    const deadline = Date.now() + PATIENCE_MS;
    for (let isQuiet = false; !isQuiet;) {
      if (Date.now() > deadline) throw new Error('restless: it keeps writing or sending');
      await this.settle(true);
      const since = this.#stirredAt;
      await sleep(QUIET_MS);
      isQuiet = since === this.#stirredAt;
    }
    // The garbage collector has had its time by now.
    await this.#look(this.sites.filter(({ model }) => model.protections.size > 0));
  }

  onTick(): void {
    this.traffic.onTick();
    for (const { controllers } of this.sites) controllers.onTick();
  }

  #put(object: Any): Promise<Any> {
    this.#onHub.set(`${object.kind} ${object.metadata.name}`, object);
    return this.rig.hub.apply(object);
  }

  /** Reads the sites, and throws if an object that had to stay has gone. */
  #look(sites: readonly Site[]) {
    return Promise.all(
      sites.map(async (site) => {
        const live = await site.look();
        const [loss] = site.model.losses(live);
        if (loss) throw new Error(loss);
        return { site, live };
      }),
    );
  }

  async #checkpoint(isFinal: boolean): Promise<string[]> {
    const { landing } = this.traffic;
    await landing;
    const statuses = (await Promise.all(OWNERS.map((owner) => this.#faultsOfStatus(owner, isFinal)))).flat();
    if (statuses.length > 0) return statuses;
    const found = await this.#look(this.sites);
    if (landing !== this.traffic.landing) return ['a request is landing'];
    if (!this.sites.every(({ controllers }) => controllers.isIdle)) return ['a controller is at work'];
    const wrong = found.flatMap(({ site, live }) =>
      site.model.differences(live).map((one) => `${one} on ${site.name}`),
    );
    if (wrong.length > 0) return wrong;
    for (const { site, live } of found) site.model.checkpoint(live);
    this.model.checkpoint();
    return [];
  }

  async #faultsOfStatus(owner: Owner, isFinal: boolean): Promise<string[]> {
    const name = this.bundleOf(owner);
    if (!this.#onHub.has(`Bundle ${name}`)) return [];
    const found = await this.rig.bundle(name);
    if (awaitsConsent(found) && this.setup.isGuarded && this.model.mayNeedConsent(owner)) {
      this.model.consent(owner);
      this.note(`approve the prune of ${owner}: ${await approveDrop(this.rig.hub, name)}`);
    }
    const fault = faultOfBundle(found, this.model, owner);
    if (fault || !found) return fault ? [`the Bundle ${owner} ${fault}`] : [];
    if (!(await hasReadItsSource(this.rig, found))) return [`the Bundle ${owner} has not read its source`];
    const faults = this.joined.map(async (site) => {
      const wrong = faultOfDelivery(await this.rig.delivery(name, site.name), found, site, owner, isFinal);
      return wrong ? `the Delivery of ${owner} to ${site.name} ${wrong}` : [];
    });
    return (await Promise.all(faults)).flat();
  }
}
