import { isRecord } from '../base/json.ts';
import type { LabelSelector } from '../kube/selector.ts';

export type Health =
  | { readonly state: 'Healthy' }
  | {
      readonly state: 'Progressing' | 'Suspended' | 'Failed';
      readonly message: string;
      /** A health check could not be evaluated. */
      readonly isUndecided?: true;
      /** For a workload: selects the pods that may tell why. */
      readonly selector?: LabelSelector;
    };

export type Unstructured = Readonly<Record<string, unknown>>;

/** The parts of an object that rules read. Each is present, whatever the object held. */
export interface ObjectParts {
  readonly kind: string;
  readonly metadata: Unstructured;
  readonly spec: Unstructured;
  readonly status: Unstructured;
}

export type HealthRule = (parts: ObjectParts) => Health;

export const HEALTHY: Health = { state: 'Healthy' };
export const NOT_OBSERVED: Health = {
  state: 'Progressing',
  message: 'its controller has not seen this generation yet',
};

export function progressing(message: string): Health {
  return { state: 'Progressing', message };
}

export function failed(message: string): Health {
  return { state: 'Failed', message };
}

export function suspended(message: string): Health {
  return { state: 'Suspended', message };
}

export function asMap(value: unknown): Unstructured {
  return isRecord(value) ? value : {};
}

export function asList(value: unknown): Unstructured[] {
  return Array.isArray(value) ? value.filter(isRecord) : [];
}

export function asCount(value: unknown, fallback = 0): number {
  return typeof value === 'number' ? value : fallback;
}

const SEVERITY = ['Failed', 'Progressing', 'Suspended'] as const;

/** The first of the worst verdicts, or undefined if none is against the object. */
export function worstOf(verdicts: readonly (Health | undefined)[]): Health | undefined {
  return SEVERITY.map((state) => verdicts.find((verdict) => verdict?.state === state)).find(Boolean);
}

export function fewerThan(count: unknown, desired: number, what: string): Health | undefined {
  return asCount(count) < desired ? progressing(`${asCount(count)} of ${desired} ${what}`) : undefined;
}

/** Milliseconds since the epoch, or 0 for anything but a timestamp. */
export function asTime(value: unknown): number {
  return (typeof value === 'string' && Date.parse(value)) || 0;
}

function timeOf({ lastTransitionTime, lastUpdateTime, timestamp }: Unstructured): number {
  return Math.max(...[lastTransitionTime, lastUpdateTime, timestamp].map(asTime));
}

function withUsualStatus(condition: Unstructured): Unstructured {
  // A condition with a type alone says that it holds.
  const status = condition.status ?? condition.state ?? true;
  const text = typeof status === 'string' || typeof status === 'boolean' ? String(status).toLowerCase() : '';
  return { ...condition, status: text === 'true' ? 'True' : text === 'false' ? 'False' : 'Unknown' };
}

/**
 * One condition of each type, with a status of True, False or Unknown. Some controllers append in place of updating,
 * so of several the latest counts, and of equally late ones the last. Others keep a map by type in place of a list.
 */
export function conditionsOf({ conditions }: Unstructured): Unstructured[] {
  const listed = isRecord(conditions)
    ? Object.entries(conditions).map(([type, condition]): Unstructured => ({ type, ...asMap(condition) }))
    : asList(conditions);
  const inOrder = listed.filter(({ type }) => typeof type === 'string').toSorted((a, b) => timeOf(a) - timeOf(b));
  const latest = new Map(inOrder.map((condition) => [condition.type, condition]));
  return inOrder.filter((condition) => latest.get(condition.type) === condition).map(withUsualStatus);
}

export function findCondition(status: Unstructured, type: string): Unstructured | undefined {
  return conditionsOf(status).find((condition) => condition.type === type);
}

/** Only one word of a status is ever quoted. Free text may hold times or values, which would churn status or leak a secret. */
export function isWord(text: unknown): text is string {
  return typeof text === 'string' && /^[A-Za-z][\w./-]{0,79}$/.test(text);
}

/** Appends `reason` if it is one word. */
export function withReason(message: string, reason: unknown): string {
  return isWord(reason) ? `${message}: ${reason}` : message;
}

export function describeCondition({ type, status, reason }: Unstructured): string {
  return withReason(`${isWord(type) ? type : 'a condition'} is ${status}`, reason);
}

const OBSERVED_GENERATION = /^(last|(last)?(observed|reconciled|processed|synced|evaluated))_?generation$/i;

/** Whether a status, or a condition, says that it is about an earlier generation. Some write the number as a string. */
export function isStale(status: Unstructured, { generation }: Unstructured): boolean {
  const observed =
    status.observedGeneration ?? Object.entries(status).find(([key]) => OBSERVED_GENERATION.test(key))?.[1];
  const number = typeof observed === 'string' && /^\d+$/.test(observed) ? Number(observed) : observed;
  return typeof number === 'number' && number < asCount(generation);
}

/** Healthy once the condition is True. */
export function requireCondition(status: Unstructured, type: string): Health {
  const condition = findCondition(status, type);
  if (condition?.status === 'True') return HEALTHY;
  return progressing(condition ? describeCondition(condition) : `no ${type} condition yet`);
}
