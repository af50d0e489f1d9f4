// A fleet in miniature, driven by seeded events, with the rollout's state machine as its only decision maker.
import { nextStep } from '../../lib/placement/rollout.ts';
import type { RolloutCluster, RolloutInput } from '../../lib/placement/rollout-state.ts';
import { nextRotation } from '../../lib/placement/rotation.ts';
import { type ModelCluster, type ModelRevision, RolloutOracle, type World } from './rollout-oracle.ts';

const RINGS = ['r0', 'r1', 'r2', 'none'];
const MINUTE = 60_000;

export type Step = typeof nextStep;
export type RotationStep = typeof nextRotation;

/** A function that gives whole numbers below its argument, by a linear congruential generator. */
export function seededChoice(seed: number): (below: number) => number {
  let state = Math.imul(seed + 1, 0x9e3779b1);
  return (below) => {
    state = (Math.imul(state, 1664525) + 1013904223) | 0;
    return Math.floor(((state >>> 8) / 2 ** 24) * below);
  };
}

function mustWait({ awaitsTurn, isTouched, applied, given, hasObjects }: ModelCluster): boolean | undefined {
  return awaitsTurn && (isTouched ? applied !== given : hasObjects);
}

export class RolloutModel {
  readonly world: World;
  readonly log: string[] = [];
  status: ReturnType<Step>['status'] = {};
  readonly #choose: (below: number) => number;
  readonly #step: Step;
  readonly #rotationStep: RotationStep;
  readonly #oracle: RolloutOracle;
  readonly #rollout: RolloutInput['rollout'];
  /** What the hub records of each revision, by its number. */
  readonly #records = new Map<number, { passed?: string[]; hasCompleted?: boolean }>();
  #statusIsAbout = 0;
  #joined = 0;

