import { brotliCompressSync, constants, gzipSync } from 'node:zlib';
import * as fc from 'fast-check';
import { dump } from 'js-yaml';
import { describe, expect, test } from 'vitest';
import { LIMITS } from '../../lib/api/names.ts';
import { collectManifests } from '../../lib/manifests/collect.ts';
import { SourceError } from '../../lib/manifests/manifest.ts';
import { parseYaml, readInline, readManifests } from '../../lib/manifests/read.ts';
import { readSourceData } from '../../lib/sources/source-data.ts';
import { newParseBudget } from '../../lib/yaml/budget.ts';

const config = (name, rest = '') => `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: ${name}\n${rest}`;
const object = (name, rest) => ({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name }, ...rest });
const read = (text) => readManifests(text, 'f.yaml');
const places = (located) =>
  located.map(({ manifest, origin, line }) => `${manifest.object.metadata.name} ${origin}:${line}`);
const sourceOf = (data) => new Map(Object.entries(data).map(([key, value]) => [key, Buffer.from(value)]));

function refusal(step) {
  try {
    step();
  } catch (error) {
    expect(error).toBeInstanceOf(SourceError);
    return error.message;
  }
  throw new Error('it was accepted');
}

describe('reading', () => {
  test('places each object at its first line, in Lists and JSON too', () => {
    const items = ['b', 'c'].map((name) => `- metadata:\n    name: ${name}\n`).join('');
    const json = ['d', 'e'].map((name) => JSON.stringify(object(name))).join('\n\n');
    const text = `---\n# note\n${config('a')}---\napiVersion: v1\nkind: ConfigMapList\nitems:\n${items}---\n${json}`;
    expect(places(read(text))).toEqual(['a f.yaml:3', 'b f.yaml:11', 'c f.yaml:13', 'd f.yaml:16', 'e f.yaml:18']);
  });

  test('reuses an unchanged document, at its new place', () => {
    const [before] = read(`${config('kept')}---\n${config('x')}`);
    const [, after] = readManifests(`${config('z')}---\n${config('kept')}`, 'other');
    expect(after.manifest).toBe(before.manifest);
    expect(places([after])).toEqual(['kept other:6']);
  });

  test('gives one digest to an object, however it is written', async () => {
    const value = fc.jsonValue({ maxDepth: 3, stringUnit: 'grapheme' });
    const property = fc.property(value, fc.integer({ min: -1, max: 3 }), (spec, flowLevel) => {
      const given = object('a', { spec });
      const texts = [
        JSON.stringify(given),
        JSON.stringify(given, null, 2),
        dump(given, { flowLevel, forceQuotes: true }),
      ];
      const [{ manifest }] = readInline([given], 'inline');
      for (const text of texts) expect(read(text)[0].manifest.json).toBe(manifest.json);
    });
    await fc.assert(property, { seed: 1, numRuns: 300 });
  });

  test('drops what a server or an earlier delivery added, and leaves its input alone', () => {
    const metadata = {
      name: 'a',
      uid: 'u',
      resourceVersion: '1',
      generation: 2,
      deletionTimestamp: 't',
      managedFields: [{}],
      finalizers: [],
      labels: { 'kubeferry.dev/cluster': 'lab' },
      annotations: { 'kubeferry.dev/owner': 'x', 'deployment.kubernetes.io/revision': '3', kept: 'yes' },
    };
    const given = object('a', { metadata, status: {}, stringData: { k: 'v' } });
    const before = structuredClone(given);
    expect(readInline([given], 'inline')[0].manifest.object).toEqual(
      object('a', { metadata: { name: 'a', annotations: { kept: 'yes' } }, stringData: { k: 'v' } }),
    );
    expect(given).toEqual(before);
  });

  test("keeps the nulls in a delivered Bundle's patches", () => {
    const overrides = [
      { patch: { spec: { replicas: null } } },
      { jsonPatch: [{ op: 'add', path: '/a', value: null }] },
    ];
    const bundle = object('a', {
      apiVersion: 'kubeferry.dev/v1alpha1',
      kind: 'Bundle',
      spec: { overrides, mode: null },
    });
    expect(readInline([bundle], 'inline')[0].manifest.object.spec).toEqual({ overrides });
  });

  test('delivers a named object that has a field called items', () => {
    expect(places(read(config('a', 'items: []\n')))).toEqual(['a f.yaml:1']);
  });

  test('leaves templates in names and annotations for later', () => {
    const text = config('"a-{{ferry 4 / 2 }}"', '  annotations: {kubeferry.dev/prune: "{{ferry inputs.a.b }}"}\n');
    expect(places(read(text))).toEqual(['a-{{ferry 4 / 2 }} f.yaml:1']);
  });

  test('parses plain documents in the same dialect, with their nulls', () => {
    expect(parseYaml('a: yes\nb:\n---\n---\n- 0644\n- 9007199254740993', 'f')).toEqual([
      { a: true, b: null },
      [420, 9007199254740993n],
    ]);
  });
});

