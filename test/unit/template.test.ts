import { globSync, readFileSync } from 'node:fs';
import * as fc from 'fast-check';
import { loadAll } from 'js-yaml';
import { describe, expect, test } from 'vitest';
import { toJson } from '../../lib/base/json.ts';
import { fillTemplates, hasTemplate } from '../../lib/render/template.ts';

import { CASES, hasCases } from '../support/cases.ts';

const context = {
  cluster: { name: 'prod-eu', labels: { region: 'eu', 'example.com/tier': 'gold' }, annotations: {} },
  inputs: {
    settings: { replicas: '3', debug: 'true', zip: '007', empty: '', json: '{"a":[1,2.5],"n":9007199254740993}' },
    db: { password: 'hunter2-xyz', json: '{"user":"root-user","port":5432}' },
  },
  targetNamespace: 'web',
  secretInputs: ['db'],
};

function manifest(value, metadata = {}) {
  return { apiVersion: 'v1', kind: 'Thing', metadata: { name: 'a', ...metadata }, spec: { value } };
}

function fill(value, changes = {}) {
  return fillTemplates(manifest(value), { ...context, ...changes });
}

describe('a template', () => {
  test.each([
    ['cluster.name', 'prod-eu'],
    ["cluster.labels['example.com/tier'] + targetNamespace", 'goldweb'],
    ['inputs.settings.zip', '007'],
    ['int(inputs.settings.replicas) * 2', 6],
    ['int(inputs.settings.zip)', 7],
    ['double(inputs.settings.replicas) / 2.0', 1.5],
    ['bool(inputs.settings.debug)', true],
    ["default(inputs.settings.none, 'x')", 'x'],
    ['default(int(inputs.none.none), 2)', 2],
    ["default(inputs.settings.empty, 'x')", ''],
    ["cluster.labels[?'zone'].orValue('a')", 'a'],
    ["has(inputs['settings'].zip) ? 1 : 2", 1],
    ["toBase64('é')", 'w6k='],
    ["fromBase64('w6k=\\n')", 'é'],
    ["'%s:%03d %.2f %x %3s 100%%'.format([cluster.name, -7, 1.5, 255, 'a'])", 'prod-eu:-07 1.50 ff   a 100%'],
    ['cluster.labels', context.cluster.labels],
    ["cluster.labels.merge({'region': 'us', 'n': 1})", { region: 'us', n: 1, 'example.com/tier': 'gold' }],
    ['fromJson(inputs.settings.json)', { a: [1, 2.5], n: 9007199254740993n }],
    ['fromJson(inputs.settings.json).a[0] + 1', 2],
    ["toJson({'b': {'c': 1}, 'a': [true, null]})", '{"a":[true,null],"b":{"c":1}}'],
    ["cluster.labels.map(k, k + '=' + cluster.labels[k]).join(',')", 'example.com/tier=gold,region=eu'],
    ["'b,a'.split(',').sort()", ['a', 'b']],
    ["cluster.name.replace('-', '$&').trimPrefix('pr').trimSuffix('u').upperAscii()", 'OD$&E'],
    ["'v1.22.3'.find('[0-9]{2}')", '22'],
    ["'a\\nb'.indent(2)", '  a\n  b'],
    ["sha256('abc').substring(0, 8)", 'ba7816bf'],
    ["timestamp(0) + duration('90s')", '1970-01-01T00:01:30Z'],
    ["{'a': {'b': '}}'}}", { a: { b: '}}' } }],
    ['"\\"}}" + r\'\\d\' + """ " }}"""', '"}}\\d " }}'],
    ["'{{ferry 1 }}'", '{{ferry 1 }}'],
    ['null', null],
  ])('gives the value of %s', (expression, value) => {
    const { object, error } = fill(`{{ferry ${expression} }}`);
    expect(error).toBeUndefined();
    expect(object).toEqual(manifest(value));
  });

  test.each([
    ['{{ferry 1 }}{{ferry 2}}', '12'],
    ['{{ferry 1 }}\n', '1\n'],
    [
      '{{ .Values.x }} {{ferry\ncluster.name }} {{ferryboat}} {{ ferry 1 }}',
      '{{ .Values.x }} prod-eu {{ferryboat}} {{ ferry 1 }}',
    ],
    ['{"on":{{ferry true }}}', '{"on":true}'],
  ])('is text inside %j', (text, value) => {
    expect(fill(text)).toEqual({ object: manifest(value), derived: [] });
  });

  test('passes any input through as the same string, and never scans it', () => {
    const text = fc.oneof(
      fc.string({ unit: 'grapheme' }),
      fc.constantFrom('yes', '007', '"a"\nb: c', '{{ferry 1 }}', '$&'),
    );
    const property = fc.property(text, (x) => {
      const values = [
        '{{ferry inputs.a.x }}',
        '<{{ferry inputs.a.x }}>',
        '{{ferry fromBase64(toBase64(inputs.a.x)) }}',
      ];
      expect(fill(values, { inputs: { a: { x } } }).object.spec.value).toEqual([x, `<${x}>`, x]);
    });
    return fc.assert(property, { seed: 1 });
  });

  test('leaves out a field or item whose optional value is absent', () => {
    const absent = '{{ferry inputs.settings.?none }}';
    const { object } = fill({ a: absent, b: [absent, '{{ferry inputs.settings.?zip }}'] });
    expect(object).toStrictEqual(manifest({ b: ['007'] }));
  });

  test('keeps names, labels and annotations strings', () => {
    const metadata = { name: '{{ferry 1 }}', labels: { a: '{{ferry true }}' }, annotations: "{{ferry {'n': 2} }}" };
    const { object } = fillTemplates(manifest(0, metadata), context);
    expect(object.metadata).toStrictEqual({ name: '1', labels: { a: 'true' }, annotations: { n: '2' } });
    expect(fillTemplates(manifest(0, { namespace: "{{ferry '' }}" }), context).error).toContain('empty');
  });

  test('changes no input, and treats __proto__ as a key', () => {
    const value = Object.freeze(JSON.parse('{"__proto__":"{{ferry {\'__proto__\': {\'x\': 1}} }}"}'));
    expect(toJson(fill(value).object.spec.value)).toBe('{"__proto__":{"__proto__":{"x":1}}}');
  });

  test.skipIf(!hasCases)('leaves kube-prometheus unchanged', { timeout: 60_000 }, () => {
    const objects = globSync(`${CASES}/apps/kube-prometheus/v1/**/*.yaml`).flatMap((file) =>
      loadAll(readFileSync(file, 'utf8')),
    );
    expect(toJson(objects)).toContain('{{ $labels');
    expect(hasTemplate(toJson(objects))).toBe(false);
    for (const object of objects.filter((object) => object?.metadata)) {
      expect(toJson(fillTemplates(object, context))).toBe(toJson({ object, derived: [] }));
    }
  });
});

