import { setTimeout as sleep } from 'node:timers/promises';
import { digestOf } from '../../base/json.ts';
import { hasDrifted } from '../../inventory/drift.ts';
import { type Entry, LATE_WRITE_MS } from '../../inventory/inventory.ts';
import { hasCode, isUnserved } from '../../kube/errors.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { ABSENT, type Observed, observeOne, type Present, present } from '../../kube/observe.ts';
import { crdKeyOf, locationOf } from '../../render/kinds.ts';
import type { Rendered } from '../../render/render.ts';
import type { Action } from '../../telemetry/events.ts';
import type { Pass } from '../pass/pass.ts';
import { bodyOf } from '../plan/body.ts';
import {
  countRepair,
  decide,
  type Facts,
  isLastApplied,
  type NotApplied,
  type Step,
  waitForDeletion,
} from '../plan/decide.ts';
import { classifyError, isUnanswered } from '../plan/errors.ts';
import { isConflict } from './deletion.ts';
import { entryIn, heldEntry, type MappedManifest, unchangedEntry, writtenEntry } from './entries.ts';
import { adopt, create, remove, update, type Write, type Written } from './write.ts';

const CONFLICT_TRIES = 3;
/** A new or changed CRD takes a moment to reach the handler of its instances. */
const NEW_KIND_PAUSES_MS = [25, 50, 100, 200, 400, 800, 1600];

const NOT_ESTABLISHED: NotApplied = {
  state: 'Pending',
  reason: 'Retrying',
  message: 'its CRD is not established yet',
  retry: true,
};

/** What holds a manifest back, other than its own object. */
export type Gates = Pick<Facts, 'unmet' | 'earlierWave'>;

export interface Plan {
  readonly step: Step;
  readonly facts: Facts;
}

export async function planFor(pass: Pass, manifest: Rendered, gates: Gates): Promise<Plan> {
  const live = pass.live.get(manifest.key) ?? ABSENT;
  const entry = pass.ledger.entries.get(manifest.key);
  const isPresent = live.state === 'present';
  const whole = isPresent && isLastApplied(manifest, entry) ? live.object : undefined;
  const facts: Facts = {
    ...gates,
    live,
    entry,
    ownership: isPresent ? await pass.neighbours.ownershipOf(manifest.key, live.metadata, entry) : { is: 'foreign' },
    hasDrifted: whole !== undefined && entry !== undefined && (await hasDrifted(entry, whole, pass.controllers)),
    now: pass.now(),
  };
  return { step: decide(manifest, facts), facts };
}

/** Rule 6: what a pass is about to create or take is in the inventory first. */
export function noteIntent(pass: Pass, located: MappedManifest, { step, facts }: Plan): boolean {
  const claims =
    step.do === 'create' ||
    step.do === 'adopt' ||
    (step.do === 'update' && (!facts.entry || facts.ownership.is !== 'ours'));
  if (step.do === 'update' && located.manifest.policy.recreate !== 'Never') pass.replaceable.add(located.manifest);
  const unansweredUntil = pass.now() + LATE_WRITE_MS;
  if (claims)
    pass.ledger.entries.set(located.manifest.key, { ...entryIn('intent', located, facts.entry), unansweredUntil });
  return claims;
}

function contentOf({ metadata, status, ...content }: KubeObject): string {
  return digestOf([content, metadata.labels, metadata.annotations]).slice(0, 12);
}

/** One manifest's way through a pass. */
class ObjectApplier {
  readonly #pass: Pass;
  readonly #located: MappedManifest;
  readonly #write: Write;
  /** The entry from before this pass recorded its intent. */
  readonly #before: Entry | undefined;

  constructor(pass: Pass, located: MappedManifest, entry: Entry | undefined) {
    this.#pass = pass;
    this.#located = located;
    this.#write = { manifest: located.manifest, at: locationOf(located.manifest.ref, located.served) };
    this.#before =
      entry?.unansweredUntil && entry.unansweredUntil < pass.now() ? { ...entry, unansweredUntil: undefined } : entry;
  }

