import { type ASTNode, type Environment, EvaluationError } from '@marcbachmann/cel-js';
import { CelError, newBudget, STEPS, spend, spendOnText, withBudget } from './budget.ts';
import { spendOnWalk } from './values.ts';

// The library limits an expression's size but not its cost. It hands macros its checker and its evaluator, through
// which every node passes, so the meter takes their methods over. The tests of cost guard this across upgrades.

interface Type {
  readonly name: string;
}

type Node = ASTNode & {
  checkedType?: Type;
  evaluate(evaluator: Evaluator, node: Node, scope: unknown): unknown;
};

interface Checker {
  readonly dynType: Type;
  readonly boolType: Type;
  check(node: ASTNode, scope: unknown): Type;
}

interface Evaluator {
  run(node: ASTNode, scope: unknown): unknown;
  tryEval(node: ASTNode, scope: unknown): unknown;
  debugType(value: unknown): Type;
  debugTypeDeep(value: unknown): Type;
}

const FAILURE_STEPS = 100;
const MAX_TYPE_NAME = 64;

function lengthOf(value: unknown): number {
  return typeof value === 'string' || Array.isArray(value) ? Math.max(1, value.length) : 1;
}

/** Runs on each operand before the operation does. `others` is the product of the lengths of the operands so far. */
type Guard = (operand: unknown, others: number) => void;

const search: Guard = (operand, others) => spend((lengthOf(operand) * others) / 256);

function accepts(pattern: RegExp, what: string): Guard {
  return (operand) => {
    if (typeof operand === 'string' && !pattern.test(operand)) throw new CelError(`the text is not ${what}`);
  };
}

/** Operations that cost more than their operands' length, or that read too much as a number, such as '' as 0. */
const GUARDS: Readonly<Record<string, Guard>> = {
  '==': spendOnWalk,
  '!=': spendOnWalk,
  in: (operand) => Array.isArray(operand) && spendOnWalk(operand),
  contains: search,
  indexOf: search,
  lastIndexOf: search,
  split: search,
  join(operand, others) {
    spendOnWalk(operand);
    spendOnText(lengthOf(operand) * others);
  },
  int: accepts(/^[+-]?\d{1,20}$/, 'an integer'),
  uint: accepts(/^\d{1,20}$/, 'an unsigned integer'),
  duration: accepts(/^[+-]?(\d{1,19}(\.\d{1,19})?(h|m|s|ms|us|µs|ns)){1,6}$/, 'a duration'),
};

/** `getHours('Europe/Paris')` and its like load a time zone on each call. */
const timeZone: Guard = (operand) => typeof operand === 'string' && spend(5000);

function guardOf(node: ASTNode): Guard | undefined {
  const name = node.op === 'call' || node.op === 'rcall' ? node.args[0] : node.op;
  if (name.startsWith('get')) return timeZone;
  return Object.hasOwn(GUARDS, name) ? GUARDS[name] : undefined;
}

function spendOnResult(node: ASTNode, value: unknown): void {
  if (typeof value === 'string' || value instanceof Uint8Array) spendOnText(value.length);
  else if (Array.isArray(value) && (node.op === '+' || node.op === 'rcall')) spend(value.length);
}

/** The parts of `has(a[0].b)`. The library's own `has` takes only a chain of names. */
function presenceTest(node: ASTNode): readonly [ASTNode, string] | undefined {
  if (node.op !== 'call' || node.args[0] !== 'has' || node.args[1].length !== 1) return undefined;
  const [field] = node.args[1];
  return field?.op === '.' ? field.args : undefined;
}

function evaluateNode(evaluator: Evaluator, node: Node, scope: unknown): unknown {
  // The library builds map literals as plain objects, which drop keys such as "constructor".
  if (node.op === 'map') {
    return new Map(node.args.map(([key, value]) => [evaluator.run(key, scope), evaluator.run(value, scope)]));
  }
  const test = presenceTest(node);
  if (!test) return node.evaluate(evaluator, node, scope);
  const holder = evaluator.run(test[0], scope);
  return holder instanceof Map && holder.has(test[1]);
}

function meterEvaluator(evaluator: Evaluator): void {
  let parent: { readonly node: ASTNode; others: number } | undefined;
  evaluator.run = (node, scope) => {
    spend(1);
    const outer = parent;
    parent = { node, others: 1 };
    let value: unknown;
    try {
      value = evaluateNode(evaluator, node as Node, scope);
    } catch (error) {
      spend(FAILURE_STEPS / 10);
      throw error;
    } finally {
      parent = outer;
    }
    spendOnResult(node, value);
    if (outer) {
      guardOf(outer.node)?.(value, outer.others);
      outer.others *= lengthOf(value);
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
  // The library keeps every type that it has named, so data must not be able to make new ones.
  evaluator.debugTypeDeep = evaluator.debugType;
}

function meterChecker(checker: Checker): void {
  const check = checker.check.bind(checker);
  checker.check = (node, scope) => {
    const test = presenceTest(node);
    if (test) {
      checker.check(test[0], scope);
      (node as Node).checkedType = checker.boolType;
    }
    const type = check(node, scope);
    // Each level of `{a: a}` doubles the name of its type.
    return type.name.length > MAX_TYPE_NAME ? checker.dynType : type;
  };
}

export function isMissing(error: unknown): boolean {
  return error instanceof EvaluationError && (error.code === 'no_such_key' || error.code === 'index_out_of_bounds');
}

/** `default(a.b.c, x)`: x if a key on the way is missing, or the value is null. Any other failure stays one. */
function defaultMacro({ args: [wanted, fallback] }: { args: [ASTNode, ASTNode] }): object {
  return {
    async: false,
    typeCheck(checker: Checker, _macro: unknown, scope: unknown): Type {
      checker.check(wanted, scope);
      checker.check(fallback, scope);
      return checker.dynType;
    },
    evaluate(evaluator: Evaluator, _macro: unknown, scope: unknown): unknown {
      const value = evaluator.tryEval(wanted, scope);
      if (value === null || isMissing(value)) return evaluator.run(fallback, scope);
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
  if (STEPS - budget.left < PROBE_STEPS) {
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
      typeCheck(checker: Checker): Type {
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
