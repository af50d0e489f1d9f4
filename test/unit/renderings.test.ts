import { describe, expect, test } from 'vitest';
import { type Need, nextRenders } from '../../functions/place/render-needs.ts';
import { digest } from '../../lib/base/json.ts';
import { CorruptDataError } from '../../lib/blobs/blobs.ts';
import { readInline } from '../../lib/manifests/read.ts';
import { withoutValues } from '../../lib/redact/values.ts';
import { holdsFor } from '../../lib/render/override.ts';
import { decodeRendering, encodeRendering, NO_BASE } from '../../lib/revisions/rendering-format.ts';
import { configMap, deployment, targetCluster } from '../support/objects.ts';

const renderingOf = (objects: unknown[], blankFiles: string[] = []) => ({
  manifests: readInline(objects, 'a test').map(({ manifest }) => manifest),
  blankFiles,
  secrets: [],
  readSecrets: false,
});
const app = (cluster: string) =>
  renderingOf(
    Array.from({ length: 50 }, (_, index) =>
      deployment(
        'app',
        `web-${index}`,
        {},
        { image: `web@sha256:${digest(`a${index}`)}${digest(`b${index}`)}`, args: index < 2 ? [cluster] : [] },
      ),
    ),
  );

describe('a stored rendering', () => {
  test('comes back as it was, whichever objects it shares with its base, in whatever order', () => {
    const pool = Array.from({ length: 12 }, (_, index) => configMap('app', `c${index % 8}`, { text: `é\n${index}` }));
    const pick = (seed: string) =>
      renderingOf(
        [...digest(seed)].slice(0, seed.length * 2).flatMap((hex) => pool[Number.parseInt(hex, 16)] ?? []),
        [seed],
      );
    for (let seed = 0; seed < 200; seed++) {
      const [base, rendering] = [pick(`base${seed}`).manifests, pick(`${seed}`)];
      expect(decodeRendering(encodeRendering(rendering, base), base)).toEqual(rendering);
    }
  });

  test('for 100 clusters with distinct values takes under three times the stored bytes of one', () => {
    const base = app('cluster-0');
    const one = encodeRendering(base, NO_BASE).length;
    const others = Array.from(
      { length: 100 },
      (_, index) => encodeRendering(app(`cluster-${index}`), base.manifests).length,
    );
    expect(others.reduce((sum, bytes) => sum + bytes, one)).toBeLessThan(3 * one);
  });

  test('that is cut short does not decode', () => {
    expect(() => decodeRendering(encodeRendering(app('a'), NO_BASE).subarray(0, 200), NO_BASE)).toThrow(
      CorruptDataError,
    );
  });
});

describe('the renders that place asks for', () => {
  const needs = (count: number, more: Partial<Need> = {}): Need[] =>
    Array.from({ length: count }, (_, index) => ({ cluster: `c${index}`, revision: 1, ...more }));
  const rendering = { request: '', ids: [], names: '' };

  test.each([
    ['one goes first of many with the same inputs', needs(100, { group: 'same' }), [], 1],
    ['the rest follow once it is answered', needs(99, { group: 'same' }), needs(1, { group: 'same', error: 'no' }), 16],
    ['a few with the same inputs go together', needs(10, { group: 'same' }), [], 10],
    ['distinct ones start with 16', needs(100), [], 16],
    ['their number grows with each success', needs(100), needs(30, { rendering }), 60],
    ['and not with failures', needs(100), needs(30, { error: 'no' }), 16],
  ])('%s', (_, wanted, answered, count) => {
    expect(nextRenders(wanted, [...wanted, ...answered])).toEqual(wanted.slice(0, count));
  });
});

test('an object without its values shows which fields differ', () => {
  const sides = withoutValues(
    configMap('n', 'c', { same: '1', other: '2', gone: '3' }),
    configMap('n', 'c', { same: '1', other: '4' }),
  );
  expect(sides).toEqual([
    configMap('n', 'c', { same: '***', other: '*** (before)', gone: '***' }),
    configMap('n', 'c', { same: '***', other: '*** (after)' }),
  ]);
});

test.each([
  [{}, true],
  [{ clusterNames: ['a'] }, true],
  [{ clusterNames: ['b'] }, false],
  [{ clusterNames: [] }, false],
  [{ clusterNames: ['b'], clusterSelector: { matchLabels: { env: 'prod' } } }, true],
  [{ clusterNames: ['a'], clusterSelector: { matchLabels: { env: 'dev' } } }, true],
])('an override with %j holds for the prod cluster a: %s', (clusters, holds) => {
  expect(holdsFor({ target: {}, ...clusters }, targetCluster('a', {}, { env: 'prod' }))).toBe(holds);
});
