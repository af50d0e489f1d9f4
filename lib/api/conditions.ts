import type { Condition, HasMetadata } from '../kube/objects.ts';
import type { Reason } from './reasons.ts';

export type ConditionState<R extends string = Reason> = Pick<Condition<R>, 'status' | 'reason' | 'message'>;
export type ConditionType = 'Applied' | 'Available' | 'Ready' | 'Stalled' | 'Reachable';

interface WithConditions<R extends string = string> extends HasMetadata {
  readonly status?: { readonly conditions?: readonly Condition<R>[] };
}

const LONGEST_MESSAGE = 1500;

/** Keeps the text's type, since masked text is still masked when it is cut short. */
export function truncateMessage<Text extends string>(message: Text, length = LONGEST_MESSAGE): Text {
  return message.length > length ? (`${message.slice(0, length - 1).toWellFormed()}…` as Text) : message;
}

/** The condition as last written, which may be about an earlier generation. */
export function lastCondition<R extends string>(
  object: WithConditions<R> | undefined,
  type: ConditionType,
): Condition<R> | undefined {
  return object?.status?.conditions?.find((condition) => condition.type === type);
}

/** The condition, if it was judged at the object's present generation. */
export function currentCondition<R extends string>(
  object: WithConditions<R> | undefined,
  type: ConditionType,
): Condition<R> | undefined {
  const condition = lastCondition(object, type);
  return condition?.observedGeneration === object?.metadata.generation ? condition : undefined;
}

export function isConditionTrue(object: WithConditions | undefined, type: ConditionType): boolean {
  return currentCondition(object, type)?.status === 'True';
}

export function conditionsFor<R extends string>(
  object: WithConditions,
  states: Partial<Record<ConditionType, ConditionState<R>>>,
  now: number,
): Condition<R>[] {
  return Object.entries(states).map(([type, { status, reason, message }]) => {
    const before = lastCondition(object, type as ConditionType);
    const lastTransitionTime = before?.status === status ? before.lastTransitionTime : timestamp(now);
    const observedGeneration = object.metadata.generation;
    return { type, status, reason, message: truncateMessage(message), observedGeneration, lastTransitionTime };
  });
}

function timestamp(time: number): string {
  return new Date(time).toISOString().replace(/\.\d+Z$/, 'Z');
}
