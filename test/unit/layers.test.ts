import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';

/** From the bottom up. A folder imports only from those before it, and folders that share a line not from each other. */
const LAYERS = [
  ['lib/base'],
  ['lib/kube', 'lib/cel'],
  ['lib/api'],
  ['lib/blobs', 'lib/redact', 'lib/yaml', 'lib/placement', 'lib/health', 'lib/queue'],
  ['lib/status', 'lib/telemetry', 'lib/manifests'],
  ['lib/trees', 'lib/http', 'lib/programs'],
  ['lib/git', 'lib/oci', 'lib/sops', 'lib/helm', 'lib/kustomize'],
  ['lib/renderer'],
  ['lib/origins'],
  ['lib/clusters', 'lib/revisions'],
  ['lib/inventory', 'lib/render', 'lib/sources', 'lib/runtime'],
  ['lib/aws'],
  ['lib/engine/plan'],
  ['lib/drops', 'lib/rotation', 'lib/import', 'lib/notifications'],
  ['lib/engine/pass'],
  ['lib/engine/steps'],
  ['lib/engine'],
  ['lib/prepare'],
  ['lib/operations', 'functions/watch', 'functions/place', 'functions/apply', 'functions/retry'],
  ['functions/prepare', 'functions/render', 'functions/pull', 'functions/webhook', 'functions/notify'],
  ['infra/local', 'infra/aws'],
  ['cli', 'scripts'],
];

const FOLDERS = LAYERS.flat();
const folderOf = (file: string) => FOLDERS.find((folder) => file.startsWith(`${folder}/`));
const levelOf = (file: string) => LAYERS.findIndex((layer) => layer.includes(folderOf(file)!));

function mayImport(file: string, imported: string): boolean {
  if (folderOf(file) === folderOf(imported) || imported === 'package.json') return true;
  if (imported.startsWith('functions/')) return folderOf(file) === 'infra/local';
  if (imported.startsWith('infra/aws/')) return false;
  return levelOf(imported) >= 0 && levelOf(imported) < levelOf(file);
}

const sources = ['lib', 'functions', 'infra', 'cli', 'scripts'].flatMap((root) =>
  readdirSync(root, { recursive: true, encoding: 'utf8' })
    .filter((file) => file.endsWith('.ts'))
    .map((file) => join(root, file)),
);

test('every source file is in a layer', () => {
  expect(sources.filter((file) => !folderOf(file))).toEqual([]);
});

test('every import, of a type too, points down the layers', () => {
  const imports = sources.flatMap((file) =>
    [...readFileSync(file, 'utf8').matchAll(/(?:from |import ?\(?)'(\.[^']+)'/g)].map(
      ([, path]) => [file, join(dirname(file), path!)] as const,
    ),
  );
  expect(imports.length).toBeGreaterThan(sources.length);
  expect(imports.filter(([file, imported]) => !mayImport(file, imported)).map((pair) => pair.join(' → '))).toEqual([]);
});

test.each([
  ['lib/kube/a.ts', 'lib/api/b.ts'],
  ['lib/engine/plan/a.ts', 'lib/engine/b.ts'],
  ['functions/apply/a.ts', 'functions/place/b.ts'],
  ['functions/apply/a.ts', 'lib/operations/b.ts'],
  ['cli/a.ts', 'functions/apply/b.ts'],
  ['infra/aws/a.ts', 'functions/apply/handler.ts'],
  ['scripts/a.ts', 'test/support/b.ts'],
])('%s may not import %s', (file, imported) => {
  expect(mayImport(file, imported)).toBe(false);
});
