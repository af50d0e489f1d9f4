import { setTimeout as sleep } from 'node:timers/promises';
import { listSome } from '../../base/words.ts';
import { type Entry, type EntryIn, LATE_WRITE_MS } from '../../inventory/inventory.ts';
import { hasCode, isNotServed } from '../../kube/errors.ts';
import { nameOfPath } from '../../kube/field-paths.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { ABSENT, type Present, present } from '../../kube/observe.ts';
import { crdKeyOf, locationOf } from '../../render/kinds.ts';
import type { Action } from '../../telemetry/actions.ts';
import type { Change, Pass } from '../pass/pass.ts';
import { predictsSuccess } from '../pass/predictions.ts';
import { applyBody } from '../plan/body.ts';
import { isLastApplied } from '../plan/decide.ts';
import { classifyError, isConflict, isUnanswered } from '../plan/errors.ts';
import { failed, type NotApplied, retrying, waitForDeletion } from '../plan/not-applied.ts';
import { contentDigest, countRepair } from '../plan/repairs.ts';
import { adopt } from './adopt.ts';
import { type MappedManifest, newEntry, notAppliedEntry, unchangedEntry, writtenEntry } from './entries.ts';
import { needsObjectForNotices } from './notices.ts';
import { matchesManifest } from './paused.ts';
import { type ObjectPlan, planObject, saveIntents } from './plan-object.ts';
import { refreshLive } from './read-live.ts';
import { create, remove, update, type WriteRequest, type Written } from './write.ts';

const CONFLICT_TRIES = 3;
const FIELDS_NAMED = 5;
const FIELD_KEPT =
  'the API server or a mutating webhook keeps the live value; put that value in the manifest, or name the field in kubeferry.dev/ignore-fields';
/** The API server takes a moment to serve the instances of a new or changed CRD. */
const NEW_KIND_DELAYS_MS = [25, 50, 100, 200, 400, 800, 1600];

function describeRemoval({ object, removed = [] }: Written): Partial<Change> {
  if (removed.length === 0) return {};
  const note = `without ${listSome(removed, FIELDS_NAMED)}, which the manifest does not name`;
  return { uid: object.metadata.uid, removedFields: true, note };
}

/** Carries out the plan for one manifest, and records the result in the inventory. */
class ObjectApplier {
  readonly #pass: Pass;
  readonly #mapped: MappedManifest;
  readonly #key: string;
  readonly #request: WriteRequest;
  /** The entry from before this pass recorded its intent. */
  readonly #before: Entry | undefined;

  constructor(pass: Pass, mapped: MappedManifest, entry: Entry | undefined) {
    this.#pass = pass;
    this.#mapped = mapped;
    this.#key = mapped.manifest.key;
    this.#request = { manifest: mapped.manifest, at: locationOf(mapped.manifest.ref, mapped.mapping), entry };
    this.#before =
      entry?.unansweredUntil && entry.unansweredUntil < pass.now() ? { ...entry, unansweredUntil: undefined } : entry;
  }

