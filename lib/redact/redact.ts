import { isRecord, scalarsOf, toJson } from '../base/json.ts';
import { groupKind, type KubeObject, REDACTED } from '../kube/objects.ts';
import { echoesIn, formsOf, holdsAny } from './search.ts';

const MASK = '***';
/** Annotations in which kubectl, kapp, Rancher and others keep a copy of an earlier manifest, maybe compressed. */
const COPY_OF_OBJECT = /\/last-applied|^kapp\.k14s\.io\/original(-diff)?$|^objectset\.rio\.cattle\.io\/applied$/;
const SECRET_FIELDS = ['data', 'stringData'];

/** Unquoted YAML such as `{hunter2}` turns a password into a key, so below a Secret's own keys, keys count too. */
function keysAndScalars(value: unknown): string[] {
  if (Array.isArray(value)) return value.flatMap(keysAndScalars);
  return isRecord(value) ? keysAndScalars(Object.entries(value)) : scalarsOf(value);
}

export function secretValuesOf(object: KubeObject): string[] {
  if (groupKind(object) !== 'Secret') return [];
  const valuesOf = (field: unknown): string[] => keysAndScalars(isRecord(field) ? Object.values(field) : field);
  const encoded = valuesOf(object.data);
  const decoded = encoded.map((value) => Buffer.from(value, 'base64').toString());
  return [...new Set([...encoded, ...decoded, ...valuesOf(object.stringData)])].filter((value) => value !== '');
}

declare const MASKED: unique symbol;

/** Text from which secret values have been removed. Only `redact` makes it. */
export type Masked = string & { readonly [MASKED]: true };

/** Removes each secret from a message, in every form that an API server echoes one. */
export function redact(text: string, secrets: Iterable<string>): Masked {
  const hidden = echoesIn(text, formsOf(secrets));
  let result = '';
  for (let at = 0; at < text.length; at++) {
    if (!hidden[at]) result += text[at];
    else if (!hidden[at - 1]) result += REDACTED;
  }
  return result as Masked;
}

/** One field before and after; `undefined` where it is absent. */
type Pair = readonly [before: unknown, after: unknown];
type SecretTest = (value: unknown) => boolean;

function hide([before, after]: Pair): Pair {
  const differs = before !== undefined && after !== undefined && toJson(before) !== toJson(after);
  const mask = (value: unknown, side: string): unknown => {
    if (value === undefined) return undefined;
    return differs ? `${MASK} (${side})` : MASK;
  };
  return [mask(before, 'before'), mask(after, 'after')];
}

function isRecordOrAbsent(value: unknown): value is Record<string, unknown> | undefined {
  return value === undefined || isRecord(value);
}

function isListOrAbsent(value: unknown): value is unknown[] | undefined {
  return value === undefined || Array.isArray(value);
}

/** Maps two records key by key. Anything else is hidden whole. */
function eachField(pair: Pair, mask: (field: Pair, key: string) => Pair): Pair {
  const [before, after] = pair;
  if (!isRecordOrAbsent(before) || !isRecordOrAbsent(after)) return hide(pair);
  const [old, next] = [new Map(Object.entries(before ?? {})), new Map(Object.entries(after ?? {}))];
  for (const key of new Set([...old.keys(), ...next.keys()])) {
    const [oldValue, nextValue] = mask([old.get(key), next.get(key)], key);
    if (old.has(key)) old.set(key, oldValue);
    if (next.has(key)) next.set(key, nextValue);
  }
  return [before && Object.fromEntries(old), after && Object.fromEntries(next)];
}

function identityOf(item: unknown): string {
  return isRecord(item) && typeof item.name === 'string' ? `name ${item.name}` : toJson(item);
}

function hideItem(item: unknown, hasSecretValue: SecretTest): unknown {
  if (!isRecord(item)) return `${MASK} (before)`;
  return eachField([item, undefined], (field, key) =>
    key === 'name' ? maskSecretValues(field, hasSecretValue) : hide(field),
  )[0];
}

