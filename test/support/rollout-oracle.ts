// The promises of docs/rollouts.md, checked against the model's own facts. It imports nothing from the product.

export interface ModelCluster {
  name: string;
  ring: string;
  /** It has objects of its own, which a first delivery would change. */
  hasObjects: boolean;
  isSuspended?: boolean;
  isDown?: boolean;
  isBroken?: boolean;
  given?: number;
  /** The revision that its last writing pass had. */
  applied?: number;
  awaitsTurn?: boolean;
  /** What the last pass found of the revision that it was given. */
  report?: 'proven' | 'progressing' | 'failed' | 'queued';
  lastPassWasSuspended?: boolean;
  isTouched?: boolean;
  unprovenSince?: number;
  rotation?: { at: string; awaits?: 'Proven' | 'Applied' | 'Pass' };
  settledRotation?: string;
  /** The index in `world.values` of the secret value that it was given. */
  value?: number;
  /** It was proven when it was given a new value, and has not been since. */
  isRotating?: boolean;
}

export interface ModelRevision {
  number: number;
  /** `bad` fails to apply, and `unhealthy` applies and never gets healthy. */
  quality: 'good' | 'bad' | 'unhealthy';
  madeAt: number;
  /** The secret value that it was made with. */
  value: number;
  rolledBackTo?: number;
}

export interface World {
  stages: { name: string; soakMs: number; approval: boolean; optional: boolean }[];
  maxUnavailable: number | string;
  clusters: ModelCluster[];
  revisions: ModelRevision[];
  target: number;
  approvals: { stage: string; revision: number }[];
  promotions: {
    revision: number;
    at: string;
    enters?: string;
    passes?: string[];
    clusters?: string[];
    rotation?: { at: string; clusters: string[] };
  }[];
  /** What the input's Secret has held, oldest first. A bad value fails to apply. */
  values: { at: string; isBad?: boolean }[];
  isSuspended?: boolean;
  now: number;
}

type Grants = ReadonlyMap<string, { revision: number; awaitsTurn?: boolean }>;
type Status = { completedRevision?: number; waitsFor?: string; message?: string };

function check(holds: unknown, broken: string): void {
  if (!holds) throw new Error(broken);
}

export class RolloutOracle {
  readonly #world: World;
  /** `REVISION STAGE` for each stage whose clusters have proven that revision for the whole of its soak. */
  readonly #earned = new Set<string>();
  readonly #soundSince = new Map<string, number>();
  readonly #completed = new Set<number>();

  constructor(world: World) {
    this.#world = world;
  }

  /** Throws if a step from the world as it is to these grants and this status breaks a promise. */
  judge(grants: Grants, status: Status): void {
    const { clusters, target } = this.#world;
    this.#observeStages();
    if (status.completedRevision === target && !this.#completed.has(target)) this.#judgeCompletion();
    for (const cluster of clusters) {
      const revision = grants.get(cluster.name)?.revision;
      if (revision !== cluster.given) this.#judgeMove(cluster, revision, grants);
    }
    this.#judgeFirstDeliveries(grants);
    const isLeftBehind = clusters.some((one) => this.#isActive(one) && grants.get(one.name)?.revision !== target);
    if (isLeftBehind || !this.#completed.has(target)) check(status.waitsFor && status.message, 'status names no cause');
  }

  /** The same for the secret value that each cluster is to have, by the cluster's name. */
  judgeValues(grants: Grants, values: ReadonlyMap<string, number>, status: Status | undefined): void {
    const { clusters } = this.#world;
    const latest = this.#world.values.length - 1;
    let hasGrown = false;
    for (const cluster of clusters.filter(({ name }) => grants.has(name))) {
      const { name, given, report } = cluster;
      const [value, moves] = [values.get(name), grants.get(name)!.revision !== given];
      if (moves || value !== cluster.value) check(value === latest, `${name} was sent a revoked value`);
      else if (value !== latest) check(status?.waitsFor && status.message, 'status names no cause for the rotation');
      if (moves || this.#isExcusedFrom(name, value!)) cluster.isRotating = false;
      else if (value !== cluster.value && report === 'proven' && !cluster.isRotating)
        hasGrown = cluster.isRotating = true;
    }
    const rotating = clusters.filter(({ isRotating }) => isRotating);
    check(!hasGrown || rotating.length <= this.#budget(), 'a rotation went beyond the budget');
  }

  #isExcusedFrom(name: string, value: number): boolean {
    return this.#world.promotions.some(
      ({ rotation }) => rotation?.clusters.includes(name) && Number(rotation.at) >= value,
    );
  }

  #isActive({ isSuspended, isDown }: ModelCluster): boolean {
    return !this.#world.isSuspended && !isSuspended && !isDown;
  }

  #isWaived({ name, given }: ModelCluster): boolean {
    const { promotions, target } = this.#world;
    return (
      given === target && promotions.some(({ revision, clusters }) => revision === target && clusters?.includes(name))
    );
  }

  #rank({ ring }: ModelCluster): number {
    const index = this.#world.stages.findIndex(({ name }) => name === ring);
    return index < 0 ? this.#world.stages.length : index;
  }

