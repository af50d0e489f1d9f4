import { type ASTNode, type Environment, EvaluationError } from '@marcbachmann/cel-js';
import { CelError, MAX_STEPS, newBudget, spend, spendOnText, withBudget } from './budget.ts';
import { spendOnWalk } from './values.ts';

// cel-js limits an expression's size but not its cost. It passes its checker and its evaluator to macros, and every
// node goes through those two objects. So `installMeter` registers a macro to get hold of them, and replaces their
// methods. These are private APIs, which is why the version is pinned.

interface CelType {
  readonly name: string;
}

type CheckedNode = ASTNode & {
  checkedType?: CelType;
  evaluate(evaluator: Evaluator, node: CheckedNode, scope: unknown): unknown;
};

interface Checker {
  readonly dynType: CelType;
  readonly boolType: CelType;
  check(node: ASTNode, scope: unknown): CelType;
}

interface Evaluator {
  run(node: ASTNode, scope: unknown): unknown;
  tryEval(node: ASTNode, scope: unknown): unknown;
  debugType(value: unknown): CelType;
  debugTypeDeep(value: unknown): CelType;
}

const FAILURE_STEPS = 100;
const MAX_TYPE_NAME = 64;

function lengthOf(value: unknown): number {
  return typeof value === 'string' || Array.isArray(value) ? Math.max(1, value.length) : 1;
}

/**
 * Runs on each operand before the operation does. `lengthProduct` is the product of the lengths of the earlier
 * operands.
 */
type OperandCheck = (operand: unknown, lengthProduct: number) => void;

const spendOnSearch: OperandCheck = (operand, lengthProduct) => spend((lengthOf(operand) * lengthProduct) / 256);

function requireFormat(pattern: RegExp, what: string): OperandCheck {
  return (operand) => {
    if (typeof operand === 'string' && !pattern.test(operand)) throw new CelError(`the text is not ${what}`);
  };
}

/**
 * Checks for operations that cost more than their operands' length, and for conversions that cel-js makes too
 * leniently, such as `int('')` to 0.
 */
const OPERAND_CHECKS: Readonly<Record<string, OperandCheck>> = {
  '==': spendOnWalk,
  '!=': spendOnWalk,
  in: (operand) => Array.isArray(operand) && spendOnWalk(operand),
  contains: spendOnSearch,
  indexOf: spendOnSearch,
  lastIndexOf: spendOnSearch,
  split: spendOnSearch,
  join(operand, lengthProduct) {
    spendOnWalk(operand);
    spendOnText(lengthOf(operand) * lengthProduct);
  },
  int: requireFormat(/^[+-]?\d{1,20}$/, 'an integer'),
  uint: requireFormat(/^\d{1,20}$/, 'an unsigned integer'),
  duration: requireFormat(/^[+-]?(\d{1,19}(\.\d{1,19})?(h|m|s|ms|us|µs|ns)){1,6}$/, 'a duration'),
};

/** `getHours('Europe/Paris')` and its like load a time zone on each call. */
const spendOnTimeZone: OperandCheck = (operand) => typeof operand === 'string' && spend(5000);

function operandCheckFor(node: ASTNode): OperandCheck | undefined {
  const name = node.op === 'call' || node.op === 'rcall' ? node.args[0] : node.op;
  if (name.startsWith('get')) return spendOnTimeZone;
  return Object.hasOwn(OPERAND_CHECKS, name) ? OPERAND_CHECKS[name] : undefined;
}

function spendOnResult(node: ASTNode, value: unknown): void {
  if (typeof value === 'string' || value instanceof Uint8Array) spendOnText(value.length);
  else if (Array.isArray(value) && (node.op === '+' || node.op === 'rcall')) spend(value.length);
}

/** Splits `has(a[0].b)` into `a[0]` and `b`. cel-js's own `has` accepts only a chain of names. */
function parseHasCall(node: ASTNode): readonly [ASTNode, string] | undefined {
  if (node.op !== 'call' || node.args[0] !== 'has' || node.args[1].length !== 1) return undefined;
  const [field] = node.args[1];
  return field?.op === '.' ? field.args : undefined;
}

function evaluateNode(evaluator: Evaluator, node: CheckedNode, scope: unknown): unknown {
  // The library builds map literals as plain objects, which drop keys such as "constructor".
  if (node.op === 'map') {
    return new Map(node.args.map(([key, value]) => [evaluator.run(key, scope), evaluator.run(value, scope)]));
  }
  const hasCall = parseHasCall(node);
  if (!hasCall) return node.evaluate(evaluator, node, scope);
  const container = evaluator.run(hasCall[0], scope);
  return container instanceof Map && container.has(hasCall[1]);
}