  async run(plan: Plan, attempt = 0): Promise<NotApplied | undefined> {
    try {
      return await this.#perform(plan);
    } catch (error) {
      const pause = this.#pauseAfter(error, attempt);
      if (pause === undefined) return this.#fail(plan, error);
      await sleep(pause);
      if (isUnserved(error)) return this.run(plan, attempt + 1);
      const { manifest, at } = this.#write;
      this.#pass.live.set(manifest.key, await observeOne(this.#pass.tenantClient, at));
      this.#pass.neighbours.forgetOwners();
      const next = await planFor(this.#pass, manifest, plan.facts);
      if (next.step.do !== plan.step.do && noteIntent(this.#pass, this.#located, next)) await this.#pass.ledger.save();
      return this.run(next, attempt + 1);
    }
  }

  /** How long to wait before looking again within this pass, if that may help. */
  #pauseAfter(error: unknown, attempt: number): number | undefined {
    if (isConflict(error)) return attempt < CONFLICT_TRIES ? 0 : undefined;
    const hasNewKind = this.#pass.changes.has(crdKeyOf(this.#located.served)) && !this.#pass.dryRun;
    const mayBeEarly = isUnserved(error) || (hasCode(error, 422, 500) && attempt < 4);
    return hasNewKind && mayBeEarly ? NEW_KIND_PAUSES_MS[attempt] : undefined;
  }

  hold(hold: NotApplied, isUnansweredCreate = false): NotApplied {
    const refused = hold.wasPutBack ? this.#write.manifest.digest : this.#before?.refused;
    const entry = { ...heldEntry(this.#pass, this.#located, this.#before, this.#live), refused };
    this.#record(isUnansweredCreate ? { ...entry, unansweredUntil: this.#pass.now() + LATE_WRITE_MS } : entry);
    return hold;
  }

  get #live(): Observed {
    return this.#pass.live.get(this.#write.manifest.key) ?? ABSENT;
  }

  #record(entry: Entry): undefined {
    this.#pass.replaceable.delete(this.#write.manifest);
    this.#pass.ledger.entries.set(this.#write.manifest.key, entry);
  }

  async #perform({ step, facts }: Plan): Promise<NotApplied | undefined> {
    const [pass, write] = [this.#pass, this.#write];
    switch (step.do) {
      case 'nothing':
        return this.#record(unchangedEntry(pass, this.#located, this.#before, facts.live));
      case 'retry':
        return this.hold({
          ...classifyError(step.cause),
          ...(!hasCode(step.cause, 403) && { state: 'Pending', reason: 'Retrying' }),
        });
      case 'hold':
        return this.hold(step.hold);
      case 'create':
        return this.#wrote('created', undefined, await create(pass, write));
      case 'update':
        return this.#wrote(
          'updated',
          step.live,
          await update(pass, write, step.live, 'created' in facts.ownership && facts.ownership.created),
        );
      case 'adopt':
        return this.#wrote('adopted', step.live, await adopt(pass, write, step.live));
      case 'delete':
        return this.#delete(step.live);
      case 'withdraw':
        return this.#withdraw(step.live, step.hold);
    }
  }

  #wrote(action: Action, from: Present | undefined, written: Written): undefined {
    const { changes, dryRun, live, now } = this.#pass;
    const { manifest } = this.#write;
    const before = this.#before;
    const repairs = isLastApplied(manifest, before)
      ? countRepair(before.repairs, from?.object ? contentOf(from.object) : '', now())
      : undefined;
    const change = changes.get(manifest.key) ?? { action: repairs && !dryRun ? 'repaired' : action, ref: manifest.ref };
    const isIdle =
      dryRun && change.action === 'updated' && from?.object && contentOf(from.object) === contentOf(written.object);
    if (!isIdle)
      changes.set(manifest.key, dryRun ? { ...change, before: from?.object, after: written.object } : change);
    const isKept = this.#pass.keepsWhole.has(manifest.key);
    if (!dryRun)
      live.set(
        manifest.key,
        isKept ? present(written.object) : { state: 'present', metadata: written.object.metadata },
      );
    return this.#record({ ...writtenEntry(this.#pass, this.#located, before, written), repairs, refused: undefined });
  }

  async #remove(live: Present, action: 'pruned' | 'withdrawn'): Promise<void> {
    const { manifest } = this.#write;
    const before = await remove(this.#pass, this.#write, live, action === 'withdrawn');
    this.#pass.changes.set(manifest.key, { action, ref: manifest.ref, before: this.#pass.dryRun ? before : undefined });
  }

  async #delete(live: Present): Promise<NotApplied | undefined> {
    await this.#remove(live, 'pruned');
    const remains = this.#live;
    if (remains.state === 'present') return this.hold(waitForDeletion(remains.metadata));
    return this.#record(entryIn('absent', this.#located, undefined));
  }

  async #withdraw(live: Present, hold: NotApplied): Promise<NotApplied> {
    try {
      await this.#remove(live, 'withdrawn');
    } catch (error) {
      if (isConflict(error)) throw error;
      return this.hold({
        ...hold,
        message: `${hold.message}; it could not be withdrawn: ${classifyError(error).message}`,
        retry: true,
      });
    }
    // Creating it again is then a first apply, and neither a repair nor a Job that has finished.
    this.#record({ ...heldEntry(this.#pass, this.#located, this.#before, this.#live), digest: undefined });
    return hold;
  }

  #fail({ step }: Plan, error: unknown): NotApplied | undefined {
    const pass = this.#pass;
    const { manifest } = this.#write;
    const definition = pass.ledger.entries.get(crdKeyOf(this.#located.served));
    const isEarly =
      isUnserved(error) && !pass.dryRun && definition?.state === 'applied' && definition.health?.state !== 'Failed';
    const hold = isEarly ? NOT_ESTABLISHED : classifyError(error);
    if (isUnserved(error)) pass.connection.discovery.invalidate();
    // A dry run cannot try an object whose namespace or CRD the real pass would write first.
    const cannotTell =
      pass.dryRun && hold.state === 'Failed' && this.#located.prerequisites.some((key) => createdInThisPass(pass, key));
    if (!cannotTell || (step.do !== 'create' && step.do !== 'update'))
      return this.hold(hold, isUnanswered(error) && step.do !== 'delete');
    const from = step.do === 'update' ? step.live : undefined;
    const object = bodyOf(manifest, { ...pass.key, created: true });
    return this.#wrote(from ? 'updated' : 'created', from, { object, created: true, left: [] });
  }
}

function createdInThisPass({ changes }: Pass, key: string): boolean {
  const change = changes.get(key);
  return change !== undefined && (change.action === 'created' || change.ref.kind === 'CustomResourceDefinition');
}

/** Carries out the plan for one manifest and brings its entry up to date. Undefined means that it is applied. */
export async function applyObject(
  pass: Pass,
  located: MappedManifest,
  plan: Plan,
  obstacle?: NotApplied,
): Promise<NotApplied | undefined> {
  const settlement = new ObjectApplier(pass, located, plan.facts.entry);
  if (obstacle) return settlement.hold(obstacle);
  return settlement.run(plan).catch((error: unknown) => settlement.hold(classifyError(error), true));
}
