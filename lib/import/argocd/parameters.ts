// Fills an ApplicationSet's parameters into its template, in either of its two syntaxes.
import { isRecord, type JsonObject } from '../../base/json.ts';
import { asName, NotConvertible } from '../app.ts';
import { literal, Markers, mapStrings, member } from '../expressions.ts';

/** What a generator gives for one Application, or for all the clusters of a selector. */
export interface Parameters {
  /** By their names with dots. A value may hold markers. */
  readonly values: ReadonlyMap<string, string>;
  /** `metadata.labels.*` and `metadata.annotations.*` are read from each cluster when the Bundle is rendered. */
  readonly readsCluster?: boolean;
}

const WORD = /"(?:[^"\\]|\\.)*"|[^\s"]+/g;

export function flattened(value: unknown, prefix = ''): [string, string][] {
  if (!isRecord(value) && !Array.isArray(value)) return [[prefix, String(value ?? '')]];
  return Object.entries(value as JsonObject).flatMap(([key, item]) =>
    flattened(item, prefix ? `${prefix}.${key}` : key),
  );
}

export class Filler {
  readonly markers = new Markers();
  /** The labels and annotations that templates read from clusters, as `label KEY` or `annotation KEY`. */
  readonly read = new Set<string>();
  readonly #isGo: boolean;
  readonly #annotations: Readonly<Record<string, string>>;

  /** `annotations` are the same on every cluster. */
  constructor(isGo: boolean, annotations: Readonly<Record<string, string>>) {
    this.#isGo = isGo;
    this.#annotations = annotations;
  }

  #lookUp(name: string, { values, readsCluster }: Parameters): string | undefined {
    const [, map, key = ''] = /^metadata\.(label|annotation)s\.(.+)$/.exec(name) ?? [];
    if (values.has(name) || !map) return values.get(name);
    if (map === 'annotation' && Object.hasOwn(this.#annotations, key)) return this.#annotations[key];
    if (!readsCluster) return undefined;
    this.read.add(`${map} ${key}`);
    return this.markers.for(member(`cluster.${map}s`, key));
  }

  #call(name: string, [first, second, third]: readonly (string | undefined)[]): string | undefined {
    const over = (text: string, known: string, expression: (inner: string) => string): string =>
      Markers.areIn(text) ? this.markers.for(expression(this.markers.expressionOf(text))) : known;
    const text = first ?? '';
    if (name === 'default')
      return over(second ?? '', second || text, (inner) => `default(${inner}, ${this.markers.expressionOf(text)})`);
    if (name === 'quote') return JSON.stringify(text);
    if (name === 'squote') return `'${text}'`;
    if (name === 'toString') return text;
    if (name === 'lower') return over(text, text.toLowerCase(), (inner) => `(${inner}).lowerAscii()`);
    if (name === 'upper') return over(text, text.toUpperCase(), (inner) => `(${inner}).upperAscii()`);
    if (name === 'normalize' && !Markers.areIn(text)) return asName(text);
    if (name === 'replace' && third !== undefined && second !== undefined)
      return over(
        third,
        third.replaceAll(text, () => second),
        (inner) => `(${inner}).replace(${literal(text)}, ${literal(second)})`,
      );
    throw new NotConvertible(
      'spec.template',
      'it uses more of Go templates than fields, index, default, quote, lower, upper and replace: import from the cluster, which has its Applications',
    );
  }

  #pipeline(action: string, parameters: Parameters): string | undefined {
    const operand = (word: string): string | undefined => {
      if (word.startsWith('"')) return word.slice(1, -1).replace(/\\(.)/g, '$1');
      if (/^\d+$/.test(word)) return word;
      return word.startsWith('.') ? this.#lookUp(word.slice(1), parameters) : this.#call('', []);
    };
    let piped: (string | undefined)[] = [];
    for (const command of action.match(/(?:"(?:[^"\\]|\\.)*"|[^|"])+/g) ?? []) {
      const [head = '', ...words] = command.match(WORD) ?? [];
      if (head === 'index')
        piped = [this.#lookUp([words[0], ...words.slice(1).map(operand)].join('.').replace(/^\.+/, ''), parameters)];
      else piped = [/^[."\d]/.test(head) ? operand(head) : this.#call(head, [...words.map(operand), ...piped])];
    }
    return piped[0];
  }

  /** Fills in only what `parameters` have, and leaves the rest for the generator that the text belongs to. */
  fillKnown<T>(value: T, parameters: Parameters): T {
    const known = (whole: string, name: string): string => this.#lookUp(name, parameters) ?? whole;
    return mapStrings(value, (text) => text.replace(/\{\{\s*\.?([\w./-]+)\s*\}\}/g, known));
  }

  /** A parameter that does not exist stays as it is written, or is `<no value>`, as in Argo CD. */
  fill<T>(value: T, parameters: Parameters): T {
    const go = (_: string, action: string): string => this.#pipeline(action, parameters) ?? '<no value>';
    const plain = (whole: string, name: string): string =>
      this.#lookUp(name.trim().replace(/\[(\d+)\]/, '.segments.$1'), parameters) ?? whole;
    return mapStrings(value, (text) =>
      this.#isGo
        ? text.replace(/(?:\s*\{\{-\s|\{\{)(.*?)(?:\s-\}\}\s*|\}\})/gs, go)
        : text.replace(/\{\{(.*?)\}\}/g, plain),
    );
  }
}
