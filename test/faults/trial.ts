import { setTimeout as sleep } from 'node:timers/promises';
import { ignoreCodes } from '../../lib/kube/errors.ts';
import { pathOf } from '../../lib/kube/paths.ts';
import { clusterDigestOf } from '../../lib/placement/select.ts';
import { type Any, until } from '../support/cluster.ts';
import { conditionOf } from '../support/fleet.ts';
import { annotated, binding, bundle, configMap, namespace, secret, targetCluster } from '../support/objects.ts';
import type { ProxiedRequest, Verdict } from '../support/proxy.ts';
import type { MessageFault } from '../support/queue-faults.ts';
import { Judge, liveOf, objectIn } from './judge.ts';
import { type Items, Model, OWNERS, type Owner, sortOf } from './model.ts';
import type { Rig, Side } from './rig.ts';
import { Ambush, BLOWS, shapeOf } from './tamper.ts';

const PATIENCE_MS = 75_000;
/** More than two sweeps. */
const QUIET_MS = 2500;
const LULL_MS = 120;
const LONGEST_DARK_MS = 1500;
/** By the handlers' clock. An API server gives up on a request after a minute. */
const LONGEST_HOLD_MS = 60_000;

interface Held {
  readonly request: ProxiedRequest;
  readonly side: Side;
  readonly at: number;
  /** Of its object when it was sent. */
  readonly version?: string;
}

/** Up to two Bundles on a TargetCluster of their own: the user's actions, the faults, and the three invariants. */
export class Trial {
  readonly id: string;
  readonly title: string;
  readonly model = new Model();
  readonly ambush = new Ambush();
  readonly judge: Judge;
  readonly violations: string[] = [];
  /** All that happened, for whoever has to understand a failure. */
  readonly log: string[] = [];
  readonly requests: { shape: string; isNamed: boolean }[] = [];
  readonly messages: Any[] = [];
  messageFault?: (message: Any) => MessageFault | undefined;
  /** How many messages met a fault. */
  tampered = 0;
  readonly #rig: Rig;
  readonly #openedAt = Date.now();
  #held: Held[] = [];
  #landing: Promise<void> = Promise.resolve();
  #cluster: Any;
  #turn = 0;
  #stirredAt = Date.now();
  #darkAt = 0;

  constructor(rig: Rig, id: string, title: string) {
    this.#rig = rig;
    this.id = id;
    this.title = title;
    this.judge = new Judge(this.model, rig.target, id);
  }

  get isHolding(): boolean {
    return this.#held.length > 0;
  }

  /** Empty if all went well. */
  get report(): string {
    return this.violations.length > 0 ? [`${this.title}: ${this.violations.join('; ')}`, ...this.log].join('\n  ') : '';
  }

  async open(): Promise<void> {
    const { hub, target } = this.#rig;
    await target.apply(namespace(this.id));
    await this.#rig.join(this.id, target.proxy.kubeconfig, { chosen: this.id }, { stateNamespace: this.id });
    this.#cluster = await hub.get(targetCluster(this.id));
  }

  /** With the cluster gone first, nothing is pruned. What is left would slow the lists of later trials. */
  async close(): Promise<void> {
    const { hub, target } = this.#rig;
    await hub.delete(targetCluster(this.id));
    const onHub = [
      ...OWNERS.map((owner) => bundle(this.bundleOf(owner))),
      secret('kubeferry', `${this.id}-kubeconfig`, {}),
    ];
    await Promise.all(onHub.map((one) => hub.delete(one)));
    for (const kind of [configMap(this.id, ''), binding(this.id, '', ''), secret(this.id, '', {})]) {
      await target.client.request('DELETE', pathOf({ ...(await target.at(kind)), name: undefined }));
    }
  }

  bundleOf(owner: Owner): string {
    return `${this.id}-${owner}`;
  }

  manifest(name: string, value = ''): Any {
    return sortOf(name).manifest(this.id, name, value);
  }

