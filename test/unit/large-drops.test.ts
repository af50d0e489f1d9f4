import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { readManifestFiles } from '../../cli/input/manifest-files.ts';
import {
  approvalOfManifests,
  approvedBetween,
  shortId,
  withApproval,
  withoutSpent,
} from '../../lib/drops/approvals.ts';
import { compareContent, measureDrop } from '../../lib/drops/compare.ts';
import { newlyBlank } from '../../lib/drops/judge.ts';
import { whyLarge } from '../../lib/drops/rule.ts';
import { readInline, readManifests } from '../../lib/manifests/read.ts';
import { blankKeysOf, readSourceData } from '../../lib/sources/source-data.ts';
import { CASES, hasCases } from '../support/cases.ts';
import type { Any } from '../support/cluster.ts';
import { annotated, clusterRole, configMap, deployment, namespace, object, secret } from '../support/objects.ts';

const contentOf = (sourced: Any[], settings = {}) => ({ settings, manifests: sourced.map(({ manifest }) => manifest) });
const inline = (objects: Any[], settings = {}) => contentOf(readInline(objects, 'a test'), settings);

/** The names of the objects that are lost, if the drop is large. */
function refused(from: Any, to: Any): string[] | undefined {
  const comparison = compareContent(from, to, ({ kind }) => kind !== 'ClusterRole');
  const facts = { newlyBlank: [], isApproved: () => false, isSpared: () => false };
  const { size, lost } = measureDrop(from, to, comparison, facts);
  return whyLarge(size, to.settings.policy?.maxPrune) ? lost.map(({ name }) => name) : undefined;
}

test.each([
  [2, 3, undefined, false],
  [3, 11, undefined, true],
  [3, 12, undefined, false],
  [1, 1, undefined, true],
  [0, 5, 0, false],
  [1, 100, 0, true],
  [5, 6, 5, false],
  [6, 100, 5, true],
  [5, 5, 5, true],
  [5, 10, '50%', false],
  [6, 10, '50%', true],
  [2, 3, '50%', false],
  [3, 1000, '0%', true],
  [10, 10, '99%', true],
  [10, 10, '100%', false],
])('losing %i of %i objects under maxPrune %s is large: %s', (lost, had, maxPrune, isLarge) => {
  expect(whyLarge({ had, lost, remaining: had - lost }, maxPrune) !== undefined).toBe(isLarge);
});

test('a slip makes any loss large, unless the limit is lifted', () => {
  const size = { had: 100, remaining: 99, lost: 1, slip: 'a.yaml is now blank' };
  expect(whyLarge(size, 50)).toBe('would delete 1 of 100 objects, and a.yaml is now blank');
  expect([whyLarge(size, '100%'), whyLarge({ ...size, lost: 0 })]).toEqual([undefined, undefined]);
});

