import { LIMITS } from '../api/names.ts';
import { digestOf, isRecord } from '../base/json.ts';
import { SourceError } from '../manifests/manifest.ts';
import { parseYaml } from '../manifests/read.ts';
import { CIPHERTEXT, needsDecrypting, SOPS_REFUSAL } from '../manifests/sops.ts';
import {
  type Command,
  type ProgramOptions,
  pastLimit,
  type RunLimits,
  runLimited,
  withFiles,
} from '../programs/run.ts';
import { toYamlJson } from '../programs/yaml-json.ts';
import type { Capabilities } from './capabilities.ts';
import { type Chart, valuesFileOf } from './chart.ts';
import { helmError, OUTPUT_FOLDER, type Output, readOutput } from './output.ts';
import { type DefinedResource, definedByChart, definedIn, serves, withDefined } from './own-crds.ts';
import { type HelmSettings, type Lookup, type LookupReader, lookupKey } from './settings.ts';
import { startStandIn } from './stand-in.ts';
import { type ChartTraits, withTraitsOfValues } from './traits.ts';

export const HELM_LIMITS: RunLimits = {
  cpuSeconds: 10,
  seconds: 50,
  memoryBytes: 2 ** 30,
  outputBytes: LIMITS.manifestBytes,
};
/** One RSA key from `genPrivateKey` takes seconds, by chance, and a chart may make several. */
const VARYING_LIMITS: RunLimits = { ...HELM_LIMITS, cpuSeconds: 30 };
const MAX_LOOKUPS = 200;
const ENVIRONMENT = {
  KUBECONFIG: 'kubeconfig',
  // A folder that cannot be made, which spares Helm writing a file for each API group.
  KUBECACHEDIR: '/dev/null',
  // Most runs then end before their first collection, and a large one still collects well below the memory limit.
  GOGC: '1000',
  GOMEMLIMIT: '512MiB',
};

export interface TemplateOptions extends ProgramOptions {
  /** Answers what `settings.answers` does not. Without it, such a lookup finds nothing and goes to `onUnanswered`. */
  readonly read?: LookupReader;
  readonly onUnanswered?: (lookup: Lookup) => void;
}

export function traitsOf(chart: Chart, { values = [], valuesFiles = [] }: Partial<HelmSettings>): ChartTraits {
  return withTraitsOfValues(chart.traits(), [
    ...values,
    ...valuesFiles.map((file) => String(valuesFileOf(chart, file))),
  ]);
}

/** Each lookup is answered once, so that a chart that asks twice sees the same object. */
function lookupReader({ answers = [], capabilities }: HelmSettings, options: TemplateOptions): LookupReader {
  const bodies = new Map(answers.map(({ lookup, body }) => [lookupKey(lookup), Promise.resolve(body)]));
  return (lookup) =>
    bodies.getOrInsertComputed(lookupKey(lookup), async () => {
      if (bodies.size >= MAX_LOOKUPS) throw pastLimit(`the chart makes more than ${MAX_LOOKUPS} different lookups`);
      if (!capabilities || !serves(capabilities, lookup)) return null;
      if (options.read) return options.read(lookup);
      options.onUnanswered?.(lookup);
      return null;
    });
}

/** Helm would deliver the ciphertext of a password as the password. */
function requireDecrypted(name: string, values: Buffer | string): void {
  if (!values.includes(CIPHERTEXT)) return;
  if (parseYaml(values, name).filter(isRecord).some(needsDecrypting)) throw new SourceError(`${name}: ${SOPS_REFUSAL}`);
}

interface Run extends TemplateOptions {
  readonly helm: Command;
  readonly limits: RunLimits;
  readonly chart: Chart;
  readonly settings: HelmSettings;
  readonly read: LookupReader;
}

/**
 * With `--output-dir`, Helm has no manifest left to check against the server. So it asks the stand-in for no object but
 * those of `lookup`, and needs no CRD for the kinds that the chart renders.
 */
async function run({ helm, chart, settings, read, ...options }: Run, capabilities?: Capabilities): Promise<Output> {
  const { releaseName, namespace, valuesFiles = [], values = [], revision = 1 } = settings;
  const layers = [
    ...valuesFiles.map((file) => ({ name: file, content: valuesFileOf(chart, file) })),
    ...values.map((layer) => ({ name: 'values', content: toYamlJson(layer) })),
  ].map((layer, index) => ({ ...layer, file: `values-${index}.yaml` }));
  for (const { name, content } of layers) requireDecrypted(name, content);
  const failed = new AbortController();
  using standIn = capabilities && (await startStandIn(capabilities, read, (error) => failed.abort(error)));
  const files = [
    ['chart.tgz', await chart.archive(revision)] as const,
    ['kubeconfig', standIn?.kubeconfig ?? ''] as const,
    ...layers.map(({ file, content }) => [file, content] as const),
  ];
  const flags = [
    `--namespace=${namespace}`,
    `--dry-run=${standIn ? 'server' : 'client'}`,
    `--is-upgrade=${settings.upgrade ?? false}`,
    `--output-dir=${OUTPUT_FOLDER}`,
    ...['--include-crds', '--disable-openapi-validation'],
    ...layers.map(({ file }) => `--values=${file}`),
  ];
  return await withFiles(options.scratch, files, async (folder) => {
    const { succeeded, stdout, stderr } = await runLimited(
      [...helm, 'template', ...flags, '--', releaseName, './chart.tgz'],
      {
        name: 'Helm',
        folder,
        env: ENVIRONMENT,
        limits: options.limits,
        signal: AbortSignal.any([failed.signal, ...(options.signal ? [options.signal] : [])]),
      },
    );
    if (succeeded) return readOutput(folder, stdout.toString());
    throw new SourceError(helmError(stderr, new Map(layers.map(({ file, name }) => [file, name]))));
  });
}

/** The CRDs that each chart's last run rendered. Only Helm knows which subcharts the values turn off. */
const lastDefined = new WeakMap<Chart, readonly DefinedResource[]>();

/** Runs `helm template`. Throws SourceError, which may quote values. */
export async function template(
  helm: Command,
  chart: Chart,
  settings: HelmSettings,
  options: TemplateOptions,
): Promise<Output> {
  const { capabilities, releaseName, namespace } = settings;
  if (/\p{Cc}/u.test(releaseName + namespace))
    throw new SourceError('the release name or namespace has a control character');
  const traits = traitsOf(chart, settings);
  const revision = traits.revision ? Math.trunc(settings.revision ?? 1) : 1;
  const limits = options.limits ?? (traits.varies ? VARYING_LIMITS : HELM_LIMITS);
  const job = {
    ...options,
    limits,
    helm,
    chart,
    settings: { ...settings, revision },
    read: lookupReader(settings, options),
  };
  if (!capabilities || !traits.capabilities) return run(job, capabilities);

  const assumed = withDefined(capabilities, lastDefined.get(chart) ?? definedByChart(chart.loaded));
  const output = await run(job, assumed);
  const defined = output.documents.flatMap(({ fromCrds, text }) => (fromCrds ? definedIn(text) : []));
  lastDefined.set(chart, defined);
  const actual = withDefined(capabilities, defined);
  return digestOf(actual) === digestOf(assumed) ? output : run(job, actual);
}
