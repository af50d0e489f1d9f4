import { LIMITS } from '../api/names.ts';
import { keyOf, nameOf, refOf } from '../kube/objects.ts';
import { TOO_MANY_BYTES, TOO_MANY_OBJECTS } from '../yaml/budget.ts';
import { hasGeneratedName, hookNames } from './hooks.ts';
import { type Manifest, SourceError } from './manifest.ts';
import type { SourcedManifest } from './read.ts';

function sourcePosition({ origin, line }: SourcedManifest): string {
  return `${origin}:${line}`;
}

/** A hook may share its name with an ordinary object, and with a hook for other events. */
function identityOf({ object, digest }: Manifest): string {
  if (hasGeneratedName(object.metadata)) return digest;
  return [keyOf(refOf(object)), ...hookNames(object.metadata.annotations).sort()].join(' ');
}

/** The manifests of a Bundle, in the order read and each object once. Throws SourceError. */
export function collectManifests(sourced: readonly SourcedManifest[]): Manifest[] {
  if (sourced.length === 0) throw new SourceError('there are no manifests: the input is empty');
  const seen = new Map<string, SourcedManifest>();
  const manifests: Manifest[] = [];
  let bytes = 0;
  for (const entry of sourced) {
    const ref = refOf(entry.manifest.object);
    const key = identityOf(entry.manifest);
    const first = seen.get(key);
    if (first?.manifest.digest === entry.manifest.digest) continue;
    if (first) {
      const name = JSON.stringify(nameOf(ref)).slice(1, -1);
      throw new SourceError(
        `${sourcePosition(entry)}: ${name} is already defined differently at ${sourcePosition(first)}`,
      );
    }
    seen.set(key, entry);
    bytes += Buffer.byteLength(entry.manifest.json);
    if (bytes > LIMITS.manifestBytes) throw new SourceError(`${sourcePosition(entry)}: ${TOO_MANY_BYTES}`);
    if (manifests.push(entry.manifest) > LIMITS.objects)
      throw new SourceError(`${sourcePosition(entry)}: ${TOO_MANY_OBJECTS}`);
  }
  return manifests;
}
