import { addedTo } from '../../inventory/added-fields.ts';
import { hasDrifted } from '../../inventory/drift.ts';
import { type Entry, LATE_WRITE_MS } from '../../inventory/inventory.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { ABSENT, wholeObject } from '../../kube/observe.ts';
import type { Rendered } from '../../render/render.ts';
import type { Pass } from '../pass/pass.ts';
import { type ApplyFacts, type ApplyStep, decide, isLastApplied } from '../plan/decide.ts';
import { unwantedAmong } from '../plan/hand-edits.ts';
import { type MappedManifest, newEntry } from './entries.ts';
import { endsOldDefaults } from './old-defaults.ts';

/** A decision about one manifest, with the facts that it rests on. */
export interface ObjectPlan {
  readonly step: ApplyStep;
  readonly facts: ApplyFacts;
}

function hasUnwantedFields({ requestId }: Pass, manifest: Rendered, entry: Entry, live: KubeObject): boolean {
  return (
    endsOldDefaults(entry, requestId) ||
    unwantedAmong(addedTo(entry, live), live, { manifest, entry, requestId }).length > 0
  );
}

/** Gathers the facts about the manifest's own object, and decides. */
export async function planObject(
  pass: Pass,
  manifest: Rendered,
  { unmet, earlierWave }: Pick<ApplyFacts, 'unmet' | 'earlierWave'>,
): Promise<ObjectPlan> {
  const live = pass.live.get(manifest.key) ?? ABSENT;
  const entry = pass.inventory.entries.get(manifest.key);
  const object = wholeObject(live);
  const facts: ApplyFacts = {
    unmet,
    earlierWave,
    live,
    entry,
    ownership:
      live.state === 'present'
        ? await pass.otherBundles.readOwnership(manifest.key, live.metadata, entry)
        : { is: 'foreign' },
    hasDrifted:
      object !== undefined &&
      isLastApplied(manifest, entry) &&
      (hasUnwantedFields(pass, manifest, entry, object) || (await hasDrifted(entry, object, pass.controllers))),
    now: pass.now(),
  };
  return { step: decide(manifest, facts), facts };
}

/** Whether the plan puts our mark on an object that the inventory does not list as ours yet. */
function claimsObject({ step, facts }: ObjectPlan): boolean {
  if (step.do === 'update') return !facts.entry || facts.ownership.is !== 'ours';
  return step.do === 'create' || step.do === 'adopt';
}

/** Stores in the inventory what these plans create or take over. An object that no inventory lists is never pruned. */
export async function saveIntents(
  pass: Pass,
  planned: readonly { readonly mapped?: MappedManifest; readonly plan: ObjectPlan }[],
): Promise<void> {
  const unansweredUntil = pass.now() + LATE_WRITE_MS;
  const claims = planned.flatMap(({ mapped, plan }) => (mapped && claimsObject(plan) ? { mapped, plan } : []));
  for (const { mapped, plan } of claims) {
    pass.inventory.recordIntent(mapped.manifest.key, {
      ...newEntry('intent', mapped, plan.facts.entry),
      unansweredUntil,
    });
  }
  if (claims.length > 0) await pass.inventory.save();
}
