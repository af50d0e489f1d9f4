import { commandFor } from '../../lib/api/commands.ts';
import { type BundleKey, SOURCE_PREFIX } from '../../lib/api/names.ts';
import { BUNDLES } from '../../lib/api/resources.ts';
import type { Bundle, Delivery, SourceRead } from '../../lib/api/types.ts';
import type { KubeClient } from '../../lib/kube/client.ts';
import { ignoreCodes } from '../../lib/kube/errors.ts';
import type { Informer } from '../../lib/kube/informer.ts';
import { nameSelector } from '../../lib/kube/paths.ts';
import type { BundleChange } from '../../lib/operations/bundles.ts';
import { UsageError } from '../../lib/operations/errors.ts';
import { statusQueries } from '../../lib/operations/status/read.ts';
import { type Tolerable, toleratedProgress } from '../../lib/operations/status/tolerance.ts';
import type { WaitCondition } from '../../lib/operations/status/wait-condition.ts';
import { evaluateWait, type WaitProgress } from '../../lib/operations/status/wait-condition.ts';
import { readWatcherWarning } from '../../lib/operations/status/watcher-health.ts';
import { isCurrent } from '../../lib/sources/reads.ts';
import { deliveredContent } from '../../lib/sources/revision-spec.ts';
import { isObserved } from '../../lib/status/delivery.ts';
import { findingLines } from '../output/findings.ts';
import { type Line, paint, print, printError, say, warn } from '../output/terminal.ts';
import { InformerSet } from './informer-set.ts';
import { awaitResult, type PollResult } from './poll.ts';

const BAR_WIDTH = 24;

export interface WaitOptions {
  readonly wait?: WaitCondition;
  readonly tolerate?: readonly Tolerable[];
  readonly timeout: number;
}

interface WaitOutcome extends WaitProgress {
  readonly bundle?: Bundle;
}

function progressBar({ status }: Bundle, condition: WaitCondition): Line | undefined {
  const { selected = 0, applied = 0, available = 0 } = status?.clusters ?? {};
  if (selected === 0) return undefined;
  const filled = Math.floor(((condition.until === 'applied' ? applied : available) * BAR_WIDTH) / selected);
  const cells = [paint('green', '█'.repeat(filled)), paint('dim', '░'.repeat(BAR_WIDTH - filled))];
  return [...cells, `  ${applied}/${selected} clusters applied, ${available} healthy`];
}

/** Waits for a Bundle through a watch. Construct it before the write, so that the watch is open by then. */
class BundleWait {
  readonly #hub: KubeClient;
  readonly #key: BundleKey;
  readonly #informers: InformerSet;
  readonly #informer: Informer<Bundle, Bundle>;
  readonly #tolerated: readonly Tolerable[];
  /** Watched only if some clusters are tolerated. */
  readonly #deliveries?: Informer<Delivery, Delivery>;
  readonly #deletedUids = new Set<string | undefined>();

