// The requests that replace, create and delete the object of one hook.
import { commandFor } from '../../api/commands.ts';
import { deliveryId, HOOK_RUN_ANNOTATION } from '../../api/names.ts';
import { valueAt, withValueAt } from '../../base/pointers.ts';
import { pausedBy } from '../../inventory/paused.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { type Present, present } from '../../kube/observe.ts';
import type { Location } from '../../kube/paths.ts';
import { hookNames } from '../../manifests/hooks.ts';
import { forbidsPrune } from '../../manifests/policy.ts';
import type { RenderedHook } from '../../render/hooks.ts';
import type { Pass } from '../pass/pass.ts';
import { applyBody } from '../plan/body.ts';
import { runsToCompletion } from '../plan/hook-run.ts';
import { failed, type NotApplied, pending, waitForDeletion } from '../plan/not-applied.ts';
import { checkDeletable, deleteObject } from './deletion.ts';
import { hasTtl } from './entries.ts';
import { runMarkOf } from './hook-entries.ts';
import { readObserved } from './read-live.ts';
import { resolveBody } from './resolve-body.ts';

const TTL = '/spec/ttlSecondsAfterFinished';

export interface HookObject {
  readonly hook: RenderedHook;
  readonly at: Location;
}

export function hookBody({ key }: Pass, hook: RenderedHook, mark: string | undefined): KubeObject {
  const body = applyBody(hook, { ...key, created: true });
  return withValueAt(body, `/metadata/annotations/${HOOK_RUN_ANNOTATION.replace('/', '~1')}`, mark);
}

/** Creates the object, or with `over`, applies the hook to the one that is there. A Job's TTL waits for `startTtl`. */
export async function writeHook(pass: Pass, { hook, at }: HookObject, mark?: string, over?: Present): Promise<void> {
  const whole = hookBody(pass, hook, mark);
  const body = await resolveBody(pass, at, hasTtl(whole) ? withValueAt(whole, TTL, undefined) : whole);
  pass.live.set(hook.key, present(await pass.tenantClient.apply(at, body, over?.metadata)));
}

/** Call once the Job's outcome is stored. With its TTL from the start, the Job could go before any pass had seen it. */
export async function startTtl(pass: Pass, { hook, at }: HookObject, live: Present): Promise<void> {
  const patch = { spec: { ttlSecondsAfterFinished: valueAt(hook.object, TTL) } };
  pass.live.set(hook.key, present(await pass.tenantClient.mergePatch(at, patch, live.metadata)));
}

/** Deletes the object unless it is to be kept, and gives the reason if so. Rule 7 holds for hooks too. */
export async function deleteHook(pass: Pass, { hook, at }: HookObject, live: Present): Promise<string | undefined> {
  const object = await readObserved(pass, at, live);
  if (pausedBy(object.metadata, hook.object.metadata)) return 'it is paused';
  if (!runsToCompletion(hook) && forbidsPrune(object)) return 'its prune policy is None';
  const blocker = await checkDeletable(pass, object, hook.policy.allowDataLoss);
  if (!blocker) await deleteObject(pass, at, object);
  return blocker?.message;
}

export function hasRunningPod(object: KubeObject | undefined): boolean {
  return valueAt(object, '/status/phase') === 'Running' || Number(valueAt(object, '/status/ready')) > 0;
}

export function waitForLastRun({ key }: Pass): NotApplied {
  const remedy = commandFor('sync', key, '--rerun-hooks');
  return pending('EarlierWave', `its last run has not ended; ${remedy} does not wait for that`, { retry: true });
}

/** Why the hook may not have the object that is there under its name. */
async function whyNotOurs(pass: Pass, hook: RenderedHook, live: Present): Promise<NotApplied | undefined> {
  const entry = pass.inventory.entries.get(hook.key);
  const ownership = await pass.otherBundles.readOwnership(hook.key, live.metadata, entry);
  if (ownership.is === 'taken') return failed('OwnedByOther', `it belongs to ${deliveryId(ownership.by)}`);
  const isOursOrHook =
    (ownership.is === 'ours' && ownership.created) ||
    runMarkOf(live) ||
    hookNames(live.metadata.annotations).length > 0;
  if (isOursOrHook || hook.policy.takeOver === 'Always') return undefined;
  return failed('Conflict', 'an object that is no hook has its name: rename the hook, or push with --take-over');
}

/**
 * Makes way for a hook whose name an object has. A Job or Pod runs only if it is new, so it is replaced whatever its
 * delete policy. An object that may not be deleted stays, and the hook is applied to it. Gives the reason to wait, if any.
 */
export async function clearWay(
  pass: Pass,
  target: HookObject,
  live: Present,
  isRerun: boolean,
): Promise<NotApplied | undefined> {
  const { hook } = target;
  if (live.metadata.deletionTimestamp) return waitForDeletion(live.metadata);
  const paused = pausedBy(live.metadata, hook.object.metadata);
  if (paused) return pending('Pending', `the hook's object is paused by ${paused}`, { retry: true });
  const refusal = await whyNotOurs(pass, hook, live);
  if (refusal) return refusal;
  if (!runsToCompletion(hook) && !hook.hook.deletes.includes('beforeCreation')) return undefined;
  if (runsToCompletion(hook) && hasRunningPod(live.object) && !isRerun) return waitForLastRun(pass);
  const kept = await deleteHook(pass, target, live);
  if (kept) return runsToCompletion(hook) ? failed('HoldsData', `it cannot run again, as ${kept}`) : undefined;
  const remains = pass.live.get(hook.key);
  return remains?.state === 'present' ? waitForDeletion(remains.metadata) : undefined;
}
