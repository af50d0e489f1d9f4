import { isRecord, scalarsOf } from '../base/json.ts';
import { type CelBudget, CelError, newBudget } from '../cel/budget.ts';
import { compile, type Expression, evaluate } from '../cel/expression.ts';
import { scalarToText } from '../cel/values.ts';
import type { KubeObject } from '../kube/objects.ts';
import { splitTemplate, TEMPLATE_OPEN, type TemplateSegment } from '../manifests/template-text.ts';

type StringMap = Readonly<Record<string, string>>;

interface TemplateContext {
  readonly cluster: { readonly name: string; readonly labels?: StringMap; readonly annotations?: StringMap };
  readonly inputs: Readonly<Record<string, StringMap>>;
  readonly targetNamespace: string;
  /** The names of the inputs that come from Secrets. */
  readonly secretInputs: readonly string[];
}

interface TemplateResult {
  /** A field whose template failed keeps its text. Parts without templates are shared with the manifest. */
  readonly object: KubeObject;
  /** The first failure: the field, the expression and the cause, but no input's value. */
  readonly error?: string;
  /** The results that may come from a secret input, for redaction. */
  readonly derived: string[];
}

type FieldPath = (string | number)[];

interface FillState {
  readonly variables: object;
  readonly secretInputs: readonly string[];
  readonly budget: CelBudget;
  readonly derived: Set<string>;
  error?: string;
}

const QUOTED_CHARACTERS = 200;

/** A quick test for templates. It has no false negatives, but is also true for text such as `{{ferryboat}}`. */
export function hasTemplate(json: string): boolean {
  return json.includes(TEMPLATE_OPEN);
}

/**
 * Whether a template in `object` reads `variable`, or with `fields`, one of those fields of it. One that does not compile
 * counts if its text names the variable.
 */
export function readsVariable(object: unknown, variable: string, fields?: readonly string[]): boolean {
  const reads = (text: string, segment: TemplateSegment): boolean => {
    if ('text' in segment) return false;
    if ('unclosed' in segment) return text.includes(variable, text.lastIndexOf(TEMPLATE_OPEN));
    if (!segment.expression.includes(variable)) return false;
    const compiled = compile('template', segment.expression);
    return (
      !compiled.ok || (fields ? mayReadField(compiled.value, variable, fields) : compiled.value.reads.has(variable))
    );
  };
  return scalarsOf(object).some((text) => hasTemplate(text) && splitTemplate(text).some((part) => reads(text, part)));
}

function fieldName(path: FieldPath): string {
  const steps = path.map((step) =>
    typeof step === 'string' && /^[\w-]+$/.test(step) ? `.${step}` : `[${JSON.stringify(step)}]`,
  );
  return steps.join('').replace(/^\./, '');
}

function mayReadField(expression: Expression, variable: string, fields: readonly string[]): boolean {
  const names = expression.reads.get(variable);
  return fields.some((name) => names?.has(name) || names?.has(undefined));
}

/** Whether a template in `text` may read a secret input. */
export function readsSecret(text: string, secretInputs: readonly string[]): boolean {
  const reads = (segment: TemplateSegment): boolean => {
    const compiled = 'expression' in segment ? compile('template', segment.expression) : undefined;
    return compiled?.ok === true && mayReadField(compiled.value, 'inputs', secretInputs);
  };
  return hasTemplate(text) && splitTemplate(text).some(reads);
}

function asName(value: unknown): string {
  const text = scalarToText(value);
  if (text === '') throw new CelError('the result is empty');
  return text;
}

function asOptionalText(value: unknown): string | undefined {
  return value === undefined ? undefined : scalarToText(value);
}

function asStringMap(value: unknown): StringMap | undefined {
  if (value === undefined) return undefined;
  if (!isRecord(value)) throw new CelError('the result is not a map');
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, scalarToText(item)]));
}

/**
 * Converts the result of a field that is one whole expression. The identity, labels and annotations must stay strings;
 * any other field takes the result's type.
 */
function converterFor([top, field, ...rest]: FieldPath): (value: unknown) => unknown {
  const inMetadata = top === 'metadata';
  if (top === 'apiVersion' || top === 'kind') return asName;
  if (inMetadata && (field === 'name' || field === 'namespace')) return asName;
  if (inMetadata && (field === 'labels' || field === 'annotations')) return rest.length ? asOptionalText : asStringMap;
  return (value) => value;
}

