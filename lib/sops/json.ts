import { escaped } from '../base/control-characters.ts';
import { MAX_DEPTH, TOO_DEEP } from '../yaml/budget.ts';
import { leafOf, mapping, type Node, textOf, undecryptable } from './document.ts';
import { literalText } from './yaml.ts';

const STRING = /("[^"\\]*(?:\\.[^"\\]*)*"?)(\s*:)?/g;

function toNode(_key: string, value: unknown, context?: { source?: string }): Node {
  if (Array.isArray(value)) return { type: 'list', items: value };
  if (typeof value !== 'object' || value === null) return leafOf(value, context?.source ?? '');
  return mapping(Object.entries(value).map(([key, child]) => [key.slice(1), child]));
}

export function readJson(text: string): Node {
  // An object puts keys that are numbers first, so each key gets a prefix while it is parsed.
  const prefixed = text.replace(STRING, (all, _string, colon) => (colon ? `"_${all.slice(1)}` : all));
  try {
    return JSON.parse(prefixed, toNode);
  } catch {
    throw undecryptable('it is not valid JSON');
  }
}

/** Go's encoder also escapes what HTML treats specially. */
const quoted = (text: string): string => JSON.stringify(text).replace(/[<>&\u2028\u2029]/g, escaped);

/** Indented with tabs, as sops writes it. */
export function writeJson(node: Node, indent = ''): string {
  if (node.type === 'str') return quoted(node.bytes.toString());
  if (node.type === 'float' && textOf(node) !== '-0') return JSON.stringify(Number(textOf(node)));
  if (node.type !== 'map' && node.type !== 'list') return literalText(node);
  if (indent.length > MAX_DEPTH) throw undecryptable(TOO_DEEP);
  const inner = `${indent}\t`;
  const lines =
    node.type === 'list'
      ? node.items.map((item) => writeJson(item, inner))
      : node.entries.map(([key, value]) => `${quoted(key)}: ${writeJson(value, inner)}`);
  const body = lines.length === 0 ? '' : `\n${inner}${lines.join(`,\n${inner}`)}\n${indent}`;
  return node.type === 'list' ? `[${body}]` : `{${body}}`;
}
