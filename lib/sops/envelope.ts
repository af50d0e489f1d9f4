import { createDecipheriv, createHash } from 'node:crypto';
import { RE2JS } from 're2js';
import { MAX_DEPTH, TOO_DEEP } from '../yaml/budget.ts';
import { field, type Leaf, mapping, type Node, textOf, undecryptable } from './document.ts';
import { literalText } from './yaml.ts';

const SEALED = /^ENC\[AES256_GCM,data:([^,]*),iv:([^,]+),tag:([^,]+),type:(\w+)\]\s*$/;
const TAG_BYTES = 16;
const MAX_PATTERN = 2048;
const MAX_PATH = 4096;
const EDITED = 'it was changed without sops';

/** A value's type is outside both the cipher and the MAC, so the plaintext must fit the type before it is written. */
const TYPES = new Map<string, readonly [Leaf['type'], RegExp?]>([
  ['str', ['str']],
  ['bytes', ['str']],
  ['time', ['str']],
  ['int', ['int', /^-?(0|[1-9]\d*)$/]],
  ['float', ['float', /^(-?(0|[1-9]\d*)(\.\d+)?|NaN|[-+]Inf)$/]],
  ['bool', ['bool', /^(True|False)$/]],
]);

/** Undefined if the text is not a value that was encrypted with this key and additional data. */
function unseal(text: string, key: Buffer, additionalData: string): { type: string; bytes: Buffer } | undefined {
  const [, data = '', iv = '', tag = '', type] = SEALED.exec(text) ?? [];
  if (!type) return undefined;
  try {
    const cipher = createDecipheriv('aes-256-gcm', key, Buffer.from(iv, 'base64'), { authTagLength: TAG_BYTES });
    cipher.setAAD(Buffer.from(additionalData)).setAuthTag(Buffer.from(tag, 'base64'));
    return { type, bytes: Buffer.concat([cipher.update(data, 'base64'), cipher.final()]) };
  } catch {
    return undefined;
  }
}

/** Which keys decide that the values below them are encrypted, or that they are not. */
interface Rule {
  readonly matches: (key: string) => boolean;
  readonly encrypts: boolean;
}

function patternTest(pattern: string): Rule['matches'] {
  if (pattern.length > MAX_PATTERN) throw undecryptable(`a regex in its metadata is longer than ${MAX_PATTERN}`);
  const compiled = RE2JS.compile(pattern);
  return (key) => compiled.matcher(key).find();
}

/** Undefined where comments decide. A value is then encrypted if it looks so. */
function ruleOf(metadata: Node): Rule | undefined {
  const setting = (name: string): string => textOf(field(metadata, name));
  if (setting('encrypted_comment_regex') || setting('unencrypted_comment_regex')) return undefined;
  for (const [prefix, encrypts] of [['encrypted', true] as const, ['unencrypted', false] as const]) {
    const [suffix, pattern] = [setting(`${prefix}_suffix`), setting(`${prefix}_regex`)];
    if (suffix) return { encrypts, matches: (key) => key.endsWith(suffix) };
    if (pattern) return { encrypts, matches: patternTest(pattern) };
  }
  return { encrypts: false, matches: (key) => key.endsWith('_unencrypted') };
}

interface Place {
  /** The keys that lead here, each followed by a colon. It is the additional data of a value's cipher. */
  readonly path: string;
  readonly isMatched: boolean;
  readonly depth: number;
}

/** Undefined for a comment, which SOPS keeps as an item where it stood in a list. */
function openLeaf(node: Leaf, key: Buffer, path: string): Leaf | undefined {
  const text = node.bytes.toString();
  const opened = unseal(text, key, path);
  if (opened?.type === 'comment') return undefined;
  const [type, shape] = TYPES.get(opened?.type ?? '') ?? [];
  if (opened && type && (shape?.test(opened.bytes.toString()) ?? true)) return { type, bytes: opened.bytes };
  const fault = SEALED.test(text) ? 'does not decrypt' : 'is not encrypted';
  throw undecryptable(`the value of ${JSON.stringify(path.slice(0, -1))} ${fault}: ${EDITED}`);
}

const writtenText = (value: Leaf): string => (value.type === 'str' ? textOf(value) : literalText(value));

/** Decrypts the values of a file's documents, and checks them all against the file's MAC. */
export function openDocuments(
  documents: readonly Node[],
  metadata: Node,
  key: Buffer,
): { documents: Node[]; secrets: string[] } {
  const rule = ruleOf(metadata);
  const macOnlyEncrypted = /^true$/i.test(textOf(field(metadata, 'mac_only_encrypted')));
  const mac = createHash('sha512');
  if (macOnlyEncrypted) mac.update(createHash('sha256').update('sops').digest());
  const secrets = new Set<string>();

  const openValue = (node: Leaf, { path, isMatched }: Place): Leaf | undefined => {
    // SOPS encrypts neither null nor the empty string.
    if (node.bytes.length === 0) return node;
    const isEncrypted = rule ? isMatched === rule.encrypts : SEALED.test(textOf(node));
    const opened = isEncrypted ? openLeaf(node, key, path) : node;
    if (!opened) return undefined;
    if (isEncrypted || !macOnlyEncrypted) mac.update(opened.bytes);
    if (isEncrypted) secrets.add(writtenText(opened));
    return opened;
  };
  const open = (node: Node, place: Place): Node[] => {
    const depth = place.depth + 1;
    if (depth > MAX_DEPTH || place.path.length > MAX_PATH) throw undecryptable(`${TOO_DEEP}, or keys are too long`);
    if (node.type === 'list') {
      return [{ type: 'list', items: node.items.flatMap((item) => open(item, { ...place, depth })) }];
    }
    if (node.type !== 'map') return [openValue(node, place) ?? []].flat();
    const entries = node.entries.flatMap(([name, value]) => {
      const isMatched = place.isMatched || rule?.matches(name) === true;
      return open(value, { path: `${place.path}${name}:`, isMatched, depth }).map((child) => [name, child] as const);
    });
    return [mapping(entries)];
  };

  const opened = documents.flatMap((document) => open(document, { path: '', isMatched: false, depth: 0 }));
  const expected = unseal(textOf(field(metadata, 'mac')), key, textOf(field(metadata, 'lastmodified')));
  if (expected?.bytes.toString() !== mac.digest('hex').toUpperCase()) {
    throw undecryptable(`its MAC does not match its content: ${EDITED}`);
  }
  return { documents: opened, secrets: [...secrets] };
}
