import { hash } from 'node:crypto';
import { stringify } from 'safe-stable-stringify';

export type JsonObject = Record<string, unknown>;

const LONG_INTEGER = /[:,[]\s*-?\d{16}/;

function keepLongIntegers(_key: string, value: unknown, context?: { source?: string }): unknown {
  const isRounded = typeof value === 'number' && !Number.isSafeInteger(value) && /^-?\d+$/.test(context?.source ?? '');
  return isRounded ? BigInt(context?.source ?? '') : value;
}

/** Integers past 2^53 come back as bigint. A reviver is slow, so only text that may hold one pays for it. */
export function parseJson<T = unknown>(text: string): T {
  return LONG_INTEGER.test(text) ? JSON.parse(text, keepLongIntegers) : JSON.parse(text);
}

/** JSON with sorted keys, in which a bigint is a plain number. */
export function toJson(value: unknown): string {
  return stringify(value) ?? 'null';
}

/** 128 bits in hex. Stored formats hold these, so the algorithm is part of each format. */
export function digest(data: string | Uint8Array): string {
  return hash('sha256', data, 'hex').slice(0, 32);
}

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
