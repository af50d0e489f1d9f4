import type { KubeObject } from '../kube/objects.ts';

/** One object as its source gave it, cleaned and checked. Manifests are cached and shared: never change one. */
export interface Manifest {
  readonly object: KubeObject;
  /** `toJson(object)`. */
  readonly json: string;
  /** `digest(json)`. */
  readonly digest: string;
}

/** The manifests cannot be read at all. The message names the place and the cause, and quotes no value. */
export class SourceError extends Error {
  override readonly name = 'SourceError';
}
