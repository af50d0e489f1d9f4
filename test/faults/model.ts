// What the rules allow and demand, worked out from what users, kubelets and operators did. It shares no code with the engine.
import { BROKEN, ClusterModel, type Items, OWNERS, type Owner, type Specs } from './cluster-model.ts';

/** Two Bundles, and the clusters that they are or may come to be delivered to. */
export class Model {
  readonly specs: Specs = {};
  readonly clusters: ClusterModel[] = [];
  /** Each Bundle's pushes, back to the last that was seen to be Ready. */
  readonly #unfinished = { a: new Set<Items>(), b: new Set<Items>() };
  /** Names that an approval may have covered, and that have not been pruned since. */
  readonly #consented = new Set<string>();

  addCluster(): ClusterModel {
    const cluster = new ClusterModel(this.specs);
    this.clusters.push(cluster);
    return cluster;
  }

  itemsOf(owner: Owner): Items {
    return this.specs[owner]?.items ?? {};
  }

  isBroken(owner: Owner): boolean {
    return Object.values(this.itemsOf(owner)).includes(BROKEN);
  }

  /** The reason that the Bundle's Applied condition must come to. */
  reasonOf(owner: Owner): string {
    if (this.#targetsOf(owner).length === 0) return 'NoClusters';
    return this.isBroken(owner) ? 'ManifestsFailed' : 'Applied';
  }

  /** Whether the Bundle's Ready condition must come to be True. If not, it must come to be something else. */
  isReady(owner: Owner): boolean {
    return this.reasonOf(owner) === 'Applied' && this.#targetsOf(owner).every((one) => one.isProven(owner));
  }

  /** The pushes that a revision of the Bundle may still stem from. */
  recentPushes(owner: Owner): Items[] {
    return [...this.#unfinished[owner]];
  }

  /** False if the name is a stranger's, or was left behind by the other Bundle. */
  isFreeFor(owner: Owner, name: string): boolean {
    return this.clusters.every((one) => !one.foreign.has(name) && (one.leftBy.get(name) ?? owner) === owner);
  }

  /** Whether a push of `remainder` must wait for consent, however its drop is counted. */
  needsConsent(owner: Owner, remainder: Items, { isBlank = false, on = this.#targetsOf(owner) } = {}): boolean {
    return on.some((cluster) => {
      const held = cluster.heldBy(owner);
      const lost = held.filter(
        (name) => cluster.wouldGo(owner, name) && !remainder[name] && !this.#consented.has(name),
      );
      return isBlank ? lost.length > 0 : lost.length >= 3 && lost.length > held.length / 4;
    });
  }

  /** Whether anything that the user has done could count as a large drop. If not, to wait for consent is a fault. */
  mayNeedConsent(owner: Owner): boolean {
    return this.clusters.some((cluster) => {
      const dropped = cluster.droppedBy(owner);
      const isAll = cluster.heldBy(owner).every((name) => dropped.includes(name) || !cluster.wouldGo(owner, name));
      return dropped.length >= (isAll || this.specs[owner]?.isBlank ? 1 : 3);
    });
  }

  consent(owner: Owner): void {
    for (const name of this.clusters.flatMap((cluster) => cluster.droppedBy(owner))) this.#consented.add(name);
  }

  /** To be called after each change to `specs` or to a cluster's `isSelected`, and before the hub hears of it. */
  advance(): void {
    for (const owner of OWNERS) {
      const { items } = this.specs[owner] ?? {};
      if (items) this.#unfinished[owner].add(items);
      else this.#unfinished[owner].clear();
    }
    for (const cluster of this.clusters) cluster.advance((owner) => this.recentPushes(owner));
  }

  /** To be called once each cluster has had its own `checkpoint`. */
  checkpoint(): void {
    for (const owner of OWNERS) if (this.isReady(owner)) this.#unfinished[owner].clear();
    for (const name of this.#consented) {
      if (!this.clusters.some((cluster) => cluster.seen.has(name))) this.#consented.delete(name);
    }
    this.advance();
  }

  #targetsOf(owner: Owner): ClusterModel[] {
    return this.clusters.filter((cluster) => cluster.isActive(owner));
  }
}
