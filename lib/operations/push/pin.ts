import { commandFor } from '../../api/commands.ts';
import { keyOfBundle } from '../../api/resources.ts';
import type { Bundle, BundleSpec } from '../../api/types.ts';
import { toJson } from '../../base/json.ts';
import type { KubeClient } from '../../kube/client.ts';
import { ignoreCodes } from '../../kube/errors.ts';
import type { Revision } from '../../revisions/history.ts';
import {
  allowContent,
  contentsOf,
  isPinRecorded,
  isRolledBackContent,
  recordRollback,
} from '../../revisions/rollbacks.ts';
import { RevisionStore } from '../../revisions/store.ts';
import { revisionSpec } from '../../sources/revision-spec.ts';
import type { DropChecker } from './drop.ts';
import type { PushInput } from './proposal.ts';

export interface PinCheckInput {
  readonly present: Bundle | undefined;
  /** With no pin. */
  readonly proposed: Bundle;
  readonly revisions: readonly Revision[];
  readonly input: PushInput;
  readonly force?: boolean;
  readonly drops: Pick<DropChecker, 'readProposed'>;
}

export interface PinCheck {
  /** The proposed Bundle, with the pin and the records of rollbacks that it is to have. */
  readonly bundle: Bundle;
  readonly warnings: readonly string[];
  readonly refusal?: string;
}

/** The records as they are once place has seen the pin, if there is one. */
async function recordsOf(
  hub: KubeClient,
  present: Bundle,
  revisions: readonly Revision[],
): Promise<BundleSpec['rollbacks']> {
  const { spec } = present;
  const to = revisions.find(({ number }) => number === spec.revision);
  if (!to || isPinRecorded(spec, revisions.at(-1)?.number)) return spec.rollbacks;
  return recordRollback(new RevisionStore(hub), {
    key: keyOfBundle(present),
    spec,
    history: { revisions },
    to,
    now: Date.now(),
  });
}

/**
 * Refuses a push of content that was rolled back, unless it is forced. A push that changes only where and how the
 * Bundle is delivered goes ahead, and keeps the pin. If the sources cannot be read here, place refuses the content.
 */
export async function checkPin(hub: KubeClient, push: PinCheckInput): Promise<PinCheck> {
  const { present, proposed, revisions, input, force, drops } = push;
  const withSpec = (spec: BundleSpec): Bundle => ({ ...proposed, spec: { ...proposed.spec, ...spec } });
  const rollbacks = present && (await recordsOf(hub, present, revisions));
  if (!present || !rollbacks) return { bundle: proposed, warnings: [] };
  const reading = await drops.readProposed(proposed, input).catch(ignoreCodes(403));
  const contents = reading && 'snapshot' in reading ? contentsOf(reading.snapshot) : [];
  if (force) return { bundle: withSpec({ rollbacks: allowContent({ rollbacks }, ...contents) }), warnings: [] };
  if (!isRolledBackContent({ rollbacks }, ...contents)) return { bundle: withSpec({ rollbacks }), warnings: [] };

  const key = keyOfBundle(present);
  const { revision } = present.spec;
  const stays = revision ? `, so ${key.bundle} stays pinned to revision ${revision}` : '';
  const changesContent =
    input.manifests || input.chart || toJson(revisionSpec(present.spec)) !== toJson(revisionSpec(proposed.spec));
  const bundle = withSpec({ rollbacks, revision });
  if (changesContent)
    return { bundle, warnings: [], refusal: `this content was rolled back${stays}; to deliver it again, add --force` };
  return {
    bundle,
    warnings: [`its content was rolled back${stays}; to deliver it again, run ${commandFor('push', key, '--force')}`],
  };
}
