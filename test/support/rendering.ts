import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll } from 'vitest';
import type { RenderResult } from '../../lib/renderer/renderer.ts';
import type { Any } from './cluster.ts';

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

export const WITNESS_TEXT = 'witness-content';

/** A loopback server and a folder that no render may reach, for the enclosing file. Both hold `WITNESS_TEXT`. */
export function useWitness() {
  const witness = { url: '', file: '', folder: '', requests: [] as string[] };
  const content = JSON.stringify({
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: WITNESS_TEXT },
    const: WITNESS_TEXT,
  });
  const server = createServer((request, response) => {
    witness.requests.push(request.url!);
    response.end(content);
  });
  beforeAll(async () => {
    await once(server.listen(0, '127.0.0.1'), 'listening');
    witness.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/a.json`;
    witness.folder = mkdtempSync(join(tmpdir(), 'kubeferry-outside-'));
    witness.file = join(witness.folder, 'a.json');
    writeFileSync(witness.file, content);
    writeFileSync(join(witness.folder, 'kustomization.yaml'), 'resources: [a.json]');
  });
  afterAll(() => {
    server.close();
    rmSync(witness.folder, { recursive: true });
  });
  return witness;
}
