import { getRemoteInfo2, type HttpClient, listServerRefs, type ServerRef } from 'isomorphic-git';
import { once } from '../base/once.ts';
import { FetchError } from '../http/errors.ts';
import { brokenAnswer, refusal } from './errors.ts';
import { type GitLimits, Meter } from './limits.ts';
import { DELIMITER, FLUSH, nextPacket, type Packets, packet, type Transport } from './packets.ts';

export interface PackRequest {
  readonly wants: readonly string[];
  /** Leave out the commits' ancestors. */
  readonly shallow?: boolean;
  /** Leave out the files. Needs `Capabilities.filter`. */
  readonly withoutBlobs?: boolean;
}

export interface Capabilities {
  readonly version: 1 | 2;
  readonly shallow: boolean;
  readonly filter: boolean;
  /** What a server without protocol v2 offers. */
  readonly offered: readonly string[];
}

const SERVICE = packet('# service=git-upload-pack') + FLUSH;
/** Azure DevOps and CodeCommit refuse a client that does not name `multi_ack_detailed`. */
const ASKED = ['multi_ack_detailed', 'side-band-64k', 'ofs-delta', 'no-progress'];
const NOTHING_OFFERED: Capabilities = { version: 1, shallow: false, filter: false, offered: [] };
const [PACK_DATA, FATAL_ERROR] = [1, 3];
/** isomorphic-git needs a URL, though the transport already knows where to go. */
const UNUSED_URL = 'https://repository.invalid';

function packRequest({ version, offered, shallow }: Capabilities, request: PackRequest): string {
  const wants = request.wants.map((oid) => `want ${oid}`);
  const options = [
    ...(request.shallow && shallow ? ['deepen 1'] : []),
    ...(request.withoutBlobs ? ['filter blob:none'] : []),
  ];
  if (version === 2) {
    const lines = ['ofs-delta', 'no-progress', ...wants, ...options, 'done'];
    return packet('command=fetch') + DELIMITER + lines.map(packet).join('') + FLUSH;
  }
  const first = [wants[0], ...ASKED.filter((name) => offered.includes(name))].join(' ');
  return [first, ...wants.slice(1), ...options].map(packet).join('') + FLUSH + packet('done');
}

async function readPack(packets: Packets, meter: Meter): Promise<Buffer> {
  const parts: Buffer[] = [];
  for (;;) {
    const { raw, data, isFlush } = await nextPacket(packets);
    // The least charge bounds the memory of a pack that comes a few bytes at a time.
    meter.add('packBytes', Math.max(raw.length, 128));
    if (data[0] === PACK_DATA) parts.push(data.subarray(1));
    else if (data[0] === FATAL_ERROR) throw refusal(data.toString('utf8', 1));
    else if (isFlush && parts.length > 0) return Buffer.concat(parts);
  }
}

/**
 * The requests that `git upload-pack` answers. isomorphic-git lists the refs. Its own `fetch` can neither leave out
 * files nor stop at a size, so the request for a pack is written here.
 */
export class UploadPack {
  readonly #transport: Transport;
  readonly #limits: GitLimits;
  /** `git upload-pack` ends after an error, and before protocol v2 also after one pack. */
  #hasEnded = false;

  constructor(transport: Transport, limits: GitLimits) {
    this.#transport = transport;
    this.#limits = limits;
  }

  async #readToFlush(packets: Packets): Promise<Buffer> {
    const meter = new Meter(this.#limits);
    const parts: Buffer[] = [];
    for (;;) {
      const { raw, isFlush } = await nextPacket(packets);
      meter.add('refBytes', Math.max(raw.length, 48));
      parts.push(raw);
      if (isFlush) return Buffer.concat(parts);
    }
  }

  /** Only HTTP servers start with the service's name, and not all do. isomorphic-git gets it from every server. */
  async #readAdvertisement(): Promise<Buffer> {
    const packets = await this.#transport.advertise(this.#limits.refBytes);
    let body = await this.#readToFlush(packets);
    if (body.toString('latin1', 4, 14) === '# service=') body = await this.#readToFlush(packets);
    if (body.includes('object-format=sha256')) {
      throw new FetchError('Invalid', 'the repository names its objects by SHA-256, and only SHA-1 is supported');
    }
    return Buffer.concat([Buffer.from(SERVICE), body]);
  }

  readonly #advertisement = once(() => this.#readAdvertisement());

  async #exchange<T>(request: Buffer, maxBytes: number, read: (packets: Packets) => Promise<T>): Promise<T> {
    if (this.#hasEnded && this.#transport.isStateful) await this.#readAdvertisement();
    this.#hasEnded = true;
    const answer = await read(await this.#transport.send(request, maxBytes));
    this.#hasEnded = (await this.capabilities()).version === 1;
    return answer;
  }

  readonly #http: HttpClient = {
    request: async ({ url, body }) => {
      const request = body && Buffer.concat(await Array.fromAsync(body));
      const answer = request
        ? this.#exchange(request, this.#limits.refBytes, (packets) => this.#readToFlush(packets))
        : this.#advertisement();
      const headers = { 'content-type': 'application/x-git-upload-pack-advertisement' };
      const chunks = ReadableStream.from([await answer]).values();
      return { url, statusCode: 200, statusMessage: 'OK', headers, body: chunks };
    },
  };

  readonly capabilities = once(async (): Promise<Capabilities> => {
    // Older versions of git say nothing at all of an empty repository, which isomorphic-git takes for protocol v2.
    if (String(await this.#advertisement()) === SERVICE + FLUSH) return NOTHING_OFFERED;
    const info = await getRemoteInfo2({ http: this.#http, url: UNUSED_URL, protocolVersion: 2 });
    const offered = Object.keys(info.capabilities).map((name) => name.trim());
    if (info.protocolVersion === 1) return { version: 1, shallow: offered.includes('shallow'), filter: false, offered };
    const features = String(info.capabilities.fetch).split(' ');
    return { version: 2, shallow: features.includes('shallow'), filter: features.includes('filter'), offered: [] };
  });

  async listRefs(prefix: string): Promise<ServerRef[]> {
    if ((await this.capabilities()) === NOTHING_OFFERED) return [];
    const refs = await listServerRefs({ http: this.#http, url: UNUSED_URL, prefix, symrefs: true, peelTags: true });
    if (refs.some(({ oid, peeled = oid }) => !/^[\da-f]{80}$/.test(oid + peeled))) {
      throw brokenAnswer('lists a ref without a hash');
    }
    // The prefix is only a hint to the server.
    return refs.filter(({ ref }) => ref.startsWith(prefix));
  }

  async fetchPack(request: PackRequest, meter: Meter): Promise<Buffer> {
    const body = packRequest(await this.capabilities(), request);
    return this.#exchange(Buffer.from(body), this.#limits.packBytes, (packets) => readPack(packets, meter));
  }
}
