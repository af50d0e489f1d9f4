import { brokenAnswer, refusal } from './errors.ts';

/** Each message of git's protocol is a series of packets: four hex digits of length, then data. */
export const FLUSH = '0000';
export const DELIMITER = '0001';

export interface Packet {
  /** With its length. */
  readonly raw: Buffer;
  readonly data: Buffer;
  readonly isFlush: boolean;
}

export type Packets = AsyncGenerator<Packet, void>;

/** A way to talk to `git upload-pack`. Each answer is read to its end before the next request. */
export interface Transport {
  /** Requests go to the process that `advertise` last started, and not each to one of its own. */
  readonly isStateful?: boolean;
  /** What the server says first: its capabilities, and before protocol v2 its refs. */
  advertise(maxBytes: number): Promise<Packets>;
  send(request: Buffer, maxBytes: number): Promise<Packets>;
  /** The credentials in use, which a server may repeat in an error. */
  secrets(): readonly string[];
  close?(): void;
}

export function packet(line: string): string {
  return `${(Buffer.byteLength(line) + 5).toString(16).padStart(4, '0')}${line}\n`;
}

function lengthAt(buffer: Buffer): number {
  const hex = buffer.toString('latin1', 0, 4);
  if (!/^[\da-f]{4}$/i.test(hex)) {
    throw brokenAnswer("is not git's smart protocol; the URL may be that of a web page or a sign-in page");
  }
  return Math.max(4, Number.parseInt(hex, 16));
}

export async function* packetsOf(chunks: AsyncIterable<Buffer> | Iterable<Buffer>): Packets {
  let pending: Buffer = Buffer.alloc(0);
  for await (const chunk of chunks) {
    pending = pending.length === 0 ? chunk : Buffer.concat([pending, chunk]);
    while (pending.length >= 4 && pending.length >= lengthAt(pending)) {
      const raw = pending.subarray(0, lengthAt(pending));
      pending = pending.subarray(raw.length);
      yield { raw, data: raw.subarray(4), isFlush: raw.toString('latin1', 0, 4) === FLUSH };
    }
  }
}

/** The next packet of an answer that must have one. */
export async function nextPacket(packets: Packets): Promise<Packet> {
  const { value } = await packets.next();
  if (!value) throw brokenAnswer('ended early');
  if (value.data.toString('latin1', 0, 4) === 'ERR ') throw refusal(value.data.toString('utf8', 4));
  return value;
}
