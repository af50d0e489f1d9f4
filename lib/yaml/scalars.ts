/** Scalars as kubectl's go-yaml resolves them, which is neither YAML 1.1 nor 1.2. */

export type Scalar = string | number | bigint | boolean | null;

function spellings(value: Scalar, words: string): [string, Scalar][] {
  return words.split(' ').map((word) => [word, value]);
}

const KEYWORDS = new Map<string, Scalar>([
  ...spellings(true, 'y Y yes Yes YES true True TRUE on On ON'),
  ...spellings(false, 'n N no No NO false False FALSE off Off OFF'),
  ...spellings(null, '~ null Null NULL'),
  ...spellings(Number.NaN, '.nan .NaN .NAN'),
  ...spellings(Number.POSITIVE_INFINITY, '.inf .Inf .INF +.inf +.Inf +.INF'),
  ...spellings(Number.NEGATIVE_INFINITY, '-.inf -.Inf -.INF'),
  ['', null],
]);
const MAX_KEYWORD_LENGTH = 5;
const SMALL_DECIMAL = /^[1-9]\d{0,14}$/;
const INTEGER = /^([-+]?)(0x0*[\da-f]{1,16}|0o0*[0-7]{1,22}|0b0*[01]{1,64}|0+[0-7]{0,22}|[1-9]\d{0,19})$/i;
const FLOAT = /^[-+]?(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?$/i;
const FRACTION = /^\.\d+(_\d+)*(e[-+]?\d+(_\d+)*)?$/i;

function integerOf(digits: string): bigint | undefined {
  const [, sign, magnitude] = INTEGER.exec(digits) ?? [];
  if (magnitude === undefined) return undefined;
  const value = BigInt(/^0\d/.test(magnitude) ? `0o${magnitude}` : magnitude);
  const signed = sign === '-' ? -value : value;
  const fits = signed === BigInt.asIntN(64, signed) || (sign === '' && signed === BigInt.asUintN(64, signed));
  return fits ? signed : undefined;
}

/** Kubernetes keeps an integer exact within 64 signed bits, and rounds it past them. */
export function narrowInteger(value: bigint): number | bigint {
  return Number.isSafeInteger(Number(value)) || value !== BigInt.asIntN(64, value) ? Number(value) : value;
}

function numberOf(text: string): Scalar {
  if (SMALL_DECIMAL.test(text)) return Number(text);
  if (text.startsWith('.') && !FRACTION.test(text)) return text;
  const digits = text.replaceAll('_', '');
  const integer = integerOf(digits);
  if (integer !== undefined) return narrowInteger(integer);
  return FLOAT.test(digits) && Number.isFinite(Number(digits)) ? Number(digits) : text;
}

export function resolvePlain(text: string): Scalar {
  const word = text.length <= MAX_KEYWORD_LENGTH ? KEYWORDS.get(text) : undefined;
  if (word !== undefined) return word;
  const first = text.charAt(0);
  return first >= '+' && first <= '9' ? numberOf(text) : text;
}

const TAGS = new Map<string, (value: Scalar) => boolean>([
  ['null', (value) => value === null],
  ['bool', (value) => typeof value === 'boolean'],
  ['int', (value) => typeof value === 'bigint' || Number.isInteger(value)],
  ['float', (value) => typeof value === 'bigint' || typeof value === 'number'],
]);

/** Undefined when the text does not fit the tag. Any tag but the standard few leaves it a string. */
export function resolveTagged(text: string, tag: string): Scalar | undefined {
  const name = /^(?:!!|!<tag:yaml\.org,2002:)(\w+)>?$/.exec(tag)?.[1] ?? '';
  if (name === 'binary') {
    const base64 = text.replace(/[\r\n]/g, '');
    const bytes = Buffer.from(base64, 'base64');
    return bytes.toString('base64') === base64 ? bytes.toString() : undefined;
  }
  const fits = TAGS.get(name);
  if (!fits) return text;
  const value = resolvePlain(text);
  return fits(value) ? value : undefined;
}

/** Go's shortest `%g` of a 32-bit float. */
function floatKey(value: number): string {
  const single = Math.fround(value);
  if (Number.isNaN(single)) return '.nan';
  if (!Number.isFinite(single)) return single > 0 ? '.inf' : '-.inf';
  let digits = 1;
  while (Math.fround(Number(single.toPrecision(digits))) !== single) digits++;
  const shortest = Number(single.toPrecision(digits));
  const isPlain = shortest === 0 || (Math.abs(shortest) >= 1e-4 && Math.abs(shortest) < 1e6);
  return isPlain ? String(shortest) : shortest.toExponential().replace(/(?<=e[-+])\d$/, '0$&');
}

/** The string that a number or boolean becomes as a key. `text` tells 1000000 from 1e6. */
export function keyText(value: number | bigint | boolean, text: string): string {
  return typeof value === 'number' && !INTEGER.test(text.replaceAll('_', '')) ? floatKey(value) : String(value);
}
