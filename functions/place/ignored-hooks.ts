import { keyOfBundle } from '../../lib/api/resources.ts';
import type { Bundle } from '../../lib/api/types.ts';
import { CorruptDataError } from '../../lib/blobs/blobs.ts';
import { isDeleteOrTestHook } from '../../lib/manifests/hooks.ts';
import type { Revision } from '../../lib/revisions/history.ts';
import { newSnapshot, type Snapshot } from '../../lib/revisions/snapshot.ts';
import type { SourceResult } from '../../lib/sources/source-reader.ts';
import type { PlaceContext } from './context.ts';

function contentDigests({ manifests }: Snapshot): string[] {
  return manifests.filter(({ object }) => !isDeleteOrTestHook(object.metadata)).map(({ digest }) => digest);
}

/**
 * Delete and test hooks never run, and charts often give them random names. So sources that differ from the latest
 * revision only in those are read as having that revision's manifests, and make no new one.
 */
export async function ignoreDeleteAndTestHooks(
  { revisions }: PlaceContext,
  bundle: Bundle,
  sources: SourceResult,
  latest: Revision | undefined,
): Promise<SourceResult> {
  if (!latest || 'error' in sources || latest.digest === sources.snapshot.digest) return sources;
  const { snapshot } = sources;
  const content = contentDigests(snapshot);
  const mayDifferInHooks = content.length < Math.max(snapshot.manifests.length, latest.objects);
  if (!mayDifferInHooks) return sources;
  const stored = await revisions.load(keyOfBundle(bundle), latest).catch((error: unknown) => {
    if (!(error instanceof CorruptDataError)) throw error;
  });
  if (!stored || contentDigests(stored).join() !== content.join()) return sources;
  return { ...sources, snapshot: newSnapshot(snapshot.settings, stored.parts) };
}
