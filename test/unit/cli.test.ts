import * as fc from 'fast-check';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { parseName, parseSelector, parseTimeout } from '../../cli/args/parsers.ts';
import { LiveText } from '../../cli/output/live-text.ts';
import { detailLines, overviewLines } from '../../cli/output/status-view.ts';
import { escapeControls, plain, table, truncate, wrap } from '../../cli/output/terminal.ts';
import { loadUnicodeWidths } from '../../cli/output/text-width.ts';
import { shortName } from '../../lib/api/fields.ts';
import { deliveryName } from '../../lib/api/names.ts';
import { parseYaml, readInline } from '../../lib/manifests/read.ts';
import { timeAfter } from '../../lib/operations/bundles.ts';
import { parseBundleFile } from '../../lib/operations/push/bundle-file.ts';
import { splitIntoSecrets } from '../../lib/operations/push/uploads.ts';
import { summarizeBundles } from '../../lib/operations/status/summary.ts';
import { watcherWarning } from '../../lib/operations/status/watcher-health.ts';
import { deriveConditions, unknown } from '../../lib/status/conditions.ts';
import { toYaml } from '../../lib/yaml/print.ts';
import type { Any } from '../support/cluster.ts';
import { configMap } from '../support/objects.ts';

const SEEDED = { seed: 6, numRuns: 300 };
const anyText = fc.string({
  unit: fc.oneof(fc.constantFrom(...'\u001b\r\n\u009b\u202e\u0007 :#'), fc.string({ unit: 'grapheme', maxLength: 2 })),
});

describe('flags', () => {
  test.each([
    ['env=prod, tier==web', { matchLabels: { env: 'prod', tier: 'web' } }],
    [
      'a in (x, y),!b',
      {
        matchExpressions: [
          { key: 'a', operator: 'In', values: ['x', 'y'] },
          { key: 'b', operator: 'DoesNotExist' },
        ],
      },
    ],
    [
      'x.io/a!=1,b',
      {
        matchExpressions: [
          { key: 'x.io/a', operator: 'NotIn', values: ['1'] },
          { key: 'b', operator: 'Exists' },
        ],
      },
    ],
    ['a=1,a=2', { matchLabels: { a: '1' }, matchExpressions: [{ key: 'a', operator: 'In', values: ['2'] }] }],
  ])('the selector %s means what it does to kubectl', (text, selector) => {
    expect(parseSelector(text)).toEqual(selector);
  });

  test.each(['', ' ', 'a=b,', 'a in ()', 'a in (b', 'a=b c', '=b', 'a>1', 'a=b=c'])(
    'the selector "%s" is refused',
    (text) => {
      expect(() => parseSelector(text)).toThrow();
    },
  );

  test.each(['5', '0s', '-1s', '1d', '9999h'])('the timeout %s is refused', (text) => {
    expect(() => parseTimeout(text)).toThrow('Give a time');
  });

  test('a name is accepted exactly when the API accepts it', () => {
    return fc.assert(
      fc.property(
        fc.string({ unit: fc.constantFrom(...'a1-.A/'), maxLength: 5 }),
        fc.constantFrom(1, 21),
        (stem, times) => {
          const name = stem.repeat(times);
          if (shortName.safeParse(name).success) expect(parseName(name)).toBe(name);
          else expect(() => parseName(name)).toThrow();
        },
      ),
      SEEDED,
    );
  });
});

