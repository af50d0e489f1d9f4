import { buffer } from 'node:stream/consumers';
import type { BundleKey } from '../../lib/api/names.ts';
import type { BundleFile } from '../../lib/operations/push/bundle-file.ts';
import type { PushInput } from '../../lib/operations/push/proposal.ts';
import { keyFor } from '../args/bundle-options.ts';
import type { PushInputOptions } from '../args/push-options.ts';
import { readBytes } from './files.ts';
import { readManifestFiles } from './manifest-files.ts';

/** Reads `--bundle`. Its parser needs zod and CEL, which are slow to load, so it is imported on demand. */
export async function readBundleFile(path: string, key?: BundleKey): Promise<BundleFile> {
  const { parseBundleFile } = await import('../../lib/operations/push/bundle-file.ts');
  if (path === '-') return parseBundleFile(await buffer(process.stdin), 'stdin', key);
  return parseBundleFile(readBytes(path), path, key);
}

export async function readPushInput(options: PushInputOptions): Promise<PushInput> {
  const { filename: files = [], kustomize, bundle: path } = options;
  const blankFiles: string[] = [];
  const onBlank = (blank: string): void => void blankFiles.push(blank);
  const [file, manifests] = await Promise.all([
    path === undefined ? undefined : readBundleFile(path, keyFor(options)),
    files.length > 0 || kustomize !== undefined
      ? readManifestFiles({ files, kustomize, name: options.name, bundleFile: path, onBlank })
      : undefined,
  ]);
  const valuesFiles = file?.spec.sources?.flatMap(({ helm }) => helm?.valuesFiles ?? []);
  const chart = options.chart && (await (await import('./chart.ts')).readChart(options.chart, options, valuesFiles));
  return { file, manifests, blankFiles, chart: chart || undefined };
}
