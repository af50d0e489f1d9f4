import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { LIMITS } from '../api/names.ts';
import { pathInside } from '../base/paths.ts';
import type { KubeObject } from '../kube/objects.ts';
import { SourceError } from '../manifests/manifest.ts';
import { parseYaml } from '../manifests/read.ts';
import { TOO_MANY_BYTES, TOO_MANY_OBJECTS } from '../yaml/budget.ts';
import { NOTES_TEMPLATE } from './chart.ts';

export const OUTPUT_FOLDER = 'output';
const HOOK = 'helm.sh/hook';
const FROM_CRDS = /^[^/]+\/(charts\/[^/]+\/)*crds\//;

export interface OutputDocument {
  /** Such as `shop/templates/service.yaml`. */
  readonly origin: string;
  readonly text: string;
  readonly fromCrds?: boolean;
}

export interface Output {
  readonly documents: readonly OutputDocument[];
  readonly notes?: string;
}

/** `--skip-tests` would also skip a hook for `test,post-install`, which `helm install` runs. */
function isTestHook({ text, origin, fromCrds }: OutputDocument): boolean {
  if (fromCrds || !text.includes(HOOK) || !/test/i.test(text)) return false;
  const [object] = parseYaml(text, origin) as (Partial<KubeObject> | undefined)[];
  const events = String(object?.metadata?.annotations?.[HOOK]).split(',');
  return events.every((event) => /^test(-success)?$/i.test(event.trim()));
}

/** Reads what `helm template --output-dir` wrote: a file for each template, and on `stdout` a line for each document, in order. */
export function readOutput(folder: string, stdout: string): Output {
  const prefix = `wrote ${OUTPUT_FOLDER}/`;
  const origins = stdout.split('\n').flatMap((line) => (line.startsWith(prefix) ? [line.slice(prefix.length)] : []));
  if (origins.length > 2 * LIMITS.objects) throw new SourceError(`the chart renders ${TOO_MANY_OBJECTS}`);
  let bytesLeft: number = LIMITS.manifestBytes;
  const textsOf = (origin: string): Iterator<string, undefined> => {
    if (pathInside('', origin) === undefined) throw new SourceError('the chart has a name that is not valid');
    const file = join(folder, OUTPUT_FOLDER, origin);
    bytesLeft -= statSync(file).size;
    if (bytesLeft < 0) throw new SourceError(`the chart renders ${TOO_MANY_BYTES}`);
    const header = `---\n# Source: ${origin}\n`;
    const text = readFileSync(file, 'utf8').slice(header.length);
    // A template's documents have no `---` in them. A file of `crds/` is written whole, and may.
    const texts = FROM_CRDS.test(origin)
      ? [text.slice(0, -1)]
      : text.split(new RegExp(`(?<=\n)${RegExp.escape(header)}`));
    return texts.values();
  };
  const files = new Map<string, Iterator<string, undefined>>();
  const documents = origins.map((origin) => ({
    origin,
    text: files.getOrInsertComputed(origin, textsOf).next().value ?? '',
    ...(FROM_CRDS.test(origin) && { fromCrds: true }),
  }));
  const notes = documents.find(({ origin }) => origin.endsWith(`/${NOTES_TEMPLATE}`));
  const encoded = notes?.text.split('"')[1];
  return {
    documents: documents.filter((document) => document !== notes && !isTestHook(document)),
    notes: encoded && Buffer.from(encoded, 'base64').toString().replaceAll('<no value>', ''),
  };
}

/** Helm's error, without the warnings before it, advice on flags that users cannot pass, and our temporary names. */
export function helmError(stderr: string, valuesNames: ReadonlyMap<string, string>): string {
  const error = stderr.slice(Math.max(0, stderr.search(/^Error: /m))).replace(/^Error: /, '');
  if (/^write \S+: (file too large|no space left)/.test(error)) return `the chart renders ${TOO_MANY_BYTES}`;
  return error
    .replace(/^Use --debug flag.*/m, '')
    .replace(
      /^an error occurred while checking for chart dependencies\. You may need to run .*?: /i,
      "the chart's dependencies are ",
    )
    .replace(/values-\d+\.yaml(?=: )/, (file) => valuesNames.get(file) ?? file)
    .trim();
}
