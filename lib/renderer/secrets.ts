import { isRecord, scalarsOf } from '../base/json.ts';
import { asUtf8 } from '../base/text.ts';
import type { KubeObject } from '../kube/objects.ts';
import { variablesIn } from '../kustomize/variables.ts';
import { MANIFEST_FILE } from '../manifests/file-names.ts';
import { SourceError } from '../manifests/manifest.ts';
import { parseYaml } from '../manifests/read.ts';
import { secretValuesOf } from '../redact/redact.ts';
import type { Tree } from '../trees/tree.ts';
import type { RenderRequest } from './renderer.ts';

const SECRET_KEY = /(pass(word|wd|phrase)?|secret|token|credentials?|key|dsn)s?$/i;

/** The values under keys such as `adminPassword`, which are secret even where nobody said so. */
function underSecretKeys(value: unknown): string[] {
  if (typeof value !== 'object' || value === null) return [];
  return Object.entries(value).flatMap(([key, field]) =>
    SECRET_KEY.test(key) && typeof field === 'string' ? [field] : underSecretKeys(field),
  );
}

function inDocument(document: unknown): string[] {
  if (!isRecord(document)) return [];
  const items = Array.isArray(document.items) ? document.items : [];
  const isSecretList = document.kind === 'SecretList';
  return [
    ...(document.kind === 'Secret' ? secretValuesOf({ ...document, apiVersion: 'v1' } as KubeObject) : []),
    ...items.flatMap((item) => inDocument(isSecretList ? { ...item, kind: 'Secret' } : item)),
    ...scalarsOf(document.secretGenerator).flatMap((literal) => /=(.*)/s.exec(literal)?.[1] ?? []),
  ];
}

/** kustomize quotes whole objects, literals and lines of env files in its errors. */
function inFile([path, saved]: readonly [string, Buffer]): string[] {
  const bytes = asUtf8(saved);
  if (!MANIFEST_FILE.test(path) && !path.endsWith('Kustomization'))
    return [...String(bytes).matchAll(/=(.*)/g)].map(([, value = '']) => value);
  try {
    return bytes.includes('Secret') || bytes.includes('secretGenerator')
      ? parseYaml(bytes, path).flatMap(inDocument)
      : [];
  } catch (error) {
    if (error instanceof SourceError) return [];
    throw error;
  }
}

/** What an error about this request may not show. `built` has the files that kustomize was given. */
export function secretsOf({ secrets = [], helm, substitute }: RenderRequest, built: Tree = new Map()): string[] {
  return [
    ...secrets,
    // A password that holds `${` by chance would have its next characters shown as the name of a variable.
    ...secrets.flatMap(variablesIn),
    ...underSecretKeys([helm?.values, substitute]),
    ...(helm?.answers ?? []).flatMap(({ body }) => inDocument(body)),
    ...built.entries().flatMap(inFile),
  ];
}
