// The hooks' part in a pass. A Bundle that has none, and never had any, gets no further than `planHooks`.
import { commandFor } from '../../api/commands.ts';
import type { Health } from '../../health/health.ts';
import type { HookRun, HookTask } from '../../inventory/hook-run.ts';
import { nameOf } from '../../kube/objects.ts';
import type { Rendered } from '../../render/render.ts';
import type { DependencyChecker } from '../pass/dependencies.ts';
import type { DesiredState, Pass } from '../pass/pass.ts';
import { predictsProof } from '../pass/predictions.ts';
import type { TargetRendering } from '../pass/render-for.ts';
import { firstRun, isUntouched, nextRun } from '../plan/hook-run.ts';
import { awaitsCaBundle } from '../plan/order.ts';
import { applyAll, type Unapplied } from './apply-all.ts';
import { refreshHookEntries, sortOutHookEntries } from './hook-entries.ts';
import { ownInventory, progressOf, readPast } from './hook-past.ts';
import { HookRunner } from './hook-runner.ts';
import { type Proof, prove } from './proof.ts';
import { rotateHooks } from './rotate-hooks.ts';

export interface Applied {
  readonly unapplied: Unapplied;
  readonly proof: Proof;
  /** The ordinary manifests, and one hook for each other object. */
  readonly manifests: readonly Rendered[];
  /** What the hooks say of health, by key. For a hook this replaces its entry's, and undefined means healthy. */
  readonly hookHealth?: ReadonlyMap<string, Health | undefined>;
}

function isSameRevision({ dryRun }: Pass, desired: DesiredState): boolean {
  const { history, revision, digest } = desired.provenance;
  const inventory = ownInventory(desired.stored?.inventory, history);
  const last = inventory?.hooks ?? inventory?.provenance;
  // `diff` numbers what it is given as a new revision, though a push of the same content would make none.
  if (dryRun && (last?.digest === digest || inventory?.provenance.content === digest)) return true;
  return last?.revision === revision && last.digest === digest;
}

function openLateCreates({ now }: Pass, last: HookRun | undefined): HookRun['lateCreates'] {
  const open = Object.entries(last?.lateCreates ?? {}).filter(([, until]) => until > now());
  return open.length > 0 ? Object.fromEntries(open) : undefined;
}

/** Decides which hooks are due. Call it before the inventory is first saved, and before `markUnwanted`. */
export async function planHooks(
  pass: Pass,
  desired: DesiredState,
  rendering: TargetRendering,
  dependencies: DependencyChecker,
): Promise<HookRunner | undefined> {
  const { provenance, sync } = desired;
  const inventory = ownInventory(desired.stored?.inventory, provenance.history);
  const last = inventory?.hooks;
  const isRemoval = desired.snapshot.manifests.length === 0;
  let runner: HookRunner | undefined;
  if (!isRemoval && (last || rendering.hooks.length > 0)) {
    const known = new Set(inventory?.entries.map(({ namespace }) => namespace));
    const facts = {
      ...rendering,
      provenance,
      sync,
      isNewNamespace: (namespace: string) => inventory !== undefined && !known.has(namespace),
      rerun: sync === last?.sync ? last?.rerun : ((await desired.rerunRequest?.()) ?? last?.rerun),
      lacksCaBundle: inventory?.entries.some((entry) => entry.health && awaitsCaBundle(entry)) ?? false,
      progressOf: (task: HookTask) => progressOf(pass, rendering.hooks, task),
      isUntouched: inventory !== undefined && isUntouched(inventory),
      nonce: pass.now(),
    };
    const isSame = isSameRevision(pass, desired);
    const run = last ? nextRun(facts, last, isSame) : firstRun(facts, await readPast(pass, desired, rendering, isSame));
    runner = new HookRunner(pass, { ...run, lateCreates: openLateCreates(pass, last) }, rendering, dependencies);
  } else pass.inventory.recordHookRun(undefined);
  sortOutHookEntries(pass, desired, rendering, runner?.hooks ?? []);
  return runner;
}

/** A webhook's caBundle may come from the very hook that waits, so its lack holds none up. */
async function awaitedHealth(
  pass: Pass,
  desired: DesiredState,
  manifests: readonly Rendered[],
  unapplied: Unapplied,
): Promise<string | undefined> {
  if (predictsProof(pass)) return undefined;
  const counted = manifests.filter(({ ref }) => !awaitsCaBundle(ref));
  const proof = await prove(pass, desired, counted, unapplied);
  return proof.is === 'unhealthy' ? `${proof.waitsFor}, which is not healthy` : undefined;
}

/** Once the hooks are through, nothing will add a caBundle that is still missing unless they run again. */
function webhookRemedies(pass: Pass, manifests: readonly Rendered[]): [string, Health][] {
  const remedy = `if a hook adds it, run ${commandFor('sync', pass.key, '--rerun-hooks')}`;
  return manifests.flatMap(({ key, ref }): [string, Health][] => {
    const health = awaitsCaBundle(ref) && !pass.dryRun ? pass.inventory.entries.get(key)?.health : undefined;
    return health && health.state !== 'Healthy' ? [[key, { ...health, message: `${health.message}; ${remedy}` }]] : [];
  });
}

/** Applies the manifests with the hooks around them. A revision is proven only once its hooks have succeeded. */
export async function applyWithHooks(
  pass: Pass,
  desired: DesiredState,
  manifests: readonly Rendered[],
  { dependencies, runner }: { readonly dependencies: DependencyChecker; readonly runner: HookRunner | undefined },
): Promise<Applied> {
  const ordinary = await applyAll(pass, manifests, dependencies, runner);
  if (!runner) {
    refreshHookEntries(pass, []);
    return { manifests, unapplied: ordinary, proof: await prove(pass, desired, manifests, ordinary) };
  }
  const missing = ordinary.values().find(({ reason }) => reason !== 'Paused');
  const awaited = missing && `${nameOf(missing.ref)}, which is not applied`;
  await runner.runStage('post', awaited);
  const asksHealth = runner.awaitsHealth && !awaited;
  await runner.runStage('healthy', asksHealth ? await awaitedHealth(pass, desired, manifests, ordinary) : awaited);
  const notRotated = await rotateHooks(pass, runner.hooks);
  refreshHookEntries(pass, runner.hooks);

  const unapplied = new Map([...ordinary, ...runner.unapplied, ...notRotated]);
  const keys = new Set(manifests.map(({ key }) => key));
  const hooks = [...new Map(runner.hooks.map((hook) => [hook.key, hook])).values()].filter(({ key }) => !keys.has(key));
  const open = runner.hooks.find(({ key }) => runner.unhealthy.has(key) && !desired.excused?.has(key));
  const proof = await prove(pass, desired, manifests, unapplied);
  return {
    unapplied,
    proof: open && proof.is === 'proven' ? { is: 'unhealthy', waitsFor: nameOf(open.ref) } : proof,
    // Status quotes the first finding, and the other objects only wait for a hook that has started.
    manifests: [
      ...hooks.filter(({ key }) => runner.unhealthy.has(key)),
      ...manifests,
      ...hooks.filter(({ key }) => !runner.unhealthy.has(key)),
    ],
    hookHealth: new Map([
      ...hooks.map(({ key }) => [key, undefined] as const),
      ...(open || runner.unapplied.size > 0 ? [] : webhookRemedies(pass, manifests)),
      ...runner.unhealthy,
    ]),
  };
}