  #budget(): number {
    const { maxUnavailable, clusters } = this.#world;
    const share = { '25%': 4, '50%': 2 }[maxUnavailable];
    return share ? Math.trunc(clusters.length / share) || 1 : Number(maxUnavailable);
  }

  /** The target works on one of these clusters, and none of them speaks against it or has yet to try it. */
  #isSoundOn(clusters: ModelCluster[], good: unknown[] = ['proven']): boolean {
    const works = ({ given, report }: ModelCluster) => given === this.#world.target && good.includes(report);
    const isInDoubt = (one: ModelCluster) => this.#isActive(one) || (one.given === this.#world.target && one.isTouched);
    return (
      clusters.some((one) => works(one) && this.#isActive(one)) &&
      clusters.every((one) => works(one) || !isInDoubt(one) || this.#isWaived(one))
    );
  }

  #observeStages(): void {
    const { stages, clusters, target, now } = this.#world;
    for (const { name, soakMs } of stages) {
      const key = `${target} ${name}`;
      const since = this.#isSoundOn(clusters.filter(({ ring }) => ring === name))
        ? (this.#soundSince.get(key) ?? now)
        : undefined;
      if (since === undefined) this.#soundSince.delete(key);
      else this.#soundSince.set(key, since);
      if (since !== undefined && now - since >= soakMs && this.#isApproved(target, name)) this.#earned.add(key);
    }
  }

  #isApproved(number: number, name: string): boolean {
    const { stages, approvals, promotions } = this.#world;
    return (
      !stages.some((stage) => stage.name === name && stage.approval) ||
      approvals.some(({ revision, stage }) => revision === number && stage === name) ||
      promotions.some(
        ({ revision, enters, passes }) => revision === number && (enters === name || passes?.includes(name)),
      )
    );
  }

  #isPast(number: number, count: number): boolean {
    const { stages, clusters, promotions } = this.#world;
    return stages
      .slice(0, count)
      .every(
        ({ name, optional }) =>
          this.#earned.has(`${number} ${name}`) ||
          (optional && !clusters.some(({ ring }) => ring === name)) ||
          promotions.some(({ revision, passes }) => revision === number && passes?.includes(name)),
      );
  }

  #judgeCompletion(): void {
    const { stages, clusters, revisions, target } = this.#world;
    const isFirst = stages.length === 0 && this.#completed.size === 0;
    check(this.#isPast(target, stages.length), 'it completed before it passed every stage');
    check(this.#isSoundOn(clusters, isFirst ? ['proven', 'progressing'] : undefined), 'it completed unproven');
    check(revisions[target - 1]!.quality !== 'bad', 'a bad revision completed');
    this.#completed.add(target);
  }

  #judgeMove(cluster: ModelCluster, revision: number | undefined, grants: Grants): void {
    const { revisions, clusters, target } = this.#world;
    const { name, given, ring } = cluster;
    if (revision === undefined) throw new Error(`${name} lost its revision`);
    const hasPassedGates = this.#isPast(revision, this.#rank(cluster)) && this.#isApproved(revision, ring);
    check(hasPassedGates || this.#completed.has(revision), `${name} got ${revision} ahead of a gate`);
    check(!revisions[revision - 1]!.rolledBackTo, `${name} got ${revision}, which was rolled back`);
    const undoneTo = given && revisions[given - 1]!.rolledBackTo;
    if (cluster.isTouched) check(revision >= (undoneTo ?? given!), `${name} was sent back to ${revision} unasked`);
    const isNewer = (done: number) => done > revision && !revisions[done - 1]!.rolledBackTo;
    check(!this.#completed.values().some(isNewer), `${name} got ${revision}, though a later one has completed`);
    const isSuspended = cluster.isSuspended || this.#world.isSuspended;
    check(!isSuspended || !cluster.isTouched, `${name} was moved while it was suspended`);
    if (cluster.isDown && this.#budget() < clusters.length)
      check(grants.get(name)?.awaitsTurn, `${name} will apply ${revision} on its return, beyond the budget`);
    if (cluster.report !== 'proven' || !this.#isActive(cluster)) return;

    const isUnavailable = (one: ModelCluster) =>
      one.given !== undefined &&
      one.report !== 'queued' &&
      this.#isActive(one) &&
      !this.#isWaived(one) &&
      (one.report !== 'proven' || grants.get(one.name)?.revision !== one.given);
    const unavailable = clusters.filter((one) => this.#rank(one) <= this.#rank(cluster) && isUnavailable(one));
    check(unavailable.length <= this.#budget(), `${name} took ${revision} of ${target} beyond the budget`);
  }

  /** First deliveries of the target that change existing objects start only within the budget. */
  #judgeFirstDeliveries(grants: Grants): void {
    const { clusters, target } = this.#world;
    const mayChange = (one: ModelCluster) =>
      grants.get(one.name)?.revision === target && !grants.get(one.name)?.awaitsTurn;
    const starts = (one: ModelCluster) =>
      mayChange(one) && (one.given === undefined ? one.hasObjects : one.report === 'queued');
    const lastRank = Math.max(
      ...clusters.filter((one) => starts(one) && this.#isActive(one)).map((one) => this.#rank(one)),
    );
    const isUnproven = (one: ModelCluster) => one.report !== 'proven' || one.given !== target;
    const changing = clusters.filter(
      (one) =>
        this.#rank(one) <= lastRank && mayChange(one) && isUnproven(one) && this.#isActive(one) && !this.#isWaived(one),
    );
    check(changing.length <= this.#budget(), 'a first delivery changed objects beyond the budget');
  }
}