describe('refusing', () => {
  const annotated = (pair) => config('a', `  annotations:\n    ${pair}\n`);

  test.each([
    [config('a', 'data:\n  k: v\n l: w\n'), /^f.yaml:12: invalid YAML: bad indentation/],
    [config('a', 'data:\n  k: "v\n  l: w\n  m: x\n'), /^f.yaml:12: invalid YAML: a quote or bracket .* not closed/],
    ['{\n"kind": "A",\n"a": 1 "b": 2\n}', /^f.yaml:8: invalid YAML: missed comma/],
    [config('{{ .Values.name }}'), /^f.yaml:9: .*unrendered Helm template/],
    [config('"{{ .Release.Name }}-web"'), /^f.yaml:6: .*unrendered Helm template/],
    [`{{- if .Values.on }}\n${config('a')}{{- end }}\n`, /^f.yaml:6: .*unrendered Helm template/],
    [config('a', '  labels:\n    {{- include "x" . | nindent 4 }}\n'), /^f.yaml:11: .*unrendered Helm template/],
    [config('{{ferry cluster.name }}'), /^f.yaml:9: .*must be in quotes/],
    [config('a').replace(/^(?=.)/gm, '\u00a0'), /^f.yaml:6: the object has no kind/],
    ['apiVersion: v1\nmetadata: {name: a}', /^f.yaml:6: the object has no kind/],
    ['apiVersion: ../v1\nkind: A\nmetadata: {name: a}', /apiVersion is not well formed/],
    ['apiVersion: v1\nkind: A\nmetadata: {generateName: a-}', /no metadata.name; generateName/],
    ['{"kind": "List", "items": [null, {"kind": "A"}]}', /^f.yaml:6: items\[1\]: the object has no apiVersion/],
    ...['.', '..', 'a/b', 'a%2F'].map((name) => [config(name), /metadata.name cannot be part of a URL/]),
    [config('a', '  namespace: ..\n'), /metadata.namespace cannot be part of a URL/],
    [config('a', '  labels: {version: 1.0}\n'), /labels\["version"\] must be a string/],
    [annotated('kubeferry.dev/prun: "{{ferry x }}"'), /^f.yaml:6: unknown .* did you mean kubeferry.dev\/prune\?/],
    [annotated('kubeferry.dev/recreate: ifimutable'), /did you mean IfImmutable\?/],
    [config('a', `...\n${config('b')}`), /^f.yaml:11: .*must follow a line that holds only ---/],
    ['apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n', /with -k/],
  ])('names the place and cause in %j', (text, message) => {
    expect(refusal(() => read(`${config('fine')}---\n${text}`))).toMatch(message);
  });

  test('refuses bytes that would become a garbled value', () => {
    expect(refusal(() => read(Buffer.from(config('a', 'data: {k: é}'), 'latin1')))).toMatch(/^f.yaml:5: .*not UTF-8/);
  });

  test('throws only SourceError, and never quotes a value', async () => {
    const marks = [
      'hunter2',
      ...'*&!|>%@`"\'\\{}[],#?\t\n ',
      ': ',
      '- ',
      '!!',
      '!<',
      '!!int ',
      '<<: ',
      '\n%',
      '\n--- ',
    ];
    const tail = fc.array(fc.constantFrom('hunter2', 'hunter2', ...marks), { maxLength: 7 });
    const starts = fc.constantFrom(
      '',
      '{"k": ',
      config('a', 'data:\n  k: '),
      config('a', '  annotations:\n    kubeferry.dev/wave: '),
    );
    const property = fc.property(starts, tail, (start, parts) => {
      try {
        read(start + parts.join(''));
      } catch (error) {
        expect(error).toBeInstanceOf(SourceError);
        expect(error.message).toMatch(/^f.yaml:\d+: /);
        expect(error.message).not.toContain('hunter');
      }
    });
    await fc.assert(property, { seed: 1, numRuns: 10_000 });
  });
});