  constructor(hub: KubeClient, key: BundleKey, tolerated: readonly Tolerable[] = []) {
    this.#tolerated = tolerated;
    this.#hub = hub;
    this.#key = key;
    this.#informers = new InformerSet(hub);
    if (tolerated.length > 0)
      this.#deliveries = this.#informers.watch<Delivery>(
        ...statusQueries({ namespace: key.namespace, name: key.bundle }).deliveries,
      );
    this.#informer = this.#informers.watch<Bundle>(
      { ...BUNDLES, namespace: key.namespace },
      {
        fieldSelector: nameSelector(key.bundle),
        onChange: (now, before) =>
          now?.metadata.uid !== before?.metadata.uid && before && this.#deletedUids.add(before.metadata.uid),
      },
    );
  }

  /** Waits for the condition, prints the outcome, and returns the exit code. */
  async until(condition: WaitCondition, timeoutMs: number, change: BundleChange): Promise<number> {
    const { is, message, bundle } = await awaitResult(this.#hub, this.#informers, timeoutMs, () =>
      this.#check(condition, change),
    );
    const { failures, unhealthy, leftovers, warnings = [] } = bundle?.status ?? {};
    for (const text of warnings) if (!change.warnings.includes(text)) warn(text);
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
    printError(`${this.#key.bundle}: ${summary}${bundle ? `\nsee ${commandFor('status', this.#key)}` : ''}`);
    return 1;
  }

  async #check(condition: WaitCondition, change: BundleChange): Promise<PollResult<WaitOutcome>> {
    const { uid, generation = 0 } = change.written ?? change.before?.metadata ?? {};
    const bundle = this.#informer.values().find(({ metadata }) => metadata.uid === uid);
    if (this.#deletedUids.has(uid) || bundle?.metadata.deletionTimestamp)
      return { result: { is: 'failed', message: 'it has been deleted' } };
    const unseen = { awaited: 'kubeferry to see the change' };
    if (!bundle || (bundle.metadata.generation ?? 0) < generation) return unseen;
    if (bundle.metadata.generation !== generation && deliveredContent(bundle.spec) !== deliveredContent(change.spec)) {
      return { result: { is: 'failed', message: 'a later push or rollback has replaced this one' } };
    }
    if (!isObserved(bundle)) return unseen;
    const progress = this.#progress(bundle, condition);
    const isAtApproval = bundle.status?.rollout?.waitsFor === 'Approval';
    if (progress.is === 'awaited')
      return { awaited: progress.message, bar: progressBar(bundle, condition), isAtApproval };
    return (await this.#isFresh(bundle, change)) ? { result: { ...progress, bundle } } : unseen;
  }

  #progress(bundle: Bundle, condition: WaitCondition): WaitProgress {
    const progress = evaluateWait(bundle, condition);
    if (progress.is !== 'awaited' || condition.until === 'stage' || !this.#deliveries) return progress;
    return toleratedProgress(bundle, this.#deliveries.values(), condition.until, this.#tolerated) ?? progress;
  }

  /**
   * Whether the status reflects the change. A change to an annotation, a source or an input makes no new generation,
   * so `observedGeneration` alone would accept the status from before it.
   */
  async #isFresh({ metadata, status }: Bundle, { before, written, hasUploaded }: BundleChange): Promise<boolean> {
    if (!before || metadata.generation !== before.metadata.generation) return true;
    if (written && status?.observed === before.status?.observed) return false;
    const mayHaveChanged = ({ name }: SourceRead): boolean => hasUploaded || !name?.startsWith(SOURCE_PREFIX);
    const checks = status?.reads
      ?.filter(mayHaveChanged)
      .map((read) => isCurrent(this.#hub, read).catch(ignoreCodes(403, 404)));
    return !(await Promise.all(checks ?? [])).includes(false);
  }
}

/** Runs `change` and prints its warnings. With `--wait`, then waits for the result. Returns the exit code. */
export async function withWait(
  hub: KubeClient,
  key: BundleKey,
  { wait: condition, timeout, tolerate }: WaitOptions,
  change: () => Promise<BundleChange>,
): Promise<number> {
  if (tolerate && !condition) throw new UsageError('--tolerate goes with --wait');
  const changeAndWarn = async (): Promise<BundleChange> => {
    const changed = await change();
    changed.warnings.forEach(warn);
    return changed;
  };
  if (condition) {
    const waiting = new BundleWait(hub, key, tolerate);
    return waiting.until(condition, timeout, await changeAndWarn());
  }
  const [, cause] = await Promise.all([changeAndWarn(), readWatcherWarning(hub)]);
  if (cause) warn(`this may not take effect yet, as ${cause}`);
  return 0;
}

/** The stage that `--wait stage=NAME` names. */
export function awaitedStageOf({ wait }: WaitOptions): string | undefined {
  return wait?.until === 'stage' ? wait.stage : undefined;
}
