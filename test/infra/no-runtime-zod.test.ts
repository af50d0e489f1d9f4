import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';

const load = (source: string) => `import { a } from '${source}';\nexport const b = a;\n`;
const loadType = (source: string) => `import type { A } from '${source}';\nexport type B = A;\n`;
const ZOD = 'plugin';

const cases: [file: string, code: string, refusedBy?: string][] = [
  ['cli/a.ts', load('../lib/api/schema.ts')],
  ['functions/apply/a.ts', load('../../lib/api/schema.ts'), ZOD],
  ['lib/kube/b.ts', load('zod'), ZOD],
  ['lib/kube/c.ts', load('../api/schema.ts'), ZOD],
  ['lib/kube/d.ts', loadType('../api/schema.ts')],
  ['lib/kube/e.ts', "export { z } from 'zod/mini';\n", ZOD],
  ['lib/api/types.ts', loadType('zod')],
  ['lib/api/schema.ts', load('zod')],
  ['lib/operations/a.ts', load('../api/schema.ts')],
];

const root = mkdtempSync(join(tmpdir(), 'kubeferry-lint-'));
let diagnostics: { category: string; location: { path: string } }[];

beforeAll(() => {
  for (const file of ['biome.json', '.gitignore', 'scripts/no-runtime-zod.grit']) cpSync(file, join(root, file));
  for (const [file, code] of cases) {
    mkdirSync(dirname(join(root, file)), { recursive: true });
    writeFileSync(join(root, file), code);
  }
  const args = ['lint', '--reporter=json', '--max-diagnostics=none'];
  ({ diagnostics } = JSON.parse(spawnSync(resolve('node_modules/.bin/biome'), args, { cwd: root }).stdout.toString()));
});
afterAll(() => rmSync(root, { recursive: true }));

test.each(cases)('the linter judges the import in %s', (file, _code, refusedBy) => {
  const found = diagnostics.filter(({ location }) => location.path === file).map(({ category }) => category);
  expect(found).toEqual(refusedBy ? [refusedBy] : []);
});
