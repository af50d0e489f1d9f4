import { toJson } from '../base/json.ts';
import { RULES_VERSION } from '../inventory/inventory.ts';
import { type ChangeSet, toChangeSet } from './change-set.ts';
import { explainUnhealthy } from './explain-unhealthy.ts';
import { DependencyChecker } from './pass/dependencies.ts';
import { type DesiredState, type PassOptions, startPass } from './pass/pass.ts';
import { renderFor } from './pass/render-for.ts';
import type { Hub, Target } from './pass/target.ts';
import { awaitTurn } from './steps/await-turn.ts';
import { fenceOffLateWrites } from './steps/fence.ts';
import { holdLargeDrop } from './steps/hold-drop.ts';
import { applyWithHooks, planHooks } from './steps/hooks.ts';
import { leaveNewerCrds } from './steps/leave-crds.ts';
import { markUnwanted } from './steps/mark-unwanted.ts';
import { recordNotices } from './steps/notices.ts';
import { findObstructions, reportObstructions } from './steps/obstructions.ts';
import { prune } from './steps/prune.ts';
import { readLive } from './steps/read-live.ts';
import { rebuildIfLost } from './steps/rebuild.ts';
import { renameMarks } from './steps/rename-marks.ts';
import { spareFieldsOfHooks } from './steps/running-hooks.ts';

/**
 * Brings one cluster to one revision: render, read, apply, prove, prune. The apply function, Report mode and `diff` all call it.
 * The inventory is saved before each create and delete; storing the final one, which the result holds, is up to the caller.
 */
export async function converge(
  hub: Hub,
  target: Target,
  desired: DesiredState,
  options: PassOptions,
): Promise<ChangeSet> {
  const { settings } = desired.snapshot;
  const before = desired.stored?.inventory;

  const rendered = await renderFor(target, desired.snapshot, before?.entries);
  const dependencies = new DependencyChecker(settings, rendered.kinds, [...rendered.manifests, ...rendered.hooks]);
  const pass = startPass({ hub, target }, desired, options, rendered, dependencies.objectKeys);

  const hasNewRules = before?.rules !== RULES_VERSION || toJson(before?.healthChecks) !== toJson(settings.healthChecks);
  const allWhole = spareFieldsOfHooks(pass, desired, rendered.hooks) || hasNewRules;
  await Promise.all([
    readLive(pass, rendered.manifests, { dependencies: dependencies.objectsToRead(), allWhole }),
    dependencies.readBundles(pass),
  ]);
  awaitTurn(pass, desired, rendered.manifests);
  const rendering = await leaveNewerCrds(pass, desired, rendered);
  const { manifests } = rendering;
  await renameMarks(pass, manifests);
  const isRebuilt = await rebuildIfLost(pass, desired, manifests);
  const runner = await planHooks(pass, desired, rendering, dependencies);
  markUnwanted(pass, desired, rendering, isRebuilt);
  const heldDrop = await holdLargeDrop(pass, desired, rendering);
  await fenceOffLateWrites(pass, manifests);
  const found = options.dryRun ? new Map(pass.live) : pass.live;

  const applied = await applyWithHooks(pass, desired, manifests, { dependencies, runner });
  const { unapplied, proof, hookHealth } = applied;
  const obstructions = findObstructions(pass, manifests, unapplied);
  const leftovers = await prune(pass, desired, rendering, { proof, unapplied });
  const report = reportObstructions(pass, obstructions, unapplied);
  const warnings = [...rendering.warnings, ...(await recordNotices(pass, manifests))];

  const changeSet = toChangeSet(pass, {
    desired,
    rendering: { ...rendering, manifests: applied.manifests, warnings },
    hookHealth,
    dependencies,
    found,
    proof,
    leftovers,
    heldDrop,
    ...report,
  });
  return explainUnhealthy(pass, desired, changeSet);
}