function evaluateSource(source: string, state: FillState): unknown {
  const compiled = compile('template', source);
  if (!compiled.ok) {
    state.budget.remaining -= 100 + source.length;
    throw new CelError(compiled.message);
  }
  const result = evaluate(compiled.value, state.variables, state.budget);
  if (!result.ok) throw new CelError(result.message);
  if (mayReadField(compiled.value, 'inputs', state.secretInputs)) {
    for (const text of scalarsOf(result.value)) state.derived.add(text);
  }
  return result.value;
}

function fillSegment(segment: TemplateSegment, convert: (value: unknown) => unknown, state: FillState): unknown {
  if ('text' in segment) return segment.text;
  if ('unclosed' in segment) throw new CelError(`${TEMPLATE_OPEN} has no closing }}`);
  try {
    return convert(evaluateSource(segment.expression, state));
  } catch (error) {
    if (!(error instanceof CelError)) throw error;
    const line = segment.expression.replace(/\s+/g, ' ');
    const quoted = line.length > QUOTED_CHARACTERS ? `${line.slice(0, QUOTED_CHARACTERS)}...` : line;
    throw new CelError(`${TEMPLATE_OPEN} ${quoted} }}: ${error.message}`);
  }
}

function fillString(text: string, path: FieldPath, state: FillState): unknown {
  if (state.error !== undefined && state.budget.remaining < 0) return text;
  const segments = splitTemplate(text);
  try {
    if (segments.length === 1 && segments[0]) return fillSegment(segments[0], converterFor(path), state);
    return segments.map((segment) => fillSegment(segment, scalarToText, state)).join('');
  } catch (error) {
    if (!(error instanceof CelError)) throw error;
    state.error ??= `${fieldName(path)}: ${error.message}`;
    return text;
  }
}

function fillAt(value: unknown, step: string | number, path: FieldPath, state: FillState): unknown {
  path.push(step);
  const filled = fill(value, path, state);
  path.pop();
  return filled;
}

function fill(value: unknown, path: FieldPath, state: FillState): unknown {
  if (typeof value === 'string') return hasTemplate(value) ? fillString(value, path, state) : value;
  if (Array.isArray(value)) {
    const items = value.map((item, index) => fillAt(item, index, path, state));
    return items.every((item, index) => item === value[index]) ? value : items.filter((item) => item !== undefined);
  }
  if (!isRecord(value)) return value;
  const entries = Object.entries(value).map(([key, item]) => [key, fillAt(item, key, path, state)] as const);
  if (entries.every(([key, item]) => item === value[key])) return value;
  return Object.fromEntries(entries.filter(([, item]) => item !== undefined));
}

function newFillState(
  { cluster, inputs, targetNamespace, secretInputs }: TemplateContext,
  budget: CelBudget,
): FillState {
  const { name, labels = {}, annotations = {} } = cluster;
  const variables = { cluster: { name, labels, annotations }, inputs, targetNamespace };
  return { variables, secretInputs, budget, derived: new Set() };
}

/** Evaluates the templates in a field of the Bundle's spec, such as a chart's values. */
export function fillValue(
  value: unknown,
  field: string,
  context: TemplateContext,
  budget: CelBudget,
): Omit<TemplateResult, 'object'> & { readonly value: unknown } {
  const state = newFillState(context, budget);
  return { value: fill(value, field.split('.'), state), error: state.error, derived: [...state.derived] };
}

/** Evaluates the templates in one manifest. Its expressions share `budget`. */
export function fillTemplates(
  object: KubeObject,
  context: TemplateContext,
  budget: CelBudget = newBudget(),
): TemplateResult {
  const state = newFillState(context, budget);

  // Fill the identity first, on its own budget. If another field used up the budget, the object would have no name, and
  // would look as if it had been dropped from the Bundle.
  const { apiVersion, kind, metadata } = object;
  const identityState: FillState = { ...state, budget: newBudget() };
  const identity = { apiVersion, kind, metadata: { name: metadata.name, namespace: metadata.namespace } };
  const filledIdentity = fill(identity, [], identityState) as KubeObject;
  const blankIdentity = { apiVersion: '', kind: '', metadata: { ...metadata, name: '', namespace: undefined } };
  const body = fill({ ...object, ...blankIdentity }, [], state) as KubeObject;

  const { namespace: _unset, ...bodyMetadata } = body.metadata;
  const filledMetadata = { ...bodyMetadata, ...filledIdentity.metadata };
  if (filledMetadata.namespace === undefined) delete filledMetadata.namespace;
  const error = identityState.error ?? state.error;
  return {
    object: { ...body, ...filledIdentity, metadata: filledMetadata },
    ...(error === undefined ? {} : { error }),
    derived: [...state.derived],
  };
}