describe('a failed template', () => {
  test('names the field, the expression and the cause, and the rest is filled', () => {
    const value = [{ 'a.b': '{{ferry inputs.settings.none }}' }, '{{ferry 1 }}'];
    const { object, error } = fillTemplates(manifest(value, { name: '{{ferry cluster.name }}' }), context);
    expect(error).toBe('spec.value[0]["a.b"]: {{ferry inputs.settings.none }}: inputs.settings.none does not exist');
    expect(object).toEqual(manifest([value[0], 1], { name: 'prod-eu' }));
  });

  test.each([
    ['{{ferry cluster.name', 'no closing }}'],
    ['{{ferry 1 + }}', 'Unexpected'],
    ['{{ferry self }}', 'Unknown variable'],
    ['a{{ferry cluster.labels }}', 'use toJson()'],
    ['a{{ferry inputs.settings.?none }}', 'use default()'],
    ['{{ferry int(inputs.settings.empty) }}', 'not an integer'],
    ['{{ferry default(int(cluster.name), 1) }}', 'not an integer'],
    ['{{ferry 1.0 / 0.0 }}', 'not finite'],
    ["{{ferry b'a' }}", 'no bytes'],
    ['{{ferry type(1) }}', 'no form in JSON'],
    ["{{ferry fromBase64('/w==') }}", 'not UTF-8'],
    ["{{ferry '%s %s'.format([1]) }}", 'too few'],
    ["{{ferry '%d'.format(['1']) }}", 'needs a number'],
  ])('%s says why', (text, cause) => {
    expect(fill(text).error).toContain(cause);
  });

  test.each([
    'bool($)',
    'int($)',
    'double($)',
    'duration($)',
    'timestamp($)',
    'timestamp(0).getHours($)',
    'cluster.labels[$]',
    'fromJson($)',
    'bytes($).json()',
    'fromBase64($)',
    "'a'.matches($ + '(')",
    '$ + 1',
    "($ + '%z').format([])",
    '[1][fromJson(inputs.db.json).port]',
    '9223372036854770000 + fromJson(inputs.db.json).port * 10000',
  ])('%s quotes no input', (expression) => {
    const { error } = fill(`{{ferry ${expression.replace('$', 'inputs.db.password')} }}`);
    expect(error).toMatch(/^spec\.value: /);
    expect(error).not.toMatch(/hunter|5432|9223372036909/);
  });

  test('shares one budget across a manifest, which is still named', () => {
    const inputs = { a: { big: 'x'.repeat(1_000_000) } };
    const object = {
      spec: Array(1000).fill('{{ferry inputs.a.big }}'),
      apiVersion: 'v1',
      kind: 'A',
      metadata: { name: '{{ferry 1 }}' },
    };
    const filled = fillTemplates(object, { ...context, inputs });
    expect(filled.error).toMatch(/^spec\[\d\d?\].*costs more/);
    expect(filled.object.metadata.name).toBe('1');
  });
});

test.each([
  ['x{{ferry inputs.db.password.upperAscii() }}', ['HUNTER2-XYZ']],
  ["{{ferry fromJson(inputs['db'].json) }}", ['5432', 'root-user']],
  ["{{ferry inputs['d' + 'b'].password }}", ['hunter2-xyz']],
  ['{{ferry cel.bind(all, inputs, all.db.password) }}', ['hunter2-xyz']],
  ["{{ferry [1].map(n, {'a': inputs.?db.?password}) }}", ['hunter2-xyz']],
  ['{{ferry default(cluster.none, inputs.db.password) }}', ['hunter2-xyz']],
  ["{{ferry inputs.settings.zip + inputs['settings'].zip + 'inputs.db' }}", []],
])('results that may come from a Secret are listed for %s', (text, derived) => {
  expect(fill(text).derived).toEqual(derived);
});
