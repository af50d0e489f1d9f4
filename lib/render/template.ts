import { isRecord, scalarsOf } from '../base/json.ts';
import { type Budget, CelError, newBudget } from '../cel/budget.ts';
import { compile, type Expression, evaluate } from '../cel/expression.ts';
import { textOf } from '../cel/values.ts';
import type { KubeObject } from '../kube/objects.ts';
import { OPENER, type Piece, piecesOf } from '../manifests/template-text.ts';

type Strings = Readonly<Record<string, string>>;

interface TemplateContext {
  readonly cluster: { readonly name: string; readonly labels?: Strings; readonly annotations?: Strings };
  readonly inputs: Readonly<Record<string, Strings>>;
  readonly targetNamespace: string;
  /** The names of the inputs that come from Secrets. */
  readonly secretInputs: readonly string[];
}

interface Filled {
  /** A field whose template failed keeps its text. Parts without templates are shared with the manifest. */
  readonly object: KubeObject;
  /** The first failure: the field, the expression and the cause, but no input's value. */
  readonly error?: string;
  /** The results that may come from a secret input, for redaction. */
  readonly derived: string[];
}

type Path = (string | number)[];

interface Filling {
  readonly variables: object;
  readonly secretInputs: readonly string[];
  readonly budget: Budget;
  readonly derived: Set<string>;
  error?: string;
}

const QUOTED_CHARACTERS = 200;

/** False means that there is none. True may be a near miss, such as `{{ferryboat}}`. */
export function hasTemplate(json: string): boolean {
  return json.includes(OPENER);
}

function fieldName(path: Path): string {
  const steps = path.map((step) =>
    typeof step === 'string' && /^[\w-]+$/.test(step) ? `.${step}` : `[${JSON.stringify(step)}]`,
  );
  return steps.join('').replace(/^\./, '');
}

function mayReadSecret(expression: Expression, secretInputs: readonly string[]): boolean {
  const names = expression.reads.get('inputs');
  return secretInputs.some((name) => names?.has(name) || names?.has(undefined));
}

function asName(value: unknown): string {
  const text = textOf(value);
  if (text === '') throw new CelError('the result is empty');
  return text;
}

function asOptionalText(value: unknown): string | undefined {
  return value === undefined ? undefined : textOf(value);
}

function asStrings(value: unknown): Strings | undefined {
  if (value === undefined) return undefined;
  if (!isRecord(value)) throw new CelError('the result is not a map');
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, textOf(item)]));
}

/** What a whole expression gives. The fields that kubeferry itself reads keep the types that it relies on. */
function shapeAt([top, field, ...rest]: Path): (value: unknown) => unknown {
  const inMetadata = top === 'metadata';
  if (top === 'apiVersion' || top === 'kind') return asName;
  if (inMetadata && (field === 'name' || field === 'namespace')) return asName;
  if (inMetadata && (field === 'labels' || field === 'annotations')) return rest.length ? asOptionalText : asStrings;
  return (value) => value;
}

function resultOf(source: string, filling: Filling): unknown {
  const compiled = compile('template', source);
  if (!compiled.ok) {
    filling.budget.left -= 100 + source.length;
    throw new CelError(compiled.message);
  }
  const outcome = evaluate(compiled.value, filling.variables, filling.budget);
  if (!outcome.ok) throw new CelError(outcome.message);
  if (mayReadSecret(compiled.value, filling.secretInputs)) {
    for (const text of scalarsOf(outcome.value)) filling.derived.add(text);
  }
  return outcome.value;
}

function fillPiece(piece: Piece, shape: (value: unknown) => unknown, filling: Filling): unknown {
  if ('text' in piece) return piece.text;
  if ('unclosed' in piece) throw new CelError(`${OPENER} has no closing }}`);
  try {
    return shape(resultOf(piece.expression, filling));
  } catch (error) {
    if (!(error instanceof CelError)) throw error;
    const line = piece.expression.replace(/\s+/g, ' ');
    const quoted = line.length > QUOTED_CHARACTERS ? `${line.slice(0, QUOTED_CHARACTERS)}...` : line;
    throw new CelError(`${OPENER} ${quoted} }}: ${error.message}`);
  }
}

function fillString(text: string, path: Path, filling: Filling): unknown {
  if (filling.error !== undefined && filling.budget.left < 0) return text;
  const pieces = piecesOf(text);
  try {
    if (pieces.length === 1 && pieces[0]) return fillPiece(pieces[0], shapeAt(path), filling);
    return pieces.map((piece) => fillPiece(piece, textOf, filling)).join('');
  } catch (error) {
    if (!(error instanceof CelError)) throw error;
    filling.error ??= `${fieldName(path)}: ${error.message}`;
    return text;
  }
}

function fillAt(value: unknown, step: string | number, path: Path, filling: Filling): unknown {
  path.push(step);
  const filled = fill(value, path, filling);
  path.pop();
  return filled;
}

function fill(value: unknown, path: Path, filling: Filling): unknown {
  if (typeof value === 'string') return hasTemplate(value) ? fillString(value, path, filling) : value;
  if (Array.isArray(value)) {
    const items = value.map((item, index) => fillAt(item, index, path, filling));
    return items.every((item, index) => item === value[index]) ? value : items.filter((item) => item !== undefined);
  }
  if (!isRecord(value)) return value;
  const entries = Object.entries(value).map(([key, item]) => [key, fillAt(item, key, path, filling)] as const);
  if (entries.every(([key, item]) => item === value[key])) return value;
  return Object.fromEntries(entries.filter(([, item]) => item !== undefined));
}

/** The manifest's expressions share one budget. */
export function fillTemplates(object: KubeObject, context: TemplateContext, budget: Budget = newBudget()): Filled {
  const { cluster, inputs, targetNamespace, secretInputs } = context;
  const { name, labels = {}, annotations = {} } = cluster;
  const variables = { cluster: { name, labels, annotations }, inputs, targetNamespace };
  const filling: Filling = { variables, secretInputs, budget, derived: new Set() };

  // The identity goes first and on a budget of its own: an object that cannot be named could be taken for unwanted.
  const { apiVersion, kind, metadata } = object;
  const naming: Filling = { ...filling, budget: newBudget() };
  const identity = { apiVersion, kind, metadata: { name: metadata.name, namespace: metadata.namespace } };
  const named = fill(identity, [], naming) as KubeObject;
  const unnamed = { apiVersion: '', kind: '', metadata: { ...metadata, name: '', namespace: undefined } };
  const body = fill({ ...object, ...unnamed }, [], filling) as KubeObject;

  const { namespace: _unset, ...bodyMetadata } = body.metadata;
  const filledMetadata = { ...bodyMetadata, ...named.metadata };
  if (filledMetadata.namespace === undefined) delete filledMetadata.namespace;
  const error = naming.error ?? filling.error;
  return {
    object: { ...body, ...named, metadata: filledMetadata },
    ...(error === undefined ? {} : { error }),
    derived: [...filling.derived],
  };
}
