// The general rules for a custom resource: conditions, phases, flags, errors and replica counts.
import { isRecord } from '../base/json.ts';
import { byConditions, isSummaryTrue } from './conditions.ts';
import { byCounts } from './counts.ts';
import { ANY_PHASE, byField, type Field, fieldsOf, READY_FLAG, TERMINAL_ERROR } from './fields.ts';
import { byParts, byPartsHealth } from './parts.ts';
import {
  asList,
  conditionsOf,
  describeCondition,
  findCondition,
  HEALTHY,
  type Health,
  type ObjectParts,
  progressing,
  suspended,
  type Unstructured,
  worstOf,
} from './status.ts';
import { meaningOfPhase } from './vocabulary.ts';

const MAIN_PHASE = /^((current|overall|cluster|printable) )?(phase|state|status|health|health status)$/;
/** Kinds that run to an end, for which Running is unfinished. */
const RUNS_ONCE =
  /^(?!Cron|Scheduled|Scaled|\w*Session)\w*(Job|JobSet|Run|Experiment|Workflow|Backup|Restore|Snapshot|Build|Migration)$/;

/** For a kind that runs once: what says that it still runs, such as `phase`, `jobStatus` or `state.phase`. */
function byRunning(fields: readonly Field[]): Health | undefined {
  const nested = fields.flatMap(({ path, name, value }) =>
    isRecord(value) && (ANY_PHASE.test(name) || name.endsWith('job')) ? fieldsOf(value, path) : [],
  );
  const running = [...fields, ...nested].find(
    ({ name, value }) => ANY_PHASE.test(name) && typeof value === 'string' && /^(running|started)$/i.test(value),
  );
  return running && progressing(`${running.path} is ${running.value}`);
}

/** A controller that has made room for its verdict, and not given it yet. */
function byBlanks({ conditions }: Unstructured, phases: readonly Field[]): Health | undefined {
  const [first] = phases;
  if (first) return phases.every(({ value }) => value === '') ? progressing(`${first.path} is empty`) : undefined;
  return Array.isArray(conditions) && asList(conditions).length === 0 ? progressing('no conditions yet') : undefined;
}

function byStatus(parts: ObjectParts): Health | undefined {
  const { kind, metadata, status } = parts;
  const fields = fieldsOf(status, 'status');
  const phases = fields.filter(({ name, value }) => MAIN_PHASE.test(name) && typeof value === 'string');
  const isDone = phases.some(({ value }) => meaningOfPhase(value) === 'done') || status.ready === true;
  const conditions = byConditions(status, metadata);
  const overall = worstOf([
    isDone && conditions?.state === 'Suspended' ? undefined : conditions,
    ...phases.map(byField),
    ...fields.filter(({ name }) => TERMINAL_ERROR.test(name)).map(byField),
    RUNS_ONCE.test(kind) ? byRunning(fields) : undefined,
    byCounts(status, parts.spec),
    byPartsHealth(fields, isSummaryTrue(status)),
  ]);
  if (isSummaryTrue(status)) return overall;
  const lesser = fields
    .filter(({ name }) => !isDone || READY_FLAG.test(name) || (ANY_PHASE.test(name) && !name.endsWith('result')))
    .map(byField);
  const runs = RUNS_ONCE.test(kind) && !isDone ? findCondition(status, 'Running') : undefined;
  if (runs?.status === 'True' && runs.reason !== 'Successful') lesser.push(progressing(describeCondition(runs)));
  if (isDone || overall || conditionsOf(status).length > 0) return worstOf([overall, ...lesser]);
  return worstOf([...lesser, byParts(fields, metadata), byBlanks(status, phases)]);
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
