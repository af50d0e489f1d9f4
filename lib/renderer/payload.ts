import { constants, zstdCompressSync, zstdDecompressSync } from 'node:zlib';
import { parseJson, toJson } from '../base/json.ts';
import { SourceError } from '../manifests/manifest.ts';
import type { Build, BuildResult } from './build.ts';

/** A call to Lambda carries 6 MiB each way, and base64 takes a quarter of that. */
const MAX_BYTES = 4.4 * 2 ** 20;
const MAX_UNPACKED_BYTES = 256 * 2 ** 20;
/** The quick level first. Few payloads need the slow one. */
const LEVELS = [3, 12];

/** What the render function is invoked with, and what it returns. */
export interface Payload {
  readonly v: 1;
  /** zstd, in base64. */
  readonly data: string;
}

function pack(bytes: Buffer, what: string): Payload {
  for (const level of LEVELS) {
    // Subcharts and CRD versions repeat each other from megabytes away.
    const params = { [constants.ZSTD_c_compressionLevel]: level, [constants.ZSTD_c_enableLongDistanceMatching]: 1 };
    const packed = zstdCompressSync(bytes, { params, pledgedSrcSize: bytes.length });
    if (packed.length <= MAX_BYTES) return { v: 1, data: packed.toString('base64') };
    if (packed.length > 1.5 * MAX_BYTES) break;
  }
  throw new SourceError(`${what} more than ${MAX_BYTES / 2 ** 20} MiB compressed, the limit for a render on Lambda`);
}

function unpack({ v, data }: Payload): Buffer {
  if (v !== 1) throw new Error(`the render function and its caller are of different versions: the payload has v ${v}`);
  return zstdDecompressSync(Buffer.from(data, 'base64'), { maxOutputLength: MAX_UNPACKED_BYTES });
}

/** A line of JSON, and then the files' bytes. Throws SourceError if that is too large. */
export function encodeBuild({ tree, ...build }: Build): Payload {
  const header = toJson({ build, sizes: Array.from(tree, ([path, bytes]) => [path, bytes.length]) });
  return pack(Buffer.concat([Buffer.from(`${header}\n`), ...tree.values()]), 'the files, values and lookups take');
}

export function decodeBuild(payload: Payload): Build {
  const bytes = unpack(payload);
  let offset = bytes.indexOf('\n') + 1;
  const { build, sizes } = parseJson<{ build: Build; sizes: [string, number][] }>(bytes.toString('utf8', 0, offset));
  const tree = new Map<string, Buffer>();
  for (const [path, size] of sizes) {
    tree.set(path, bytes.subarray(offset, offset + size));
    offset += size;
  }
  return { ...build, tree };
}

export function encodeResult(result: BuildResult): Payload {
  try {
    return pack(Buffer.from(toJson(result)), 'the rendered objects take');
  } catch (error) {
    if (!(error instanceof SourceError)) throw error;
    return encodeResult({ error: error.message, unanswered: result.unanswered });
  }
}

export function decodeResult(payload: Payload): BuildResult {
  return JSON.parse(unpack(payload).toString());
}
