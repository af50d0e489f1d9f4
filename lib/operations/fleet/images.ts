import { LIMITS } from '../../api/names.ts';
import { keyOfBundle } from '../../api/resources.ts';
import type { ImageUse } from '../../api/types.ts';
import { listSome } from '../../base/words.ts';
import type { KubeClient } from '../../kube/client.ts';
import { isTracked } from '../../status/delivery.ts';
import { type FleetScope, type FleetState, type Placed, readFleetState } from './read.ts';

export interface ImageOnCluster extends Pick<ImageUse, 'image' | 'workload'> {
  readonly cluster: string;
  readonly namespace: string;
  readonly bundle: string;
  /** `LastSeen`: the cluster is suspended, unreachable or about to change, so this is what it had when it was last read. */
  readonly state: NonNullable<ImageUse['state']> | 'Healthy' | 'LastSeen';
}

export interface ImageList {
  readonly items: readonly ImageOnCluster[];
  readonly warnings: readonly string[];
}

/** A pattern is found anywhere in an image, and `*` stands for any text. */
export function matchesPattern(pattern: string, image: string): boolean {
  let from = 0;
  return pattern.split('*').every((part) => {
    const at = image.indexOf(part, from);
    from = at + part.length;
    return at >= 0;
  });
}

function imagesOf({ cluster, bundle, delivery, state }: Placed): ImageOnCluster[] {
  const isCurrent = isTracked(delivery) && !delivery.spec.report && state !== 'Unreachable';
  return (delivery.status?.images ?? []).map(({ image, workload, state: use }) => ({
    ...{ image, cluster, ...keyOfBundle(bundle), workload },
    state: isCurrent ? (use ?? 'Healthy') : 'LastSeen',
  }));
}

/** 0.1.0 recorded no images, and a pass of any later version sets one of these fields. */
function predatesImages({ delivery: { status } }: Placed): boolean {
  return status?.hasInventory === true && !status.provenRevision && !status.unprovenSince;
}

export function summarizeImages({ placed, warnings }: FleetState, pattern: string): ImageList {
  const warning = (test: (one: Placed) => boolean, text: string): string[] => {
    const names = [...new Set(placed.filter(test).map(({ bundle }) => bundle.metadata.name))];
    return names.length > 0 ? [`${text} ${listSome(names)}`] : [];
  };
  const order = ({ image, namespace, bundle, cluster }: ImageOnCluster): string =>
    `${image} ${namespace} ${bundle} ${cluster}`;
  return {
    items: placed
      .flatMap(imagesOf)
      .filter(({ image }) => matchesPattern(pattern, image))
      .sort((a, b) => (order(a) < order(b) ? -1 : 1)),
    warnings: [
      ...warnings,
      ...warning(predatesImages, 'no pass has recorded images since the upgrade, so some may be missing for'),
      ...warning(
        ({ delivery }) => delivery.spec.report !== undefined,
        'Report mode records no images, so some may be missing for',
      ),
      ...warning(
        ({ delivery }) => delivery.status?.images?.length === LIMITS.imagesInStatus,
        `only the first ${LIMITS.imagesInStatus} images are recorded for`,
      ),
    ],
  };
}

/** The images that live workloads name, as each Delivery's last pass read them. */
export async function listImages(hub: KubeClient, scope: FleetScope, pattern = ''): Promise<ImageList> {
  const state = await readFleetState(hub, scope);
  if (scope.cluster && state.fleet?.every(({ metadata }) => metadata.name !== scope.cluster))
    throw new Error(`no cluster named ${scope.cluster} has joined`);
  return summarizeImages(state, pattern);
}