  async run(plan: ObjectPlan, attempt = 0): Promise<NotApplied | undefined> {
    try {
      return await this.#perform(plan);
    } catch (error) {
      const delay = this.#retryDelay(error, attempt);
      if (delay === undefined) return this.#onError(plan, error);
      await sleep(delay);
      return this.run(isNotServed(error) ? plan : await this.#planAgain(plan), attempt + 1);
    }
  }

  /** `isUnansweredWrite`: a create may still land, so the entry must outlast that. */
  recordNotApplied(cause: NotApplied, isUnansweredWrite = false): NotApplied {
    const refused = cause.wasPutBack ? this.#mapped.manifest.digest : this.#before?.refused;
    const unanswered = isUnansweredWrite && { unansweredUntil: this.#pass.now() + LATE_WRITE_MS };
    this.#pass.inventory.recordNotApplied(this.#key, { ...this.#notAppliedEntry(), refused, ...unanswered });
    return cause;
  }

  #notAppliedEntry(): EntryIn<'held'> {
    return notAppliedEntry(this.#pass, this.#mapped, this.#before, this.#pass.live.get(this.#key) ?? ABSENT);
  }

  async #perform({ step, facts }: ObjectPlan): Promise<NotApplied | undefined> {
    const [pass, request] = [this.#pass, this.#request];
    switch (step.do) {
      case 'nothing':
        return void pass.inventory.recordApplied(
          this.#key,
          unchangedEntry(pass, this.#mapped, this.#before, facts.live),
        );
      case 'retry': {
        const cause = classifyError(step.cause);
        return this.recordNotApplied(hasCode(step.cause, 403) ? cause : retrying(cause.message));
      }
      case 'skip':
        return this.recordNotApplied(step.cause);
      case 'create':
        return this.#recordWrite('created', undefined, await create(pass, request));
      case 'update': {
        const created = 'created' in facts.ownership && facts.ownership.created;
        return this.#recordWrite('updated', step.live, await update(pass, request, step.live, created));
      }
      case 'adopt':
        return this.#recordWrite('adopted', step.live, await adopt(pass, request, step.live));
      case 'delete':
        return this.#delete(step.live);
      case 'compare': {
        const matches = await matchesManifest(pass, request, step.live);
        // The entry is held either way, so that the watcher reports any change, and the end of the pause brings an apply.
        this.recordNotApplied(step.cause);
        return matches ? undefined : step.cause;
      }
      case 'withdraw':
        return this.#withdraw(step.live, step.cause);
    }
  }

  /** How long to wait before trying again within this pass. Undefined if that would not help. */
  #retryDelay(error: unknown, attempt: number): number | undefined {
    if (isConflict(error)) return attempt < CONFLICT_TRIES ? 0 : undefined;
    const hasNewCrd = this.#pass.changes.has(crdKeyOf(this.#mapped.mapping)) && !this.#pass.dryRun;
    const mayBeTooEarly = isNotServed(error) || (hasCode(error, 422, 500) && attempt < 4);
    return hasNewCrd && mayBeTooEarly ? NEW_KIND_DELAYS_MS[attempt] : undefined;
  }

  async #planAgain(before: ObjectPlan): Promise<ObjectPlan> {
    const [pass, mapped] = [this.#pass, this.#mapped];
    await refreshLive(pass, this.#key, this.#request.at);
    pass.otherBundles.invalidateOwners();
    const plan = await planObject(pass, mapped.manifest, before.facts);
    if (plan.step.do !== before.step.do) await saveIntents(pass, [{ mapped, plan }]);
    return plan;
  }

  #recordWrite(action: Action, live: Present | undefined, written: Written): NotApplied | undefined {
    const pass = this.#pass;
    const { manifest } = this.#mapped;
    const [before, after] = [live?.object, written.object];
    // To try again for a field that could not be reached is no repair.
    const repairs =
      isLastApplied(manifest, this.#before) && !this.#before.unreached
        ? countRepair(this.#before.repairs, before ? contentDigest(before) : '', pass.now())
        : undefined;
    // A recreate has recorded its own change.
    const change = pass.changes.get(this.#key) ?? {
      action: repairs && !pass.dryRun ? 'repaired' : action,
      ref: manifest.ref,
      ...describeRemoval(written),
    };
    if (pass.dryRun) {
      const isNoOp = change.action === 'updated' && before && contentDigest(before) === contentDigest(after);
      if (!isNoOp) pass.changes.set(this.#key, { ...change, before, after });
    } else {
      pass.changes.set(this.#key, change);
      pass.live.set(
        this.#key,
        pass.dependedOn.has(this.#key) || needsObjectForNotices(manifest, after)
          ? present(after)
          : { state: 'present', metadata: after.metadata },
      );
    }
    const entry = writtenEntry(pass, this.#mapped, this.#before, written);
    return this.#recordEntry({ ...entry, repairs, refused: undefined }, after);
  }

  /** Rule 5: an object that still differs from a fresh create of its manifest is not applied. */
  #recordEntry(entry: EntryIn<'applied' | 'present'>, written: KubeObject): NotApplied | undefined {
    const pass = this.#pass;
    if (!entry.unreached) return void pass.inventory.recordApplied(this.#key, entry);
    pass.inventory.recordNotApplied(this.#key, notAppliedEntry(pass, this.#mapped, entry, present(written)));
    const fields = listSome(entry.unreached.map(nameOfPath), FIELDS_NAMED);
    return failed('FieldKept', `it differs from a fresh create of its manifest at ${fields}: ${FIELD_KEPT}`);
  }

  async #delete(live: Present): Promise<NotApplied | undefined> {
    const remains = await remove(this.#pass, this.#request, live, 'pruned');
    if (remains.state === 'present') return this.recordNotApplied(waitForDeletion(remains.metadata));
    return void this.#pass.inventory.recordApplied(this.#key, newEntry('absent', this.#mapped));
  }

  async #withdraw(live: Present, cause: NotApplied): Promise<NotApplied> {
    try {
      await remove(this.#pass, this.#request, live, 'withdrawn');
    } catch (error) {
      if (isConflict(error)) throw error;
      const message = `${cause.message}; it could not be withdrawn: ${classifyError(error).message}`;
      return this.recordNotApplied({ ...cause, message, retry: true });
    }
    // With no digest, the next create counts as a first apply, and not as a repair or a Job that has finished.
    this.#pass.inventory.recordNotApplied(this.#key, { ...this.#notAppliedEntry(), digest: undefined });
    return cause;
  }

  #onError({ step }: ObjectPlan, error: unknown): NotApplied | undefined {
    const pass = this.#pass;
    const crd = pass.inventory.entries.get(crdKeyOf(this.#mapped.mapping));
    const isTooEarly = isNotServed(error) && !pass.dryRun && crd?.state === 'applied' && crd.health?.state !== 'Failed';
    const cause = isTooEarly ? retrying('its CRD is not established yet') : classifyError(error);
    if (isNotServed(error)) pass.discovery.invalidate();
    const isWrite = step.do === 'create' || step.do === 'update';
    if (!isWrite || cause.state !== 'Failed' || !predictsSuccess(pass, this.#mapped.prerequisites))
      return this.recordNotApplied(cause, isUnanswered(error) && step.do !== 'delete');
    const live = step.do === 'update' ? step.live : undefined;
    const object = applyBody(this.#mapped.manifest, { ...pass.key, created: true });
    return this.#recordWrite(live ? 'updated' : 'created', live, { object, created: true, leftToControllers: [] });
  }
}

/** Carries out the plan for one manifest, unless `obstacle` forbids that. Undefined means that the manifest is applied. */
export async function applyObject(
  pass: Pass,
  mapped: MappedManifest,
  plan: ObjectPlan,
  obstacle?: NotApplied,
): Promise<NotApplied | undefined> {
  const applier = new ObjectApplier(pass, mapped, plan.facts.entry);
  if (obstacle) return applier.recordNotApplied(obstacle);
  return applier.run(plan).catch((error: unknown) => applier.recordNotApplied(classifyError(error), true));
}
