import { isRecord } from '../base/json.ts';

export type Health =
  | { readonly state: 'Healthy' }
  | {
      readonly state: 'Progressing' | 'Suspended' | 'Failed';
      readonly message: string;
      /** A health check could not be evaluated. */
      readonly isUndecided?: true;
    };

export type Unstructured = Readonly<Record<string, unknown>>;

/** The parts of an object that rules read. Each is present, whatever the object held. */
export interface ObjectParts {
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

export function findCondition(status: Unstructured, type: string): Unstructured | undefined {
  return asList(status.conditions).find((condition) => condition.type === type);
}

/**
 * Appends `reason` if it is one word. Free text may hold times or values, which would churn status or leak a secret.
 */
export function withReason(message: string, reason: unknown): string {
  return typeof reason === 'string' && /^[A-Za-z][\w.-]{0,79}$/.test(reason) ? `${message}: ${reason}` : message;
}

export function describeCondition(condition: Unstructured): string {
  const { type, status, reason } = condition;
  return withReason(`${type} is ${status === 'True' || status === 'False' ? status : 'Unknown'}`, reason);
}

/** Whether a status, or a condition, says that it is about an earlier generation. Some write the number as a string. */
export function isStale({ observedGeneration: observed }: Unstructured, { generation }: Unstructured): boolean {
  const number = typeof observed === 'string' && /^\d+$/.test(observed) ? Number(observed) : observed;
  return typeof number === 'number' && number < asCount(generation);
}

/** Healthy once the condition is True. */
export function requireCondition(status: Unstructured, type: string): Health {
  const condition = findCondition(status, type);
  if (condition?.status === 'True') return HEALTHY;
  return progressing(condition ? describeCondition(condition) : `no ${type} condition yet`);
}
