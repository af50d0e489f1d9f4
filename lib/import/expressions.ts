// Writes the `{{ferry }}` templates that stand for another tool's variables.
import type { BundleSpec } from '../api/types.ts';
import { isRecord, toJson } from '../base/json.ts';
import { TEMPLATE_OPEN } from '../manifests/template-text.ts';

const MARKER = /kubeferryvariable(\d+)x/g;

export function template(expression: string): string {
  return `${TEMPLATE_OPEN} ${expression} }}`;
}

export function literal(text: string): string {
  return /^[\x20-\x7e]*$/.test(text) && !/['\\]/.test(text) ? `'${text}'` : toJson(text);
}

/** `base.key`, or `base['key']` for a key that is no identifier. */
export function member(base: string, key: string): string {
  return /^[a-zA-Z_]\w*$/.test(key) && !/^(in|as|if|for|let|var|null|true|false|namespace|package|import)$/.test(key)
    ? `${base}.${key}`
    : `${base}[${literal(key)}]`;
}

/** A copy of a JSON value with each string replaced. `path` has the keys and indexes that lead to the string. */
export function mapStrings<T>(value: T, change: (text: string, path: string[]) => unknown, path: string[] = []): T {
  if (typeof value === 'string') return change(value, path) as T;
  if (Array.isArray(value)) return value.map((item, index) => mapStrings(item, change, [...path, `${index}`])) as T;
  if (!isRecord(value)) return value;
  const entries = Object.entries(value).map(([key, item]) => [key, mapStrings(item, change, [...path, key])]);
  return Object.fromEntries(entries);
}

/** Plain words that stand for expressions while text is parsed as YAML, in which `{{` would start a map. */
export class Markers {
  readonly #expressions: string[] = [];

  for(expression: string): string {
    if (!this.#expressions.includes(expression)) this.#expressions.push(expression);
    return `kubeferryvariable${this.#expressions.indexOf(expression)}x`;
  }

  static areIn(text: string): boolean {
    return text.search(MARKER) >= 0;
  }

  /** One expression that gives the text. */
  expressionOf(text: string): string {
    const parts = text.split(MARKER).flatMap((part, index) => {
      if (index % 2 === 0) return part === '' ? [] : literal(part);
      return this.#expressions[Number(part)] ?? [];
    });
    return parts.join(' + ') || "''";
  }

  toTemplates<T>(value: T): T {
    return mapStrings(value, (text) => text.replace(MARKER, (_, index) => template(this.#expressions[index] ?? '')));
  }
}

/** The fields of a spec in which templates are filled in. */
export const TAKES_TEMPLATES =
  /^(sources\.\d+\.((git|oci)\.path|substitute\..+|manifests\..+|helm\.(releaseName|valuesFiles\.\d+|values\..+|valuesFrom\.\d+\.(git|oci)\.path))|overrides\.\d+\.(patch|jsonPatch)\..+)$/s;

/** The first field that has a template, and in which none is filled in. */
export function misplacedTemplate(spec: BundleSpec): string | undefined {
  let found: string | undefined;
  mapStrings(spec, (text, path) => {
    if (text.includes(TEMPLATE_OPEN) && !TAKES_TEMPLATES.test(path.join('.'))) found ??= path.join('.');
  });
  return found;
}
