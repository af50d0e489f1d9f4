import type { Any } from '../support/cluster.ts';
import { Fleet, type FleetOptions, type Proxied } from '../support/fleet.ts';
import type { ProxiedRequest, Verdict } from '../support/proxy.ts';
import { tamperWith } from '../support/queue-faults.ts';
import { APPLIANCES } from './sorts.ts';
import { type Setup, Trial } from './trial.ts';

export type Side = 'hub' | 'target';

const ID = /trial\d+x/;
/** The targets that histories need. The other trials use the first alone. */
export const THREE_TARGETS = ['a', 'b', 'c'];
const TICK_MS = 20;
export const SWEEP_MS = 1000;
const SWEEPS_LEFT_OUT = 5;

/**
 * The handlers' clock runs fast, so that intents lapse and lost retries fall overdue within seconds. It slows while a
 * request is held back, which has to land within the two minutes that the engine allows for.
 */
const RATE = { usual: 20, holding: 4 };

/** One hub, its targets and one pipeline, shared by many trials. A trial's traffic is known by the name in it. */
export class Rig extends Fleet {
  readonly trials = new Map<string, Trial>();
  /** Answers for every trial, and for the watches too. */
  fault?: (request: ProxiedRequest, side: Side) => Verdict;
  /** While only one trial is active, the requests that name none are its too. */
  soloist?: Trial;
  /** Lets the handlers' clock run at its true speed. */
  isRealTime = false;
  onEnd?: (trial: Trial) => void;
  #ahead = 0;
  #ticker?: NodeJS.Timeout;
  #count = 0;

  constructor(options: FleetOptions = {}) {
    super({ controllers: true, sweepMs: SWEEP_MS, passSeconds: 3600, now: () => this.now(), ...options });
  }

  now(): number {
    return Date.now() + this.#ahead;
  }

  /** Moves the handlers' clock forward. */
  skip(ms: number): void {
    this.#ahead += ms;
  }

  override async start(): Promise<void> {
    await super.start();
    await Promise.all(Object.values(this.targets).map((target) => target.apply(APPLIANCES)));
    for (const server of this.#servers) server.proxy.intercept((request) => this.#judge(request, server));
    this.#ticker = setInterval(() => this.#tick(), TICK_MS);
  }

  override async stop(): Promise<void> {
    clearInterval(this.#ticker);
    await super.stop();
  }

  override async replaceQueues(): Promise<void> {
    await super.replaceQueues();
    // SQS puts a group's waiting messages in one batch, for one pass. The embedded server does not, so on a busy machine
    // the frequent sweeps would queue up faster than passes end. A sweep is left out while another one waits, and
    // for a few turns while its trial's passes are at work, when it would most likely add a pass with nothing to do.
    const waiting = new Set<string>();
    const leftOut = new Map<string, number>();
    const canWait = (body: string) =>
      leftOut.set(body, ((leftOut.get(body) ?? 0) + 1) % SWEEPS_LEFT_OUT).get(body) !== 0;
    tamperWith(this.queues.client, (body) => {
      const { traffic } = this.#trialIn(body) ?? {};
      const isSweep = JSON.parse(body).reason === 'sweep';
      if (!traffic || waiting.has(body) || (isSweep && traffic.isBusy && canWait(body))) return 'drop';
      const fault = traffic.onMessage(body);
      if (!fault && isSweep) waiting.add(body);
      return fault;
    });
    const noteReceipt = (next: Any) => async (args: Any) => {
      const result = await next(args);
      for (const { Body } of result.output.Messages ?? []) waiting.delete(Body);
      return result;
    };
    this.queues.client.middlewareStack.add(noteReceipt, { step: 'initialize' });
  }

  /** Gives `play` clusters of its own, and then checks that they converge and go quiet. */
  async run(title: string, play: (trial: Trial) => Promise<unknown>, setup: Setup = {}): Promise<Trial> {
    const trial = new Trial(this, `trial${++this.#count}x`, title, setup);
    this.trials.set(trial.id, trial);
    try {
      await trial.open();
      await play(trial);
      await trial.finish();
    } catch (error) {
      trial.failure = error instanceof Error ? error.message : String(error);
    }
    this.trials.delete(trial.id);
    await trial.close();
    this.onEnd?.(trial);
    return trial;
  }

  get #servers(): Proxied[] {
    return [this.hub, ...Object.values(this.targets)];
  }

  #trialIn(text: string): Trial | undefined {
    return this.trials.get(ID.exec(text)?.[0] ?? '');
  }

  async #judge(request: ProxiedRequest, server: Proxied): Promise<Verdict> {
    const verdict = this.fault?.(request, server === this.hub ? 'hub' : 'target');
    if (verdict || request.isWatch || request.path.includes('/leases')) return verdict;
    const text = `${request.path} ${request.query.labelSelector}`;
    const isNamed = ID.test(text + request.body);
    const trial = isNamed ? this.#trialIn(text + request.body) : this.soloist;
    const site = trial?.sites.find((one) => one.server === server);
    return trial?.traffic.onRequest(request, site, isNamed);
  }

  #tick(): void {
    const isHolding = this.trials.values().some((trial) => trial.traffic.isHolding);
    if (!this.isRealTime) this.skip(TICK_MS * (RATE[isHolding ? 'holding' : 'usual'] - 1));
    for (const event of this.events.splice(0)) {
      if (event.type === 'error') this.#trialIn(event.bundle ?? '')?.traffic.onCrash(event.message);
    }
    for (const trial of this.trials.values()) trial.onTick();
    for (const kept of [this.messages, ...this.#servers.map(({ proxy }) => proxy.requests)]) kept.length = 0;
  }
}
