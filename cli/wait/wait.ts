import { type BundleKey, SOURCE_PREFIX } from '../../lib/api/names.ts';
import { BUNDLES } from '../../lib/api/resources.ts';
import type { Bundle, BundleSpec, SourceRead } from '../../lib/api/types.ts';
import { toJson } from '../../lib/base/json.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { ignoring } from '../../lib/kube/errors.ts';
import type { Informer } from '../../lib/kube/informer.ts';
import { byName } from '../../lib/kube/paths.ts';
import { commandFor, type Edit } from '../../lib/operations/bundles.ts';
import { type Judgement, judge } from '../../lib/operations/status/wait-condition.ts';
import { isCurrent } from '../../lib/sources/reads.ts';
import { isObserved } from '../../lib/status/delivery.ts';
import type { Goal } from '../args/parsers.ts';
import { findingLines } from '../output/findings.ts';
import { complain, type Line, paint, print, say, warn } from '../output/terminal.ts';
import { Follower } from './informer-set.ts';
import { awaitResult, type PollResult, silence } from './poll.ts';

const GAUGE_WIDTH = 24;

export interface WaitOptions {
  readonly wait?: Goal;
  readonly timeout: number;
}

/** What a command did, and so which status can answer for it. */
export interface Awaited extends Edit {
  readonly spec: BundleSpec;
  /** Pushed Secrets that were missing have been put back. */
  readonly hasUploaded?: boolean;
}

interface Ending extends Judgement {
  readonly bundle?: Bundle;
}

/** The fields that decide which revision is delivered. */
function contentOf({
  sources,
  inputs,
  overrides,
  policy,
  dependsOn,
  healthChecks,
  targets,
  revision,
}: BundleSpec): string {
  const { namespace, namespaceSelector } = targets ?? {};
  return toJson([sources, inputs, overrides, policy, dependsOn, healthChecks, namespace, namespaceSelector, revision]);
}

function gaugeOf({ status }: Bundle, goal: Goal): Line | undefined {
  const { selected = 0, applied = 0, available = 0 } = status?.clusters ?? {};
  if (selected === 0) return undefined;
  const filled = Math.floor(((goal.until === 'applied' ? applied : available) * GAUGE_WIDTH) / selected);
  const bar = [paint('green', '█'.repeat(filled)), paint('dim', '░'.repeat(GAUGE_WIDTH - filled))];
  return [...bar, `  ${applied}/${selected} clusters applied, ${available} healthy`];
}

/** Waits for a Bundle by watch. Make it before the write, so that the watch is open by then. */
class BundleWait {
  readonly #hub: KubeClient;
  readonly #key: BundleKey;
  readonly #follower: Follower;
  readonly #mirror: Informer<Bundle, Bundle>;
  readonly #gone = new Set<string | undefined>();

  constructor(hub: KubeClient, key: BundleKey) {
    this.#hub = hub;
    this.#key = key;
    this.#follower = new Follower(hub);
    this.#mirror = this.#follower.follow<Bundle>(
      { ...BUNDLES, namespace: key.namespace },
      {
        fieldSelector: byName(key.bundle),
        onChange: (now, before) =>
          now?.metadata.uid !== before?.metadata.uid && before && this.#gone.add(before.metadata.uid),
      },
    );
  }

  /** Prints how it ended, and gives the exit code. */
  async until(goal: Goal, timeoutMs: number, awaited: Awaited): Promise<number> {
    const { is, message, bundle } = await awaitResult(this.#hub, this.#follower, timeoutMs, () =>
      this.#look(goal, awaited),
    );
    const { failures, unhealthy, leftovers, warnings = [] } = bundle?.status ?? {};
    for (const text of warnings) warn(text);
    if (is === 'met') {
      print(findingLines('Left in place', 'yellow', leftovers, 5));
      say(paint('green', `${this.#key.bundle}: ${message}`));
      return 0;
    }
    const degraded = unhealthy?.filter(({ reason }) => reason === 'Degraded');
    print(
      [...findingLines('Failed', 'red', failures, 10), ...findingLines('Unhealthy', 'red', degraded, 10)],
      process.stderr,
    );
    const isListed = failures?.[0] && message.includes(failures[0].message);
    const { failed, selected } = bundle?.status?.clusters ?? {};
    const summary = isListed
      ? `revision ${bundle?.status?.revision} failed on ${failed} of ${selected} clusters`
      : message;
    complain(`${this.#key.bundle}: ${summary}${bundle ? `\nsee ${commandFor('status', this.#key)}` : ''}`);
    return 1;
  }

  async #look(goal: Goal, awaited: Awaited): Promise<PollResult<Ending>> {
    const { uid, generation = 0 } = awaited.written ?? awaited.before?.metadata ?? {};
    const bundle = this.#mirror.values().find(({ metadata }) => metadata.uid === uid);
    if (this.#gone.has(uid) || bundle?.metadata.deletionTimestamp)
      return { result: { is: 'failed', message: 'it has been deleted' } };
    const unseen = { awaited: 'kubeferry to see the change' };
    if (!bundle || (bundle.metadata.generation ?? 0) < generation) return unseen;
    if (bundle.metadata.generation !== generation && contentOf(bundle.spec) !== contentOf(awaited.spec)) {
      return { result: { is: 'failed', message: 'a later push or rollback has replaced this one' } };
    }
    if (!isObserved(bundle)) return unseen;
    const judgement = judge(bundle, goal);
    if (judgement.is === 'awaited') return { awaited: judgement.message, gauge: gaugeOf(bundle, goal) };
    return (await this.#isFresh(bundle, awaited)) ? { result: { ...judgement, bundle } } : unseen;
  }

  /** With no new generation, a status from before an annotation, a source or an input changed would look current. */
  async #isFresh({ metadata, status }: Bundle, { before, written, hasUploaded }: Awaited): Promise<boolean> {
    if (!before || metadata.generation !== before.metadata.generation) return true;
    if (written && status?.observed === before.status?.observed) return false;
    const mayHaveChanged = ({ name }: SourceRead): boolean => hasUploaded || !name?.startsWith(SOURCE_PREFIX);
    const checks = status?.reads
      ?.filter(mayHaveChanged)
      .map((read) => isCurrent(this.#hub, read).catch(ignoring(403, 404)));
    return !(await Promise.all(checks ?? [])).includes(false);
  }
}

/** Carries out a change, and with `--wait` waits for it. Gives the exit code. */
export async function withWait(
  hub: KubeClient,
  key: BundleKey,
  { wait: goal, timeout }: WaitOptions,
  change: () => Promise<Awaited>,
): Promise<number> {
  if (goal) {
    const waiting = new BundleWait(hub, key);
    return waiting.until(goal, timeout, await change());
  }
  const [, cause] = await Promise.all([change(), silence(hub)]);
  if (cause) warn(`this may not take effect yet, as ${cause}`);
  return 0;
}
