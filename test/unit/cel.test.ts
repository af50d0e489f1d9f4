import { Environment } from '@marcbachmann/cel-js';
import * as fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { evaluatePredicate } from '../../lib/cel/expression.ts';
import { installMeter } from '../../lib/cel/meter.ts';

const self = {
  metadata: { namespace: 'web', labels: { 'app.kubernetes.io/name': 'api' } },
  spec: { replicas: 3, ratio: 0.5, big: 9007199254740993n, none: null, ports: [80, 443], odd: { constructor: 'x' } },
  status: { ready: 2, conditions: [{ type: 'Ready', status: 'True', observedGeneration: 4 }] },
};

function repeated(times, seed, step, last) {
  const binds = Array.from({ length: times }, (_, n) => `cel.bind(v${n + 1}, ${step.replaceAll('$', `v${n}`)}, `);
  return `cel.bind(v0, ${seed}, ${binds.join('')}${last.replaceAll('$', `v${times}`)}${')'.repeat(times + 1)}`;
}

describe('an object in CEL', () => {
  test.each([
    'self.status.ready >= self.spec.replicas - 1',
    'self.spec.replicas == 3 && self.spec.replicas == 3.0 && self.spec.replicas / 2 == 1',
    'type(self.spec.replicas) == int && type(self.spec.ratio) == double && type(self.spec) == map',
    'self.spec.ratio * 2.0 == 1.0 && self.spec.ratio < 1',
    "type(fromJson('[9223372036854775808]')[0]) == double",
    'self.spec.big - 1 == 9007199254740992',
    'self.spec.ports == [80, 443] && 443 in self.spec.ports && self.spec.ports.map(p, p + 1)[0] == 81',
    "self.status.conditions.exists(c, c.type == 'Ready' && c.observedGeneration % 2 == 0)",
    'has(self.status.conditions[0].type) && !has(self.status.conditions[0].reason)',
    "self.metadata.namespace == 'web' && 'app.kubernetes.io/name' in self.metadata.labels",
    "self.metadata.labels == {'app.kubernetes.io/name': 'api'} && size(self.metadata) == 2",
    "self.metadata.all(key, key in ['labels', 'namespace'])",
    'self.spec.none == null && self.spec.replicas != null && self.spec != null && self.spec.ports != null',
    "self.spec.odd.constructor == 'x' && {'constructor': 1}.constructor == 1",
    "!has(self.toString) && !('__proto__' in self)",
    'self.?nothing.?here.orValue(7) == 7 && default(self.nothing.here, 7) == 7',
    'self.nothing || true // a comment',
    'has(self.status.conditions[0].type)',
    "self.metadata.namespace.matches('^(?P<first>w)[[:alpha:]]+$') && matches('ABC', '(?i)b')",
    "!('a'.indent(60).replace(' ', 'a') + '!').matches('^(a+)+$')",
    "timestamp('2026-01-01T00:00:00Z') + duration('1h30m') > timestamp('2026-01-01T01:00:00Z')",
    "size(self.spec.ports + ['a']) == 3 && {1: 'a'}[1] == 'a'",
  ])('%s', (expression) => {
    expect(evaluatePredicate(expression, self)).toEqual({ ok: true, value: true });
  });

  test('does arithmetic on any JSON integers as ints', () => {
    const property = fc.property(fc.integer(), fc.integer({ min: 1 }), (a, b) => {
      const expression = 'self.a / self.b[0] == self.quotient';
      expect(evaluatePredicate(expression, { a, b: [b], quotient: Math.trunc(a / b) })).toEqual({
        ok: true,
        value: true,
      });
    });
    return fc.assert(property, { seed: 1 });
  });

  test('reads only the fields that the expression names', () => {
    const unread = Object.defineProperty({ ready: true }, 'huge', {
      enumerable: true,
      get: () => expect.unreachable(),
    });
    expect(evaluatePredicate('self.ready', unread)).toEqual({ ok: true, value: true });
  });

  test.each([
    ['self.status.phase == "Up"', 'missing', 'self.status.phase does not exist'],
    ['self.spec.ports[2] == 1', 'missing', 'self.spec.ports[2] does not exist'],
    ['self.spec.replicas', 'other', 'not true or false'],
    ['self.spec.replicas + "a" == "a"', 'other', 'no such overload'],
    ['self.spec.replicas / 0 == 1', 'other', 'division by zero'],
    ['"a".matches("(?=a)")', 'other', 'not valid RE2'],
    ['self.spec ==', 'invalid', 'Unexpected'],
    ['true) || (true', 'invalid', 'Unexpected'],
    ['', 'invalid', 'Unexpected'],
    ['inputs.a', 'invalid', 'Unknown variable: inputs'],
    ['installMeter(0)', 'invalid', 'not valid CEL'],
    [`'${'a'.repeat(5000)}' == ''`, 'invalid', 'longer than 4096'],
  ])('explains failure %#', (expression, cause, message) => {
    expect(evaluatePredicate(expression, self)).toEqual({
      ok: false,
      cause,
      message: expect.stringContaining(message),
    });
  });
});

