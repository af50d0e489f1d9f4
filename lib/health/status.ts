import { isRecord } from '../base/json.ts';

export type Health =
  | { readonly state: 'Healthy' }
  | {
      readonly state: 'Progressing' | 'Suspended' | 'Failed';
      readonly message: string;
      /** A health check could not be evaluated. */
      readonly isUndecided?: true;
    };

export type Fields = Readonly<Record<string, unknown>>;

/** The parts of an object that rules read. Each is present, whatever the object held. */
export interface Subject {
  readonly metadata: Fields;
  readonly spec: Fields;
  readonly status: Fields;
}

export type HealthRule = (subject: Subject) => Health;

export const HEALTHY: Health = { state: 'Healthy' };
export const UNSEEN: Health = { state: 'Progressing', message: 'its controller has not seen this generation yet' };

export function progressing(message: string): Health {
  return { state: 'Progressing', message };
}

export function failed(message: string): Health {
  return { state: 'Failed', message };
}

export function suspended(message: string): Health {
  return { state: 'Suspended', message };
}

export function fieldsOf(value: unknown): Fields {
  return isRecord(value) ? value : {};
}

export function itemsOf(value: unknown): Fields[] {
  return Array.isArray(value) ? value.filter(isRecord) : [];
}

export function countOf(value: unknown, absent = 0): number {
  return typeof value === 'number' ? value : absent;
}

export function conditionOf(status: Fields, type: string): Fields | undefined {
  return itemsOf(status.conditions).find((condition) => condition.type === type);
}

/** Adds a reason if it is one word. Free text holds times and values, which would churn status or leak. */
export function withReason(message: string, reason: unknown): string {
  return typeof reason === 'string' && /^[A-Za-z][\w.-]{0,79}$/.test(reason) ? `${message}: ${reason}` : message;
}

export function describe(condition: Fields): string {
  const { type, status, reason } = condition;
  return withReason(`${type} is ${status === 'True' || status === 'False' ? status : 'Unknown'}`, reason);
}

/** Whether a status, or a condition, says that it is about an earlier generation. Some write the number as a string. */
export function isStale({ observedGeneration: seen }: Fields, { generation }: Fields): boolean {
  const number = typeof seen === 'string' && /^\d+$/.test(seen) ? Number(seen) : seen;
  return typeof number === 'number' && number < countOf(generation);
}

/** Healthy once the condition is True. */
export function awaiting(status: Fields, type: string): Health {
  const condition = conditionOf(status, type);
  if (condition?.status === 'True') return HEALTHY;
  return progressing(condition ? describe(condition) : `no ${type} condition yet`);
}
