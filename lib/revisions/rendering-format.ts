// A rendering is stored as its difference from a base: the first rendering of the same files and path.
import { deflateRawSync, inflateRawSync } from 'node:zlib';
import { LIMITS } from '../api/names.ts';
import { digest, parseJson } from '../base/json.ts';
import { CorruptDataError } from '../blobs/blobs.ts';
import type { KubeObject } from '../kube/objects.ts';
import type { Manifest } from '../manifests/manifest.ts';
import type { TreeRendering } from './tree-sources.ts';

/** Deflate looks back no further. */
const WINDOW_BYTES = 32 * 1024;

/** `count` objects of the base from `start` on, or with a `start` of -1, that many objects of the rendering's own. */
type Run = [start: number, count: number];

export const NO_BASE: readonly Manifest[] = [];

/** The base's objects that the rendering does not share. Its own objects mostly differ from those by a few bytes. */
function dictionaryOf(base: readonly Manifest[], runs: readonly Run[]): { dictionary?: Buffer } {
  const isShared = new Uint8Array(base.length);
  for (const [start, count] of runs) if (start >= 0) isShared.fill(1, start, start + count);
  const text = base.flatMap(({ json }, index) => (isShared[index] ? [] : json)).join('\n');
  return text ? { dictionary: Buffer.from(text).subarray(0, WINDOW_BYTES) } : {};
}

/** One line of runs, and then compressed: a line with all but the manifests, and a line for each object that the base lacks. */
export function encodeRendering({ manifests, ...rest }: TreeRendering, base: readonly Manifest[]): Buffer {
  const positions = new Map(base.map((manifest, index) => [manifest.digest, index]));
  const runs: Run[] = [];
  const lines = [JSON.stringify([rest.blankFiles, rest.secrets, rest.readSecrets])];
  for (const manifest of manifests) {
    const [start, last] = [positions.get(manifest.digest) ?? -1, runs.at(-1)];
    if (start < 0) lines.push(manifest.json);
    if (last && start === (last[0] < 0 ? -1 : last[0] + last[1])) last[1]++;
    else runs.push([start, 1]);
  }
  const body = deflateRawSync(lines.join('\n'), dictionaryOf(base, runs));
  return Buffer.concat([Buffer.from(`${JSON.stringify(runs)}\n`), body]);
}

/** Throws CorruptDataError. */
export function decodeRendering(bytes: Buffer, base: readonly Manifest[]): TreeRendering {
  try {
    const end = bytes.indexOf('\n');
    const runs: Run[] = JSON.parse(bytes.toString('utf8', 0, end));
    if (runs.reduce((sum, [, count]) => sum + Math.abs(count), 0) > LIMITS.objects) throw new RangeError('too many');
    const options = { ...dictionaryOf(base, runs), maxOutputLength: 2 * LIMITS.manifestBytes };
    const [header = '', ...own] = inflateRawSync(bytes.subarray(end + 1), options)
      .toString()
      .split('\n');
    const [blankFiles, secrets, readSecrets] = JSON.parse(header);
    const toManifest = (json: string): Manifest => ({
      json,
      digest: digest(json),
      object: parseJson<KubeObject>(json),
    });
    const manifests = runs.flatMap(([start, count]) =>
      start < 0 ? own.splice(0, count).map(toManifest) : base.slice(start, start + count),
    );
    return { manifests, blankFiles, secrets, readSecrets };
  } catch {
    throw new CorruptDataError('a rendering does not decode');
  }
}
