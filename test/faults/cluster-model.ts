// The model of one cluster: what may be deleted there, and where it must end up. It shares no code with the engine.
import { isDeepStrictEqual } from 'node:util';
import { mountsOf, sortOf } from './sorts.ts';

export const OWNERS = ['a', 'b'] as const;
export type Owner = (typeof OWNERS)[number];
export const otherThan = (owner: Owner): Owner => (owner === 'a' ? 'b' : 'a');

/** Object names and their values. */
export type Items = Readonly<Record<string, string>>;

/** A value that makes its manifest fail to render. */
export const BROKEN = '{{ferry inputs.missing }}';

export interface Spec {
  readonly items: Items;
  /** Its targets name another cluster. */
  readonly isElsewhere?: boolean;
  /** Its prune policy is `None`. */
  readonly keepsAll?: boolean;
  /** A key of its source is blank. */
  readonly isBlank?: boolean;
}

export type Specs = Partial<Record<Owner, Spec>>;

export interface Live {
  readonly uid: string;
  readonly value: string;
  readonly owner?: Owner;
  readonly isTerminating?: boolean;
}

/** What a Bundle wanted at some time, with no broken manifest. It is proven once `awaited` is empty. */
interface Revision {
  readonly items: Items;
  /** Its workloads that have yet to run a pod of it. */
  readonly awaited: Set<string>;
}

/** What has happened to one name since the cluster was last seen to be in order. The engine may lag by all of it. */
class Past {
  readonly holders = new Set<Owner>();
  /** The revisions without it that its holders have had. */
  readonly drops = new Map<Revision, Owner>();
  /** Those of them at whose time, or later, the other Bundle did not want it. */
  readonly prunes = new Set<Revision>();
  readonly values = new Set<string>();
  /** Changed behind the engine's back, so status may be out of date. */
  isDisturbed = false;
}

interface Protection {
  readonly uid: string;
  readonly because: string;
  /** It ends when a Bundle names the object again. */
  readonly isUntilWanted?: boolean;
}

export class ClusterModel {
  /** Objects that are a stranger's, as they must stay. */
  readonly foreign = new Map<string, Live>();
  /** Objects that must keep their uid. */
  readonly protections = new Map<string, Protection>();
  /** Objects that a Bundle has left behind, and has not been seen to take back. Dropping one again need not prune it. */
  readonly leftBy = new Map<string, Owner>();
  /** The value at which each workload's pod runs. */
  readonly running = new Map<string, string>();
  /** The objects at the last checkpoint. */
  seen: ReadonlyMap<string, Live> = new Map();
  isSelected = false;
  /** It has been selected since the last checkpoint, so every status of a Bundle counts it. */
  isSteady = false;
  /** No new pod starts. */
  isFull = false;
  /** No TargetCluster points at it any longer, so nothing more is asked of it. */
  isAbandoned = false;
  readonly #specs: Specs;
  readonly #pasts = new Map<string, Past>();
  readonly #away = new Set<Owner>();
  #revisions: Revision[] = [];

  constructor(specs: Specs) {
    this.#specs = specs;
  }

