// A push signs the generation that it makes, so that a later edit with kubectl is not taken for the pusher's.
import { AUTHOR_ANNOTATION } from '../api/names.ts';
import type { Metadata } from '../kube/objects.ts';

/** The annotation for a write that changes the spec of `before`, or creates the Bundle. */
export function authorAnnotation(before: Metadata | undefined, user: string): Record<string, string> {
  return { [AUTHOR_ANNOTATION]: `${(before?.generation ?? 0) + 1}:${before?.uid ?? ''}:${user}` };
}

/** Who wrote the Bundle's present spec, if they signed it. A restored Bundle counts its generations anew, under a new uid. */
export function authorOf({ annotations, generation, uid }: Metadata): string | undefined {
  const value = annotations?.[AUTHOR_ANNOTATION];
  const prefix = `${generation}:${generation === 1 ? '' : uid}:`;
  return value?.startsWith(prefix) ? value.slice(prefix.length) : undefined;
}
