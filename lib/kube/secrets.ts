import type { KubeObject, Metadata } from './objects.ts';

export interface Secret extends KubeObject {
  type?: string;
  immutable?: boolean;
  data?: Record<string, string>;
}

/** The bytes under each key of a Secret or a ConfigMap. */
export function decodeData(object: KubeObject): Map<string, Buffer> {
  const decode = (field: string, encoding: BufferEncoding): [string, Buffer][] =>
    Object.entries((object[field] ?? {}) as Record<string, string>).map(([key, text]) => [
      key,
      Buffer.from(text, encoding),
    ]);
  const isSecret = object.kind === 'Secret';
  return new Map(isSecret ? decode('data', 'base64') : [...decode('data', 'utf8'), ...decode('binaryData', 'base64')]);
}

export function newSecret(metadata: Metadata, type: string, data: Readonly<Record<string, Buffer>>): Secret {
  const encoded = Object.entries(data).map(([key, bytes]) => [key, bytes.toString('base64')]);
  return { apiVersion: 'v1', kind: 'Secret', metadata, type, data: Object.fromEntries(encoded) };
}

/** A Secret holds 1 MiB, and its request must also fit etcd's 1.5 MiB once encoded. */
export const MAX_SECRET_BYTES = 900 * 1024;
