import { type ASTNode, TypeError as CheckError, Environment, EvaluationError, ParseError } from '@marcbachmann/cel-js';
import { LRUCache } from 'lru-cache';
import { type Budget, CelError, newBudget, spend, withBudget } from './budget.ts';
import { RENAMED, registerFunctions } from './functions.ts';
import { installMeter, isMissing } from './meter.ts';
import { fromCel, toCel } from './values.ts';

const MAX_EXPRESSION = 4096;

/** `invalid`: no data could make the expression work. `missing`: it read a key that is not there. */
export interface Failure {
  readonly ok: false;
  readonly cause: 'invalid' | 'missing' | 'other';
  /** Quotes the expression at most, never data. */
  readonly message: string;
}

type CelResult<T> = { readonly ok: true; readonly value: T } | Failure;

export interface Expression {
  readonly source: string;
  readonly run: (variables: Map<string, unknown>) => unknown;
  /** By variable, the fields that it reads. `undefined` among them stands for any field. */
  readonly reads: ReadonlyMap<string, ReadonlySet<string | undefined>>;
}

const VARIABLES = { template: ['cluster', 'inputs', 'targetNamespace'], object: ['self'] } as const;

type Scope = keyof typeof VARIABLES;

/** The library's messages for these name types only. Others may quote a value. */
const ABOUT_TYPES = new Set([
  'no_such_overload',
  'no_matching_overload',
  'invalid_logical_operand',
  'invalid_condition_type',
  'invalid_comprehension_range',
]);

function childrenOf(node: ASTNode): ASTNode[] {
  if (node.op === 'value' || node.op === 'id') return [];
  return [node.args].flat(3).filter((part) => typeof part !== 'string');
}

function fieldRead(parent: ASTNode | undefined, variable: ASTNode): string | undefined {
  if (parent?.op === '.' || parent?.op === '.?') return parent.args[1];
  if ((parent?.op !== '[]' && parent?.op !== '[?]') || parent.args[0] !== variable) return undefined;
  const key = parent.args[1];
  return key.op === 'value' && typeof key.args === 'string' ? key.args : undefined;
}

function compileIn(environment: Environment, source: string): CelResult<Expression> {
  const reads = new Map<string, Set<string | undefined>>();
  function visit(node: ASTNode, parent?: ASTNode): void {
    if (node.op === 'call' || node.op === 'rcall') node.args[0] = RENAMED.get(node.args[0]) ?? node.args[0];
    if (node.op === 'id') reads.set(node.args, (reads.get(node.args) ?? new Set()).add(fieldRead(parent, node)));
    for (const child of childrenOf(node)) visit(child, node);
  }
  try {
    environment.parse(source);
    // The library evaluates the root itself, past the meter, so the expression must not be the root.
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

function newCompiler(scope: Scope): LRUCache<string, CelResult<Expression>> {
  const environment = new Environment({ enableOptionalTypes: true, homogeneousAggregateLiterals: false });
  for (const name of VARIABLES[scope]) environment.registerVariable(name, 'dyn');
  registerFunctions(environment);
  installMeter(environment);
  return new LRUCache({
    maxSize: 256 * 1024,
    sizeCalculation: (_compiled, source) => 64 + source.length,
    memoMethod: (source) => compileIn(environment, source),
  });
}

const compilers: Partial<Record<Scope, LRUCache<string, CelResult<Expression>>>> = {};

export function compile(scope: Scope, source: string): CelResult<Expression> {
  if (source.length > MAX_EXPRESSION) {
    return { ok: false, cause: 'invalid', message: `it is longer than ${MAX_EXPRESSION} characters` };
  }
  compilers[scope] ??= newCompiler(scope);
  return compilers[scope].memo(source);
}

function explain(error: unknown): string {
  if (error instanceof CelError) return error.message;
  if (!(error instanceof EvaluationError)) return 'a function cannot use the value that it was given';
  const part = error.node?.input?.slice(error.node.start, error.node.end).replace(/\s+/g, ' ') ?? 'a value';
  if (isMissing(error)) return `${part} does not exist`;
  return ABOUT_TYPES.has(error.code) ? error.summary : `${error.code.replaceAll('_', ' ')} in ${part}`;
}

/** Takes JSON and gives JSON, or `undefined` for an empty optional. */
export function evaluate(expression: Expression, variables: object, budget: Budget): CelResult<unknown> {
  try {
    return withBudget(budget, () => {
      // For compiling, whether or not it was cached.
      spend(expression.source.length);
      return { ok: true, value: fromCel(expression.run(toCel(variables) as Map<string, unknown>)) };
    });
  } catch (error) {
    return { ok: false, cause: isMissing(error) ? 'missing' : 'other', message: explain(error) };
  }
}

/** Judges an object, which the expression knows as `self`. */
export function testObject(expression: string, self: unknown): CelResult<boolean> {
  const compiled = compile('object', expression);
  const outcome = compiled.ok ? evaluate(compiled.value, { self }, newBudget()) : compiled;
  if (!outcome.ok) return outcome;
  if (typeof outcome.value === 'boolean') return { ok: true, value: outcome.value };
  return { ok: false, cause: 'other', message: 'the result is not true or false' };
}
