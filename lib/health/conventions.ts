// The general rules for a custom resource: conditions, phases, flags, errors and replica counts.
import { isRecord } from '../base/json.ts';
import { byConditions, isSummaryTrue } from './conditions.ts';
import {
  asCount,
  asList,
  conditionsOf,
  describeCondition,
  failed,
  fewerThan,
  findCondition,
  HEALTHY,
  type Health,
  isWord,
  type ObjectParts,
  progressing,
  suspended,
  type Unstructured,
  worstOf,
} from './status.ts';
import { meaningOfPhase, wordsOf } from './vocabulary.ts';

/** A field of a status. `path` is as a message shows it, and `name` is the key's words, such as `current phase`. */
interface Field {
  readonly path: string;
  readonly name: string;
  readonly value: unknown;
}

const MAIN_PHASE = /^((current|overall|cluster|printable) )?(phase|state|status|health|health status)$/;
const ANY_PHASE = /\b(phase|state|status|health|result)$/;
const READY_FLAG =
  /^(is )?(ready|ready to use|healthy|available|synced|valid|success|succeeded|reconciled|pass|passed)$/;
const ERROR = /\b(errors?|err|(err|error|failure) (message|msg|reason))$|^failures$/;
/** Fields that tell of the past or of a wish, and not of how the object is now. */
const NOT_CURRENT = /^(last(?! error)|previous|prev|prior|old|desired|target|requested|next)\b|\bhistory\b/;
/** Kinds that run to an end, for which Running is unfinished. */
const RUNS_ONCE = /^(?!Cron|Scheduled|Scaled|\w*Session)\w*(Job|Run|Workflow|Backup|Restore|Snapshot|Build|Migration)$/;

function fieldsOf(map: Unstructured, prefix: string): Field[] {
  return Object.entries(map)
    .map(([key, value]) => ({ path: `${prefix}.${isWord(key) ? key : '*'}`, name: wordsOf(key).join(' '), value }))
    .filter(({ name }) => !NOT_CURRENT.test(name));
}

function isFilled(value: unknown): boolean {
  if (typeof value === 'string') return !/^(|none|null|nil|false|0)$/i.test(value.trim());
  return value === true || (typeof value === 'object' && value !== null && Object.values(value).some(isFilled));
}

/** The verdict of one field that holds a phase. Only one word is quoted, since free text may hold times or values. */
export function byPhase(path: string, value: unknown): Health | undefined {
  const meaning = meaningOfPhase(value);
  const message = isWord(value) ? `${path} is ${value}` : `${path} says that it is ${meaning}`;
  if (meaning === 'failed') return failed(message);
  if (meaning === 'suspended') return suspended(message);
  return meaning === 'unfinished' ? progressing(message) : undefined;
}

function byField({ path, name, value }: Field): Health | undefined {
  if (READY_FLAG.test(name) && /^false$/i.test(typeof value === 'object' ? '' : String(value)))
    return progressing(`${path} is false`);
  if (ERROR.test(name) && isFilled(value)) return failed(`${path} reports an error`);
  return ANY_PHASE.test(name) ? byPhase(path, value) : undefined;
}

/** Compares `readyReplicas` with `replicas`, `availableNodes` with `nodes` and so on. An absent count says nothing. */
function byCounts(status: Unstructured, spec: Unstructured): Health | undefined {
  return worstOf(
    Object.entries(status).map(([key, count]) => {
      if (key === 'unavailableReplicas' && typeof count === 'number' && count > 0)
        return progressing(`${count} of its replicas are unavailable`);
      const [, what, noun] = /^(ready|available|updated)([A-Z][a-z]{1,20}s)$/.exec(key) ?? [];
      if (typeof count !== 'number' || !noun) return undefined;
      const things = noun.toLowerCase();
      const desired = [status[`desired${noun}`], spec[things], status[things]].find((each) => typeof each === 'number');
      // What is available of a pool, such as addresses or warm servers, falls as it is used.
      const isPool = what === 'available' && !/^(replicas|nodes|pods|instances|members)$/.test(things);
      return desired === undefined || isPool ? undefined : fewerThan(count, desired, `${things} are ${what}`);
    }),
  );
}