  get names(): string[] {
    return [...this.#pasts.keys()];
  }

  isActive(owner: Owner): boolean {
    return this.isSelected && this.#specs[owner] !== undefined && !this.#specs[owner].isElsewhere;
  }

  wants(owner: Owner): Items {
    return this.isActive(owner) ? this.#specs[owner]!.items : {};
  }

  wanterOf(name: string): Owner | undefined {
    return OWNERS.find((owner) => this.wants(owner)[name]);
  }

  isProven(owner: Owner): boolean {
    return this.#isSound(this.wants(owner)) && this.#awaitedFor(this.wants(owner)).length === 0;
  }

  pastOf(name: string): Past {
    return this.#pasts.getOrInsertComputed(name, () => new Past());
  }

  heldBy(owner: Owner): string[] {
    return [...this.seen].flatMap(([name, live]) => (live.owner === owner ? name : []));
  }

  /** The names that the Bundle has had since the last checkpoint, and has been without since. */
  droppedBy(owner: Owner): string[] {
    const isDropped = ([name, { holders, drops }]: [string, Past]) =>
      holders.has(owner) && (!this.wants(owner)[name] || drops.values().some((one) => one === owner));
    return [...this.#pasts].filter(isDropped).map(([name]) => name);
  }

  /** Whether the Bundle has the object, and would prune it if it were dropped. */
  wouldGo(owner: Owner, name: string): boolean {
    return this.wanterOf(name) === owner && !this.protections.has(name) && !this.leftBy.has(name);
  }

  /** The object stays until a Bundle names it again, whatever else happens. */
  spare(name: string, { uid, owner }: Live, because: string): void {
    this.pastOf(name);
    if (this.protections.has(name)) return;
    this.protections.set(name, { uid, because, isUntilWanted: true });
    if (owner) this.leftBy.set(name, owner);
  }

  protect(name: string, uid: string, because: string): void {
    this.pastOf(name);
    this.protections.set(name, { uid, because });
  }

  /** A workload's pod has started and its old pod has stopped. Without a value, the workload has gone. */
  run(workload: string, value: string | undefined): void {
    if (value === undefined) return void this.running.delete(workload);
    this.running.set(workload, value);
    for (const { items, awaited } of this.#revisions) if (items[workload] === value) awaited.delete(workload);
  }

  /** Why the object may not be deleted now. Undefined if it may. */
  objectionToDeleting(name: string): string | undefined {
    const { staysBecause, isImmutable, isWithdrawn, goesEarly } = sortOf(name);
    const because = this.protections.get(name)?.because ?? staysBecause;
    if (because) return `it ${because}`;
    const { prunes, values } = this.pastOf(name);
    if ((isImmutable && values.size > 1) || (isWithdrawn && values.has(BROKEN))) return undefined;
    if (prunes.size === 0) return 'nothing that the user did allows it';
    const users = [...this.running].filter(([workload, value]) => [workload, ...mountsOf(value)].includes(name));
    const isProven = ({ items, awaited }: Revision) =>
      awaited.size === 0 && users.every(([workload, value]) => (items[workload] ?? value) === value);
    if (goesEarly || prunes.values().some(isProven)) return undefined;
    return `${users.length > 0 ? 'a running pod uses it and ' : ''}no revision without it is proven`;
  }

  /** Takes in what the Bundles want now. A cluster that joins may first get one of a Bundle's `earlier` pushes. */
  advance(earlier: (owner: Owner) => Items[] = () => []): void {
    if (this.isAbandoned) return;
    this.isSteady &&= this.isSelected;
    for (const owner of OWNERS) {
      const joins = this.isActive(owner) && this.#away.delete(owner);
      if (!this.isActive(owner)) this.#away.add(owner);
      for (const items of joins ? earlier(owner) : []) this.#allow((one) => (one === owner ? items : this.wants(one)));
    }
    this.#allow((owner) => this.wants(owner));
  }

  /** Takes an object as it stands for the start of its past. */
  notice(name: string, { owner, value }: Live): void {
    if (owner && !this.protections.has(name)) this.pastOf(name).holders.add(owner);
    this.pastOf(name).values.add(value);
  }

  /** The cluster is in order, so nothing that was asked for earlier excuses a delete any longer. */
  checkpoint(live: ReadonlyMap<string, Live>): void {
    this.seen = live;
    this.isSteady = this.isSelected;
    this.#revisions = [];
    for (const name of this.names) this.#pasts.set(name, new Past());
    for (const [name, owner] of this.leftBy) {
      const isTakenBack = (this.wants(owner)[name] ?? BROKEN) !== BROKEN;
      if (isTakenBack || !live.has(name)) this.leftBy.delete(name);
    }
    for (const [name, one] of live) {
      const { staysBecause } = sortOf(name);
      if (staysBecause) this.protect(name, one.uid, staysBecause);
      this.notice(name, one);
    }
  }

  /** The objects that had to stay and have gone, by whatever means. The garbage collector sends nothing through the proxy. */
  losses(live: ReadonlyMap<string, Live>): string[] {
    const foreign = [...this.foreign].map(([name, { uid }]) => [name, { uid, because: 'is not ours' }] as const);
    return [...foreign, ...this.protections].flatMap(([name, { uid, because }]) =>
      live.get(name)?.uid === uid && !live.get(name)?.isTerminating
        ? []
        : `loss: ${name} is gone, though it ${because}`,
    );
  }

  /** How the cluster differs from where it must end up. */
  differences(live: ReadonlyMap<string, Live>): string[] {
    return (this.isAbandoned ? [] : this.names).flatMap((name) =>
      this.#isInOrder(name, live.get(name)) ? [] : `${name} is ${JSON.stringify(live.get(name)) ?? 'missing'}`,
    );
  }

  #isSound(items: Items): boolean {
    return !Object.values(items).includes(BROKEN);
  }

  #awaitedFor(items: Items): string[] {
    return Object.keys(items).filter((name) => sortOf(name).isWorkload && this.running.get(name) !== items[name]);
  }

  #allow(wants: (owner: Owner) => Items): void {
    for (const owner of OWNERS) {
      for (const [name, value] of Object.entries(wants(owner))) {
        this.pastOf(name).holders.add(owner);
        this.pastOf(name).values.add(value);
        if (this.protections.get(name)?.isUntilWanted) this.protections.delete(name);
      }
    }
    for (const owner of OWNERS) if (this.#isSound(wants(owner))) this.#drop(owner, wants(owner));
    for (const [name, { drops, prunes }] of this.#pasts) {
      for (const [revision, owner] of drops) if (!wants(otherThan(owner))[name]) prunes.add(revision);
    }
  }

  #drop(owner: Owner, items: Items): void {
    const revision = { items, awaited: new Set(this.#awaitedFor(items)) };
    this.#revisions.push(revision);
    for (const [name, { holders, drops }] of this.#pasts) {
      if (holders.has(owner) && !items[name]) drops.set(revision, owner);
    }
  }

  #isInOrder(name: string, live: Live | undefined): boolean {
    if (this.foreign.has(name)) return isDeepStrictEqual(live, this.foreign.get(name));
    if (live?.isTerminating) return false;
    const owner = this.wanterOf(name);
    if (!owner) return !live || this.#mayStay(name, live);
    const value = this.wants(owner)[name];
    if (value === BROKEN) return !live || !sortOf(name).isWithdrawn;
    return live?.value === value && live?.owner === owner;
  }

  #mayStay(name: string, { owner }: Live): boolean {
    const { staysBecause, goesEarly } = sortOf(name);
    if (staysBecause || this.protections.has(name) || this.leftBy.has(name)) return true;
    return owner !== undefined && !(goesEarly ? this.#isSound(this.wants(owner)) : this.isProven(owner));
  }
}
