import type { Condition, HasMetadata } from '../kube/objects.ts';

export type ConditionState = Pick<Condition, 'status' | 'reason' | 'message'>;
export type ConditionType = 'Applied' | 'Available' | 'Ready' | 'Stalled' | 'Reachable';

interface WithConditions extends HasMetadata {
  readonly status?: { readonly conditions?: readonly Condition[] };
}

const LONGEST_MESSAGE = 1500;

export function truncateMessage(message: string, length = LONGEST_MESSAGE): string {
  return message.length > length ? `${message.slice(0, length - 1).toWellFormed()}…` : message;
}

/** The condition as last written, which may be about an earlier generation. */
export function lastCondition(object: WithConditions | undefined, type: ConditionType): Condition | undefined {
  return object?.status?.conditions?.find((condition) => condition.type === type);
}

/** The condition, if it was judged at the object's present generation. */
export function currentCondition(object: WithConditions | undefined, type: ConditionType): Condition | undefined {
  const condition = lastCondition(object, type);
  return condition?.observedGeneration === object?.metadata.generation ? condition : undefined;
}

export function isConditionTrue(object: WithConditions | undefined, type: ConditionType): boolean {
  return currentCondition(object, type)?.status === 'True';
}

export function conditionsFor(
  object: WithConditions,
  verdicts: Partial<Record<ConditionType, ConditionState>>,
  now: number,
): Condition[] {
  return Object.entries(verdicts).map(([type, { status, reason, message }]) => {
    const before = lastCondition(object, type as ConditionType);
    const lastTransitionTime = before?.status === status ? before.lastTransitionTime : timestamp(now);
    const observedGeneration = object.metadata.generation;
    return { type, status, reason, message: truncateMessage(message), observedGeneration, lastTransitionTime };
  });
}

function timestamp(time: number): string {
  return new Date(time).toISOString().replace(/\.\d+Z$/, 'Z');
}