/** For kinds that count as a DaemonSet does. */
function byDaemonCounts({ numberReady, desiredNumberScheduled }: Unstructured): Health | undefined {
  return numberReady === undefined
    ? undefined
    : fewerThan(numberReady, asCount(desiredNumberScheduled), 'pods are ready');
}

/** With no verdict on the whole, the parts decide: `status.sync.state`, `status.ancestors[].conditions` and the like. */
function byParts(fields: readonly Field[], metadata: Unstructured, depth = 2): Health | undefined {
  return worstOf(
    fields.flatMap(({ path, name, value }) => {
      if (name === 'conditions' || name.endsWith('spec')) return [];
      if (name.endsWith('conditions')) return byConditions({ conditions: value }, metadata);
      // A list is often a log of past runs, so only its items' conditions count.
      if (!isRecord(value)) return asList(value).map((item) => byConditions(item, metadata));
      const inner = fieldsOf(value, path);
      const deeper = depth > 1 ? byParts(inner, metadata, depth - 1) : undefined;
      return [byConditions(value, metadata), byCounts(value, {}), ...inner.map(byField), deeper];
    }),
  );
}

function byStatus(parts: ObjectParts): Health | undefined {
  const { kind, metadata, status } = parts;
  const fields = fieldsOf(status, 'status');
  const phases = fields.filter(({ name, value }) => MAIN_PHASE.test(name) && typeof value === 'string');
  const running = RUNS_ONCE.test(kind)
    ? phases.find(({ value }) => /^(running|started)$/i.test(`${value}`))
    : undefined;
  const isDone = phases.some(({ value }) => meaningOfPhase(value) === 'done') || status.ready === true;
  const conditions = byConditions(status, metadata);
  const overall = worstOf([
    isDone && conditions?.state === 'Suspended' ? undefined : conditions,
    ...phases.map(byField),
    running && progressing(`${running.path} is ${running.value}`),
    byCounts(status, parts.spec),
    byDaemonCounts(status),
  ]);
  if (isSummaryTrue(status)) return overall;
  const lesser = fields.filter(({ name }) => !isDone || READY_FLAG.test(name)).map(byField);
  const runs = RUNS_ONCE.test(kind) && !isDone ? findCondition(status, 'Running') : undefined;
  if (runs?.status === 'True' && runs.reason !== 'Successful') lesser.push(progressing(describeCondition(runs)));
  if (isDone || overall || conditionsOf(status).length > 0) return worstOf([overall, ...lesser]);
  const awaitsConditions = Array.isArray(status.conditions) && phases.length === 0;
  return worstOf([
    ...lesser,
    byParts(fields, metadata),
    awaitsConditions ? progressing('no conditions yet') : undefined,
  ]);
}

/** Whether the spec asks for a pause, as with `suspend: true` or `lifecycle.desiredPhase: Paused`. */
function asksForPause(spec: Unstructured, depth = 4): boolean {
  return Object.entries(spec).some(([key, value]) => {
    if (isRecord(value)) return depth > 1 && asksForPause(value, depth - 1);
    if (value === true) return /^(suspend|pause|stop)(p?e?d)?$/.test(key);
    return /(state|phase|strategy)$/i.test(key) && meaningOfPhase(value) === 'suspended';
  });
}

/**
 * Healthy unless the status says, in one of the usual ways, that the object has failed or is unfinished. A pause that
 * the spec asks for is healthy if it holds nothing back, and otherwise Suspended.
 */
export function byConventions(parts: ObjectParts): Health {
  const health = byStatus(parts) ?? HEALTHY;
  if (health.state === 'Healthy' || health.state === 'Failed' || !asksForPause(parts.spec)) return health;
  return health.state === 'Suspended' && !RUNS_ONCE.test(parts.kind) ? HEALTHY : suspended(health.message);
}
