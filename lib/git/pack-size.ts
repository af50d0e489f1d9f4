import { inflateSync, type Zlib } from 'node:zlib';
import { FetchError } from '../http/errors.ts';
import { brokenAnswer } from './errors.ts';
import type { Meter } from './limits.ts';

const [OFFSET_DELTA, REF_DELTA] = [6, 7];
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

function chargeObject(size: number, meter: Meter): void {
  meter.check('objectBytes', size);
  meter.add('unpackedBytes', size);
}

function chargeDelta(delta: Buffer, meter: Meter): void {
  const result = readSize(delta, readSize(delta, 0).end);
  chargeObject(result.size, meter);
  for (let at = result.end; at < delta.length;) {
    const instruction = delta.readUInt8(at++);
    meter.add('unpackedBytes', INSTRUCTION_BYTES);
    // A copy has one more byte for each of its low bits that is set. Any other instruction counts the bytes to insert.
    at += instruction & MORE ? instruction.toString(2).replaceAll('0', '').length - 1 : instruction;
  }
}

/** Returns where the next entry starts. */
function chargeEntry(pack: Buffer, start: number, meter: Meter): number {
  const type = (pack.readUInt8(start) >> 4) & 7;
  let { size, end } = readSize(pack, start, 4);
  chargeObject(size, meter);
  if (type === OFFSET_DELTA) end = readSize(pack, end).end;
  if (type === REF_DELTA) end += HASH_BYTES;
  const options = { info: true, maxOutputLength: size + 1, chunkSize: size + 64 };
  const { buffer, engine } = inflateSync(pack.subarray(end), options) as unknown as { buffer: Buffer; engine: Zlib };
  if (type >= OFFSET_DELTA) chargeDelta(buffer, meter);
  return end + engine.bytesWritten;
}

/**
 * Charges the meter for what a pack unpacks to. isomorphic-git allocates whatever a pack declares, and a few kilobytes
 * of deltas can declare gigabytes.
 */
export function chargeUnpacked(pack: Buffer, meter: Meter): void {
  try {
    const count = pack.readUInt32BE(8);
    meter.add('objects', count);
    for (let index = 0, at = HEADER_BYTES; index < count; index++) at = chargeEntry(pack, at, meter);
  } catch (error) {
    throw error instanceof FetchError ? error : brokenAnswer('holds a damaged pack');
  }
}
