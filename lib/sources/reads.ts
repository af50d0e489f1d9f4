import type { SourceRead } from '../api/types.ts';
import { digestOf } from '../base/json.ts';
import type { KubeClient } from '../kube/client.ts';
import { type ObjectVersion, objectVersion } from '../kube/object-version.ts';
import type { HasMetadata } from '../kube/objects.ts';
import { matches } from '../kube/selector.ts';

export type ReadTarget = Omit<SourceRead, 'version'>;

export function versionOf(target: ReadTarget, stamps: readonly ObjectVersion[]): string {
  const read = stamps.filter(
    ({ name, labels }) => (target.name ?? name) === name && matches(target.labelSelector ?? {}, labels),
  );
  return digestOf(read.map(({ version }) => version).sort()).slice(0, 16);
}

export function readOf(target: ReadTarget, objects: readonly HasMetadata[]): SourceRead {
  return { ...target, version: versionOf(target, objects.map(objectVersion)) };
}

export async function isCurrent(hub: KubeClient, read: SourceRead): Promise<boolean> {
  const { name } = read;
  const options = { metadataOnly: true };
  const objects = name ? [(await hub.get({ ...read, name }, options)) ?? []].flat() : await hub.list(read, options);
  return readOf(read, objects).version === read.version;
}