describe('between two revisions', () => {
  const named = (...names: string[]) => names.map((name) => configMap(undefined, name));
  const three = named('a', 'b', 'c');
  const rest = named('rest');
  const marked = (annotations: Any) => three.map((one) => annotated(one, annotations));
  const claims = ['a', 'b', 'c'].map((name) => object('v1', 'PersistentVolumeClaim', name));
  const allowed = claims.map((one) => annotated(one, { 'allow-data-loss': 'true' }));

  test.each<[string, Any[], Any, Any, string[]?]>([
    ['plain objects count', three, {}, {}, ['a', 'b', 'c']],
    ['prune None', marked({ prune: 'None' }), {}, {}],
    ["Helm's keep", marked({ 'helm.sh/resource-policy': 'keep' }), {}, {}],
    ["Flux's disabled", marked({ 'kustomize.toolkit.fluxcd.io/prune': 'disabled' }), {}, {}],
    ['create-only', three, { policy: { update: 'CreateOnly' } }, {}],
    ['the old policy None', three, { policy: { prune: 'None' } }, {}],
    ['the new policy None', three, {}, { policy: { prune: 'None' } }],
    [
      'an annotation beats the new policy',
      marked({ prune: 'All' }),
      {},
      { policy: { prune: 'None' } },
      ['a', 'b', 'c'],
    ],
    ['absent objects', marked({ absent: 'true' }), {}, {}],
    ['test hooks', marked({ 'helm.sh/hook': 'test' }), {}, {}],
    ['claims', claims, {}, {}],
    ['claims that allow data loss count', allowed, {}, {}, ['a', 'b', 'c']],
  ])('what stays anyway is not lost: %s', (_, dropped, before, after, lost) => {
    expect(refused(inline([...dropped, ...rest], before), inline(rest, after))).toEqual(lost);
  });

  test.each<[string, Any[], Any[], string[]?]>([
    ["kustomize's suffix", named('app-6ct58987ht'), named('app-hkmtbcdfgh')],
    ['a digest', [secret(undefined, 'db-0a1b2c3d', {})], [secret(undefined, 'db-99ffee01', {})]],
    ['a word is no hash', named('app-config'), named('app-secret'), ['app-config']],
    ['a counter is no hash', named('db-shard1'), named('db-shard2'), ['db-shard1']],
    ['another base name', named('app-6ct58987ht'), named('web-hkmtbcdfgh'), ['app-6ct58987ht']],
    ['another kind', [deployment(undefined, 'a-0a1b2c3d')], [deployment(undefined, 'a-99ffee01')], ['a-0a1b2c3d']],
    [
      'survivors succeed nothing',
      named('t-00001', 't-00002', 't-00003', 't-00004'),
      named('t-00001'),
      ['t-00002', 't-00003', 't-00004'],
    ],
    ['all, though one stays', [namespace('own'), ...named('a')], named('b'), ['a']],
    ['the default namespace spelt out', named('a'), [configMap('default', 'a')]],
    ['a namespace on a cluster-scoped kind', [clusterRole('a')], [clusterRole('a', { metadata: { namespace: 'x' } })]],
    ['a name that becomes a template', named('on-a'), named('on-{{ferry cluster.name }}')],
    ['another API version', [object('x.dev/v1', 'Thing', 'a')], [object('x.dev/v2', 'Thing', 'a')]],
  ])('a new name: %s', (_, before, after, lost) => {
    expect(refused(inline(before), inline(after))).toEqual(lost);
  });

  test('a new target namespace loses the objects that follow it, and a selector is left to the clusters', () => {
    const objects = [...named('a', 'on-{{ferry cluster.name }}'), clusterRole('b'), configMap('fixed', 'c')];
    const before = inline(objects, { namespace: 'web' });
    expect(refused(before, inline(objects))).toEqual(['a', 'on-{{ferry cluster.name }}']);
    expect(refused(before, inline(objects, { namespaceSelector: {} }))).toBeUndefined();
    expect(refused(inline(objects.slice(2), { namespace: 'web' }), inline(objects.slice(2)))).toBeUndefined();
  });
});

describe('blank', () => {
  const BLANKS = [
    '',
    ' \n\t\n',
    '# a comment\n',
    '\uFEFF',
    '---\n',
    '\uFEFF---\r\n# Source: a\r\n---\r\n...\r\n',
    'null',
    '{"apiVersion":"v1","kind":"List","items":[]}',
  ];
  const full = JSON.stringify(configMap(undefined, 'a'));

  test.each(BLANKS)('%j is blank, as a file and as a key', async (text) => {
    const folder = mkdtempSync(join(tmpdir(), 'kubeferry-blank-'));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    mkdirSync(join(folder, 'sub'));
    writeFileSync(join(folder, 'full.yaml'), full);
    writeFileSync(join(folder, 'sub/blank.yaml'), text);
    const files: string[] = [];
    await readManifestFiles({ files: [folder], onBlank: (path) => files.push(path) });
    const data = new Map(Object.entries({ full: Buffer.from(full), blank: Buffer.from(text) }));
    expect([files, blankKeysOf(data.keys(), 's', readSourceData(data, 's'))]).toEqual([
      ['sub/blank.yaml'],
      ['s/blank'],
    ]);
  });

  test('a file that was blank before accounts for one file of its name', () => {
    expect(newlyBlank(['a.yaml', 'b.yaml', 'a.yaml'], [shortId('a.yaml')])).toEqual(['b.yaml', 'a.yaml']);
  });
});

