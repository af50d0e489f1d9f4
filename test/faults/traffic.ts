import type { Any } from '../support/cluster.ts';
import type { Proxied } from '../support/fleet.ts';
import type { ProxiedRequest, Verdict } from '../support/proxy.ts';
import type { MessageFault } from '../support/queue-faults.ts';
import { type Judge, objectIn } from './judge.ts';
import type { Rig } from './rig.ts';
import { liveOf, type Site } from './site.ts';
import { Ambush, BLOWS, type Fault, shapeOf } from './tamper.ts';

const BUSY_MS = 500;
const LONGEST_DARK_MS = 1500;
/** By the handlers' clock. An API server gives up on a request after a minute. */
const LONGEST_HOLD_MS = 60_000;

interface Held {
  readonly request: ProxiedRequest;
  /** Undefined for the hub. */
  readonly site?: Site;
  readonly at: number;
  /** Of its object when it was sent. */
  readonly version?: string;
}

/** One trial's requests and messages: it logs them, shows them to the judge, and strikes those that a fault waits for. */
export class Traffic {
  readonly ambush = new Ambush();
  readonly requests: { shape: string; isNamed: boolean }[] = [];
  readonly messages: Any[] = [];
  readonly overwrites: string[] = [];
  messageFault?: (message: Any) => MessageFault | undefined;
  /** How many messages met a fault. */
  tampered = 0;
  /** Resolves when the requests that were last released have landed. */
  landing: Promise<void> = Promise.resolve();
  readonly #rig: Rig;
  readonly #judge: Judge;
  readonly #note: (line: string, site?: Site) => void;
  #held: Held[] = [];
  #darkAt = 0;
  #usedAt = 0;

  constructor(rig: Rig, judge: Judge, note: (line: string, site?: Site) => void) {
    this.#rig = rig;
    this.#judge = judge;
    this.#note = note;
  }

  get isHolding(): boolean {
    return this.#held.length > 0;
  }

  /** A request or a message has just gone by. */
  get isBusy(): boolean {
    return Date.now() - this.#usedAt < BUSY_MS;
  }

  /** Lets the requests that were held back land. */
  release(): Promise<void> {
    const held = this.#held.splice(0);
    this.landing = this.landing.then(async () => {
      for (const one of held) await this.#land(one).catch((error) => this.#note(`it did not land: ${error}`));
    });
    return this.landing;
  }

  async onRequest(request: ProxiedRequest, site: Site | undefined, isNamed: boolean): Promise<Verdict> {
    this.#usedAt = Date.now();
    if (this.ambush.isDark) return 'reset';
    const shape = shapeOf(request, site ? 'target' : 'hub');
    this.requests.push({ shape, isNamed });
    const fault = this.ambush.spring(shape);
    if (fault?.isFatal) this.#darkAt = Date.now();
    if (fault || request.isWrite) this.#note(`${labelOf(fault)}${shape}${gist(request)}`, site);
    if (fault?.blow === 'late' && request.isWrite) {
      this.#held.push({ request, site, at: this.#rig.now(), version: await this.#versionAt(request, site) });
      return 'late';
    }
    if (!fault || fault.blow === 'after') await this.#admit(request, site);
    return fault && (fault.blow === 'late' ? 'reset' : BLOWS[fault.blow]);
  }

  onMessage(body: string): MessageFault | undefined {
    this.#usedAt = Date.now();
    const message = JSON.parse(body);
    const fault = this.messageFault?.(message);
    this.messages.push(message);
    if (fault) this.tampered++;
    const pass = message.cluster
      ? `apply ${message.bundle.at(-1)} on ${message.cluster}`
      : `place ${message.bundle.at(-1)}`;
    this.#note(`${fault ? `${fault}: ` : ''}message for ${pass}: ${message.reason}`);
    return fault;
  }

  onCrash(message: string): void {
    this.#note(`a pass died: ${message}`);
    this.ambush.isDark = false;
  }

  onTick(): void {
    if (Date.now() - this.#darkAt > LONGEST_DARK_MS) this.ambush.isDark = false;
    if (this.#held.some(({ at }) => this.#rig.now() - at > LONGEST_HOLD_MS)) void this.release();
  }

  #serverOf(site: Site | undefined): Proxied {
    return site?.server ?? this.#rig.hub;
  }

  /** To be called just before the request is forwarded. */
  async #admit(request: ProxiedRequest, site: Site | undefined): Promise<void> {
    await this.#judge.weigh(request, site);
    const name = request.isWrite && objectIn(request);
    if (name) site?.controllers.afterWrite(name, request);
  }

  async #versionAt({ method, path }: ProxiedRequest, site: Site | undefined): Promise<string | undefined> {
    if (method === 'POST') return undefined;
    const reading = this.#serverOf(site).client.request<Any>('GET', path);
    return (await reading.catch(() => undefined))?.metadata.resourceVersion;
  }

  async #land({ request, site, version }: Held): Promise<void> {
    const present = await this.#versionAt(request, site);
    const name = objectIn(request);
    await this.#admit(request, site);
    // A late write to an object that nobody has touched since is drift like any other, and must be repaired as such.
    if (site && name && present === version) {
      site.model.pastOf(name).isDisturbed = true;
      const body = request.method === 'PATCH' && JSON.parse(request.body);
      if (body?.kind) site.model.notice(name, liveOf(body));
      site.model.advance();
    }
    await this.#serverOf(site).proxy.release(request);
    const shape = shapeOf(request, site ? 'target' : 'hub');
    this.#note(`lands with ${request.status}: ${shape}`, site);
    if (request.status === 200 && present !== version)
      this.overwrites.push(`overwrite: ${shape} landed on an object that had changed`);
  }
}

const labelOf = (fault?: Fault) => (fault ? `${fault.blow}${fault.isFatal ? ', fatal' : ''}: ` : '');

function gist({ path, body }: ProxiedRequest): string {
  if (!/\/(deliveries|bundles)\//.test(path) || !body) return '';
  const { spec, status } = JSON.parse(body);
  const telling = (status?.conditions ?? []).filter(
    (one: Any) => one.type === 'Applied' || (one.type === 'Stalled' && one.status === 'True'),
  );
  if (telling.length > 0) return telling.map((one: Any) => ` (${one.reason}: ${one.message.slice(0, 120)})`).join('');
  return spec ? ` (${spec.remove ?? `revision ${spec.revision}`})` : '';
}
