import type { RenderResult } from '../../lib/renderer/renderer.ts';
import type { Tree } from '../../lib/trees/tree.ts';
import type { Any } from './cluster.ts';

/** A value that is not text or bytes is written as JSON, which is YAML too. */
export function treeOf(files: Record<string, unknown>): Tree {
  const bytesOf = (content: unknown) =>
    Buffer.isBuffer(content) ? content : Buffer.from(typeof content === 'string' ? content : JSON.stringify(content));
  return new Map(Object.entries(files).map(([path, content]) => [path, bytesOf(content)]));
}

export function chartYaml(name: string, more: object = {}): object {
  return { apiVersion: 'v2', name, version: '1.0.0', ...more };
}

/** The text of a ConfigMap whose `data.v` is `value`, which may be a template. */
export function configMapText(name: string, value = 'x'): string {
  return `apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: ${name}\ndata:\n  v: ${value}\n`;
}

export function objectsOf(result: RenderResult): Any[] {
  if (result.state !== 'rendered') throw new Error(`not rendered: ${JSON.stringify(result)}`);
  return result.manifests.map(({ manifest }) => manifest.object);
}

export function messageOf(result: RenderResult): string {
  if (result.state !== 'failed') throw new Error(`not failed: ${JSON.stringify(result)}`);
  return result.message;
}
