import { BROKEN, type Items, OWNERS, type Owner, otherThan } from './cluster-model.ts';
import type { Site } from './site.ts';
import * as slips from './slips.ts';
import { mountsOf, sortOf } from './sorts.ts';
import type { Trial } from './trial.ts';

export const MAPS = ['map-1', 'map-2', 'map-3'];
export const MOVABLE = [...MAPS, 'binding-1'];
export const OPERATED = ['db-1', 'shard-1', 'store-1', 'cache-1', 'export-1'];

/** The random choices of one step. Each act takes those that it needs. */
export interface Choices {
  readonly name: string;
  readonly value: 'v1' | 'v2' | 'v3';
  readonly owner: Owner;
  /** Picks a cluster. */
  readonly where: number;
  /** Picks among the variants of an act. */
  readonly variant: number;
}

const pick = <T>(some: readonly T[], number: number): T => some[number % some.length]!;
const where = (items: Items, test: (name: string) => boolean): Items =>
  Object.fromEntries(Object.entries(items).filter(([name]) => test(name)));
const mapIn = ({ name }: Choices) => (MAPS.includes(name) ? name : 'map-1');
const movableIn = (choices: Choices) => (MOVABLE.includes(choices.name) ? choices.name : mapIn(choices));

/** A workload with the ConfigMap and the Secret that its pod uses. */
export const workloadAt = (name: string, value: string): Items =>
  Object.fromEntries([name, ...mountsOf(value)].map((one) => [one, value]));

/**
 * A user at work on one trial. Each public method is an act that a history may pick. No name is left in two Bundles,
 * and none that a stranger has taken is pushed again.
 */
export class User {
  readonly #trial: Trial;
  #last?: { owner: Owner; items: Items };

  constructor(trial: Trial) {
    this.#trial = trial;
  }

  set(choices: Choices): Promise<void> {
    return this.#set(this.#ownerIn(choices), choices.name, choices.value);
  }

  drop(choices: Choices): Promise<void> {
    return this.#set(this.#ownerIn(choices), choices.name, undefined);
  }

  break(choices: Choices): Promise<void> {
    if (MAPS.includes(choices.name)) return this.#set(this.#ownerIn(choices), choices.name, BROKEN);
    return this.#set('a', 'fragile-1', BROKEN);
  }

  async move(choices: Choices): Promise<void> {
    const name = movableIn(choices);
    const from = this.#holderOf(name) ?? 'a';
    await this.#set(otherThan(from), name, choices.value);
    await this.#set(from, name, undefined);
  }

