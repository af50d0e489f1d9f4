// Reads the conditions of a custom resource by the conventions that most controllers follow.
import {
  conditionsOf,
  describeCondition,
  failed,
  type Health,
  isStale,
  NOT_OBSERVED,
  progressing,
  suspended,
  type Unstructured,
  worstOf,
} from './status.ts';
import { isGoal, isNotApplicable, meaningOf, meaningOfType, wordsOf } from './vocabulary.ts';

/** The first of these that an object has stands for its overall health. */
const SUMMARIES = [
  'ready',
  'available',
  'healthy',
  'programmed',
  'succeeded',
  'established',
  'accepted',
  'completed',
  'complete',
  'done',
];
/** Whatever the summary says, these must not be False or Unknown. Otherwise the current spec has not taken effect. */
const REQUIRED = ['synced', 'reconciled', 'accepted', 'resolvedrefs', 'installed', 'valid', 'healthy'];
/** Whatever the summary says, these must not be True. */
const UNDER_WAY = /^reconciling$|(updating|upgrading|rolling(out|update|restart))$/;

function typeOf({ type }: Unstructured): string {
  return wordsOf(type).join('');
}

function summaryOf(conditions: readonly Unstructured[]): Unstructured | undefined {
  return SUMMARIES.map((type) => conditions.find((condition) => typeOf(condition) === type)).find(Boolean);
}

/** Whether a summary condition says that the object works, so that lesser signs need not be read. */
export function isSummaryTrue(status: Unstructured): boolean {
  return summaryOf(conditionsOf(status))?.status === 'True';
}

/** For a condition that is not as it should be. */
function unmet(condition: Unstructured): Health {
  const message = describeCondition(condition);
  const hasFailed = typeOf(condition) === 'succeeded' && condition.status === 'False';
  return hasFailed ? failed(message) : progressing(message);
}

/** Some controllers keep a log, in which `NotReady` stays True after a later `Ready`. */
function isSuperseded(condition: Unstructured, conditions: readonly Unstructured[]): boolean {
  const opposite = typeOf(condition).replace(/^(not|partially)/, '');
  const later = conditions.slice(conditions.indexOf(condition) + 1);
  return later.some((other) => typeOf(other) === opposite && other.status === 'True');
}

/** `summary` is the type of the summary condition, if that is True. The more it promises, the less the others count. */
function whenTrue(condition: Unstructured, summary: string | undefined): Health | undefined {
  const message = describeCondition(condition);
  const meaning = meaningOfType(condition.type);
  if (meaning === 'failed') return failed(message);
  if (UNDER_WAY.test(typeOf(condition))) return progressing(message);
  if (summary === 'ready') return undefined;
  if (typeOf(condition) === 'progressing') {
    // As on a Deployment, `Progressing` may stay True after the rollout, with a reason such as NewReplicaSetAvailable.
    const isRolling = meaningOf(condition.reason) === 'unfinished' || /Replica\w+(Updated|Created)$/.test(message);
    return isRolling || (!summary && meaningOf(condition.reason) !== 'done') ? progressing(message) : undefined;
  }
  if (summary) return undefined;
  if (meaningOf(condition.reason) === 'failed' && meaning !== 'unfinished' && !/^warn/.test(typeOf(condition)))
    return failed(message);
  if (meaning === 'suspended') return suspended(message);
  // The Operator SDK's Ansible operators say this until the playbook ends.
  return meaning === 'unfinished' || condition.message === 'Running reconciliation' ? progressing(message) : undefined;
}

function hasFailureReason({ severity, reason }: Unstructured): boolean {
  return severity === 'Error' || meaningOf(reason) === 'failed';
}

function whenNotProgressing(condition: Unstructured, summary: string | undefined): Health | undefined {
  if (hasFailureReason(condition)) return failed(describeCondition(condition));
  return condition.status === 'Unknown' && summary !== 'ready' ? unmet(condition) : undefined;
}

function whenNotTrue(condition: Unstructured, summary: string | undefined, isAnyTrue: boolean): Health | undefined {
  if (REQUIRED.includes(typeOf(condition))) return unmet(condition);
  if (typeOf(condition) === 'progressing') return whenNotProgressing(condition, summary);
  const meaning = meaningOfType(condition.type);
  if (summary === 'ready' || (meaning && meaning !== 'done') || isNotApplicable(condition.reason)) return undefined;
  const isNeeded = meaning
    ? !summary || /(ready|healthy)$/.test(typeOf(condition))
    : !isAnyTrue && isGoal(condition.type);
  return isNeeded || hasFailureReason(condition) ? unmet(condition) : undefined;
}

/** What the conditions in `status` hold against the object, if anything. */
export function byConditions(status: Unstructured, metadata: Unstructured): Health | undefined {
  const all = conditionsOf(status);
  const summary = summaryOf(all);
  const current = all.filter((condition) => !isStale(condition, metadata));
  const trueSummary = summary?.status === 'True' ? typeOf(summary) : undefined;
  const isAnyTrue = all.some((condition) => condition.status === 'True');
  const findings = current.map((condition) => {
    if (condition.status === 'True') return isSuperseded(condition, all) ? undefined : whenTrue(condition, trueSummary);
    return condition === summary ? undefined : whenNotTrue(condition, trueSummary, isAnyTrue);
  });
  // Beside `Degraded`, `Progressing` follows OpenShift's convention, and is True only during a change.
  const changing = all.some(({ type }) => type === 'Degraded')
    ? current.find(
        ({ type, status, reason }) => type === 'Progressing' && status === 'True' && meaningOf(reason) !== 'done',
      )
    : undefined;
  const isBehind = summary ? !current.includes(summary) : current.length === 0 && all.length > 0;
  // An unmet condition of an earlier generation has not been met since.
  const staleUnmet = all.find(
    (condition) => !current.includes(condition) && REQUIRED.includes(typeOf(condition)) && condition.status !== 'True',
  );
  return worstOf([
    isBehind ? NOT_OBSERVED : summary && !trueSummary ? unmet(summary) : undefined,
    ...findings,
    changing && trueSummary !== 'ready' ? unmet(changing) : undefined,
    staleUnmet && NOT_OBSERVED,
  ]);
}
