import { Optional } from '@marcbachmann/cel-js';
import { Duration, UnsignedInt } from '@marcbachmann/cel-js/evaluator';
import { isRecord } from '../base/json.ts';
import { CelError, spend, spendOnText } from './budget.ts';

const MAX_DEPTH = 100;
const INT64_LIMIT = 2 ** 63;

/** A JSON object as a CEL map. A field is converted when it is first read. */
class JsonMap extends Map<string, unknown> {
  readonly #json: Record<string, unknown>;
  #keys: string[] | undefined;

  constructor(json: Record<string, unknown>) {
    super();
    this.#json = json;
    // The library tells types apart by comparing constructors.
    this.constructor = Map;
  }

  #sortedKeys(): string[] {
    this.#keys ??= Object.keys(this.#json)
      .filter((key) => this.has(key))
      .sort();
    return this.#keys;
  }

  override get size(): number {
    return this.#sortedKeys().length;
  }

  override has(key: string): boolean {
    return typeof key === 'string' && Object.hasOwn(this.#json, key) && this.#json[key] !== undefined;
  }

  override get(key: string): unknown {
    if (!super.has(key) && this.has(key)) super.set(key, toCel(this.#json[key]));
    return super.get(key);
  }

  override keys(): MapIterator<string> {
    return this.#sortedKeys().values();
  }

  override *entries(): MapIterator<[string, unknown]> {
    for (const key of this.#sortedKeys()) yield [key, this.get(key)];
  }

  override [Symbol.iterator](): MapIterator<[string, unknown]> {
    return this.entries();
  }
}

/** JSON as Kubernetes shows it to CEL: whole numbers that fit 64 bits are ints. */
export function toCel(json: unknown): unknown {
  if (typeof json === 'number') return Number.isInteger(json) && Math.abs(json) < INT64_LIMIT ? BigInt(json) : json;
  if (typeof json === 'bigint') return BigInt.asIntN(64, json) === json ? json : Number(json);
  if (Array.isArray(json)) return json.map(toCel);
  return isRecord(json) ? new JsonMap(json) : json;
}

function scalarFromCel(value: unknown): unknown {
  if (value instanceof UnsignedInt) return scalarFromCel(value.value);
  if (value instanceof Date) return value.toISOString().replace('.000Z', 'Z');
  if (value instanceof Duration) {
    // The library formats fractions through Intl, which is slow.
    spend(500);
    return value.toString();
  }
  if (value instanceof Uint8Array) throw new CelError('JSON has no bytes; use toBase64() or string()');
  if (typeof value === 'bigint') return Number.isSafeInteger(Number(value)) ? Number(value) : value;
  if (typeof value === 'number' && !Number.isFinite(value)) throw new CelError('a number is not finite');
  if (typeof value === 'string') spendOnText(value.length);
  if (typeof value === 'object' && value !== null) throw new CelError('a value has no form in JSON');
  return value;
}

/** A CEL value as JSON. An empty optional is `undefined`, and is left out of a list or map. */
export function fromCel(value: unknown, depth = 0): unknown {
  spend(typeof value === 'object' ? 8 : 1);
  if (depth > MAX_DEPTH) throw new CelError(`a value is nested more than ${MAX_DEPTH} deep`);
  if (value instanceof Optional) return value.hasValue() ? fromCel(value.value(), depth) : undefined;
  if (Array.isArray(value)) return value.map((item) => fromCel(item, depth + 1)).filter((item) => item !== undefined);
  if (!(value instanceof Map)) return scalarFromCel(value);
  const entries = Array.from(value, ([key, item]) => [scalarToText(fromCel(key, depth + 1)), fromCel(item, depth + 1)]);
  return Object.fromEntries(entries.filter(([, item]) => item !== undefined));
}

/** Formats a JSON scalar for use inside a longer string. Throws CelError for null, a list or a map. */
export function scalarToText(json: unknown): string {
  if (json === undefined || json === null) throw new CelError('there is no value to write as text; use default()');
  if (typeof json === 'object') throw new CelError('a list or map is not text; use toJson() or join()');
  return String(json);
}

/**
 * Charges for visiting every part of `value`. Parts can be shared, so that may cost far more than building the value
 * did.
 */
export function spendOnWalk(value: unknown): void {
  spend(1);
  if (typeof value === 'string' || value instanceof Uint8Array) spendOnText(value.length);
  else if (Array.isArray(value) || value instanceof Map) for (const item of value) spendOnWalk(item);
}
