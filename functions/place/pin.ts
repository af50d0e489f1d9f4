import { commandFor } from '../../lib/api/commands.ts';
import { CONTROL_ANNOTATIONS } from '../../lib/api/names.ts';
import { bundleAt, keyOfBundle } from '../../lib/api/resources.ts';
import type { Bundle } from '../../lib/api/types.ts';
import { ignoreCodes } from '../../lib/kube/errors.ts';
import type { Revision } from '../../lib/revisions/history.ts';
import { hasOrigins } from '../../lib/revisions/input-origins.ts';
import {
  contentOf,
  contentsOf,
  isPinRecorded,
  isRolledBackContent,
  recordRollback,
} from '../../lib/revisions/rollbacks.ts';
import type { Snapshot } from '../../lib/revisions/snapshot.ts';
import { needsRevision } from '../../lib/status/rotation.ts';
import type { PlaceContext } from './context.ts';
import type { Reading, Rotated } from './rotate.ts';

/** Why the sources cannot become a revision, if their content was rolled back. */
export function rolledBackError(bundle: Bundle, sources: Snapshot): string | undefined {
  if (!bundle.spec.rollbacks || !isRolledBackContent(bundle.spec, ...contentsOf(sources))) return undefined;
  const force = commandFor('push', keyOfBundle(bundle), '--force');
  return `the sources hold content that was rolled back: change it, or deliver it again with ${force}`;
}

/** The change that a pinned Bundle needs: a record of a pin that has none, or the pin's end. */
async function pinPatch(
  { revisions: store, services }: PlaceContext,
  bundle: Bundle,
  { history, rotated }: Rotated,
  to: Revision,
  sources: Snapshot | undefined,
): Promise<object | undefined> {
  const [key, { spec }] = [keyOfBundle(bundle), bundle];
  if (!isPinRecorded(spec, history.revisions.at(-1)?.number))
    return {
      spec: { rollbacks: await recordRollback(store, { key, spec, history, to, sources, now: services.now() }) },
    };
  if (!sources || rolledBackError(bundle, sources)) return undefined;
  const pinned = await store.loadIfIntact(key, to);
  const readsOtherSecrets = [to, history.revisions.at(-1)].every((revision) => !hasOrigins(spec, revision?.origins));
  const hasNewInputs = readsOtherSecrets || needsRevision({ revisions: rotated }, to.number);
  if (pinned && contentOf(pinned) === contentOf(sources) && !hasNewInputs) return undefined;
  // The note is that of the push that was rolled back.
  return { metadata: { annotations: { [CONTROL_ANNOTATIONS.note]: null } }, spec: { revision: null } };
}

/**
 * Ends the pin if the sources hold new content. The write makes a new generation, and so
 * another pass. Sources that cannot be read leave the pin as it is.
 */
export async function followPin(
  context: PlaceContext,
  { bundle, sources }: Reading,
  rotated: Rotated,
  to: Revision,
): Promise<void> {
  const patch = await pinPatch(context, bundle, rotated, to, 'snapshot' in sources ? sources.snapshot : undefined);
  // During an upgrade the CRD may not have `spec.rollbacks` yet.
  if (patch)
    await context.hub
      .mergePatch(bundleAt(keyOfBundle(bundle)), { ...patch }, bundle.metadata, { metadataOnly: true })
      .catch(ignoreCodes(400));
}