function meterEvaluator(evaluator: Evaluator): void {
  let parent: { readonly node: ASTNode; lengthProduct: number } | undefined;
  evaluator.run = (node, scope) => {
    spend(1);
    const outer = parent;
    parent = { node, lengthProduct: 1 };
    let value: unknown;
    try {
      value = evaluateNode(evaluator, node as CheckedNode, scope);
    } catch (error) {
      spend(FAILURE_STEPS / 10);
      throw error;
    } finally {
      parent = outer;
    }
    spendOnResult(node, value);
    if (outer) {
      operandCheckFor(outer.node)?.(value, outer.lengthProduct);
      outer.lengthProduct *= lengthOf(value);
      // A comprehension lists a map's keys even if it stops at the first.
      if (value instanceof Map && outer.node.op === 'rcall') spend(value.size / 4);
    }
    return value;
  };
  // `||`, `&&`, `all` and `exists` carry on after a failure, but must not once the budget is spent.
  evaluator.tryEval = (node, scope) => {
    try {
      return evaluator.run(node, scope);
    } catch (error) {
      spend(FAILURE_STEPS);
      return error;
    }
  };
  // cel-js caches every type that it has named, without limit, so deep types must not be derived from data.
  evaluator.debugTypeDeep = evaluator.debugType;
}

function meterChecker(checker: Checker): void {
  const check = checker.check.bind(checker);
  checker.check = (node, scope) => {
    const hasCall = parseHasCall(node);
    if (hasCall) {
      checker.check(hasCall[0], scope);
      (node as CheckedNode).checkedType = checker.boolType;
    }
    const type = check(node, scope);
    // Each level of `{a: a}` doubles the name of its type.
    return type.name.length > MAX_TYPE_NAME ? checker.dynType : type;
  };
}

export function isMissingKeyError(error: unknown): boolean {
  return error instanceof EvaluationError && (error.code === 'no_such_key' || error.code === 'index_out_of_bounds');
}

/** `default(a.b.c, x)`: x if a key on the way is missing, or the value is null. Any other failure stays one. */
function defaultMacro({ args: [primary, fallback] }: { args: [ASTNode, ASTNode] }): object {
  return {
    async: false,
    typeCheck(checker: Checker, _macro: unknown, scope: unknown): CelType {
      checker.check(primary, scope);
      checker.check(fallback, scope);
      return checker.dynType;
    },
    evaluate(evaluator: Evaluator, _macro: unknown, scope: unknown): unknown {
      const value = evaluator.tryEval(primary, scope);
      if (value === null || isMissingKeyError(value)) return evaluator.run(fallback, scope);
      if (value instanceof Error) throw value;
      return value;
    },
  };
}

/** The inner predicate runs 64 times, so a meter that sees every node charges at least that many steps. */
const PROBE = 'dyn([1, 2, 3, 4, 5, 6, 7, 8].all(a, [1, 2, 3, 4, 5, 6, 7, 8].all(b, a + b > 0)))';
const PROBE_STEPS = 64;

/** Throws unless evaluating an expression spends budget. */
function assertMetered(environment: Environment): void {
  const budget = newBudget();
  withBudget(budget, () => environment.parse(PROBE)());
  if (MAX_STEPS - budget.remaining < PROBE_STEPS) {
    throw new Error('the cost of CEL expressions cannot be limited with this version of @marcbachmann/cel-js');
  }
}

/**
 * Charges everything that `environment` evaluates from now on to the active budget. The meter is the only bound on a
 * tenant's expressions, so if the hooks have no effect this throws, and no expression is evaluated.
 */
export function installMeter(environment: Environment): void {
  let isInstalled = false;
  environment.registerFunction('default(ast, ast): dyn', defaultMacro);
  environment.registerFunction('installMeter(ast): bool', () => {
    if (isInstalled) throw new CelError('installMeter() is not for expressions');
    return {
      typeCheck(checker: Checker): CelType {
        meterChecker(checker);
        return checker.boolType;
      },
      evaluate: meterEvaluator,
    };
  });
  const install = environment.parse('installMeter(0)');
  install.check();
  install();
  isInstalled = true;
  assertMetered(environment);
}
