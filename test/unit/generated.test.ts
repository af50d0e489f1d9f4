import { globSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { crds } from '../../lib/api/crds.ts';
import { generatedFiles } from '../../scripts/generated.ts';
import { objectsIn } from '../support/cluster.ts';
import { bundle, configMap } from '../support/objects.ts';

const files = generatedFiles();

test.each([...files.keys()])('%s is current; if not, npm run generate', (path) => {
  expect(readFileSync(path, 'utf8')).toBe(files.get(path));
});

test('crds/ holds the CRDs that install applies, and nothing that is left over', () => {
  const shipped = globSync('crds/*.yaml').sort();
  expect(shipped.flatMap((path) => objectsIn(readFileSync(path)))).toEqual(crds());
  expect(globSync('crds/**/*.*').filter((path) => !files.has(path))).toEqual([]);
});

test.each([
  [{ sources: [{ manifests: [configMap('a', 'b')] }], rollout: { maxUnavailable: '25%' } }, true],
  [{ sources: [{ secretRef: { name: 'a' } }], rollout: { maxUnavailable: 2 } }, true],
  [{ sources: [{ secretRef: { name: 'a' } }], rollout: { maxUnavailable: true } }, false],
  [{ sources: [{ secretRef: { name: 'a' } }], policy: { prune: 'Sometimes' } }, false],
  [{ sources: [{ secretRef: { name: 'a' } }], targets: { clusterSelecter: {} } }, false],
])('the JSON Schema judges %j valid: %s', (spec, isValid) => {
  const schema = z.fromJSONSchema(JSON.parse(files.get('crds/schemas/bundle_v1alpha1.json')!));
  expect(schema.safeParse(bundle('app', spec)).success).toBe(isValid);
});
