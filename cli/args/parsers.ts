import { InvalidArgumentError } from 'commander';
import { GROUP } from '../../lib/api/names.ts';
import { durationMs } from '../../lib/base/duration.ts';
import type { LabelSelector } from '../../lib/kube/selector.ts';
import { isLabelKey, isLabelValue, isNamespaceName, isSubdomain } from '../../lib/kube/syntax.ts';
import type { KeyUpdate } from '../../lib/operations/clusters/join.ts';
import { TOLERABLE, type Tolerable } from '../../lib/operations/status/tolerance.ts';
import type { WaitCondition } from '../../lib/operations/status/wait-condition.ts';

const DURATION = /^(\d+(\.\d+)?(ms|s|m|h))+$/;
/** Node's timers overflow at about 24 days. */
const LONGEST_TIMEOUT_MS = 500 * 3_600_000;

type MatchExpression = NonNullable<LabelSelector['matchExpressions']>[number];

function refuse(cause: string): never {
  throw new InvalidArgumentError(cause);
}

export function parseName(text: string): string {
  return isSubdomain(text, 63)
    ? text
    : refuse('A name is up to 63 of a-z, 0-9, "-" and ".", and starts and ends with a letter or digit.');
}

export function parseNamespace(text: string): string {
  return isNamespaceName(text)
    ? text
    : refuse('A namespace is up to 63 of a-z, 0-9 and "-", and starts and ends with a letter or digit.');
}

export function parseRevision(text: string): number {
  return /^[1-9]\d{0,14}$/.test(text) ? Number(text) : refuse('A revision is a number from 1 up.');
}

export function parsePort(text: string): number {
  return /^\d{1,5}$/.test(text) && Number(text) < 65_536 ? Number(text) : refuse('A port is a number up to 65535.');
}

export function parseTimeout(text: string): number {
  const ms = DURATION.test(text) ? durationMs(text) : 0;
  return ms > 0 && ms <= LONGEST_TIMEOUT_MS
    ? Math.ceil(ms)
    : refuse('Give a time such as 30s, 5m or 1h30m, up to 500h.');
}

export function parseWaitCondition(text: string): WaitCondition {
  if (text === 'applied' || text === 'ready') return { until: text };
  if (text.startsWith('stage=')) return { until: 'stage', stage: parseName(text.slice('stage='.length)) };
  return refuse('Give applied, ready or stage=NAME.');
}

function labelKey(text: string): string {
  return isLabelKey(text) ? text : refuse(`"${text}" is not a label key.`);
}

function labelValue(text: string): string {
  return isLabelValue(text) ? text : refuse(`"${text}" is not a label value.`);
}

function parseKeyUpdate(text: string, form: string): KeyUpdate {
  const at = text.indexOf('=');
  if (at >= 0) return [text.slice(0, at), text.slice(at + 1)];
  return text.endsWith('-') ? [text.slice(0, -1), undefined] : refuse(`Give ${form}.`);
}

export function parseLabel(text: string): KeyUpdate {
  const [key, value] = parseKeyUpdate(text, 'KEY=VALUE, or KEY- to remove it');
  return [labelKey(key), value && labelValue(value)];
}

export function parseAnnotation(text: string): KeyUpdate {
  const [key, value] = parseKeyUpdate(text, 'KEY=VALUE, or KEY- to remove it');
  if (key.startsWith(`${GROUP}/`)) refuse(`Keys under ${GROUP}/ are kubeferry's own.`);
  return [isLabelKey(key) ? key : refuse(`"${key}" is not an annotation key.`), value];
}

export function parseSubject(text: string): string {
  return text.trim() ? text : refuse('It is empty.');
}

export function parseTolerable(text: string): Tolerable {
  return TOLERABLE.find((word) => word === text) ?? refuse(`Give ${TOLERABLE.join(' or ')}, or both with a comma.`);
}

export function parseTenant(text: string): KeyUpdate {
  const [namespace, user] = parseKeyUpdate(text, 'NAMESPACE=USER, or NAMESPACE- to remove it');
  if (user !== undefined && !/^[!-~]{1,512}$/.test(user)) refuse('A user is printable ASCII without spaces.');
  return [parseNamespace(namespace), user];
}

function parseRequirement(term: string): MatchExpression {
  const [, setKey, setOperator, list] = /^(\S+)\s+(in|notin)\s*\(([^()]*)\)$/.exec(term) ?? [];
  if (setKey && list?.trim()) {
    const values = list.split(',').map((value) => labelValue(value.trim()));
    return { key: labelKey(setKey), operator: setOperator === 'in' ? 'In' : 'NotIn', values };
  }
  const [, key, operator, value = ''] = /^([^\s!=]+)\s*(!=|==?)\s*(\S*)$/.exec(term) ?? [];
  if (key) return { key: labelKey(key), operator: operator === '!=' ? 'NotIn' : 'In', values: [labelValue(value)] };
  if (!/^!?\s*[^\s!=()]+$/.test(term)) refuse('Give a selector such as env=prod,region!=eu or "tier in (a,b)".');
  return { key: labelKey(term.replace(/^!\s*/, '')), operator: term.startsWith('!') ? 'DoesNotExist' : 'Exists' };
}

/** Parses kubectl's selector syntax. An empty selector is refused, since an unset shell variable would select all. */
export function parseSelector(text: string, before: LabelSelector = {}): LabelSelector {
  if (text.trim() === '') refuse('It is empty; for every cluster, use --all-clusters.');
  const labels = new Map(Object.entries(before.matchLabels ?? {}));
  const expressions = [...(before.matchExpressions ?? [])];
  for (const term of text.split(/,(?![^(]*\))/)) {
    const requirement = parseRequirement(term.trim());
    const [value, ...others] = requirement.values ?? [];
    const isPlain = requirement.operator === 'In' && others.length === 0 && !labels.has(requirement.key);
    if (isPlain && value !== undefined) labels.set(requirement.key, value);
    else expressions.push(requirement);
  }
  return {
    ...(labels.size > 0 && { matchLabels: Object.fromEntries(labels) }),
    ...(expressions.length > 0 && { matchExpressions: expressions }),
  };
}

/** Collects the values of a flag that may be given several times. */
export function repeated<T>(parse: (text: string) => T): (text: string, before?: T[]) => T[] {
  return (text, before = []) => [...before, parse(text)];
}

/** As `repeated`, where each value may also be a comma-separated list. */
export function commaSeparated<T>(parse: (text: string) => T): (text: string, before?: T[]) => T[] {
  return (text, before = []) => [...before, ...text.split(',').map((item) => parse(item))];
}
