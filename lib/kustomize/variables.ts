import { globMatcher } from '../base/glob.ts';
import { ParseError } from '../yaml/budget.ts';

const MAX_NESTING = 20;
const NAME = /[\p{L}\p{Nd}_]+/uy;
const OPERATOR = /:[-=?+]|:|=|,,?|\^\^?|\/[/#%]?|##?|%%?/y;
/** The operators that give a default, and so take a variable that is not set. */
const HAS_DEFAULT = /^(:[-=?+]|=)$/;
const INTEGER = /^[-+]?\d+$/;

function reversed(text: string): string {
  return [...text].reverse().join('');
}

/** `which` is 0 for the shortest match and -1 for the longest. */
function trimPrefix(value: string, pattern: string, which: number): string {
  return value.slice(globMatcher(pattern)(value).at(which) ?? 0);
}

/** Offsets count bytes, as in Go. */
function substring(value: string, offset: string, length?: string): string {
  if (!INTEGER.test(offset) || !INTEGER.test(length ?? '0')) return value;
  const rest = Buffer.from(value).subarray(Number(offset));
  return rest.subarray(0, length === undefined ? undefined : Number(length)).toString();
}

type Operation = (value: string, first: string, second?: string) => string;

/** Every other operator gives its argument for an empty value. Flux treats `:?` and `:+` in that way too. */
const OPERATIONS: Readonly<Record<string, Operation>> = {
  ',': (value) => value.replace(/^./u, (first) => first.toLowerCase()),
  ',,': (value) => value.toLowerCase(),
  '^': (value) => value.replace(/^./u, (first) => first.toUpperCase()),
  '^^': (value) => value.toUpperCase(),
  '#': (value, pattern) => trimPrefix(value, pattern, 0),
  '##': (value, pattern) => trimPrefix(value, pattern, -1),
  '%': (value, pattern) => reversed(trimPrefix(reversed(value), reversed(pattern), 0)),
  '%%': (value, pattern) => reversed(trimPrefix(reversed(value), reversed(pattern), -1)),
  ':': substring,
  '/': (value, old, next = '') => value.replace(old, () => next),
  '//': (value, old, next = '') => value.replaceAll(old, () => next),
  '/#': (value, old, next) => (next !== undefined && value.startsWith(old) ? next + value.slice(old.length) : value),
  '/%': (value, old, next) =>
    next !== undefined && value.endsWith(old) ? value.slice(0, value.length - old.length) + next : value,
};

/** The most characters that an operation may handle, which keeps a small manifest from costing minutes or gigabytes. */
function costOf(operator: string, value: string, [first = '', second = '']: readonly string[]): number {
  if (operator === '//') return (value.length + 1) * (second.length + 1);
  return value.length * (/^[#%]/.test(operator) ? 8 * first.length + 1 : 1) + first.length;
}

export interface Variables {
  readonly values: ReadonlyMap<string, string>;
  /** Shared by all the manifests of a render. */
  charactersLeft: number;
}

function notSet(name: string): ParseError {
  return new ParseError(
    `the variable ${name} is not set; add it to substitute, write \${${name}:=} to leave it empty or $\${${name}} to keep ` +
      'the text, or annotate the object with kubeferry.dev/substitute: disabled',
  );
}

class Expansion {
  readonly #text: string;
  readonly #variables: Variables;
  #at = 0;

  constructor(text: string, variables: Variables) {
    this.#text = text;
    this.#variables = variables;
  }

  all(): string {
    let result = '';
    while (this.#at < this.#text.length) {
      if (this.#take(/\$\$/y)) result += '$';
      else if (this.#take(/\$\{/y)) result += this.#expression(0);
      else result += this.#take(/.[^$]*/sy);
    }
    return result;
  }

  #take(pattern: RegExp): string | undefined {
    pattern.lastIndex = this.#at;
    const [taken] = pattern.exec(this.#text) ?? [];
    this.#at += taken?.length ?? 0;
    return taken;
  }

  #require(pattern: RegExp): string {
    const taken = this.#take(pattern);
    if (taken !== undefined) return taken;
    throw new ParseError('a ${...} is malformed; write $${ for a plain ${');
  }

  #argument(text: RegExp, depth: number): string {
    return this.#take(/\$\{/y) ? this.#expression(depth + 1) : this.#require(text);
  }

  #replacementArgument(text: RegExp, depth: number): string {
    if (this.#take(/\$\{/y)) return this.#expression(depth + 1);
    return this.#require(text).replace(/\\([/\\])|\$(\$)/g, '$1$2');
  }

  #arguments(operator: string, depth: number): string[] {
    const untilEnd = /(?:[^}$]|\$(?!\{))+/y;
    const isAtEnd = (): boolean => this.#text[this.#at] === '}';
    if (/^[,^]/.test(operator)) return [];
    if (/^[#%]/.test(operator)) return [this.#argument(untilEnd, depth)];
    if (operator === ':') {
      const offset = this.#argument(/(?:[^:}$]|\$(?!\{))+/y, depth);
      return this.#take(/:+/y) ? [offset, this.#argument(untilEnd, depth)] : [offset];
    }
    if (operator.startsWith('/')) {
      const old = this.#replacementArgument(/(?:\\[/\\]|\$\$|[^/$]|\$(?!\{))+/y, depth);
      this.#require(/\/+/y);
      return isAtEnd() ? [old] : [old, this.#replacementArgument(/(?:\$\$|[^}$]|\$(?!\{))+/y, depth)];
    }
    let fallback = '';
    while (!isAtEnd()) fallback += this.#argument(untilEnd, depth);
    return [fallback];
  }

  /** From after `${` to after `}`. */
  #expression(depth: number): string {
    if (depth > MAX_NESTING) throw new ParseError(`variables are nested more than ${MAX_NESTING} deep`);
    const wantsLength = this.#take(/#/y);
    const name = this.#require(NAME);
    const operator = (wantsLength ? undefined : this.#take(OPERATOR)) ?? '';
    const args = operator ? this.#arguments(operator, depth) : [];
    this.#require(/\}/y);
    if (!this.#variables.values.has(name) && !HAS_DEFAULT.test(operator)) throw notSet(name);
    const value = this.#variables.values.get(name) ?? '';
    this.#variables.charactersLeft -= costOf(operator, value, args);
    if (this.#variables.charactersLeft < 0) throw new ParseError('the variables expand past the limit for a Bundle');
    if (wantsLength) return String(Buffer.byteLength(value));
    const [first = '', second] = args;
    return OPERATIONS[operator]?.(value, first, second) ?? (value || first);
  }
}

/** The names of the variables that a text uses. */
export function variablesIn(text: string): string[] {
  return Array.from(text.matchAll(new RegExp(`(?<=\\$\\{#?)${NAME.source}`, 'gu')), ([name]) => name);
}

/**
 * Fills in `${NAME}` and its shell-like forms as Flux does, and turns `$$` into `$`. Throws ParseError, also for a name
 * that is not set and has no default.
 */
export function expandVariables(text: string, variables: Variables): string {
  return new Expansion(text, variables).all();
}
