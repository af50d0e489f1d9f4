import { isRecord } from './json.ts';

function stepsOf(pointer: string): string[] {
  return pointer
    .split('/')
    .slice(1)
    .map((step) => step.replaceAll('~1', '/').replaceAll('~0', '~'));
}

function childOf(value: unknown, step: string): unknown {
  return typeof value === 'object' && value !== null && Object.hasOwn(value, step)
    ? Reflect.get(value, step)
    : undefined;
}

export function valueAt(object: unknown, pointer: string): unknown {
  return stepsOf(pointer).reduce(childOf, object);
}

function replaced(parent: unknown, [step, ...rest]: readonly string[], value: unknown): unknown {
  if (step === undefined) return value;
  const child = childOf(parent, step);
  if (Array.isArray(parent))
    return child === undefined ? parent : parent.with(Number(step), replaced(child, rest, value));
  if (!isRecord(parent) || (child === undefined && (rest.length > 0 || value === undefined))) return parent;
  return { ...parent, [step]: replaced(child, rest, value) };
}

/** A copy with `value` at the pointer, if its parent exists. Undefined takes the field out. */
export function withValueAt<T>(object: T, pointer: string, value: unknown): T {
  return replaced(object, stepsOf(pointer), value) as T;
}
