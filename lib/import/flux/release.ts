import { hash } from 'node:crypto';
import type { Override } from '../../api/types.ts';
import { isRecord, type JsonObject } from '../../base/json.ts';
import { SourceError } from '../../manifests/manifest.ts';
import { mergeValues, parseValues } from '../../sources/values.ts';
import { type App, type Source, unlessEmpty } from '../app.ts';
import { member, template } from '../expressions.ts';
import type { Fields } from '../fields.ts';
import { ignoreOverride, metadataOverrides, patchOverrides } from '../overrides.ts';
import { typedAsSet, withSetValue } from '../values.ts';
import type { FluxReading } from './cluster.ts';
import { chartSource, sourceAt } from './sources.ts';

type Helm = NonNullable<Source['helm']>;

const CRDS: Readonly<Record<string, Helm['crds']>> = { Skip: 'Skip', CreateReplace: 'Apply' };
const LONGEST_RELEASE_NAME = 53;

/** As helm-controller names a release. */
function releaseNameOf({ spec, object }: FluxReading): string {
  const target = spec.text('targetNamespace');
  const name = spec.text('releaseName') ?? (target ? `${target}-${object.metadata.name}` : object.metadata.name);
  return name.length > LONGEST_RELEASE_NAME ? `${name.slice(0, 40)}-${hash('sha256', name).slice(0, 12)}` : name;
}

function valuesIn(text: string, entry: Fields): JsonObject {
  try {
    return parseValues(Buffer.from(text), entry.path);
  } catch (error) {
    if (!(error instanceof SourceError)) throw error;
    return entry.refuse('its values are not a YAML map');
  }
}

interface Values {
  values: JsonObject;
  readonly valuesFrom: NonNullable<Helm['valuesFrom']>;
  /** What `targetPath` sets, which wins over all other values. */
  readonly atPaths: [path: string, value: unknown][];
}

/** Adds an entry below those in `above`. A known ConfigMap is written out, unless a reference must win over it. */
function addEntry(reading: FluxReading, entry: Fields, above: Values): void {
  const kind = entry.required('kind') === 'Secret' ? 'Secret' : 'ConfigMap';
  const [name, key, path] = [entry.required('name'), entry.text('valuesKey'), entry.text('targetPath')];
  const optional = entry.flag('optional') || undefined;
  const text =
    kind === 'ConfigMap' ? reading.cluster.configMap(reading.namespace, name)?.[key ?? 'values.yaml'] : undefined;
  if (text !== undefined && (path || above.valuesFrom.length === 0)) {
    entry.note(`the ConfigMap ${name} is copied into helm.values: change the values there from now on`);
    if (path) above.atPaths.unshift([path, typedAsSet(text)]);
    else above.values = mergeValues(valuesIn(text, entry), above.values);
    return;
  }
  const field = kind === 'Secret' ? 'secretRef' : 'configMapRef';
  if (path) above.atPaths.unshift([path, template(member(reading.input(kind, name), key ?? 'values.yaml'))]);
  else above.valuesFrom.unshift({ [field]: { ...reading.copy(kind, reading.namespace, name), key }, optional });
}

function valuesOf(reading: FluxReading): Pick<Helm, 'values' | 'valuesFrom'> {
  const found: Values = { values: reading.spec.map('values'), valuesFrom: [], atPaths: [] };
  for (const entry of reading.spec.list('valuesFrom').reverse()) addEntry(reading, entry, found);
  const values = found.atPaths.reduce((before, [path, value]) => withSetValue(before, path, value), found.values);
  return { values: unlessEmpty(values), valuesFrom: unlessEmpty(found.valuesFrom) };
}

function overridesOf(spec: Fields): Override[] {
  const rendered = spec.list('postRenderers').flatMap((renderer) => {
    const unknown = ['images', 'patchesStrategicMerge', 'patchesJson6902'].find(
      (key) => renderer.at(`kustomize.${key}`).exists,
    );
    if (unknown) renderer.at(`kustomize.${unknown}`).refuse('write it as values or as patches, and import again');
    return renderer
      .list('kustomize.patches')
      .flatMap((item) => patchOverrides(item) ?? item.refuse('an override selects by kind and name: name its objects'));
  });
  const ignored = spec.list('driftDetection.ignore').flatMap((rule) => {
    const [group, kind, name, namespace] = ['group', 'kind', 'name', 'namespace'].map((key) =>
      rule.text(`target.${key}`),
    );
    const pointers = rule.texts('paths');
    if (!pointers.includes('')) return ignoreOverride({ group, kind, name, namespace }, pointers);
    rule.note(
      'its objects are kept as the chart has them: to leave them alone, annotate them kubeferry.dev/update: CreateOnly',
    );
    return [];
  });
  if (spec.text('driftDetection.mode')?.match(/^(warn|disabled)$/))
    spec.at('driftDetection.mode').note('drift is always repaired');
  return [
    ...rendered,
    ...metadataOverrides(spec.map('commonMetadata.labels'), spec.map('commonMetadata.annotations')),
    ...ignored,
  ];
}

export function convertRelease(reading: FluxReading): App {
  const { spec, object } = reading;
  if (!isRecord(object.spec)) spec.refuse('it is missing');
  const source = spec.at('chartRef').exists
    ? sourceAt(reading, spec.at('chartRef'))
    : chartSource(reading, spec.at('chart.spec'));
  const [onInstall, onUpgrade] = [spec.text('install.crds'), spec.text('upgrade.crds')];
  const helm = {
    releaseName: releaseNameOf(reading),
    valuesFiles: unlessEmpty(source.helm?.valuesFiles),
    ...valuesOf(reading),
    crds:
      onUpgrade === 'CreateReplace'
        ? CRDS[onUpgrade]
        : onInstall === 'Skip' || spec.flag('install.skipCRDs')
          ? CRDS.Skip
          : undefined,
  };
  for (const step of ['install', 'upgrade'])
    if (spec.flag(`${step}.disableHooks`))
      spec.at(`${step}.disableHooks`).note('hooks DO run: leave each out by an override with omit');
  const namespace = spec.text('targetNamespace') ?? reading.namespace;
  const targets = { namespace, createNamespace: spec.flag('install.createNamespace') || undefined };
  const { name } = object.metadata;
  const converted = { sources: [{ ...source, helm }], targets, overrides: unlessEmpty(overridesOf(spec)) };
  return reading.app(converted, [name, `${namespace}-${name}`]);
}
