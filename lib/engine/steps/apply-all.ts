import pMap from 'p-map';
import type { Unmet } from '../../inventory/readiness.ts';
import { nameOf, type ObjectRef } from '../../kube/objects.ts';
import type { Rendered } from '../../render/render.ts';
import type { DependencyChecker } from '../pass/dependencies.ts';
import { type Pass, WRITES_AT_ONCE } from '../pass/pass.ts';
import { predictsHealthy } from '../pass/predictions.ts';
import { classifyError } from '../plan/errors.ts';
import { type NotApplied, OUT_OF_TIME, pending } from '../plan/not-applied.ts';
import { awaitsCaBundle, type OrderedManifest, orderManifests, type Round } from '../plan/order.ts';
import { applyObject } from './apply-object.ts';
import type { MappedManifest } from './entries.ts';
import { type ObjectPlan, planObject, saveIntents } from './plan-object.ts';

/** The manifests that are pending or have failed, by key. */
export type Unapplied = ReadonlyMap<string, NotApplied & { readonly ref: ObjectRef }>;

/** The first object that later waves must wait for, in words. */
export interface NotReady {
  readonly wave: number;
  readonly object: string;
}

export interface WaveGate {
  /** Runs the hooks that come before the wave. Gives, in words, the one that the wave must wait for. */
  before(wave: number, notReady: NotReady | undefined): Promise<string | undefined>;
}

interface PlannedManifest {
  readonly ordered: OrderedManifest;
  /** Undefined if the manifest names no object that this cluster could hold. */
  readonly mapped?: MappedManifest;
  readonly plan: ObjectPlan;
}

function withMapping(ordered: OrderedManifest): MappedManifest | undefined {
  const { mapping, isNameless } = ordered.manifest;
  return mapping && !isNameless ? { ...ordered, mapping } : undefined;
}

function unmetByCycle(cycle: readonly string[]): Unmet {
  const message = `objects depend on each other: ${[...cycle, cycle[0]].join(' → ')}`;
  return { message, isCycle: true, isUncertain: true };
}

/** Why a planned write must not start: the pass is out of time, or the object's namespace or CRD is missing. */
function obstacleTo(pass: Pass, { ordered, plan }: PlannedManifest, unapplied: Unapplied): NotApplied | undefined {
  if (['nothing', 'skip', 'retry'].includes(plan.step.do)) return undefined;
  if (pass.now() > pass.stopAt) return OUT_OF_TIME;
  if (plan.step.do !== 'create') return undefined;
  const key = ordered.prerequisites.find((key) => unapplied.has(key) && pass.live.get(key)?.state !== 'present');
  const missing = unapplied.get(key ?? '');
  return missing && pending('DependencyUnmet', `it waits for ${nameOf(missing.ref)}, which is not applied`);
}

/** The result for a manifest with no mapping, which gets neither a request nor an entry. */
function whyUnmapped({ step }: ObjectPlan): NotApplied | undefined {
  if (step.do === 'retry') return classifyError(step.cause);
  return step.do === 'skip' ? step.cause : undefined;
}

/** Names the first object of a round that later waves must wait for. */
function firstNotReady(pass: Pass, round: Round, unapplied: Unapplied): string | undefined {
  for (const { manifest } of round.phases.flat()) {
    if (unapplied.get(manifest.key)?.reason === 'Paused') continue;
    if (unapplied.has(manifest.key)) return `${nameOf(manifest.ref)}, which is not applied`;
    const isUnhealthy = pass.inventory.entries.get(manifest.key)?.health !== undefined && !awaitsCaBundle(manifest.ref);
    if (isUnhealthy && !predictsHealthy(pass, manifest.key)) return `${nameOf(manifest.ref)}, which is not healthy`;
  }
  return undefined;
}

/** Applies the manifests in order. One manifest's failure stops only those that need its object. */
export async function applyAll(
  pass: Pass,
  manifests: readonly Rendered[],
  dependencies: DependencyChecker,
  gate?: WaveGate,
): Promise<Unapplied> {
  const rounds = orderManifests(manifests, (manifest) => dependencies.keysFor(manifest));
  const unapplied = new Map<string, NotApplied & { readonly ref: ObjectRef }>();
  let notReady: NotReady | undefined;
  let awaitedHook: string | undefined;

  const planManifest = async (ordered: OrderedManifest, wave: number): Promise<PlannedManifest> => {
    const { manifest, cycle } = ordered;
    const unmet = cycle ? [unmetByCycle(cycle)] : dependencies.unmetFor(pass, manifest);
    const awaited = awaitedHook ?? (notReady && notReady.wave < wave ? notReady.object : undefined);
    // An object that has this revision has had its turn, and an earlier wave may be ill for want of the new value.
    const hasHadTurn = pass.isRotation && pass.inventory.entries.get(manifest.key)?.state === 'applied';
    const earlierWave = hasHadTurn ? undefined : awaited;
    return { ordered, mapped: withMapping(ordered), plan: await planObject(pass, manifest, { unmet, earlierWave }) };
  };
  const applyManifest = async (planned: PlannedManifest): Promise<void> => {
    const { ordered, mapped, plan } = planned;
    const cause = mapped
      ? await applyObject(pass, mapped, plan, obstacleTo(pass, planned, unapplied))
      : whyUnmapped(plan);
    if (cause) unapplied.set(ordered.manifest.key, { ...cause, ref: ordered.manifest.ref });
  };

  for (const round of rounds) {
    awaitedHook = await gate?.before(round.wave, notReady);
    const phases = await Promise.all(
      round.phases.map((phase) => Promise.all(phase.map((ordered) => planManifest(ordered, round.wave)))),
    );
    if (pass.now() <= pass.stopAt) await saveIntents(pass, phases.flat());
    for (const phase of phases) await pMap(phase, applyManifest, { concurrency: WRITES_AT_ONCE });
    const object = notReady || (round === rounds.at(-1) && !gate) ? undefined : firstNotReady(pass, round, unapplied);
    if (object) notReady = { wave: round.wave, object };
  }
  await gate?.before(Number.POSITIVE_INFINITY, notReady);
  return unapplied;
}
