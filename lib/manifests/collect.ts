import { LIMITS } from '../api/names.ts';
import { keyOf, nameOf, refOf } from '../kube/objects.ts';
import { TOO_MANY_BYTES, TOO_MANY_OBJECTS } from '../yaml/budget.ts';
import { type Manifest, SourceError } from './manifest.ts';
import type { SourcedManifest } from './read.ts';

function placeOf({ origin, line }: SourcedManifest): string {
  return `${origin}:${line}`;
}

/** The manifests of a Bundle, in the order read and each object once. Throws SourceError. */
export function collect(located: readonly SourcedManifest[]): Manifest[] {
  if (located.length === 0) throw new SourceError('there are no manifests: the input is empty');
  const seen = new Map<string, SourcedManifest>();
  const manifests: Manifest[] = [];
  let bytes = 0;
  for (const each of located) {
    const ref = refOf(each.manifest.object);
    const key = keyOf(ref);
    const first = seen.get(key);
    if (first?.manifest.digest === each.manifest.digest) continue;
    if (first) {
      const name = JSON.stringify(nameOf(ref)).slice(1, -1);
      throw new SourceError(`${placeOf(each)}: ${name} is already defined differently at ${placeOf(first)}`);
    }
    seen.set(key, each);
    bytes += Buffer.byteLength(each.manifest.json);
    if (bytes > LIMITS.manifestBytes) throw new SourceError(`${placeOf(each)}: ${TOO_MANY_BYTES}`);
    if (manifests.push(each.manifest) > LIMITS.objects) throw new SourceError(`${placeOf(each)}: ${TOO_MANY_OBJECTS}`);
  }
  return manifests;
}
