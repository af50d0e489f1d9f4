import { truncateMessage } from '../../lib/api/conditions.ts';
import { LIMITS } from '../../lib/api/names.ts';
import type { ImageUse } from '../../lib/api/types.ts';
import type { ChangeSet } from '../../lib/engine/change-set.ts';
import { maskerFor } from '../../lib/engine/masking.ts';
import { type Entry, isUnwanted } from '../../lib/inventory/inventory.ts';
import { nameOf } from '../../lib/kube/objects.ts';

const LONGEST_IMAGE = 400;

function usesOf(entry: Entry): Pick<ImageUse, 'image' | 'state'>[] {
  const { images = [], oldImages = [], health } = entry;
  const state = isUnwanted(entry) ? 'Leftover' : health && 'Unhealthy';
  return [
    ...images.map((image) => ({ image, state }) as const),
    ...oldImages.filter((image) => !images.includes(image)).map((image) => ({ image, state: 'Replacing' }) as const),
  ];
}

/** For `status.images`: each image and state once, with the first workload that has it. */
export function imagesIn(changeSet: ChangeSet): ImageUse[] | undefined {
  const all = changeSet.inventory.entries.flatMap((entry) => usesOf(entry).map((use) => ({ entry, ...use })));
  if (all.length === 0) return undefined;
  const masker = maskerFor(changeSet);
  const groups = [...Map.groupBy(all, ({ image, state }) => `${image} ${state}`)].sort(([a], [b]) => (a < b ? -1 : 1));
  return groups.slice(0, LIMITS.imagesInStatus).map(([, uses]) => {
    const [{ entry, image, state }] = uses as [(typeof all)[number]];
    const workload = `${nameOf(entry)}${uses.length > 1 ? ` and ${uses.length - 1} more` : ''}`;
    return { image: truncateMessage(masker.mask(entry, image), LONGEST_IMAGE), workload, state };
  });
}
