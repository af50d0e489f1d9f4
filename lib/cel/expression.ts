import { type ASTNode, TypeError as CheckError, Environment, EvaluationError, ParseError } from '@marcbachmann/cel-js';
import { LRUCache } from 'lru-cache';
import { type CelBudget, CelError, newBudget, spend, withBudget } from './budget.ts';
import { REPLACED_FUNCTIONS, registerFunctions } from './functions.ts';
import { installMeter, isMissingKeyError } from './meter.ts';
import { fromCel, toCel } from './values.ts';

const MAX_EXPRESSION = 4096;

/** `invalid`: no data could make the expression work. `missing`: it read a key that is not there. */
export interface CelFailure {
  readonly ok: false;
  readonly cause: 'invalid' | 'missing' | 'other';
  /** Quotes the expression at most, never data. */
  readonly message: string;
}

type CelResult<T> = { readonly ok: true; readonly value: T } | CelFailure;

export interface Expression {
  readonly source: string;
  readonly run: (variables: Map<string, unknown>) => unknown;
  /** By variable, the fields that it reads. `undefined` among them stands for any field. */
  readonly reads: ReadonlyMap<string, ReadonlySet<string | undefined>>;
}

const VARIABLES = { template: ['cluster', 'inputs', 'targetNamespace'], object: ['self'] } as const;

type ExpressionScope = keyof typeof VARIABLES;

/** The cel-js error codes whose messages name only types, and are safe to show. Other messages may quote a value. */
const TYPE_ERROR_CODES = new Set([
  'no_such_overload',
  'no_matching_overload',
  'invalid_logical_operand',
  'invalid_condition_type',
  'invalid_comprehension_range',
]);

function childrenOf(node: ASTNode): ASTNode[] {
  if (node.op === 'value' || node.op === 'id') return [];
  return [node.args].flat(3).filter((sourceText) => typeof sourceText !== 'string');
}

/** The field of `variable` that `parent` selects, or undefined if it is not a literal name. */
function fieldRead(parent: ASTNode | undefined, variable: ASTNode): string | undefined {
  if (parent?.op === '.' || parent?.op === '.?') return parent.args[1];
  if ((parent?.op !== '[]' && parent?.op !== '[?]') || parent.args[0] !== variable) return undefined;
  const key = parent.args[1];
  return key.op === 'value' && typeof key.args === 'string' ? key.args : undefined;
}

function compileWith(environment: Environment, source: string): CelResult<Expression> {
  const reads = new Map<string, Set<string | undefined>>();
  function visit(node: ASTNode, parent?: ASTNode): void {
    if (node.op === 'call' || node.op === 'rcall') node.args[0] = REPLACED_FUNCTIONS.get(node.args[0]) ?? node.args[0];
    if (node.op === 'id') reads.set(node.args, (reads.get(node.args) ?? new Set()).add(fieldRead(parent, node)));
    for (const child of childrenOf(node)) visit(child, node);
  }
  try {
    environment.parse(source);
    // cel-js evaluates the root node without calling the metered evaluator, so wrap the expression in `dyn()`.
    const run = environment.parse(`dyn(${source}\n)`);
    visit(run.ast);
    const { error } = run.check();
    if (error) throw error;
    return { ok: true, value: { source, run, reads } };
  } catch (error) {
    const message = error instanceof ParseError || error instanceof CheckError ? error.summary : 'it is not valid CEL';
    return { ok: false, cause: 'invalid', message };
  }
}

function newCompiler(scope: ExpressionScope): LRUCache<string, CelResult<Expression>> {
  const environment = new Environment({ enableOptionalTypes: true, homogeneousAggregateLiterals: false });
  for (const name of VARIABLES[scope]) environment.registerVariable(name, 'dyn');
  registerFunctions(environment);
  installMeter(environment);
  return new LRUCache({
    maxSize: 256 * 1024,
    sizeCalculation: (_compiled, source) => 64 + source.length,
    memoMethod: (source) => compileWith(environment, source),
  });
}

const compilers: Partial<Record<ExpressionScope, LRUCache<string, CelResult<Expression>>>> = {};

/** Parses and type-checks `source` with the variables of `scope`. Results are cached. */
export function compile(scope: ExpressionScope, source: string): CelResult<Expression> {
  if (source.length > MAX_EXPRESSION) {
    return { ok: false, cause: 'invalid', message: `it is longer than ${MAX_EXPRESSION} characters` };
  }
  compilers[scope] ??= newCompiler(scope);
  return compilers[scope].memo(source);
}

/** A message for an evaluation error that quotes the expression, but no data. */
function describeError(error: unknown): string {
  if (error instanceof CelError) return error.message;
  if (!(error instanceof EvaluationError)) return 'a function cannot use the value that it was given';
  const sourceText = error.node?.input?.slice(error.node.start, error.node.end).replace(/\s+/g, ' ') ?? 'a value';
  if (isMissingKeyError(error)) return `${sourceText} does not exist`;
  return TYPE_ERROR_CODES.has(error.code) ? error.summary : `${error.code.replaceAll('_', ' ')} in ${sourceText}`;
}

/** Evaluates `expression` over JSON variables. The result is JSON, or `undefined` for an empty optional. */
export function evaluate(expression: Expression, variables: object, budget: CelBudget): CelResult<unknown> {
  try {
    return withBudget(budget, () => {
      // Charge for compiling even on a cache hit, so that the result does not depend on the cache.
      spend(expression.source.length);
      return { ok: true, value: fromCel(expression.run(toCel(variables) as Map<string, unknown>)) };
    });
  } catch (error) {
    return { ok: false, cause: isMissingKeyError(error) ? 'missing' : 'other', message: describeError(error) };
  }
}

/** Evaluates a boolean expression with an object bound to `self`, on a budget of its own. */
export function evaluatePredicate(expression: string, self: unknown): CelResult<boolean> {
  const compiled = compile('object', expression);
  const result = compiled.ok ? evaluate(compiled.value, { self }, newBudget()) : compiled;
  if (!result.ok) return result;
  if (typeof result.value === 'boolean') return { ok: true, value: result.value };
  return { ok: false, cause: 'other', message: 'the result is not true or false' };
}
