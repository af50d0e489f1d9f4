import { PAUSED_ANNOTATION } from '../api/names.ts';
import { ourFields } from '../kube/managed-fields.ts';
import type { Metadata } from '../kube/objects.ts';
import { GO_TRUE } from '../manifests/other-tools.ts';

type Place = 'annotations' | 'labels';

/** What pauses a live object. Flux reads its switches from labels too. */
const PAUSE_SWITCHES: readonly (readonly [key: string, value: RegExp, places: readonly Place[]])[] = [
  [PAUSED_ANNOTATION, /^true$/i, ['annotations']],
  ['kustomize.toolkit.fluxcd.io/reconcile', /^disabled$/i, ['annotations', 'labels']],
  ['kustomize.toolkit.fluxcd.io/ssa', /^Ignore$/i, ['annotations', 'labels']],
  ['resources.gardener.cloud/ignore', GO_TRUE, ['annotations']],
  ['resources.gardener.cloud/mode', /^Ignore$/, ['annotations']],
];

/**
 * The annotation or label that pauses a live object, in words. One that `manifest` has, or that an earlier manifest
 * put there, pauses nothing: otherwise no later manifest could take it off again.
 */
export function pausedBy(live: Metadata, manifest?: Metadata): string | undefined {
  for (const [key, pattern, places] of PAUSE_SWITCHES) {
    const isSet = (metadata: Metadata | undefined, place: Place): boolean =>
      pattern.test(metadata?.[place]?.[key] ?? '');
    const isOurs = (place: Place): boolean => ourFields(live)['f:metadata']?.[`f:${place}`]?.[`f:${key}`] !== undefined;
    const found = places.find((place) => isSet(live, place) && !isSet(manifest, place) && !isOurs(place));
    if (found) return `the ${found === 'labels' ? 'label' : 'annotation'} ${key}`;
  }
  return undefined;
}