describe('limits', () => {
  const levels = (count, entry) => Array.from({ length: count }, (_, level) => entry(level)).join('\n');
  const many = (count) => levels(count, (index) => JSON.stringify(object(`c${index}`)));

  test.each([
    ['an alias bomb', `l0: &l0 [a]\n${levels(12, (n) => `l${n + 1}: &l${n + 1} [${`*l${n},`.repeat(9)}]`)}`, /aliases/],
    ['a long string repeated by alias', `a: &a ${'x'.repeat(2 ** 20)}\nb: [${'*a,'.repeat(70)}]`, /64 MiB/],
    ['a merge bomb', `a: &a\n${levels(2000, (n) => `  k${n}: 1`)}\nb: {<<: [${'*a,'.repeat(2000)}]}`, /aliases/],
    ['deep YAML', `a: ${'['.repeat(1e5)}`, /nested more than 500/],
    ['deep JSON', `{"a": ${'['.repeat(1e5)}12345678901234567${']'.repeat(1e5)}}`, /nested more than 500/],
    [
      'depth made of aliases',
      `l0: &l0 []\n${levels(600, (n) => `l${n + 1}: &l${n + 1} [*l${n}]`)}`,
      /nested more than 500/,
    ],
    ['a dense document', `a: [${'1,'.repeat(3e6)}]`, /too many values/],
    ['a string of countless lines', `a: |\n${' x\n'.repeat(3e6)}`, /too many values/],
    ['too many documents', many(LIMITS.objects + 1), /10,000 objects/],
    ['too many items', `{"kind":"List","items":[${many(LIMITS.objects + 1).replaceAll('\n', ',')}]}`, /10,000 objects/],
    ['too much text', '#'.repeat(LIMITS.manifestBytes + 1), /64 MiB/],
  ])('refuses %s', (_, text, message) => {
    expect(refusal(() => read(text))).toMatch(message);
  });

  test('counts mappings and lists over all documents, also those that it has read before', () => {
    const dense = JSON.stringify({ ...object('dense'), x: Array(1000).fill({}) });
    expect(read(`${dense}\n`.repeat(1990))).toHaveLength(1990);
    expect(refusal(() => read(`${dense}\n`.repeat(2000)))).toMatch(/2 million mappings and lists/);
  });

  test('accepts exactly the most objects, and counts sources together', () => {
    const allowance = newParseBudget();
    const located = readManifests(many(LIMITS.objects), 'a', allowance);
    expect(collectManifests(located)).toHaveLength(LIMITS.objects);
    expect(refusal(() => readInline([object('x')], 'b', allowance))).toMatch(/^b:1: more than 10,000 objects/);
    expect(refusal(() => collectManifests([...located, ...read(config('x'))]))).toMatch(/10,000 objects/);
  });

  test('refuses decompression bombs, also when spread over keys', () => {
    const comment = Buffer.alloc(LIMITS.manifestBytes / 2 + 1, '#');
    const br = brotliCompressSync(comment, { params: { [constants.BROTLI_PARAM_QUALITY]: 1 } });
    const gz = gzipSync(comment);
    expect(refusal(() => readSourceData(sourceOf({ 'a.br': br, 'b.gz': gz }), 's'))).toMatch(/^s\/b.gz: .*64 MiB/);
    expect(refusal(() => readSourceData(sourceOf({ 'a.gz': gz, 'b.br': br }), 's'))).toMatch(/^s\/b.br: .*64 MiB/);
  });
});

describe('sources', () => {
  test('reads keys in sorted order, compressed or not', () => {
    const data = sourceOf({ 'c.br': brotliCompressSync(config('c')), a: config('a'), 'b.gz': gzipSync(config('b')) });
    expect(places(readSourceData(data, 's'))).toEqual(['a s/a:1', 'b s/b.gz:1', 'c s/c.br:1']);
  });

  test.each([
    [{}, 's: holds no manifests'],
    [{ a: '# nothing\n' }, 's: holds no manifests'],
    [{ a: config('a'), 'b.gz': gzipSync(config('b')).subarray(0, 30) }, 's/b.gz: is not complete gzip data'],
    [{ a: config('a'), 'b.gz': '' }, 's/b.gz: is not complete gzip data'],
    [{ 'b.br': brotliCompressSync(config('b')).subarray(0, 20) }, 's/b.br: is not complete Brotli data'],
  ])('refuses an empty or damaged source (%#)', (data, message) => {
    expect(refusal(() => readSourceData(sourceOf(data), 's'))).toBe(message);
  });
});

describe('collecting', () => {
  test('keeps input order and collapses identical objects', () => {
    const located = [...read(`${config('b')}---\n${config('a')}`), ...readInline([object('b')], 'inline')];
    expect(collectManifests(located).map(({ object }) => object.metadata.name)).toEqual(['b', 'a']);
  });

  test('names both places of an object defined in two ways', () => {
    const located = [...read(config('a')), ...readInline([object('b'), object('a', { apiVersion: 'v2' })], 'inline')];
    expect(refusal(() => collectManifests(located))).toBe(
      'inline:2: ConfigMap a is already defined differently at f.yaml:1',
    );
  });

  test('refuses an empty input', () => {
    expect(refusal(() => collectManifests([]))).toMatch(/empty/);
  });
});
