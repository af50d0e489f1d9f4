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
 * until one has the stored versions again. Going from a rolled-back revision straight to a fix counts as a rollback.
 */
export async function leaveNewerCrds(
  pass: Pass,
  { provenance, stored, isRolledBack }: DesiredState,
  rendering: TargetRendering,
): Promise<TargetRendering> {
  const crds = rendering.manifests.filter(
    ({ ref, error, policy }) => isCrdKind(ref) && !error && policy.update === 'Apply',
  );
  const wasLeft = ({ key }: Rendered): boolean => pass.inventory.entries.get(key)?.state === 'present';
  const isChanged = (manifest: Rendered): boolean => {
    const entry = pass.inventory.entries.get(manifest.key);
    return !(entry?.state === 'applied' && isLastApplied(manifest, entry));
  };
  const held = stored?.inventory?.provenance.revision ?? provenance.revision;
  const isRollback =
    provenance.revision < provenance.latest ||
    (held !== provenance.revision && crds.some(isChanged) && (await isRolledBack?.(held)));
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
  await pMap(
    crds.filter((crd) => wasLeft(crd) || (isRollback && isChanged(crd))),
    check,
    { concurrency: WRITES_AT_ONCE },
  );
  if (warnings.size === 0) return rendering;
  return {
    ...rendering,
    manifests: rendering.manifests.map((one) =>
      warnings.has(one) ? { ...one, policy: { ...one.policy, update: 'CreateOnly' } } : one,
    ),
    warnings: [...rendering.warnings, ...[...warnings.values()].sort()],
  };
}
