import type { Tree } from '../../lib/trees/tree.ts';

/** A value that is not text or bytes is written as JSON, which is YAML too. */
export function treeOf(files: Record<string, unknown>): Tree {
  const bytesOf = (content: unknown) =>
    Buffer.isBuffer(content) ? content : Buffer.from(typeof content === 'string' ? content : JSON.stringify(content));
  return new Map(Object.entries(files).map(([path, content]) => [path, bytesOf(content)]));
}

export function textsOf(tree: Tree): Record<string, string> {
  return Object.fromEntries(tree.entries().map(([path, bytes]) => [path, bytes.toString()]));
}

/** The text as Windows PowerShell's `>` writes it: UTF-16 with a byte-order mark, and CRLF. */
export function savedOnWindows(text: string): Buffer {
  return Buffer.from(`\ufeff${text.replaceAll('\n', '\r\n')}`, 'utf16le');
}