/** Items pair up by name or by value. One that left a list with a secret in it may be that secret's old value. */
function maskList(before: unknown[] | undefined, after: unknown[] | undefined, hasSecretValue: SecretTest): Pair {
  const old = [...(before ?? [])];
  const unpaired = Map.groupBy(old.keys(), (index) => identityOf(old[index]));
  const next = after?.map((item) => {
    const index = unpaired.get(identityOf(item))?.shift();
    const [oldItem, nextItem] = maskSecretValues([index === undefined ? undefined : old[index], item], hasSecretValue);
    if (index !== undefined) old[index] = oldItem;
    return nextItem;
  });
  const left = [...unpaired.values()].flat();
  const hasSecret = left.length > 0 && scalarsOf(after).some(hasSecretValue);
  for (const index of left) {
    old[index] = hasSecret
      ? hideItem(old[index], hasSecretValue)
      : maskSecretValues([old[index], undefined], hasSecretValue)[0];
  }
  return [before && old, next];
}

function maskSecretValues(pair: Pair, hasSecretValue: SecretTest): Pair {
  const [before, after] = pair;
  if (isListOrAbsent(before) && isListOrAbsent(after)) return maskList(before, after, hasSecretValue);
  if (!isRecordOrAbsent(before) || !isRecordOrAbsent(after))
    return scalarsOf(pair).some(hasSecretValue) ? hide(pair) : pair;
  // A map may be a copy of a Secret, and then a key that left it held a secret too.
  const hasSecret = Object.values(after ?? {}).some(hasSecretValue);
  return eachField(pair, (field, key) =>
    COPY_OF_OBJECT.test(key) || (hasSecret && field[1] === undefined)
      ? hide(field)
      : maskSecretValues(field, hasSecretValue),
  );
}

/** An object from which secret values have been removed. Only `maskSecret` makes it. */
export type MaskedObject = KubeObject & { readonly [MASKED]: true };

/** Values that are hidden where they stand, without the value that replaces them. */
export interface HeldValues {
  readonly values: readonly string[];
  /** These are shown, even if one of `values` is a part of them. */
  readonly plain: ReadonlySet<string>;
}

function hideScalars(value: unknown, isHidden: (text: string) => boolean): unknown {
  if (Array.isArray(value)) return value.map((item) => hideScalars(item, isHidden));
  if (isRecord(value))
    return Object.fromEntries(Object.entries(value).map(([key, child]) => [key, hideScalars(child, isHidden)]));
  return value !== undefined && value !== null && isHidden(String(value)) ? MASK : value;
}

function hideHeldValues(pair: Pair, { values, plain }: HeldValues): Pair {
  if (values.length === 0) return pair;
  const forms = formsOf(values);
  return hideScalars(pair, (text) => !plain.has(text) && !text.startsWith(MASK) && holdsAny(text, forms)) as Pair;
}

/** Both sides of a diff, showing which secret fields changed but none of their values. */
export function maskSecret(
  before: KubeObject | undefined,
  after: KubeObject | undefined,
  secrets: Iterable<string>,
  held: HeldValues = { values: [], plain: new Set() },
): [MaskedObject | undefined, MaskedObject | undefined] {
  const isSecret = [before, after].some((object) => object && groupKind(object) === 'Secret');
  const forms = formsOf(secrets);
  const hasSecretValue: SecretTest = (value) =>
    value !== undefined && typeof value !== 'object' && holdsAny(String(value), forms);
  return eachField([before, after], (field, key) => {
    if (key === 'apiVersion' || key === 'kind') return field;
    if (isSecret && SECRET_FIELDS.includes(key)) return eachField(field, hide);
    const hasSecrets = isSecret || forms.length + held.values.length > 0;
    return hasSecrets ? hideHeldValues(maskSecretValues(field, hasSecretValue), held) : field;
  }) as [MaskedObject | undefined, MaskedObject | undefined];
}
