import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { packTar } from 'modern-tar';
import { expect, onTestFinished, test } from 'vitest';
import { packTree, unpackChart, unpackTree } from '../../lib/trees/archive.ts';
import { readChartFolder, readFolder, writeTree } from '../../lib/trees/folder.ts';
import { TooLargeError, TreeBudget } from '../../lib/trees/limits.ts';
import { resolveLinks } from '../../lib/trees/links.ts';
import { textsOf, treeOf } from '../support/trees.ts';

const file = (name: string, body = 'x') => ({ header: { name, size: body.length }, body });
const special = (type: string, name: string, linkname = '') => ({ header: { name, type, linkname, size: 0 } });
const link = (name: string, target: string) => special('symlink', name, target);
const tar = async (...entries) => Buffer.from(await packTar(entries));

function folderWith(files: Record<string, string>, links: Record<string, string> = {}): string {
  const parent = mkdtempSync(join(tmpdir(), 'trees-'));
  onTestFinished(() => rmSync(parent, { recursive: true }));
  writeTree(treeOf({ sibling: 'outside' }), parent);
  writeTree(treeOf(files), join(parent, 'root'));
  for (const [name, target] of Object.entries(links)) symlinkSync(target, join(parent, 'root', name));
  return join(parent, 'root');
}

test('packing gives the same bytes in any order, and unpacks to the same files', async () => {
  const files = { b: '', 'a/é ü.yaml': 'one', [`${'long/'.repeat(40)}${'n'.repeat(150)}`]: 'two' };
  const packed = await packTree(treeOf(files));
  expect(await packTree(new Map([...treeOf(files)].reverse()))).toEqual(packed);
  expect(textsOf(await unpackTree(packed))).toEqual(files);
  expect((await unpackTree(await packTree(new Map()))).size).toBe(0);
});

test('links are followed as the file system follows them, in an archive of tar and in a folder', async () => {
  const links = { 'app/base': '../deep/base', 'app/up': 'base/../top', chain: 'app/up', 'deep/base/own': './a' };
  const folder = folderWith({ 'deep/base/a': 'A', 'deep/top': 'T', 'app/top': 'wrong' }, links);
  const expected = {
    ...{ 'deep/base/a': 'A', 'deep/base/own': 'A', 'deep/top': 'T', chain: 'T' },
    ...{ 'app/top': 'wrong', 'app/up': 'T', 'app/base/a': 'A', 'app/base/own': 'A' },
  };
  expect(textsOf(readFolder(folder))).toEqual(expected);
  expect(textsOf(await unpackTree(execFileSync('tar', ['-cz', '-C', folder, '.'])))).toEqual(expected);
});

test('a hard link is a copy, and the later of two entries counts', async () => {
  const archive = await tar(file('a', 'old'), special('link', 'b', './a'), file('a', 'new'));
  expect(textsOf(await unpackTree(archive))).toEqual({ a: 'new', b: 'old' });
});

test.each([
  ['is absolute', [file('/a')]],
  ['has ".." in it', [file('a/../../b')]],
  ['has no name', [file(' ')]],
  ['leads outside', [link('a', '/b')]],
  ['leads outside', [file('d/f'), link('a', 'd/../../b')]],
  ['leads to nothing', [link('a', 'b')]],
  ['leads back to itself', [link('a', 'b'), link('b', 'a')]],
  ['leads back to itself', [link('d/a', '..')]],
  ['both a folder and a file', [link('a', 'd'), file('d/f'), file('a/b')]],
  ['leads to no file', [special('link', 'a', 'b')]],
  ['is a fifo', [special('fifo', 'a')]],
  ['64 levels', [file(`${'a/'.repeat(65)}b`)]],
])('an archive is refused whole: %s', async (message, entries) => {
  await expect(unpackTree(await tar(file('good'), ...entries))).rejects.toThrow(message);
});

test('what is cut short or is no archive is refused', async () => {
  const whole = await tar(file('a'), file('b'));
  for (const bytes of [whole.subarray(0, 1024), gzipSync(whole).subarray(0, -9), Buffer.alloc(0), gzipSync('a: b')]) {
    await expect(unpackTree(bytes)).rejects.toThrow('not a whole tar');
  }
  await expect(unpackChart(await tar(file('a/Chart.yaml'), file('b/x')))).rejects.toThrow('not a packaged chart');
});

test('the limits hold for content, for a small archive of much, and for what links multiply', async () => {
  const read = (archive: Buffer) => unpackTree(archive, new TreeBudget({ bytes: 100, files: 40 }));
  expect((await read(await tar(file('a', 'x'.repeat(100))))).size).toBe(1);
  await expect(read(await tar(file('a', 'x'.repeat(101))))).rejects.toThrow('limit of 100 bytes');
  await expect(read(gzipSync(Buffer.alloc(2 ** 20)))).rejects.toThrow('limit of 100 bytes');
  const many = Array.from({ length: 41 }, (_, n) => file(`f${n}`, ''));
  await expect(read(await tar(...many))).rejects.toThrow('more files than the limit of 40');
  const doubling = Array.from({ length: 30 }, (_, n) => ['a', 'b'].map((name) => link(`${n}/${name}`, `../${n + 1}`)));
  await expect(unpackTree(await tar(...doubling.flat(), file('30/f')))).rejects.toThrow(TooLargeError);
});

test('a caller can take the broken links, and keep the rest', () => {
  const links = { out: '../sibling', none: 'missing', self: '.' };
  const folder = folderWith({ a: 'A', '.git/config': '' }, links);
  expect(() => readFolder(folder)).toThrow('the link "none" leads to nothing');
  for (const read of [
    (options) => readFolder(folder, options),
    (options) => resolveLinks(treeOf({ a: 'A' }), new Map(Object.entries(links)), options),
  ]) {
    const broken = {};
    expect(textsOf(read({ onBrokenLink: (path, error) => (broken[path] = error.message) }))).toEqual({ a: 'A' });
    expect(broken).toEqual({
      out: 'the link "out" leads outside the source',
      none: 'the link "none" leads to nothing',
      self: 'the link "self" leads back to itself',
    });
  }
});

test("a chart's folder is read without what .helmignore lists, but for the files asked for", () => {
  const files = { '.helmignore': 'ci/\r\n*.bak\r\n', 'Chart.yaml': '', 'a.bak': '', 'ci/a': '', 'ci/values.yaml': '' };
  const folder = folderWith({ ...files, 'templates/.swap': '' }, { 'b.bak': '../sibling' });
  expect([...readChartFolder(folder, ['./ci/values.yaml']).keys()]).toEqual([
    '.helmignore',
    'Chart.yaml',
    'ci/values.yaml',
  ]);
});

test('a tree is written nowhere but in its folder', () => {
  expect(() => writeTree(treeOf({ '../a': '' }), folderWith({ a: '' }))).toThrow('has ".." in it');
});
