// The syntax of Helm's `--set`: `a.b=1,list[0].name=x,names={a,b}`, in which a backslash escapes the next character.
import { isRecord, type JsonObject } from '../base/json.ts';
import { SourceError } from '../manifests/manifest.ts';

/** Helm's own limits. */
const MAX_INDEX = 65_536;
const MAX_DEPTH = 30;

type Step = string | number;

/** As in Helm, only true, false, null and whole numbers with no leading zero are not text. */
function typed(text: string): unknown {
  if (/^(true|false|null)$/i.test(text)) return JSON.parse(text.toLowerCase());
  if (!/^(0|[1-9]\d*|[-+]\d+)$/.test(text)) return text;
  const number = BigInt(text);
  if (BigInt.asIntN(64, number) !== number) return text;
  return Number.isSafeInteger(Number(number)) ? Number(number) : number;
}

function withValue(parent: unknown, [step, ...rest]: readonly Step[], value: unknown): unknown {
  if (step === undefined) return value;
  if (typeof step === 'string') {
    const map = isRecord(parent) ? parent : {};
    return { ...map, [step]: withValue(Object.hasOwn(map, step) ? map[step] : undefined, rest, value) };
  }
  const list = Array.isArray(parent) ? parent : [];
  const padded = Array.from({ length: Math.max(list.length, step + 1) }, (_, index) => list[index] ?? null);
  return padded.with(step, withValue(list[step], rest, value));
}

class SetParser {
  readonly #text: string;
  readonly #convert: (text: string) => unknown;
  #offset = 0;

  constructor(text: string, asString: boolean) {
    this.#text = text;
    this.#convert = asString ? String : typed;
  }

  get isDone(): boolean {
    return this.#offset >= this.#text.length;
  }

  /** The text up to one of `stops`, and that character, which is empty at the end. A template is taken whole. */
  #until(stops: string): [text: string, stop: string] {
    let text = '';
    while (!this.isDone) {
      const template = /^\{\{ferry\s.*?\}\}/s.exec(this.#text.slice(this.#offset))?.[0];
      const next = template ?? this.#text.charAt(this.#offset);
      this.#offset += next.length;
      if (stops.includes(next)) return [text, next];
      text += next === '\\' ? this.#text.charAt(this.#offset++) : next;
    }
    return [text, ''];
  }

  #index(): number {
    const [digits, stop] = this.#until(']');
    if (stop === '' || !/^\d+$/.test(digits) || Number(digits) > MAX_INDEX)
      throw new SourceError(`an index must be a whole number up to ${MAX_INDEX}`);
    return Number(digits);
  }

  /** No error quotes the text, since a stray comma may have split a password. */
  path(depth = 0): Step[] {
    if (depth > MAX_DEPTH) throw new SourceError(`a key is nested more than ${MAX_DEPTH} deep`);
    let [name, stop] = this.#until('=[,.');
    const steps: Step[] = [name];
    for (; stop === '[' && steps.length <= MAX_DEPTH; stop = this.#text.charAt(this.#offset++))
      steps.push(this.#index());
    if (name === '') throw new SourceError('a key is empty');
    if (stop === '.') return [...steps, ...this.path(depth + 1)];
    if (stop !== '=') throw new SourceError('a key has no value; write a comma in a value as \\,');
    return steps;
  }

  value(): unknown {
    if (!/^\{(?!\{ferry\s)/.test(this.#text.slice(this.#offset))) return this.#convert(this.#until(',')[0]);
    this.#offset++;
    const items: unknown[] = [];
    for (let stop = ','; stop !== '}';) {
      const [item, next] = this.#until(',}');
      if (next === '') throw new SourceError('a list must end with }');
      items.push(this.#convert(item));
      stop = next;
    }
    if (this.#text[this.#offset] === ',') this.#offset++;
    return items;
  }
}

/** `values` with the assignments of one `--set`, or with `asString`, of one `--set-string`. Throws SourceError. */
export function setValues(values: JsonObject, text: string, asString = false): JsonObject {
  const parser = new SetParser(text, asString);
  let result = values;
  while (!parser.isDone) result = withValue(result, parser.path(), parser.value()) as JsonObject;
  return result;
}