  async undo(): Promise<void> {
    if (this.#last) await this.#push(this.#last.owner, this.#last.items);
  }

  async drift(choices: Choices): Promise<void> {
    const site = this.#siteIn(choices);
    if (site.model.foreign.has(mapIn(choices))) return;
    await (choices.value === 'v1' ? site.drift(mapIn(choices), 'edit') : site.drift(movableIn(choices), 'delete'));
  }

  relabel(choices: Choices): Promise<void> {
    const site = this.#siteIn(choices);
    return this.#trial.relabel(site, !site.model.isSelected);
  }

  retarget({ owner }: Choices): Promise<void> {
    const { model } = this.#trial;
    return this.#trial.push(owner, model.itemsOf(owner), { isElsewhere: !model.specs[owner]?.isElsewhere });
  }

  async squat(choices: Choices): Promise<void> {
    const name = mapIn(choices);
    await this.#set(this.#holderOf(name) ?? 'a', name, undefined);
    await this.#siteIn(choices).squat(name);
  }

  async remove({ owner }: Choices): Promise<void> {
    await this.#trial.remove(owner);
    // Its name is not free until it has gone.
    await this.#trial.settle();
  }

  /** A new version of the workload, at times under a new name, in place of the old one and what that used. */
  release({ value, variant }: Choices): Promise<void> {
    const items = this.#trial.model.itemsOf('a');
    const others = where(items, (name) => !/^(app-|conf-v|key-v)/.test(name));
    const version = items[mountsOf(value)[0]] ? 'v4' : value;
    return this.#push('a', { ...others, ...workloadAt(pick(['app-1', 'app-1', 'app-2'], variant), version) });
  }

  /** A release whose pods do not start on one cluster. */
  stall(choices: Choices): Promise<void> {
    this.#setFull(this.#siteIn(choices), true);
    return this.release(choices);
  }

  async makeRoom(): Promise<void> {
    for (const site of this.#trial.joined) this.#setFull(site, false);
  }

  /** Drops some of the objects that have owners, dependents or finalizers, and names those of them that are not there. */
  retire({ value, variant }: Choices): Promise<void> {
    const items = this.#trial.model.itemsOf('a');
    const picked = OPERATED.filter((_, bit) => (variant >> bit) % 2 === 1);
    const added = Object.fromEntries(picked.flatMap((name) => (items[name] ? [] : [[name, value]])));
    return this.#push('a', { ...where(items, (name) => !picked.includes(name)), ...added });
  }

  truncate({ value, variant }: Choices): Promise<void> {
    const cuts: slips.Cut[] = this.#trial.setup.source === 'inline' ? [1, 2, 4] : [1, 2, 4, 'blank', 'blank', 'torn'];
    return slips.truncate(this.#trial, pick(cuts, variant), value === 'v1');
  }

  mislabel(choices: Choices): Promise<void> {
    return slips.mislabel(this.#trial, this.#siteIn(choices));
  }

  /** Orphans a Bundle's objects, and pushes it again with fewer. */
  async orphan(choices: Choices): Promise<void> {
    const owner = this.#ownerIn(choices);
    const items = this.#trial.model.itemsOf(owner);
    await slips.orphan(this.#trial, owner);
    await this.#push(
      owner,
      where(items, (name) => name !== choices.name && name !== 'map-2'),
    );
    if (choices.value !== 'v3') await this.loseState(choices);
  }

  async keep(choices: Choices): Promise<void> {
    await slips.dropUnderPolicy(this.#trial, 'conf-spare', choices.value === 'v3' ? undefined : this.#siteIn(choices));
    if (choices.value === 'v3') await this.loseState(choices);
  }

  loseState(choices: Choices): Promise<void> {
    const what = pick(['inventories', 'inventories', 'inventories', 'namespace'] as const, choices.variant);
    return slips.loseState(this.#trial, this.#siteIn(choices), what);
  }

  /** Loses the state while a prune waits for a broken manifest, and then mends the manifest. */
  async loseStateInMidChange(choices: Choices): Promise<void> {
    await this.#set('a', 'fragile-1', BROKEN);
    await this.#set('a', 'map-2', undefined);
    await this.loseState(choices);
    await this.#set('a', 'fragile-1', choices.value);
  }

  rename(choices: Choices): Promise<void> {
    return slips.rename(this.#trial, this.#siteIn(choices), async () => choices.value !== 'v3' && this.drop(choices));
  }

  joinTwice(choices: Choices): Promise<void> {
    return slips.joinTwice(this.#trial, this.#siteIn(choices), () => this.set(choices));
  }

  repoint(choices: Choices): Promise<void> {
    const site = this.#siteIn(choices);
    const others = this.#trial.sites.filter((one) => one !== site && !one.names.has(site.name));
    return slips.repoint(this.#trial, site, pick(others, choices.variant), () => this.set(choices));
  }

  async restore(choices: Choices): Promise<void> {
    const spare = this.#trial.sites.find(({ names }) => names.size === 0);
    const how = { replaces: choices.variant % 2 === 0, withState: choices.value === 'v3' };
    if (spare) await slips.restore(this.#trial, this.#siteIn(choices), spare, how);
  }

  #siteIn(choices: Choices): Site {
    return pick(this.#trial.joined, choices.where);
  }

  #holderOf(name: string): Owner | undefined {
    return OWNERS.find((owner) => this.#trial.model.itemsOf(owner)[name]);
  }

  #ownerIn({ name, owner }: Choices): Owner {
    return this.#holderOf(name) ?? (MOVABLE.includes(name) ? owner : 'a');
  }

  #setFull(site: Site, isFull: boolean): void {
    this.#trial.note(isFull ? 'no new pod starts' : 'pods start', site);
    site.model.isFull = isFull;
    for (const name of site.model.names) if (sortOf(name).isWorkload) site.controllers.wake(name);
  }

  #push(owner: Owner, items: Items, shared?: string): Promise<void> {
    const { model } = this.#trial;
    const isFree = (name: string) =>
      model.isFreeFor(owner, name) && (name === shared || !model.itemsOf(otherThan(owner))[name]);
    this.#last = { owner, items: model.itemsOf(owner) };
    return this.#trial.push(owner, where(items, isFree));
  }

  #set(owner: Owner, name: string, value: string | undefined): Promise<void> {
    const { [name]: _, ...rest } = this.#trial.model.itemsOf(owner);
    return this.#push(owner, value ? { ...rest, [name]: value } : rest, name);
  }
}
