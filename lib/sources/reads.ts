import type { SourceRead } from '../api/types.ts';
import { digestOf } from '../base/json.ts';
import type { KubeClient } from '../kube/client.ts';
import { type ObjectVersion, objectVersion } from '../kube/object-version.ts';
import type { HasMetadata } from '../kube/objects.ts';
import { matchesSelector } from '../kube/selector.ts';

export type ReadTarget = Omit<SourceRead, 'version'>;

/** What was read on the hub for one Bundle. It goes into `status.reads`, so that the watcher notices a change. */
export interface SourceReads {
  readonly reads: SourceRead[];
  /** Something could not be read and cannot be watched, so only a retry will notice when that changes. */
  needsRetry: boolean;
}

/** In an order that does not depend on timing. */
export function sortReads(reads: readonly SourceRead[]): SourceRead[] {
  return reads.toSorted((a, b) => JSON.stringify(a).localeCompare(JSON.stringify(b), 'en'));
}

/** One digest of the versions of all the objects that `target` selects. */
export function readVersion(target: ReadTarget, objects: readonly ObjectVersion[]): string {
  const read = objects.filter(
    ({ name, labels }) => (target.name ?? name) === name && matchesSelector(target.labelSelector ?? {}, labels),
  );
  return digestOf(read.map(({ version }) => version).sort()).slice(0, 16);
}

export function toSourceRead(target: ReadTarget, objects: readonly HasMetadata[]): SourceRead {
  return { ...target, version: readVersion(target, objects.map(objectVersion)) };
}

/** Whether the objects of an earlier read are still at the same versions. */
export async function isCurrent(hub: KubeClient, read: SourceRead): Promise<boolean> {
  const { name } = read;
  const options = { metadataOnly: true };
  const objects = name ? [(await hub.get({ ...read, name }, options)) ?? []].flat() : await hub.list(read, options);
  return toSourceRead(read, objects).version === read.version;
}
