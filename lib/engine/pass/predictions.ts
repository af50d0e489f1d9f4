// A dry run stores nothing, so the API server cannot try a request that depends on an earlier write of the same pass.
// This file has all that a dry run assumes in place of such a request. In a real pass, each function predicts nothing.
import type { KubeObject } from '../../kube/objects.ts';
import { ABSENT, type Observed, wholeObject } from '../../kube/observe.ts';
import { type MetadataPatch, withMetadataPatch } from '../plan/adoption.ts';
import type { Pass } from './pass.ts';

/** A patch that only prepares an apply or a delete is not sent, and is assumed to succeed. See `previewAfterClaim`. */
export function predictPatch({ dryRun }: Pass, live: KubeObject, patch?: MetadataPatch): KubeObject | undefined {
  return dryRun ? withMetadataPatch(live, patch) : undefined;
}

/** What the server holds of an object, if that is not the answer to the last write. */
export function predictStored({ dryRun, live }: Pass, key: string): KubeObject | undefined {
  return dryRun ? wholeObject(live.get(key)) : undefined;
}

/** An apply that needs a patch or a delete to come first is assumed to store its body as it is. */
export function predictApply({ dryRun }: Pass, body: KubeObject): KubeObject | undefined {
  return dryRun ? body : undefined;
}

/** An object whose delete is accepted is assumed to go at once, whatever its finalizers. */
export function predictDelete({ dryRun }: Pass): Observed | undefined {
  return dryRun ? ABSENT : undefined;
}

/** The Bundle that wants a dropped object is assumed to take it. */
export function predictsHandOver({ dryRun }: Pass): boolean {
  return dryRun;
}

/** An object that the pass would write is assumed to become healthy, and to meet the dependencies on it. */
export function predictsHealthy({ dryRun, changes }: Pass, key: string): boolean {
  return dryRun && changes.get(key)?.after !== undefined;
}

/** A refused write is assumed to succeed if the real pass would first create its namespace or write its CRD. */
export function predictsSuccess({ dryRun, changes }: Pass, prerequisites: readonly string[]): boolean {
  const isWrittenFirst = (key: string): boolean => {
    const change = changes.get(key);
    return change?.action === 'created' || change?.ref.kind === 'CustomResourceDefinition';
  };
  return dryRun && prerequisites.some(isWrittenFirst);
}

/** The revision is assumed to be proven in the end, so that a diff hides no prune that only waits for health. */
export function predictsProof({ dryRun }: Pass): boolean {
  return dryRun;
}
