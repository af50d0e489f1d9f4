import { brotliDecompressSync, gunzipSync } from 'node:zlib';
import { SourceError } from '../manifests/manifest.ts';
import { readManifests, type SourcedManifest } from '../manifests/read.ts';
import { newParseBudget, type ParseBudget, TOO_MANY_BYTES } from '../yaml/budget.ts';

const COMPRESSIONS = [
  { suffix: '.gz', name: 'gzip', decompress: gunzipSync },
  { suffix: '.br', name: 'Brotli', decompress: brotliDecompressSync },
];

function decompressBySuffix(bytes: Uint8Array, origin: string, budget: ParseBudget): Uint8Array {
  const compression = COMPRESSIONS.find(({ suffix }) => origin.endsWith(suffix));
  if (!compression) return bytes;
  try {
    return compression.decompress(bytes, { maxOutputLength: Math.max(1, budget.textBytes) });
  } catch (error) {
    const isTooLarge = (error as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE';
    const cause = isTooLarge ? `decompresses to ${TOO_MANY_BYTES}` : `is not complete ${compression.name} data`;
    throw new SourceError(`${origin}: ${cause}`);
  }
}

/** The origins of the keys that gave none of the manifests. */
export function blankKeysOf(keys: Iterable<string>, origin: string, manifests: readonly SourcedManifest[]): string[] {
  const used = new Set(manifests.map((manifest) => manifest.origin));
  return Array.from(keys, (key) => `${origin}/${key}`).filter((keyOrigin) => !used.has(keyOrigin));
}

/** The manifests in the keys of a Secret or ConfigMap, each with the origin `origin/key`. Throws SourceError. */
export function readSourceData(
  data: ReadonlyMap<string, Uint8Array>,
  origin: string,
  budget = newParseBudget(),
): SourcedManifest[] {
  const manifests = [...data]
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .flatMap(([key, bytes]) => {
      const keyOrigin = `${origin}/${key}`;
      return readManifests(decompressBySuffix(bytes, keyOrigin, budget), keyOrigin, budget);
    });
  if (manifests.length === 0) throw new SourceError(`${origin}: holds no manifests`);
  return manifests;
}
