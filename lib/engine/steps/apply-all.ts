import pMap from 'p-map';
import type { Unmet } from '../../inventory/readiness.ts';
import { nameOf } from '../../kube/objects.ts';
import type { Rendered } from '../../render/render.ts';
import type { DependencyChecker } from '../pass/dependencies.ts';
import { type Pass, WRITES_AT_ONCE } from '../pass/pass.ts';
import type { NotApplied } from '../plan/decide.ts';
import { OUT_OF_TIME } from '../plan/decide.ts';
import { classifyError } from '../plan/errors.ts';
import type { OrderedManifest, Round } from '../plan/order.ts';
import { applyObject, noteIntent, type Plan, planFor } from './apply-object.ts';
import type { MappedManifest } from './entries.ts';
/** The manifests that are not applied, by key. */
export type Holds = Map<string, { readonly manifest: Rendered; readonly hold: NotApplied }>;

interface Planned {
  readonly placed: OrderedManifest;
  readonly located?: MappedManifest;
  readonly plan: Plan;
}

function locatedOf(placed: OrderedManifest): MappedManifest | undefined {
  const { served, isNameless } = placed.manifest;
  return served && !isNameless ? { ...placed, served } : undefined;
}

function cycleOf({ cycle }: OrderedManifest): Unmet[] {
  return cycle
    ? [
        {
          message: `objects depend on each other: ${[...cycle, cycle[0]].join(' → ')}`,
          isCycle: true,
          isUncertain: true,
        },
      ]
    : [];
}

/** Why a planned write must not start. */
function obstacleTo(pass: Pass, { placed, plan }: Planned, holds: Holds): NotApplied | undefined {
  if (['nothing', 'hold', 'retry'].includes(plan.step.do)) return undefined;
  if (pass.now() > pass.stopAt) return OUT_OF_TIME;
  const missing =
    plan.step.do === 'create' &&
    placed.prerequisites.find((key) => holds.has(key) && pass.live.get(key)?.state !== 'present');
  const needed = missing ? holds.get(missing) : undefined;
  return (
    needed && {
      state: 'Pending',
      reason: 'DependencyUnmet',
      message: `it waits for ${nameOf(needed.manifest.ref)}, which is not applied`,
    }
  );
}

/** A manifest that names no object on this cluster can only be reported. */
function holdOf({ step }: Plan): NotApplied | undefined {
  if (step.do === 'retry') return classifyError(step.cause);
  return step.do === 'hold' ? step.hold : undefined;
}

/** The first object of a round that later waves must wait for. */
function firstNotReady(pass: Pass, round: Round, holds: Holds): string | undefined {
  for (const { manifest } of round.phases.flat()) {
    if (holds.has(manifest.key)) return `${nameOf(manifest.ref)}, which is not applied`;
    const isUnhealthy = pass.ledger.entries.get(manifest.key)?.health !== undefined;
    if (isUnhealthy && !(pass.dryRun && pass.changes.has(manifest.key)))
      return `${nameOf(manifest.ref)}, which is not healthy`;
  }
  return undefined;
}

/** Applies round after round and stage after stage. One manifest's failure stops only those that need it. */
export async function applyAll(
  pass: Pass,
  rounds: readonly Round[],
  dependencies: DependencyChecker,
  holds: Holds,
): Promise<void> {
  let laggard: { readonly wave: number; readonly cause: string } | undefined;
  for (const round of rounds) {
    const earlierWave = laggard && laggard.wave < round.wave ? laggard.cause : undefined;
    const planOne = async (placed: OrderedManifest): Promise<Planned> => {
      const unmet = placed.cycle ? cycleOf(placed) : dependencies.unmetOf(pass, placed.manifest);
      return { placed, located: locatedOf(placed), plan: await planFor(pass, placed.manifest, { unmet, earlierWave }) };
    };
    const stages = await Promise.all(round.phases.map((stage) => Promise.all(stage.map(planOne))));
    const claims = stages
      .flat()
      .filter(({ located, plan }) => located && pass.now() <= pass.stopAt && noteIntent(pass, located, plan));
    if (claims.length > 0) await pass.ledger.save();
    const settleOne = async (planned: Planned): Promise<void> => {
      const { placed, located, plan } = planned;
      const hold = located ? await applyObject(pass, located, plan, obstacleTo(pass, planned, holds)) : holdOf(plan);
      if (hold) holds.set(placed.manifest.key, { manifest: placed.manifest, hold });
    };
    for (const stage of stages) await pMap(stage, settleOne, { concurrency: WRITES_AT_ONCE });
    const cause = laggard || round === rounds.at(-1) ? undefined : firstNotReady(pass, round, holds);
    if (cause) laggard = { wave: round.wave, cause };
  }
}
