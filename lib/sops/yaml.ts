import { isUtf8 } from 'node:buffer';
import { EVENT_ID, getScalarValue, SCALAR_STYLE, type ScalarEvent } from 'js-yaml';
import { escaped, UNSAFE } from '../base/control-characters.ts';
import { newParseBudget } from '../yaml/budget.ts';
import { resolvePlain } from '../yaml/scalars.ts';
import { parseSyntax } from '../yaml/syntax.ts';
import { entriesOf, type Leaf, leaf, leafOf, mapping, type Node, textOf, undecryptable } from './document.ts';

const INDENT = '    ';
/** Text that no version of YAML reads as anything but a string, once `resolvePlain` has ruled out the keywords. */
const PLAIN = /^[A-Za-z/][\w./+=@-]*$/;
const FLOAT_WORDS: Record<string, string> = { NaN: '.nan', '+Inf': '.inf', '-Inf': '-.inf' };

/** SOPS resolves a scalar as kubectl does, except that `yes`, `no`, `on` and `off` are strings. */
function readScalar(source: string, event: ScalarEvent): Leaf {
  const text = getScalarValue(source, event);
  const tag = event.tagStart < 0 ? '' : source.slice(event.tagStart, event.tagEnd);
  if (tag === '!!binary') return { type: 'str', bytes: Buffer.from(text, 'base64') };
  const value = event.style === SCALAR_STYLE.PLAIN && tag !== '!!str' ? resolvePlain(text) : text;
  return typeof value === 'boolean' && !/^(true|false)$/i.test(text) ? leaf('str', text) : leafOf(value, text);
}

/** The documents of a file, without the empty ones. */
export function readYaml(original: string): Node[] {
  const { events, text } = parseSyntax(original, newParseBudget());
  let next = 0;
  const readUntilEnd = (): Node[] => {
    const nodes: Node[] = [];
    while (next < events.length && events[next]?.type !== EVENT_ID.POP) nodes.push(readNode());
    next++;
    return nodes;
  };
  const readNode = (): Node => {
    const event = events[next++];
    if (event?.type === EVENT_ID.SCALAR) return readScalar(text, event);
    if (event?.type === EVENT_ID.ALIAS) throw undecryptable('it has a YAML alias, which sops never writes');
    const items = readUntilEnd();
    if (event?.type === EVENT_ID.SEQUENCE) return { type: 'list', items };
    if (event?.type !== EVENT_ID.MAPPING) return items[0] ?? leaf('null', '');
    return mapping(items.flatMap((value, at) => (at % 2 === 1 ? [[textOf(items[at - 1]), value] as const] : [])));
  };
  return readUntilEnd().filter(({ type }) => type !== 'null');
}

function stringText(text: string): string {
  if (PLAIN.test(text) && resolvePlain(text) === text) return text;
  return JSON.stringify(text)
    .replace(UNSAFE, escaped)
    .replace(/[\uFEFF\uFFFE\uFFFF]/g, escaped);
}

/** A value that is not a string, as YAML and JSON both spell it. */
export function literalText({ type, bytes }: Leaf): string {
  if (type === 'null') return 'null';
  const text = bytes.toString();
  if (type !== 'float') return text.toLowerCase();
  // Without an exponent, a large float would be read back as an integer.
  return FLOAT_WORDS[text] ?? (Math.abs(Number(text)) > Number.MAX_SAFE_INTEGER ? Number(text).toExponential() : text);
}

/** Undefined for a mapping or list that needs lines of its own. */
function inlineText(node: Node): string | undefined {
  if (node.type === 'map') return node.entries.length === 0 ? '{}' : undefined;
  if (node.type === 'list') return node.items.length === 0 ? '[]' : undefined;
  if (node.type !== 'str') return literalText(node);
  return isUtf8(node.bytes) ? stringText(node.bytes.toString()) : `!!binary ${node.bytes.toString('base64')}`;
}

/** The first line has no indent, since it may follow a list's dash. */
function blockText(node: Node, indent: string): string {
  if (node.type === 'list') {
    return node.items.map((item) => `- ${inlineText(item) ?? blockText(item, `${indent}  `)}`).join(`\n${indent}`);
  }
  const lines = entriesOf(node).map(([key, value]) => {
    const inline = inlineText(value);
    const inner = indent + INDENT;
    // SOPS expands an alias and keeps the merge key, which must stay unquoted to merge.
    return `${key === '<<' ? key : stringText(key)}:${inline ? ` ${inline}` : `\n${inner}${blockText(value, inner)}`}`;
  });
  return lines.join(`\n${indent}`);
}

/** Unlike `toYaml`, this keeps the order of keys, which matters in some of the files that a Secret is made from. */
export function writeYaml(documents: readonly Node[]): string {
  const filled = documents.filter((document) => entriesOf(document).length > 0);
  return filled.map((document) => `${blockText(document, '')}\n`).join('---\n');
}
