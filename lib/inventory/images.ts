// The container images of live workloads. Inventories record them, so that the hub can say what runs where.
import { SECRET_FIELDS_ANNOTATION } from '../api/names.ts';
import { isRecord } from '../base/json.ts';
import { type KubeObject, REDACTED } from '../kube/objects.ts';
import { podSpecOf } from '../kube/workloads.ts';
import type { Entry } from './inventory.ts';

/** Matches a pointer of the annotation `secret-fields` that is an image, or holds one. */
const SECRET_IMAGE = /(ontainers(\/[^/"]+(\/image)?)?|\/spec|\/template|\/jobTemplate)"/;

function imagesOf(live: KubeObject): string[] | undefined {
  const { initContainers, containers } = podSpecOf(live) ?? {};
  const images = [containers, initContainers]
    .flat()
    .flatMap((one) => (isRecord(one) && typeof one.image === 'string' ? one.image : []));
  if (images.length === 0) return undefined;
  return SECRET_IMAGE.test(live.metadata.annotations?.[SECRET_FIELDS_ANNOTATION] ?? '')
    ? [REDACTED]
    : [...new Set(images)];
}

export const NO_IMAGES = { images: undefined, oldImages: undefined } as const;

/** The images of an entry whose object was just read. Until a workload is healthy, pods of its last healthy version may run. */
export function imageFields(
  live: KubeObject,
  health: Entry['health'],
  before: Entry | undefined,
): Pick<Entry, 'images' | 'oldImages'> {
  const images = imagesOf(live);
  const isSameObject = before?.uid === live.metadata.uid;
  const lastHealthy = isSameObject && health ? (before?.health ? before.oldImages : before?.images) : undefined;
  return { images, oldImages: lastHealthy };
}