describe('cost', () => {
  const numbers = Array.from({ length: 2000 }, (_, n) => n);
  const large = { n: numbers, s: 'a'.repeat(500_000), m: Object.fromEntries(numbers.map((n) => [`k${n}`, n])) };

  test.each([
    ['nested comprehensions', 'self.n.all(a, self.n.all(b, self.n.all(c, true)))'],
    ['failures that are swallowed', 'self.n.exists(a, self.n.exists(b, self.n.exists(c, self.no))) || true'],
    ['a fallback around the excess', 'default(self.n.map(a, self.n.map(b, 1)), true)'],
    ['maps listed again and again', 'self.n.all(a, self.n.all(b, self.m.exists(k, true)))'],
    ['string doubling', repeated(40, "'ab'", '$ + $', 'size($) > 0')],
    ['bytes doubling', repeated(40, "b'ab'", '$ + $', 'size($) > 0')],
    ['list doubling', repeated(40, '[1]', '$ + $', 'size($) > 0')],
    ['comparing shared parts', repeated(40, '[1]', '[$, $]', '$ == $')],
    ['searching shared parts', repeated(40, '[1]', '[$, $]', '$ in [$]')],
    ['printing shared parts', repeated(40, '[1]', '[$, $]', "toJson($) == ''")],
    ['returning shared parts', repeated(40, '[1]', '[$, $]', '$')],
    ['types that double', repeated(40, '{1: 1}', '{$: $}', '$ == $')],
    ['joining shared strings', repeated(12, '[self.s]', '$ + $', "$.join() == ''")],
    ['a long separator', "self.n.map(a, '').join(self.s) == ''"],
    ['a long replacement', "self.s.replace('a', self.s) == ''"],
    ['a long needle', "self.s.lastIndexOf(self.s.substring(250000) + 'b') > 0"],
    ['a large pattern', "self.s.matches('(a?){1000}b')"],
    ['many patterns', "self.n.all(a, self.n.all(b, !'x'.matches('\\\\pL{50}' + string(b))))"],
    ['ignoring case in wide ranges', `'x'.matches(r'(?i)${'[B-\\x{1e942}]'.repeat(30)}')`],
    ['time zones', "self.n.all(a, timestamp(a).getHours('Europe/Paris') >= 0)"],
  ])('is bounded for %s', (_name, expression) => {
    expect(evaluatePredicate(expression, large)).toMatchObject({
      ok: false,
      message: expect.stringContaining('costs more'),
    });
    expect(evaluatePredicate('self.n.all(a, a < size(self.n))', large)).toEqual({ ok: true, value: true });
  });
});

describe('installMeter', () => {
  test('refuses to evaluate outside a budget', () => {
    const environment = new Environment();
    installMeter(environment);
    expect(() => environment.parse('dyn(1 + 1)')()).toThrow('costs more');
  });

  test('fails if the library no longer runs nodes through the evaluator that it hands to macros', () => {
    class Unhookable extends Environment {
      registerFunction(signature, newMacro) {
        return super.registerFunction(signature, (call) => {
          const macro = newMacro(call);
          return { ...macro, evaluate: (evaluator, ...rest) => macro.evaluate(Object.create(evaluator), ...rest) };
        });
      }
    }
    expect(() => installMeter(new Unhookable())).toThrow('cannot be limited');
  });
});