  /** Each Bundle also has an object of its own, as one with no manifests is an error. */
  async push(owner: Owner, given: Items, isElsewhere = false): Promise<void> {
    const items = { ...given, [`map-${owner}`]: 'v0' };
    const note = `push ${++this.#turn}`;
    this.#note(`${note}: ${owner} ${JSON.stringify(given)}${isElsewhere ? ' elsewhere' : ''}`);
    this.model.specs[owner] = { items, isElsewhere };
    this.model.advance();
    this.judge.pushes.set(note, items);
    const manifests = Object.entries(items)
      .toSorted()
      .map(([name, value]) => this.manifest(name, value));
    const targets = {
      clusterSelector: { matchLabels: { chosen: isElsewhere ? 'none' : this.id } },
      onDeselect: 'Prune',
    };
    const { metadata } = await this.#rig.hub.apply(
      annotated(bundle(this.bundleOf(owner), { sources: [{ manifests }], targets }), { note }),
    );
    this.judge.pushes.set(`${owner} ${metadata.generation}`, items);
  }

  async remove(owner: Owner): Promise<void> {
    this.#note(`delete the Bundle ${owner}`);
    delete this.model.specs[owner];
    this.model.advance();
    await this.#rig.hub.delete(bundle(this.bundleOf(owner)));
  }

  async relabel(isSelected: boolean): Promise<void> {
    this.#note(`relabel: ${isSelected ? 'selected' : 'deselected'}`);
    this.model.isSelected = isSelected;
    this.model.advance();
    const labels = { chosen: isSelected ? this.id : 'other', turn: `${++this.#turn}` };
    this.#cluster = await this.#rig.hub.patch(targetCluster(this.id), { metadata: { labels } });
  }

  async drift(name: string, how: 'edit' | 'delete'): Promise<void> {
    this.#note(`drift: ${how} ${name}`);
    this.model.pastOf(name).isDisturbed = true;
    const { target } = this.#rig;
    if (how === 'delete') await target.delete(this.manifest(name));
    else await target.patch(this.manifest(name), { data: { value: 'drifted' } }).catch(ignoreCodes(404));
  }

  /** Someone else's ConfigMap takes the place of one that is no longer wanted. */
  async squat(name: string): Promise<void> {
    const theirs = configMap(this.id, name, { value: 'theirs' });
    const { target } = this.#rig;
    const made = await until(`room for ${name}`, async () => {
      await this.drift(name, 'delete');
      return target.client.create(await target.at(theirs), theirs, {}).catch(ignoreCodes(409));
    });
    // The client writes under the engine's manager name, which a stranger would not.
    await target.patch(theirs, { metadata: { managedFields: [{}] } }).catch(ignoreCodes(404));
    this.#note(`a stranger creates ${name}`);
    this.model.foreign.set(name, liveOf(made));
  }

  /** Waits for the armed faults to strike, for as long as the engine stays busy. */
  async sprung(): Promise<void> {
    while (this.ambush.isArmed && Date.now() - this.#stirredAt < QUIET_MS) await sleep(10);
  }

  /** Lets the requests that were held back land. */
  release(): Promise<void> {
    const held = this.#held.splice(0);
    this.#landing = this.#landing.then(async () => {
      for (const one of held) await this.#land(one).catch((error) => this.#note(`it did not land: ${error}`));
    });
    return this.#landing;
  }

  /** Waits until status and target are as the model says. */
  async settle(isFinal = false): Promise<void> {
    const deadline = Date.now() + PATIENCE_MS;
    for (let lookedAt = 0; ;) {
      await sleep(LULL_MS / 2);
      const isDue = this.#stirredAt > lookedAt && Date.now() - this.#stirredAt > LULL_MS;
      if (!isDue && Date.now() - Math.max(lookedAt, deadline - PATIENCE_MS) < 2000) continue;
      lookedAt = Date.now();
      const wrong = await this.#checkpoint(isFinal);
      if (wrong.length === 0) return this.#note('settled');
      if (this.judge.objections.length > 0) throw new Error(this.judge.objections.join('; '));
      if (Date.now() > deadline) throw new Error(`stuck: ${wrong.join('; ')}`);
    }
  }

  /** Faults stop. Late requests land after the newest pass, and then all must come to rest in the right state. */
  async finish(): Promise<void> {
    this.ambush.disarm();
    this.messageFault = undefined;
    if (this.isHolding) await this.settle();
    await this.release();
    const deadline = Date.now() + PATIENCE_MS;
    for (let isQuiet = false; !isQuiet;) {
      if (Date.now() > deadline) throw new Error('restless: it keeps writing or sending');
      await this.settle(true);
      const since = this.#stirredAt;
      await sleep(QUIET_MS);
      isQuiet = since === this.#stirredAt;
    }
    this.violations.push(...this.judge.objections);
  }

  async onRequest(request: ProxiedRequest, side: Side, isNamed: boolean): Promise<Verdict> {
    if (this.ambush.isDark) return 'reset';
    const shape = shapeOf(request, side);
    this.requests.push({ shape, isNamed });
    const fault = this.ambush.spring(shape);
    if (fault?.isFatal) this.#darkAt = Date.now();
    if (fault || request.isWrite)
      this.#note(`${fault ? `${fault.blow}${fault.isFatal ? ', fatal' : ''}: ` : ''}${shape}${gist(request)}`);
    if (fault?.blow === 'late' && request.isWrite) {
      this.#held.push({ request, side, at: this.#rig.now(), version: await this.#versionAt(request, side) });
      return 'late';
    }
    if (!fault || fault.blow === 'after') await this.judge.weigh(request);
    return fault && (fault.blow === 'late' ? 'reset' : BLOWS[fault.blow]);
  }

  onMessage(body: string): MessageFault | undefined {
    const message = JSON.parse(body);
    const fault = this.messageFault?.(message);
    this.messages.push(message);
    if (fault) this.tampered++;
    this.#note(
      `${fault ? `${fault}: ` : ''}message for ${message.cluster ? 'apply' : 'place'} ${message.bundle.at(-1)}: ${message.reason}`,
    );
    return fault;
  }

  onCrash(message: string): void {
    this.#note(`a pass died: ${message}`);
    this.ambush.isDark = false;
  }

  onTick(): void {
    if (Date.now() - this.#darkAt > LONGEST_DARK_MS) this.ambush.isDark = false;
    if (this.#held.some(({ at }) => this.#rig.now() - at > LONGEST_HOLD_MS)) void this.release();
  }

  #note(line: string): void {
    this.#stirredAt = Date.now();
    this.log.push(`${String(Date.now() - this.#openedAt).padStart(6)} ${line}`);
  }

  async #versionAt({ method, path }: ProxiedRequest, side: Side): Promise<string | undefined> {
    if (method === 'POST') return undefined;
    return (await this.#rig[side].client.request<Any>('GET', path).catch(() => undefined))?.metadata.resourceVersion;
  }

  async #land({ request, side, version }: Held): Promise<void> {
    const present = await this.#versionAt(request, side);
    const name = objectIn(request);
    await this.judge.weigh(request);
    // A late write to an object that nobody has touched since is drift like any other, and must be repaired as such.
    if (name && present === version) this.model.pastOf(name).isDisturbed = true;
    const body = request.method === 'PATCH' && name && JSON.parse(request.body);
    if (name && body?.kind && present === version) this.model.notice(name, liveOf(body));
    await this.#rig[side].proxy.release(request);
    this.#note(`lands with ${request.status}: ${shapeOf(request, side)}`);
    if (request.status === 200 && present !== version)
      this.violations.push(`overwrite: ${shapeOf(request, side)} landed on an object that had changed`);
  }

  async #checkpoint(isFinal: boolean): Promise<string[]> {
    const landing = this.#landing;
    await landing;
    const statuses = (await Promise.all(OWNERS.map((owner) => this.#faultsOfStatus(owner, isFinal)))).flat();
    if (statuses.length > 0) return statuses;
    const live = await this.judge.look();
    const lost = this.model.foreign.entries().find(([name, { uid }]) => live.get(name)?.uid !== uid);
    if (lost) throw new Error(`loss: ${lost[0]}, which is not ours, is gone`);
    const wrong = landing === this.#landing ? this.model.differences(live) : ['a request is landing'];
    if (wrong.length === 0) this.model.checkpoint(live);
    return wrong;
  }

  async #faultsOfStatus(owner: Owner, isFinal: boolean): Promise<string[]> {
    const found = await this.#rig.bundle(this.bundleOf(owner));
    if (!this.model.specs[owner]) return found ? [`the Bundle ${owner} is still there`] : [];
    const { reason, message } = conditionOf(found) ?? {};
    if (reason !== this.model.reasonOf(owner)) return [`the Bundle ${owner} says ${reason}: ${message}`];
    const delivery = await this.#rig.delivery(this.bundleOf(owner), this.id);
    if (!this.model.isActive(owner)) return delivery ? [`the Delivery ${owner} is still there`] : [];
    const { clusterDigest, revision, remove } = delivery?.spec ?? {};
    const isCurrent = clusterDigest === clusterDigestOf(this.#cluster) && revision === found.status.revision && !remove;
    if (!isCurrent || conditionOf(delivery)?.reason !== reason) return [`the Delivery ${owner} is behind`];
    return isFinal && delivery.status.retry ? [`the Delivery ${owner} still retries`] : [];
  }
}

function gist({ path, body }: ProxiedRequest): string {
  if (!/\/(deliveries|bundles)\//.test(path) || !body) return '';
  const { spec, status } = JSON.parse(body);
  const applied = status?.conditions?.find(({ type }: Any) => type === 'Applied');
  if (applied) return ` (${applied.reason}: ${applied.message.slice(0, 120)})`;
  return spec ? ` (${spec.remove ?? `revision ${spec.revision}`})` : '';
}
