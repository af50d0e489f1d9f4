// Keeps secret values out of a Bundle, by moving them to a Secret on the hub that templates read.
import type { BundleSpec } from '../api/types.ts';
import { isRecord } from '../base/json.ts';
import { valueAtPath } from '../base/pointers.ts';
import { TEMPLATE_OPEN } from '../manifests/template-text.ts';
import { mapStrings, member, template } from './expressions.ts';

const SECRET_NAME =
  /(passw(or)?d|passphrase|token|(api|access|private|license|encryption)[-_]?key|secret_key|(client|jwt|cookie|webhook)[-_]?secret)$/i;
/** Such a field names a Secret or one of its keys. */
const REFERENCE = /^(existing|use|automount)|secretKeys|Ref$/i;
const SECRET_TEXT = /PRIVATE KEY-----|:\/\/[^/\s:@]*:[^/\s@{$]+@|^ENC\[AES256_GCM,/;
/** A shorter value is too common to be told by its text, unless it is the whole string. */
const SHORTEST_PART = 6;
export const WITHHELD_INPUT = 'withheld';

/** The parts of a spec that hold the user's own text. */
const FREE_TEXT =
  /^(sources\.\d+\.(helm\.values|substitute|manifests)|overrides\.\d+\.(patch|jsonPatch\.\d+\.value))(\.|$)/;

function isSecretField(spec: BundleSpec, path: readonly string[]): boolean {
  const parent = valueAtPath(spec, path.slice(0, -1));
  const isPair = path.at(-1) === 'value' && isRecord(parent);
  const name = String(isPair ? (parent.name ?? parent.path ?? path.at(-2)) : path.at(-1));
  if (SECRET_NAME.test(name) && !path.slice(-2).some((key) => REFERENCE.test(key))) return true;
  const [top, index = '', ...rest] = path;
  if (top === 'overrides' && spec.overrides?.[Number(index)]?.target.kind === 'Secret') return rest[1] !== 'metadata';
  const holder = valueAtPath(spec, path.slice(0, -2));
  return isRecord(holder) && holder.kind === 'Secret' && /^(data|stringData)$/.test(path.at(-2) ?? '');
}

/**
 * Replaces each string that is named like a password, looks like one or holds one of `known`. The spec still lacks the
 * input `WITHHELD_INPUT`, which must have `data`.
 */
export function withhold(
  spec: BundleSpec,
  known: readonly string[],
): { spec: BundleSpec; data: Record<string, string> } {
  const data = new Map<string, string>();
  const holdsKnown = (text: string): boolean =>
    known.some((value) => text === value || (value.length >= SHORTEST_PART && text.includes(value)));
  const safe = mapStrings(spec, (text, path) => {
    if (!FREE_TEXT.test(path.join('.')) || /^(|true|false)$/.test(text)) return text;
    const isSecret = SECRET_TEXT.test(text) || holdsKnown(text) || isSecretField(spec, path);
    if (!isSecret || text.includes(TEMPLATE_OPEN)) return text;
    const wish = path
      .join('.')
      .replace(/^sources\.0\.(helm\.values|substitute)\./, '')
      .replace(/[^\w.-]/g, '_')
      .slice(-240);
    const key = data.has(wish) ? `${wish}-${data.size}` : wish;
    data.set(key, text);
    return template(member(`inputs.${WITHHELD_INPUT}`, key));
  });
  return { spec: safe, data: Object.fromEntries(data) };
}
