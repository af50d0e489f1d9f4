import { hash } from 'node:crypto';
import { stringify } from 'safe-stable-stringify';

export type JsonObject = Record<string, unknown>;

const LONG_INTEGER = /[:,[]\s*-?\d{16}/;

function keepLongIntegers(_key: string, value: unknown, context?: { source?: string }): unknown {
  const isRounded = typeof value === 'number' && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source ?? '');
  return isRounded ? BigInt(context?.source ?? '') : value;
}

/**
 * Parses JSON, returning integers past 2^53 as bigint. A reviver is slow, so it is used only if the text may hold one.
 */
export function parseJson<T = unknown>(text: string): T {
  return LONG_INTEGER.test(text) ? JSON.parse(text, keepLongIntegers) : JSON.parse(text);
}

/** JSON with sorted keys, in which a bigint is a plain number. */
export function toJson(value: unknown): string {
  return stringify(value) ?? 'null';
}

/** The first 128 bits of SHA-256, in hex. Stored formats contain these digests, so the algorithm must not change. */
export function digest(data: string | Uint8Array): string {
  return hash('sha256', data, 'hex').slice(0, 32);
}

/** The digest of a JSON value, whatever the order of its keys. */
export function digestOf(value: unknown): string {
  return digest(toJson(value));
}

export function isRecord(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** The text of every string, number and boolean in a JSON value. */
export function scalarsOf(value: unknown): string[] {
  if (value === undefined || value === null) return [];
  return typeof value === 'object' ? Object.values(value).flatMap(scalarsOf) : [String(value)];
}
