// What the words of a phase, a condition's type or a reason usually mean, in any case and spelling.

export type Meaning = 'failed' | 'suspended' | 'unfinished' | 'done';

function anyOf(words: string): RegExp {
  return new RegExp(`^(${words.trim().split(/\s+/).join('|')})$`);
}

const FAILED = anyOf(`
  fail fails failed failing failures? err errors? errored exception fatal critical red degraded unhealthy stalled stuck
  invalid broken crash\\w* backoff abort\\w* cancell?ed rejected denied refused forbidden unauthorized timeout timedout
  timed exceeded expired revoked lost dead fault faulted faulty corrupt\\w* misconfigured unrecoverable inoperable
  incompatible unsupported unable cannot conflict conflicted orphan unreachable unschedulable abnormal noncompliant`);
const SUSPENDED = anyOf('paused suspended hibernated hibernating stopped halted');
const UNFINISHED = anyOf(`
  pending waiting awaiting wait queued init initial initiali[sz]ation progress inprogress progressing unknown
  unready notready unavailable offline disconnected missing yellow partial partially incomplete inconclusive
  blocked outdated outofsync stale unsynced unbound unresolved unscheduled uninitiali[sz]ed requested submitted
  creating updating upgrading deploying installing provisioning reconciling initiali[sz]ing starting restarting
  processing applying configuring scaling warn warning rolling deleting terminating issuing
  requires draft inactive cordoned bootstrap`);
const DONE = anyOf(`
  ready available healthy green ok up online running active succeeded success successful successfully complete
  completed finished done synced synchroni[sz]ed reconciled applied installed deployed provisioned configured
  initiali[sz]ed created established programmed accepted admitted resolved valid validated verified bound connected
  reachable compliant satisfied found current stable normal operational started uptodate`);
/** Any other word in -ing names work that is under way. */
const STEADY = anyOf(`
  running working serving listening watching monitoring streaming replicating following leading existing
  nothing enforcing polling receiving accepting forwarding routing logging tracing passing operating`);
const NO_GOAL = anyOf(`
  disabled enabled limited throttled deprecated drifted deleted terminated detected required needed changed modified
  disrupted evicted locked frozen exhausted truncated triggered upgrade?able`);
const ENDED = anyOf('succeeded successful complete completed finished done');
const NEGATION = anyOf('no not non never without');
/** In a reason, these say that the condition does not apply to this object. */
const NOT_APPLICABLE =
  /\b(disabled|skipped|unused|unmanaged|optional|as expected|(not|no) (\w+ )?(required|needed|applicable|enabled|configured|requested|used|specified|defined|set))\b/;

/** `DEPLOYED_NOT_READY`, `DeployedNotReady` and `deployed, not ready` have the same words. */
export function wordsOf(text: unknown): string[] {
  if (typeof text !== 'string') return [];
  const joined = text
    .slice(0, 200)
    .replace(/UpToDate/g, 'Uptodate')
    .replace(/RolledOut/g, 'Deployed')
    .replace(/LimitReached/g, 'Exceeded');
  return (joined.match(/[A-Z]+(?![a-z])|[A-Z]?[a-z]+/g) ?? []).map((word) => word.toLowerCase());
}

/** The worst that any word says. `NoErrors` says nothing, and `NotReady` says unfinished. */
export function meaningOf(text: unknown): Meaning | undefined {
  // In `ProvisioningSucceeded` the work has ended.
  const words = wordsOf(text).filter(
    (word, index, all) => !(word.endsWith('ing') && ENDED.test(all[index + 1] ?? '') && !FAILED.test(word)),
  );
  const isNegated = (index: number): boolean => NEGATION.test(words[index - 1] ?? '');
  const says = (list: RegExp): boolean => words.some((word, index) => list.test(word) && !isNegated(index));
  if (says(FAILED)) return 'failed';
  if (says(SUSPENDED)) return 'suspended';
  if (says(UNFINISHED) || words.some((word, index) => DONE.test(word) && isNegated(index))) return 'unfinished';
  return says(DONE) ? 'done' : undefined;
}

/** Like `meaningOf`, but a phase such as `Bootstrapping` or `Setting up primary` is unfinished too. */
export function meaningOfPhase(text: unknown): Meaning | undefined {
  const meaning = meaningOf(text);
  if (meaning === 'failed' || meaning === 'suspended') return meaning;
  const words = wordsOf(text);
  if (/^(new|down|scheduled)$/.test(words.join())) return 'unfinished';
  if (
    words.includes('not') &&
    !meaning &&
    !isNotApplicable(text) &&
    !words.some((word) => FAILED.test(word) || SUSPENDED.test(word))
  )
    return 'unfinished';
  const activities = meaning === 'done' ? words.slice(0, 1) : words;
  const isUnderWay = activities.some((word) => /^\w{3,}ing$/.test(word) && !STEADY.test(word));
  return isUnderWay && !DONE.test(words.length > 1 ? (words.at(-1) ?? '') : '') ? 'unfinished' : meaning;
}

/** What a condition of this type says when it is True. The last word decides, so `FailureDomainsReady` is `done`. */
export function meaningOfType(type: unknown): Meaning | undefined {
  const words = wordsOf(type);
  const ending = words.slice(NEGATION.test(words.at(-2) ?? '') || words.at(-2) === 'partially' ? -2 : -1);
  const meaning = meaningOf(ending.join(' '));
  if (/^warn/.test(words.at(-1) ?? '')) return undefined;
  // `UpdateAvailable` is news, and `ErrorsFound` is no success.
  if (meaning === 'done' && words.at(-1) === 'available' && /^(update|upgrade|version)s?$/.test(words.at(-2) ?? ''))
    return undefined;
  if (meaning === 'done' && words.at(-1) === 'found') return meaningOf(type) === 'failed' ? 'failed' : undefined;
  return meaning ?? (/^(failed|error|invalid|unable|cannot)$/.test(words[0] ?? '') ? 'failed' : undefined);
}

/** Whether a type that says nothing else reads as a goal, like `Adopted` or `Discoverable`, and unlike `DiskPressure`. */
export function isGoal(type: unknown): boolean {
  const last = wordsOf(type).at(-1) ?? '';
  return /(ed|able)$/.test(last) && !NO_GOAL.test(last);
}

export function isNotApplicable(reason: unknown): boolean {
  return NOT_APPLICABLE.test(wordsOf(reason).join(' '));
}
