import { digestOf } from '../base/json.ts';
import type { HasMetadata, Metadata } from './objects.ts';

/** All that must be known of an object on the hub to tell whether a source has changed. */
export interface ObjectVersion {
  readonly name: string;
  readonly labels?: Record<string, string>;
  readonly version: string;
}

/** For a kind that has a generation, the version does not change on a status write. */
export function objectVersion({ metadata }: HasMetadata): ObjectVersion {
  const { name, uid, generation, resourceVersion, labels, annotations, deletionTimestamp }: Metadata = metadata;
  const version = generation
    ? digestOf([uid, generation, labels, annotations, deletionTimestamp])
    : `${uid}/${resourceVersion}`;
  return { name, labels, version };
}
