import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { readManifestFiles } from '../../cli/input/manifest-files.ts';
import { toolPath } from '../../infra/local/toolchain.ts';

const config = (name) => `apiVersion: v1\nkind: ConfigMap\nmetadata: {name: ${name}}\n`;
const names = async (input) => (await readManifestFiles(input)).map(({ object }) => object.metadata.name);
const KUSTOMIZED = { 'kustomization.yaml': 'namePrefix: k-\nresources: [a.yaml]\n', 'a.yaml': config('a') };

function folderOf(files) {
  const folder = mkdtempSync(join(tmpdir(), 'kubeferry-files-'));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), text);
  }
  return folder;
}

afterEach(() => vi.unstubAllEnvs());

test('reads a folder in order, through links and past other files', async () => {
  const folder = folderOf({ 'b/c.YML': config('c'), 'a.yaml': config('a'), 'empty.yaml': '', 'README.md': '# x: [' });
  symlinkSync(folder, join(folder, 'b/loop'));
  symlinkSync('self', join(folder, 'self'));
  symlinkSync(folderOf({ 'd.yaml': config('d') }), join(folder, 'linked'));
  expect(await names({ files: [folder] })).toEqual(['a', 'c', 'd']);
});

test('reads a file of any name when it is named itself', async () => {
  expect(await names({ files: [join(folderOf({ 'a.txt': config('a') }), 'a.txt')] })).toEqual(['a']);
});

test('reads standard input', () => {
  const script = `const { readManifestFiles } = await import('./cli/input/manifest-files.ts');
    console.log((await readManifestFiles({ files: ['-'] }))[0].object.metadata.name);`;
  expect(execFileSync(process.execPath, ['-e', script], { input: config('piped'), encoding: 'utf8' })).toBe('piped\n');
});

test('refuses a missing file, a broken link to a manifest and an argument that gives nothing', async () => {
  const folder = folderOf({ 'a.yaml': config('a'), 'empty.yaml': '' });
  await expect(names({ files: [join(folder, 'gone')] })).rejects.toThrow(/gone: no such file/);
  await expect(names({ files: [folder, join(folder, 'empty.yaml')] })).rejects.toThrow(
    /empty.yaml: holds no manifests/,
  );
  symlinkSync('gone', join(folder, 'b.yaml'));
  await expect(names({ files: [folder] })).rejects.toThrow(/b.yaml: no such file/);
});

test('points from a kustomization to -k', async () => {
  const folder = folderOf(KUSTOMIZED);
  await expect(names({ files: [folder] })).rejects.toThrow(`use -k ${folder}`);
});

test.each(['kustomize', 'kubectl'])('builds -k with %s from the PATH, and passes on its complaint', async (tool) => {
  const bin = folderOf({});
  symlinkSync(await toolPath(tool), join(bin, tool));
  vi.stubEnv('PATH', bin);
  expect(await names({ files: [], kustomize: folderOf(KUSTOMIZED) })).toEqual(['k-a']);
  await expect(names({ files: [], kustomize: folderOf({}) })).rejects.toThrow(/unable to find one of/);
});

test('says so when -k has no program', async () => {
  vi.stubEnv('PATH', folderOf({}));
  await expect(names({ files: [], kustomize: '.' })).rejects.toThrow('needs kustomize or kubectl');
});
