// Edits of one field, and the comparison of two objects. Nothing here uses kubeferry's code.
import * as fc from 'fast-check';
import type { Any } from '../support/cluster.ts';
import { choicesFor } from './subjects.ts';

export type Pick = <T>(items: readonly T[]) => T;

export async function seededPick(seed: number): Promise<Pick> {
  const numbers = await fc.sample(fc.noBias(fc.nat()), { seed, numRuns: 20_011 });
  let next = 0;
  return (items) => items[numbers[next++ % numbers.length]! % items.length]!;
}

const tokensOf = (pointer: string) =>
  pointer
    .split('/')
    .slice(1)
    .map((token) => token.replaceAll('~1', '/'));
const isContainer = (value: unknown) => typeof value === 'object' && value !== null;

export const read = (object: Any, pointer: string): Any =>
  tokensOf(pointer).reduce((value, token) => value?.[token], object);

export function pointersIn(value: Any, above = ''): string[] {
  return Object.entries(isContainer(value) ? value : {}).flatMap(([key, child]) => {
    const pointer = `${above}/${key.replaceAll('/', '~1')}`;
    return [pointer, ...pointersIn(child, pointer)];
  });
}

function written(value: Any, [token, ...rest]: string[], field: unknown): Any {
  if (token === undefined) return field;
  if (token === '-') return [...(value ?? []), field];
  const child = written(value?.[token], rest, field);
  const kept = child === undefined ? [] : [child];
  if (Array.isArray(value) || /^\d+$/.test(token)) return (value ?? []).toSpliced(Number(token), 1, ...kept);
  const { [token]: _, ...others } = value ?? {};
  return { ...others, ...Object.fromEntries(kept.map((one) => [token, one])) };
}

function changed(value: unknown): unknown {
  if (typeof value === 'number') return value + 1;
  return typeof value === 'boolean' ? !value : `${value}1`;
}

/** The object's identity and status, kubeferry's own keys, and what the server allocates. */
const NOT_EDITED =
  /^\/(apiVersion|kind|status)\b|^\/metadata(?!\/labels\/)|kubeferry\.dev|\/(nodePort|healthCheckNodePort|clusterIPs)\b/;

export interface Edit {
  readonly pointer: string;
  readonly object: Any;
  readonly text: string;
}

/** Adds, changes or removes one field. The result may be invalid. */
export function editOf(object: Any, pick: Pick): Edit {
  const choices = choicesFor(object);
  const present = pointersIn(object).filter((pointer) => !NOT_EDITED.test(pointer));
  const chosen = Object.keys(choices).filter((pointer) => read(object, pointer) !== undefined);
  const scalars = present.filter((pointer) => !isContainer(read(object, pointer)));
  const [how, among] = pick([
    ['set', []],
    ['set', []],
    ['set', []],
    ['remove', chosen],
    ['remove', chosen],
    ['remove', present],
    ['change', scalars],
  ] as [string, string[]][]);
  const pointer = pick(among.length > 0 ? among : Object.keys(choices));
  const existing = how === 'change' ? changed(read(object, pointer)) : undefined;
  const value = among.length > 0 ? existing : pick(choices[pointer]!);
  const text = `${pointer} ${JSON.stringify(value)?.slice(0, 80) ?? 'removed'}`;
  return { pointer, text, object: written(object, tokensOf(pointer), value) };
}

/** The pointers at which two values differ. An empty map or list at one side alone counts, as `emptyDir: {}` does. */
export function differences(a: Any, b: Any, above = ''): string[] {
  const isMap = /\/(metadata|labels|annotations|data)$/.test(above);
  const [left, right] = isMap ? [a ?? {}, b ?? {}] : [a, b];
  if (!isContainer(left) || !isContainer(right)) return left === right ? [] : [above];
  return Object.keys({ ...left, ...right }).flatMap((key) =>
    differences(left[key], right[key], `${above}/${key.replaceAll('/', '~1')}`),
  );
}
