import pMap from 'p-map';
import { ApiError } from '../../kube/errors.ts';
import type { KubeObject } from '../../kube/objects.ts';
import { observeOne } from '../../kube/observe.ts';
import { locationOf } from '../../render/kinds.ts';
import type { Rendered } from '../../render/render.ts';
import { type Pass, WRITES_AT_ONCE } from '../pass/pass.ts';
import { classifyError } from '../plan/errors.ts';

function annotation(value: string | null): { metadata: object } {
  return { metadata: { annotations: { 'kubeferry.dev/fence': value } } };
}

async function fenceOne(pass: Pass, key: string): Promise<void> {
  const entry = pass.ledger.entries.get(key);
  const served = entry && pass.kinds.mapper.inAnyVersion(entry);
  const live = pass.live.get(key);
  if (live?.state === 'unreadable') return;
  const isTheSame = live?.state === 'present' && live.metadata.uid === (entry?.uid ?? live.metadata.uid);
  if (served && isTheSame && !live.metadata.deletionTimestamp) {
    const at = locationOf(entry, served);
    try {
      const touched = await pass.tenantClient.mergePatch<KubeObject>(at, annotation(String(pass.now())), live.metadata);
      await pass.tenantClient.mergePatch(at, annotation(null), touched.metadata);
    } catch (error) {
      // A conflict means that the object has moved on by itself, and a lasting refusal that it cannot be helped.
      if (!(error instanceof ApiError) || (error.code !== 409 && classifyError(error).state === 'Pending')) throw error;
    }
    pass.live.set(key, await observeOne(pass.tenantClient, at));
  }
  pass.ledger.deletionSettled(key);
}

/** Objects that were on their way out and are wanted again. Another Bundle may be about to take one on our earlier word. */
function reclaim({ ledger, live }: Pass, manifests: readonly Rendered[]): string[] {
  return manifests.flatMap(({ key, policy }) => {
    const entry = ledger.entries.get(key);
    const isGivenUp = entry?.state === 'leaving' || entry?.state === 'left';
    if (!isGivenUp || policy.absent || policy.update === 'CreateOnly' || live.get(key)?.state !== 'present') return [];
    ledger.entries.set(key, { ...entry, state: 'held' });
    return key;
  });
}

/**
 * A delete that got no answer, or another Bundle's take-over, may still land once the object is wanted again. Moving the
 * object's resourceVersion, with an annotation that is added and taken away, makes that write's precondition fail.
 */
export async function fenceOffLateWrites(pass: Pass, manifests: readonly Rendered[]): Promise<void> {
  if (pass.dryRun) return;
  const reclaimed = reclaim(pass, manifests);
  if (reclaimed.length > 0) await Promise.all([pass.ledger.intendDeletion(reclaimed), pass.ledger.save()]);
  await pMap(pass.ledger.unansweredDeletions, (key) => fenceOne(pass, key), { concurrency: WRITES_AT_ONCE });
}