describe('text', () => {
  beforeAll(loadUnicodeWidths);

  test.each([
    ['abcdef', 6, 'abcdef'],
    ['abcdef', 5, 'abcd…'],
    ['日本語', 6, '日本語'],
    ['日本語', 4, '日…'],
    ['e\u0301e\u0301e\u0301', 2, 'e\u0301…'],
    [['a日', 'bc'], 3, 'a…'],
  ])('%j cut to %i columns is %s', (line, width, expected) => {
    expect(plain(truncate(line, width))).toBe(expected);
  });

  test('tables and wrapping count a wide character as two columns', () => {
    expect(table(['A', 'B'], [['日本', 'x']]).map(plain)).toEqual(['A     B', '日本  x']);
    expect(wrap('日本 日本', 0, 0, 8).map(plain)).toEqual(['日本', '日本']);
  });

  test('no text can move the cursor or start a line', () => {
    return fc.assert(
      fc.property(anyText, (text) => !/[\p{Cc}\p{Bidi_Control}]/u.test(escapeControls(text).replaceAll('\t', ''))),
      SEEDED,
    );
  });

  test('wrapping keeps every word, within the width', () => {
    return fc.assert(
      fc.property(fc.array(fc.stringMatching(/^[a-z]{1,12}$/), { minLength: 1, maxLength: 40 }), (words) => {
        const lines = wrap(words.join(' '), 2, 2, 30).map(plain);
        expect(lines.join(' ').trim().split(/ +/)).toEqual(words);
        expect(Math.max(...lines.map((line) => line.length))).toBeLessThanOrEqual(30);
      }),
      SEEDED,
    );
  });

  test('a live frame cannot wrap, so that wide characters leave no rows behind', () => {
    const written: unknown[] = [];
    vi.stubEnv('TERM', 'xterm');
    const terminal = { isTTY: true, columns: 10, rows: 24, write: (text: string) => written.push(text) };
    const stdout = vi.spyOn(process, 'stdout', 'get').mockReturnValue(terminal as Any);
    const live = new LiveText();
    live.show(['日本語日本語日本語']);
    live.clear();
    stdout.mockRestore();
    vi.unstubAllEnvs();
    expect(written).toEqual(['\u001b[?7l日本語日…\n\u001b[?7h', '\u001b[1F\u001b[J']);
  });

  test('YAML output reads back as the same values', () => {
    const value = fc.oneof(anyText, fc.constantFrom<unknown>('yes', '007', '1e3', '0o17', '12:30', '~', 2n ** 60n));
    return fc.assert(
      fc.property(value, (key) => void expect(parseYaml(toYaml({ key }), 'output')).toEqual([{ key }])),
      SEEDED,
    );
  });
});

test.each([
  ['kind: Deployment', 'manifests go to -f'],
  ['metadata: {name: other}\nspec: {}', 'is for the Bundle other'],
  ['metadata: {namespace: team}\nspec: {}', 'add -n team'],
  [
    'rollout: {stages: [{name: a, clusterSelector: {}, soke: 1m}]}',
    'spec.rollout.stages[0].soke: unknown field; did you mean soak?',
  ],
  ['policy: {prune: all}', 'spec.policy.prune'],
  [
    'healthChecks: [{group: a, kind: B, healthy: "true", failed: "self.("}]',
    'spec.healthChecks[0].failed: invalid CEL',
  ],
  [
    'dependsOn: [{bundle: a}, {object: {apiVersion: v1, kind: B, name: c}, ready: status.up}]',
    'spec.dependsOn[1].ready: invalid CEL: Unknown variable: status',
  ],
  ['revision: 3', 'kubeferry rollback'],
  ['mode: Report\n---\nmode: Enforce', 'must hold one Bundle'],
])('the Bundle file %j is refused with its cause', (text, cause) => {
  expect(() => parseBundleFile(text, 'bundle.yaml', { namespace: 'kubeferry', bundle: 'web' })).toThrow(cause);
});

test('parts are merged to fit beside other sources, and lose nothing', () => {
  const objects = Array.from({ length: 2000 }, (_, index) => configMap('a', `c${index}`));
  const manifests = readInline(objects, 'a test').map(({ manifest }) => manifest);
  expect(splitIntoSecrets(manifests, 0).length).toBeGreaterThan(6);
  expect(splitIntoSecrets(manifests, 250).length).toBeLessThanOrEqual(6);
  expect(splitIntoSecrets(manifests, 250).flatMap((part) => part.manifests)).toEqual(manifests);
  expect(() => splitIntoSecrets(manifests, 256)).toThrow('more than 256 sources');
});

test('a force is later than the last one, even by a slow clock', () => {
  expect(timeAfter('2030-01-01T00:00:00.000Z', 0)).toBe('2030-01-01T00:00:00.001Z');
});

