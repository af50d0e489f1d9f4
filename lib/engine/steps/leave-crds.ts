import pMap from 'p-map';
import { droppedStoredVersions, isCrdKind } from '../../kube/crd-versions.ts';
import { nameOf } from '../../kube/objects.ts';
import { wholeObject } from '../../kube/observe.ts';
import { locationOf } from '../../render/kinds.ts';
import type { Rendered } from '../../render/render.ts';
import { type DesiredState, type Pass, WRITES_AT_ONCE } from '../pass/pass.ts';
import type { TargetRendering } from '../pass/render-for.ts';
import { isLastApplied } from '../plan/decide.ts';
import { refreshLive } from './read-live.ts';

/**
 * A rollback leaves a CRD as it is if the older one would drop a stored version. The API server would refuse that write,
 * and deleting the CRD would delete its objects. Such a manifest becomes create-only, and stays so in later revisions
 * until one has the stored versions again.
 */
export async function leaveNewerCrds(
  pass: Pass,
  { provenance }: DesiredState,
  rendering: TargetRendering,
): Promise<TargetRendering> {
  const isRollback = provenance.revision < provenance.latest;
  const mayBeLeft = (manifest: Rendered): boolean => {
    if (!isCrdKind(manifest.ref) || manifest.error || manifest.policy.update !== 'Apply') return false;
    const entry = pass.inventory.entries.get(manifest.key);
    return (
      entry?.state === 'present' || (isRollback && !(entry?.state === 'applied' && isLastApplied(manifest, entry)))
    );
  };
  const warnings = new Map<Rendered, string>();
  const check = async (manifest: Rendered): Promise<void> => {
    const { key, ref, mapping, object } = manifest;
    const seen = pass.live.get(key);
    if (seen?.state !== 'present' || !mapping) return;
    const live = seen.object ?? wholeObject(await refreshLive(pass, key, locationOf(ref, mapping)));
    const dropped = live ? droppedStoredVersions(object, live) : [];
    if (dropped.length > 0)
      warnings.set(
        manifest,
        `${nameOf(ref)} is left as it is, since this revision's would drop the stored version ${dropped.join(', ')}`,
      );
  };
  await pMap(rendering.manifests.filter(mayBeLeft), check, { concurrency: WRITES_AT_ONCE });
  if (warnings.size === 0) return rendering;
  return {
    ...rendering,
    manifests: rendering.manifests.map((one) =>
      warnings.has(one) ? { ...one, policy: { ...one.policy, update: 'CreateOnly' } } : one,
    ),
    warnings: [...rendering.warnings, ...[...warnings.values()].sort()],
  };
}
