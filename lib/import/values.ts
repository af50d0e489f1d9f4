import { isRecord, type JsonObject } from '../base/json.ts';

const MAX_INDEX = 1000;

/** The steps of a path as `helm --set` reads it: `a.b[0].c`, with `\.` for a dot in a key. */
function stepsOf(path: string): (string | number)[] {
  return [...path.matchAll(/\[(\d+)\]|((?:\\.|[^.[\\])+)/g)].map(([, index, key = '']) =>
    index === undefined ? key.replace(/\\(.)/g, '$1') : Math.min(Number(index), MAX_INDEX),
  );
}

function withStep(parent: unknown, [step, ...rest]: readonly (string | number)[], value: unknown): unknown {
  if (step === undefined) return value;
  if (typeof step === 'string') {
    const map = isRecord(parent) ? parent : {};
    return { ...map, [step]: withStep(map[step], rest, value) };
  }
  const list: unknown[] = Array.isArray(parent) ? parent : [];
  const length = Math.max(list.length, step + 1);
  return Array.from({ length }, (_, index) =>
    index === step ? withStep(list[step], rest, value) : (list[index] ?? null),
  );
}

export function withSetValue(values: JsonObject, path: string, value: unknown): JsonObject {
  return withStep(values, stepsOf(path), value) as JsonObject;
}

/** The type that `helm --set` gives a value. */
export function typedAsSet(text: string): unknown {
  if (/^\{.*\}$/s.test(text)) return text.slice(1, -1).split(',').map(typedAsSet);
  if (/^(true|false|null)$/i.test(text) || /^(0|-?[1-9]\d{0,14})$/.test(text)) return JSON.parse(text.toLowerCase());
  return text;
}