test.each([
  ['one fresh', [[0, 10, 1]], undefined],
  ['none', [], /never sent a heartbeat/],
  ['one stale', [[0, 600, 1]], /nothing is running.*10m/],
  [
    'one of three missing',
    [
      [0, 10, 3],
      [2, 10, 3],
    ],
    /shard 1 of 3/,
  ],
  [
    'a retired shard',
    [
      [0, 10, 1],
      [1, 9000, 2],
    ],
    undefined,
  ],
])('heartbeats: %s', (_, beats, expected) => {
  const now = Date.parse('2030-01-01T00:00:00Z');
  const leases = beats.map(([shard, age, shards]) => ({
    metadata: { name: `kubeferry-watch-${shard}`, annotations: { 'kubeferry.dev/shards': String(shards) } },
    spec: { renewTime: new Date(now - age! * 1000).toISOString() },
  }));
  expect(watcherWarning(leases, now)).toEqual(expected && expect.stringMatching(expected));
});

describe('status', () => {
  const APPLIED = { status: 'True', reason: 'Applied', message: '' };
  const FAILED = { status: 'False', reason: 'ManifestsFailed', message: 'refused' };

  function observed(name: string, spec: Any, applied: Any, generation = 1): Any {
    const conditions = Object.entries(deriveConditions(applied)).map(([type, diagnosis]) => ({
      type,
      ...diagnosis,
      observedGeneration: 1,
    }));
    return {
      metadata: { name, namespace: 'kubeferry', uid: 'u', generation },
      spec,
      status: { observedGeneration: 1, revision: 2, conditions },
    };
  }
  const delivery = (bundle: string, cluster: string, applied: Any, generation?: number) =>
    observed(deliveryName(bundle, cluster), { bundle, bundleUid: 'u', cluster, revision: 2 }, applied, generation);

  test('200 clusters fit 80 columns and a screen, with problems first', () => {
    const clusters = Array.from({ length: 200 }, (_, index) => `production-${index}`);
    const deliveries = clusters.flatMap((cluster, index) => [
      delivery('api', cluster, APPLIED),
      delivery('web', cluster, index % 40 === 39 ? FAILED : APPLIED),
    ]);
    const rows = summarizeBundles([observed('api', {}, APPLIED), observed('web', {}, FAILED)], deliveries);
    const lines = overviewLines(rows, undefined, 'kubeferry', 80).map(plain);
    expect(lines.slice(0, 4)).toEqual([
      'BUNDLE  REV  STATE   READY    production-119  production-159  production-199',
      'web     2    Failed  195/200  Failed          Failed          Failed',
      'api     2    Ready   200/200  Ready           Ready           Ready',
      'Not shown: 2 more clusters not ready, 195 clusters where all is ready.',
    ]);
    expect(detailLines(rows[0]!).length).toBeLessThan(10);
  });

  test('a cause that is also a warning is told once', () => {
    const cause = 'cluster lab is not registered';
    const bundle = observed('web', {}, unknown('NoClusters', cause));
    bundle.status.warnings = [cause, 'overrides[0] matches no manifest'];
    expect(
      detailLines(summarizeBundles([bundle], [])[0]!)
        .map(plain)
        .slice(1),
    ).toEqual([`  ${cause}`, '', 'Warnings:', '  overrides[0] matches no manifest']);
  });

  test.each([
    ['a stale success', observed('web', {}, APPLIED, 2), delivery('web', 'a', APPLIED), 'Unseen', 'Unseen'],
    [
      'a stale failure',
      observed('web', {}, unknown('Progressing', '')),
      delivery('web', 'a', FAILED, 2),
      'Updating',
      'Updating',
    ],
    ['a sum that lags its Delivery', observed('web', {}, APPLIED), delivery('web', 'a', FAILED), 'Failed', 'Failed'],
  ])('%s is not shown as current', (_, bundle, one, state, cell) => {
    expect(summarizeBundles([bundle], [one])).toMatchObject([{ state, clusters: [{ state: cell }] }]);
  });
});
