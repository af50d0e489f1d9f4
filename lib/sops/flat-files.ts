import { RE2JS } from 're2js';
import { entriesOf, leaf, type Mapping, mapping, type Node, textOf, undecryptable } from './document.ts';

type Pair = readonly [string, string];

const DOTENV_METADATA = 'sops_';
const DEFAULT_SECTION = 'DEFAULT';
const MAX_METADATA_DEPTH = 8;
/** A section's name, a comment, or a key and a value, either of which may be in quotes. RE2 matches in linear time. */
const INI_LINE = RE2JS.compile(
  /[ \t]*(?:\[(.*)\].*|[#;].*|(?:"""(.*?)"""|`(.*?)`|([^=:\n]+))[ \t]*[=:][ \t]*(?:"""([\s\S]*?)"""|`([^`]*)`|(.*)))/
    .source,
);

const strings = (pairs: readonly Pair[]): Mapping => mapping(pairs.map(([key, value]) => [key, leaf('str', value)]));

/** Rebuilds SOPS's metadata from keys such as `age__list_0__map_enc`. */
function unflatten(pairs: readonly (readonly [string[], string])[]): Node {
  const [path = [], value = ''] = pairs[0] ?? [];
  if (path.length === 0) return leaf('str', value.replaceAll('\\n', '\n'));
  const children = [...Map.groupBy(pairs, ([[head = '']]) => head)].map(
    ([head, group]) => [head, unflatten(group.map(([[, ...rest], text]) => [rest, text]))] as const,
  );
  if (!path[0]?.startsWith('list_')) return mapping(children.map(([head, node]) => [head.replace(/^map_/, ''), node]));
  return { type: 'list', items: children.map(([, node]) => node) };
}

function metadata(pairs: readonly Pair[]): readonly [string, Node] {
  return ['sops', unflatten(pairs.map(([key, value]) => [key.split(/__(?=list_|map_)/, MAX_METADATA_DEPTH), value]))];
}

export function readDotenv(text: string): Node {
  const lines = text.split('\n').filter((line) => line.trim() !== '' && !line.startsWith('#'));
  const pairs = lines.map((line): Pair => {
    const at = line.indexOf('=');
    if (at < 0) throw undecryptable('a line has no =');
    return [line.slice(0, at), line.slice(at + 1).replaceAll('\\n', '\n')];
  });
  const own = pairs.filter(([key]) => key.startsWith(DOTENV_METADATA));
  const values = strings(pairs.filter(([key]) => !key.startsWith(DOTENV_METADATA)));
  return mapping([metadata(own.map(([key, value]) => [key.slice(DOTENV_METADATA.length), value])), ...values.entries]);
}

export function writeDotenv(document: Node): string {
  return entriesOf(document)
    .map(([key, value]) => `${key}=${textOf(value).replaceAll('\n', '\\n')}\n`)
    .join('');
}

export function readIni(text: string): Node {
  let pairs: Pair[] = [];
  const sections: [string, Pair[]][] = [[DEFAULT_SECTION, pairs]];
  for (const line = INI_LINE.matcher(text); line.find();) {
    const groups = Array.from({ length: 7 }, (_, index) => line.group(index + 1) ?? undefined);
    const [section, longKey, quotedKey, plainKey, longValue, quotedValue, plainValue = ''] = groups;
    const key = longKey ?? quotedKey ?? plainKey?.trim();
    if (section !== undefined) {
      pairs = [];
      sections.push([section, pairs]);
    } else if (key !== undefined) {
      pairs.push([key, longValue ?? quotedValue ?? plainValue.trim().replace(/^"([^"]*)"$/, '$1')]);
    }
  }
  return mapping(sections.map(([name, values]) => (name === 'sops' ? metadata(values) : [name, strings(values)])));
}

function iniKey(key: string): string {
  if (/["=:]/.test(key)) return `\`${key}\``;
  return key.includes('`') ? `"""${key}"""` : key;
}

function iniValue(value: string): string {
  if (/[\n`]/.test(value)) return `"""${value}"""`;
  if (/[#;]/.test(value)) return `\`${value}\``;
  return value.trim() === value ? value : `"${value}"`;
}

/** With the quotes and alignment that sops writes. */
export function writeIni(document: Node): string {
  const sections = entriesOf(document).map(([name, section]) => {
    const pairs = entriesOf(section).map(([key, value]): Pair => [iniKey(key), iniValue(textOf(value))]);
    const width = pairs.reduce((widest, [key]) => Math.max(widest, Math.min(key.length, 128)), 0);
    const lines = pairs.map(([key, value]) => `${key.padEnd(width)} = ${value}\n`);
    return (name === DEFAULT_SECTION ? '' : `[${name}]\n`) + lines.join('');
  });
  return sections.filter((section) => section !== '').join('\n');
}
