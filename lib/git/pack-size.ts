import { inflateSync, type Zlib } from 'node:zlib';
import { FetchError } from '../http/errors.ts';
import { TooLargeError, type TreeBudget } from '../trees/limits.ts';
import { brokenAnswer } from './errors.ts';
import type { Meter } from './limits.ts';

const [BLOB, OFFSET_DELTA, REF_DELTA] = [3, 6, 7];
const [HEADER_BYTES, HASH_BYTES] = [12, 20];
const MORE = 0x80;
/** About what isomorphic-git allocates for each instruction of a delta. */
const INSTRUCTION_BYTES = 128;

/** A number of seven bits a byte, lowest first, of which the first byte has only `firstBits`. */
function readSize(bytes: Buffer, start: number, firstBits = 7): { size: number; end: number } {
  let size = bytes.readUInt8(start) % 2 ** firstBits;
  let end = start + 1;
  for (let scale = 2 ** firstBits; bytes.readUInt8(end - 1) & MORE; scale *= 128) {
    size += (bytes.readUInt8(end++) % 128) * scale;
  }
  return { size, end };
}

/** How many bytes before a delta its base starts. Unlike a size, it has its highest bits first. */
function readDistance(bytes: Buffer, start: number): { distance: number; end: number } {
  let distance = bytes.readUInt8(start) % 128;
  let end = start + 1;
  while (bytes.readUInt8(end - 1) & MORE) distance = (distance + 1) * 128 + (bytes.readUInt8(end++) % 128);
  return { distance, end };
}

function chargeObject(size: number, meter: Meter): void {
  meter.check('objectBytes', size);
  meter.add('unpackedBytes', size);
}

/** Returns the size of the object that the delta makes. */
function chargeDelta(delta: Buffer, meter: Meter): number {
  const result = readSize(delta, readSize(delta, 0).end);
  chargeObject(result.size, meter);
  for (let at = result.end; at < delta.length;) {
    const instruction = delta.readUInt8(at++);
    meter.add('unpackedBytes', INSTRUCTION_BYTES);
    // A copy has one more byte for each of its low bits that is set. Any other instruction counts the bytes to insert.
    at += instruction & MORE ? instruction.toString(2).replaceAll('0', '').length - 1 : instruction;
  }
  return result.size;
}

interface Entry {
  readonly type: number;
  /** Of the object, once any delta is applied. */
  readonly size: number;
  /** Where the base of an offset delta starts. */
  readonly base?: number;
  readonly end: number;
}

function chargeEntry(pack: Buffer, start: number, meter: Meter): Entry {
  const type = (pack.readUInt8(start) >> 4) & 7;
  const { size, end } = readSize(pack, start, 4);
  chargeObject(size, meter);
  const toBase = type === OFFSET_DELTA ? readDistance(pack, end) : undefined;
  const data = toBase?.end ?? (type === REF_DELTA ? end + HASH_BYTES : end);
  const options = { info: true, maxOutputLength: size + 1, chunkSize: size + 64 };
  const { buffer, engine } = inflateSync(pack.subarray(data), options) as unknown as { buffer: Buffer; engine: Zlib };
  return {
    type,
    size: type >= OFFSET_DELTA ? chargeDelta(buffer, meter) : size,
    base: toBase && start - toBase.distance,
    end: data + engine.bytesWritten,
  };
}

/**
 * Charges the meter for what a pack unpacks to. isomorphic-git allocates whatever a pack declares, and a few kilobytes
 * of deltas can declare gigabytes. `files` is charged for the pack's blobs, except deltas that name their base by id.
 */
export function chargeUnpacked(pack: Buffer, meter: Meter, files?: TreeBudget): void {
  try {
    const count = pack.readUInt32BE(8);
    meter.add('objects', count);
    const blobs = new Set<number | undefined>();
    for (let index = 0, at = HEADER_BYTES; index < count; index++) {
      const { type, size, base, end } = chargeEntry(pack, at, meter);
      if (type === BLOB || blobs.has(base)) {
        blobs.add(at);
        files?.addFile(size);
      }
      at = end;
    }
  } catch (error) {
    throw error instanceof FetchError || error instanceof TooLargeError ? error : brokenAnswer('holds a damaged pack');
  }
}
