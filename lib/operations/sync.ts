import { commandFor } from '../api/commands.ts';
import type { BundleKey } from '../api/names.ts';
import { CONTROL_ANNOTATIONS, pruneFirstValue } from '../api/names.ts';
import type { KubeClient } from '../kube/client.ts';
import type { BundleChange, ChangeRequest } from './bundles.ts';
import { editBundle, timeAfter } from './bundles.ts';
import { requireStage } from './status/wait-condition.ts';

export interface SyncRequest extends ChangeRequest {
  /** Also overwrite clusters whose inventory is ahead of the hub's history. */
  readonly force?: boolean;
  /** Prune what the current revision drops although the revision is not proven. */
  readonly pruneFirst?: boolean;
  /** Run the hooks of each cluster's revision again. */
  readonly rerunHooks?: boolean;
}

/** Requests a new apply pass on every cluster of a Bundle, by changing an annotation. */
export async function sync(
  hub: KubeClient,
  key: BundleKey,
  { force, pruneFirst, rerunHooks, awaitedStage }: SyncRequest,
): Promise<BundleChange> {
  const edit = await editBundle(hub, key, ({ metadata, spec, status }) => {
    requireStage(spec, awaitedStage);
    const annotations = [
      CONTROL_ANNOTATIONS.sync,
      ...(force ? [CONTROL_ANNOTATIONS.force] : []),
      ...(rerunHooks ? [CONTROL_ANNOTATIONS.rerunHooks] : []),
    ];
    const times = annotations.map((annotation) => [annotation, timeAfter(metadata.annotations?.[annotation])]);
    if (pruneFirst)
      times.push([CONTROL_ANNOTATIONS.pruneFirst, pruneFirstValue(status?.revision, metadata.generation)]);
    return { metadata: { annotations: Object.fromEntries(times) } };
  });
  const { spec } = edit.before;
  const warnings = spec.suspend
    ? [`${key.bundle} is suspended, so nothing is written until ${commandFor('resume', key)}`]
    : [];
  return { ...edit, spec, warnings };
}