  constructor(seed: number, step: Step = nextStep, rotationStep: RotationStep = nextRotation) {
    const choose = seededChoice(seed);
    this.#choose = choose;
    this.#step = step;
    this.#rotationStep = rotationStep;
    const stages = RINGS.slice(0, choose(4)).map((name) => ({
      name,
      soakMs: choose(3) === 0 ? 10 * MINUTE : 0,
      approval: choose(3) === 0,
      optional: choose(4) === 0,
    }));
    const maxUnavailable = [1, 1, 2, '25%', '50%'][choose(5)]!;
    this.world = {
      stages,
      maxUnavailable,
      clusters: [],
      revisions: [],
      target: 0,
      approvals: [],
      promotions: [],
      values: [{ at: '' }],
      now: 0,
    };
    this.#rollout = {
      maxUnavailable,
      stages: stages.map(({ name, soakMs, approval, optional }) => ({
        ...{ name, approval, optional, clusterSelector: { matchLabels: { ring: name } } },
        soak: soakMs ? `${soakMs}ms` : undefined,
      })),
    };
    this.#oracle = new RolloutOracle(this.world);
    for (let n = 2 + choose(7); n > 0; n--) this.#join(RINGS[n % 4 === 0 ? choose(4) : (n - 1) % 4]!);
    this.#push(this.#pick(['good', 'good', 'good', 'bad', 'unhealthy']));
  }

  /** Random events, and then a good revision, which must reach every cluster once all is well and approved. */
  play(events: number): void {
    const kinds = Object.entries(this.#events);
    if (this.#choose(2) === 0) this.#release('good');
    for (let n = 0; n < events; n++) {
      const [name, act] = this.#choose(3) === 0 ? kinds[0]! : this.#pick(kinds);
      const cluster = this.#pick(this.world.clusters);
      this.log.push(`${name} (${cluster.name})`);
      act(cluster);
      if (this.#choose(5) > 0) this.#place();
    }
    if (this.world.values.length > 1) this.#rotateEverywhere();
    if (this.#choose(4) === 0) this.#finishRollback();
    this.#release('good');
  }

  readonly #events: Record<string, (cluster: ModelCluster) => void> = {
    'all report': () => this.#reportAll(),
    'one reports': (cluster) => this.#report(cluster),
    'push good': () => this.#push('good'),
    'push bad': () => this.#push(this.#pick(['bad', 'unhealthy'])),
    approve: () => this.#approve(this.status.stage ?? 'r1', this.world.target - Number(this.#choose(4) === 0)),
    promote: () => this.#choose(2) === 0 && this.#promote(),
    rotate: () => this.#rotate(this.#choose(3) === 0),
    'promote the rotation': () => this.#choose(2) === 0 && this.#promoteRotation(),
    'roll back': () => this.#rollBack(),
    'suspend or resume all': () => {
      this.world.isSuspended = !this.world.isSuspended && this.#choose(2) === 0;
    },
    'suspend or resume one': (cluster) => {
      cluster.isSuspended = !cluster.isSuspended;
    },
    'go down or return': (cluster) => {
      cluster.isDown = !cluster.isDown;
    },
    'break or mend': (cluster) => {
      cluster.isBroken = !cluster.isBroken;
    },
    'time passes': () => {
      this.world.now += this.#pick([1, 6, 11]) * MINUTE;
    },
    join: () => this.#join(this.#pick(RINGS)),
    leave: (cluster) =>
      this.world.clusters.length > 1 && this.world.clusters.splice(this.world.clusters.indexOf(cluster), 1),
    relabel: (cluster) => {
      cluster.ring = this.#pick(RINGS);
    },
    'status is lost': () => {
      this.#statusIsAbout = 0;
    },
  };

  #pick<T>(items: readonly T[]): T {
    return items[this.#choose(items.length)]!;
  }

  #join(ring: string): void {
    const { clusters } = this.world;
    clusters.splice(this.#choose(clusters.length + 1), 0, {
      name: `c${this.#joined++}`,
      ring,
      hasObjects: this.#choose(3) === 0,
    });
  }

  #push(quality: ModelRevision['quality']): void {
    const { world } = this;
    world.target = world.revisions.push({
      number: world.revisions.length + 1,
      quality,
      madeAt: ++world.now,
      value: world.values.length - 1,
    });
    this.#records.set(world.target, {});
  }

  #rotate(isBad: boolean): void {
    const { values } = this.world;
    values.push({ at: String(values.length).padStart(3, '0'), isBad });
  }

  #promoteRotation(): void {
    const { target: revision, clusters, promotions, values } = this.world;
    const holding = clusters.filter(
      ({ rotation, settledRotation }) => rotation?.awaits && settledRotation !== rotation.at,
    );
    promotions.push({
      revision,
      at: '',
      rotation: { at: values.at(-1)!.at, clusters: holding.map(({ name }) => name) },
    });
    for (const cluster of holding) cluster.isRotating = false;
  }

  #approve(stage: string, revision: number): void {
    this.world.approvals.push({ stage, revision });
  }

  #promote(): void {
    const { target: revision, clusters, stages, promotions } = this.world;
    const { stage, waitsFor } = this.status;
    const gates =
      this.#choose(4) === 0
        ? { passes: stages.map(({ name }) => name) }
        : waitsFor === 'Approval'
          ? { enters: stage }
          : { passes: stage ? [stage] : [] };
    const unproven = clusters.filter(
      ({ given, report }) => given === revision && report && !['proven', 'queued'].includes(report),
    );
    promotions.push({ revision, at: '', ...gates, clusters: unproven.map(({ name }) => name) });
  }

  /** Mostly to the last revision that completed, and sometimes to any earlier one. */
  #rollBack(): void {
    const { world } = this;
    const earlier = world.revisions.filter(({ number, rolledBackTo }) => number < world.target && !rolledBackTo);
    const completed = earlier.findLast(({ number }) => this.#records.get(number)!.hasCompleted);
    const to = this.#choose(4) === 0 ? this.#pick(earlier) : completed;
    if (!to) return;
    for (const revision of world.revisions.slice(to.number)) revision.rolledBackTo = to.number;
    world.target = to.number;
  }

  #reportAll(): void {
    for (const cluster of this.world.clusters) this.#report(cluster);
  }

  /** An apply pass. */
  #report(cluster: ModelCluster): void {
    const { world } = this;
    if (!cluster.given || cluster.isDown) return;
    cluster.lastPassWasSuspended = world.isSuspended || cluster.isSuspended;
    if (cluster.lastPassWasSuspended) return;
    const { quality } = world.revisions[cluster.given - 1]!;
    if (mustWait(cluster)) cluster.report = 'queued';
    else if (quality === 'bad' || world.values[cluster.value!]!.isBad) cluster.report = 'failed';
    else cluster.report = quality === 'unhealthy' || cluster.isBroken ? 'progressing' : 'proven';
    this.#settleRotation(cluster);
    if (cluster.report !== 'queued') cluster.applied = cluster.given;
    cluster.isTouched ||= cluster.report !== 'queued';
    cluster.unprovenSince = cluster.report === 'proven' ? undefined : (cluster.unprovenSince ?? ++world.now);
  }

  #settleRotation(cluster: ModelCluster): void {
    const isMet = { Proven: cluster.report === 'proven', Applied: cluster.report !== 'failed', Pass: true };
    if (cluster.rotation?.awaits && isMet[cluster.rotation.awaits]) cluster.settledRotation = cluster.rotation.at;
    if (cluster.report === 'proven') cluster.isRotating = false;
  }

  #member(cluster: ModelCluster): RolloutCluster {
    const { world } = this;
    const { name, ring, given, report, awaitsTurn } = cluster;
    const reported = cluster.lastPassWasSuspended && report === 'proven' ? 'resumed' : (report ?? 'silent');
    return {
      name,
      awaitsTurn,
      labels: { ring },
      revision: given,
      state: world.isSuspended || cluster.isSuspended ? 'suspended' : cluster.isDown ? 'unreachable' : reported,
      isApplied: !cluster.lastPassWasSuspended && (report === 'proven' || report === 'progressing'),
      wasProven: report === 'proven',
      hasLapsed: (cluster.unprovenSince ?? 0) > world.revisions[world.target - 1]!.madeAt,
      isUntouched: !cluster.isTouched,
      rotation: cluster.rotation,
      hasSettled: cluster.settledRotation === cluster.rotation?.at,
    };
  }

  /** A pass of place, which the oracle judges. */
  #place(): void {
    const { world } = this;
    const history = world.revisions.map(({ number, rolledBackTo }) => {
      const { passed, hasCompleted } = this.#records.get(number)!;
      return { number, rolledBackTo, passed, hasCompleted };
    });
    const { completedRevision } = this.status;
    const members = world.clusters.map((cluster) => this.#member(cluster));
    const { grants, status } = this.#step({
      members,
      target: history[world.target - 1]!,
      history,
      rollout: this.#rollout,
      approvals: world.approvals,
      promotions: world.promotions,
      before: this.#statusIsAbout === world.target ? this.status : { completedRevision },
      now: world.now,
    });
    this.#oracle.judge(grants, status);
    this.#placeValues(members, grants);
    for (const cluster of world.clusters) {
      const { revision, awaitsTurn } = grants.get(cluster.name) ?? {};
      if (revision !== cluster.given || (cluster.awaitsTurn && !awaitsTurn)) cluster.report = undefined;
      cluster.given = revision;
      cluster.awaitsTurn = awaitsTurn;
    }
    const record = this.#records.get(world.target)!;
    const reached = world.stages.map(({ name }) => name).filter((name) => !status.skipped?.includes(name));
    const completesNow = !record.hasCompleted && status.completedRevision === world.target;
    record.passed = completesNow ? reached : (status.passed ?? record.passed);
    record.hasCompleted ||= status.completedRevision === world.target;
    this.status = status;
    this.#statusIsAbout = world.target;
  }

  #placeValues(members: RolloutCluster[], grants: ReturnType<Step>['grants']): void {
    const { clusters, revisions, values, promotions } = this.world;
    const latest = values.length - 1;
    if (latest === 0) {
      for (const cluster of clusters) cluster.value = 0;
      return;
    }
    const rotatedAt = new Map(
      revisions.map(({ number, value }) => [number, value < latest ? values[latest]!.at : undefined]),
    );
    const { rotations, wait } = this.#rotationStep({ members, rollout: this.#rollout, promotions, grants, rotatedAt });
    const valueOn = (name: string, revision: number) =>
      Number(rotations.get(name)?.at ?? revisions[revision - 1]!.value);
    const given = new Map(Array.from(grants, ([name, { revision }]) => [name, valueOn(name, revision)]));
    this.#oracle.judgeValues(grants, given, wait);
    for (const cluster of clusters) {
      cluster.rotation = rotations.get(cluster.name);
      cluster.value = given.get(cluster.name);
    }
  }

  #mendAll(): void {
    this.world.isSuspended = false;
    for (const cluster of this.world.clusters) cluster.isSuspended = cluster.isDown = cluster.isBroken = false;
  }

  /** A good value must reach every cluster with no approval, whatever has become of the rollout. */
  #rotateEverywhere(): void {
    const { clusters, values } = this.world;
    this.log.push('last rotation');
    this.#mendAll();
    this.#rotate(false);
    for (let rounds = 0; clusters.some(({ given, value }) => given && value !== values.length - 1); rounds++) {
      if (rounds > clusters.length + 2) throw new Error('a good value did not reach every cluster');
      this.#place();
      this.#reportAll();
    }
  }

  /** A rollback to a good revision that completed must reach every cluster, with no approval and no soak. */
  #finishRollback(): void {
    const { world } = this;
    this.#rollBack();
    const { number, quality, rolledBackTo } = world.revisions[world.target - 1]!;
    const isPinned = number < world.revisions.length && !rolledBackTo;
    if (!isPinned || quality !== 'good' || !this.#records.get(number)!.hasCompleted || world.values.at(-1)!.isBad)
      return;
    this.log.push('last rollback');
    this.#mendAll();
    const isBack = ({ given, report }: ModelCluster) => given === number && report === 'proven';
    for (let rounds = 0; !world.clusters.every(isBack); rounds++) {
      if (rounds > 2 * world.clusters.length + 4) throw new Error(`a rollback did not finish: ${this.status.message}`);
      this.#place();
      this.#reportAll();
    }
  }

  #release(quality: ModelRevision['quality']): void {
    const { world } = this;
    this.log.push('release');
    this.#mendAll();
    for (const { name, optional } of world.stages)
      if (!optional && !world.clusters.some(({ ring }) => ring === name)) this.#join(name);
    this.#push(quality);
    for (const { name } of world.stages) this.#approve(name, world.target);
    const isEverywhere = () =>
      world.clusters.every(({ given, report }) => given === world.target && report === 'proven');
    for (let rounds = 0; !(this.status.completedRevision === world.target && isEverywhere()); rounds++) {
      if (rounds > 3 * world.clusters.length + 10)
        throw new Error(`a good revision did not complete: ${this.status.message}`);
      this.#place();
      this.#reportAll();
      world.now += 10 * MINUTE;
    }
  }
}