describe('approvals', () => {
  const keys = Array.from({ length: 10_000 }, (_, index) => `ConfigMap/web/${'long'.repeat(60)}${index}`);

  test('name 10,000 manifests in less than an annotation may hold, and cover those only', () => {
    const approval = approvalOfManifests(4, keys);
    expect(JSON.stringify(approval).length).toBeLessThan(200_000);
    const isNamed = approvedBetween([approval], 3, 5);
    expect([keys.every((key) => isNamed([key])), isNamed(['ConfigMap/web/other'])]).toEqual([true, false]);
  });

  test('do not cover an object that a later revision delivered, or a history that has started again', () => {
    const approvals = [approvalOfManifests(4, ['Secret//a'])];
    const covers = (from: number, to: number) => approvedBetween(approvals, from, to)(['Secret//a']);
    expect([covers(4, 5), covers(1, 9), covers(5, 6), covers(1, 2)]).toEqual([true, true, false, false]);
  });

  test('lose their oldest before the Bundle grows too large', () => {
    const all = [1, 2, 3, 4, 5, 6].map((revision) => approvalOfManifests(revision, keys)).reduce(withApproval, []);
    expect(all.map(({ revision }) => revision)).toEqual([3, 4, 5, 6]);
  });

  test('are spent only when every cluster has applied a later revision', () => {
    const at = (revision: number, status = 'True'): Any => ({
      metadata: { generation: 1 },
      spec: {},
      status: { observedGeneration: 1, revision, conditions: [{ type: 'Applied', status, observedGeneration: 1 }] },
    });
    const left = (...deliveries: Any[]) =>
      withoutSpent([{ revision: 4, objects: ['Secret//a'] }], deliveries, 6).length;
    expect([left(at(5), at(6)), left(at(4), at(6)), left(at(6, 'Unknown'), at(6))]).toEqual([0, 1, 1]);
  });
});

describe.skipIf(!hasCases)('real applications', () => {
  const UPGRADED = ['ingress-nginx', 'kube-prometheus', 'metallb'];
  const RELEASES = ['metrics-server', 'podinfo', ...UPGRADED.flatMap((app) => [`${app}/v1`, `${app}/v2`])];

  function documentsOf(release: string): string[] {
    const folder = join(CASES, 'apps', release);
    const files = readdirSync(folder, { recursive: true, encoding: 'utf8' }).filter((file) => file.endsWith('.yaml'));
    const texts = files.sort().map((file) => readFileSync(join(folder, file), 'utf8'));
    return texts.flatMap((text) => text.split(/^---\n/m)).filter((document) => /^kind:/m.test(document));
  }

  const read = (documents: string[]) => documents.flatMap((document) => readManifests(document, 'a release'));

  /** The kinds of a document's objects, from its text alone. */
  function kindsIn(document: string): string[] {
    const kind = /^kind: (\w+)/m.exec(document)![1]!;
    return kind.endsWith('List') ? Array.from(document.matchAll(/^ {2}kind: (\w+)/gm), ([, item]) => item!) : [kind];
  }

  test.each(RELEASES)('each cut of %s is refused, or loses under three objects or at most a quarter', (release) => {
    const documents = documentsOf(release);
    const parsed = documents.map((document) => read([document]));
    const total = documents.flatMap(kindsIn).length;
    const cuts = documents.slice(1).map((_, index) => index + 1);
    const expected = cuts.map((cut) => {
      const kinds = documents.slice(cut).flatMap(kindsIn);
      const lost = kinds.filter((kind) => kind !== 'Namespace' && kind !== 'CustomResourceDefinition').length;
      return lost >= 3 && lost > total / 4 ? lost : undefined;
    });
    const whole = contentOf(parsed.flat());
    expect(whole.manifests).toHaveLength(total);
    expect(cuts.map((cut) => refused(whole, contentOf(parsed.slice(0, cut).flat()))?.length)).toEqual(expected);
  });

  test.each(UPGRADED)('the upgrade of %s needs no consent', (app) => {
    const [before, after] = ['v1', 'v2'].map((version) => contentOf(read(documentsOf(`${app}/${version}`))));
    expect(refused(before, after)).toBeUndefined();
  });
});
