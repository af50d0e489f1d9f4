import { FetchError } from '../http/errors.ts';

/** SOPS hashes a file's values in the order of the file, so a mapping is a list of pairs. */
export type Node = Leaf | List | Mapping;

export interface Leaf {
  readonly type: 'str' | 'int' | 'float' | 'bool' | 'null';
  /** The value as SOPS hashes it: a boolean is `True` or `False`, and a float has no exponent. */
  readonly bytes: Buffer;
}

export interface List {
  readonly type: 'list';
  readonly items: readonly Node[];
}

export interface Mapping {
  readonly type: 'map';
  readonly entries: readonly (readonly [string, Node])[];
}

export const leaf = (type: Leaf['type'], text: string): Leaf => ({ type, bytes: Buffer.from(text) });

export const mapping = (entries: Mapping['entries']): Mapping => ({ type: 'map', entries });

export function field(node: Node | undefined, key: string): Node | undefined {
  return node?.type === 'map' ? node.entries.find(([name]) => name === key)?.[1] : undefined;
}

export const entriesOf = (node: Node | undefined): Mapping['entries'] => (node?.type === 'map' ? node.entries : []);

export const itemsOf = (node: Node | undefined): readonly Node[] => (node?.type === 'list' ? node.items : []);

export const textOf = (node: Node | undefined): string => (node && 'bytes' in node ? node.bytes.toString() : '');

export const undecryptable = (cause: string): FetchError => new FetchError('Undecryptable', cause);

/** As Go's `FormatFloat(value, 'f', -1, 64)`: the shortest digits, and no exponent. */
function floatText(value: number): string {
  if (!Number.isFinite(value)) return Number.isNaN(value) ? 'NaN' : `${value < 0 ? '-' : '+'}Inf`;
  if (Object.is(value, -0)) return '-0';
  const [, sign, first, rest = '', exponent] = /^(-?)(\d)(?:\.(\d+))?e(.+)$/.exec(String(value)) ?? [];
  if (exponent === undefined) return String(value);
  const power = Number(exponent);
  return sign + (power < 0 ? `0.${'0'.repeat(-power - 1)}${first}${rest}` : first + rest.padEnd(power, '0'));
}

/** `source` is the value as the file spells it, which keeps every digit of an integer. */
export function leafOf(value: unknown, source: string): Leaf {
  if (value === null) return leaf('null', '');
  if (typeof value === 'string') return leaf('str', value);
  if (typeof value === 'boolean') return leaf('bool', value ? 'True' : 'False');
  if (typeof value === 'bigint') return leaf('int', String(value));
  return /^-?(0|[1-9]\d*)$/.test(source) ? leaf('int', source) : leaf('float', floatText(Number(value)));
}
